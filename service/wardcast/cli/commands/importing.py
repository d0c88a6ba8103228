"""`wardcast import`."""

import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from wardcast.cli.site import open_site
from wardcast.cli.terminal import check_outputs, progress_bar, tracked
from wardcast.errors import InputError

if TYPE_CHECKING:
    from wardcast.ingest.kept_rows import RefusedRows
    from wardcast.ingest.message_files import MessageImport
    from wardcast.ingest.tables.events_file import RepeatedDoses
    from wardcast.ingest.tables.faults import Faults
    from wardcast.services.context import App
    from wardcast.services.records.importing import Import

commands = typer.Typer()

MOST_NOTES = 20
WHAT = "Events files; FHIR as .ndjson or .json, or HL7 v2 as .hl7, gzipped or not; or folders of FHIR and HL7 v2."


@commands.command("import")
def import_files(
    paths: Annotated[list[Path], typer.Argument(exists=True, help=WHAT)],
    repeated_doses: Annotated[
        Literal["ask", "add", "once"], typer.Option(help="Whether two equal dose rows with no id are two tablets.")
    ] = "ask",
    faults_file: Annotated[Path | None, typer.Option("--faults", help="Write every bad row's cause here.")] = None,
) -> None:
    """Store files' events. What is bad is reported, and the rest is stored. A second run changes nothing."""
    from wardcast.ingest.kept_rows import RefusedRows
    from wardcast.ingest.message_files import MessageImport, format_of
    from wardcast.ingest.service import open_interfaces
    from wardcast.ingest.tables.faults import Faults
    from wardcast.services.records.importing import Import

    files = [file for path in paths for file in _files_in(path)]
    check_outputs([faults_file], files)
    with open_site() as (app, caller):
        rows, messages = Import(app, caller, "csv"), MessageImport(open_interfaces(app), caller)
        faults, refused = 0, RefusedRows(app, caller)
        with Faults(faults_file) as bad_rows:
            for file in files:
                if format_of(file):
                    faults += _report(messages.read(file))
                else:
                    _read_events_file(app, file, rows, repeated_doses, bad_rows, refused)
        _report(bad_rows.summary())
        faults += bad_rows.count
        patient_ids = rows.patient_ids
        for batch in tracked("Storing", rows.batches()):
            faults += _report(rows.store(batch))
        if lacking := refused.keep():
            _report([f"The records of {lacking} patients are incomplete. `wardcast messages list` has their rows."])
        with progress_bar("Storing") as advance:
            faults += _report(messages.store_all(advance))
    _report(_remarks(messages))
    counts = rows.outcomes + messages.outcomes
    typer.echo(
        f"{len(messages.patient_ids.union(patient_ids))} patients: {counts['stored']} events stored, "
        f"{counts['unchanged']} unchanged, {counts['ignored_replay']} ignored as replays of older versions, "
        f"{faults} refused."
    )
    raise typer.Exit(1 if faults else 0)


def _files_in(path: Path) -> list[Path]:
    from wardcast.ingest.message_files import format_of

    if not path.is_dir():
        return [path]
    found = sorted(file for file in path.rglob("*") if file.is_file() and not file.name.startswith("."))
    if not any(map(format_of, found)):
        raise InputError(f"{path} holds no .ndjson, .json or .hl7 file. Name an events file itself.")
    _report(f"{file} is not FHIR or HL7 v2 by its name, and is not read." for file in found if not format_of(file))
    return list(filter(format_of, found))


def _report(lines: Iterable[str]) -> int:
    count = 0
    for line in lines:
        # A live progress bar redirects this stream, and prints the line above the bar.
        sys.stderr.write(f"{line}\n")
        count += 1
    return count


def _remarks(messages: "MessageImport") -> Iterator[str]:
    for text, count in messages.notes.most_common(MOST_NOTES):
        yield f"{count} × {text}"
    if len(messages.notes) > MOST_NOTES:
        yield f"And {len(messages.notes) - MOST_NOTES} rarer notes."
    if count := messages.with_unmapped_codes:
        yield f"{count} messages hold a code that is not mapped. `wardcast codes unmapped` lists the codes."


def _read_events_file(
    app: "App", file: Path, batch: "Import", repeated: "RepeatedDoses", faults: "Faults", refused: "RefusedRows"
) -> None:
    from wardcast.ingest.tables.events_file import Entry, EventsFile
    from wardcast.ingest.tables.faults import Fault
    from wardcast.services.records.drug_codes import namer

    events, named = EventsFile(file, app.settings.timezone, app.clock(), repeated, refused.add), namer(app)
    with progress_bar("Reading") as advance:
        for entry in events:
            if isinstance(entry, Entry):
                batch.add(entry.patient_id, named(entry.event))
            else:
                faults.add(Fault.of(file, entry))
            advance(events.share_read)
    _report(events.notes)

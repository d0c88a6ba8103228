"""`wardcast import`."""

import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from wardcast.cli.site import open_site
from wardcast.cli.terminal import progress_bar, tracked
from wardcast.errors import InputError

if TYPE_CHECKING:
    from wardcast.ingest.message_files import MessageImport
    from wardcast.services.context import App
    from wardcast.services.records.importing import Import

commands = typer.Typer()

MOST_NOTES = 20
WHAT = "Events files; FHIR as .ndjson or .json, or HL7 v2 as .hl7, gzipped or not; or folders of FHIR and HL7 v2."


@commands.command("import")
def import_files(paths: Annotated[list[Path], typer.Argument(exists=True, help=WHAT)]) -> None:
    """Store files' events. What is bad is reported, and the rest is stored. A second run changes nothing."""
    from wardcast.ingest.message_files import MessageImport, format_of
    from wardcast.ingest.service import open_interfaces
    from wardcast.services.records.importing import Import

    files = [file for path in paths for file in _files_in(path)]
    with open_site() as (app, caller):
        rows, messages = Import(app, caller, "csv"), MessageImport(open_interfaces(app), caller)
        faults = 0
        for file in files:
            found = messages.read(file) if format_of(file) else _read_events_file(app, file, rows)
            faults += _report(found)
        patient_ids = rows.patient_ids
        for patient_id in tracked("Storing", patient_ids):
            try:
                rows.store(patient_id)
            except InputError as error:
                faults += _report([f"Patient {patient_id} was not stored: {error}"])
        for group in tracked("Storing", list(messages.waiting)):
            faults += _report(messages.store(group))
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


def _read_events_file(app: "App", file: Path, batch: "Import") -> Iterator[str]:
    from wardcast.ingest.tables.events_file import Entry, EventsFile

    events = EventsFile(file, app.settings.timezone, app.clock())
    with progress_bar("Reading") as advance:
        for entry in events:
            if isinstance(entry, Entry):
                batch.add(entry.patient_id, entry.event)
            else:
                yield str(entry)
            advance(events.share_read)
    _report(events.notes)

"""`wardcast convert`."""

from collections.abc import Callable, Iterator
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from wardcast.cli.terminal import check_outputs, progress_bar
from wardcast.errors import InputError

if TYPE_CHECKING:
    from wardcast.ingest.convert.conversion import Conversion, Converted

commands = typer.Typer()

SourceFormat = Literal["mimic-iv", "physionet-2012", "physionet-2019", "fhir", "hl7v2", "table"]
CONVERTERS = {
    "mimic-iv": ("mimic", "convert_mimic"),
    "physionet-2012": ("physionet", "convert_2012"),
    "physionet-2019": ("physionet", "convert_2019"),
    "fhir": ("messages", "convert_fhir"),
    "hl7v2": ("messages", "convert_hl7v2"),
    "table": ("site_tables", "convert_tables"),
}


@commands.command()
def convert(
    sources: Annotated[list[Path], typer.Argument(exists=True, help="Files, or folders to search.")],
    source_format: Annotated[SourceFormat, typer.Option("--from", help="What the sources are.")],
    out: Annotated[Path | None, typer.Option(help="The events file to write. End it in .gz to compress it.")] = None,
    column_map: Annotated[
        Path | None, typer.Option("--map", exists=True, dir_okay=False, help="For a table: its column map.")
    ] = None,
    draft_map: Annotated[
        Path | None, typer.Option(help="For a table: write a column map here, to check, and convert nothing.")
    ] = None,
    repeated_doses: Annotated[
        Literal["ask", "add", "once"], typer.Option(help="For a table: whether two equal dose rows are two tablets.")
    ] = "add",
    faults_file: Annotated[Path | None, typer.Option("--faults", help="Write every bad row's cause here.")] = None,
) -> None:
    """Write an events file from other records. What is bad is reported, and the rest is written."""
    from wardcast.ingest.convert.conversion import Conversion, write_converted
    from wardcast.ingest.tables.faults import Faults
    from wardcast.ingest.tables.sources import refuse_workbook_name
    from wardcast.settings import Settings

    if Settings().monitor_files:
        from wardcast.monitors.registry import load_monitors

        load_monitors()  # adds their drugs and analytes to the catalog
    if source_format != "table" and (column_map or draft_map):
        raise InputError("A column map is for --from table. FHIR and HL7 v2 take their codes from WARDCAST_CODE_MAP.")
    if draft_map:
        _draft(Conversion(sources, Faults()), draft_map)
        return
    if out is None:
        raise InputError("Name the events file to write, with --out.")
    check_outputs([out, faults_file], [*sources, column_map])
    refuse_workbook_name(out)
    with Faults(faults_file) as faults, progress_bar("Converting") as advance:
        conversion = Conversion(sources, faults, Settings().timezone, column_map, repeated_doses, advance)
        conversion.outputs = [out, *filter(None, [faults_file])]
        kinds = write_converted(out, _converter(source_format)(conversion))
    counted = (f"{count:,} × {what}" for what, count in conversion.counts.most_common())
    for line in (*conversion.notes, *counted, *faults.summary()):
        typer.echo(line, err=True)
    if not kinds:
        raise InputError(f"No event could be read, so {out} was not written.")
    by_kind = ", ".join(f"{count:,} {kind}" for kind, count in kinds.most_common())
    typer.echo(f"Wrote {out}: {kinds.total():,} events ({by_kind}); {faults.count:,} refused.")
    raise typer.Exit(1 if faults.count else 0)


def _draft(conversion: "Conversion", path: Path) -> None:
    from wardcast.ingest.convert.draft import draft_map

    check_outputs([path], conversion.sources)
    if path.exists():
        raise InputError(f"{path} already exists. Choose another name.")
    path.write_text(draft_map(conversion.tables()), encoding="utf-8")
    typer.echo(f"Wrote {path}. Check it, and then convert with --map {path}.")


def _converter(source_format: SourceFormat) -> "Callable[[Conversion], Iterator[Converted]]":
    """Imported only when chosen, since some load the whole service."""
    module, name = CONVERTERS[source_format]
    converter: Callable[[Conversion], Iterator[Converted]] = getattr(
        import_module(f"wardcast.ingest.convert.{module}"), name
    )
    return converter

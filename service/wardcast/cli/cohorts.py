"""What the commands that replay an events file share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from wardcast.cli.terminal import progress_bar

if TYPE_CHECKING:
    from wardcast.analysis.backtest.cohort import Cohort
    from wardcast.monitors.potassium.monitor import PotassiumMonitor

EventFiles = Annotated[list[Path], typer.Argument(help="One events file or several, gzipped or not.")]
BySource = Annotated[
    bool, typer.Option("--by-source", help="Add subgroups by the part of patient_id before its first hyphen.")
]
SiteModel = Annotated[
    Path | None, typer.Option(help="A model file from `calibrate` or `estimate`, in place of the site's.")
]
Workers = Annotated[int | None, typer.Option(min=1, help="Processes to use. By default, one for each core.")]


def site_monitor(model_file: Path | None) -> "PotassiumMonitor":
    from wardcast.monitors.potassium.monitor import PotassiumMonitor
    from wardcast.monitors.potassium.values import read_model

    return PotassiumMonitor(model_file=read_model(model_file) if model_file else None)


def load_cohort(*events: Path) -> "Cohort":
    """With a progress bar, and the files' faults and notes on standard error."""
    from wardcast.analysis.backtest.cohort import Cohort, read_cohort
    from wardcast.ingest.tables.faults import Faults
    from wardcast.settings import Settings

    cohort, notes = Cohort(Settings().timezone), []
    with Faults() as faults:
        for path in events:
            with progress_bar("Reading") as advance:
                part = read_cohort(path, cohort.zone, advance, faults)
            cohort.extend(part)
            notes += [f"{path}: {note}" for note in part.notes]
    for message in [*faults.summary(), *notes]:
        typer.echo(message, err=True)
    return cohort


def names_of(events: list[Path]) -> str:
    return ", ".join(path.name for path in events)

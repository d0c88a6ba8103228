"""What the commands that replay an events file share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from wardcast.cli.terminal import progress_bar

if TYPE_CHECKING:
    from wardcast.analysis.backtest.cohort import Cohort

BySource = Annotated[
    bool, typer.Option("--by-source", help="Add subgroups by the part of patient_id before its first hyphen.")
]
Workers = Annotated[int | None, typer.Option(min=1, help="Processes to use. By default, one for each core.")]


def load_cohort(events: Path) -> "Cohort":
    """With a progress bar, and the file's faults and notes on standard error."""
    from wardcast.analysis.backtest.cohort import read_cohort
    from wardcast.settings import Settings

    with progress_bar("Reading") as advance:
        cohort = read_cohort(events, Settings().timezone, advance)
    for message in [*cohort.faults, *cohort.notes]:
        typer.echo(f"{events}: {message}", err=True)
    if unlisted := cohort.fault_count - len(cohort.faults):
        typer.echo(f"{events}: and {unlisted:,} more rows that could not be read.", err=True)
    return cohort

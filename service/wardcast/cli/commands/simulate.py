"""`wardcast simulate`."""

from pathlib import Path
from typing import Annotated

import typer

from wardcast.errors import InputError

commands = typer.Typer()


@commands.command()
def simulate(
    scenarios: Annotated[
        Path,
        typer.Option(
            help="CSV with the columns scenario, k_intake and na_intake (mEq/min), v_ecf (mL), mr, hyperaldo, egfr, "
            "sodium, dose_mg, first_dose_min, interval_h and n_doses.",
        ),
    ],
    out: Annotated[Path, typer.Option(help="The CSV to write: potassium, canrenone, aldosterone and urine.")],
) -> None:
    """Run the potassium QSP model for five days from rest, hourly, for each scenario in a file."""
    from wardcast.analysis.scenarios import OUTPUT_COLUMNS, output_rows, read_scenarios, run_scenario
    from wardcast.ingest.tables.delimited import write_table

    if out.is_file() and out.samefile(scenarios):
        raise InputError("--out would overwrite the scenarios. Name another file.")
    runs = {scenario.name: run_scenario(scenario) for scenario in read_scenarios(scenarios)}
    write_table(out, OUTPUT_COLUMNS, (row for name, curves in runs.items() for row in output_rows(name, curves)))
    typer.echo(f"Wrote {len(runs):,} scenario{'s' * (len(runs) > 1)} to {out}.", err=True)

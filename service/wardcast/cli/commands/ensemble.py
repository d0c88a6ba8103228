"""`wardcast ensemble` and `wardcast ensemble-example`."""

from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from wardcast.cli.terminal import check_outputs, print_blocks

commands = typer.Typer()

Seed = Annotated[int, typer.Option(min=0, max=2**32 - 1)]


@commands.command()
def ensemble(
    table: Annotated[Path, typer.Argument(help="One row a trough: patient_id, date, trough_ng_ml, daily_dose_mg, ...")],
    out: Annotated[Path, typer.Option(help="Write the model here.")] = Path("ensemble.json"),
    report: Annotated[Path | None, typer.Option(help="Write a self-contained HTML report here.")] = None,
    later_from: Annotated[
        datetime | None,
        typer.Option(
            formats=["%Y-%m-%d"], help="Validate on patients first seen from this day. By default, the last 15%."
        ),
    ] = None,
    seed: Seed = 0,
) -> None:
    """Train a tacrolimus ensemble on a site's troughs. It exits with 1 if the population model is better."""
    from wardcast.analysis.ensemble.samples import read_samples

    check_outputs([out, report], [table])
    samples, remarks = read_samples(table)
    for remark in remarks:
        typer.echo(remark, err=True)

    from wardcast.analysis.ensemble.findings import accuracy, bands, sections
    from wardcast.analysis.ensemble.study import run_study
    from wardcast.analysis.report import write_report

    study = run_study(samples, later_from.date() if later_from else None, seed, lambda step: typer.echo(step, err=True))
    print_blocks([accuracy(study), bands(study), f"Features: {', '.join(study.best.features)}.", study.evidence])
    if study.is_worth_using:
        study.write_model(out)
        typer.echo(f"Wrote {out}, which holds patient data. Set WARDCAST_TACROLIMUS_ENSEMBLE to it.", err=True)
    if report:
        write_report(report, f"Tacrolimus ensemble from {table.name}", sections(study, remarks), study.evidence)
        typer.echo(f"Wrote {report}.", err=True)
    if not study.is_worth_using:
        typer.echo("No model was written. Keep to the population model, or train again with more patients.", err=True)
        raise typer.Exit(1)


@commands.command()
def ensemble_example(
    out: Annotated[Path, typer.Argument(help="The CSV file to write.")],
    patients: Annotated[int, typer.Option(min=1, max=5000)] = 200,
    seed: Seed = 0,
) -> None:
    """Write a simulated table for trying `wardcast ensemble`. A model trained on it is not for patients."""
    from wardcast.analysis.ensemble.simulated import simulated_rows, write_rows
    from wardcast.errors import InputError

    if out.exists():
        raise InputError(f"{out} already exists. Choose another name.")
    write_rows(out, simulated_rows(patients, seed))

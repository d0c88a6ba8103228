"""`wardcast calibrate`."""

from pathlib import Path
from typing import Annotated

import typer

from wardcast.cli.cohorts import BySource, EventFiles, Workers, load_cohort, names_of
from wardcast.cli.terminal import check_outputs, print_blocks, progress_bar

commands = typer.Typer()


@commands.command()
def calibrate(
    events: EventFiles,
    out: Annotated[Path, typer.Option(help="Write the model file here.")] = Path("potassium-model.json"),
    predictions: Annotated[Path | None, typer.Option(help="Write the out-of-fold forecasts to this CSV file.")] = None,
    source: Annotated[
        str | None, typer.Option(help="The data's credit, for the model file. By default the files' names.")
    ] = None,
    hide_later_doses: Annotated[
        bool, typer.Option("--hide-later-doses", help="Score with only the doses and orders known at each cutoff.")
    ] = False,
    by_source: BySource = False,
    workers: Workers = None,
) -> None:
    """Fit the adaptive potassium forecaster to a site's records, and score it in five folds, split by patient."""
    from wardcast.analysis.backtest.metrics import Thresholds
    from wardcast.analysis.backtest.predictions import write_predictions
    from wardcast.analysis.backtest.summary import BacktestSummary
    from wardcast.analysis.calibration import calibrate as calibration
    from wardcast.monitors.potassium.monitor import PotassiumMonitor

    monitor = PotassiumMonitor()
    check_outputs([out, predictions], [*events, monitor.settings.model_file])
    cohort = load_cohort(*events)
    with progress_bar("Fitting") as advance:
        fitted = calibration.calibrate(cohort, monitor, source or names_of(events), workers, advance)
    fitted.model_file.write(out)
    with progress_bar("Scoring") as advance:
        made = calibration.out_of_fold(cohort, fitted, hide_later_doses, workers, advance)
    if predictions:
        write_predictions(predictions, made)

    summary = BacktestSummary(made, "Out of fold", Thresholds.of_site(monitor.settings), by_source)
    lines = [
        f"Rows that could not be read, and are left out: {cohort.fault_count:,}.",
        f"Each patient is scored by a fit to the other {calibration.FOLDS - 1} folds.",
        *["Doses and orders after each cutoff were hidden."] * hide_later_doses,
        summary.headline,
    ]
    version = PotassiumMonitor(monitor.settings, fitted.model_file).version
    wrote = f"Wrote {out}, version {version}. To serve it, set WARDCAST_POTASSIUM_MODEL_FILE to its path."
    flags = map(summary.flags, summary.scorer.sides)
    print_blocks(["\n".join(lines), summary.errors(), *flags, *summary.subgroups, wrote])

"""`wardcast backtest` and `wardcast robustness`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from wardcast.cli.cohorts import BySource, SiteModel, Workers, load_cohort, site_monitor
from wardcast.cli.terminal import check_outputs, print_blocks, progress_bar
from wardcast.errors import InputError

commands = typer.Typer()

Report = Annotated[Path | None, typer.Option(help="Write a self-contained HTML report here.")]


@commands.command()
def backtest(
    events: Annotated[Path, typer.Argument(help="An events file.")],
    model: Annotated[Literal["adaptive", "published"], typer.Option(help="The forecaster.")] = "adaptive",
    predictions: Annotated[Path | None, typer.Option(help="Write each target's forecast to this CSV file.")] = None,
    model_file: SiteModel = None,
    report: Report = None,
    stay: Annotated[
        list[str] | None, typer.Option(help="An encounter or patient id to draw in the report. May be repeated.")
    ] = None,
    hide_later_doses: Annotated[
        bool, typer.Option("--hide-later-doses", help="Forecast with only the doses and orders known at each cutoff.")
    ] = False,
    by_source: BySource = False,
    workers: Workers = None,
) -> None:
    """Replay an events file, with no database, and score the potassium forecast beside the last value."""
    from wardcast.analysis.backtest.metrics import Thresholds
    from wardcast.analysis.backtest.predictions import write_predictions
    from wardcast.analysis.backtest.replay import FIT_FAILED, NO_TARGETS, ServiceForecaster, replay
    from wardcast.analysis.backtest.sections import report_sections
    from wardcast.analysis.backtest.summary import BacktestSummary
    from wardcast.analysis.report import write_report

    check_outputs([predictions, report], [events, model_file])
    if stay and not report:
        raise InputError("--stay chooses what the report draws. Add --report OUT.html.")
    monitor = site_monitor(model_file)
    cohort = load_cohort(events)
    with progress_bar("Forecasting") as advance:
        forecaster = ServiceForecaster(monitor, model)
        made = replay(cohort, forecaster, hide_later_doses=hide_later_doses, workers=workers, on_progress=advance)
    if predictions:
        write_predictions(predictions, made)
    lines = [f"Model: {model}, version {monitor.model_info(model).version}."]
    lines.append(f"Rows that could not be read, and are left out: {cohort.fault_count:,}.")
    if not made:
        print_blocks([*lines, NO_TARGETS])
        return
    if hide_later_doses:
        lines.append("Doses and orders after each cutoff were hidden.")
    if failed := sum(FIT_FAILED in prediction.subgroups for prediction in made):
        lines.append(f"Targets whose fit failed, and for which the last value is scored: {failed:,}.")
    summary = BacktestSummary(made, model, Thresholds.of_site(monitor.settings), by_source)
    lines.append(summary.headline)
    if report:
        sections = report_sections(summary, cohort, stay or ())
        write_report(report, f"Potassium backtest of {events.name}", sections, " ".join(lines))
        typer.echo(f"Wrote {report}.", err=True)
    print_blocks(["\n".join(lines), summary.errors(), *map(summary.flags, summary.scorer.sides), *summary.subgroups])


@commands.command()
def robustness(
    events: Annotated[Path | None, typer.Argument(help="An events file. Without one, patients are simulated.")] = None,
    patients: Annotated[int, typer.Option(min=1, max=100_000, help="The most patients to replay.")] = 100,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    model_file: SiteModel = None,
    report: Report = None,
    workers: Workers = None,
) -> None:
    """Test both potassium forecasters against noisier results, and doses given at other times than charted."""
    from wardcast.analysis.report import write_report
    from wardcast.analysis.robustness import robustness_sections

    check_outputs([report], [events, model_file])
    monitor = site_monitor(model_file)
    cohort = load_cohort(events) if events else None
    with progress_bar("Replaying") as advance:
        sections = robustness_sections(
            cohort, monitor, patients=patients, seed=seed, workers=workers, on_progress=advance
        )
    if report:
        write_report(report, "Robustness of the potassium forecast", sections)
        typer.echo(f"Wrote {report}.", err=True)
    print_blocks(block for section in sections for block in section.blocks)

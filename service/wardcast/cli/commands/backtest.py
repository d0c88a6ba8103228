"""`wardcast backtest` and `wardcast robustness`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from wardcast.cli.cohorts import BySource, EventFiles, SiteModel, Workers, load_cohort, names_of, site_monitor
from wardcast.cli.terminal import check_outputs, print_blocks, progress_bar
from wardcast.errors import InputError

if TYPE_CHECKING:
    from wardcast.analysis.backtest.levels import LevelReplay

commands = typer.Typer()

Report = Annotated[Path | None, typer.Option(help="Write a self-contained HTML report here.")]


@commands.command()
def backtest(
    events: EventFiles,
    name: Annotated[
        str | None, typer.Option("--monitor", help="Any monitor that forecasts. By default, potassium.")
    ] = None,
    model: Annotated[
        str | None, typer.Option(help="The forecaster. For potassium, adaptive (the default) or published.")
    ] = None,
    ahead_hours: Annotated[
        float, typer.Option(min=0, max=84 * 24, help="For another monitor, forecast each result from this long before.")
    ] = 0,
    predictions: Annotated[Path | None, typer.Option(help="Write each target's forecast to this CSV file.")] = None,
    model_file: SiteModel = None,
    report: Report = None,
    stay: Annotated[
        list[str] | None, typer.Option(help="An encounter or patient id to draw in the report. May be repeated.")
    ] = None,
    hide_later_doses: Annotated[
        bool, typer.Option("--hide-later-doses", help="Forecast with only the doses and orders known at each cutoff.")
    ] = False,
    alerts: Annotated[
        bool,
        typer.Option("--alerts", help="Also replay the alerts' whole life, and count them beside a threshold rule."),
    ] = False,
    by_source: BySource = False,
    workers: Workers = None,
) -> None:
    """Replay an events file, with no database, and score a monitor's forecast beside the last value."""
    from wardcast.analysis.backtest.metrics import Thresholds
    from wardcast.analysis.backtest.predictions import write_predictions
    from wardcast.analysis.backtest.replay import FIT_FAILED, NO_TARGETS, ServiceForecaster, replay
    from wardcast.analysis.backtest.summary import BacktestSummary
    from wardcast.analysis.report import write_report

    check_outputs([predictions, report], [*events, model_file])
    if name != "potassium" and (name or (model_file and model_file.suffix.casefold() == ".toml")):
        if stay or by_source or alerts:
            raise InputError("--stay, --by-source and --alerts go with the potassium backtest. Leave them out.")
        from wardcast.analysis.backtest.levels import LevelReplay

        replay_levels = LevelReplay(name, model_file, model, ahead_hours, hide_later_doses)
        _backtest_levels(replay_levels, events, predictions, report, workers)
        return
    if ahead_hours:
        raise InputError("Potassium is forecast from the last round before each result. Leave out --ahead-hours.")
    if stay and not report:
        raise InputError("--stay chooses what the report draws. Add --report OUT.html.")
    monitor = site_monitor(model_file)
    model = monitor.model_info(model).name
    cohort = load_cohort(*events)
    with progress_bar("Forecasting") as advance:
        forecaster = ServiceForecaster(monitor, model)
        made = replay(cohort, forecaster, hide_later_doses=hide_later_doses, workers=workers, on_progress=advance)
    if predictions:
        write_predictions(predictions, made)
    burden = []
    if alerts:
        from wardcast.analysis.backtest.burden import burden_section, replay_alerts

        with progress_bar("Replaying alerts") as advance:
            burden = [burden_section(replay_alerts(cohort, model_file, workers, advance))]
    counts = [block for section in burden for block in section.blocks]
    lines = [f"Model: {model}, version {monitor.model_info(model).version}."]
    lines.append(f"Rows that could not be read, and are left out: {cohort.fault_count:,}.")
    if not made:
        print_blocks([*lines, NO_TARGETS, *counts])
        return
    if hide_later_doses:
        lines.append("Doses and orders after each cutoff were hidden.")
    if failed := sum(FIT_FAILED in prediction.subgroups for prediction in made):
        lines.append(f"Targets whose fit failed, and for which the last value is scored: {failed:,}.")
    summary = BacktestSummary(made, model, Thresholds.of_site(monitor.settings), by_source)
    lines.append(summary.headline)
    if report:
        from wardcast.analysis.backtest.sections import report_sections

        sections = [*report_sections(summary, cohort, stay or ()), *burden]
        write_report(report, f"Potassium backtest of {names_of(events)}", sections, " ".join(lines))
        typer.echo(f"Wrote {report}.", err=True)
    print_blocks(["\n".join(lines), summary.errors(), *map(summary.flags, summary.scorer.sides), *summary.subgroups])
    print_blocks(counts)


def _backtest_levels(
    replay: "LevelReplay", events: list[Path], predictions: Path | None, report: Path | None, workers: int | None
) -> None:
    from wardcast.analysis.backtest.levels import level_section, write_level_predictions
    from wardcast.analysis.report import write_report

    replay.check()
    cohort = load_cohort(*events)
    with progress_bar("Forecasting") as advance:
        outcomes = [outcome for stay in cohort.map(replay, workers, advance) for outcome in stay]
    section = level_section(replay, outcomes)
    if predictions:
        write_level_predictions(predictions, outcomes)
    if report:
        write_report(report, f"{replay.monitor.spec.title} backtest", [section])
        typer.echo(f"Wrote {report}.", err=True)
    print_blocks(section.blocks)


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

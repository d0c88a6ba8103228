"""`wardcast uplift`."""

import json
from pathlib import Path
from typing import Annotated, Literal

import typer

from wardcast.cli.terminal import check_outputs, print_blocks
from wardcast.errors import InputError
from wardcast.ingest.tables.values import quoted

commands = typer.Typer()


def _column(help: str) -> typer.models.OptionInfo:
    option: typer.models.OptionInfo = typer.Option(help=help, metavar="COLUMN", rich_help_panel="The file's columns")
    return option


@commands.command()
def uplift(
    file: Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="One row for each randomised patient.")],
    report: Annotated[Path | None, typer.Option(dir_okay=False, help="Write the full report, as HTML.")] = None,
    policy: Annotated[Path | None, typer.Option(dir_okay=False, help="Write the targeting policy, as JSON.")] = None,
    scores: Annotated[Path | None, typer.Option(dir_okay=False, help="Write the test patients' scores.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON in place of tables.")] = False,
    learner: Annotated[Literal["t", "x", "z"], typer.Option(help="Which one decides. Choose it in advance.")] = "z",
    regressor: Annotated[
        Literal["ridge", "least-squares"] | None, typer.Option(help="By default ridge, but for the ELAIA trials.")
    ] = None,
    runs: Annotated[int, typer.Option(min=0, max=2000, help="Sham assignments, and random splits.")] = 100,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    order: Annotated[str | None, _column("The order of enrolment: a number, a date or a time.")] = None,
    arm: Annotated[str | None, _column("Sent or silent, alert or control, 1 or 0.")] = None,
    outcome: Annotated[str | None, _column("A number, where lower is better. Blank rows are left out.")] = None,
    covariate: Annotated[
        list[str] | None, _column("Known before randomisation. Repeat it, or use commas or *.")
    ] = None,
    action: Annotated[list[str] | None, _column("What clinicians did: 1, 0 or blank. Repeat it likewise.")] = None,
    probability: Annotated[str | None, _column("Each patient's chance of an alert.")] = None,
    id: Annotated[str | None, _column("Names each patient, and breaks ties in the order.")] = None,
    rise_from: Annotated[str | None, _column("Take as the outcome its rise from this column, in percent.")] = None,
    alerted: Annotated[str | None, typer.Option(metavar="VALUE", help="The arm that was alerted, such as B.")] = None,
    where: Annotated[list[str] | None, typer.Option(metavar="COLUMN=VALUE", help="Keep only these rows.")] = None,
    higher_is_better: Annotated[bool, typer.Option("--higher-is-better", help="For such an outcome.")] = False,
) -> None:
    """Learn from a randomised trial which patients an alert helps, and test whether to target it.

    The service's trial export and the ELAIA-1 and ELAIA-2 files need no options.
    """
    from wardcast.analysis.report import write_report
    from wardcast.analysis.uplift import report as words
    from wardcast.analysis.uplift.study import UpliftStudy
    from wardcast.analysis.uplift.trial_file import read_trial
    from wardcast.ingest.tables.delimited import write_table

    check_outputs([report, policy, scores], [file])
    options = {
        "order": order,
        "arm": arm,
        "outcome": outcome,
        "covariates": _names(covariate),
        "actions": _names(action),
        "probability": probability,
        "id": id,
        "rise_from": rise_from,
        "alerted": alerted,
        "where": tuple(map(_condition, where or [])),
        "higher_is_better": higher_is_better,
    }
    trial, layout, notes = read_trial(file, **{name: value for name, value in options.items() if value})
    notes = [layout.credit, *notes] if layout.credit else notes
    study = UpliftStudy(trial, learner, regressor == "least-squares" if regressor else layout.least_squares, runs, seed)
    if report:
        write_report(report, f"Which alerts help: {file.name}", words.sections(study, notes), words.verdict(study))
    if policy:
        study.policy_file(f"{file.name}. {layout.credit}".strip()).write(policy)
    if scores:
        columns = [study.test.ids, study.test.alerted.astype(int), study.test.y, *study.scores.values()]
        rows = zip(*(column.tolist() for column in columns), strict=True)
        write_table(scores, ["id", "alert", "y", "t_score", "x_score", "z_score", "prognostic"], rows)
    if as_json:
        typer.echo(json.dumps(study.as_json() | {"notes": notes}, indent=2))
        return
    print_blocks(words.trial_section(study, notes).blocks)
    print_blocks(words.interaction_section(study).blocks)
    if runs:
        print_blocks(words.checks_section(study).blocks)
    typer.echo(words.verdict(study))
    if not report:
        typer.echo("For the targeting curve, who benefits and what clinicians did, add --report OUT.html.")


def _names(given: list[str] | None) -> tuple[str, ...]:
    return tuple(name.strip() for names in given or [] for name in names.split(",") if name.strip())


def _condition(text: str) -> tuple[str, str]:
    column, equals, value = text.partition("=")
    if not (column.strip() and equals):
        raise InputError(f"--where {quoted(text)} must have the form COLUMN=VALUE.")
    return column.strip(), value.strip()

"""`wardcast sensitivity`."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from wardcast.cli.terminal import check_outputs, print_blocks
from wardcast.errors import InputError
from wardcast.ingest.tables.values import parse_number, quoted

if TYPE_CHECKING:
    from wardcast.analysis.report import Section
    from wardcast.analysis.sensitivity import Model


def _writable(path: Path | None) -> Path | None:

    check_outputs([path], [])
    return path


commands = typer.Typer()
group = typer.Typer(help="Find which of a model's parameters matter, and which can be estimated.", no_args_is_help=True)
commands.add_typer(group, name="sensitivity")

Name = Annotated[str, typer.Option("--model", help="One of `wardcast sensitivity models`, or a model file.")]
OneScenario = Annotated[str | None, typer.Option(help="By default, the model's first.")]
Scenarios = Annotated[list[str] | None, typer.Option(help="May be repeated. By default, all.")]
Ranges = Annotated[
    list[str] | None, typer.Option("--range", metavar="NAME=LOW:HIGH", help="Set a parameter's range. May be repeated.")
]
OutputName = Annotated[str | None, typer.Option(help="By default, the output that is measured.")]
Seed = Annotated[int, typer.Option(min=0)]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON in place of tables.")]
Report = Annotated[Path | None, typer.Option(callback=_writable, help="Also write an HTML report, with figures.")]


@group.command()
def models() -> None:
    """List the models, with their scenarios, parameters and ranges."""
    from wardcast.analysis.report import Grid
    from wardcast.analysis.sensitivity import model_names, scenarios_of

    for name in model_names():
        first, *_ = scenarios = scenarios_of(name)
        parameters = [
            [each.name, each.label, each.unit, f"{each.typical:g}", each.bounds and "{:g} to {:g}".format(*each.bounds)]
            for each in first.parameters
        ]
        blocks = [
            f"Outputs: {', '.join(output.name for output in first.outputs)}.",
            *(f"Scenario {model.scenario}. {model.description}" for model in scenarios),
            Grid(["Parameter", "Meaning", "Unit", "Typical", "Range"], parameters),
        ]
        print_blocks([name, *blocks])


@group.command()
def local(
    name: Name = "potassium",
    scenario: Scenarios = None,
    parameter: Annotated[list[str] | None, typer.Option(help="May be repeated. By default, all.")] = None,
    change: Annotated[float, typer.Option(help="As a share of the typical value.")] = 0.1,
    as_json: AsJson = False,
    report: Report = None,
) -> None:
    """Move each parameter up and down by 10%, and rank the effects on each output and on its peak."""
    from wardcast.analysis.sensitivity import local_sensitivity
    from wardcast.analysis.sensitivity.report import local_section

    results = [local_sensitivity(model, parameter, change) for model in _scenarios(name, scenario)]
    document = {
        "change": change,
        "times": results[0].model.times,
        "scenarios": {result.model.scenario: result.as_json() for result in results},
    }
    _emit(results[0].model, local_section(results), document, as_json, report)


@group.command()
def identifiability(
    name: Name = "potassium",
    scenario: Scenarios = None,
    parameter: Annotated[list[str] | None, typer.Option(help="May be repeated. By default, all with a range.")] = None,
    output: OutputName = None,
    seed: Seed = 0,
    as_json: AsJson = False,
    report: Report = None,
) -> None:
    """Give Brun's collinearity index for every subset of the parameters, and mark those above 15."""
    from wardcast.analysis.sensitivity import COLLINEARITY_LIMIT, collinearity
    from wardcast.analysis.sensitivity.report import identifiability_section

    chosen = _scenarios(name, scenario)
    results = {model.scenario: collinearity(model, parameter, output, seed) for model in chosen}
    scenarios = {key: [subset.as_json() for subset in subsets] for key, subsets in results.items()}
    document = {"limit": COLLINEARITY_LIMIT, "scenarios": scenarios}
    _emit(chosen[0], identifiability_section(results), document, as_json, report)


@group.command("global")
def global_(
    name: Name = "potassium",
    scenario: OneScenario = None,
    output: OutputName = None,
    time: Annotated[
        float | None, typer.Option(help="In the model's unit. By default its last: 24 h for potassium.")
    ] = None,
    ranges: Ranges = None,
    samples: Annotated[int, typer.Option(help="For each parameter and replication.")] = 1000,
    replications: int = 5,
    seed: Seed = 0,
    as_json: AsJson = False,
    report: Report = None,
) -> None:
    """Apportion an output's variance over the parameters' ranges, by eFAST: first and total order."""
    from wardcast.analysis.sensitivity import global_sensitivity
    from wardcast.analysis.sensitivity.report import global_section

    model = _ranged(name, scenario, ranges)
    times = None if time is None else [time]
    result = global_sensitivity(model, output, times=times, samples=samples, replications=replications, seed=seed)
    _emit(model, global_section(result), result.as_json() | {"scenario": model.scenario}, as_json, report)


@group.command()
def uncertainty(
    name: Name = "potassium",
    scenario: OneScenario = None,
    ranges: Ranges = None,
    samples: int = 1000,
    seed: Seed = 0,
    as_json: AsJson = False,
    report: Report = None,
) -> None:
    """Simulate parameters drawn from their ranges, and give each output's percentiles over time."""
    from wardcast.analysis import sensitivity
    from wardcast.analysis.sensitivity.report import uncertainty_section

    model = _ranged(name, scenario, ranges)
    result = sensitivity.uncertainty(model, samples, seed)
    _emit(model, uncertainty_section(result), result.as_json() | {"scenario": model.scenario}, as_json, report)


def _scenarios(name: str, scenarios: list[str] | None) -> list["Model"]:
    from wardcast.analysis.sensitivity import find_model, scenarios_of

    return [find_model(name, scenario) for scenario in dict.fromkeys(scenarios)] if scenarios else scenarios_of(name)


def _ranged(name: str, scenario: str | None, texts: list[str] | None) -> "Model":
    from wardcast.analysis.sensitivity import find_model

    ranges = {}
    for text in texts or []:
        parameter, _, ends = text.partition("=")
        if ends.count(":") != 1:
            raise InputError(f"--range {quoted(text)} is not NAME=LOW:HIGH, as in mr=0.5:2.")
        low, high = (parse_number(end.strip()) for end in ends.split(":"))
        ranges[parameter.strip()] = (low, high)
    return find_model(name, scenario).with_ranges(ranges)


def _emit(model: "Model", section: "Section", document: Mapping[str, object], as_json: bool, path: Path | None) -> None:
    from wardcast.analysis.report import write_report

    if path:
        write_report(path, f"The {model.name} model", [section])
    if as_json:
        typer.echo(json.dumps({**document, "model": model.name, "time_unit": model.time_unit}, allow_nan=False))
    else:
        print_blocks([section.title, *section.blocks])

"""The analyses as sections of a report. The command line prints the same words and tables."""

import math
from collections.abc import Mapping, Sequence
from typing import TypeAlias

import plotly.graph_objects as go

from wardcast.analysis.report import Grid, Section, plot_text
from wardcast.analysis.sensitivity.efast import INFLUENTIAL_ABOVE, GlobalSensitivity, global_sensitivity
from wardcast.analysis.sensitivity.identifiability import COLLINEARITY_LIMIT, NEARBY_CV, Subset, collinearity
from wardcast.analysis.sensitivity.local import SENSITIVE_ABOVE, LocalSensitivity, local_sensitivity
from wardcast.analysis.sensitivity.model import Model, Output
from wardcast.analysis.sensitivity.monte_carlo import Band, Uncertainty, uncertainty
from wardcast.analysis.sensitivity.registry import scenarios_of

Block: TypeAlias = str | Grid | go.Figure
_TIMES_TABULATED = 6


def sensitivity_sections(name: str | Sequence[Model] = "potassium", seed: int = 0) -> list[Section]:
    """All four analyses of a registered model or these scenarios, at their defaults. The last two take the first."""
    models = scenarios_of(name) if isinstance(name, str) else name
    return [
        local_section([local_sensitivity(model) for model in models]),
        identifiability_section({model.scenario: collinearity(model, seed=seed) for model in models}),
        global_section(global_sensitivity(models[0], seed=seed)),
        uncertainty_section(uncertainty(models[0], seed=seed)),
    ]


def local_section(results: Sequence[LocalSensitivity]) -> Section:
    blocks: list[Block] = [
        f"Each parameter is moved up and down by {100 * results[0].change:g}%. A coefficient is the output's relative "
        "change over the parameter's: at 1, they move in proportion. Size is the root mean square over time and both "
        f"directions, and a parameter is sensitive above {SENSITIVE_ABOVE}."
    ]
    for result in results:
        model = result.model
        idle = [name for name, value in zip(result.names, model.typical(result.names), strict=True) if value == 0]
        blocks.append(_describe(model) + "".join(f" Here {name} is 0, so no share of it moves it." for name in idle))
        end = f"{model.times[-1]:g} {model.time_unit}"
        columns = ["Parameter", "Size", f"{end}, up", f"{end}, down", "Peak, up", "Peak, down", "Sensitive"]
        for output in model.outputs:
            ranking = result.ranking(output.name).items()
            rows = [[name, *map(_rounded, effect), effect.sensitive] for name, effect in ranking]
            blocks.append(Grid(columns, rows, output.label))
        figure = _over_time(model, f"{model.outputs[0].label}: {model.scenario}", "Coefficient, mean of up and down")
        for name, curve in zip(result.names, result.coefficients[0].mean(axis=0), strict=True):
            dash = "solid" if len(figure.data) < len(result.names) / 2 else "dash"
            figure.add_scatter(x=model.times, y=curve, name=plot_text(name), mode="lines", line_dash=dash)
        blocks.append(figure)
    return Section("Local sensitivity", blocks)


def identifiability_section(by_scenario: Mapping[str, Sequence[Subset]]) -> Section:
    rows = [
        [", ".join(subsets[0].names), *map(_marked, subsets)] for subsets in zip(*by_scenario.values(), strict=True)
    ]
    text = (
        f"Brun's collinearity index for every subset. Above {COLLINEARITY_LIMIT:g} (marked *), the others can make up "
        "for a change in one, so the subset cannot be estimated from this output alone. It is infinite where a "
        f"parameter does nothing. A ? marks a verdict that fails at over a quarter of the points scattered by "
        f"{NEARBY_CV:.0%} around the typical values."
    )
    return Section("Identifiability", [text, Grid(["Parameters", *by_scenario], rows)])


def global_section(result: GlobalSensitivity) -> Section:
    model, first, total, spread = result.model, result.first_order, result.total_order, result.spread(1)
    what = f"{result.output.label} at {result.times[-1]:g} {model.time_unit}"
    rows = [
        [
            name,
            f"{low:g} to {high:g}",
            _rounded(first[name]),
            _rounded(total[name]),
            "{:.3f} to {:.3f}".format(*spread[name]),
            total[name] > INFLUENTIAL_ABOVE,
        ]
        for name, (low, high) in sorted(model.ranges.items(), key=lambda pair: -total[pair[0]])
    ]
    names = list(map(plot_text, model.ranges))
    bars = go.Figure(layout={"title": plot_text(what), "yaxis": {"title": "Share of the variance", "range": [0, 1]}})
    bars.add_bar(x=names, y=list(first.values()), name="First order")
    bars.add_bar(x=names, y=list(total.values()), name="Total order")
    bars.add_hline(INFLUENTIAL_ABOVE, line_dash="dot")
    blocks: list[Block] = [
        f"eFAST with {result.samples:,} samples a parameter; replications: {result.indices.shape[1]}. The first-order "
        "index is the share of the variance that a parameter explains alone, and the total order adds its "
        f"interactions. Above {INFLUENTIAL_ABOVE} it counts as influential. Its spread is over the replications.",
        _describe(model),
        Grid(["Parameter", "Range", "First order", "Total order", "Its spread", "Influential"], rows, what),
        bars,
    ]
    if len(result.times) > 1:
        lines = _over_time(model, f"{result.output.label} over time", "Total-order index")
        totals = result.indices[1].mean(axis=0)
        for name, curve in zip(names, totals.T, strict=True):
            lines.add_scatter(x=result.times, y=curve, name=name)
        shown = [time for time in _some_times(model) if time in result.times]
        by_time = [[f"{time:g}", *map(_rounded, totals[result.times.index(time)])] for time in shown]
        blocks += [Grid([f"Time, {model.time_unit}", *model.ranges], by_time, "Total order over time"), lines]
    return Section("Global sensitivity", blocks)


def uncertainty_section(result: Uncertainty) -> Section:
    model = result.model
    ranges = "; ".join(f"{name} {low:g} to {high:g}" for name, (low, high) in model.ranges.items())
    blocks: list[Block] = [f"{len(result.values):,} simulations, drawn uniformly from: {ranges}.", _describe(model)]
    columns = [f"Time, {model.time_unit}", "Lowest", "5%", "25%", "Median", "75%", "95%", "Highest"]
    for output, band in zip(model.outputs, result.bands.values(), strict=True):
        rows = [[f"{time:g}", *(row[model.times.index(time)] for row in band)] for time in _some_times(model)]
        blocks += [Grid(columns, rows, f"{output.label}, {output.unit}"), _fan(model, output, band)]
    return Section("Uncertainty", blocks)


def _fan(model: Model, output: Output, band: Band) -> go.Figure:
    figure = _over_time(model, output.label, output.unit)
    pairs = {"All": (band.lowest, band.highest), "90%": (band.p05, band.p95), "50%": (band.p25, band.p75)}
    for name, (lower, upper) in pairs.items():
        figure.add_scatter(
            x=[*model.times, *reversed(model.times)],
            y=[*lower, *upper[::-1]],
            name=name,
            mode="none",
            fill="toself",
            fillcolor=f"rgba(0, 114, 178, {0.1 * (1 + len(figure.data)):.1f})",
        )
    return figure.add_scatter(x=model.times, y=band.median, name="Median", mode="lines", line_color="#0072B2")


def _over_time(model: Model, title: str, y_title: str) -> go.Figure:
    axes = {"xaxis": {"title": plot_text(f"Time, {model.time_unit}")}, "yaxis": {"title": plot_text(y_title)}}
    return go.Figure(layout={"title": plot_text(title), **axes})


def _some_times(model: Model) -> list[float]:
    stride = math.ceil((len(model.times) - 1) / _TIMES_TABULATED) or 1
    return sorted({*model.times[1:3], model.times[-1], *model.times[:0:-stride]})


def _describe(model: Model) -> str:
    return f"Scenario {model.scenario}. {model.description}"


def _rounded(value: float) -> float:
    return round(value, 3) + 0.0  # adding 0 clears the sign of a negative zero


def _marked(subset: Subset) -> str:
    against = subset.share_above_nearby if subset.identifiable else 1 - subset.share_above_nearby
    index = f"{subset.gamma:.1f}" if subset.gamma < 1000 else ">1000" if math.isfinite(subset.gamma) else "infinite"
    return f"{index} {'' if subset.identifiable else '*'}{'?' if against > 0.25 else ''}".strip()

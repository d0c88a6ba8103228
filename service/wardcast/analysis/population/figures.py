"""The diagnostic figures of a population fit."""

from collections.abc import Sequence

import numpy as np
import plotly.graph_objects as go
from plotly.subplots import make_subplots
from scipy.special import ndtri

from wardcast.analysis.population.individuals import Curves
from wardcast.analysis.report import COLOURS, plot_text
from wardcast.inference.diagnostics import PERCENTILES, Diagnostics, PredictiveCheck
from wardcast.inference.foce import PopulationFit
from wardcast.inference.residual import Array

MOST_POINTS = 4000
MOST_PATIENTS = 12
_FITS_IN_A_ROW = 4
_TREND_BINS = 8
_GUIDE = {"color": COLOURS[-1], "width": 1, "dash": "dash"}
_BANDS = {False: "rgba(0, 114, 178, 0.2)", True: "rgba(213, 94, 0, 0.25)"}


def _with_unit(label: str, unit: str) -> str:
    return plot_text(f"{label}, {unit}" if unit else label)


def _panels(title: str, y_title: str, x_titles: Sequence[str]) -> go.Figure:
    figure = make_subplots(cols=len(x_titles), shared_yaxes=True, horizontal_spacing=0.04)
    for column, x_title in enumerate(x_titles, 1):
        figure.update_xaxes(title=x_title, col=column)
    return figure.update_yaxes(title=y_title, col=1).update_layout(title=title, showlegend=False)


def _scatter(figure: go.Figure, column: int, x: Array, y: Array, ids: Sequence[str]) -> None:
    shown = np.unique(np.linspace(0, len(x) - 1, MOST_POINTS).astype(int))
    figure.add_scatter(
        x=x[shown],
        y=y[shown],
        text=[plot_text(ids[index]) for index in shown],
        hovertemplate="%{text}: %{x:.3g}, %{y:.3g}<extra></extra>",
        mode="markers",
        marker={"color": COLOURS[0], "opacity": 0.55, "size": 6},
        row=1,
        col=column,
    )


def _line(figure: go.Figure, column: int, x: Sequence[float], y: Sequence[float], style: dict[str, object]) -> None:
    figure.add_scatter(x=x, y=y, mode="lines", line=style, hoverinfo="skip", row=1, col=column)


def observed_against_predicted(found: Diagnostics, unit: str) -> go.Figure:
    titles = [_with_unit(f"{kind} prediction", unit) for kind in ("Population", "Individual")]
    figure = _panels("Observed against predicted", _with_unit("Observed", unit), titles)
    everything = np.concatenate([found.observed, found.pred, found.ipred])
    ends = [np.nanmin(everything), np.nanmax(everything)]
    for column, predicted in enumerate((found.pred, found.ipred), 1):
        _scatter(figure, column, predicted, found.observed, found.ids)
        _line(figure, column, ends, ends, _GUIDE)
    return figure


def residuals(found: Diagnostics, name: str, values: Array) -> go.Figure:
    figure = _panels(f"{name}, with their mean in bins", name, ["Time", "Population prediction"])
    for column, x in enumerate((found.times, found.pred), 1):
        _scatter(figure, column, x, values, found.ids)
        for level in (-2, 0, 2):
            _line(figure, column, [np.nanmin(x), np.nanmax(x)], [level, level], _GUIDE)
        ordered = [index for index in np.argsort(x) if np.isfinite(values[index])]
        bins = [part for part in np.array_split(np.array(ordered, dtype=int), _TREND_BINS) if part.size]
        trend = [x[part].mean() for part in bins], [values[part].mean() for part in bins]
        _line(figure, column, *trend, {"color": COLOURS[1], "width": 2})
    return figure


def individual_fits(patients: Sequence[Curves], unit: str) -> go.Figure:
    rows, titles = -(-len(patients) // _FITS_IN_A_ROW), [plot_text(each.subject.id) for each in patients]
    figure = make_subplots(
        rows, _FITS_IN_A_ROW, subplot_titles=titles, x_title="Time", y_title=_with_unit("Result", unit)
    )
    for index, (subject, times, population, individual) in enumerate(patients):
        row, column = divmod(index, _FITS_IN_A_ROW)
        traces = [
            ("Population prediction", times, population, {"mode": "lines", "line": _GUIDE}),
            (
                "Individual prediction",
                times,
                individual,
                {"mode": "lines", "line": {"color": COLOURS[0], "width": 1.5}},
            ),
            ("Observed", subject.times, subject.observed, {"mode": "markers", "marker": {"color": COLOURS[1]}}),
        ]
        for name, x, y, style in traces:
            figure.add_scatter(x=x, y=y, name=name, showlegend=not index, row=row + 1, col=column + 1, **style)
    return figure.update_annotations(font_size=12).update_layout(title="Individual fits", height=160 + 180 * rows)


def etas_against(covariate: str, values: Array, fit: PopulationFit) -> go.Figure:
    known = np.flatnonzero(np.isfinite(values)).tolist()
    x, ids, etas = values[known], [fit.subjects[i].id for i in known], np.array([fit.individuals[i].eta for i in known])
    name = plot_text(covariate)
    figure = _panels(f"Etas against {name}, with a straight-line trend", "Eta", [name] * len(fit.model.varying))
    for column, (parameter, eta) in enumerate(zip(fit.model.varying, etas.T, strict=True), 1):
        ends = [x.min(), x.max()]
        _scatter(figure, column, x, eta, ids)
        _line(figure, column, ends, [0, 0], _GUIDE)
        _line(figure, column, ends, np.polyval(np.polyfit(x, eta, 1), ends).tolist(), {"color": COLOURS[1], "width": 2})
        figure.update_xaxes(title=f"{name}, for the eta of {plot_text(parameter)}", col=column)
    return figure


def normal_quantiles(found: Diagnostics) -> go.Figure:
    figure = _panels(
        "Residuals against normal quantiles", "Residual", ["Normal quantile, CWRES", "Normal quantile, NPDE"]
    )
    for column, values in enumerate((found.cwres, found.npde), 1):
        ranks = np.argsort(np.argsort(values))
        _scatter(figure, column, ndtri((ranks + 0.5) / max(1, np.isfinite(values).sum())), values, found.ids)
        _line(figure, column, [-3, 3], [-3, 3], _GUIDE)
    return figure


def predictive_check(check: PredictiveCheck, unit: str) -> go.Figure:
    figure = _panels("Visual predictive check", _with_unit("Prediction-corrected result", unit), ["Time"])
    for percentile, observed, lower, upper in zip(PERCENTILES, check.observed, check.lower, check.upper, strict=True):
        middle, name = percentile == 50, "median" if percentile == 50 else "5th and 95th"
        in_legend = percentile <= 50
        figure.add_scatter(
            x=[*check.times, *check.times[::-1]],
            y=[*lower, *upper[::-1]],
            name=f"Simulated {name}",
            mode="lines",
            line={"color": _BANDS[middle], "width": 0 if len(check.times) > 1 else 30},
            fill="toself",
            fillcolor=_BANDS[middle],
            showlegend=in_legend,
        )
        line = {"color": COLOURS[middle], "dash": "solid" if middle else "dot"}
        figure.add_scatter(
            x=check.times, y=observed, name=f"Observed {name}", mode="lines+markers", line=line, showlegend=in_legend
        )
    return figure.update_layout(showlegend=True)

"""The figures of the backtest's report."""

import math
from collections.abc import Sequence
from datetime import datetime

import numpy as np
import plotly.graph_objects as go
from plotly.subplots import make_subplots

from wardcast.analysis.backtest.cohort import CohortStay
from wardcast.analysis.backtest.metrics import Mask, Scorer, Scores, Thresholds
from wardcast.analysis.backtest.predictions import BacktestPrediction
from wardcast.analysis.report import COLOURS, plot_text
from wardcast.inference.residual import Array
from wardcast.monitors.potassium.history import ANALYTES
from wardcast.monitors.potassium.medication import MODELLED_CLASSES
from wardcast.record.timeline import Timeline
from wardcast.record.times import DAY

MOST_POINTS = 6000
CURVE_POINTS = 200
RISK_BANDS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5)
FEWEST_IN_BAND = 10

_MODEL, _LAST_VALUE, _PLAIN = COLOURS[0], COLOURS[1], COLOURS[-1]
_GUIDE = {"color": _PLAIN, "width": 1, "dash": "dot"}
_LEGEND = {"orientation": "h", "y": -0.2}


def agreement(scorer: Scorer, model: str) -> go.Figure:
    """Observed over predicted, for the model and for the last value. A large cohort is thinned evenly."""
    step = math.ceil(len(scorer.observed) / MOST_POINTS)
    figure = make_subplots(cols=2, shared_yaxes=True, subplot_titles=[model, "Last value"])
    span = [min(scorer.observed.min(), 3) - 0.2, max(scorer.observed.max(), 6) + 0.2]
    for column, (predicted, colour) in enumerate([(scorer.predicted, _MODEL), (scorer.last_value, _LAST_VALUE)], 1):
        marker = {"color": colour, "size": 4, "opacity": 0.3}
        x, y = predicted[::step].round(2), scorer.observed[::step]
        figure.add_scatter(x=x, y=y, mode="markers", marker=marker, name="", row=1, col=column)
        figure.add_scatter(x=span, y=span, mode="lines", line=_GUIDE, hoverinfo="skip", row=1, col=column)
    figure.update_xaxes(title="Predicted, mmol/L", range=span).update_yaxes(range=span)
    return figure.update_layout(showlegend=False, yaxis_title="Observed, mmol/L")


def calibration(scorer: Scorer) -> go.Figure:
    figure = make_subplots(cols=2, subplot_titles=["High results", "Low results"])
    for column, side in enumerate(scorer.sides.values(), 1):
        band = np.digitize(side.probability, RISK_BANDS)
        bands = [members for number in np.unique(band) if (members := band == number).sum() >= FEWEST_IN_BAND]

        def rates(weights: Array, bands: list[Mask] = bands, events: Mask = side.events) -> Scores:
            weights = weights[scorer.patient]
            totals = [(weights[members] @ events[members], weights[members].sum()) for members in bands]
            return {str(index): hits / count if count else math.nan for index, (hits, count) in enumerate(totals)}

        rate, lower, upper = np.array(list(scorer.with_intervals(rates).values())).reshape(-1, 3).T
        figure.add_scatter(
            x=[side.probability[members].mean() for members in bands],
            y=rate,
            error_y={"array": upper - rate, "arrayminus": rate - lower, "thickness": 1},
            text=[f"{members.sum():,} targets" for members in bands],
            mode="markers",
            marker={"color": _MODEL, "size": 9},
            name="",
            row=1,
            col=column,
        )
        top = [0, max(0.1, side.probability.max())]
        figure.add_scatter(x=top, y=top, mode="lines", line=_GUIDE, hoverinfo="skip", row=1, col=column)
    figure.update_xaxes(title="Forecast risk", tickformat=".0%").update_yaxes(tickformat=".0%")
    return figure.update_layout(showlegend=False, yaxis_title="Share that happened")


def alert_burden(scorer: Scorer, name: str, model: str) -> go.Figure:
    """Events caught over alerts raised, as the threshold falls, with the thresholds in use marked."""
    side, figure = scorer.sides[name], go.Figure()
    is_high = name == "hyperkalemia"
    rule = "Last result 5.0 or more" if is_high else f"Last result below {scorer.thresholds.low_mmol_l:g}"

    def point(flagged: Mask) -> tuple[float, float]:
        return scorer.alerts_per_100_days(flagged), float(flagged[side.events].mean())

    for title, ranks, marked, in_use, colour in [
        (model, side.probability, "The predicted flag", side.flagged, _MODEL),
        ("Last value", scorer.last_value * (1 if is_high else -1), rule, side.flagged_by_rule, _LAST_VALUE),
    ]:
        levels = np.unique(np.quantile(ranks, 1 - np.linspace(0, 1, CURVE_POINTS) ** 2, method="lower"))[::-1]
        x, y = zip((0, 0), *(point(ranks >= level) for level in levels), strict=True)
        figure.add_scatter(x=x, y=y, mode="lines", line={"color": colour}, name=title)
        alerts, caught = point(in_use)
        figure.add_scatter(x=[alerts], y=[caught], mode="markers", marker={"color": colour, "size": 13}, name=marked)
    widest = max(point(side.flagged)[0], point(side.flagged_by_rule)[0], 5)
    return figure.update_layout(
        title=f"{'High' if is_high else 'Low'} results",
        xaxis={"title": "Alerts per 100 patient-days", "range": [0, min(101, 3 * widest)]},
        yaxis={"title": "Events caught", "tickformat": ".0%", "range": [0, 1.03]},
        legend=_LEGEND,
    )


def single_stay(stay: CohortStay, predictions: Sequence[BacktestPrediction], limits: Thresholds) -> go.Figure:
    """The results, each target's forecast, and below them a row of doses for each drug."""
    timeline, zone = Timeline(stay.record, math.inf), predictions[0].cutoff.tzinfo
    first, last = predictions[0].cutoff.timestamp() - 2 * DAY, predictions[-1].time.timestamp()

    def clock(seconds: float) -> str:
        return f"{datetime.fromtimestamp(seconds, zone):%Y-%m-%d %H:%M}"

    doses = timeline.doses(timeline.drugs(*MODELLED_CLASSES), first, last)
    heights_px = [300, 30 + 22 * len({dose.drug for dose in doses})] if doses else [300]
    figure = make_subplots(rows=len(heights_px), shared_xaxes=True, row_heights=heights_px, vertical_spacing=0.03)
    median, lower, upper = np.array([p.forecast[:3] for p in predictions]).round(2).T
    figure.add_scatter(
        x=[clock(p.time.timestamp()) for p in predictions],
        y=median,
        error_y={"array": upper - median, "arrayminus": median - lower, "thickness": 1, "width": 2},
        mode="markers",
        marker={"color": _MODEL, "symbol": "diamond", "size": 8},
        name="Forecast and 90% interval",
    )
    results = timeline.results(*ANALYTES, since=first)
    for title, symbol, is_sound in [("Observed", "circle", True), ("Hemolysed or blood gas", "circle-open", False)]:
        drawn = [r for r in results if (r.analyte == "potassium" and not r.hemolyzed) == is_sound]
        x, marker = [clock(r.time) for r in drawn], {"color": "#1c2430", "symbol": symbol, "size": 7}
        figure.add_scatter(x=x, y=[r.value for r in drawn], mode="markers", marker=marker, name=title)
    for limit in (limits.low_mmol_l, limits.high_mmol_l):
        figure.add_hline(limit, line=_GUIDE, row=1, col=1)
    figure.add_scatter(
        x=[clock(dose.time) for dose in doses],
        y=[dose.drug.name.replace("_", " ") for dose in doses],
        text=["size unknown" if dose.amount is None else f"{dose.amount:.4g} {dose.drug.unit}" for dose in doses],
        mode="markers",
        marker={"color": COLOURS[2], "symbol": "triangle-up", "size": 8},
        name="Dose",
        row=len(heights_px),
        col=1,
    )
    names = [f"Patient {stay.patient_id}", stay.encounter_id and f"stay {stay.encounter_id}"]
    return figure.update_yaxes(dtick=1, automargin=True).update_layout(
        title=plot_text(", ".join(filter(None, names)) + ("" if doses else " (no doses on record)")),
        height=sum(heights_px) + 140,
        yaxis_title="Potassium, mmol/L",
        legend=_LEGEND,
    )

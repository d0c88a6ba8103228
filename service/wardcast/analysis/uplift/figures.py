"""The uplift report's figures."""

import numpy as np
import plotly.graph_objects as go
from plotly.subplots import make_subplots

from wardcast.analysis.report import COLOURS, plot_text
from wardcast.analysis.uplift.evaluation import CURVE_SHARES, targeting_curve
from wardcast.analysis.uplift.learners import TITLES
from wardcast.analysis.uplift.study import UpliftStudy

_BAND, _GREY = "rgba(85, 85, 85, 0.13)", COLOURS[-1]
_LEGEND = {"orientation": "h", "y": -0.22}


def curve_figure(study: UpliftStudy) -> go.Figure:
    figure = make_subplots(1, 2, shared_yaxes=True, subplot_titles=["Lowest scores", "Highest scores"])
    for column, sign in [(1, -1), (2, 1)]:
        for colour, (name, score) in zip(COLOURS, study.scores.items(), strict=False):
            curve, is_chosen = targeting_curve(study.test, sign * score), name == study.learner
            common = {"x": CURVE_SHARES, "mode": "lines", "legendgroup": name, "row": 1, "col": column}
            if is_chosen:
                edge = {"line_width": 0, "showlegend": False, "hoverinfo": "skip", **common}
                figure.add_scatter(y=[point.lower for point in curve], **edge)
                figure.add_scatter(y=[point.upper for point in curve], fill="tonexty", fillcolor=_BAND, **edge)
            line = {"color": colour, "width": 3.5 if is_chosen else 1.5, "dash": "dash" if name == "x" else "solid"}
            values = [point.value for point in curve]
            figure.add_scatter(y=values, name=TITLES[name], line=line, showlegend=column == 1, **common)
    figure.update_xaxes(title="Share of test patients", tickformat=".0%")
    figure.update_xaxes(autorange="reversed", col=2)
    figure.update_yaxes(zerolinecolor=_GREY)
    figure.update_yaxes(title="Outcome, alert minus silent", col=1)
    return figure.update_layout(legend=_LEGEND)


def weights_figure(study: UpliftStudy, most: int = 15) -> go.Figure:
    model = study.models[study.learner]
    per_sd = model.weights * np.nan_to_num(study.train.x - model.means).std(axis=0)
    shown = np.argsort(abs(per_sd))[-most:]
    labels = [plot_text(study.trial.features[index].label) for index in shown]
    colours = [COLOURS[0] if weight > 0 else COLOURS[1] for weight in per_sd[shown]]
    figure = go.Figure(go.Bar(x=per_sd[shown], y=labels, orientation="h", marker_color=colours))
    return figure.update_layout(xaxis_title="Predicted benefit per SD of the covariate", yaxis_type="category")


def checks_figure(study: UpliftStudy) -> go.Figure:
    figure = go.Figure()
    for name, runs in [("Sham assignments", study.shams), ("Random splits", study.splits)]:
        values = [found.value for found in runs[study.learner].results]
        figure.add_histogram(x=values, name=name, opacity=0.6, bingroup="interaction")
    if study.held_out.interaction is not None:
        figure.add_vline(study.held_out.interaction, line_color=_GREY, annotation_text="The split by time")
    title = f"Interaction of the {TITLES[study.learner]}, per SD of score"
    return figure.update_layout(barmode="overlay", xaxis_title=title, yaxis_title="Runs", legend=_LEGEND)

"""A study in words, tables and figures."""

import math
from dataclasses import replace

import numpy as np
import plotly.graph_objects as go
from plotly.subplots import make_subplots

from wardcast.analysis.report import COLOURS, Grid, Section, format_cell, plot_text
from wardcast.analysis.uplift.evaluation import (
    CURVE_SHARES,
    EffectEstimate,
    effect,
    interaction,
    outcome_under,
    targeting_curve,
)
from wardcast.analysis.uplift.learners import TITLES
from wardcast.analysis.uplift.study import UpliftStudy
from wardcast.analysis.uplift.trial import Mask
from wardcast.inference.residual import Array

BENEFIT, NO_BENEFIT = "Predicted to benefit", "Not predicted to benefit"
_BAND, _GREY = "rgba(85, 85, 85, 0.13)", COLOURS[-1]
_LEGEND = {"orientation": "h", "y": -0.22}


def verdict(study: UpliftStudy) -> str:
    tested = f"With the {TITLES[study.learner]} on {len(study.test):,} held-out patients"
    if failure := study.held_out.failure:
        return f"Verdict: {study.verdict}. {tested}, {failure}."
    withheld = np.mean(study.scores[study.learner] <= 0)
    return (
        f"Verdict: {study.verdict}. {tested}, alerts did more good at higher scores "
        f"(P = {study.held_out.p_value:.2g}). A policy would withhold up to {withheld:.0%} of them."
    )


def sections(study: UpliftStudy, notes: list[str]) -> list[Section]:
    checks = checks_section(study)
    return [
        trial_section(study, notes),
        interaction_section(study),
        _targeting_section(study),
        _who_section(study),
        _actions_section(study),
        replace(checks, blocks=[*checks.blocks, checks_figure(study)]) if study.runs else checks,
    ]


def trial_section(study: UpliftStudy, notes: list[str]) -> Section:
    rows = [
        [
            name,
            len(part),
            int(part.alerted.sum()),
            part.y.mean(),
            _interval(effect(part, np.ones(len(part), dtype=bool))),
        ]
        for name, part in [("Earlier: training", study.train), ("Later: test", study.test)]
    ]
    return Section(
        "The trial",
        [
            f"Outcome: {study.trial.outcome}. Lower is better, so an effect below zero means that alerts helped. "
            f"Scores are fitted by {study.regressor}.",
            *notes,
            Grid(["Part", "Patients", "Alerted", "Mean outcome", "Effect of alerting all (95% CI)"], rows),
        ],
    )


def interaction_section(study: UpliftStudy) -> Section:
    rows = [
        [
            TITLES[name] + " (decides)" * (name == study.learner),
            *map(_four_places, [found.value, found.standard_error, found.p_value, found.robust_p_value]),
            int((study.scores[name] > 0).sum()),
        ]
        for name, found in study.interactions.items()
    ]
    return Section(
        "Interaction test",
        [
            "The change in the alert's effect per SD of score, on the test patients. Targeting is useful if it is "
            "below zero with a robust P below 0.05. The prognostic score predicts the outcome, not the benefit.",
            Grid(["Score", "Interaction", "SE", "P", "P (HC3)", "Scores > 0"], rows),
        ],
    )


def checks_section(study: UpliftStudy) -> Section:
    rows = []
    for name, title in TITLES.items():
        shams, splits = study.shams[name], study.splits[name]
        values = [found.value for found in splits.results if not math.isnan(found.value)]
        rows.append(
            [
                title,
                f"{shams.passed} of {len(shams.results)}",
                f"{shams.significant} of {len(shams.results)}",
                f"{splits.passed} of {len(splits.results)}",
                float(np.median(values)) if values else None,
            ]
        )
    blocks: list[str | Grid] = [
        "Sham arms are drawn after the fact, so about 2.5% should pass and 5% be significant in either direction. "
        "A real finding passes in most random splits, though these share patients and are not independent.",
        Grid(["Score", "Shams passed", "Shams significant", "Splits passed", "Median over splits"], rows),
    ]
    if carried := int(study.trial.carried_forward.sum()):
        measured = [
            [TITLES[name], _four_places(found.value), _four_places(found.robust_p_value)]
            for name, runs in study.measured_only.items()
            for found in runs.results
        ]
        blocks.append(Grid(["Score", "Interaction", "P (HC3)"], measured, f"Without {carried:,} never measured again"))
    return Section("Checks", blocks)


def _targeting_section(study: UpliftStudy) -> Section:
    test, targeted = study.test, study.scores[study.learner] > 0
    groups = [
        [
            name,
            int(group.sum()),
            *(_median(test.y[group & arm]) for arm in (test.alerted, ~test.alerted)),
            _interval(effect(test, group)),
        ]
        for name, group in _groups(study)
    ]
    everyone = np.ones(len(test), dtype=bool)
    policies = [
        [name, f"{alerts.mean():.0%}", _interval(outcome_under(test, alerts))]
        for name, alerts in [("Everyone", everyone), (BENEFIT, targeted), ("No one", ~everyone)]
    ]
    return Section(
        "Targeting curve",
        [
            "The alert's effect as the group narrows from all test patients, in the middle, to the fifth with the "
            "lowest or the highest scores. A useful score falls from left to right. The band is the 95% interval of "
            f"the {TITLES[study.learner]}.",
            curve_figure(study),
            Grid(["Group", "Patients", "Median, alert", "Median, silent", "Mean effect (95% CI)"], groups, "By group"),
            Grid(["Alert", "Share alerted", "Mean outcome (95% CI)"], policies, "Expected under each policy"),
        ],
    )


def _who_section(study: UpliftStudy) -> Section:
    rows = [
        [feature.label, *(_summary(values, group) for _, group in _groups(study)), f"{np.isnan(values).mean():.0%}"]
        for feature, values in zip(study.trial.features, study.test.x.T, strict=True)
    ]
    headings = [f"{name} (n = {group.sum():,})" for name, group in _groups(study)]
    caution = " The score failed its test, so these differences may be noise." if study.held_out.failure else ""
    return Section(
        "Who is predicted to benefit",
        [
            f"Test patients with a {TITLES[study.learner]} score above zero, beside the rest.{caution}",
            Grid(["Covariate", *headings, "Missing"], rows, "Median (quartiles), or share"),
            weights_figure(study),
        ],
    )


def _actions_section(study: UpliftStudy) -> Section:
    title, test = "What clinicians did", study.test
    if not test.actions:
        return Section(title, ["The file names no actions. Add columns with --action."])
    targeted, rows = study.scores[study.learner] > 0, []
    for name, done in test.actions.items():
        known = ~np.isnan(done)
        found = interaction(replace(test, y=done).take(known), targeted[known].astype(float))
        cells = [
            _share(done[known & group & arm]) for _, group in _groups(study) for arm in (test.alerted, ~test.alerted)
        ]
        rows.append([name, *cells, found.robust_p_value])
    columns = [f"{group}: {arm}" for group in (BENEFIT, NO_BENEFIT) for arm in ("alert", "silent")]
    return Section(
        title,
        [
            "Actions after randomisation, among the test patients to whom each applies. P tests whether the alert "
            "changed the action's rate more in one group than in the other, with no correction for multiple tests.",
            Grid(["Action", *columns, "P (HC3)"], rows),
        ],
    )


def _groups(study: UpliftStudy) -> list[tuple[str, Mask]]:
    targeted = study.scores[study.learner] > 0
    return [(BENEFIT, targeted), (NO_BENEFIT, ~targeted)]


def _interval(estimate: EffectEstimate) -> str | None:
    if math.isnan(estimate.value):
        return None
    return f"{format_cell(estimate.value)} ({format_cell(estimate.lower)} to {format_cell(estimate.upper)})"


def _four_places(value: float) -> str | None:
    return None if math.isnan(value) else f"{value:.2g}" if 0 < abs(value) < 1e-4 else f"{value:.4f}"


def _median(values: Array) -> float | None:
    return float(np.median(values)) if len(values) else None


def _share(done: Array) -> str | None:
    return f"{done.mean():.0%} of {len(done):,}" if len(done) else None


def _summary(values: Array, group: Mask) -> str | None:
    known = ~np.isnan(values)
    if not (known & group).any():
        return None
    if np.isin(values[known], [0, 1]).all():
        return f"{values[known & group].mean():.0%}"
    return "{:.4g} ({:.4g} to {:.4g})".format(*np.percentile(values[known & group], [50, 25, 75]))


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

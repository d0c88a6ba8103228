"""A study's findings, as the sections of a report."""

from collections.abc import Sequence

import numpy as np
import plotly.graph_objects as go
from plotly.subplots import make_subplots

from wardcast.analysis.ensemble.learners import LEARNERS
from wardcast.analysis.ensemble.samples import Samples
from wardcast.analysis.ensemble.scores import miss_factors, population_prediction, score
from wardcast.analysis.ensemble.study import WITH, EnsembleStudy
from wardcast.analysis.ensemble.training import Trained
from wardcast.analysis.report import COLOURS, Grid, Section
from wardcast.inference.residual import Array
from wardcast.monitors.tacrolimus.ensemble.features import FEATURES

LOW_NG_ML, HIGH_NG_ML = 5.0, 10.0
PLOTTED_FEATURES = 4


def sections(study: EnsembleStudy, remarks: Sequence[str]) -> list[Section]:
    gains = [
        f"On the test patients, it removes {share:.0%} of the squared error of {rival} (95% interval {low:.0%} to "
        f"{high:.0%}, resampling patients)."
        for rival, (share, low, high) in [
            ("the mean trough", study.gain_over_mean),
            ("the population model", study.gain_over_population),
        ]
    ]
    chosen = f"The ensemble {study.chosen} was chosen, by cross-validation within the training patients."
    interval = (
        f"The 90% conformal interval runs from the prediction divided by {study.interval_factor:.2f} to the prediction "
        f"multiplied by it. It was set on the test patients, and holds {study.later_coverage:.0%} of the later "
        "period's troughs. That promise is for all troughs together: any model pulls the extremes towards the middle."
    )
    return [
        Section("Accuracy", [" ".join([chosen, *gains]), accuracy(study), _scatter(study)]),
        Section("Error by trough band", [interval, bands(study)]),
        *([Section("What drives the prediction", _drivers(study))] if study.found_signal else []),
        *(Section(f"The ensemble {name}", _choices(trained)) for name, trained in study.variants.items()),
        Section("Data", _data(study, remarks)),
    ]


def _unseen(study: EnsembleStudy) -> list[tuple[str, Samples]]:
    return [("Test", study.sets.test), ("Later period", study.sets.later)]


def accuracy(study: EnsembleStudy) -> Grid:
    rows = []
    for title, samples in _unseen(study):
        predictions: dict[str, Array] = {f"Ensemble {name}": t.predict(samples) for name, t in study.variants.items()}
        predictions["Population model"] = population_prediction(samples)
        predictions["Mean trough"] = np.full(len(samples), study.sets.training.troughs.mean())
        rows += [[title, name, *score(samples.troughs, predicted)] for name, predicted in predictions.items()]
    columns = ["Patients", "Predictor", "Troughs", "R²", "MAE", "RMSE", "Bias", "Within 2", "Within 20%"]
    return Grid(columns, rows, "Errors in ng/mL. No predictor uses the patient's earlier troughs.")


def bands(study: EnsembleStudy) -> Grid:
    rows: list[list[object]] = []
    for title, samples in _unseen(study):
        observed, predicted = samples.troughs, study.best.predict(samples)
        covered = miss_factors(observed, predicted) <= study.interval_factor
        for band, inside in [
            (f"below {LOW_NG_ML:g}", observed < LOW_NG_ML),
            (f"{LOW_NG_ML:g} to {HIGH_NG_ML:g}", (observed >= LOW_NG_ML) & (observed <= HIGH_NG_ML)),
            (f"above {HIGH_NG_ML:g}", observed > HIGH_NG_ML),
        ]:
            if inside.any():
                found = score(observed[inside], predicted[inside])
                rows.append([title, band, found.troughs, found.mae, found.rmse, found.bias, covered[inside].mean()])
            else:
                rows.append([title, band, 0, None, None, None, None])
    columns = ["Patients", "Measured trough", "Troughs", "MAE", "RMSE", "Bias", "In the interval"]
    return Grid(columns, rows, f"The ensemble {study.chosen}, in ng/mL. Bias is predicted minus measured.")


def _scatter(study: EnsembleStudy) -> go.Figure:
    figure = go.Figure(
        [
            go.Scatter(x=study.best.predict(samples), y=samples.troughs, mode="markers", name=title, opacity=0.7)
            for title, samples in _unseen(study)
        ]
    )
    top = max(samples.troughs.max() for _, samples in _unseen(study))
    figure.add_scatter(x=[0, top], y=[0, top], mode="lines", name="Exact", line={"color": "grey", "dash": "dot"})
    return figure.update_layout(xaxis_title="Predicted trough, ng/mL", yaxis_title="Measured trough, ng/mL")


def _drivers(study: EnsembleStudy) -> list[str | Grid | go.Figure]:
    rows, values = study.explanations
    features, sizes = [FEATURES[name] for name in study.best.features], np.abs(values).mean(axis=0)
    order = np.argsort(-sizes).tolist()
    figure = make_subplots(cols=min(PLOTTED_FEATURES, len(order)), shared_yaxes=True)
    for column, index in enumerate(order[:PLOTTED_FEATURES], 1):
        points = go.Scatter(x=rows[:, index], y=values[:, index], mode="markers", marker_color=COLOURS[0], name="")
        figure.add_trace(points, row=1, col=column)
        figure.update_xaxes(title=f"{features[index].label}, {features[index].unit or '1 is yes'}", row=1, col=column)
    return [
        "A SHAP value is what one feature adds to one prediction. It describes the model, and is not a cause.",
        Grid(["Feature", "Mean absolute SHAP value, ng/mL"], [[features[i].label, sizes[i]] for i in order]),
        figure.update_layout(showlegend=False, yaxis_title="SHAP value, ng/mL"),
    ]


def _choices(trained: Trained) -> list[Grid]:
    weights = {member.learner: member.weight for member in trained.vote.members}
    learners = [
        [
            LEARNERS[t.learner].title,
            ", ".join(f"{k} {v}" for k, v in t.settings.items()),
            t.rmse,
            weights.get(t.learner),
        ]
        for t in trained.tuned
    ]
    fates = {name: f"kept (inflation factor {factor:.1f})" for name, factor in trained.inflation.items()}
    return [
        Grid(
            ["Learner", "Settings", "Cross-validated RMSE", "Weight"], [*learners, ["The vote", "", trained.rmse, None]]
        ),
        Grid(
            ["Feature", "Outcome"], [[FEATURES[name].label, fate] for name, fate in (fates | trained.removed).items()]
        ),
    ]


def _data(study: EnsembleStudy, remarks: Sequence[str]) -> list[str | Grid]:
    named = [("Training", study.sets.training), *_unseen(study)]
    sizes = [[title, s.patient_count, len(s), str(s.dates.min()), str(s.dates.max())] for title, s in named]
    blocks: list[str | Grid] = [
        Grid(["Set", "Patients", "Troughs", "From", "To"], sizes, "No patient is in two sets."),
        f"{study.sets.dropped} troughs of earlier patients were drawn from {study.sets.later_from} on, and left out so "
        "that training saw nothing of the later period.",
        *remarks,
    ]
    if WITH not in study.variants:
        blocks.append("No ensemble was trained with clearance: it needs genotypes or Wuzhi use that vary.")
    if study.unusable:
        blocks.append(Grid(["Unused feature", "Why"], [[FEATURES[n].label, why] for n, why in study.unusable.items()]))
    return blocks

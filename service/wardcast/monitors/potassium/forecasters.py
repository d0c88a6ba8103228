"""Both forecasters behind one interface, which assessments, what-ifs and the backtest share."""

from bisect import bisect_left
from collections.abc import Sequence

from wardcast.inference.predictive import Prediction
from wardcast.inference.residual import Array
from wardcast.monitors.engine.assessment import ModelInfo
from wardcast.monitors.engine.lockstep import Steps, finished
from wardcast.monitors.model_file import ModelFile
from wardcast.monitors.potassium.adaptive import AdaptiveForecaster, Fit
from wardcast.monitors.potassium.flags import ranges
from wardcast.monitors.potassium.history import FEWEST_RESULTS, WINDOW_S, History, read_history
from wardcast.monitors.potassium.published import forecast_published
from wardcast.monitors.potassium.qsp import Outcome, SolverError
from wardcast.monitors.potassium.settings import PotassiumSettings
from wardcast.monitors.potassium.values import PotassiumValues, numbers
from wardcast.record.readings import Doubt
from wardcast.record.results import Result
from wardcast.record.state import ClinicalState
from wardcast.record.timeline import Timeline
from wardcast.record.times import HOUR

METHOD_VERSION = 4
"""Raise it with any change to the code that changes a posterior, so that stored ones are rebuilt."""

EVIDENCE = {
    "adaptive": "Fitted to hospital records, and scored on other patients. Drug effects are set from trials, and "
    "spironolactone's follows a mechanistic model. The records do not confirm them. Validate it at your site.",
    "published": "The method of Meid et al. (2024), from nine patients. It pulls every forecast towards 4.2 mmol/L, "
    "and so understates abnormal levels. It is here for comparison.",
}


def kidney_is_known(timeline: Timeline, settings: PotassiumSettings) -> bool:
    kidney = timeline.kidney_function
    return bool(kidney) and timeline.as_of - kidney[-1].time <= settings.egfr_stale_hours * HOUR


def usable_results(state: ClinicalState) -> Sequence[Result]:
    """Without those of a diluted draw or of the hours after dialysis, which are not the patient's level."""
    readings = state.readings("potassium")
    if readings.draw_doubt is None:
        return readings.results
    older = bisect_left(readings.results, (readings.results[-1].time - 2 * WINDOW_S,)) if readings.results else 0
    older = min(older, max(0, len(readings.results) - 4 * FEWEST_RESULTS))
    untrue = (Doubt.DILUTED, Doubt.AFTER_DIALYSIS)
    return [
        *readings.results[:older],
        *[each for each in readings.results[older:] if readings.doubt(each) not in untrue],
    ]


class Forecasters:
    def __init__(self, model_file: ModelFile[PotassiumValues], settings: PotassiumSettings) -> None:
        self.settings, self.ranges, self.edges = settings, ranges(settings), settings.edges
        self.adaptive = AdaptiveForecaster(model_file.values)
        version = f"{METHOD_VERSION}-{model_file.version}"
        self.info = {name: ModelInfo(name=name, version=version, evidence=text) for name, text in EVIDENCE.items()}

    def fit(self, timeline: Timeline, results: Sequence[Result], times_s: Array) -> Steps[tuple[History, Fit]]:
        kidney_known = kidney_is_known(timeline, self.settings)
        yield
        history = read_history(timeline, results, times_s)
        yield
        return history, (yield from self.adaptive.fit(history, times_s, kidney_known))

    def published(self, timeline: Timeline, times_s: Array) -> tuple[list[Result], Prediction]:
        """The results that were fitted, and the forecast."""
        made = forecast_published(timeline, times_s, numbers(self.adaptive.values.omega_variances))
        if not made.ok:
            raise SolverError(Outcome.NOT_CONVERGED)
        return made.results, made.prediction(*self.edges)

    def predict(self, timeline: Timeline, times_s: Array, model: str) -> Prediction:
        state = ClinicalState.of(timeline)
        if model == "published":
            return self.published(state, times_s)[1]
        fit = finished(self.fit(state, usable_results(state), times_s))[1]
        return fit.prediction(*self.edges)

"""The twelve-week forecast on the present orders, with its flags and all that it rests on."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from typing_extensions import TypedDict

from wardcast.inference.predictive import Prediction, Predictive
from wardcast.inference.residual import Array
from wardcast.monitors.engine.assessment import LeftOut, Posterior
from wardcast.monitors.engine.curve import Curve, Point
from wardcast.monitors.engine.flags import CANNOT_ASSESS, Flag, Lingering, failure
from wardcast.monitors.engine.spec import Explanation, Question
from wardcast.monitors.hemoglobin import rules
from wardcast.monitors.hemoglobin.agents import DARBEPOETIN, EPOETIN, ESA, WEEK, Dosing
from wardcast.monitors.hemoglobin.fit import Fit
from wardcast.monitors.hemoglobin.history import (
    ANALYTE,
    WINDOW,
    CannotAssessError,
    FitError,
    Treatment,
    doses_after,
    read_history,
)
from wardcast.monitors.hemoglobin.models import SIMULATION_ONLY, describe, fit_model
from wardcast.monitors.hemoglobin.settings import HemoglobinSettings
from wardcast.record.schedule import Dose
from wardcast.record.timeline import Timeline
from wardcast.record.times import DAY, HOUR, to_datetime
from wardcast.record.wording import date_of

HORIZON_DAYS = 84
LOWEST_SHOWN_G_DL = 1.0


class HemoglobinDetails(TypedDict, total=False):
    agent: str
    result_noise_sd: float


class FittedHemoglobin:
    def __init__(self, settings: HemoglobinSettings, question: Question) -> None:
        self.settings, (self.state, hours, self.model) = settings, question
        self.fitted: tuple[Treatment, Fit] | None = None
        self.daily: list[Point] = []
        self.outcome: Curve | Flag
        state, now = self.state, self.state.as_of
        try:
            history = read_history(state, settings)
            self.fitted = history, fit_model(self.model, history, state)
            self.ahead = doses_after(state, history, now + HORIZON_DAYS * DAY)
        except CannotAssessError as reason:
            title, is_failure = "Hemoglobin cannot be forecast", isinstance(reason, FitError)
            self.outcome = failure(title, str(reason)) if is_failure else CANNOT_ASSESS.flag("info", title, str(reason))
            return
        times = np.append(now + DAY * np.arange(HORIZON_DAYS + 1.0), now + hours * HOUR)
        daily, last = (
            Curve.of(each, self._new_results(each, *self.fitted), (3, 3)) for each in (times[:-1], times[-1:])
        )
        self.daily = daily.points()
        self.outcome = Curve(np.concatenate([daily.rows[: math.ceil(hours / 24)], last.rows]))

    def predict(self, times: Array) -> Prediction | None:
        return self._new_results(times, *self.fitted) if self.fitted and self.daily else None

    def _new_results(self, times: Array, history: Treatment, fit: Fit) -> Prediction:
        days, dosing = (times - history.start) / DAY, history.dosing.then(Dosing.of(self.ahead, history.start))
        result = predictive(fit.mean(days, dosing), np.sqrt(fit.covariance(days, dosing).diagonal() + fit.noise_sd**2))
        return result.summary(self.settings.target_low, self.settings.target_high)

    def findings(self) -> Iterator[Flag | Lingering]:
        state, settings = self.state, self.settings
        measured = list(rules.measured_flags(state, settings))
        yield from measured
        if slip := rules.implausible_order(state):
            yield rules.IMPLAUSIBLE_ORDER.flag("critical", "Check the anemia order", slip)
        if self.daily:
            yield from rules.predicted_flags(state, self.daily, settings, measured)
            nearly = {flag.code for flag in rules.predicted_flags(state, self.daily, settings, [], rules.LINGER_G_DL)}
            yield from (Lingering(each) for each in rules.PREDICTED if each.code in nearly)

    def explain(self) -> Explanation:
        about = Explanation(
            notes=[f"{SIMULATION_ONLY} It is meant for adults on dialysis."], modelled_classes=[ESA, "red_cells"]
        )
        if self.fitted is None:
            return about
        history, fit = self.fitted
        about = replace(about, model=describe(self.model, history), posterior=_posterior(self.model, history, fit))
        if not self.daily:
            return about
        return replace(
            about,
            results=history.results,
            doses=[dose for dose in history.doses + self.ahead if dose.time >= history.start],
            left_out=_unfitted(self.state, history),
            notes=[*about.notes, *_notes(self.state, history, self.ahead)],
            details=HemoglobinDetails(agent=history.drug.name, result_noise_sd=round(fit.noise_sd, 3)),
        )


def predictive(means: Array, sds: Array) -> Predictive:
    return Predictive(np.ones(1), means[None], sds[None], within=(LOWEST_SHOWN_G_DL, math.inf))


def _posterior(model: str, history: Treatment, fit: Fit) -> Posterior:
    return Posterior(
        model=describe(model, history),
        eta=fit.eta,
        covariance=fit.eta_covariance.tolist(),
        results_fitted=len(history.results),
        last_result_at=to_datetime(history.end),
        state={"agent": history.drug.name, "result_noise_sd": fit.noise_sd},
    )


def _notes(timeline: Timeline, history: Treatment, ahead: list[Dose]) -> list[str]:
    notes = []
    last = (history.doses + ahead)[-1]
    if last.time < timeline.as_of + HORIZON_DAYS * DAY - 5 * WEEK:
        notes.append(f"No dose is ordered after {date_of(timeline, last.time)}, so the forecast assumes none.")
    if last.route is None:
        notes.append("No route is stated, so the doses count as intravenous.")
    if history.drug.name == DARBEPOETIN or (history.drug.name, last.route) == (EPOETIN, "subcutaneous"):
        notes.append("The doses count as their rough equivalent in intravenous epoetin, refitted to this patient.")
    if len({dose.amount for dose in history.doses}) == 1:
        notes.append("The dose has never changed, so the effect of a change rests mostly on the model's prior.")
    return notes


def _unfitted(timeline: Timeline, history: Treatment) -> list[LeftOut]:
    fitted = set(history.results)
    others = [result for result in timeline.results(ANALYTE, since=history.end - WINDOW) if result not in fitted]
    left_out = [
        LeftOut(what=f"result {result.id}", why="not an exact value, or far from the results on both sides of it")
        for result in others
        if result.time >= history.start
    ]
    if len(left_out) < len(others):
        why = f"they precede {history.begins_after or 'the first dose on record'}"
        left_out.append(LeftOut(what=f"results before {date_of(timeline, history.start)}", why=why))
    return left_out

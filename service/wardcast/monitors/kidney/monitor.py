"""The kidney monitor. It stages what has been measured, and forecasts nothing."""

from collections.abc import Iterator
from dataclasses import replace

from pydantic import Field
from pydantic_settings import BaseSettings
from typing_extensions import TypedDict

from wardcast.lazy import lazy
from wardcast.monitors.engine.actions import Draft, Situation, retest, sample
from wardcast.monitors.engine.advice import Decision
from wardcast.monitors.engine.assessment import Limits, ModelInfo, Posterior
from wardcast.monitors.engine.curve import NO_CURVE, Curve
from wardcast.monitors.engine.flags import Flag, Lingering
from wardcast.monitors.engine.monitor import Monitor
from wardcast.monitors.engine.plan import default_draft
from wardcast.monitors.engine.spec import Explanation, MonitorSpec
from wardcast.monitors.kidney.baseline import baseline_results
from wardcast.monitors.kidney.drugs import CONCERNS, DrugConcern, drugs_to_review
from wardcast.monitors.kidney.rules import (
    FAILING_EGFR,
    FLAGS,
    HIGH_NO_BASELINE,
    RISING,
    STAGES,
    slow_rise_from,
    status_flag,
)
from wardcast.monitors.potassium.settings import PotassiumSettings
from wardcast.record.kidney.criteria import RATIO_WINDOW, Basis, child_upper_limit, reaches
from wardcast.record.kidney.dialysis import Dialysis
from wardcast.record.kidney.staging import staged_at
from wardcast.record.readings import Limit
from wardcast.record.state import ClinicalState
from wardcast.record.times import DAY, to_datetime
from wardcast.settings import from_environment

MODEL = ModelInfo(
    name="kdigo",
    version="1",
    evidence="Published criteria: KDIGO 2012 on creatinine, and NHS England's baseline where none is recent.",
)
HOVERS_FROM_MG_DL = 0.2
SCOPE = "Staged from creatinine and dialysis alone. Urine output is not seen, and creatinine lags an injury by a day."


class KidneySettings(BaseSettings):
    """The laboratory's upper reference limits for adults. They matter only where there is no baseline."""

    model_config = from_environment("kidney")

    upper_limit_female_mg_dl: float = Field(1.1, ge=0.5, le=2)
    upper_limit_male_mg_dl: float = Field(1.3, ge=0.5, le=2)


class KidneyDetails(TypedDict):
    stage: int | None
    baseline_mg_dl: float | None
    baseline_basis: Basis | None
    baseline_result_ids: list[str]
    injury_since: str | None
    dialysis: Dialysis | None
    drugs_to_review: list[DrugConcern]


def _upper_limit(state: ClinicalState, settings: KidneySettings) -> float:
    adult = settings.upper_limit_male_mg_dl if state.patient.sex == "male" else settings.upper_limit_female_mg_dl
    return child_upper_limit(state.patient.age_years) or adult


def _has_results(state: ClinicalState) -> bool:
    creatinine = state.readings("creatinine")
    return bool(creatinine.results or creatinine.unreadable) or state.egfr_is_below(FAILING_EGFR)


class Staged:
    def __init__(self, state: ClinicalState, settings: KidneySettings, high_potassium: Limit) -> None:
        self.state, self.status, self.high_potassium = state, state.kidney, high_potassium
        self.upper_limit = _upper_limit(state, settings)
        self.may_be_injured = self.status.is_high_without_baseline(self.upper_limit)
        self.has_crept_up = slow_rise_from(state) is not None
        is_suspect = self.status.is_injured or self.may_be_injured or self.has_crept_up
        self.drugs = drugs_to_review(state) if is_suspect else []

    @lazy
    def flag(self) -> Flag | None:
        return status_flag(self.state, self.drugs, self.upper_limit, self.high_potassium)

    @property
    def outcome(self) -> Curve | Flag:
        return self.flag if self.flag and self.status.stage is None else NO_CURVE

    def findings(self) -> Iterator[Flag | Lingering]:
        if self.flag and self.status.stage is not None:
            yield self.flag
        if self.may_be_injured:
            yield Lingering(HIGH_NO_BASELINE)
        elif not self.status.stage and (self.status.injury or self._hovers):
            yield from map(Lingering, STAGES.values())
        elif self.has_crept_up and not self.status.stage:
            yield Lingering(RISING)

    @property
    def _hovers(self) -> bool:
        """Whether creatinine has come down only just short of an injury, in the week after one."""
        latest, finding = self.status.latest, self.status.finding
        if latest is None or finding is None or latest.time - self.status.last_injured_at > RATIO_WINDOW:
            return False
        return reaches(latest.value - finding.baseline, HOVERS_FROM_MG_DL)

    def explain(self) -> Explanation:
        state, status, creatinine = self.state, self.status, self.state.readings("creatinine")
        latest = creatinine.results[-1] if creatinine.results else None
        week = state.results("creatinine", since=latest.time - RATIO_WINDOW) if latest else []
        # Nothing is fitted, so the posterior is the newest result's baseline, which does not age with the clock.
        is_staged = status.finding is not None and status.latest == latest
        lasting = status.finding if is_staged else latest and staged_at(state, creatinine, latest).finding
        baseline = baseline_results(state, status)
        return Explanation(
            results=[result for result in baseline if result not in week] + week,
            remarks=dict.fromkeys(baseline, "baseline"),
            covariates={"age_years": state.patient.age_years, "sex": state.patient.sex},
            notes=[SCOPE],
            details=KidneyDetails(
                stage=status.stage,
                baseline_mg_dl=round(status.finding.baseline, 4) if status.finding else None,
                baseline_basis=status.finding.basis if status.finding else None,
                baseline_result_ids=[result.id for result in baseline],
                injury_since=to_datetime(status.injury.time).isoformat() if status.injury else None,
                dialysis=status.dialysis,
                drugs_to_review=self.drugs,
            ),
            posterior=Posterior(
                model=MODEL,
                eta={},
                covariance=[],
                results_fitted=len(week),
                last_result_at=to_datetime(latest.time) if latest else None,
                state={"baseline_mg_dl": lasting.baseline if lasting else None},
            ),
            limits=Limits(high=round(self.upper_limit, 2)),
        )

    def decision(self) -> Decision:
        flag = status_flag(self.state, [], self.upper_limit, self.high_potassium)
        return Decision(
            f"{flag.message if flag else 'Creatinine shows no kidney injury.'} This monitor advises no dose.",
            reasons=[f"{each['drug'].capitalize()} {each['concern']}." for each in self.drugs],
        )


def _plan(situation: Situation) -> Draft:
    """The tests that a warning's message asks for, which the schedule has only in hospital and beside a potassium."""
    state, draft = situation.state, default_draft(situation)
    flags = (flag for flag in situation.assessment.flags if flag.kind == "measured" and not flag.caveat)
    flag = next((flag for flag in flags if flag.severity != "info"), None)
    if flag is None or flag.result is None or state.on_dialysis:
        return draft
    result, why = flag.result, f"{flag.title}."
    within = DAY if flag.code == HIGH_NO_BASELINE.code else 2 * DAY
    steps = [retest(state, result, result.time + within, why, of="creatinine")]
    if state.kidney.is_injured and not state.readings("potassium").sound(result.time - 2 * DAY):
        steps.append(sample(state, "potassium", state.as_of, f"{why} Failing kidneys retain potassium."))
    return replace(draft, steps=[*draft.steps, *steps])


class KidneyMonitor(Monitor):
    def __init__(self, settings: KidneySettings | None = None) -> None:
        site, high = settings or KidneySettings(), Limit("high", PotassiumSettings().high)
        spec = MonitorSpec(
            name="kidney",
            title="Kidney injury",
            analyte="creatinine",
            limits=Limits(),
            models=[MODEL],
            version=MODEL.version,
            fit=lambda question: Staged(question.state, site, high),
            explain=Staged.explain,
            rules=[Staged.findings],
            measured=lambda state: filter(None, [status_flag(state, [], _upper_limit(state, site), high)]),
            watches=_has_results,
            flags=FLAGS,
            dosing=lambda state: Staged(state, site, high).decision(),
            planning=_plan,
            details=KidneyDetails,
            drug_classes=tuple(CONCERNS),
        )
        super().__init__(spec, site)

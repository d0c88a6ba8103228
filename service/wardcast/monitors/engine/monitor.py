"""Runs a monitor's spec: its fit, its rules and the shared ones, and from them an assessment or advice."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple, cast

from pydantic_settings import BaseSettings

from wardcast.errors import InputError
from wardcast.monitors.engine.advice import Decision
from wardcast.monitors.engine.assessment import (
    Advice,
    Assessment,
    Inputs,
    LeftOut,
    Limits,
    ModelInfo,
    UsedResult,
)
from wardcast.monitors.engine.curve import NO_CURVE, Curve, Point
from wardcast.monitors.engine.findings import hazard_flags, overdue_flags, settled
from wardcast.monitors.engine.flags import CANNOT_ASSESS, Flag, FlagType, Lingering, failure, in_order
from wardcast.monitors.engine.hazards import Match, matches, nearly_matched
from wardcast.monitors.engine.incomplete import gaps_of, incomplete_flag, is_own, unsure_flag
from wardcast.monitors.engine.listing import not_modelled, used_doses, used_result
from wardcast.monitors.engine.lockstep import Steps, finished
from wardcast.monitors.engine.measured import unreadable_flag
from wardcast.monitors.engine.rules_file import Hazard, SiteRules, names_of, shipped_rules
from wardcast.monitors.engine.spec import Explanation, Fitted, MonitorSpec, Question
from wardcast.record.catalog import find_drugs
from wardcast.record.readings import NO_READINGS, Limit
from wardcast.record.record import Record
from wardcast.record.state import ClinicalState
from wardcast.record.testing import DueTest
from wardcast.record.timeline import Timeline
from wardcast.record.times import DAY, HOUR, to_datetime
from wardcast.record.wording import when

UNREADABLE_LISTED_FOR = 14 * DAY
NO_INPUTS = Inputs()
FAILED = failure(
    "Assessment failed",
    "The assessment failed, so only results are flagged. Read the results themselves, and tell your IT department.",
)


class _Judged(NamedTuple):
    spec: MonitorSpec[Any]
    fitted: Fitted
    about: Explanation
    assessment: Assessment


class Monitor:
    def __init__(self, spec: MonitorSpec[Any], settings: BaseSettings) -> None:
        self.settings, self.version = settings, spec.version
        self._declared = spec
        self.adopt(shipped_rules())

    def adopt(self, site: SiteRules) -> None:
        """Takes a site's rules in place of the shipped ones."""
        spec, self.site, self.rows = self._declared, site, site.rows_of(self._declared.name)
        # Rows that are switched off keep their types, which their open alerts need in order to close.
        own = [row for row in site.hazards if row.monitor == spec.name and row.code not in spec.flag_types]
        types = {row.code: FlagType(row.code, "order", row.side) for row in own}
        self.spec: MonitorSpec[Any] = replace(spec, flags=(*spec.flags, *types.values()))
        self._named_in_rows = frozenset(name for row in self.rows for name in row.order)

    @property
    def basis(self) -> str:
        """All that its answers depend on, beside the record."""
        return f"{self.version} {self.settings.model_dump_json()} {self.site.text}"

    def hazards(self, timeline: Timeline) -> list[Match]:
        """The hazardous orders that the patient has, the most severe first."""
        state = ClinicalState.of(timeline)
        if (found := state.answers.get(asked := (self, id(self.rows)))) is None:
            names = frozenset[str]().union(*map(names_of, state.record.drugs))
            rows = [row for row in self.rows if not names.isdisjoint(row.order)]
            found = state.answers[asked] = matches(state, rows, self.spec.checks)
        return list(found)

    def tests_due(self, timeline: Timeline) -> Sequence[DueTest]:
        """The earliest first."""
        return self.spec.schedule(ClinicalState.of(timeline)) if self.spec.schedule else ()

    def warm(self) -> None:
        if self.spec.warm:
            self.spec.warm()

    def is_enrolled(self, timeline: Timeline) -> bool:
        return not self.spec.needs_enrolment or self.spec.name in timeline.patient.monitors

    def runs_for(self, timeline: Timeline) -> bool:
        return self.spec.screens_everyone or self.is_enrolled(timeline)

    def watches(self, timeline: Timeline) -> bool:
        state = ClinicalState.of(timeline)
        if state.record.gaps and any(
            is_own(self.spec, gap) and (gap.kind == "result" or self.spec.takes_unnamed_items) for gap in gaps_of(state)
        ):
            return True
        if self.spec.watches(state) if self.spec.watches else state.readings(self.spec.analyte) is not NO_READINGS:
            return True
        return bool(self.rows) and any(
            Hazard.names(self._named_in_rows, drug) and state.use(drug) for drug in state.record.drugs
        )

    def model_info(self, name: str | None = None) -> ModelInfo:
        """The default model's, if none is named."""
        spec = self.spec
        if found := next((model for model in spec.models if name in (None, model.name)), None):
            return found
        raise InputError(f"'{name}' is not a {spec.name} model. Use {' or '.join(spec.model_names)}.", "model")

    def assess(
        self, timeline: Timeline, horizon_hours: int | None = None, model: str | None = None, explained: bool = True
    ) -> Assessment:
        """Unless it is `explained`, it lists no points, inputs, breakdowns or notes. A state is fitted only once."""
        spec, state, info = self.spec, ClinicalState.of(timeline), self.model_info(model)
        hours = horizon_hours or spec.default_horizon_hours
        if (judged := state.answers.get((self, hours, info.name))) is None or judged.spec is not spec:
            judged = finished(self._judge(state, hours, info))
        _, fitted, about, assessment = judged
        if explained:
            return self._explained(state, assessment, spec.explain(fitted) if spec.summarise else about)
        return cast(Assessment, assessment)

    def prepare(self, state: ClinicalState) -> Steps[object]:
        """Does the work of a default `assess` in steps."""
        return self._judge(state, self.spec.default_horizon_hours, self.spec.models[0])

    def _judge(self, state: ClinicalState, hours: int, info: ModelInfo) -> Steps[_Judged]:
        """It is also left among the state's answers."""
        spec, readings = self.spec, state.readings(self.spec.analyte)
        fitted: Fitted = yield from spec.fitting(Question(state, hours, info.name))
        yield
        outcome, about = fitted.outcome, (spec.summarise or spec.explain)(fitted)
        yield
        curve, due = NO_CURVE if isinstance(outcome, Flag) else outcome, self.tests_due(state)
        yield
        findings = [*self._shared_findings(state, due), *([outcome] if isinstance(outcome, Flag) else [])]
        yield
        for rule in spec.rules:
            findings += rule(fitted)
        yield
        findings += filter(None, [unsure_flag(state, about.modelled_classes or spec.drug_classes)])
        sound_risk = 0.0
        if readings.in_doubt and readings.last_sound and any(each.kind == "predicted" for each in spec.flags):
            # A doubtful result moves the forecast, but must soften no flag and lower no rank.
            without = ClinicalState(state.record.without(readings.in_doubt), state.as_of)
            sound: Fitted = finished(spec.fitting(Question(without, hours, info.name)))
            findings += [each for rule in spec.rules for each in rule(sound) if _kind_of(each) == "predicted"]
            sound_risk = (
                0.0 if isinstance(sound.outcome, Flag) else max(self._risk(sound.outcome).values(), default=0.0)
            )
        found = settled((each for each in findings if isinstance(each, Flag)), readings, self.site)
        lingering = {each.type.code for each in findings if isinstance(each, Lingering)} - self.site.off
        limits = about.limits or spec.limits
        latest = readings.latest(_ends(limits))
        yield
        assessment = Assessment(
            monitor=spec.name,
            as_of=to_datetime(state.as_of),
            horizon_hours=hours,
            model=about.model or info,
            unit=spec.unit,
            limits=limits,
            latest=latest and used_result(state, latest, about.remarks.get(latest)),
            trajectory=[],
            curve=curve,
            risk=None if isinstance(outcome, Flag) else dict(about.risk or self._risk(curve)),
            flags=found,
            inputs=NO_INPUTS,
            details=dict(about.details),
            lingering=frozenset(lingering - {flag.code for flag in found if not flag.caveat}),
            sound_risk=sound_risk,
            tests_due=tuple(due),
            posterior=about.posterior,
        )
        judged = state.answers[self, hours, info.name] = _Judged(spec, fitted, about, assessment)
        return judged

    def _explained(self, state: ClinicalState, assessment: Assessment, about: Explanation) -> Assessment:
        doses, assumed = used_doses(state, about.doses)
        results = [used_result(state, result, about.remarks.get(result)) for result in about.results]
        points = assessment.curve.points()
        listed = {
            "trajectory": points,
            "peak": max(points, key=_height, default=None),
            "trough": min(points, key=_height, default=None),
            "inputs": Inputs(results=results, doses=doses, covariates=dict(about.covariates)),
            "assumed_doses": assumed,
            "left_out": [*about.left_out, *self._left_out(state, about)],
            "breakdowns": list(about.breakdowns),
            "notes": list(about.notes),
        }
        return assessment.model_copy(update=listed)

    def _shared_findings(self, state: ClinicalState, due: Sequence[DueTest]) -> Iterator[Flag | Lingering]:
        spec = self.spec
        if self.rows:
            yield from hazard_flags(hazards := self.hazards(state), spec.flag_types)
            # One that another flag speaks for keeps its alert, and so its answer.
            near = [*hazards, *nearly_matched(state, self.rows, spec.checks)]
            yield from (Lingering(spec.flag_types[match.row.code]) for match in near)
        if unread := state.readings(spec.analyte).unrepeated:
            yield unreadable_flag(state, spec.unreadable, unread)
        yield from filter(None, [incomplete_flag(spec, state)])
        yield from overdue_flags(state, due)

    def as_what_if(self, assessment: Assessment) -> Assessment:
        """With no figures, if it has a drug whose interaction is not modelled: they would show it as harmless."""
        types = self.spec.flag_types
        voiding = [f for f in assessment.flags if f.severity != "info" and types[f.code].voids_what_ifs]
        if not voiding or not assessment.trajectory:
            return assessment
        why = f"{voiding[0].title}. That is not modelled, so there are no figures."
        flags = [flag for flag in assessment.flags if flag.kind != "predicted"]
        flags.append(CANNOT_ASSESS.flag("info", "No figures for this regimen", why, caveat=True))
        blank: dict[str, Any] = {
            "trajectory": [],
            "curve": NO_CURVE,
            "peak": None,
            "trough": None,
            "risk": None,
            "breakdowns": [],
            "details": {},
        }
        return assessment.model_copy(update=blank | {"flags": flags})

    def failure(
        self, timeline: Timeline, horizon_hours: int | None = None, model: str | None = None, why: Flag = FAILED
    ) -> Assessment:
        """What stands in for an assessment that crashed. It must not read as calm, nor hide an abnormal result."""
        latest, measured = self._results_alone(timeline)
        return Assessment(
            monitor=self.spec.name,
            as_of=to_datetime(timeline.as_of),
            horizon_hours=horizon_hours or self.spec.default_horizon_hours,
            model=self.model_info(model).model_copy(update={"evidence": "The model did not run."}),
            unit=self.spec.unit,
            limits=Limits(),
            latest=latest,
            trajectory=[],
            risk=None,
            flags=in_order([*measured, why]),
            has_failed=True,
        )

    def _results_alone(self, timeline: Timeline) -> tuple[UsedResult | None, list[Flag]]:
        """If the drugs are what cannot be read, the results are judged without them."""
        spec, record = self.spec, timeline.record
        for left_out in ((), ("order", "administration")):
            with suppress(Exception):
                kept = Record((e for e in record.events if e.kind not in left_out), record.zone) if left_out else record
                readings = (state := ClinicalState(kept, timeline.as_of)).readings(spec.analyte)
                flags = [each for each in spec.measured(state) if isinstance(each, Flag) and each.kind == "measured"]
                flags += [unreadable_flag(state, spec.unreadable, unread)] if (unread := readings.unrepeated) else []
                latest = readings.latest(_ends(spec.limits))
                return latest and used_result(state, latest), settled(flags, readings, self.site)
        return None, []

    def advise(self, timeline: Timeline, drug: str | None = None) -> Advice:
        spec, state, named = self.spec, ClinicalState.of(timeline), find_drugs(drug) if drug else ()
        chosen = next((each for each in named if not each.classes.isdisjoint(spec.drug_classes)), None)
        if drug and chosen is None:
            raise InputError(f"The {spec.name} monitor gives no advice on this drug. Leave `drug` out.", "drug")
        if chosen and spec.dosing_of:
            decision = spec.dosing_of(state, chosen)
        else:
            decision = spec.dosing(state) if spec.dosing else Decision("This monitor advises no dose.")
        return decision.advice(self.spec.name, state.as_of, self.model_info())

    def _risk(self, curve: Curve) -> dict[str, float]:
        return dict(zip(self.spec.risks, curve.risks, strict=True)) if curve else {}

    def _left_out(self, state: ClinicalState, about: Explanation) -> Iterator[LeftOut]:
        spec = self.spec
        analytes = (*spec.analytes, *spec.covariates)
        for result in state.unreadable(*analytes):
            if state.as_of - result.time <= max(UNREADABLE_LISTED_FOR, spec.chart_history_hours * HOUR):
                what = f"{result.analyte} at {when(state, result.time)}"
                yield LeftOut(what=what, why=f'it could not be read ("{result.text}")')
        yield from not_modelled(state, analytes, about.modelled_classes or spec.drug_classes)


def _kind_of(finding: Flag | Lingering) -> str | None:
    return finding.kind if isinstance(finding, Flag) else finding.type.kind


def _ends(limits: Limits) -> list[Limit]:
    high = [] if limits.high is None else [Limit("high", limits.high)]
    return high if limits.low is None else [*high, Limit("low", limits.low)]


def _height(point: Point) -> float:
    return point.median

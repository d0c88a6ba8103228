"""The conditions of hazardous orders that need potassium's own rules, and when its tests are due."""

from bisect import bisect_right
from functools import partial

from wardcast.monitors.engine.hazards import RESULT_COUNTS_FOR, Check, Evidence, last_rise, result_evidence
from wardcast.monitors.potassium.load import REPLETE_MMOL_L, heavy_load
from wardcast.monitors.potassium.rule_sets import start_limits
from wardcast.monitors.potassium.settings import PotassiumSettings
from wardcast.record.catalog import Drug
from wardcast.record.kidney.dialysis import rebound_ends
from wardcast.record.readings import Limit
from wardcast.record.results import Result
from wardcast.record.state import STEADY_AT_HOME, ClinicalState
from wardcast.record.testing import DueTest, Intervals, repeat_due, tests_due
from wardcast.record.times import DAY, HOUR


def checks(settings: PotassiumSettings) -> dict[str, Check]:
    known = {"mra_limits": _outside_limits, "potassium_load": heavy_load, "no_low_lately": _no_low_lately}
    return {name: partial(check, settings) for name, check in known.items()}


def _no_low_lately(settings: PotassiumSettings, state: ClinicalState, drug: Drug) -> Evidence | None:
    """A binder that was stopped for a low has not lapsed until the level has recovered."""
    lately = state.readings("potassium").sound(state.as_of - RESULT_COUNTS_FOR)
    was_low = any(map(Limit("low", settings.low).is_passed_by, lately))
    return None if was_low and lately[-1].comparable < REPLETE_MMOL_L else Evidence()


def _outside_limits(settings: PotassiumSettings, state: ClinicalState, drug: Drug) -> Evidence | None:
    """The limit must have been passed at the start or rise, and still be. A later high is the measured flag's."""
    limits = start_limits(drug, settings.rule_set)

    def highest(known: ClinicalState, analyte: str, level: float) -> Result | None:
        limit, readings = Limit("high", level), known.readings(analyte)
        worst = readings.worst(limit)
        return (readings.headline(limit) or worst) if worst and worst.comparable > level and worst.bound >= 0 else None

    def against(known: ClinicalState) -> dict[str, Evidence]:
        found = {}
        for analyte, level in [
            ("potassium", limits.highest_potassium),
            ("creatinine", limits.highest_creatinine_mg_dl),
        ]:
            if result := highest(known, analyte, level):
                found[analyte] = result_evidence(state, analyte, result, "high")
        if known.on_dialysis or known.egfr_is_below(limits.lowest_egfr):
            words = "The patient is on dialysis." if known.on_dialysis else f"eGFR is {int(known.egfr or 0)}."
            found["egfr"] = Evidence(words)
        return found

    if not state.use(drug) or not (now := against(state)) or (rise := last_rise(state, drug)) is None:
        return None
    if rise < state.as_of:
        now = {name: why for name, why in now.items() if name in against(_at_the_start(state, name, rise))}
    if not now:
        return None
    result = next((why.result for why in now.values() if why.result), None)
    grounds = [ground for why in now.values() for ground in why.grounds]
    return Evidence(" ".join(why.words for why in now.values()), result, source=limits.source, grounds=grounds)


def _at_the_start(state: ClinicalState, analyte: str, rise: float) -> ClinicalState:
    """What was known once the last sample before the first dose had been reported, or with none, the first after it."""
    results = state.readings(analyte).results if analyte == "potassium" else state.results("creatinine", "egfr")
    before = bisect_right(results, rise, key=lambda result: result.time)
    reported = results[max(0, before - 1)].reported if results else rise
    return ClinicalState(state.record, max(rise, reported))


def steady_interval(state: ClinicalState, settings: PotassiumSettings) -> float:
    """How often the rule set tests a steady MRA at home."""
    days = [start_limits(use.drug, settings.rule_set).steady_test_days for use in state.taking("mra")]
    return min(days) * DAY if days else STEADY_AT_HOME


def schedule(settings: PotassiumSettings, state: ClinicalState) -> list[DueTest]:
    """Each test that is due, the earliest first: the routine ones, and the repeat of an abnormal result."""
    intervals = Intervals(
        unsettled=settings.overdue_hours * HOUR,
        steady_in_hospital=settings.steady_overdue_hours * HOUR,
        steady_at_home=steady_interval(state, settings),
        low=settings.low,
        high=settings.overdue_level,
        egfr=settings.overdue_egfr,
    )
    return sorted([*tests_due(state, intervals), *_repeat(state, settings)], key=lambda test: test.due_at)


def _repeat(state: ClinicalState, settings: PotassiumSettings) -> list[DueTest]:
    readings, high = state.readings("potassium"), Limit("high", settings.high)
    result = readings.headline(high, Limit("low", settings.critical_low))
    if result is None and (low := readings.headline(Limit("low", settings.low))) and readings.doubt(low):
        result = low
    if result is None or state.has_died:
        return []
    is_critical = not settings.critical_low <= result.value < settings.critical_high
    test = repeat_due(state, "potassium", result, settings.critical_repeat_hours * HOUR if is_critical else DAY)
    rebounded = rebound_ends(state.sessions, readings.results[-1].time) if readings.in_doubt else None
    return [test._replace(due_at=max(test.due_at, rebounded or 0.0), not_before=rebounded)]

"""A rule on a day's potassium against kidney function, which stands beside the forecast.

The forecast lets retained potassium fade over a day. In kidney failure only a result can show that it has.
"""

import numpy as np

from wardcast.inference.residual import Array
from wardcast.monitors.engine.hazards import Evidence
from wardcast.monitors.potassium.settings import PotassiumSettings
from wardcast.record.catalog import Drug
from wardcast.record.readings import Limit
from wardcast.record.schedule import Dose
from wardcast.record.state import ClinicalState
from wardcast.record.times import DAY, HOUR
from wardcast.record.wording import reading, when

SHOWS_AFTER_S = 4 * HOUR
"""A sample taken sooner after a dose may not show all of it."""
LOOKS_AHEAD_S = DAY
REPLETE_MMOL_L = 4.0
DEFICIT_MEQ_PER_MMOL_L = 100.0
"""The rule of thumb for repletion: 10 mEq for each 0.1 mmol/L."""


def _clears_poorly(settings: PotassiumSettings, state: ClinicalState) -> bool:
    """On long-term dialysis creatinine is seldom measured, and says nothing new."""
    return state.egfr_is_below(settings.load_egfr) or (state.on_dialysis and state.kidney.dialysis != "acute")


def heavy_load(settings: PotassiumSettings, state: ClinicalState, drug: Drug) -> Evidence | None:
    """The heaviest 24 h of doses, up to a day past the next, that the last sound result came too early to show."""
    standing = state.readings("potassium").standing(Limit("high", settings.high))
    if not standing or not _clears_poorly(settings, state):
        return None
    last, orders = standing[0], use.scheduled if (use := state.use(drug)) else []
    until = min((max(state.as_of, course.start) for course in orders), default=state.as_of) + LOOKS_AHEAD_S
    doses = state.doses(state.drugs("potassium_salt"), state.as_of - 5 * DAY, until)
    ends = np.minimum([dose.end or dose.time for dose in doses], until)
    ends = ends[ends > last.time - SHOWS_AFTER_S]
    if not len(ends) or all(dose.drug != drug for dose in doses):
        return None
    loads_meq = _in_the_day_to(ends, doses)
    load_meq, end = float(loads_meq.max()), float(ends[loads_meq.argmax()])
    deficit_meq = DEFICIT_MEQ_PER_MMOL_L * max(REPLETE_MMOL_L - last.value, 0)
    if round(load_meq - deficit_meq) < settings.load_meq:
        return None
    kidneys = "dialysis" if state.on_dialysis else f"eGFR {int(state.egfr or 0)}"
    return Evidence(
        f"Doses come to {load_meq:.0f} mEq in the 24 h to {when(state, end)}, with {kidneys} and a "
        f"last potassium of {reading(last)}."
    )


def _in_the_day_to(ends_s: Array, doses: list[Dose]) -> Array:
    """In whole mEq. An infusion runs evenly, and any other dose takes the second before its time."""
    steps = []
    for dose in doses:
        start, end = dose.time - 1, dose.end or dose.time
        meq_per_s = dose.amount_taken / (end - start)
        steps += [(start, meq_per_s), (end, -meq_per_s)]
    times, changes = np.array(sorted(steps)).T
    given = np.concatenate([[0.0], (changes.cumsum()[:-1] * np.diff(times)).cumsum()])
    loads: Array = np.round(np.interp(ends_s, times, given) - np.interp(ends_s - DAY, times, given))
    return loads

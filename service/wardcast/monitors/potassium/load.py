"""A rule on a day's potassium against kidney function, which stands beside the forecast.

The forecast lets retained potassium fade over a day. In kidney failure only a result can show that it has.
"""

from collections.abc import Iterator

import numpy as np

from wardcast.inference.residual import Array
from wardcast.monitors.engine.flags import Flag
from wardcast.monitors.potassium.flags import PREDICTED_HIGH
from wardcast.monitors.potassium.settings import PotassiumSettings
from wardcast.record.results import Result
from wardcast.record.schedule import Dose
from wardcast.record.state import ClinicalState
from wardcast.record.times import DAY, HOUR
from wardcast.record.wording import drug_names, reading, when

SHOWS_AFTER_S = 4 * HOUR
"""A sample taken sooner after a dose may not show all of it."""
REPLETE_MMOL_L = 4.0
DEFICIT_MEQ_PER_MMOL_L = 100.0
"""The rule of thumb for repletion: 10 mEq for each 0.1 mmol/L."""


def load_flags(state: ClinicalState, last: Result, hours: int, settings: PotassiumSettings) -> Iterator[Flag]:
    """For the heaviest 24 h of doses, up to `hours` ahead, that the `last` sound result came too early to show."""
    if not state.egfr_is_below(settings.load_egfr):
        return
    until = state.as_of + hours * HOUR
    doses = state.doses(state.drugs("potassium_salt"), state.as_of - 5 * DAY, until)
    ends = np.minimum([dose.end or dose.time for dose in doses], until)
    ends = ends[ends > last.time - SHOWS_AFTER_S]
    if not len(ends):
        return
    loads_meq = _in_the_day_to(ends, doses)
    load_meq, end = float(loads_meq.max()), float(ends[loads_meq.argmax()])
    deficit_meq = DEFICIT_MEQ_PER_MMOL_L * max(REPLETE_MMOL_L - last.value, 0)
    if round(load_meq - deficit_meq) >= settings.load_meq:
        egfr = int(state.kidney_function[-1].value)
        yield PREDICTED_HIGH.flag(
            "warning",
            f"{load_meq:.0f} mEq of potassium in a day at eGFR {egfr}",
            f"Doses of {drug_names(dose.drug for dose in doses)} come to {load_meq:.0f} mEq in the 24 h to "
            f"{when(state, end)}, with eGFR {egfr} and a last result of {reading(last)}. This flag rests on a rule "
            "for that load in kidney failure, and not on the forecast's risk, which may understate it. Review further "
            f"doses, and recheck at least {SHOWS_AFTER_S / HOUR:g} h after the last one.",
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

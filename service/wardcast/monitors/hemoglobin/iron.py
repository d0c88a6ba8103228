"""Iron deficiency, which is treated before more of an agent is given."""

from wardcast.monitors.hemoglobin.settings import HemoglobinSettings
from wardcast.record.readings import Limit
from wardcast.record.state import ClinicalState
from wardcast.record.times import DAY
from wardcast.record.wording import date_of, listed

IRON_RESULT_COUNTS_FOR = 90 * DAY
HIGH_FERRITIN = Limit("high", 800)


def may_be_inflamed(state: ClinicalState) -> bool:
    return state.readings("ferritin").past(HIGH_FERRITIN) is not None


def iron_deficiency(state: ClinicalState, settings: HemoglobinSettings) -> str | None:
    """A sentence, if a standing result of the last 90 days shows one."""
    limits = {"ferritin": settings.low_ferritin, "transferrin_saturation": settings.low_transferrin_saturation}
    lows = [
        f"{name.replace('_', ' ')} was {low.comparator or ''}{low.value:g} {low.unit} on {date_of(state, low.time)}"
        for name, limit in limits.items()
        if (low := state.readings(name).past(Limit("low", limit))) and state.as_of - low.time <= IRON_RESULT_COUNTS_FOR
    ]
    if not lows:
        return None
    then = " Ferritin is high, so look for inflammation before giving iron." if may_be_inflamed(state) else ""
    return f"Treat the iron deficiency before any rise in dose: {listed(lows)}.{then}"


def iron_first(state: ClinicalState, settings: HemoglobinSettings) -> str | None:
    """The same, but only while hemoglobin is below its target."""
    is_low = state.readings("hemoglobin").past(Limit("low", settings.target_low))
    return iron_deficiency(state, settings) if is_low else None

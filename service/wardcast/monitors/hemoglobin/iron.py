"""Iron deficiency, which is treated before more of an agent is given."""

from wardcast.monitors.engine.actions import OWN, Draft, Situation, Urgency, step
from wardcast.monitors.engine.plan import default_draft
from wardcast.monitors.hemoglobin.settings import HemoglobinSettings
from wardcast.record.readings import Limit
from wardcast.record.state import ClinicalState
from wardcast.record.times import DAY
from wardcast.record.wording import date_of, listed

IRON_RESULT_COUNTS_FOR = 90 * DAY


def iron_deficiency(state: ClinicalState, settings: HemoglobinSettings) -> str | None:
    """A sentence, if a standing result of the last 90 days shows one."""
    limits = {"ferritin": settings.low_ferritin, "transferrin_saturation": settings.low_transferrin_saturation}
    lows = [
        f"{name.replace('_', ' ')} was {low.comparator or ''}{low.value:g} {low.unit} on {date_of(state, low.time)}"
        for name, limit in limits.items()
        if (low := state.readings(name).past(Limit("low", limit))) and state.as_of - low.time <= IRON_RESULT_COUNTS_FOR
    ]
    return f"Treat the iron deficiency before any rise in dose: {listed(lows)}." if lows else None


def iron_first(state: ClinicalState, settings: HemoglobinSettings) -> str | None:
    """The same, but only while hemoglobin is below its target."""
    is_low = state.readings("hemoglobin").past(Limit("low", settings.target_low))
    return iron_deficiency(state, settings) if is_low else None


def plan(settings: HemoglobinSettings, situation: Situation) -> Draft:
    draft, state = default_draft(situation), situation.state
    if (why := iron_first(state, settings)) is None:
        return draft
    text = "Ask for iron before the anemia drug's dose is raised."
    return Draft([*draft.steps, step("escalate", text, why, OWN, state.as_of, urgency=Urgency.REFERRAL)], draft.remarks)

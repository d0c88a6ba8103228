"""Hemoglobin's part of a plan: what a prescriber must see to before the dose advice."""

from collections.abc import Iterator

from wardcast.monitors.engine.actions import OWN, Draft, Situation, Urgency, step
from wardcast.monitors.engine.plan import default_draft
from wardcast.monitors.hemoglobin.agents import ESA
from wardcast.monitors.hemoglobin.iron import iron_first, may_be_inflamed
from wardcast.monitors.hemoglobin.settings import HemoglobinSettings
from wardcast.record.state import ClinicalState


def plan(settings: HemoglobinSettings, situation: Situation) -> Draft:
    draft, state = default_draft(situation), situation.state
    asked = (
        step("escalate", *each, OWN, state.as_of, urgency=Urgency.REFERRAL) for each in _referrals(settings, state)
    )
    return Draft([*draft.steps, *asked], draft.remarks)


def _referrals(settings: HemoglobinSettings, state: ClinicalState) -> Iterator[tuple[str, str]]:
    """Each one's text and reason."""
    if terms := state.terms("epoetin_contraindication"):
        for use in state.taking(ESA):
            yield f"Review {use.label} before its next dose.", f"It is contraindicated with '{terms[0]}'."
    if why := iron_first(state, settings):
        ask = "Review iron and inflammation" if may_be_inflamed(state) else "Ask for iron"
        yield f"{ask} before the anemia drug's dose is raised.", why

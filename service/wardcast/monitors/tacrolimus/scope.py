"""Whom the model is for."""

from wardcast.record.state import ClinicalState


def exclusion(state: ClinicalState) -> str | None:
    """Why neither the model nor its range may be used for this patient, if so."""
    if "tacrolimus" not in state.patient.monitors:
        return (
            "The patient is not enrolled. This monitor is for adults with nephrotic syndrome, and never for use after "
            'a transplant. To enrol such a patient, add "tacrolimus" to their `monitors`.'
        )
    if terms := state.terms("transplant"):
        return (
            f"The record mentions a transplant ({terms[0]}). Neither this model nor its range applies "
            "after one: follow the transplant team's protocol, and end the enrolment."
        )
    if state.is_child:
        return "The patient is under 18, and the model is for adults. Follow a paediatric protocol."
    return None


def unstudied(state: ClinicalState) -> list[str]:
    """What sets an enrolled patient apart from those behind the model."""
    found, indication = state.terms("serious_illness"), state.patient.indication
    if indication and not state.terms("nephrotic_syndrome"):
        found.append(f"the indication {indication.replace('_', ' ')}")
    return found

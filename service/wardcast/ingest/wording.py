"""An assessment's forecast in a sentence, for cards and RiskAssessments."""

from wardcast.monitors.engine.assessment import Assessment
from wardcast.monitors.engine.curve import Point
from wardcast.record.wording import chance


def untreated(assessment: Assessment) -> str | None:
    """Under a measured flag, the level that the orders as they stand lead to."""
    points = [point for point in assessment.trajectory if point.if_untreated is not None]
    if not points:
        return None
    return f"{points[-1].if_untreated:.1f} {assessment.unit} {_ahead(assessment, points[-1])} if untreated"


def outlook(assessment: Assessment) -> str | None:
    if not assessment.trajectory:
        return None
    last, lead = assessment.trajectory[-1], untreated(assessment)
    expected = f"{last.usual.median:.1f} {assessment.unit} {_ahead(assessment, last)}"
    expected += f" (90% interval {last.usual.lower:.1f} to {last.usual.upper:.1f})"
    if lead:
        return f"Expect {lead}. With usual treatment: {expected}."
    risks = [f"{name.replace('_', ' ')} {chance(risk)}" for name, risk in (assessment.risk or {}).items()]
    return f"Expect {expected}." + (f" Risk: {', '.join(risks)}." if risks else "")


def _ahead(assessment: Assessment, point: Point) -> str:
    hours = round((point.time - assessment.as_of).total_seconds() / 3600)
    return f"in {hours} h" if hours <= 96 else f"in {round(hours / 24)} days"

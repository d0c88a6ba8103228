"""What every dosing policy shares: options and what rules them out, the choice among them, and the answer."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from wardcast.monitors.engine.assessment import Advice, DoseOption, ModelInfo
from wardcast.record.catalog import Drug
from wardcast.record.state import ClinicalState
from wardcast.record.times import to_datetime
from wardcast.record.wording import how_often, quoted


class Ceiling(NamedTuple):
    """The most that a rule allows, and the rule in words."""

    dose: float
    rule: str


@dataclass(frozen=True)
class Decision:
    """A policy's answer. With only a summary, it says why no dose is advised."""

    summary: str
    advised: DoseOption | None = None
    decided_by: str | None = None
    reasons: Sequence[str] = ()
    next_sample_at: float | None = None
    options: Sequence[DoseOption] = ()
    details: Mapping[str, Any] = field(default_factory=dict)
    model: ModelInfo | None = None
    """If not the monitor's default."""
    changes_order: bool = False
    """Whether the advised dose differs from one that is ordered. A plan then points to the advice."""
    caution: str | None = None
    """A sentence that a plan repeats, since it cannot wait until the advice is read."""
    spared_routes: Collection[str] = ()
    """Orders by these routes make no level, so a hold leaves them running."""

    def advice(self, monitor: str, as_of: float, default_model: ModelInfo) -> Advice:
        due = None if self.next_sample_at is None else to_datetime(self.next_sample_at)
        about = {"monitor": monitor, "as_of": to_datetime(as_of), "model": self.model or default_model}
        return Advice.model_validate(vars(self) | about | {"next_sample_at": due})


def no_advice(why: str, **fields: Any) -> Decision:
    return Decision(f"No dose advice. {why}", **fields)


def why_unsure(state: ClinicalState, analyte: str, drug: Drug) -> str | None:
    """Sentences, if the newest result or the present dose is in doubt. No monitor raises a dose then."""
    readings = state.readings(analyte)
    if doubtful := readings.in_doubt[-1:]:
        return f"The newest result is {quoted(doubtful[0], readings.doubt(doubtful[0]))}. Repeat it first."
    if (use := state.use(drug)) and use.doubt:
        return f"{use.doubt} Find out what is taken first."
    return None


def dose_option(
    drug: Drug, dose: float, every_hours: float, figures: Mapping[str, float], ruled_out_by: str | None = None
) -> DoseOption:
    return DoseOption(
        label=dosage_label(drug, dose, every_hours),
        drug=drug.name,
        dose=dose,
        unit=drug.unit or "",
        every_hours=every_hours if dose else None,
        figures=dict(figures),
        ruled_out_by=ruled_out_by,
    )


def dosage_label(drug: Drug, dose: float, every_hours: float) -> str:
    return f"{round(dose, 2):,g} {drug.unit} {how_often(every_hours)}" if dose else "No dose"


def best_allowed(options: Iterable[DoseOption], merit: Callable[[DoseOption], Any]) -> DoseOption | None:
    return max((option for option in options if not option.ruled_out_by), key=merit, default=None)

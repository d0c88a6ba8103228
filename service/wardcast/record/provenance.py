"""Where a version of an event came from, and how it relates to other events. Nothing parses an id."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal, NamedTuple

from wardcast.record.events import Order

Interface = Literal["rest", "csv", "page", "fhir", "hl7v2"]
BY_MESSAGE = frozenset(["fhir", "hl7v2"])
OrderState = Literal["new", "active", "held", "ended", "cancelled", "void"]


class OrderNumber(NamedTuple):
    """A number by which an HL7 v2 sender knows an order. An empty namespace is one that was not stated."""

    role: Literal["placer", "filler"]
    number: str
    namespace: str = ""


@dataclass(frozen=True, slots=True)
class Said:
    """What a message said of an order. It is kept so that a message which it has overtaken can be put before it."""

    state: OrderState
    stamp: datetime | None
    effective_at: datetime | None = None
    parts: tuple[Order, ...] = ()
    entered_at: datetime | None = None
    """When it was entered, if `stamp` is only when it was sent."""
    resumes: bool = True
    """False if it only changes or repeats the order, and so neither lifts a hold nor undoes a stop."""


@dataclass(frozen=True, slots=True)
class Provenance:
    interface: Interface = "rest"
    replay_of: int | None = None
    """The kept message whose replay brought this version."""
    precedence: Literal["by_time", "supersedes", "superseded"] = "by_time"
    """Whether it outranks, or gives way to, the versions that arrived before it, whatever their `updated_at`."""
    duplicates: str | None = None
    """The event of which this is another interface's copy. A copy counts for nothing while that event is on record."""

    group: str | None = None
    """What the sender sent it as a part of: a lab order or a panel, a visit, or an order with its dosages."""
    dosage: int = 1
    """Its place among an order's dosages."""
    series: str | None = None
    """What its revisions share though their ids differ: a test of a lab order, a charted dose, or a changed order."""
    move: Literal["admit", "transfer", "discharge"] | None = None
    """What an encounter is to its visit. A discharge that another visit overlaps is stored as a transfer."""
    numbers: tuple[OrderNumber, ...] = ()
    is_blood: bool | None = None
    """Of an HL7 v2 result's sample, since one lab order may have the same test of urine too."""
    has_sender_id: bool = True
    """False if the sender gave no id, so that one was made from the content."""
    said: Said | None = None

"""What a message held of a patient that could not be taken in. The record is incomplete until it is resolved."""

from typing import Literal, NamedTuple


class Gap(NamedTuple):
    kind: Literal["result", "drug"]
    name: str | None = None
    """The catalog's analyte or drug, if the item shows which."""
    time: float | None = None
    """When the sample was taken or the dose given, if the item says."""
    sent_as: str | None = None
    """The id of the event or of its group, by which a mended item is known."""
    stamp: float | None = None
    """When the sender last changed it. An older version does not mend it."""
    message_id: int = 0
    received_at: float = 0.0

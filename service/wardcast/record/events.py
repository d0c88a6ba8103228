"""The events of a patient's record, as senders write them. `checks.py` holds the rules that need context."""

import hashlib
import json
import re
from datetime import UTC, date, datetime, time
from functools import cached_property, lru_cache
from operator import itemgetter
from typing import Annotated, Any, ClassVar, Literal, Self, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, StringConstraints

_DATE_AND_TIME = re.compile(r"\d{4}-\d\d-\d\d[Tt ]\d\d:\d\d")
_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f\ud800-\udfff]")


def _has_clock_time(value: Any) -> Any:
    if (isinstance(value, str) and _DATE_AND_TIME.match(value)) or isinstance(value, datetime):
        return value
    raise ValueError("Write a date and a time, such as 2026-03-02T06:10:00+01:00")


def _is_written(value: Any) -> Any:
    if isinstance(value, int | float):
        raise ValueError("Write this as text, such as 1951-03-02 for a date or 08:00 for a time of day")
    return value


def is_printable(text: str) -> str:
    if not text.isprintable() and _CONTROL_CHARACTER.search(text):
        raise ValueError("Remove the control characters")
    return text


Moment = Annotated[datetime, BeforeValidator(_has_clock_time)]
Text = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200), AfterValidator(is_printable)
]
Number = Annotated[float, Field(strict=True)]
Comparator = Literal["<", "<=", ">=", ">"]


class Strict(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class BaseEvent(Strict):
    kind: ClassVar[str]

    id: Text | None = Field(None, description="The sender's id. The same id with new content is a new version.")
    updated_at: Moment | None = Field(None, description="Orders the versions of one id. Without it, arrival does.")

    @cached_property
    def digest(self) -> str:
        """Stands for the content: two spellings of one instant or one number have the same digest."""
        return hashlib.sha256(self._canonical_text().encode()).hexdigest()[:24]

    def _canonical_text(self) -> str:
        return self.kind + _CANONICAL_JSON.encode(self._content())

    def _content(self) -> dict[str, Any]:
        content: dict[str, Any] = self.__pydantic_serializer__.to_python(self, exclude_defaults=True)
        content.pop("id", None)
        content.pop("updated_at", None)
        return content

    def as_json(self) -> str:
        """As it is stored, with only the fields that were set."""
        return self.__pydantic_serializer__.to_json(self, exclude_unset=True).decode()

    def changed(self, **fields: Any) -> Self:
        """A copy with other values in some fields. Unlike `model_copy`, it drops the cached digest."""
        values = self.__dict__ | fields
        values.pop("digest", None)
        given = self.__pydantic_fields_set__
        return assembled(type(self), values, given if given.issuperset(fields) else given.union(fields))


_Event = TypeVar("_Event", bound=BaseEvent)
_set_values, _set_given, _set_extra, _set_private = (
    vars(BaseModel)[f"__{slot}__"].__set__
    for slot in ("dict", "pydantic_fields_set", "pydantic_extra", "pydantic_private")
)


def assembled(model: type[_Event], values: dict[str, Any], given: set[str]) -> _Event:
    """`model_construct` for every field's value, in a fifth of the time. No event changes its set of given fields."""
    event = object.__new__(model)
    _set_values(event, values)
    _set_given(event, given)
    _set_extra(event, None)
    _set_private(event, None)
    return event


def _canonical(value: Any) -> str:
    if not isinstance(value, datetime):
        return str(value)
    return _in_utc(value, value.utcoffset())


@lru_cache(maxsize=256)
def _in_utc(moment: datetime, _offset: object) -> str:
    """The results of one sample share their time. The offset tells apart the two of an hour that a clock repeats."""
    return moment.astimezone(UTC).isoformat()


_CANONICAL_JSON = json.JSONEncoder(sort_keys=True, default=_canonical, check_circular=False)


class Lab(BaseEvent):
    kind: ClassVar[str] = "lab"

    analyte: Text
    value: Number | Text | None = Field(None, description="A number, or text such as `>6.5`.")
    unit: Text | None = Field(None, description="Required with a value of a modelled analyte.")
    collected_at: Moment
    reported_at: Moment | None = None
    comparator: Comparator | None = None
    hemolyzed: bool = False
    status: Literal["preliminary", "final", "corrected", "withdrawn"] = "final"
    unreadable: Text | None = Field(None, description="In place of `value`: what the lab said when it gave none.")

    def _canonical_text(self) -> str:
        """Most results differ from an earlier one only in their times, and the text around those is then reused."""
        value, reported = self.value, self.reported_at
        key = _ALL_BUT_TIMES(self.__dict__), value or repr(value), type(value), reported is None  # 0.0 equals -0.0
        if (parts := _LAB_TEXTS.get(key)) is None:
            if len(_LAB_TEXTS) >= MOST_LAB_TEXTS:
                _LAB_TEXTS.clear()
            parts = _LAB_TEXTS[key] = _LAB_TIMES.split(super()._canonical_text())
        text = parts[0] + _canonical(self.collected_at) + parts[1]
        return text if reported is None else text + _canonical(reported) + parts[2]


MOST_LAB_TEXTS = 5000
_LAB_TEXTS: dict[object, list[str]] = {}
_LAB_TIMES = re.compile(r'(?:(?<="collected_at": ")|(?<="reported_at": "))[^"]+')
_ALL_BUT_TIMES = itemgetter(*Lab.model_fields.keys() - {"id", "updated_at", "collected_at", "reported_at"})


class Hold(Strict):
    start: Moment
    end: Moment | None = None


class Medication(BaseEvent):
    drug: Text = Field(description="A generic name, a common brand name, or an ATC or RxNorm code.")
    dose: Annotated[Number, Field(ge=0, le=1e9)] | None = Field(None, description="Leave out if it is unknown.")
    unit: Text | None = None
    route: Text | None = None
    end: Moment | None = None


class Order(Medication):
    kind: ClassVar[str] = "order"

    start: Moment
    every_hours: Annotated[Number, Field(ge=0.25, le=24 * 366)] | None = None
    times_of_day: Annotated[
        tuple[Annotated[time, BeforeValidator(_is_written)], ...] | None,
        Field(min_length=1, max_length=48, fail_fast=True),
    ] = None
    days_of_week: Annotated[
        tuple[Literal["mon", "tue", "wed", "thu", "fri", "sat", "sun"], ...] | None,
        Field(min_length=1, max_length=7, fail_fast=True, description="With `times_of_day`: only on these days."),
    ] = None
    over_hours: Annotated[Number, Field(gt=0, le=24 * 366)] | None = Field(
        None, description="For an infusion: how long each dose takes."
    )
    as_needed: bool = False
    unsure: Text | None = Field(None, description="Why the dosage is unsure, such as words that were not understood.")
    reported: bool = Field(False, description="The patient reports taking it at home. An order of the drug takes over.")
    reported_at: Moment | None = Field(
        None, description="When they reported it. An order that was over by then does not take over."
    )
    replaces: Text | None = Field(None, description="The id of an order that ends where this one starts.")
    holds: Annotated[tuple[Hold, ...], Field(max_length=200, fail_fast=True)] = ()
    status: Literal["active", "withdrawn"] = "active"

    @property
    def repeats(self) -> bool:
        return bool(self.every_hours or self.times_of_day) and not self.as_needed


class Administration(Medication):
    kind: ClassVar[str] = "administration"

    given_at: Moment
    order_id: Text | None = None
    status: Literal["given", "not_given", "withdrawn"] = "given"


class Encounter(BaseEvent):
    kind: ClassVar[str] = "encounter"

    type: Literal["admit", "transfer", "discharge"]
    at: Moment
    ward: Text | None = None
    status: Literal["active", "withdrawn"] = "active"


class Procedure(BaseEvent):
    kind: ClassVar[str] = "procedure"

    code: Literal["dialysis", "transfusion", "bleeding"]
    start: Moment
    end: Moment | None = None
    status: Literal["active", "withdrawn"] = "active"


class Patient(Strict):
    """Facts about a patient. Fields left out are kept, and null clears one."""

    birth_date: Annotated[date, BeforeValidator(_is_written)] | None = None
    age_years: Annotated[Number, Field(ge=0, le=130)] | None = None
    sex: Literal["female", "male", "other", "unknown"] | None = None
    weight_kg: Annotated[Number, Field(ge=0, le=2000)] | None = None
    height_cm: Annotated[Number, Field(ge=0, le=2000)] | None = None
    ward: Text | None = None
    bed: Text | None = None
    deceased_at: Moment | None = None
    indication: Text | None = Field(None, description="Why the monitored drug is given, such as `heart_failure`.")
    conditions: Annotated[tuple[Text, ...] | None, Field(max_length=200, fail_fast=True)] = None
    monitors: tuple[Text, ...] | None = Field(None, max_length=20, fail_fast=True, description="Monitors to enrol in.")
    genotypes: Annotated[dict[Text, Text] | None, Field(max_length=50, examples=[{"CYP3A5": "*3/*3"}])] = None


class Demographic(BaseEvent):
    """Some of a patient's facts. Only the fields that were set count."""

    kind: ClassVar[str] = "demographic"

    facts: Patient
    diagnosis: Text | None = Field(None, description="One condition, which adds to the patient's `conditions`.")
    at: Moment | None = Field(None, description="When they were measured. Without it, they hold at all times.")
    status: Literal["active", "withdrawn"] = "active"

    def _content(self) -> dict[str, Any]:
        return super()._content() | {"facts": self.facts.model_dump(exclude_unset=True)}


Event = Lab | Order | Administration | Encounter | Procedure | Demographic

EVENT_TYPES: dict[str, type[Event]] = {
    model.kind: model for model in (Lab, Order, Administration, Encounter, Procedure, Demographic)
}


def identity(event: Event) -> str:
    """The sender's id, or with none the content, less a status that only confirms or withdraws it."""
    if event.id or event.status in ("final", "active", "given", "not_given"):
        return event.id or event.digest
    return event.changed(status=type(event).model_fields["status"].default).digest


_TIME_FIELDS = {"lab": "collected_at", "order": "start", "procedure": "start", "administration": "given_at"}


def time_of(event: Event) -> datetime | None:
    time: datetime | None = getattr(event, _TIME_FIELDS.get(event.kind, "at"))
    return time

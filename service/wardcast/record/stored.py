"""Events in their two compact forms: as the database stores them, and packed in a list."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import cache
from typing import Any, NamedTuple

from pydantic_core import from_json

from wardcast.record.events import EVENT_TYPES, Event, Moment, assembled


class Stored(NamedTuple):
    """Events as they are stored, with an entry for each in every field."""

    kinds: Sequence[str] = ()
    identities: Sequence[str] = ()
    texts: Sequence[str] = ()
    digests: Sequence[str] = ()

    def fields(self) -> Iterator[tuple[str, str, dict[str, Any]]]:
        """Each one's kind, identity and fields, which for a result or a dose takes half as long as the event."""
        for kind, name, given in zip(self.kinds, self.identities, self._parsed(), strict=True):
            yield kind, name, _completed(kind, given)

    def events(self) -> list[Event]:
        """With the digests that they were stored under."""
        events = []
        for kind, given, digest in zip(self.kinds, self._parsed(), self.digests, strict=True):
            values, shape = _completed(kind, given), _shape_of(kind, *given)
            values["digest"] = digest
            events.append(assembled(shape.model, values, shape.given))
        return events

    def _parsed(self) -> list[dict[str, Any]]:
        parsed: list[dict[str, Any]] = from_json(f"[{','.join(self.texts)}]")
        return parsed


def _completed(kind: str, given: dict[str, Any]) -> dict[str, Any]:
    """A flat event was checked when it was stored, so only its times need converting."""
    if kind not in _FLAT:
        return vars(EVENT_TYPES[kind].model_validate(given))
    defaults, times = _FLAT[kind]
    values = defaults | given
    for name in times:
        if text := values[name]:
            values[name] = datetime.fromisoformat(text)
    return values


def _defaults_and_times(model: type[Event]) -> tuple[dict[str, Any], list[str]]:
    fields = model.model_fields.items()
    times = [name for name, field in fields if field.annotation in (datetime, Moment | None)]
    return {name: field.default for name, field in fields}, times


_FLAT = {kind: _defaults_and_times(EVENT_TYPES[kind]) for kind in ("lab", "administration", "encounter")}


@cache
def _shape_of(kind: str, *given: str) -> "_Shape":
    return _shape(EVENT_TYPES[kind], frozenset(given))


class _Shape(NamedTuple):
    """What events with the same given fields share. The set alone is a third of an event's memory."""

    model: type[Event]
    given: set[str]
    names: tuple[str, ...]
    defaults: dict[str, Any]


@cache
def _shape(model: type[Event], given: frozenset[str]) -> _Shape:
    defaults = {name: None if name in given else field.default for name, field in model.model_fields.items()}
    return _Shape(model, set(given), tuple(given), defaults)


def pack(packed: list[Any], event: Event, label: str = "") -> None:
    """Adds an event and a label to a flat list, where they take a small part of the memory."""
    shape = _shape(type(event), frozenset(event.__pydantic_fields_set__))
    packed += label, shape
    packed += map(event.__dict__.__getitem__, shape.names)


def unpack(packed: list[Any]) -> list[tuple[Event, str]]:
    items, events = iter(packed), []
    for label in items:
        model, given, names, defaults = next(items)
        values = defaults.copy()
        for name in names:
            values[name] = next(items)
        events.append((assembled(model, values, given), label))
    return events

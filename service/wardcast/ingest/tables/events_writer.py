"""Writes an events file that `EventsFile` reads back as the same events."""

from collections.abc import Iterable, Iterator
from datetime import date, time
from pathlib import Path

from wardcast.ingest.tables.delimited import write_table
from wardcast.ingest.tables.event_rows import COLUMN_OF_FIELD, MEASURES, OPTIONAL_COLUMNS
from wardcast.record.events import Demographic, Encounter, Event, Hold

COLUMNS = ("patient_id", "encounter_id", "time", "kind", *OPTIONAL_COLUMNS)

_MEASURE_OF_FACT = {field: (code, next(iter(factors))) for code, (field, factors) in MEASURES.items()}


def write_events(path: Path, events: Iterable[tuple[str, str, Event]]) -> None:
    """Write each (patient id, encounter id or "", event) as it comes. A name that ends in .gz is gzipped."""
    rows = (
        [patient_id, encounter_id, *(cell_of(row.get(column)) for column in COLUMNS[2:])]
        for patient_id, encounter_id, event in events
        for row in event_rows(event)
    )
    write_table(path, COLUMNS, rows)


def event_rows(event: Event) -> Iterator[dict[str, object]]:
    """One row, or for a patient's facts one row each. A fact that was cleared has none."""
    row: dict[str, object] = {"kind": event.type if isinstance(event, Encounter) else event.kind}
    for name, field in type(event).model_fields.items():
        if (value := getattr(event, name)) != field.default:
            row[COLUMN_OF_FIELD.get(name, name)] = value
    if not isinstance(event, Demographic):
        yield row
        return
    facts = [(name, value) for name, value in (*event.facts, ("diagnosis", event.diagnosis)) if value]
    for name, value in facts:
        code, unit = _MEASURE_OF_FACT.get(name, (name, None))
        # Rows with one id would be versions of each other.
        own_id = {"id": f"{event.id[:180]} {code}"} if event.id and len(facts) > 1 else {}
        yield row | own_id | {"code": code, "value": value, "unit": unit}


def cell_of(value: object) -> object:
    match value:
        case str() | None:
            return value
        case bool():
            return str(value).lower()
        case float():
            return repr(value).removesuffix(".0")
        case date():
            return value.isoformat()
        case time():
            return value.isoformat("minutes")
        case Hold():
            return f"{value.start.isoformat()}/{value.end.isoformat() if value.end else ''}"
        case tuple():
            return "; ".join(str(cell_of(part)) for part in value)
        case dict():
            return "; ".join(f"{name}={part}" for name, part in value.items())
        case _:
            return value

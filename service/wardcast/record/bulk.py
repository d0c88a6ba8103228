"""Reading results and charted doses, which are the bulk of a record, from the fields of their events."""

from collections.abc import Iterable
from operator import itemgetter
from typing import Any, NamedTuple

from wardcast.record.catalog import Drug, find_analyte
from wardcast.record.courses import contents
from wardcast.record.events import Event, Lab, identity
from wardcast.record.results import Result, Unreadable, read_lab_fields
from wardcast.record.schedule import Dose

_DOSE_FIELDS = itemgetter("drug", "dose", "unit", "route", "given_at", "end", "status", "order_id")


class Bulk(NamedTuple):
    results: dict[str, list[Result]]
    unreadable: dict[str, list[Unreadable]]
    doses: dict[Drug, list[Dose]]
    names: list[str]
    local: list[str]
    products: list[str]
    times: list[float]


NO_BULK = Bulk({}, {}, {}, [], [], [], [])


def fields_of(events: Iterable[Event]) -> list[tuple[str, str, dict[str, Any]]]:
    return [(event.kind, identity(event) if type(event) is Lab else "", vars(event)) for event in events]


def read_bulk(events: Iterable[tuple[str, str, dict[str, Any]]]) -> Bulk:
    """From each one's kind, identity and fields."""
    read = results, unreadable, doses, names, local, products, times = Bulk({}, {}, {}, [], [], [], [])
    for kind, name, fields in events:
        if fields["status"] == "withdrawn":
            continue
        if kind != "lab":
            product, dose, unit, route, given_at, ended_at, status, order_id = _DOSE_FIELDS(fields)
            products.append(product)
            times.append(time := given_at.timestamp())
            route, ingredients = contents(product, dose, unit, route)
            end = ended_at.timestamp() if ended_at and ended_at > given_at else None
            for drug, amount in ingredients:
                if route == "local":
                    local.append(drug.name)
                else:
                    given = amount if status == "given" else 0.0
                    doses.setdefault(drug, []).append(Dose(time, drug, given, route, end, True, order_id))
        elif analyte := find_analyte(fields["analyte"]):
            result = read_lab_fields(name, fields, analyte)
            names.append(analyte.name)
            times.append(result.time)
            if isinstance(result, Result):
                results.setdefault(analyte.name, []).append(result)
            else:
                unreadable.setdefault(analyte.name, []).append(result)
        else:
            names.append(fields["analyte"])
            times.append(fields["collected_at"].timestamp())
    return read

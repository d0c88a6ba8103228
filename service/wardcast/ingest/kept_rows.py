"""Refused rows of an events file that may hold a modelled result or drug. Each patient's are kept as one message."""

import json
from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing, suppress
from functools import partial
from itertools import islice

from wardcast.errors import InputError
from wardcast.ingest.tables.delimited import Row, RowError
from wardcast.ingest.tables.events_file import RowReader, identifier
from wardcast.record.catalog import analyte_resembling, drug_resembling, find_analyte, find_drugs, plain
from wardcast.record.gaps import Gap
from wardcast.record.times import localize
from wardcast.services.context import App, Principal
from wardcast.services.records import intake
from wardcast.services.records.drug_codes import namer
from wardcast.services.records.importing import BATCH_PATIENTS
from wardcast.services.records.intake import Message, Reading, Statement
from wardcast.services.records.staging import Arrival, StagedRecord


class RefusedRows:
    def __init__(self, app: App, caller: Principal) -> None:
        self._app, self._caller = app, caller
        self._rows: dict[str, list[tuple[Row, InputError]]] = defaultdict(list)

    def add(self, row: Row, fault: RowError) -> None:
        if found := _at_stake(self._app, row):
            self._rows[found[0]].append((row, InputError(str(fault))))

    def keep(self) -> int:
        """Gives the number of patients whose records are now incomplete."""
        readings = map(self._reading, self._rows.values())
        while batch := list(islice(readings, BATCH_PATIENTS)):
            intake.store_batch(self._app, self._caller, batch)
        return len(self._rows)

    def _reading(self, refused: list[tuple[Row, InputError]]) -> Reading:
        rows = [row for row, _ in refused]
        body = json.dumps([(row.line, *row.as_written()) for row in rows]).encode()
        reading = _reading(self._app, Message("csv", self._caller.name, body, Arrival(self._app.clock())), rows)
        reading.faults = {str(place): fault for place, (_, fault) in enumerate(refused)}
        return reading


def read_kept(app: App, message: Message) -> Reading:
    """Without the rest of the file, nothing settles a doubtful decimal mark, or the order of day and month."""
    rows = [Row(lambda _: set(), *kept) for kept in json.loads(message.body)]
    reading, named = _reading(app, message, rows), namer(app)
    with closing(RowReader(app.settings.timezone, app.clock(), "ask")) as reader:
        for place, row in enumerate(rows):
            try:
                if entry := reader.read(row):
                    add = partial(StagedRecord.add, event=named(entry.event))
                    reading.statements.append(Statement(str(place), entry.patient_id, add))
            except RowError as fault:
                reading.faults[str(place)] = InputError(str(fault))
    return reading


def _reading(app: App, message: Message, rows: Sequence[Row]) -> Reading:
    stakes = {str(place): found for place, row in enumerate(rows) if (found := _at_stake(app, row))}
    return Reading(
        message,
        mentions={name for name, _ in stakes.values()},
        stakes=lambda where: stakes.values() if where is None else [stakes[where]] if where in stakes else [],
    )


def _at_stake(app: App, refused: Row) -> tuple[str, Gap] | None:
    """The patient, and what their record lacks, as far as the row can be read."""
    row = Row(refused.formats, refused.line, refused.as_written()[0])
    if (gap := _subject(plain(row.text("kind")), row.text("code"))) is None:
        return None
    with suppress(InputError):
        if (time := row.time("time")) and (time := localize(time, app.settings.timezone, "")) <= app.clock():
            gap = gap._replace(time=time.timestamp())
    with suppress(InputError):
        gap = gap._replace(sent_as=identifier(row, "id") or None)
    with suppress(InputError):
        return (name, gap) if (name := identifier(row, "patient_id")) else None
    return None


def _subject(kind: str, code: str) -> Gap | None:
    """A row with no code may be about anything of its kind, and one of an unknown kind goes by its code."""
    is_drug = kind in ("order", "administration")
    if not code:
        return Gap("drug") if is_drug else Gap("result") if kind == "lab" else None
    if not is_drug and (analyte := find_analyte(code) or find_analyte(analyte_resembling(code) or "")):
        return Gap("result", analyte.name)
    drugs = () if kind == "lab" else find_drugs(code) or find_drugs(drug_resembling(code) or "")
    return Gap("drug", drugs[0].name) if drugs else None

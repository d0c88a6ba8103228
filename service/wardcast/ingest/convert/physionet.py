"""The PhysioNet/Computing in Cardiology Challenges of 2012 and 2019: one file for each intensive-care stay."""

import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path

from wardcast.errors import InputError
from wardcast.ingest.convert.conversion import Conversion, Converted, table_name
from wardcast.ingest.tables.delimited import Row, RowError, Table
from wardcast.ingest.tables.values import quoted
from wardcast.record.events import Demographic, Encounter, Event, Patient

_IN_BOTH = {
    "HCO3": ("bicarbonate", "mmol/L"),
    "BUN": ("urea_nitrogen", "mg/dL"),
    "Creatinine": ("creatinine", "mg/dL"),
    "Glucose": ("glucose", "mg/dL"),
    "Lactate": ("lactate", "mmol/L"),
    "pH": ("ph", "pH"),
    "Platelets": ("platelets", "10*3/uL"),
    "WBC": ("leukocytes", "10*3/uL"),
}
# Both challenges give magnesium's unit as mmol, but its values, about 2.0, are in mg/dL.
LABS_2012 = _IN_BOTH | {
    "K": ("potassium", "mmol/L"),
    "Na": ("sodium", "mmol/L"),
    "Mg": ("magnesium", "mg/dL"),
    "HCT": ("hematocrit", "%"),
}
LABS_2019 = _IN_BOTH | {
    "Potassium": ("potassium", "mmol/L"),
    "Chloride": ("chloride", "mmol/L"),
    "Magnesium": ("magnesium", "mg/dL"),
    "Phosphate": ("phosphate", "mg/dL"),
    "Hct": ("hematocrit", "%"),
    "Hgb": ("hemoglobin", "g/dL"),
}
_FACTS_2012 = {"Age": "age_years", "Gender": "sex", "Weight": "weight_kg", "Height": "height_cm"}
_PARAMETERS_2012 = {name.casefold(): name for name in (*LABS_2012, *_FACTS_2012)}
_OLDEST = 90.0
_FIRST_OF_SET_B = 100_000
_ELAPSED = re.compile(r"(\d{1,3}):([0-5]\d)(:00)?")
_MISSING = frozenset(["nan", "na", "null"])


def convert_2012(conversion: Conversion) -> Iterator[Converted]:
    for number, file in _stays(conversion, r"(\d+)", "132539.txt"):
        stay = _Stay(conversion, file, f"boston12-{number}")
        yield from stay.events(Table(file, ["Time", "Parameter", "Value"]), stay.read_2012)


def convert_2019(conversion: Conversion) -> Iterator[Converted]:
    for number, file in _stays(conversion, r"p(\d+)", "p000001.psv"):
        is_set_a = int(number) < _FIRST_OF_SET_B
        stay = _Stay(conversion, file, f"{'boston19' if is_set_a else 'emory'}-p{number}", drops_repeats=is_set_a)
        yield from stay.events(Table(file, ["ICULOS", "Age", "Gender", *LABS_2019]), stay.read_2019)


def _stays(conversion: Conversion, pattern: str, example: str) -> Iterator[tuple[str, Path]]:
    files: dict[str, Path] = {}
    for file in conversion.tables():
        if not (named := re.fullmatch(pattern, table_name(file))):
            conversion.counts[f"files not read, since they are not named like {example}"] += 1
        elif files.setdefault(named[1], file) != file:
            raise InputError(f"{files[named[1]]} and {file} are the same stay. Keep one.")
    if not files:
        raise InputError(f"No stay was found. Name the unpacked folder, with files such as {example}.")
    conversion.notes.append("The source has no dates. Each stay's date and time of day are invented.")
    for done, stay in enumerate(files.items()):
        conversion.on_progress(done / len(files))
        yield stay


class _Stay:
    def __init__(self, conversion: Conversion, file: Path, name: str, drops_repeats: bool = False) -> None:
        self._conversion, self._file, self._name, self._drops_repeats = conversion, file, name, drops_repeats
        # Spread over the clock, so that no model can mistake the hours since admission for the time of day.
        self._start = datetime(2020, 1, 1, tzinfo=UTC) + timedelta(hours=zlib.crc32(name.encode()) % (24 * 360))
        self._end = self._start
        self._charted: set[tuple[str, float, float]] = set()
        self._facts: set[str] = set()

    def events(self, table: Table, read: Callable[[Row], Iterable[Event]]) -> Iterator[Converted]:
        found = list(self._conversion.events_of(self._file, table, read))
        if not any(event.kind == "lab" for event in found):
            self._conversion.counts["stays with no result"] += 1
        end = self._end + timedelta(hours=1)
        for event in (Encounter(type="admit", at=self._start), *found, Encounter(type="discharge", at=end)):
            yield Converted(self._name, self._name, event)

    def read_2012(self, row: Row) -> Iterator[Event]:
        if not (elapsed := _ELAPSED.fullmatch(row.text("Time"))):
            raise RowError(row.line, f"{quoted(row.text('Time'))} is not hours and minutes, like 27:35.", "Time")
        time = self._at(int(elapsed[1]) + int(elapsed[2]) / 60)
        name = _PARAMETERS_2012.get(row.text("Parameter").casefold())
        if name is None or (value := row.need("Value", row.number)) == -1:
            return
        if name in LABS_2012:
            analyte, unit = LABS_2012[name]
            yield self._conversion.result(analyte, value, unit, time)
        else:
            yield from self._fact(_FACTS_2012[name], value, time)

    def read_2019(self, row: Row) -> Iterator[Event]:
        hours = row.need("ICULOS", row.number)
        if not 0 <= hours < 24 * 366:
            raise RowError(row.line, f"{hours:g} is not a number of hours in intensive care.", "ICULOS")
        time = self._at(hours)
        for column, text in row.cells.items():
            if text.casefold() in _MISSING or column == "ICULOS":
                continue
            value = row.need(column, row.number)
            if column not in LABS_2019:
                yield from self._fact(_FACTS_2012[column], value, self._start)
                continue
            self._charted.add((column, hours, value))
            if self._drops_repeats and (column, hours - 1, value) in self._charted:
                self._conversion.counts["results left out as charted again in the next hour"] += 1
            else:
                analyte, unit = LABS_2019[column]
                yield self._conversion.result(analyte, value, unit, time)

    def _at(self, hours: float) -> datetime:
        time = self._start + timedelta(minutes=round(hours * 60))
        self._end = max(self._end, time)
        return time

    def _fact(self, name: str, value: float, time: datetime) -> Iterator[Event]:
        """Only the first: a weight is charted again every hour."""
        if name not in self._facts:
            self._facts.add(name)
            stated = {"sex": {0.0: "female", 1.0: "male"}.get(value, value), "age_years": min(value, _OLDEST)}
            yield Demographic(facts=Patient.model_validate({name: stated.get(name, value)}), at=time)

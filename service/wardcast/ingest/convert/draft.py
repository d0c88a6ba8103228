"""Drafts a column map from tables' headers and first rows, for a person to check."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from statistics import median

from wardcast.errors import InputError
from wardcast.ingest.convert.column_map import FIELDS, IGNORE, TO_FILL_IN
from wardcast.ingest.tables.delimited import RowError, Table
from wardcast.ingest.tables.event_rows import MEASURES
from wardcast.ingest.tables.sources import is_workbook, read_sheets
from wardcast.ingest.tables.values import parse_number
from wardcast.ingest.vocabulary import NOT_GIVEN
from wardcast.record.catalog import Analyte, analyte_resembling, drug_resembling, find_analyte, find_drugs, plain

ROWS_SAMPLED = 5000

# By field, its usual headers, the likeliest first. `_KIND_SHOWN_BY` says which of them tell the kind of event.
_HEADERS = {
    "patient_id": "patient id, mrn, pat mrn id, pat id, subject id, person id, patient, patient number, subject, "
    "medical record number, hospital number, nhs number, pid",
    "encounter_id": "csn, pat enc csn id, hadm id, visit id, visit number, encounter, admission id, stay id, fin",
    "time": "collected, collected at, collection time, collection date time, specimen taken time, drawn, given at, "
    "specimn taken time, collected time, sample time, sample date time, administered time, given time, "
    "given, administered, administered at, admin time, administration time, taken time, start, start time, "
    "order start time, charttime, date time, timestamp",
    "code": "test, test name, component, component name, analyte, lab, lab name, loinc, medication, medication name, "
    "drug, drug name, med name, medicine",
    "value": "result, result value, ord value, dose, dose given, dose amount, amount",
    "unit": "units, result unit, result units, reference unit, dose unit, dose units, uom",
    "reported_at": "reported, resulted, resulted at, result time, verified",
    "end": "stop, stop time, end time, order end time, discontinued",
    "status": "result status, mar action, action, administration status, admin status, order status",
    "hemolyzed": "haemolysed, hemolysed, haemolyzed, hemolysis, haemolysis",
    "frequency": "freq, sig",
    "specimen": "specimen type, specimen source, sample type, material, fluid",
    "as_needed": "prn",
    "ward": "department, nursing unit",
}
_KIND_SHOWN_BY = {
    "order": r"\b(freq|frequency|sig|start|every|prn)\b",
    "administration": r"\b(given|admin|administered|administration|mar|medication|drug|med|medicine|dose)\b",
    "lab": r"\b(test|component|analyte|lab|loinc|result|collected)\b",
}
_STAY_TIMES = {
    "admit": r"(hosp )?(admit|admitted|admission|admsn)( at| date)?( ?time)?",
    "discharge": r"(hosp )?(discharge|discharged|disch)( at| date)?( ?time)?",
}
_DATES = {
    "time": r"(collect\w*|admin\w*|given|(order)?start|sample|(specimen)?taken|specimen)?date",
    "end": r"(stop|(order)?end)date",
    "reported_at": r"(result|report)(ed)?date",
}
"""By field, the headers of a date whose time of day has a column of its own."""
_FACTS = {"sex": "sex", "gender": "sex", "dob": "birth_date", "birthdate": "birth_date", "dateofbirth": "birth_date"}
_STATUSES = dict.fromkeys(NOT_GIVEN, "not_given") | {"administered": "given", "new bag": "given", "verified": "final"}
_STATUSES |= {"final result": "final", "cancelled": IGNORE, "canceled": IGNORE}
_STATUSES |= {word: word for word in ("given", "final", "preliminary", "corrected", "active", "withdrawn")}
# A unit is proposed only where the values leave no doubt: the median lies in this range in no other unit.
_USUAL_RANGES: dict[str, dict[str, tuple[float, float]]] = {
    "potassium": {"mmol/L": (2, 8)},
    "sodium": {"mmol/L": (110, 170)},
    "bicarbonate": {"mmol/L": (5, 50)},
    "creatinine": {"mg/dL": (0.5, 4), "umol/L": (45, 1500)},
    "egfr": {"mL/min/1.73m2": (5, 200)},
}

Samples = Mapping[str, list[str]]


def draft_map(files: Sequence[Path]) -> str:
    if not files:
        raise InputError("No table was found. Name CSV files or workbooks, or a folder that holds some.")
    lines = [f'# Drafted from the headers. Check every line, and replace each "{TO_FILL_IN}".']
    for file in files:
        is_unique = sum(other.name == file.name for other in files) == 1
        sheets: list[str | None] = [*read_sheets(file)] if is_workbook(file) else [None]
        sampled = {sheet: _sample(file, sheet) for sheet in sheets}
        patient_keys = set(map(_key, _names("patient_id")))
        of_patients = [sheet for sheet in sheets if patient_keys.intersection(map(_key, sampled[sheet]))] or sheets
        lines += [f"\n# Not read: {_text(f'{file.name}, {sheet}')}" for sheet in sheets if sheet not in of_patients]
        for sheet in of_patients:
            lines += ["", "[[table]]", f"file = {_text(file.name if is_unique else file.as_posix())}"]
            lines += [f"sheet = {_text(sheet)}"] if sheet else []
            lines += _draft(sampled[sheet])
    return "\n".join(lines) + "\n"


def _sample(file: Path, sheet: str | None) -> Samples:
    """Each column's first filled cells. The header is the line that names a patient, or else the first."""
    for name in _names("patient_id"):
        with suppress(InputError):
            table = Table(file, [name], keep_others=True, sheet=sheet)
            break
    else:
        table = Table(file, [], keep_others=True, sheet=sheet)
    samples: dict[str, list[str]] = {header: [] for header in table.header if header}
    written = dict(zip(table.columns, samples, strict=True))
    for row in islice(table, ROWS_SAMPLED):
        with suppress(RowError):
            for column, text in row.cells.items():
                if column:
                    samples[written[column]].append(text)
    return samples


def _names(field: str) -> list[str]:
    return [plain(field), *filter(None, _HEADERS.get(field, "").split(", "))]


def _key(header: str) -> str:
    return plain(header).replace(" ", "")


def _draft(samples: Samples) -> Iterator[str]:
    left = {_key(header): header for header in samples}
    columns: dict[str, str | list[str]] = {}
    if len(outcomes := _dose_outcomes(samples)) > 1:
        yield f"# Each of these says whether a dose was given. Choose the status: {', '.join(map(_text, outcomes))}"
        columns["status"] = TO_FILL_IN
    elif outcomes:
        columns["status"] = left.pop(_key(outcomes[0]))
    for field in FIELDS:
        if field not in columns and (key := next((key for key in map(_key, _names(field)) if key in left), None)):
            columns[field] = left.pop(key)
    for field, dates in _DATES.items():
        if date := next((key for key in left if re.fullmatch(dates, key)), None):
            clock = columns.get(field)
            if not isinstance(clock, str):
                columns |= {field: left.pop(date)} if field == "time" else {}
            elif any(re.match(r"\d\d?:\d\d|\d{3,4}$", cell) for cell in samples[clock]):
                columns[field] = [left.pop(date), clock]
    is_long = "code" in columns or "kind" in columns
    wide = {} if is_long else {h: event for h in left.values() if (event := _wide_event(h, samples[h]))}
    fixed = {} if wide or "kind" in columns else {"kind": _kind(samples)}
    needs_time = not wide or any(event["kind"] in ("lab", "administration") for event in wide.values())
    columns = dict.fromkeys(["patient_id", *["time"] * needs_time], TO_FILL_IN) | columns
    if is_long and "value" in columns and "unit" not in columns and not _has_units(samples[str(columns["value"])]):
        fixed["unit"] = TO_FILL_IN
    if unread := [header for header in left.values() if header not in wide]:
        yield f"# Not read: {', '.join(map(_text, unread))}"
    yield from _section("columns", columns)
    yield from _section("fixed", fixed)
    yield from _section("wide", wide)
    if isinstance(status := columns.get("status"), str):
        meanings = {word: _STATUSES.get(plain(word), TO_FILL_IN) for word in samples.get(status, [])}
        yield from _section("words.status", {word: to for word, to in meanings.items() if plain(word) != plain(to)})
    if isinstance(code := columns.get("code"), str) and "kind" in fixed:
        yield from _section("words.code", _near_misses(samples[code], is_lab=fixed["kind"] == "lab"))


def _dose_outcomes(samples: Samples) -> list[str]:
    """The columns that say that a dose was not given, whatever their headers; or else one that says that it was."""
    if _kind(samples) in ("order", "lab"):
        return []
    words = {header: set(map(plain, cells)) for header, cells in samples.items()}
    meanings = {header: set(map(_STATUSES.get, words[header])) for header in samples}
    withheld = [
        header
        for header in samples
        if meanings[header] & {"not_given", "withdrawn", IGNORE}
        or (_key(header) in ("given", "administered") and words[header] & {"n", "no", "false", "0"})
    ]
    given = [header for header in samples if "given" in meanings[header]]
    if withheld and given and set(given).isdisjoint(withheld):
        return [*given[:1], *withheld]
    return withheld or sorted(given, key=lambda header: "action" not in _key(header))[:1]


def _kind(samples: Samples) -> str:
    headers = " ".join(plain(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", header)) for header in samples)
    return next((kind for kind, words in _KIND_SHOWN_BY.items() if re.search(words, headers)), TO_FILL_IN)


def _has_units(values: list[str]) -> bool:
    return any(re.search(r"\d ?[a-zµ]", value, re.IGNORECASE) for value in values)


def _near_misses(names: list[str], is_lab: bool) -> dict[str, str]:
    """Names that look modelled, and would be refused."""
    find, resembling = (find_analyte, analyte_resembling) if is_lab else (find_drugs, drug_resembling)
    return {name: TO_FILL_IN for name in dict.fromkeys(names) if not find(name) and resembling(name)}


def _wide_event(header: str, values: list[str]) -> dict[str, str] | None:
    """What a header such as `Creatinine (umol/L)` or `spironolactone_mg` holds."""
    if fact := _FACTS.get(_key(header)):
        return {"kind": "demographic", "code": fact}
    for kind, words in _STAY_TIMES.items():
        if re.fullmatch(words, plain(header)):
            return {"kind": kind}
    parts = plain(header).split()
    for cut in range(len(parts), 0, -1):
        name, unit = " ".join(parts[:cut]), "".join(parts[cut:])
        if name in MEASURES:
            return {"kind": "demographic", "code": name, "unit": unit if unit in MEASURES[name][1] else TO_FILL_IN}
        if (analyte := find_analyte(name)) and (known := _lab_unit(analyte, unit, values)):
            return {"kind": "lab", "code": analyte.name, "unit": known}
    if len(drugs := find_drugs(header)) == 1:
        unit = parts[-1] if drugs[0].factor(parts[-1]) else TO_FILL_IN
        # Without a dose's unit, a column named after a drug may as well hold its levels, or a yes and a no.
        return {"kind": "administration" if unit != TO_FILL_IN else TO_FILL_IN, "code": drugs[0].name, "unit": unit}
    if meant := analyte_resembling(header):
        return {"kind": "lab", "code": TO_FILL_IN, "unit": _lab_unit(find_analyte(meant), "", []) or TO_FILL_IN}
    return None


def _lab_unit(analyte: Analyte | None, written: str, values: list[str]) -> str | None:
    """None if the header's last words are no unit of this analyte."""
    if written and analyte:
        return next((unit for unit in analyte.units if _key(unit) == written.replace("μ", "u")), None)
    numbers = []
    for value in values:
        with suppress(InputError):
            numbers.append(parse_number(value))
    ranges = _USUAL_RANGES.get(analyte.name, {}) if analyte and numbers else {}
    return next((unit for unit, (low, high) in ranges.items() if low <= median(numbers) <= high), TO_FILL_IN)


def _section(name: str, entries: Mapping[str, object]) -> Iterator[str]:
    if entries:
        yield f"[table.{name}]"
        yield from (f"{_toml_key(key)} = {_toml(value)}" for key, value in entries.items())


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {_text(part)}" for key, part in value.items()) + " }"
    return json.dumps(value, ensure_ascii=False)


def _toml_key(key: str) -> str:
    return key if re.fullmatch(r"\w+", key, re.ASCII) else _text(key)


def _text(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)

"""MIMIC-IV, versions 2 and 3: each hospital stay's results, doses, procedures and the patient's facts."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import partial

from wardcast.ingest.convert.conversion import Conversion, Converted
from wardcast.ingest.convert.mimic_doses import PatientDoses, is_modelled
from wardcast.ingest.convert.mimic_tables import Layout, MimicTables, optional_time_in, time_in
from wardcast.ingest.hemolysis import says_hemolysed
from wardcast.ingest.tables.delimited import Row, RowError
from wardcast.ingest.tables.event_rows import MEASURES
from wardcast.ingest.tables.faults import Fault
from wardcast.ingest.tables.values import parse_time
from wardcast.record.checks import read_written_value
from wardcast.record.conditions import term_for_code
from wardcast.record.events import Demographic, Encounter, Event, Lab, Patient, Procedure

PREFIX = "mimic4-"
BEFORE_ADMISSION = timedelta(hours=24)
"""Rows from the emergency department name no admission."""
OLDEST_MEASURE = timedelta(days=365)

ANALYTES = {
    item: analyte
    for analyte, items in {
        "potassium": "50971 52610",
        "potassium_blood_gas": "50822 52452",
        "creatinine": "50912 52546",
        "sodium": "50983",
        "bicarbonate": "50882",
        "glucose": "50931",
        "magnesium": "50960",
        "urea_nitrogen": "51006",
        "hemoglobin": "51222",
        "albumin": "50862",
        "tacrolimus": "50986",
        "vancomycin": "51009",
    }.items()
    for item in items.split()
}
PROCEDURES = dict.fromkeys(("225441", "225802", "225803", "225805", "225809", "225955"), "dialysis")
DIALYSIS_CODES = re.compile(r"3995$|5498$|5A1D|3E1M39Z")
RED_CELLS = frozenset(["225168", "226368"])
BODY_MEASURES = {"Weight (Lbs)": ("weight", "lb"), "Height (Inches)": ("height", "in")}


def _layouts(labels: Mapping[str, str]) -> dict[str, Layout]:
    def is_drug(column: str) -> Callable[[Row], bool]:
        return lambda row: not row.text(column) or is_modelled(row.text(column))

    return {
        "patients": Layout("gender anchor_age anchor_year"),
        "admissions": Layout("hadm_id admittime dischtime"),
        "labevents": Layout(
            "hadm_id itemid charttime storetime value valuenum valueuom comments",
            lambda row: row.text("itemid") in ANALYTES,
        ),
        "emar": Layout("hadm_id emar_id pharmacy_id charttime medication event_txt", is_drug("medication")),
        "emar_detail": Layout(
            "emar_id parent_field_ordinal dose_given dose_given_unit", lambda row: row.text("dose_given")
        ),
        "prescriptions": Layout(
            "hadm_id pharmacy_id starttime stoptime drug dose_val_rx dose_unit_rx route",
            lambda row: is_modelled(row.text("drug")),
        ),
        "pharmacy": Layout("pharmacy_id medication frequency", is_drug("medication")),
        "transfers": Layout(
            "hadm_id careunit intime", lambda row: row.text("hadm_id") and row.text("careunit"), "wards"
        ),
        "diagnoses_icd": Layout("hadm_id icd_code icd_version", _condition, "conditions"),
        "procedures_icd": Layout(
            "hadm_id chartdate icd_code",
            lambda row: DIALYSIS_CODES.match(row.text("icd_code")),
            "dialyses on the wards",
        ),
        "omr": Layout(
            "chartdate result_name result_value",
            lambda row: row.text("result_name") in BODY_MEASURES,
            "weights and heights from clinics",
        ),
        "inputevents": Layout(
            "hadm_id starttime endtime itemid amount amountuom orderid ordercategoryname statusdescription "
            "patientweight",
            lambda row: row.text("itemid") in RED_CELLS or is_modelled(labels.get(row.text("itemid"), "")),
            "doses from the intensive-care chart",
        ),
        "procedureevents": Layout(
            "hadm_id starttime endtime itemid",
            lambda row: row.text("itemid") in PROCEDURES,
            "dialyses in intensive care",
        ),
    }


@dataclass
class _Stay:
    admitted: datetime
    discharged: datetime
    rows: dict[str, list[Row]] = field(default_factory=lambda: defaultdict(list))


def convert_mimic(conversion: Conversion) -> Iterator[Converted]:
    tables = MimicTables.find(conversion, _layouts({}))
    labels = tables.item_labels()
    for subject, rows in tables.by_patient(_layouts(labels)):
        doses = PatientDoses(conversion, rows, labels)
        for admission, stay in _stays(tables, rows).items():
            for event in _events(tables, stay, doses):
                yield Converted(PREFIX + subject, PREFIX + admission, event)


def _stays(tables: MimicTables, rows: Mapping[str, list[Row]]) -> dict[str, _Stay]:
    """By admission. A row that names none goes to the stay in which it was charted."""
    stays: dict[str, _Stay] = {}
    for name in ["admissions", *(name for name in rows if name not in ("admissions", "pharmacy", "emar_detail"))]:
        for row in rows[name]:
            try:
                if name == "admissions":
                    admitted = time_in(row, "admittime")
                    stays[row.need("hadm_id", row.text)] = _Stay(admitted, max(admitted, time_in(row, "dischtime")))
                elif name in ("patients", "omr"):
                    for stay in stays.values():
                        stay.rows[name].append(row)
                elif own := stays.get(row.text("hadm_id")) or _stay_at(stays, optional_time_in(row, "charttime")):
                    own.rows[name].append(row)
                else:
                    tables.conversion.counts[f"rows of {name} left out, since they lie in no hospital stay"] += 1
            except RowError as error:
                tables.conversion.faults.add(Fault.of(tables.files[name], error))
    return stays


def _stay_at(stays: Mapping[str, _Stay], time: datetime | None) -> _Stay | None:
    near = [stay for stay in stays.values() if time and stay.admitted - BEFORE_ADMISSION <= time <= stay.discharged]
    return min(near, key=lambda stay: stay.admitted, default=None)


def _events(tables: MimicTables, stay: _Stay, doses: PatientDoses) -> Iterator[Event]:
    def read(name: str, reader: Callable[[Row], Iterable[Event]], rows: list[Row] | None = None) -> Iterator[Event]:
        if rows := stay.rows[name] if rows is None else rows:
            yield from tables.conversion.events_of(tables.files[name], rows, reader)

    yield Encounter(type="admit", at=stay.admitted)
    yield from read("patients", partial(_age_and_sex, stay))
    yield from read("omr", partial(_measure, stay))
    if conditions := tuple(sorted(set(filter(None, map(_condition, stay.rows["diagnoses_icd"]))))):
        yield Demographic(facts=Patient(conditions=conditions), at=stay.admitted)
    weighed = {row.text("patientweight"): row for row in reversed(stay.rows["inputevents"])}
    yield from read("inputevents", _weight, list(weighed.values()))
    yield from read("transfers", partial(_transfer, stay))
    yield from read("labevents", partial(_result, tables.conversion))
    yield from read("procedureevents", _procedure)
    yield from read("procedures_icd", lambda row: [Procedure(code="dialysis", start=_day(row))])
    inputs = stay.rows["inputevents"]
    yield from read("inputevents", _procedure, [row for row in inputs if row.text("itemid") in RED_CELLS])
    stay.rows["inputevents"] = [row for row in inputs if row.text("itemid") not in RED_CELLS]
    yield from doses.of_stay(read, has_emar=bool(stay.rows["emar"]))
    yield Encounter(type="discharge", at=stay.discharged)


def _age_and_sex(stay: _Stay, row: Row) -> Iterator[Event]:
    age = row.need("anchor_age", row.number) + stay.admitted.year - row.need("anchor_year", row.number)
    sex = {"f": "female", "m": "male"}.get(row.text("gender")[:1].lower(), "unknown")
    yield Demographic(facts=Patient.model_validate({"age_years": age, "sex": sex}), at=stay.admitted)


def _day(row: Row) -> datetime:
    def midnight(day: str) -> datetime:
        return parse_time(day if ":" in day else f"{day} 00:00", lambda: row.formats("chartdate"))

    return row.need("chartdate", lambda column: row.parse(column, midnight)).replace(tzinfo=UTC)


def _measure(stay: _Stay, row: Row) -> Iterator[Event]:
    """It has a date alone, so it counts from that day's end."""
    known = _day(row) + timedelta(days=1)
    if stay.admitted - OLDEST_MEASURE <= known <= stay.discharged:
        code, unit = BODY_MEASURES[row.text("result_name")]
        name, factors = MEASURES[code]
        value = round(row.need("result_value", row.number) * factors[unit], 1)
        yield Demographic(facts=Patient.model_validate({name: value}), at=known)


def _weight(row: Row) -> Iterator[Event]:
    if weight := row.number("patientweight"):
        yield Demographic(facts=Patient(weight_kg=weight), at=time_in(row, "starttime"))


def _condition(row: Row) -> str | None:
    """Codes come without their dot. ICD-9's V codes are accidents in ICD-10."""
    code = row.text("icd_code").lower()
    if code.startswith("v") and row.number("icd_version") != 9:
        return None
    return term_for_code(f"{code[:3]} {code[3:]}".strip())


def _transfer(stay: _Stay, row: Row) -> Iterator[Event]:
    if stay.admitted <= (time := time_in(row, "intime")) < stay.discharged:
        yield Encounter(type="transfer", at=time, ward=row.text("careunit"))


def _procedure(row: Row) -> Iterator[Event]:
    start, code = time_in(row, "starttime"), PROCEDURES.get(row.text("itemid"), "transfusion")
    yield Procedure.model_validate({"code": code, "start": start, "end": max(start, time_in(row, "endtime"))})


def _result(conversion: Conversion, row: Row) -> Iterator[Lab]:
    analyte, collected, unit = ANALYTES[row.text("itemid")], time_in(row, "charttime"), row.text("valueuom")
    reported = optional_time_in(row, "storetime")
    fields = {"reported_at": reported and max(reported, collected), "hemolyzed": says_hemolysed([row.text("comments")])}
    # A result beyond the assay's range stands in words, as in "GREATER THAN 10".
    written = read_written_value(row.text("value") or row.text("comments").split(". ")[0].rstrip("."))
    if written and written[1]:
        yield conversion.result(analyte, written[0], unit, collected, comparator=written[1], **fields)
    elif (value := row.number("valuenum")) is not None:
        yield conversion.result(analyte, value, unit, collected, **fields)
    else:
        conversion.counts["results left out, since they have no value"] += 1

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from wardcast.errors import InputError
from wardcast.ingest.tables.delimited import RowError, write_table
from wardcast.ingest.tables.events_file import END_OF_TIME, Entry, EventsFile
from wardcast.record.versions import current_events

NOW = datetime(2026, 6, 1, tzinfo=UTC)
LAB = {"patient_id": "p", "time": "2026-03-02T06:10:00Z", "kind": "lab", "code": "potassium", "unit": "mmol/L"}
LAB |= {"value": "4.2"}
DOSE = LAB | {"kind": "administration", "code": "spironolactone", "value": "25", "unit": "mg"}
ORDER = DOSE | {"kind": "order", "every_hours": "24"}
FACT = LAB | {"kind": "demographic", "unit": ""}


@pytest.fixture(scope="module")
def opened(tmp_path_factory):
    path = tmp_path_factory.mktemp("events") / "events.csv"

    def opened(*rows, zone=None, now=NOW, text=None):
        columns = list(dict.fromkeys(name for row in rows for name in row))
        if text is None:
            write_table(path, columns, [[row.get(name, "") for name in columns] for row in rows])
        else:
            path.write_text(text)
        return EventsFile(path, zone, now)

    return opened


def only_event(file):
    [entry] = file
    assert isinstance(entry, Entry), entry
    return entry.event


def test_a_bad_row_is_reported_with_its_line_and_the_rest_is_read(opened):
    first, fault, last = opened(LAB | {"encounter_id": "e"}, LAB | {"value": "high"}, DOSE)
    assert first[:3] == (2, "p", "e")
    assert str(fault).startswith("line 3, column value: 'high' is not a number")
    assert (last.line, last.encounter_id, last.event.dose) == (4, "", 25)


TIMES = ["", "NULL", "2026-03-02T06:10:00Z", "2026-03-03T07:10+01:00", "2026-03-04 08:00", "2150-03-02T06:10Z", "soon"]
IDS = ["", "Na", "a", "b", "c" * 201]
OWN_CELLS = dict.fromkeys(["time", "reported_at", "end", "updated_at"], TIMES)
OWN_CELLS |= dict.fromkeys(["id", "order_id", "replaces", "encounter_id", "patient_id"], IDS)


@pytest.mark.parametrize("column", OWN_CELLS)
@pytest.mark.parametrize(
    "row",
    [
        LAB,
        LAB | {"value": ">6.5", "reported_at": "2026-03-03T06:10:00Z"},
        DOSE | {"id": "d"},
        ORDER | {"id": "a", "end": "2026-03-03T06:10:00Z"},
        FACT | {"code": "deceased_at", "value": "2026-03-03 06:10"},
        FACT | {"kind": "admit", "code": "", "value": ""},
        FACT | {"kind": "procedure", "code": "dialysis", "value": ""},
    ],
)
def test_a_row_that_is_like_earlier_ones_is_read_as_it_is_alone(opened, row, column):
    def read(*rows):
        return [
            (*item[1:3], item.event.as_json(), item.event.digest)
            if isinstance(item, Entry)
            else (item.field, item.cause)
            for item in opened(*rows, zone=ZoneInfo("Europe/Berlin"))
        ]

    rows = [row | {column: cell} for cell in OWN_CELLS[column]]
    rows = [each for each in rows if each["kind"] != "administration" or each["id"] not in ("", "Na")]
    alone = [item for each in rows for item in read(each)]
    assert read(*rows, *rows) == alone * 2


@pytest.mark.parametrize(
    ("row", "column", "words"),
    [
        (LAB | {"patient_id": ""}, "patient_id", "empty"),
        (LAB | {"patient_id": "1.23457E+11"}, "patient_id", "rounded"),
        (LAB | {"encounter_id": "e" * 201}, "encounter_id", "200 characters"),
        (LAB | {"kind": "labs"}, "kind", "Use one of"),
        (LAB | {"time": "2026-03-02T06:10:00"}, "time", "no offset"),
        (LAB | {"time": "2026-03-02"}, "time", "no time of day"),
        (LAB | {"time": "2150-03-02T06:10:00Z"}, "time", "future"),
        (LAB | {"code": "potasium"}, "code", "close to"),
        (LAB | {"value": ""}, "value", "missing"),
        (LAB | {"value": "NA"}, "value", "missing"),
        (LAB | {"value": "42"}, "value", "possible"),
        (LAB | {"value": "4.2.1"}, "value", "not a number"),
        (LAB | {"value": "4,200"}, "value", "could be"),
        (LAB | {"value": "4.2 mg/dL"}, "value", "not a number"),
        (LAB | {"unit": ""}, "unit", "missing"),
        (LAB | {"code": "creatinine", "unit": "umol"}, "unit", "not a unit"),
        (LAB | {"status": "cancelled"}, "status", "withdrawn"),
        (LAB | {"hemolyzed": "slightly"}, "hemolyzed", "true or false"),
        (LAB | {"every_hours": "24"}, "every_hours", "check the kind"),
        (DOSE | {"every_hours": "24"}, "every_hours", "check the kind"),
        (DOSE | {"value": "25-50"}, "value", "not a number"),
        (DOSE | {"unit": ""}, "unit", "needs its unit"),
        (ORDER | {"every_hours": "0"}, "every_hours", "0.25"),
        (ORDER | {"end": "2026-03-01T00:00:00Z"}, "end", "before the start"),
        (ORDER | {"every_hours": "", "times_of_day": "8"}, "times_of_day", "like 08:00"),
        (FACT | {"code": "weight", "value": "160"}, "unit", "missing"),
        (FACT | {"code": "age", "value": "300"}, "value", "130"),
        (FACT | {"code": "sex", "value": "1"}, "value", "female"),
        (FACT | {"code": "birth_date", "value": "19510302"}, "value", "1951-03-02"),
        (LAB | {"kind": "procedure", "code": "biopsy"}, "code", "dialysis"),
    ],
)
def test_a_fault_names_its_column_and_its_cause(opened, row, column, words):
    [fault] = opened(row)
    assert isinstance(fault, RowError)
    assert (fault.line, fault.field) == (2, column)
    assert words in fault.cause


@pytest.mark.parametrize(
    ("written", "value", "comparator"),
    [
        ("04.20", 4.2, None),
        ("4,2", 4.2, None),
        ("=4.2", 4.2, None),
        ("4.2 mmol/l", 4.2, None),
        (">6.5", 6.5, ">"),
        ("≥ 6,5", 6.5, ">="),
        ("GREATER THAN 10", 10, ">"),
    ],
)
def test_a_written_result_keeps_its_meaning(opened, written, value, comparator):
    text = f"kind;value;unit;code;time;patient_id\nLab;{written};mmol/L;K;2026-03-02 06:10Z;p\n"
    lab = only_event(opened(text=text))
    assert (lab.value, lab.comparator) == (value, comparator)


@pytest.mark.parametrize("change", [{"value": "<>4"}, {"code": "creatinine", "value": "138", "unit": "mg/dL"}])
def test_a_result_that_cannot_be_used_is_kept_as_unreadable_and_noted(opened, change):
    file = opened(LAB | change)
    lab = only_event(file)
    assert lab.value is None
    assert change["value"] in lab.unreadable
    assert "(line 2)" in file.notes[0]


def test_a_time_with_no_offset_is_on_the_sites_clock_unless_the_clock_change_makes_it_ambiguous(opened):
    rows = LAB | {"time": "2025-10-25T02:30"}, LAB | {"time": "2025-10-26T02:30"}
    entry, fault = opened(*rows, zone=ZoneInfo("Europe/Berlin"))
    assert entry.event.collected_at == datetime(2025, 10, 25, 0, 30, tzinfo=UTC)
    assert "clock change" in fault.cause


def test_shifted_dates_can_be_admitted(opened):
    assert only_event(opened(LAB | {"time": "2150-03-02T06:10:00Z"}, now=END_OF_TIME)).collected_at.year == 2150


def test_only_an_exactly_repeated_dose_with_no_id_is_added_as_a_further_tablet(opened):
    others = DOSE | {"value": "50"}, DOSE | {"patient_id": "q"}, DOSE | {"id": "1"}, DOSE | {"id": "2"}, LAB, LAB
    file = opened(DOSE, *others, DOSE)
    doses = current_events(entry.event for entry in file if entry.patient_id == "p" and entry.event.kind != "lab")
    assert sorted(dose.dose for dose in doses) == [25, 25, 25, 25, 50]
    [note] = file.notes
    assert "second tablet (line 9)" in note


def test_a_long_order_with_no_interval_and_a_column_not_read_are_noted(opened):
    file = opened(ORDER | {"every_hours": "NA", "end": "2026-03-09T00:00:00Z", "comment": "x"})
    assert only_event(file).every_hours is None
    assert "single dose (line 2)" in file.notes[0]
    assert "'comment'" in file.notes[1]


def test_a_misspelled_column_stops_the_file(opened):
    with pytest.raises(InputError, match="every_hours"):
        opened(DOSE | {"every_hour": "24"})


@pytest.mark.parametrize(
    ("code", "value", "unit", "facts"),
    [
        ("age", "> 89", "", {"age_years": 90}),
        ("Sex", "F", "", {"sex": "female"}),
        ("weight", "100", "lb", {"weight_kg": 45.359237}),
        ("height", "1.64 m", "", {"height_cm": 164}),
        ("indication", "heart_failure", "", {"indication": "heart_failure"}),
        ("conditions", "diabetes; gout", "", {"conditions": ("diabetes", "gout")}),
    ],
)
def test_a_fact_is_converted_and_sets_nothing_else(opened, code, value, unit, facts):
    event = only_event(opened(FACT | {"code": code, "value": value, "unit": unit}))
    assert event.facts.model_dump(exclude_unset=True) == facts


def test_optional_columns_reach_their_fields(opened):
    stamp = "2026-03-03T00:00:00Z"
    order, dose, sodium, withdrawn = (
        entry.event
        for entry in opened(
            ORDER | {"every_hours": "", "times_of_day": "8:00 20:00", "id": "O2", "replaces": "O1", "hemolyzed": "no"},
            DOSE | {"value": "NULL", "status": "Not given", "order_id": "O2", "updated_at": stamp},
            LAB | {"code": "NA", "value": "139", "reported_at": stamp, "hemolyzed": "TRUE"},
            LAB | {"value": "", "id": "L1", "status": "withdrawn"},
        )
    )
    assert ([time.hour for time in order.times_of_day], order.id, order.replaces) == ([8, 20], "O2", "O1")
    assert (dose.dose, dose.status, dose.order_id, dose.updated_at.day) == (None, "not_given", "O2", 3)
    assert (sodium.analyte, sodium.reported_at.day, sodium.hemolyzed) == ("NA", 3, True)
    assert withdrawn.status == "withdrawn"


@given(
    st.sampled_from([LAB, DOSE, ORDER, FACT | {"code": "age"}, FACT | {"code": "conditions"}]),
    st.sampled_from([*ORDER, "id", "status", "end", "comparator", "times_of_day", "ward", "route"]),
    st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\r\n"), max_size=12),
)
def test_any_cell_gives_an_event_or_a_fault_of_its_line(opened, row, column, text):
    assert [item.line for item in opened(row | {column: text}, LAB)] == [2, 3]


@pytest.mark.soak
def test_the_cohort_reads_with_no_fault(shared):
    items = [type(item) for item in EventsFile(shared / "data/cohort/events.csv", None, NOW)]
    assert items == [Entry] * 78_323

"""`wardcast convert`, and the table files that it reads and writes."""

import csv
import gzip
import json
import re
from collections import Counter
from datetime import UTC, datetime, time, timedelta
from pathlib import Path

import pytest
from openpyxl import Workbook
from typer.testing import CliRunner

from tests.ingest.senders import observation, obx, oru
from wardcast.cli import app
from wardcast.errors import InputError
from wardcast.ingest.tables.delimited import Table
from wardcast.ingest.tables.events_file import END_OF_TIME, EventsFile
from wardcast.ingest.tables.events_writer import COLUMNS, event_rows, write_events
from wardcast.record.events import (
    EVENT_TYPES,
    Administration,
    Demographic,
    Hold,
    Lab,
    Order,
    Patient,
    Procedure,
)
from wardcast.record.versions import current_events

AT = datetime(2026, 3, 11, 6, tzinfo=UTC)
CLEAN = """patient_id,time,kind,code,value,unit
1,2026-03-11T06:00:00Z,lab,potassium,4.5,mmol/L
1,2026-03-11T06:00:00Z,lab,creatinine,124,umol/L
1,2026-03-13T00:00:00Z,lab,potassium,4.9,mmol/L
1,2026-03-11T06:00:00Z,administration,spironolactone,25,mg
"""
LABS = """MRN,Collected,Test,Result,Units,Comment
1,2026-03-11 06:00,potassium,4.5,mmol/L,
1,2026-03-11 06:00,creatinine,124,umol/L,
1,2026-03-13 00:00,potassium,4.9,mmol/L,x
"""
DOSES = "MRN,Given At,Medication,Dose,Dose Unit,MAR Action\n1,2026-03-11 06:00,spironolactone,25,mg,Given\n"
WIDE = """Monthly report

Patient;Date;Time;K;Creatinine (µmol/L);spironolactone_mg
1;11/03/2026;06:00;4,5;124;25
1;13/03/2026;00:00;4,9;NA;
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("WARDCAST_TIMEZONE", "UTC")
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    Path("in").mkdir()


def run(*words):
    return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)


def entries(path):
    return [entry[1:] for entry in EventsFile(Path(path), UTC, END_OF_TIME)]


def clean():
    Path("clean.csv").write_text(CLEAN)
    return Counter(entries("clean.csv"))


def drafted(**files):
    for name, text in files.items():
        Path("in", f"{name}.csv").write_text(text)
    run("convert", "in", "--from", "table", "--draft-map", "map.toml")
    return Path("map.toml")


def convert_tables(*options):
    return run("convert", "in", "--from", "table", "--map", "map.toml", "--out", "out.csv", *options)


def workbook(path, **sheets):
    book = Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return Path(path)


def typed_rows():
    header, *rows = csv.reader(CLEAN.splitlines())
    return [header, *([1, datetime.fromisoformat(at[:-1]), *what, float(n), unit] for _, at, *what, n, unit in rows)]


def test_a_gzipped_file_and_a_workbook_give_the_events_of_the_clean_file():
    Path("e.csv.gz").write_bytes(gzip.compress(CLEAN.encode()))
    workbook("e.xlsx", notes=[["Made in March"]], data=[["Results"], [], *typed_rows()])
    assert Counter(entries("e.csv.gz")) == Counter(entries("e.xlsx")) == clean()


def test_a_file_that_is_cut_short_or_ambiguous_is_refused():
    Path("cut.csv.gz").write_bytes(gzip.compress(CLEAN.encode())[:-12])
    Path("text.xlsx").write_text(CLEAN)
    workbook("two.xlsx", march=typed_rows(), april=typed_rows())
    for name, cause in [("cut.csv.gz", "whole gzip"), ("text.xlsx", "as a workbook"), ("two.xlsx", "'march' and")]:
        with pytest.raises(InputError, match=cause):
            entries(name)


def test_a_workbooks_dates_without_times_and_rounded_ids_are_faults():
    header, first, *_ = typed_rows()
    book = workbook("e.xlsx", data=[header, [1, AT.date(), *first[2:]], [12345678901234567, AT.date(), *first[2:]]])
    undated, rounded = EventsFile(book, UTC, END_OF_TIME)
    assert ("no time of day" in undated.cause, "rounded" in rounded.cause) == (True, True)


def test_written_events_read_back_the_same():
    later = AT + timedelta(hours=2)
    holds = (Hold(start=AT, end=later), Hold(start=later))
    schedule = {"times_of_day": (time(8), time(20)), "days_of_week": ("mon", "fri"), "over_hours": 1.5, "holds": holds}
    facts = {"weight_kg": 70.5, "conditions": ("a", "b"), "genotypes": {"CYP3A5": "*1/*3"}, "deceased_at": later}
    events = [
        Lab(analyte="potassium", value=6.5, unit="mmol/L", comparator=">", collected_at=AT, hemolyzed=True, id="a"),
        Order(drug="furosemide", dose=1.125, unit="mg", start=AT, replaces="b", updated_at=later, **schedule),
        Administration(drug="furosemide", given_at=AT, end=later, status="not_given"),
        Procedure(code="dialysis", start=AT, end=later),
        Demographic(facts=Patient(), diagnosis="heart failure", id="c"),
        *(Demographic(facts=Patient(**{name: value}), at=AT) for name, value in facts.items()),
    ]
    write_events(Path("out.csv.gz"), [("p", "e", event) for event in events])
    assert [(p, e, event.digest) for p, e, event in entries("out.csv.gz")] == [("p", "e", e.digest) for e in events]


@pytest.mark.parametrize("kind", sorted(EVENT_TYPES.keys() - {"demographic", "encounter"}))
def test_every_field_of_an_event_has_a_column(kind):
    filled = EVENT_TYPES[kind].model_construct(**dict.fromkeys(EVENT_TYPES[kind].model_fields, "x"))
    assert next(event_rows(filled)).keys() <= set(COLUMNS)


@pytest.mark.parametrize("files", [{"labs": LABS, "doses": DOSES}, {"wide": WIDE}], ids=["long", "wide"])
def test_a_drafted_map_gives_the_events_of_the_clean_file(files):
    drafted(**files)
    assert convert_tables().exit_code == 0
    assert Counter(entries("out.csv")) == clean()


def test_a_unit_or_a_status_that_the_draft_cannot_know_must_be_filled_in():
    path = drafted(wide="MRN,Time,Magnesium\n1,2026-03-11 06:00,2.0\n", doses=DOSES.replace("Given\n", "Bolus\n"))
    with pytest.raises(InputError, match=r"(?s)table 1, words.status.Bolus: Replace.*table 2, wide.Magnesium.unit"):
        convert_tables()
    path.write_text(path.read_text().replace('unit = "?"', 'unit = "mg/dL"').replace('"?"', '"ignore"'))
    assert "1 × rows left out, since the map ignores their status" in convert_tables().stderr
    assert [(event.value, event.unit) for *_, event in entries("out.csv")] == [(2.0, "mg/dL")]


def test_held_doses_frequencies_and_stays_are_read():
    orders = (
        "MRN,Start,Drug,Dose,Frequency\n1,2026-03-11 06:00,furosemide,40 mg,BID\n1,2026-03-11 06:00,furosemide,1 mg,Z\n"
    )
    stays = "MRN,Admit Time,Discharge Time,Sex\n1,2026-03-11 05:00,2026-03-14 12:00,F\n"
    drafted(doses=DOSES.replace("Given\n", "Held\n"), orders=orders, stays=stays)
    done = convert_tables()
    assert (done.exit_code, "line 3, column Frequency: 'Z' is not a known frequency" in done.stderr) == (1, True)
    held, order, admit, discharge, sex = (event for *_, event in entries("out.csv"))
    assert (held.status, order.every_hours, sex.facts.sex) == ("not_given", 12, "female")
    assert (admit.type, discharge.at - admit.at) == ("admit", timedelta(days=3, hours=7))


def test_ids_that_an_export_has_changed_are_mended_or_named():
    drafted(
        a=LABS.replace("\n1,", "\n001,"),
        b=DOSES.replace("\n1,", "\n1.0,") + DOSES.splitlines()[1].replace("1", "NULL", 1),
    )
    done = convert_tables()
    assert {patient for patient, *_ in entries("out.csv")} == {"001", "1"}
    assert "b.csv: only 0 of its 1 patients" in done.stderr
    assert "line 3, column MRN: 'NULL' is not an id" in done.stderr


def test_a_map_settles_day_and_month():
    path = drafted(labs="MRN,Collected,Test,Result\n1,11/03/2026 06:00,potassium,4.5 mmol/L\n")
    with pytest.raises(InputError, match="No event could be read"):
        convert_tables()
    assert not list(Path().glob("*out.csv"))
    path.write_text(path.read_text().replace("[table.columns]", 'dates = "day_first"\n[table.columns]'))
    convert_tables()
    assert entries("out.csv")[0][2].collected_at == AT


@pytest.mark.parametrize(("choice", "code", "total"), [("add", 0, 50), ("once", 0, 25), ("ask", 1, 25)])
def test_two_equal_dose_rows_are_added_unless_the_user_says_otherwise(choice, code, total):
    drafted(doses=DOSES + DOSES.splitlines()[1])
    assert convert_tables("--repeated-doses", choice).exit_code == code
    assert sum(dose.dose for dose in current_events(event for *_, event in entries("out.csv"))) == total


def test_import_asks_about_two_equal_dose_rows():
    Path("e.csv").write_text(CLEAN + CLEAN.splitlines()[-1])
    asked = run("import", "e.csv")
    assert (asked.exit_code, "--repeated-doses add" in asked.stderr) == (1, True)
    assert "1 events stored, 4 unchanged" in run("import", "e.csv", "--repeated-doses", "add").stdout
    assert "0 events stored, 5 unchanged" in run("import", "e.csv", "--repeated-doses", "add").stdout


def test_many_bad_rows_are_counted_by_cause_and_all_written_to_a_file():
    bad = [f"1,2026-03-11 06:00,potassium,{20.5 + n},mmol/L" for n in range(300)]
    bad += [f"1,day {n},potassium,4,mmol/L" for n in range(50)]
    drafted(labs=LABS + "\n".join(bad))
    done = convert_tables()
    assert re.findall(r"(\d+) × .*column (\w+)", done.stderr) == [("300", "Result"), ("50", "Collected")]
    listed = Table(Path(re.search(r"Every one is in (\S+),", done.stderr)[1]), ["line"])
    assert [row.number("line") for row in listed] == list(range(5, 355))


def test_messages_convert_to_their_standing_events_and_leave_no_database():
    Path("in/a.ndjson").write_text(json.dumps(observation(0, 5.2)))
    Path("in/a.hl7").write_text(oru(0, obx("5.2")))
    for source_format in ("fhir", "hl7v2"):
        assert run("convert", "in", "--from", source_format, "--out", "out.csv").exit_code == 0
        assert [event.value for *_, event in entries("out.csv") if event.kind == "lab"] == [5.2]
    assert sorted(path.name for path in Path().iterdir()) == ["in", "out.csv"]


def test_a_death_on_a_shifted_date_is_converted():
    died = {"resourceType": "Patient", "id": "p1", "deceasedDateTime": "2180-09-09T10:00:00Z"}
    Path("in/a.ndjson").write_text(json.dumps(died))
    assert run("convert", "in", "--from", "fhir", "--out", "out.csv").exit_code == 0
    assert [event.facts.deceased_at.year for *_, event in entries("out.csv") if event.facts.deceased_at] == [2180]


def by_minute_of_stay(path, stays, kind, *names):
    """Amounts by stay, name and minutes since admission, since the reference files have other dates."""
    with (gzip.open if str(path).endswith(".gz") else open)(path, "rt") as file:
        rows = [row for row in csv.DictReader(file) if stays is None or row["encounter_id"] in stays]
    admitted = {row["encounter_id"]: datetime.fromisoformat(row["time"]) for row in rows if row["kind"] == "admit"}
    amounts = Counter()
    for row in rows:
        if row["kind"] == kind and row["code"] in names:
            minutes = round((datetime.fromisoformat(row["time"]) - admitted[row["encounter_id"]]).total_seconds() / 60)
            amounts[row["encounter_id"], row["code"], minutes] += round(float(row["value"] or 0), 1)
    return amounts


def test_mimic_iv_agrees_with_the_cohort(shared):
    assert run("convert", shared / "data/raw/mimic-iv", "--from", "mimic-iv", "--out", "out.csv").exit_code == 0
    cohort = shared / "data/cohort/events.csv"
    stays = {stay for _, stay, _ in entries("out.csv")} & set(re.findall(r",(mimic4-\d+),", cohort.read_text()))
    oral = ("spironolactone", "furosemide", "torsemide", "lisinopril", "captopril", "hydrochlorothiazide", "irbesartan")
    for what, count in [(("lab", "potassium", "potassium_blood_gas"), 680), (("administration", *oral), 223)]:
        ours = by_minute_of_stay("out.csv", stays, *what)
        assert (len(ours), ours) == (count, by_minute_of_stay(cohort, stays, *what))
    ours, theirs = (by_minute_of_stay(f, stays, "administration", "potassium_chloride") for f in ("out.csv", cohort))
    assert ours.total() == pytest.approx(theirs.total(), rel=0.02)


def test_mimic_iv_as_a_spreadsheet_saves_it_gives_the_same_events(shared):
    def cell(text):
        if date := re.fullmatch(r"(\d{4})-(\d\d)-(\d\d)(.*)", text):
            return f"{date[3]}.{date[2]}.{date[1]}{date[4]}"
        return text.replace(".", ",") if re.fullmatch(r"\d+\.\d+", text) else text

    for table in (shared / "data/raw/mimic-iv").rglob("*.gz"):
        with gzip.open(table, "rt") as old, Path("in", table.stem).open("w", encoding="utf-8-sig", newline="") as new:
            rows = csv.reader(old)
            kept = (row for row in rows if table.stem[0] == "d" or {"subject_id", "10005866"} & set(row))
            csv.writer(new, delimiter=";").writerows(map(cell, row) for row in kept)
    run("convert", "in", "--from", "mimic-iv", "--out", "saved.csv")
    run("convert", shared / "data/raw/mimic-iv", "--from", "mimic-iv", "--out", "out.csv")
    assert entries("saved.csv") == [entry for entry in entries("out.csv") if entry[0] == "mimic4-10005866"]
    Path("in/emar.csv").unlink()
    with pytest.raises(InputError, match="tables are missing: emar"):
        run("convert", "in", "--from", "mimic-iv", "--out", "saved.csv")


@pytest.mark.parametrize("year", ["2012", "2019"])
def test_the_challenges_agree_with_the_reference_files(shared, year):
    run("convert", shared / f"data/raw/physionet-{year}", "--from", f"physionet-{year}", "--out", "out.csv")
    stays, what = {stay for _, stay, _ in entries("out.csv")}, ("lab", "potassium", "creatinine", "magnesium")
    theirs = by_minute_of_stay(shared / f"data/icu/boston-{year}.csv.gz", stays, *what)
    assert len(theirs) > 20
    assert by_minute_of_stay("out.csv", {stay for stay, *_ in theirs}, *what) == theirs


@pytest.mark.parametrize("born", ["3/2/1951", "2 Mar 1951", "1951/03/02", "1951-03-02 00:00:00.000"])
def test_a_birth_date_is_read_as_other_dates_are(born):
    drafted(people=f"MRN,DOB\n1,{born}\n2,12/25/1960\n")
    assert convert_tables().exit_code == 0
    assert str(entries("out.csv")[0][-1].facts.birth_date) == "1951-03-02"


@pytest.mark.parametrize(("mark", "doses"), [(",", [1250, 1.5, 750]), (".", [1.25, 1500, 750])])
def test_the_map_settles_the_mark_of_thousands(mark, doses):
    rows = "".join(f"1;2026-03-11 06:00;vancomycin;{dose};mg\n" for dose in ("1,250", "1.500", "750"))
    path = drafted(doses="MRN;Administered Time;Drug;Dose;Unit\n" + rows)
    assert "could be 1250 or 1.25" in convert_tables().stderr
    path.write_text(path.read_text().replace("[[table]]", f'[[table]]\nthousands = "{mark}"'))
    convert_tables()
    assert [event.dose for *_, event in entries("out.csv")] == doses


@pytest.mark.parametrize(("before", "end", "after"), [("", "\r", ""), ("", "\r\n", ""), ("\x0b", "\r", "\x1c\r")])
def test_a_log_of_messages_is_not_limited_to_the_size_of_one(monkeypatch, before, end, after):
    monkeypatch.setattr("wardcast.ingest.message_files.LARGEST_DOCUMENT_BYTES", 400)
    report = (
        "MSH|^~\\&|LAB|H|W|H|202603110600||ORU^R01|{n}|P|2.5\nPID|1||p{patient}\n"
        "OBR|1||F{n}|K|||2026031{n}0600\nOBX|1|NM|2823-3^Potassium^LN||4.{n}|mmol/L|||||F\n"
    )
    log = "".join(before + report.format(n=n, patient=n % 2).replace("\n", end) + after for n in range(6))
    Path("in/feed.hl7").write_bytes(log.encode())
    assert run("convert", "in", "--from", "hl7v2", "--out", "out.csv").exit_code == 0
    read = [(patient, event.value) for patient, _, event in entries("out.csv") if event.kind == "lab"]
    assert sorted(read) == sorted((f"p{n % 2}", float(f"4.{n}")) for n in range(6))


def events():
    return [event for *_, event in entries("out.csv")]


def test_a_german_thousand_is_a_fault_also_beside_its_unit():
    drafted(doses="MRN;Given at;Drug;Dose\n1;14.03.2026 08:00;vancomycin;1.000 mg\n1;14.03.2026 20:00;KCl;20 mmol\n")
    assert "line 2, column Dose: '1.000' could be 1000 or 1" in convert_tables().stderr


def test_orders_with_no_frequency_are_counted():
    cells = ("NULL,N", ",N", "once,N", "daily,N", ",Y")
    rows = "".join(f"1,2026-03-11 0{hour}:00,ramipril,5 mg,{each}\n" for hour, each in enumerate(cells))
    drafted(orders="MRN,Start,Drug,Dose,Frequency,PRN\n" + rows)
    done = convert_tables()
    assert (done.exit_code, "2 × orders with no frequency" in done.stderr) == (0, True)


def test_a_wide_rows_hemolysis_and_status_are_about_its_results_alone():
    header = "MRN,Collected,K,Haemolysed,Result Status,Age (years),Sex,Admitted\n"
    drafted(wide=header + "1,2026-03-11 06:00,6.4,Y,Preliminary,70,F,2026-03-10 06:00\n")
    assert convert_tables().exit_code == 0
    result, *others = events()
    assert (result.hemolyzed, result.status, len(others)) == (True, "preliminary", 3)


def test_the_draft_joins_each_date_to_its_time_though_one_is_odd():
    header = "MRN,Collection Date,Collection Time,Result Date,Result Time,Test,Result,Units\n"
    rows = (f"1,14/03/2026,{clock},15/03/2026,10:00,K,4.4,mmol/L\n" for clock in ("08:00", "late"))
    drafted(labs=header + "".join(rows))
    convert_tables()
    assert [(each.collected_at.hour, each.reported_at.day) for each in events()] == [(8, 15)]


@pytest.mark.parametrize(
    ("columns", "cells"), [("Status,MAR Action", "Active,Held"), ("Outcome", "Refused"), ("Status,Note", ",Omitted")]
)
def test_the_draft_finds_the_column_that_says_a_dose_was_not_given(columns, cells):
    drafted(doses=f"MRN,Admin Time,Drug,Dose,{columns}\n1,2026-03-11 06:00,ramipril,5 mg,{cells}\n")
    convert_tables()
    assert [each.status for each in events()] == ["not_given"]


@pytest.mark.parametrize(
    ("columns", "cells"),
    [("Status,Outcome", "Held,Refused"), ("Given", "N"), ("MAR Action,Order Status", "Given,Cancelled")],
)
def test_the_draft_asks_where_it_cannot_tell_whether_a_dose_was_given(columns, cells):
    drafted(doses=f"MRN,Admin Time,Drug,Dose,{columns}\n1,2026-03-11 06:00,ramipril,5 mg,{cells}\n")
    with pytest.raises(InputError, match=r"status.*: Replace"):
        convert_tables()


def test_a_joined_time_may_be_compact_or_missing():
    header = "MRN,Collection Date,Collection Time,Result Date,Result Time,Test,Result,Units\n"
    rows = "1,14/03/2026,0800,NULL,NULL,K,4.4,mmol/L\n1,14/03/2026,930,14/03/2026,1100,K,4.5,mmol/L\n"
    drafted(labs=header + rows)
    assert convert_tables().exit_code == 0
    assert [each.collected_at.time() for each in events()] == [time(8), time(9, 30)]


def test_a_result_of_urine_is_left_out():
    rows = "1,2026-03-11 06:00,K,4.4,mmol/L,Serum\n1,2026-03-11 07:00,K,7,mmol/L,Urine (spot)\n"
    drafted(labs="MRN,Collected,Test,Result,Units,Specimen\n" + rows)
    assert "1 × results left out, since their specimen" in convert_tables().stderr
    assert [each.value for each in events()] == [4.4]


def test_the_commonest_unknown_names_are_listed():
    drafted(labs=LABS.replace("potassium", "KALI").replace("creatinine", "KREA"), doses=DOSES)
    notes = convert_tables().stderr
    assert "no model will read: 'KALI' (2), 'KREA' (1)." in notes
    assert "Drugs that" not in notes

import csv
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from wardcast.errors import InputError
from wardcast.ingest.tables.delimited import RowError, Table, write_table
from wardcast.ingest.tables.sources import MAX_LINE_CHARS
from wardcast.ingest.tables.values import parse_number, parse_time


@pytest.fixture
def table(tmp_path):
    def make(content, **options):
        path = tmp_path / "table.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return Table(path, ["patient_id", "value"], ["reported_at", "end"], **options)

    return make


def values(table):
    found = []
    for row in table:
        try:
            found.append((row.text("patient_id"), row.number("value")))
        except RowError as error:
            found.append(error.line)
    return found


@pytest.mark.parametrize(
    "content",
    [
        "patient_id,value\na,4.2\nb,5\n",
        "\ufeffPatient ID ;VALUE\r\na;4,2\r\n;\r\nb;5",
        "sep=|\npatient_id|value\ra|04.20\rb|5e0\r",
        "Ward export, March\n\nvalue\tPatientId\n4.2\ta\n  \n５\tb\n",  # noqa: RUF001
        'patient_id, value,\n"a", "4,2",\npatient_id,value,\nb,5,,\n',
        'patient_id,value,note\na,4.2,"two\nlines"\nb,5\n',
        ",patient_id,value\n0,a,4.2\n1,b,5\n",
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(table, content):
    assert values(table(content)) == [("a", 4.2), ("b", 5)]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ("a,4.2\n", "no header"),
        ("patient_id,valeu\n", "lacks value"),
        ("patient_id,value,Value\n", "twice"),
        ("patient_id,value,reportd_at\n", "Rename it to reported_at"),
        ("patient_id,value,EndTime\n", "Rename it to end"),
        ("a,4.2,2026-01-01 10:00\npatient_id,value,end\n", "line 1: this looks like data"),
        ("patient_id,value\nµ,1\n".encode("cp1252"), "not UTF-8"),
        ("patient_id,value\n".encode("utf-16"), "not UTF-8"),
        pytest.param("patient_id,value\n" + "x" * (MAX_LINE_CHARS + 1), "line 2: a line may have", id="long"),
    ],
)
def test_a_file_that_cannot_be_read_names_the_cause(table, content, cause):
    with pytest.raises(InputError, match=cause):
        list(table(content))


def test_other_columns_are_listed_as_ignored_or_kept_on_request(table):
    content = "patient_id,value,Bed\na,1,7\n"
    assert table(content).ignored == ["Bed"]
    assert [row.number("Bed") for row in table(content, keep_others=True)] == [7]


@pytest.mark.parametrize("bad", ['"b,5', "b,4,2,", "b,5,,x", "b,n/a", "b,NaN", "b,1e999", "b,1_0", "b,10³"])
def test_a_bad_row_spoils_only_its_own_line(table, bad):
    assert values(table(f'patient_id,value,end\na,1\n{bad}\n"c",2\n')) == [("a", 1), 3, ("c", 2)]


@pytest.mark.parametrize(
    ("text", "read"),
    [
        ("patient_id;value\na;1.250\nb;750\n", [2, ("b", 750)]),
        ("patient_id\tvalue\tend\na\t1.250\t03.03.2026 08:00\n", [2]),
        ("patient_id|value|weight\na|1.250|70,5\n", [2]),
        ("patient_id;value\na;1.250\nb;0.125\n", [("a", 1.25), ("b", 0.125)]),
        ("patient_id,value,end\na,1.250,03.03.2026 08:00\n", [("a", 1.25)]),
        ("patient_id\tvalue\na\t1.250\n", [("a", 1.25)]),
    ],
)
def test_a_point_is_in_doubt_where_the_file_may_group_thousands_by_it(table, text, read):
    assert values(table(text)) == read


def test_three_digits_after_a_mark_are_read_only_if_the_column_settles_them(table):
    assert values(table("patient_id;value\na;1,250\nb;4,2\n")) == [("a", 1.25), ("b", 4.2)]
    assert values(table("patient_id;value\na;1.250\nb;4.2\n")) == [("a", 1.25), ("b", 4.2)]
    assert values(table("patient_id;value\na;5.000\nb;4,2\n")) == [2, ("b", 4.2)]
    assert values(table("patient_id;value\na;5,000\n")) == [2]
    assert [parse_number(text) for text in ("1,250.5", "1.250,5", "1 250", "0,125")] == [1250.5, 1250.5, 1250, 0.125]


@pytest.mark.parametrize(("other", "month"), [("25/02/2026", 2), ("02/25/2026", 3)])
def test_another_date_in_the_file_settles_the_order_of_day_and_month(table, other, month):
    first, _ = table(f"patient_id,value,end\na,1,03/02/2026 10:00\nb,1,{other} 10:00\n")
    assert first.time("end").month == month


@pytest.mark.parametrize(
    "text",
    [
        "2026-03-02T18:10:00Z",
        "2026-03-02 19:10+0100",
        "2026/3/2 6:10 PM UTC",
        "02.03.2026 13:10:00 -05",
        "Mon, 2 Mar 2026 18:10:00 GMT",
        "March 2nd, 2026, 6:10 pm Z",
        "02MAR2026:18:10:00Z",
        "20260302191000+0100",
    ],
)
def test_unambiguous_spellings_of_a_time_agree(text):
    assert parse_time(text) == datetime(2026, 3, 2, 18, 10, tzinfo=UTC)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("03/02/2026 10:00", "day first or month first"),
        ("3/2/26 10:00", "two-digit year"),
        ("2026-03-02", "no time of day"),
        ("2026-03-02+01:00", "not a date and time"),
        ("46083.25", "spreadsheet"),
        ("2026-03-02 10:00 CST", "zone by letters"),
        ("2026-02-30T10:00:00Z", "not a real time"),
    ],
)
def test_a_doubtful_time_names_the_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        parse_time(text)


@given(st.floats(allow_nan=False, allow_infinity=False))
def test_a_number_that_python_wrote_reads_back(number):
    assert parse_number(repr(number)) == number


def test_written_text_never_becomes_a_formula(tmp_path):
    path = tmp_path / "out.csv"
    write_table(path, ["a"], [["=1+1", " @x", "-2+3", "+A1", "-12", -1.5, datetime(2026, 1, 1, tzinfo=UTC), None]])
    with path.open(newline="") as file:
        _, row = csv.reader(file)
    assert row == ["'=1+1", "' @x", "'-2+3", "'+A1", "-12", "-1.5", "2026-01-01T00:00:00+00:00", ""]

import csv
import stat

import pytest
from typer.testing import CliRunner

from tests.builders import at, encounter, given, lab, order, patient
from tests.sites import Site
from wardcast.cli import app
from wardcast.errors import InputError
from wardcast.record.events import Hold

EVENTS = [
    patient(age_years=70, sex="female", conditions=["heart failure"]),
    order(-500, 25, id="O1", holds=(Hold(start=at(10), end=at(40)),)),
    *(lab(hours, 4.0 + hours / 200, id=f"k{hours}") for hours in (-100, -2, 6, 30, 54, 78)),
    lab(6, 1.4, "creatinine"),
    given(31, 20, "potassium_chloride", unit="mEq", route="iv", end=at(33)),
    *(encounter(hours, kind) for hours, kind in [(0, "admit"), (35, "discharge"), (50, "admit")]),
]


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


def rows_of(path):
    return list(csv.DictReader(path.read_text(encoding="utf-8-sig").splitlines()))


@pytest.fixture
def ward(tmp_path, monkeypatch):
    url = f"sqlite:///{tmp_path}/ward.db"
    monkeypatch.setenv("WARDCAST_DATABASE_URL", url)
    site = Site(url, hours=80)
    site.send("p1", *EVENTS)
    site.send("p1", lab(78, 5.2, id="k78", status="corrected"), lab(30, 4.15, id="k30", status="withdrawn"))
    yield site
    site.close()


def test_it_holds_what_stands_by_stay_and_is_private_and_audited(ward, tmp_path):
    out = tmp_path / "events.csv"
    assert "of 1 patients" in run("export", "--out", out)
    results = [(row["encounter_id"].split("p1 ")[1], row["value"]) for row in rows_of(out) if row["id"][:1] == "k"]
    assert results == [
        ("outside 0", "3.5"),
        ("stay 1", "3.99"),
        ("stay 1", "4.03"),
        ("stay 2", "4.27"),
        ("stay 2", "5.2"),
    ]
    assert stat.S_IMODE(out.stat().st_mode) == 0o600
    assert [entry["patient_id"] for entry in ward.get("/v1/audit", action="events.export")["items"]] == ["p1"]


def test_imported_elsewhere_it_gives_the_same_forecast(ward, tmp_path, monkeypatch):
    run("export", "--out", tmp_path / "events.csv.gz")
    monkeypatch.setenv("WARDCAST_DATABASE_URL", url := f"sqlite:///{tmp_path}/copy.db")
    run("import", tmp_path / "events.csv.gz")
    copy = Site(url, hours=80)
    assert copy.forecast("p1")["trajectory"] == ward.forecast("p1")["trajectory"] != []
    copy.close()


def test_a_backtest_reads_it_beside_another_file(ward, tmp_path):
    exported, other, predictions = (tmp_path / name for name in ("events.csv.gz", "other.csv", "predictions.csv"))
    run("export", "--out", exported)
    rows = [f"p2,{at(hours).isoformat()},lab,K,4.4,mmol/L" for hours in (6, 30)]
    other.write_text("\n".join(["patient_id,time,kind,code,value,unit", *rows]))
    run("backtest", exported, other, "--predictions", predictions, "--workers", 1)
    assert [row["observed"] for row in rows_of(predictions)] == ["4.03", "5.2", "4.4"]


def test_it_never_overwrites_the_database(ward, tmp_path):
    with pytest.raises(InputError, match="already an input"):
        run("export", "--out", tmp_path / "ward.db")


def test_a_stay_that_ends_as_the_next_begins_keeps_its_discharge(ward, tmp_path):
    ward.send("p1", encounter(60, "discharge"), encounter(60, "admit"))
    run("export", "--out", out := tmp_path / "events.csv")
    moves = {row["kind"]: row["encounter_id"] for row in rows_of(out) if row["time"] == at(60).isoformat()}
    assert moves == {"discharge": "p1 stay 2", "admit": "p1 stay 3"}


def test_ids_that_look_like_formulas_are_imported_as_they_were(ward, tmp_path, monkeypatch):
    ids = ["=1+1", "'=1+1", "@a", "-a", "+a", "'a"]
    for name in ids:
        ward.send(name, lab(70, 4.4, id=name))
    run("export", "--out", out := tmp_path / "events.csv")
    assert not [cell for row in rows_of(out) for cell in row.values() if cell.startswith(("=", "@", "-", "+"))]
    monkeypatch.setenv("WARDCAST_DATABASE_URL", f"sqlite:///{tmp_path}/copy.db")
    run("import", out)
    run("export", "--out", again := tmp_path / "again.csv")
    assert sorted(map(str, rows_of(again))) == sorted(map(str, rows_of(out)))
    assert len({row["patient_id"] for row in rows_of(out)}) == len(ids) + 1

import re
from zoneinfo import ZoneInfo

from tests.builders import lab
from tests.web.visitors import Visitor, field, inpatient, refusal, stored, words

RESULT = {"test": "potassium mmol/L", "value": "4.8", "date": "2026-03-02", "time": "00:20"}
ORDER = {"drug": "Aldactone", "dose": "12.5", "unit": "mg", "every_hours": "24", "date": "2026-03-02", "time": "01:00"}


def test_an_alert_that_worsened_after_the_page_was_drawn_cannot_be_answered_from_it(sqlite_site, visitor):
    sqlite_site.send("p1", *inpatient(5.7))
    path = f"/patients/p1/alerts/{sqlite_site.alerts('hyperkalemia_measured')[0]['id']}"
    seen = field(visitor.get("/patients/p1"), "sequence")
    assert "needs its reason" in visitor.submit(path, response="overridden", sequence=seen).text
    sqlite_site.send("p1", lab(0.4, 6.5))
    refused = visitor.submit(path, response="acknowledged", sequence=seen)
    assert (refused.status_code, sqlite_site.alerts("hyperkalemia_measured")[0]["state"]) == (409, "open")
    assert "has worsened since you read it" in refused.text
    visitor.submit(path, response="acknowledged", sequence=field(refused, "sequence"))
    assert sqlite_site.alerts("hyperkalemia_measured")[0]["state"] == "acknowledged"


def test_a_result_is_entered_on_the_sites_clock_and_can_be_withdrawn_and_entered_again(sqlite_site, visitor):
    sqlite_site.set(timezone=ZoneInfo("Asia/Tokyo"))
    sqlite_site.send("p1", *inpatient(4.2))
    typed = {"test": "potassium mEq/L", "value": ">6,5", "date": "2026-03-02", "time": "09:20", "hemolyzed": "on"}
    for _ in range(2):
        saved = visitor.submit("/patients/p1/results", **typed)
    assert "Last result >6.5 mmol/L 2 Mar 09:20, 10 min ago hemolysed" in words(saved.text)
    assert "Times are in Asia/Tokyo" in saved.text
    assert len(stored(sqlite_site, "lab")) == 3
    withdrawn = visitor.submit("/patients/p1/withdrawals", kind="lab", event=field(saved, "event"))
    assert "Last result 4.2" in words(withdrawn.text)
    sqlite_site.hours = 0.6
    assert "Last result >6.5" in words(visitor.submit("/patients/p1/results", **typed).text)


def test_a_wrong_result_is_refused_with_its_cause_and_kept_as_typed(sqlite_site, visitor):
    sqlite_site.send("p1", *inpatient(4.2))
    for wrong, cause in [
        ({"value": "48"}, "outside what is possible"),
        ({"value": "4.8x"}, "as a number"),
        ({"time": "01:00"}, "in the future"),
        ({"time": ""}, "a date and a time"),
        ({"value": "4,2", "time": "00:05"}, "on record already"),
    ]:
        refused = visitor.submit("/patients/p1/results", **RESULT | wrong)
        assert (refused.status_code, len(stored(sqlite_site, "lab"))) == (422, 2), wrong
        assert cause in refusal(refused)
        assert all(f'value="{text}"' in refused.text for text in (RESULT | wrong).values())


def test_an_order_for_a_running_drug_must_say_whether_it_replaces_or_adds(sqlite_site, visitor):
    sqlite_site.send("p1", *inpatient(4.2))
    assert "replaces it or adds to it" in visitor.submit("/patients/p1/orders", **ORDER).text
    assert "close to" in visitor.submit("/patients/p1/orders", **ORDER | {"drug": "spironolactne"}).text
    assert "does not model that drug" in visitor.submit("/patients/p1/orders", **ORDER | {"drug": "senna"}).text
    for _ in range(2):
        assert visitor.submit("/patients/p1/orders", **ORDER, replaces="O1").status_code == 200
    assert {dose["amount"] for dose in sqlite_site.forecast("p1")["inputs"]["doses"]} == {12.5}
    assert len(stored(sqlite_site, "order")) == 3


def test_a_single_dose_that_is_entered_again_minutes_later_must_say_that_it_adds(sqlite_site, visitor):
    sqlite_site.send("p1", *inpatient(3.2))
    once = ORDER | {"drug": "potassium chloride", "dose": "40", "unit": "mmol", "every_hours": ""}
    assert "Potassium chloride 40 mmol oral once, at 2 Mar 01:00" in words(
        visitor.submit("/patients/p1/orders", **once).text
    )
    assert "adds to it" in refusal(visitor.submit("/patients/p1/orders", **once | {"time": "01:02"}))
    assert len(stored(sqlite_site, "order")) == 2
    visitor.submit("/patients/p1/orders", **once | {"time": "01:02"}, replaces="+")
    visitor.submit("/patients/p1/orders", **once | {"time": "07:00"})
    assert len(stored(sqlite_site, "order")) == 4


def test_a_drug_is_stopped_by_replacing_its_order_with_no_dose(sqlite_site):
    sqlite_site.send("p1", *inpatient(4.2), hours=2)
    visitor = Visitor(sqlite_site)
    assert "Halve spironolactone" in visitor.get("/patients/p1").text
    stopped = visitor.submit("/patients/p1/orders", **ORDER | {"dose": "0", "time": "02:00"}, replaces="O1")
    assert (stopped.status_code, "Halve spironolactone" in stopped.text) == (200, False)
    assert not [dose for dose in sqlite_site.forecast("p1")["inputs"]["doses"] if dose["status"] == "planned"]


def test_a_sample_is_given_no_time_that_nobody_typed(sqlite_site, visitor):
    sqlite_site.send("p1", *inpatient(4.2))
    assert re.search(r'id="result-time"[^>]* required value=""', visitor.get("/patients/p1").text)


def test_a_time_in_the_repeated_hour_asks_which_and_one_in_the_skipped_hour_is_refused(sqlite_site):
    sqlite_site.set(timezone=ZoneInfo("Europe/Berlin"))
    sqlite_site.send("p1", *inpatient(4.2), hours=24 * 238)
    visitor, repeated = Visitor(sqlite_site), RESULT | {"date": "2026-10-25", "time": "02:30"}
    asked = visitor.submit("/patients/p1/results", **repeated)
    assert "02:30 comes twice" in refusal(asked)
    assert 'name="fold"' in asked.text
    for fold, zone in [("0", "CEST"), ("1", "CET")]:
        saved = visitor.submit("/patients/p1/results", **repeated, fold=fold)
        assert f"Last entered: Potassium 4.8 mmol/L, collected 25 Oct 02:30 {zone}" in words(saved.text)
    times = [each["collected_at"] for each in stored(sqlite_site, "lab")[2:]]
    assert times == ["2026-10-25T02:30:00+02:00", "2026-10-25T02:30:00+01:00"]
    assert "There is no 02:30" in refusal(visitor.submit("/patients/p1/results", **repeated | {"date": "2026-03-29"}))


def test_an_alert_is_answered_only_from_its_own_patients_page(sqlite_site, visitor):
    sqlite_site.send("p1", *inpatient(4.2))
    sqlite_site.send("p2", *inpatient(6.5))
    [alert] = sqlite_site.alerts("hyperkalemia_measured")
    assert visitor.submit(f"/patients/p1/alerts/{alert['id']}", response="acknowledged").status_code == 404
    assert sqlite_site.alerts("hyperkalemia_measured") == [alert]


def test_a_page_opened_by_a_merged_id_refreshes_as_the_patient_that_its_forms_post_to(sqlite_site, visitor):
    sqlite_site.send("p1", *inpatient(4.2))
    sqlite_site.send("old", *inpatient(4.4))
    sqlite_site.api.post("/v1/patients/old/merge", json={"into": "p1"}).raise_for_status()
    shown = visitor.get("/patients/old").text
    assert set(re.findall(r'(?:data-live|action)="/patients/(\w+)', shown)) == {"p1"}
    assert "also known as old" in shown


def test_an_alert_is_closed_with_a_reason_from_its_own_patients_page(sqlite_site, visitor):
    sqlite_site.send("p1", *inpatient(6.5))
    sqlite_site.send("p2", *inpatient(4.2))
    path = f"alerts/{sqlite_site.alerts('hyperkalemia_measured')[0]['id']}/close"
    assert path in visitor.get("/patients/p1").text
    assert "needs its reason" in refusal(visitor.submit(f"/patients/p1/{path}"))
    assert visitor.submit(f"/patients/p2/{path}", reason="Wrong page").status_code == 404
    assert "The alert is closed" in visitor.submit(f"/patients/p1/{path}", reason="4.4 at the clinic").text
    last = sqlite_site.alerts("hyperkalemia_measured")[0]["history"][-1]
    assert (last["change"], last["actor"], last["reason"]) == ("closed", "write visitor", "4.4 at the clinic")

"""The plan on the pages. `p1` has a potassium of 3.1 at 00:00 and takes no drug, and it is 00:30."""

import re
from typing import get_args

import pytest

from tests.web.visitors import inpatient, refusal, stored, words
from wardcast.monitors.engine.actions import Done
from wardcast.web.routes import opportunities, patient

COURSE = {"drug": "potassium chloride", "dose": "20", "every_hours": "4", "doses": "3"}


@pytest.fixture
def site(sqlite_site, visitor):
    sqlite_site.send("p1", *inpatient(3.1)[:-1])
    return sqlite_site


def planned_doses(site):
    doses = site.forecast("p1", horizon_hours=48)["inputs"]["doses"]
    return [dose["amount"] for dose in doses if dose["status"] == "planned"]


def test_the_page_leads_with_the_plan_and_its_forecast_at_any_horizon(site, visitor):
    plan = site.get("/v1/patients/p1/plan")
    ends = [forecast["trajectory"][-1]["median"] for forecast in (site.forecast("p1"), plan["forecast"])]
    for query in ({}, {"hours": 72}, {"monitor": "kidney"}):
        lead = visitor.read("/patients/p1", **query).partition("Unanswered")[0]
        places = [lead.index(action["text"]) for action in plan["actions"]]
        assert places == sorted(places)
        assert all(action["reason"] in lead and action["source"] in lead for action in plan["actions"])
        assert all(remark in lead for remark in plan["remarks"])
        assert re.search(rf"With the plan Potassium 90% interval {ends[0]:.1f} \S+ to \S+ {ends[1]:.1f}", lead)
        assert ("With the plan, if" in visitor.read("/patients/p1", **query)) == ("monitor" not in query)
    assert plan["actions"][0]["action"] == "give"
    assert plan["actions"][0]["text"] in visitor.rows()["p1"]


def test_the_plans_course_can_be_entered_and_stays_short_when_its_dose_changes(site, visitor):
    assert visitor.submit("/patients/p1/orders", **COURSE).status_code == 200
    assert planned_doses(site) == [20] * 3
    assert "Give potassium" not in visitor.rows()["p1"]
    site.hours = 0.75
    running = re.search(r'<option value="(\w+)" data-drug', visitor.get("/patients/p1").text)[1]
    assert visitor.submit("/patients/p1/orders", drug=COURSE["drug"], dose="10", replaces=running).status_code == 200
    assert planned_doses(site) == [10, 10]


def test_a_course_or_an_infusion_that_makes_no_sense_is_refused(site, visitor):
    for typed, cause in [
        ({"doses": "2,5"}, "whole number"),
        ({"doses": "0"}, "whole number"),
        ({"every_hours": ""}, "hours between them"),
        ({"drug": "spironolactnoe", "unit": "mg"}, "spironolactone"),
        ({"over_hours": "2"}, "by vein"),
        ({"drug": "magnesium sulfate", "dose": "2"}, "unusual dose"),
    ]:
        assert cause in refusal(visitor.submit("/patients/p1/orders", **COURSE | typed))
    assert stored(site, "order") == []
    infused = visitor.submit("/patients/p1/orders", **COURSE, route="iv", over_hours="2")
    assert "iv over 2 h every 4 h" in words(infused.text)
    assert planned_doses(site) == [20] * 3


def test_an_answer_says_what_was_done_and_the_report_counts_it(site, visitor):
    [alert] = site.alerts(patient_id="p1")
    offered = re.search(r'(?s)<select name="action">.*?</select>', visitor.get("/patients/p1").text)[0]
    assert set(re.findall(r'value="(\w+)"', offered)) == set(get_args(Done))
    answered = visitor.submit(f"/patients/p1/alerts/{alert['id']}", action="give", sequence=alert["sequence"])
    assert "(gave a dose)" in words(answered.text)
    assert "100%" in visitor.read("/performance").partition("Led to an action")[2]


def test_a_milder_instruction_does_not_stand_beside_an_emergency(sqlite_site, visitor):
    sqlite_site.send("p1", *inpatient(6.9))
    assert "within 24 h." not in visitor.read("/patients/p1").partition("risk of potassium above 5.5")[2][:200]


def test_the_opportunities_are_listed_by_ward_and_in_pages(sqlite_site, visitor, monkeypatch):
    assert "No watched heart failure patient" in visitor.read("/opportunities")
    for name, potassium, ward in [("first", 4.2, "3B"), ("too-high", 5.6, "3B"), ("second", 4.2, "4A")]:
        sqlite_site.send(name, *inpatient(potassium, ward)[:-1])
    listed = visitor.read("/opportunities")
    assert re.search(r"Start first 3B .*Start spironolactone .* second 4A", listed)
    assert "too-high" not in listed
    assert "second" not in visitor.read("/opportunities", ward="3b")
    monkeypatch.setattr(opportunities, "PATIENTS_PER_PAGE", 1)
    following = re.search(r'href="([^"]*)">Next patients', visitor.get("/opportunities").text)[1]
    assert re.findall(r"(first|second) \d", visitor.read(following)) == ["second"]


def test_a_page_that_fails_says_what_to_do_in_words(site, visitor, monkeypatch):
    monkeypatch.setattr(patient, "patient_plot", lambda *_: 1 / 0)
    answer = visitor.get("/patients/p1")
    assert (answer.status_code, answer.headers["content-type"].partition(";")[0]) == (500, "text/html")
    assert answer.headers["x-request-id"] in answer.text

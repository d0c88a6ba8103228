from datetime import datetime

import pytest

from tests.builders import at, encounter, lab, order, patient
from wardcast.services.operations import rounds

HIGH = "hyperkalemia_measured"


def admit(site, patient_id, potassium, ward="3B", hours=0):
    facts = patient(age_years=70, sex="male")
    site.send(
        patient_id, facts, encounter(hours, ward=ward), lab(hours, 90, "egfr"), lab(hours, potassium), hours=hours
    )


def changes(site, code=HIGH):
    return [[step["change"] for step in alert["history"]] for alert in site.alerts(code)]


def results(site, *values):
    for value in values:
        site.send("p1", lab(site.hours + 4, value), hours=site.hours + 4)


def test_an_alert_opens_once_escalates_and_closes_when_its_cause_is_gone(site):
    admit(site, "p1", 5.7)
    results(site, 5.8, 5.7)
    assert changes(site) == [["opened"]]
    results(site, 6.3, 5.0)
    assert changes(site) == [["opened", "escalated", "closed"]]
    results(site, 6.0)
    assert [alert["state"] for alert in site.alerts(HIGH)] == ["closed", "open"]


def test_a_value_that_hovers_at_the_threshold_does_not_flap(site):
    admit(site, "p1", 5.6)
    results(site, 5.5, 5.6, 5.4, 5.6, 5.5)
    assert changes(site) == [["opened"]]
    assert site.alerts(HIGH)[0]["easing"]


def test_withdrawing_the_wrong_patients_result_closes_its_alerts(site):
    admit(site, "p1", 4.2)
    site.send("p1", lab(4, 6.4, id="L"), hours=5)
    site.send("p1", lab(4, 6.4, id="L", status="withdrawn"), hours=6)
    assert changes(site) == [["opened", "closed"]]
    assert site.alerts(state="open") == []


def test_an_answered_alert_stays_quiet_until_it_worsens(site):
    admit(site, "p1", 5.7)
    [alert] = site.alerts(HIGH)
    path = f"/v1/alerts/{alert['id']}"
    assert site.api.post(f"{path}/override", json={}).status_code == 422
    answered = site.api.post(f"{path}/override", json={"reason": "Repeat\nordered"}).json()
    assert (answered["history"][-1]["actor"], answered["history"][-1]["reason"]) == ("admin key", "Repeat ordered")
    results(site, 5.8)
    assert site.get(path)["state"] == "overridden"
    results(site, 6.5)
    assert (site.get(path)["state"], site.get(path)["severity"]) == ("open", "critical")
    assert site.api.post(f"{path}/acknowledge", json={"sequence": answered["sequence"]}).status_code == 409
    assert site.api.post(f"{path}/acknowledge").json()["state"] == "acknowledged"
    results(site, 5.1)
    assert site.api.post(f"{path}/acknowledge").status_code == 409


def test_the_stages_of_a_kidney_injury_share_one_alert(site):
    admit(site, "p1", 4.2)
    for hours, creatinine in [(1, 1.0), (20, 1.6), (40, 2.2), (60, 1.7)]:
        site.send("p1", lab(hours, creatinine, "creatinine"), hours=hours)
    [alert] = [alert for alert in site.alerts() if alert["monitor"] == "kidney"]
    assert [(step["change"], step["code"]) for step in alert["history"]] == [
        ("opened", "aki_stage_1"),
        ("escalated", "aki_stage_2"),
    ]


def test_a_measured_flag_brings_no_second_alert_for_its_forecast_and_closes_no_earlier_one(site):
    admit(site, "p2", 6.5)
    assert {flag["code"] for flag in site.forecast("p2")["flags"]} == {HIGH, "hyperkalemia_predicted"}
    assert [alert["code"] for alert in site.alerts()] == [HIGH]
    site.send("p1", encounter(0), lab(0, 25, "egfr"), lab(0, 5.4))
    results(site, 6.0)
    kept = [(alert["code"], alert["easing"]) for alert in site.alerts(patient_id="p1", state="open")]
    assert kept == [("hyperkalemia_predicted", False), (HIGH, False)]


def test_an_alert_that_can_no_longer_be_judged_stays_open_and_is_not_easing(site):
    site.send("p1", encounter(0), lab(0, 25, "egfr"), lab(0, 5.4))
    site.hours = 100
    rounds.run_round(site.app, at(100))
    assert [(alert["state"], alert["easing"]) for alert in site.alerts("hyperkalemia_predicted")] == [("open", False)]


def test_a_caveat_opens_no_alert_and_ranks_nobody(site):
    site.send("p1", patient(age_years=70, sex="male"), lab(0, 4.2), lab(0, 0.9, "creatinine"))
    [item] = site.get("/v1/worklist")["items"]
    assert [flag["code"] for flag in item["flags"]] == ["no_baseline"]
    assert (item["severity"], item["reason"], site.alerts()) == (None, "No flag", [])


def test_discharge_closes_a_low_but_a_high_result_reported_afterwards_opens_one(site):
    admit(site, "p1", 3.2)
    site.send("p1", encounter(10, "discharge"), hours=10)
    assert (site.alerts(state="open"), site.get("/v1/worklist")["items"]) == ([], [])
    site.send("p1", lab(9, 6.6, reported_at=at(11)), hours=11)
    assert [alert["severity"] for alert in site.alerts(HIGH, state="open")] == ["critical"]


def test_silent_mode_records_alerts_and_ending_it_sends_those_still_open(site):
    site.api.post("/v1/webhooks", json={"url": "https://alerts.example.org/in"})
    site.set(silent=True)
    admit(site, "p1", 6.5)
    assert (site.alerts(), site.get("/v1/webhooks")["items"][0]["waiting"]) == ([], 0)
    assert [alert["delivery"] for alert in site.alerts(HIGH, unsent=True)] == ["silent_mode"]
    site.set(silent=False)
    site.hours = 11
    rounds.run_round(site.app, at(11))
    assert changes(site) == [["opened", "released"]]
    assert site.get("/v1/webhooks")["items"][0]["waiting"] == len(site.alerts())


def test_a_failing_model_loses_no_write_closes_no_alert_and_does_not_read_as_calm(site, monkeypatch):
    admit(site, "p1", 6.5)
    monkeypatch.setattr(site.app.monitors["potassium"], "assess", lambda *_: 1 / 0)
    assert site.send("p1", lab(2, 6.9), hours=2).items[0].outcome == "stored"
    assert {HIGH, "cannot_assess"} <= {alert["code"] for alert in site.alerts(state="open")}
    assert site.forecast("p1")["risk"] is None


def test_the_feed_gives_each_change_once_after_its_cursor(site):
    for number in range(3):
        admit(site, f"p{number}", 6.5)
    seen, cursor = [], 0
    while (page := site.get("/v1/alerts", cursor=cursor, limit=2))["next"]:
        seen, cursor = seen + page["items"], page["next"]
    assert seen == site.alerts()
    site.api.post(f"/v1/alerts/{seen[0]['id']}/acknowledge")
    assert [(alert["id"], alert["state"]) for alert in site.alerts(cursor=cursor)] == [(seen[0]["id"], "acknowledged")]
    assert {alert["patient_id"] for alert in site.alerts(patient_id="p2")} == {"p2"}


def test_the_worklist_ranks_by_urgency_filters_by_ward_and_pages(site):
    for name, potassium in [("calm", 4.2), ("worst", 7.1), ("low", 3.3), ("critical", 6.1), ("same", 4.2)]:
        admit(site, name, potassium, ward="4A" if name == "low" else "3B")
    site.send("untested", encounter(0, ward="3B"))
    items, query = [], {}
    while query.get("cursor", "") is not None:
        page = site.get("/v1/worklist", limit=2, **query)
        items, query = items + page["items"], {"cursor": page["next"]}
    assert [item["patient_id"] for item in items] == ["worst", "critical", "low", "untested", "same", "calm"]
    assert (items[0]["severity"], items[0]["alerts"][0]["code"]) == ("critical", HIGH)
    assert (items[-2]["reason"], items[3]["reason"]) == ("No flag", "No result to assess")
    assert [item["patient_id"] for item in site.get("/v1/worklist", ward="4A")["items"]] == ["low"]


def test_performance_scores_the_forecast_made_before_the_sample_beside_the_last_value(site):
    assert site.get("/v1/performance")["mae"] is None
    admit(site, "p1", 4.6)
    expected = site.forecast("p1")["trajectory"][20]["median"]
    site.send("p1", order(21, 400), hours=21)
    site.send("p1", lab(20, 5.0, id="L"), lab(20.5, 7.0, hemolyzed=True), hours=22)
    scores = site.get("/v1/performance")
    assert (scores["results"], scores["median_lead_hours"], scores["weeks"][0]["starts"]) == (1, 20, "2026-03-02")
    assert (scores["mae"], scores["last_value_mae"]) == pytest.approx((5.0 - expected, 0.4), abs=1e-4)
    assert {burden["code"]: burden["opened"] for burden in scores["alerts"]}[HIGH] == 1
    site.send("p1", lab(20, 4.5, id="L", status="corrected"))
    assert site.get("/v1/performance")["last_value_mae"] == pytest.approx(0.1)
    site.send("p1", lab(20, 4.5, id="L", status="withdrawn"))
    assert site.get("/v1/performance")["results"] == 0


@pytest.mark.parametrize(("rebound", "state"), [(6.2, "open"), (5.6, "acknowledged")])
def test_a_critical_rebound_from_just_inside_the_threshold_escalates(sqlite_site, rebound, state):
    admit(sqlite_site, "p1", 6.3)
    path = f"/v1/alerts/{sqlite_site.alerts(HIGH)[0]['id']}"
    sqlite_site.api.post(f"{path}/acknowledge")
    results(sqlite_site, 5.45)
    assert sqlite_site.get(path)["easing"]
    results(sqlite_site, rebound)
    assert sqlite_site.get(path)["state"] == state


def test_whether_a_result_opens_an_alert_after_the_discharge_depends_on_its_age_alone(sqlite_site):
    for name in ("late", "imported", "old"):
        admit(sqlite_site, name, 4.5)
    sqlite_site.send("late", encounter(10, "discharge"), hours=10)
    sqlite_site.send("old", encounter(10, "discharge"))
    sqlite_site.send("late", lab(9, 6.6), hours=11)
    sqlite_site.send("imported", encounter(10, "discharge"), lab(9, 6.6), hours=9 + 30 * 24)
    sqlite_site.send("old", lab(9, 6.6), hours=10 + 30 * 24)
    rounds.run_round(sqlite_site.app, at(sqlite_site.hours))
    assert [alert["patient_id"] for alert in sqlite_site.alerts(HIGH, state="open")] == ["late", "imported"]
    assert {item["patient_id"] for item in sqlite_site.get("/v1/worklist")["items"]} == {"late", "imported"}


def test_closing_a_critical_at_home_needs_a_reason_and_ends_the_watch(site):
    admit(site, "p1", 6.5)
    site.send("p1", encounter(2, "discharge"), hours=2)
    path = f"/v1/alerts/{site.alerts(HIGH)[0]['id']}/close"
    assert site.get("/v1/worklist")["items"][0]["severity"] == "critical"
    assert site.api.post(path, json={}).status_code == 422
    assert site.client("read").post(path, json={"reason": "Repeated"}).status_code == 403
    last = site.api.post(path, json={"reason": "Repeated at the GP's"}).json()["history"][-1]
    assert (last["change"], last["actor"], last["reason"]) == ("closed", "admin key", "Repeated at the GP's")
    assert site.api.post(path, json={"reason": "Again"}).status_code == 409
    site.send("p1", lab(1, 140, "sodium"), hours=3)
    assert (site.alerts(state="open"), site.get("/v1/worklist")["items"]) == ([], [])


def test_withdrawing_a_mistaken_result_restores_the_stored_answer(site):
    admit(site, "p1", 5.8)
    site.api.post(f"/v1/alerts/{site.alerts(HIGH)[0]['id']}/override", json={"reason": "Being treated"})
    site.send("p1", lab(1, 4.5, id="L"), hours=1)
    site.send("p1", lab(1, 4.5, id="L", status="withdrawn"), hours=2)
    assert [(alert["state"], alert["history"][-1]["reason"]) for alert in site.alerts(HIGH)][1:] == [
        ("overridden", "Being treated")
    ]


def test_the_tests_due_are_listed_the_earliest_first_in_pages_and_by_ward(site):
    admit(site, "well", 4.2)
    admit(site, "low", 3.3, ward="4A")
    admit(site, "critical", 6.5)
    admit(site, "home", 4.2)
    site.send("home", order(1), encounter(5, "discharge"), order(20), hours=7)
    first = site.get("/v1/tests-due", limit=2)
    items = first["items"] + site.get("/v1/tests-due", cursor=first["next"])["items"]
    assert [(item["patient_id"], item["overdue"]) for item in items] == [
        ("critical", True),
        ("low", False),
        ("home", False),
    ]
    assert [datetime.fromisoformat(item["due_at"]) for item in items] == [at(2), at(24), at(1 + 240)]
    for query, names in [({"ward": "4a"}, ["low"]), ({"within_hours": 0}, ["critical"])]:
        assert [item["patient_id"] for item in site.get("/v1/tests-due", **query)["items"]] == names

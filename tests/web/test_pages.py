import re
from xml.etree import ElementTree

from sqlalchemy import update

from tests.builders import at, encounter, lab, order, patient, procedure
from tests.web.visitors import Visitor, inpatient, stored, words
from wardcast.monitors.engine.assessment import Breakdown, Contribution
from wardcast.storage.tables import alerts
from wardcast.web.drawing.waterfall import waterfall
from wardcast.web.routes import ward_list


def test_the_list_puts_the_most_urgent_first_filters_by_ward_and_pages(sqlite_site, visitor, monkeypatch):
    assert "No patient is being watched yet" in visitor.read("/")
    for name, potassium, ward in [("quiet", 4.2, "3B"), ("critical", 6.4, "4 & 5"), ("high", 5.7, "3B")]:
        sqlite_site.send(name, *inpatient(potassium, ward))
    rows = visitor.rows()
    assert [(name, row.split()[0]) for name, row in rows.items()] == [
        ("critical", "Critical"),
        ("high", "Warning"),
        ("quiet", "No"),
    ]
    assert list(visitor.rows(ward="4 & 5")) == ["critical"]
    assert "See all wards" in visitor.read("/", ward="closed")
    monkeypatch.setattr(ward_list, "PATIENTS_PER_PAGE", 2)
    assert "Next patients" in visitor.read("/")
    cursor = sqlite_site.get("/v1/worklist", limit=2)["next"]
    assert list(visitor.rows(cursor=cursor)) == ["quiet"]
    assert "More urgent patients are on an earlier page" in visitor.read("/", cursor=cursor).partition("Priority")[0]
    sqlite_site.send("unplaced", lab(0, 6.4))
    assert "No ward is on record for 1 watched patient," in visitor.read("/", ward="3B")


def test_a_withheld_alert_stays_on_the_list_and_says_what_withheld_it(sqlite_site, visitor):
    sqlite_site.send("p1", encounter(-30), lab(-24, 1.0, "creatinine"), lab(0, 1.6, "creatinine"))
    for delivery, named in [("silent_mode", "silent mode"), ("trial", "a trial"), ("policy", "a policy")]:
        with sqlite_site.app.database.writing() as db:
            db.execute(update(alerts).values(delivery=delivery))
        assert sqlite_site.alerts() == []
        assert f"Kidney injury, stage 1 Withheld by {named}" in visitor.rows()["p1"]


def test_the_list_says_when_a_round_has_been_missed(sqlite_site):
    sqlite_site.send("p1", *inpatient(4.2), hours=1)
    sqlite_site.hours = 11.1
    visitor = Visitor(sqlite_site)
    shown = visitor.read("/")
    assert "Stale" not in shown
    assert "the oldest was assessed 10 h ago. The newest sample was taken 11 h ago." in shown
    sqlite_site.hours = 11.3
    assert "Stale: assessed 10 h ago" in visitor.rows()["p1"]


def test_a_patient_who_cannot_be_assessed_never_looks_calm(sqlite_site, visitor):
    sqlite_site.send("untested", encounter(-1), order(0))
    sqlite_site.send("empty", encounter(-1))
    sqlite_site.send("one-creatinine", encounter(-1), lab(0, 0.9, "creatinine"))
    rows = visitor.rows()
    assert len(rows) == 3
    assert not any("No flag" in row for row in rows.values())
    for name in rows:
        assert "Risk Unknown" in visitor.read(f"/patients/{name}")
        assert "Cannot assess" in visitor.read(f"/v1/patients/{name}/chart.svg")


def test_a_caveat_is_written_in_the_row_but_gives_it_no_priority(sqlite_site, visitor):
    sqlite_site.send("p1", *inpatient(4.2), lab(0, 0.9, "creatinine"))
    [caveat] = sqlite_site.get("/v1/worklist")["items"][0]["flags"]
    row = visitor.rows()["p1"]
    assert row.startswith("No flag")
    assert caveat["title"] in row


def test_a_failing_monitor_still_leaves_the_results_and_says_that_it_failed(sqlite_site, visitor, monkeypatch):
    sqlite_site.send("p1", *inpatient(5.3))
    for method in ("assess", "advise"):
        monkeypatch.setattr(sqlite_site.app.monitors["potassium"], method, lambda *_: 1 / 0)
    shown = visitor.read("/patients/p1")
    assert all(each in shown for each in ["Assessment failed", "Working out the advice failed", "5.3"])


def test_an_alert_that_can_no_longer_be_assessed_is_not_called_easing(sqlite_site, visitor, monkeypatch):
    sqlite_site.send("p1", *inpatient(6.4))
    monkeypatch.setattr(sqlite_site.app.monitors["potassium"], "assess", lambda *_: 1 / 0)
    sqlite_site.send("p1", lab(0.2, 4.4))
    assert "Potassium 6.4 mmol/L Unanswered Not reassessed" in visitor.rows()["p1"]
    sqlite_site.send("p1", lab(0.4, 7.3))
    assert "Potassium 7.3 mmol/L Unanswered" in visitor.rows()["p1"]


def test_a_search_opens_the_most_urgent_monitor_and_a_discharge_is_told(sqlite_site, visitor):
    sqlite_site.send("p1", encounter(-30), lab(0, 4.2), lab(-24, 1.0, "creatinine"), lab(0, 1.6, "creatinine"))
    found = visitor.get("/patients", params={"id": " p1 "})
    assert found.url.params["monitor"] == "kidney"
    assert "No longer watched" not in found.text
    sqlite_site.send("p1", encounter(0.2, "discharge"))
    assert "No longer watched" in visitor.read("/patients", id="p1")


def test_under_a_measured_flag_the_untreated_course_comes_first(sqlite_site, visitor):
    sqlite_site.send("p1", *inpatient(6.3))
    last = sqlite_site.forecast("p1")["trajectory"][-1]
    untreated, usual = (
        f"{last['if_untreated']:.1f}",
        f"{last['with_usual_care']['median']:.1f} expected with usual treatment",
    )
    assert f"{untreated} if untreated {usual}" in visitor.rows()["p1"]
    assert f"In 24 h, if untreated {untreated} mmol/L {usual}" in visitor.read("/patients/p1")


def test_a_what_if_shows_the_apis_figures_and_stores_nothing(sqlite_site, visitor):
    sqlite_site.send("p1", *inpatient(5.2))
    change = {"action": "set", "dose": 100, "unit": "mg", "every_hours": 12}
    asked = {"regimens": [{"changes": [change]}], "horizon_hours": 48}
    last = sqlite_site.api.post("/v1/patients/p1/what-if", json=asked).json()["regimens"][0]["forecast"]["trajectory"][
        -1
    ]
    own = {"drug": "spironolactone", "every_hours": 12, "hours": 48}
    shown = visitor.read("/patients/p1", **own, dose=100).partition("Spironolactone 100 mg twice daily")[2]
    assert "{median:.1f} {lower:.1f} to {upper:.1f}".format(**last) in shown
    assert len(stored(sqlite_site, "order")) == 1
    assert "as a number" in visitor.read("/patients/p1", **own, dose="nan")
    assert "more than any dose" in visitor.read("/patients/p1", **own, dose=90_000)
    assert "no longer applies" in visitor.read("/patients/p1", compare="halve:ramipril")


def test_the_chart_is_an_inert_image_that_hides_later_results(sqlite_site):
    sqlite_site.send("<b>/1", *inpatient(4.21, "<i>"), lab(20, 5.87), hours=24)
    path = "/v1/patients/%3Cb%3E%2F1/chart.svg"
    now, before = sqlite_site.api.get(path), sqlite_site.api.get(path, params={"as_of": "2026-03-02T10:00Z"})
    assert now.headers["content-type"] == "image/svg+xml"
    texts = [{element.text for element in ElementTree.fromstring(each.text).iter()} for each in (now, before)]
    assert {"<b>/1 · Potassium · as of 3 Mar 2026 00:00 UTC", "4.21", "5.87", "High 5.5", "25 mg"} <= texts[0]
    assert "4.21" in texts[1]
    assert "5.87" not in before.text
    assert "Earlier forecast" not in before.text


def test_a_wrong_address_gets_a_page_that_says_what_to_do(sqlite_site, visitor):
    sqlite_site.send("p1", patient(), lab(0, 4.2))
    for path, status, cure in [
        ("/patients/nobody", 404, "find the patient on the ward list"),
        ("/patients/p1?monitor=tacrolimus", 409, "not enrolled"),
        ("/patients/p1?hours=500", 422, "at most 96 h"),
        ("/explorer?egfr=30&mr=0.5&sodium=130", 422, "at most 2 parameters"),
        ("/explorer?egfr=low", 422, "must be a number"),
        ("/explorer?hour=3", 422, "multiple of 2"),
        ("/performance?monitor=sodium", 422, "Use one of potassium"),
    ]:
        response = visitor.get(path)
        assert (response.status_code, response.headers["content-type"]) == (status, "text/html; charset=utf-8"), path
        assert cure in words(response.text), path


def test_each_bar_of_a_waterfall_starts_where_the_last_one_ended():
    parts = [Contribution(name="up", amount=4), Contribution(name="down", amount=-1)]
    fall = waterfall(Breakdown(title="", start_name="", start=5, contributions=parts, total=8))
    assert [(bar.left_percent, bar.width_percent) for bar in fall.bars] == [(2, 96), (74, 24)]
    assert (fall.start_percent, fall.total_percent) == (2, 74)


def test_wards_are_one_in_any_case_in_natural_order_and_several_can_be_chosen(sqlite_site, visitor):
    for name, ward in [("a", "10A"), ("b", "3b"), ("c", "3B"), ("d", "1A"), ("e", "ICU")]:
        sqlite_site.send(name, *inpatient(4.2, ward))
    assert "All 5 1A 1 3B 2 10A 1 ICU 1" in visitor.read("/")
    assert set(visitor.rows(ward=["3B", "icu"])) == {"b", "c", "e"}
    assert 'href="/?ward=3b&amp;ward=1A"' in visitor.get("/?ward=3b").text


def test_unanswered_alerts_are_marked_counted_and_listed_and_a_part_of_an_id_finds_a_patient(sqlite_site, visitor):
    for name, potassium in [("MRN-101", 6.4), ("MRN-102", 6.4), ("MRN-200", 4.2)]:
        sqlite_site.send(name, *inpatient(potassium), patient(bed="7"))
    for alert in sqlite_site.alerts(patient_id="MRN-102"):
        sqlite_site.api.post(f"/v1/alerts/{alert['id']}/acknowledge")
    assert [name for name, row in visitor.rows().items() if "Unanswered" in row] == ["MRN-101"]
    assert list(visitor.rows(unanswered="true")) == ["MRN-101"]
    assert "Patients Unanswered 1" in visitor.read("/")
    assert "3B, bed 7 70 y M" in visitor.rows()["MRN-200"]
    found = visitor.read("/patients", id="n-10")
    assert ["MRN-101" in found, "MRN-102" in found, "MRN-200" in found] == [True, True, False]


def test_a_discharged_patient_is_marked_and_one_not_assessed_stands_above_no_flag(sqlite_site, visitor):
    sqlite_site.send("quiet", *inpatient(4.2))
    sqlite_site.send("untested", encounter(-1))
    sqlite_site.send("home", encounter(-9), encounter(-2, "discharge"), lab(-3, 6.9, reported_at=at(0)))
    rows = visitor.rows()
    assert list(rows) == ["home", "untested", "quiet"]
    assert [name for name, row in rows.items() if "Discharged 1 Mar" in row] == ["home"]
    assert "Discharged 1 Mar" in visitor.read("/patients/home")


def test_a_row_led_by_kidney_injury_shows_potassium_too_and_its_page_opens_on_the_kidney(sqlite_site, visitor):
    sqlite_site.send("p1", encounter(-30), lab(0, 5.0), lab(-24, 1.0, "creatinine"), lab(0, 3.2, "creatinine"))
    row = visitor.rows()["p1"]
    assert re.search(r"3\.2 mg/dL Creatinine.* 5\.0 mmol/L Potassium.*\d% hyperkalemia", row)
    assert "Not forecast" not in row
    assert 'data-live="/patients/p1?monitor=kidney"' in visitor.get("/patients/p1").text


def test_the_kidney_page_shows_the_baselines_results_and_the_drugs_that_it_did_not_judge(sqlite_site, visitor):
    year = [lab(-24 * days, value, "creatinine") for days, value in [(200, 0.91), (100, 0.97), (50, 1.13)]]
    drugs = [order(-5, 5, name) for name in ("ramipril", "amlodipine")]
    sqlite_site.send("p1", encounter(-9), *year, lab(0, 2.2, "creatinine"), *drugs)
    shown = visitor.read("/patients/p1", monitor="kidney")
    assert re.search(r"Baseline 0.97 mg/dL The median of the past year.*1.13 .*0.97 .*0.91 mg/dL Not judged", shown)
    assert "Not judged for the kidney Amlodipine." in shown


def test_performance_counts_each_alert_once_by_its_highest_stage_over_the_days_with_data(sqlite_site):
    for name, creatinine in [("mild", 1.6), ("worse", 1.6)]:
        sqlite_site.send(name, encounter(-30), lab(-24, 1.0, "creatinine"), lab(0, creatinine, "creatinine"))
    sqlite_site.send("worse", lab(6, 3.3, "creatinine"), hours=6)
    [alert] = sqlite_site.alerts("aki_stage_3")
    for answer in ("acknowledge", "override"):
        sqlite_site.api.post(f"/v1/alerts/{alert['id']}/{answer}", json={"reason": "Seen"}).raise_for_status()
    sqlite_site.send("worse", lab(40, 1.7, "creatinine"), hours=48)

    def counted(**period):
        rows = sqlite_site.get("/v1/performance", monitor="kidney", **period)["alerts"]
        names = ("opened", "acknowledged", "overridden", "unanswered", "per_day")
        return {row["code"]: [row[name] for name in names] for row in rows}

    assert counted() == {"aki_stage_1": [1, 0, 0, 1, 0.5], "aki_stage_3": [1, 0, 1, 0, 0.5]}
    assert counted(since="2026-02-01", until="2026-03-02")["aki_stage_3"] == [1, 0, 1, 0, 1]
    assert counted(since="2026-03-03") == counted(until="2026-03-01") == {}
    assert sqlite_site.api.get("/v1/performance?since=2026-03-03&until=2026-03-02").status_code == 422
    shown = Visitor(sqlite_site).read("/performance", monitor="kidney", since="2026-03-01", until="2026-03-02")
    assert "AKI stage 3 1 1.00 0 1 0 0% 0 1" in shown


def test_a_hemoglobin_after_a_transfusion_is_marked_and_asks_for_no_cut(sqlite_site, visitor):
    weekly = [lab(-24 * 7 * weeks, 10.4, "hemoglobin") for weeks in range(1, 12)]
    dosed = order(-24 * 90, 4000, "epoetin", unit="IU", route="iv", every_hours=56)
    sqlite_site.send("p1", patient(monitors=["hemoglobin"]), dosed, *weekly, lab(0, 11.8, "hemoglobin"))
    assert "Reduce or interrupt the dose" in visitor.read("/patients/p1", monitor="hemoglobin")
    sqlite_site.send("p1", procedure(-20, "transfusion"))
    shown = visitor.read("/patients/p1", monitor="hemoglobin")
    assert "It follows the transfusion of 1 Mar 2026" in shown
    assert not re.search(r"(?i)reduce\b|lower dose", shown)
    assert "Transfusion" in visitor.read("/v1/patients/p1/chart.svg", monitor="hemoglobin")


def test_the_explorer_ignores_a_linking_sites_parameters(visitor):
    for own in ({}, {"egfr": 30}):
        assert visitor.read("/explorer", **own, utm_source="mail") == visitor.read("/explorer", **own)


def test_the_tests_that_are_due_are_listed_by_ward_and_on_the_patients_page(sqlite_site):
    sqlite_site.send("late", *inpatient(6.4))
    sqlite_site.send("elsewhere", *inpatient(4.2, "4A"), hours=12)
    visitor = Visitor(sqlite_site)
    assert re.search(
        r"Overdue late 3B .*Potassium was due .* elsewhere 4A .*Potassium.* by", visitor.read("/tests-due")
    )
    assert "elsewhere" not in visitor.read("/tests-due", ward="3b")
    assert re.search(r"Plan .*Test potassium now", visitor.read("/patients/late"))


def test_a_hazardous_order_is_told_in_the_row_and_on_the_page(sqlite_site, visitor):
    sqlite_site.send("p1", *inpatient(4.2), order(0, 50, "eplerenone"))
    flags = sqlite_site.get("/v1/worklist")["items"][0]["flags"]
    hazard = next(flag for flag in flags if flag["kind"] == "order" and not flag["caveat"])
    assert hazard["title"] in visitor.rows()["p1"]
    assert hazard["message"] in visitor.read("/patients/p1")


def test_an_ingredient_is_shown_with_its_own_dose_and_not_the_products(sqlite_site, visitor):
    drugs = [order(0, 960, "co-trimoxazole"), order(0, 2, "furosemide 40 mg", unit="tablet"), order(0, 25)]
    sqlite_site.send("p1", *inpatient(4.2), *drugs, order(0, 20, "KCl", unit="mEq"))
    page = visitor.read("/patients/p1")
    assert "Trimethoprim as co-trimoxazole 160 mg (ordered as 960 mg) daily" in page
    assert "It replaces trimethoprim 160 mg (ordered as 960 mg) daily" in page
    assert "It replaces furosemide 80 mg (ordered as 2 tablet) daily" in page
    assert "Spironolactone 25 mg daily" in page
    assert "as KCl 20 mEq daily" in page

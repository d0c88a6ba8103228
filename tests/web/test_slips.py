"""The forms keep a slip of the hand out of the record. `p1` takes 25 mg of spironolactone at 01:00, and it is 14:00."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.analysis.population.test_commands import ORAL_MONITOR
from tests.builders import at, lab, order
from tests.monitors.drug_level.conftest import own_catalog  # noqa: F401
from tests.web.visitors import Visitor, field, inpatient, refusal, stored, words
from wardcast.errors import InputError
from wardcast.monitors.registry import monitor_from_file
from wardcast.record.catalog import DRUGS
from wardcast.web import medication
from wardcast.web.typed import read_amount

ORDERS, DOSES = "/patients/p1/orders", "/patients/p1/doses"
AS_OFFERED = {"unit": "", "route": "", "every_hours": "usual", "date": "2026-03-02", "time": ""}


@pytest.fixture
def clerk(sqlite_site):
    sqlite_site.send("p1", *inpatient(5.2), hours=14)
    return Visitor(sqlite_site)


def prescribe(clerk, drug, dose, **fields):
    return clerk.submit(ORDERS, **AS_OFFERED | {"drug": drug, "dose": dose} | fields)


def planned(site):
    doses = site.forecast("p1", horizon_hours=48)["inputs"]["doses"]
    return [(dose["time"][8:16], dose["amount"]) for dose in doses if dose["status"] == "planned"]


@given(st.integers(0, 999), st.from_regex(r"[0-9]{1,2}", fullmatch=True))
def test_a_decimal_comma_reads_as_a_point(whole, decimals):
    assert read_amount(f"{whole},{decimals}") == read_amount(f"{whole}.{decimals}") == float(f"{whole}.{decimals}")


def test_a_mark_that_may_group_thousands_is_asked_about():
    assert [read_amount(text) for text in ("0,125", "10 000", ",5", "1.125")] == [0.125, 10_000, 0.5, 1.125]
    for text in ("1,250", "1.250"):
        with pytest.raises(InputError, match=r"as 1250 or as 1\.25"):
            read_amount(text)
    for text in ("", "1e3", "-5", "inf", "1,2,5", "12 5", "1_0"):
        with pytest.raises(InputError, match="as a number"):
            read_amount(text)


def test_an_order_and_a_what_if_read_a_dose_alike(sqlite_site, clerk):
    assert "Spironolactone 12.5 mg on its" in clerk.read("/patients/p1", drug="spironolactone", dose="12,5")
    assert "Is 1,250 meant as" in clerk.read("/patients/p1", drug="spironolactone", dose="1,250")
    assert "Is 1,250 meant as" in refusal(prescribe(clerk, "metformin", "1,250"))
    prescribe(clerk, "spironolactone", "12,5", replaces="O1")
    assert [each["dose"] for each in stored(sqlite_site, "order")] == [25, 12.5]


@pytest.mark.parametrize("time", ["", "14:00"])
def test_a_replacement_starts_at_the_next_dose_due_so_halving_lowers_the_forecast(sqlite_site, clerk, time):
    before = sqlite_site.forecast("p1")["peak"]["median"]
    for _ in range(2):
        assert prescribe(clerk, "spironolactone", "12.5", replaces="O1", time=time).status_code == 200
    assert planned(sqlite_site)[:2] == [("03T01:00", 12.5), ("04T01:00", 12.5)]
    assert sqlite_site.forecast("p1")["peak"]["median"] <= before
    assert "replaced already" in refusal(prescribe(clerk, "spironolactone", "50", replaces="O1"))


def test_a_drug_has_its_own_unit_route_and_schedule(sqlite_site, clerk):
    for drug, dose in (("potassium chloride", "40"), ("epoetin", "4000"), ("tacrolimus", "2")):
        assert prescribe(clerk, drug, dose).status_code == 200
    prescribe(clerk, "darbepoetin", "40", every_hours="weekdays", tue="on")
    names = ("unit", "route", "every_hours", "days_of_week")
    assert [[each.get(name) for name in names] for each in stored(sqlite_site, "order")[1:]] == [
        ["mEq", "oral", None, None],
        ["IU", "subcutaneous", None, ["mon", "wed", "fri"]],
        ["mg", "oral", 12, None],
        ["mcg", "subcutaneous", None, ["tue"]],
    ]
    assert "how often" in refusal(prescribe(clerk, "Advagraf", "4", replaces="+"))
    assert "Tick the weekdays" in refusal(prescribe(clerk, "ramipril", "5", every_hours="weekdays"))


def test_the_form_can_offer_every_drugs_usual_route_and_schedule():
    for drug in DRUGS.values():
        assert set(drug.routes) <= medication.ROUTES.keys(), drug.name
        assert medication.usual_fields(drug)["every_hours"] in medication.SCHEDULES, drug.name


@pytest.mark.parametrize(
    ("drug", "dose", "fields", "question"),
    [
        ("potassium chloride", "40", {"unit": "mg"}, "40 mg, or 0.537 mEq, is an unusual dose"),
        ("spironolactone", "125", {"replaces": "O1"}, "125 mg is an unusual dose"),
        ("ramipril", "10", {"every_hours": "6"}, "40 mg of ramipril a day"),
        ("methotrexate", "10", {"every_hours": "24"}, "no more than once a week"),
        ("epoetin", "4000", {"route": "oral"}, "not usually given by mouth"),
        (
            "amlodipine",
            "5",
            {"replaces": "O1", "unit": "mg", "every_hours": "24"},
            "This stops spironolactone on 3 Mar",
        ),
        ("ramipril", "5", {"date": "2025-03-02", "time": "08:00"}, "2 Mar 2025, 365 days ago"),
        ("ramipril", "5", {"date": "2027-03-02", "time": "08:00"}, "2 Mar 2027, in 364 days"),
        ("spironolactone", "12.5", {"replaces": "O1", "time": "08:00"}, "so it is an extra one"),
    ],
)
def test_a_doubtful_order_is_stored_only_once_it_is_confirmed(sqlite_site, clerk, drug, dose, fields, question):
    asked = prescribe(clerk, drug, dose, **fields)
    assert question in refusal(asked)
    confirmed = field(asked, "confirmed")
    assert (
        prescribe(clerk, drug, f"{dose}.5" if dose.isdigit() else "25", **fields, confirmed=confirmed).status_code
        == 422
    )
    assert len(stored(sqlite_site, "order")) == 1
    assert prescribe(clerk, drug, dose, **fields, confirmed=confirmed).status_code == 200
    assert len(stored(sqlite_site, "order")) == 2


def test_a_result_of_last_year_is_asked_about(sqlite_site, clerk):
    typed = {"test": "potassium mmol/L", "value": "6.8", "date": "2025-03-02", "time": "08:00"}
    assert "may raise no alert" in refusal(clerk.submit("/patients/p1/results", **typed))
    assert "Check the date" in refusal(clerk.submit("/patients/p1/results", **typed | {"date": "0001-01-01"}))
    assert len(stored(sqlite_site, "lab")) == 2


def test_withdrawing_an_order_that_was_replaced_leaves_the_last_one_alone(sqlite_site, clerk):
    mistyped = field(prescribe(clerk, "spironolactone", "50", replaces="O1"), "event")
    prescribe(clerk, "spironolactone", "12.5", replaces=mistyped)
    clerk.submit("/patients/p1/withdrawals", kind="order", event=mistyped)
    assert {amount for _, amount in planned(sqlite_site)} == {12.5}


def test_a_stopped_drug_can_be_started_again(clerk):
    prescribe(clerk, "spironolactone", "0", replaces="O1")
    assert prescribe(clerk, "spironolactone", "25", time="20:00").status_code == 200


def test_a_dose_is_charted_under_its_writers_name_and_takes_the_assumed_ones_place(sqlite_site, clerk):
    typed = {"drug": "spironolactone", "dose": "25", "date": "2026-03-02", "time": "01:20"}
    for _ in range(2):
        shown = words(clerk.submit(DOSES, **typed).text)
    assert "Spironolactone 25 mg oral, given 2 Mar 01:20 Entered 2 Mar 14:00 by write visitor" in shown
    assert (len(stored(sqlite_site, "administration")), sqlite_site.forecast("p1")["assumed_doses"]) == (1, [])
    assert "a second one" in refusal(clerk.submit(DOSES, **typed | {"time": "01:30"}))
    assert "in the future" in refusal(clerk.submit(DOSES, **typed | {"time": "14:30"}))


def test_a_what_if_holds_the_next_dose_and_no_other(sqlite_site, clerk):
    one_held = order(1, id="O1", holds=[{"start": at(14), "end": at(26)}]).model_dump(mode="json", exclude_unset=True)
    asked = {"regimens": [{"orders": [one_held]}], "horizon_hours": 96}
    compared = sqlite_site.api.post("/v1/patients/p1/what-if", json=asked).json()
    last = compared["regimens"][0]["forecast"]["trajectory"][-1]
    shown = clerk.read("/patients/p1", compare="hold:spironolactone", hours=96).rpartition("Hold the next dose of")[2]
    assert "{median:.1f} {lower:.1f} to {upper:.1f}".format(**last) in shown


def test_a_result_far_from_the_last_is_asked_about_in_the_unit_typed(sqlite_site, clerk):
    def enter(value, time, **more):
        typed = {"test": "creatinine umol/L", "value": value, "date": "2026-03-02", "time": time}
        return clerk.submit("/patients/p1/results", **typed, **more)

    assert [enter("130", "08:00").status_code, enter("270", "10:00").status_code] == [200, 200]
    assert "2700 umol/L is far from" in refusal(enter("2700", "12:00"))
    asked = enter("27", "12:00")
    assert "27 umol/L is far from the 270 of 2 Mar 10:00" in refusal(asked)
    for _ in range(2):
        assert enter("27", "12:00", confirmed=field(asked, "confirmed")).status_code == 200
    assert len(stored(sqlite_site, "lab")) == 5


@pytest.mark.parametrize("choice", ["", "+"])
@pytest.mark.parametrize(
    "other",
    [
        order(2, id="O2", as_needed=True),
        order(19, id="O2", every_hours=None),
        order(73, id="O2", dose=50, replaces="O1"),
        order(13, id="O2"),
    ],
    ids=["as needed", "a single dose", "a rise ahead", "a second order"],
)
def test_a_dose_of_0_ends_every_order_of_the_drug(sqlite_site, clerk, other, choice):
    sqlite_site.send("p1", other, hours=14)
    typed = {"replaces": choice}
    if not other.replaces:
        asked = prescribe(clerk, "spironolactone", "0", **typed)
        assert "This stops 2 orders" in refusal(asked)
        typed["confirmed"] = field(asked, "confirmed")
    for _ in range(2):
        shown = words(prescribe(clerk, "spironolactone", "0", **typed).text)
        assert "The stop is stored" in shown
    assert "No order on record runs now" in shown
    assert "Spironolactone 25 mg daily, stopped from 2 Mar 14:00" in shown
    assert (planned(sqlite_site), len(stored(sqlite_site, "order"))) == ([], 4)


def test_a_chosen_order_stops_with_its_changes_and_no_other(sqlite_site, clerk):
    sqlite_site.send("p1", order(73, id="O2", dose=50, replaces="O1"), order(13, id="O3", dose=10), hours=14)
    prescribe(clerk, "spironolactone", "0", replaces="O2")
    assert {amount for _, amount in planned(sqlite_site)} == {10}


def test_withdrawing_one_stop_brings_back_its_own_order(sqlite_site, clerk):
    sqlite_site.send("p1", order(2, id="O2", as_needed=True), hours=62)
    clerk = Visitor(sqlite_site)
    confirmed = field(prescribe(clerk, "spironolactone", "0", date="2026-03-04"), "confirmed")
    stopped = prescribe(clerk, "spironolactone", "0", date="2026-03-04", confirmed=confirmed).text
    name = re.search(r'(?s)mg daily, stopped.*?name="event" value="(.*?)"', stopped)[1]
    clerk.submit("/patients/p1/withdrawals", kind="order", event=name)
    assert planned(sqlite_site)[0] == ("05T01:00", 25)


def test_a_dose_of_0_that_ends_nothing_is_refused(sqlite_site, clerk):
    assert "nothing to stop" in refusal(prescribe(clerk, "ramipril", "0"))
    prescribe(clerk, "ramipril", "5")
    assert "is not for ramipril" in refusal(prescribe(clerk, "ramipril", "0", replaces="O1"))
    assert len(stored(sqlite_site, "order")) == 2


def test_an_as_needed_order_can_be_chosen_and_stays_as_needed(sqlite_site, clerk):
    sqlite_site.send("p1", order(2, id="O2", as_needed=True), hours=14)
    assert 'value="O2"' in clerk.get("/patients/p1").text
    assert "as needed, from 2 Mar 14:00" in words(prescribe(clerk, "spironolactone", "50", replaces="O2").text)
    assert {amount for _, amount in planned(sqlite_site)} == {25}


@pytest.mark.parametrize(("hold", "days"), [({"start": at(10)}, []), ({"start": at(40)}, ["03T01:00"])])
def test_a_change_of_dose_keeps_a_hold(sqlite_site, clerk, hold, days):
    sqlite_site.send("p1", order(1, id="O1", holds=[hold]), hours=14)
    shown = words(prescribe(clerk, "spironolactone", "12.5", replaces="O1").text)
    assert "from 3 Mar 01:00, keeping the hold" in shown
    assert [day for day, _ in planned(sqlite_site)] == days


def test_a_first_dose_at_a_stated_time_lifts_a_hold_once_it_is_confirmed(sqlite_site, clerk):
    sqlite_site.send("p1", order(1, id="O1", holds=[{"start": at(10)}]), hours=14)
    asked = prescribe(clerk, "spironolactone", "25", replaces="O1", time="20:00")
    assert "lifts the hold" in refusal(asked)
    prescribe(clerk, "spironolactone", "25", replaces="O1", time="20:00", confirmed=field(asked, "confirmed"))
    assert planned(sqlite_site)[0] == ("02T20:00", 25)


def test_another_brand_does_not_inherit_a_schedule(sqlite_site, clerk):
    sqlite_site.send("p1", order(8, id="T1", drug="Prograf 1 mg capsule", dose=3, every_hours=12), hours=14)
    assert "how often" in refusal(prescribe(clerk, "Advagraf", "6", replaces="T1"))
    assert "twice daily, from" in words(prescribe(clerk, "Prograf", "2", replaces="T1").text)


@pytest.mark.parametrize(
    ("drug", "slip", "meant"),
    [
        ("digoxin", "62,5", "0,0625"),
        ("lithium", "8000", "800"),
        ("gentamicin", "4000", "400"),
        ("enoxaparin", "4000", "40"),
        ("methotrexate", "100", "10"),
    ],
)
def test_a_drug_with_a_narrow_range_has_its_dose_questioned(clerk, drug, slip, meant):
    assert f"unusual dose of {drug}" in refusal(prescribe(clerk, drug, slip))
    assert prescribe(clerk, drug, meant).status_code == 200


def test_a_model_files_drug_is_questioned_by_the_files_doses(clerk, tmp_path):
    (file := tmp_path / "mine.toml").write_text(ORAL_MONITOR % (30, 1.5))
    monitor_from_file(file)
    assert "Most are 50 to 400 mg" in refusal(prescribe(clerk, "theophylline", "2000", every_hours="12"))
    assert prescribe(clerk, "theophylline", "200", every_hours="12").status_code == 200


def test_a_charted_dose_of_an_unknown_drug_says_that_it_is_not_modelled(clerk):
    typed = {"drug": "senna", "dose": "15", "unit": "mg", "date": "2026-03-02", "time": "08:00"}
    assert "does not model that drug" in clerk.submit(DOSES, **typed).text


def test_the_page_of_a_patient_who_has_died_has_no_flag_or_forecast(sqlite_site, clerk):
    sqlite_site.send("p1", lab(13, 6.9), lab(1, 1.0, "creatinine"), lab(13, 4.5, "creatinine"), hours=14)
    signs = ("Critical", "Also, under", "Assess the patient", "In 24 h", "What drives", "What if")
    assert all(sign in clerk.read("/patients/p1") for sign in signs)
    sqlite_site.api.put("/v1/patients/p1", json={"deceased_at": at(14).isoformat()}).raise_for_status()
    shown = clerk.read("/patients/p1") + clerk.read("/v1/patients/p1/chart.svg")
    assert [sign for sign in signs if sign in shown] == []
    assert "6.9" in shown
    assert "has died" in clerk.read("/v1/patients/p1/chart.svg")

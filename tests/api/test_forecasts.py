import itertools
from contextlib import closing

import pytest
from hypothesis import given as for_all
from hypothesis import settings
from hypothesis import strategies as st
from sqlalchemy import func, select, update

from tests.builders import at, given, lab, order, patient
from tests.sites import Site, body
from wardcast.storage.tables import metadata, posteriors

FACTS = patient(age_years=78, sex="female", indication="heart_failure")
STAY = [FACTS, lab(0, 45, "egfr"), order(2, id="O"), lab(0, 4.3), lab(24, 4.6), given(26), lab(48, 4.8)]
P = "/v1/patients/p1"


def rows(site):
    with site.app.database.reading() as db:
        return {name: db.scalar(select(func.count()).select_from(table)) for name, table in metadata.tables.items()}


def test_a_forecast_is_hourly_from_as_of_to_the_horizon(site):
    site.send("p1", *STAY, hours=50)
    forecast = site.forecast("p1")
    times = [point["time"] for point in forecast["trajectory"]]
    assert times == [at(hours).isoformat().replace("+00:00", "Z") for hours in range(50, 75)]
    assert all(point["lower"] < point["median"] < point["upper"] for point in forecast["trajectory"])
    assert (forecast["model"]["name"], forecast["unit"]) == ("adaptive", "mmol/L")
    assert set(forecast["risk"]) == {"hyperkalemia", "hypokalemia"}
    assert len(site.forecast("p1", horizon_hours=96, model="published")["trajectory"]) == 97


@pytest.mark.parametrize(
    "query",
    [{"horizon_hours": 97}, {"horizon_hours": 0}, {"model": "best"}, {"monitor": "x"}, {"asof": "1"}, {"as_of": "1"}],
)
def test_a_wrong_parameter_is_named(sqlite_site, query):
    sqlite_site.send("p1")
    response = sqlite_site.api.get(f"{P}/forecast", params=query)
    assert (response.status_code, [fault["field"] for fault in response.json()["errors"]]) == (422, list(query))


def test_an_offset_survives_a_query_that_does_not_escape_its_plus(sqlite_site):
    sqlite_site.send("p1", *STAY, hours=50)
    assert (
        sqlite_site.api.get(f"{P}/forecast?as_of=2026-03-03T02:00:00+01:00").json()["as_of"] == "2026-03-03T01:00:00Z"
    )


def test_a_patient_with_no_result_never_reads_as_normal(site):
    site.send("p1", FACTS)
    forecast = site.forecast("p1")
    assert (forecast["trajectory"], forecast["risk"]) == ([], None)
    assert [flag["code"] for flag in forecast["flags"]] == ["cannot_assess"]


def test_a_result_from_a_clock_that_runs_ahead_is_seen_at_once(site):
    site.send("p1", lab(50.5, 6.8), hours=50)
    assert site.forecast("p1")["flags"][0]["code"] == "hyperkalemia_measured"
    assert len(site.alerts("hyperkalemia_measured")) == 1


def test_known_at_replays_what_was_known_before_a_correction(site):
    site.send("p1", *STAY, lab(49, 6.1, id="L"), hours=50)
    then = site.forecast("p1")
    site.send("p1", lab(49, 4.1, id="L", status="corrected"), hours=52)
    assert site.forecast("p1", as_of=at(50).isoformat(), known_at=at(51).isoformat()) == then
    assert site.forecast("p1", as_of=at(50).isoformat())["latest"]["value"] == 4.1


def test_a_served_forecast_can_be_looked_up_unchanged_but_only_for_its_patient(site):
    site.send("p1", *STAY, hours=50)
    served = site.api.get(f"{P}/forecast")
    forecast_id = served.json()["id"]
    site.send("p1", lab(51, 6.0), hours=52)
    site.send("p2")
    assert site.api.get(f"{P}/forecasts/{forecast_id}").text == served.text
    assert [item["id"] for item in site.get(f"{P}/forecasts")["items"]] == [forecast_id]
    assert site.api.get(f"/v1/patients/p2/forecasts/{forecast_id}").status_code == 404


def test_the_posterior_is_intact_after_a_restart(site, database_url):
    site.send("p1", *STAY, hours=50)
    before = site.get(f"{P}/posterior")
    assert before["results_fitted"] == 3
    assert len(before["covariance"]) == len(before["eta"]) > 0
    with closing(Site(database_url, hours=900)) as restarted:
        assert restarted.get(f"{P}/posterior") == before


def test_a_posterior_from_another_model_version_is_rebuilt_to_the_same_state_at_any_later_time(site):
    site.send("p1", *STAY, hours=50)
    before = site.get(f"{P}/posterior")
    with site.app.database.writing() as db:
        db.execute(update(posteriors).values(version="older", body="{}"))
    site.hours = 5000
    assert site.get(f"{P}/posterior") == before


def test_any_order_of_arrival_with_replays_and_corrections_gives_the_same_posterior_and_forecast(site):
    site.hours, names = 100, (f"p{n}" for n in itertools.count())
    hours, stamp = st.sampled_from([30, 48, 54, 72, 96]), st.integers(90, 93).map(at)
    ids, analyte = st.sampled_from("ABCD"), st.sampled_from(["potassium", "potassium_blood_gas"])
    potassium, status = st.sampled_from([3.2, 4.4, 5.7]), st.sampled_from(["final", "preliminary", "withdrawn"])
    events = st.one_of(
        st.builds(lab, hours, potassium, analyte),
        st.builds(lab, hours, potassium, id=ids, updated_at=stamp, status=status),
        st.builds(lab, hours, st.sampled_from([20, 65]), st.just("egfr")),
        st.builds(order, hours, st.sampled_from([25, 100]), id=ids, updated_at=stamp),
        st.builds(given, hours, id=ids, updated_at=stamp, status=st.sampled_from(["given", "not_given"])),
    )

    def outcome(batches):
        name = next(names)
        for batch in batches:
            site.send(name, *batch)
        return site.get(f"/v1/patients/{name}/posterior"), site.forecast(name)

    @settings(max_examples=20)
    @for_all(st.lists(events, min_size=4, max_size=10), st.randoms())
    def holds(drawn, chance):
        arrivals = [*STAY, *drawn, *chance.choices(drawn, k=3)]
        chance.shuffle(arrivals)
        assert outcome([event] for event in arrivals) == outcome([STAY + drawn])

    holds()


def test_the_stateless_route_gives_the_stored_patients_forecast_and_stores_nothing(site):
    site.send("p1", *STAY, hours=50)
    expected, before = site.forecast("p1"), rows(site)
    case = {f"{kind}s": [body(e) for e in STAY if e.kind == kind] for kind in ("lab", "order", "administration")}
    assert site.api.post("/v1/forecast", json=case | {"patient": body(FACTS.facts)}).json() == expected
    assert rows(site) == before


def test_a_what_if_is_exactly_the_forecast_that_ordering_it_gives_and_stores_no_exposure(site):
    site.send("p1", *STAY, hours=49)
    before, raised = site.forecast("p1"), order(50, 100, id="O2", replaces="O")
    regimens = [{"orders": [body(raised)]}, {"name": "Half", "changes": [{"action": "halve"}]}]
    compared = site.api.post(f"{P}/what-if", json={"regimens": regimens}).json()
    assert compared["current"] == site.forecast("p1") == before
    more, less = (regimen["forecast"] for regimen in compared["regimens"])
    assert less["trajectory"][-1]["median"] < before["trajectory"][-1]["median"] < more["trajectory"][-1]["median"]
    site.send("p1", raised)
    assert site.forecast("p1") == more


@pytest.mark.parametrize(("action", "field"), [("stop", "hours"), ("halve", "dose")])
def test_a_what_if_never_passes_over_a_field_that_its_action_cannot_honour(sqlite_site, action, field):
    sqlite_site.send("p1", *STAY, hours=50)
    response = sqlite_site.api.post(f"{P}/what-if", json={"regimens": [{"changes": [{"action": action, field: 24}]}]})
    assert response.json()["errors"][0]["field"] == f"regimens.0.{field}"


def test_a_what_if_that_would_change_nothing_is_refused(sqlite_site):
    sqlite_site.send("p1", *STAY, hours=50)
    change = {"action": "stop", "drug": "ramipril"}
    response = sqlite_site.api.post(f"{P}/what-if", json={"regimens": [{"changes": [change]}]})
    assert response.json()["errors"][0]["field"] == "regimens.0.drug"


@pytest.mark.parametrize("monitor", ["tacrolimus", "hemoglobin"])
def test_a_monitor_that_needs_enrolment_says_nothing_without_it(sqlite_site, monitor):
    sqlite_site.send("p1", FACTS)
    statuses = lambda: {  # noqa: E731
        sqlite_site.api.get(f"{P}/{route}", params={"monitor": monitor}).status_code
        for route in ("forecast", "dose-advice")
    }
    assert statuses() == {409}
    assert sqlite_site.api.put(P, json={"monitors": [monitor[:-1]]}).status_code == 422
    sqlite_site.api.put(P, json={"monitors": [monitor]})
    assert statuses() == {200}

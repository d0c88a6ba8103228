from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from datetime import datetime, time
from zoneinfo import ZoneInfo

import pytest

from tests.builders import at, encounter, lab, order
from tests.sites import Site
from wardcast.services.operations import rounds


def make_round(site, hours):
    site.hours = hours
    return rounds.run_round(site.app, rounds.latest_round(site.app))


def test_a_round_raises_what_time_alone_brings_and_reassesses_each_patient_once(site):
    site.send("admitted", encounter(0), order(0), lab(0, 80, "egfr"), lab(0, 4.2))
    site.send("gone", encounter(-9), lab(-5, 4.2), encounter(-1, "discharge"))
    assert site.alerts() == []
    assert [make_round(site, hours) for hours in (59.5, 60)] == [1, 0]
    assert [alert["code"] for alert in site.alerts()] == ["lab_overdue"]


def test_a_patient_with_no_encounter_leaves_the_list_a_week_after_their_last_event(site):
    site.send("p1", lab(0, 4.1))
    make_round(site, 7 * 24 - 1)
    assert len(site.get("/v1/worklist")["items"]) == 1
    make_round(site, 7 * 24 + 11)
    assert (site.get("/v1/worklist")["items"], site.alerts(state="open")) == ([], [])


def test_a_changed_threshold_makes_everyone_due(site, database_url, monkeypatch):
    site.send("p1", encounter(0), lab(0, 5.3), hours=1)
    monkeypatch.setenv("WARDCAST_POTASSIUM_HIGH", "5.2")
    with closing(Site(database_url)) as restarted:
        assert make_round(restarted, 2) == 1
        assert len(restarted.alerts("hyperkalemia_measured")) == 1


def test_a_round_does_not_write_over_a_result_that_came_while_it_ran(site, monkeypatch):
    site.send("p1", encounter(0), lab(0, 4.2))
    review = rounds.compute_reassessments

    def interrupted(*arguments):
        stale = review(*arguments)
        site.send("p1", lab(11, 6.9))
        return stale

    monkeypatch.setattr(rounds, "compute_reassessments", interrupted)
    assert make_round(site, 11) == 0
    assert site.get("/v1/worklist")["items"][0]["severity"] == "critical"


def test_two_processes_that_make_one_round_reassess_nobody_twice(site, database_url):
    for number in range(12):
        site.send(f"p{number}", encounter(0), order(0), lab(0, 4.2))
    with closing(Site(database_url)) as other, ThreadPoolExecutor() as pool:
        assert sum(pool.map(make_round, [site, other], [59, 59])) == 12
    assert len(site.alerts("lab_overdue")) == 12


def test_two_writers_to_one_patient_never_lose_an_update(site, database_url):
    site.hours, labs = 50, [lab(hours, 5.6 + hours / 100) for hours in range(24, 48)]
    with closing(Site(database_url, hours=50)) as other, ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda each, event: each.send("p1", event), [site, other] * 24, labs + labs[::-1]))
    site.send("calmly", *labs)
    assert len(site.get("/v1/patients/p1/events", all_versions=True)["items"]) == len(labs)
    assert site.get("/v1/patients/p1/posterior") == site.get("/v1/patients/calmly/posterior")
    assert len(site.alerts("hyperkalemia_measured", patient_id="p1")) == 1


@pytest.mark.parametrize(
    ("now", "due"),
    [
        ("2025-10-26T02:10+02:00", "2025-10-25T11:00+02:00"),
        ("2025-10-26T02:40+02:00", "2025-10-26T02:30+02:00"),
        ("2025-10-26T02:40+01:00", "2025-10-26T02:30+02:00"),
        ("2025-10-26T11:00+01:00", "2025-10-26T11:00+01:00"),
        ("2025-03-30T04:00+02:00", "2025-03-30T03:30+02:00"),
    ],
)
def test_rounds_follow_the_site_clock_and_a_clock_change_neither_doubles_nor_drops_one(sqlite_site, now, due):
    sqlite_site.set(timezone=ZoneInfo("Europe/Berlin"), rounds=(time(2, 30), time(11)))
    app = replace(sqlite_site.app, clock=lambda: datetime.fromisoformat(now))
    assert rounds.latest_round(app) == datetime.fromisoformat(due)


def test_served_forecasts_are_kept_unless_the_site_sets_a_limit(site):
    site.send("p1", lab(0, 4.2))
    site.forecast("p1")
    site.hours = 24 * 400
    rounds.tidy(site.app)
    export = site.get("/v1/patients/p1/export")
    assert (len(export["forecasts"]), export["predictions"]) == (1, [])
    assert export["forecasts"][0]["as_of"] == at(0).isoformat().replace("+00:00", "Z")
    site.set(keep_forecasts_days=365)
    rounds.tidy(site.app)
    assert site.get("/v1/patients/p1/forecasts")["items"] == []

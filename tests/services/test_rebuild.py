"""What a process remembers, and what it works out before it takes the lock, never shows in an answer."""

import sqlite3
from contextlib import closing, suppress
from itertools import count

import pytest
from hypothesis import HealthCheck, example, settings
from hypothesis import given as for_all
from hypothesis import strategies as st
from sqlalchemy import select

from tests.builders import FAR_FUTURE, at, encounter, given, lab, order, patient, procedure, seconds
from tests.sites import TESTER, Site
from wardcast.errors import ConflictError, NotFoundError
from wardcast.record.checks import check
from wardcast.record.provenance import Provenance
from wardcast.record.record import Record
from wardcast.record.state import ClinicalState
from wardcast.services import context
from wardcast.services.forecasts import reassessment
from wardcast.services.records import identities, layers, recording
from wardcast.services.records.history import EventHistory, load_records
from wardcast.storage import events, patients, tables

NOW = 24 * 60
IDS = st.sampled_from(["a", "b", "c", "d", None])
HOURS = st.sampled_from([0, 500, NOW - 100, NOW - 30, NOW - 29, NOW - 6, NOW - 1])
VALUES = {
    "potassium": [2.4, 4.2, 6.8, None],
    "potassium_blood_gas": [4.0, 6.1],
    "creatinine": [0.7, 1.0, 3.2],
    "egfr": [25.0],
    "sodium": [118.0, 140.0],
    "hemoglobin": [7.0, 12.0],
    "lipase": [80.0],
}
DRUGS = st.sampled_from(["spironolactone", "lisinopril", "furosemide"])


def some(*statuses):
    return st.sampled_from([statuses[0], *statuses])


LABS = st.builds(
    lambda hours, pair, late, **fields: lab(
        hours, pair[1], pair[0], reported_at=at(hours + late), unreadable=None if pair[1] else "lost", **fields
    ),
    HOURS,
    st.sampled_from([(analyte, value) for analyte, values in VALUES.items() for value in values]),
    st.sampled_from([0, 1]),
    id=IDS,
    status=some("final", "preliminary", "corrected", "withdrawn"),
    hemolyzed=some(False, True),
)
EVENTS = st.one_of(
    LABS,
    LABS,
    st.builds(given, HOURS, drug=DRUGS, id=IDS, route=some(None, "topical"), status=some("given", "withdrawn")),
    st.builds(order, HOURS, drug=DRUGS, id=IDS, replaces=some(None, "e"), status=some("active", "withdrawn")),
    st.builds(encounter, HOURS, some("admit", "discharge"), id=IDS),
    st.builds(procedure, HOURS, id=IDS),
    st.builds(patient, age_years=some(70, 10), sex=some("female", "male")),
)


def contents(record):
    named = ("results", "unreadable", "charted", "courses")
    lists = ("demographics", "encounters", "procedures", "orders", "stays", "drugs", "event_times", "last_reported")
    state = ClinicalState(record, seconds(NOW))
    return [
        [list(getattr(record, name).items()) for name in named],
        [getattr(record, name) for name in lists],
        (
            set(record.analyte_names),
            record.locally_applied,
            set(record.charted_products),
            sorted(event.digest for event in record.events),
        ),
        (state.results("potassium", "potassium_blood_gas"), state.kidney, state.kidney_function_since()),
        [state.readings(name).sound(0) for name in ("potassium", "creatinine")],
    ]


@settings(max_examples=60)
@for_all(st.lists(st.lists(st.tuples(EVENTS, some(1, 2), st.none() | IDS), min_size=1, max_size=4), max_size=12))
def test_a_revised_record_is_the_one_that_its_versions_build_and_leaves_the_earlier_ones_alone(writes):
    history, earlier = EventHistory(), []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(layers, "MOST_OWN", 2)
        for write in writes:
            history = history.fork()
            for event, patient_key, original in write:
                history.receive(check(event, None, FAR_FUTURE), patient_key, provenance=Provenance(duplicates=original))
            history.settle(None)
            rebuilt = contents(Record(EventHistory(history.versions).current()))
            assert contents(history.record(None)) == rebuilt
            earlier.append((history, history.current(), rebuilt))
    assert all((one.current(), contents(one.record(None))) == tuple(then) for one, *then in earlier)


WHO = st.sampled_from([0, 0, 1])
WRITES = st.tuples(st.just("send"), WHO, st.lists(EVENTS, min_size=1, max_size=3), some("rest", "csv"))
ACTIONS = st.one_of(WRITES, WRITES, WRITES, st.tuples(st.sampled_from(["merge", "unmerge", "erase"]), WHO))
STEPS = st.tuples(st.booleans(), ACTIONS, st.none() | ACTIONS, some(0, 0.25))
"""Which process acts; what it does; what the other commits while its models run; and the hours that pass first."""


def act(site, ids, action, who, events=(), interface="rest"):
    with suppress(ConflictError, NotFoundError):
        if action == "send":
            recording.record(site.app, TESTER, {ids[who]: recording.checked(site.app, events)}, "test", True, interface)
        elif action == "merge":
            identities.merge(site.app, TESTER, ids[who], ids[1 - who])
        else:
            getattr(identities, action)(site.app, TESTER, ids[who])


def answers(site, patient_id):
    asked = [("forecast", "potassium"), ("forecast", "kidney"), ("plan", None)]
    found = [
        site.api.get(f"/v1/patients/{patient_id}/{path}", params=name and {"monitor": name}) for path, name in asked
    ]
    assert {each.status_code for each in found} <= {200, 404}
    return [each.json() | {"id": None} for each in found if each.status_code == 200]


def assert_stored_as_rebuilt(app, ids):
    with app.database.reading() as db:
        for alias in patients.find(db, ids).values():
            key = alias.record_key
            row = db.execute(select(tables.worklist).where(tables.worklist.c.patient_key == key)).one()
            history = EventHistory(events.load(db, [key])[key])
            assert contents(load_records(db, [key], None)[key]) == contents(history.record(None))
            rebuilt = reassessment.compute_reassessment(
                app, key, alias.record_id, history, row.assessed_at
            ).worklist_row
            assert {
                name: getattr(row, name) for name in ("summary", "plan", "person", "tests")
            }.items() <= rebuilt.items()


def test_processes_that_share_a_database_answer_as_a_rebuild_does(database_url, monkeypatch):
    sites = [Site(database_url, NOW), Site(database_url, NOW), Site(database_url, NOW, cached_events=0)]
    names, meanwhile, compute = count(), [], reassessment.compute_reassessment

    def overtaken(*given):
        while meanwhile:
            act(*meanwhile.pop())
        return compute(*given)

    def send(who, *events):
        return "send", who, events, "rest"

    @settings(max_examples=12, suppress_health_check=list(HealthCheck))
    @for_all(st.lists(STEPS, min_size=3, max_size=7))
    @example(
        [
            (False, send(0, lab(NOW - 6, 4.2, id="a")), send(0, order(0)), 0),
            (True, send(1, lab(NOW - 9, 1.0, "creatinine")), None, 0),
            (False, send(0, lab(NOW - 1, 6.8)), ("merge", 1), 0),
            (True, send(0, lab(NOW - 1, 3.2, "creatinine")), ("unmerge", 1), 0.25),
            (False, send(0, lab(NOW - 6, 5.9, id="a")), ("erase", 0), 0),
        ]
    )
    def run(steps):
        ids = [f"p{next(names)}", f"p{next(names)}"]
        for process, action, rival, passed in steps:
            for site in sites:
                site.hours += passed
            # On PostgreSQL a merge holds its two patients' locks while it assesses them, so a rival would wait.
            can_be_overtaken = action[0] == "send" or sites[0].app.database.file
            meanwhile[:] = [(sites[not process], ids, *rival)] if rival and can_be_overtaken else []
            act(sites[process], ids, *action)
            meanwhile.clear()
            assert_stored_as_rebuilt(sites[2].app, ids)
            one, other, rebuilt = (answers(site, ids[action[1]]) for site in sites)
            assert one == other == rebuilt

    monkeypatch.setattr(reassessment, "compute_reassessment", overtaken)
    with closing(sites[0]), closing(sites[1]), closing(sites[2]):
        run()


def hl7(*segments):
    return "\r".join(["MSH|^~\\&|LAB|GENERAL|W|GENERAL|20260302060000+0000||ORU^R01|1|P|2.5.1", *segments])


def test_no_model_runs_under_the_write_lock(sqlite_site, monkeypatch):
    site, compute, free = sqlite_site, reassessment.compute_reassessment, []

    def watched(*given):
        with closing(sqlite3.connect(site.app.database.file, timeout=0)) as other:
            other.execute("BEGIN IMMEDIATE")
        free.append(given[2])
        return compute(*given)

    monkeypatch.setattr(reassessment, "compute_reassessment", watched)
    site.send("p1", lab(0, 6.8), hours=7)
    site.send("p2", lab(0, 4.2))
    for unit in ("mmol/L", "furlongs"):
        result = f"OBX|1|NM|2823-3^Potassium^LN||4.4|{unit}|||||F|||20260302050000+0000"
        site.api.post("/hl7v2", content=hl7("PID|1||p3^^^GENERAL^MR", f"OBR|1||{unit}|2823-3^Potassium^LN", result))
    identities.merge(site.app, TESTER, "p2", "p3")
    identities.unmerge(site.app, TESTER, "p2")
    site.api.post(f"/v1/alerts/{site.alerts()[0]['id']}/close", json={"reason": "Seen."})
    assert "record_incomplete" in [flag["code"] for flag in site.forecast("p3")["flags"]]
    assert (free[:3], free[-3:]) == (["p1", "p2", "p3"], ["p3", "p2", "p1"])


def test_a_write_that_is_always_overtaken_is_stored_in_the_end(sqlite_site, monkeypatch):
    site, compute, rivals = sqlite_site, reassessment.compute_reassessment, list(range(context.MOST_ATTEMPTS))
    site.send("p1", lab(0, 4.2), hours=20)

    def overtaken(app, key, patient_id, history, *more):
        if rivals and history.versions[-1].event.value == 6.8:
            site.send("p1", lab(1 + rivals.pop(), 4.3))
        return compute(app, key, patient_id, history, *more)

    monkeypatch.setattr(reassessment, "compute_reassessment", overtaken)
    site.send("p1", lab(19, 6.8))
    assert len(site.forecast("p1")["inputs"]["results"]) == 2 + context.MOST_ATTEMPTS
    assert [alert["severity"] for alert in site.alerts()] == ["critical"]


def test_a_read_takes_the_writes_answer_only_for_two_seconds(sqlite_site):
    site = sqlite_site
    site.send("p1", lab(0, 4.2))
    site.send("p1", lab(1, 4.6), hours=2)
    site.hours = 2 + 1 / 3600
    assert site.forecast("p1") == site.forecast("p1", as_of=at(2).isoformat())
    site.hours = 2 + 3 / 3600
    assert site.forecast("p1")["as_of"] == "2026-03-02T02:00:03Z"


def test_memory_holds_no_more_than_its_limit_and_nothing_of_an_erased_patient(sqlite_url):
    with closing(Site(sqlite_url, cached_events=35)) as site:
        for name in "abcde":
            site.send(name, lab(0, 4.2))
            site.forecast(name)
        assert len(site.app.records._records) == 3
        identities.erase(site.app, TESTER, "e")
        assert len(site.app.records._records) == 2


def test_old_history_is_stored_unassessed_and_reads_as_any_other_record(sqlite_site):
    site, events = sqlite_site, [lab(0, 4.4), lab(9, 6.9), lab(9, 3.0, "creatinine")]
    site.send("assessed", patient(), hours=24 * 400)
    for name in ("assessed", "new"):
        site.send(name, *events)
    for path in ("plan", "posterior"):
        assert site.get(f"/v1/patients/new/{path}") == site.get(f"/v1/patients/assessed/{path}")
    assert site.forecast("new") == site.forecast("assessed")
    assert (site.alerts(), site.get("/v1/worklist")["items"]) == ([], [])
    site.send("on a drug", *events, order(0), order(24 * 399, drug="furosemide"))
    assert site.get("/v1/worklist")["items"]


def test_the_unmodelled_rest_of_a_panel_runs_no_model(sqlite_site, monkeypatch):
    site, compute, runs = sqlite_site, reassessment.compute_reassessment, []
    site.send("p1", lab(0, 4.2), lab(30, 6.8, id="k"), hours=31)
    with monkeypatch.context() as patch:
        patch.setattr(reassessment, "compute_reassessment", lambda *given: runs.append(site.hours) or compute(*given))
        site.send("p1", lab(30, 12.0, "lipase"), hours=31.1)
    assert_stored_as_rebuilt(site.app, ["p1"])
    assert "lipase" in [each["what"] for each in site.forecast("p1")["left_out"]]
    monkeypatch.setattr(reassessment, "compute_reassessment", lambda *given: runs.append(site.hours) or compute(*given))
    site.send("p1", lab(30, 13.0, "lipase", id="k"), hours=31.15)
    site.send("p1", lab(30, 14.0, "lipase"), hours=32)
    assert runs == [31.15, 32]

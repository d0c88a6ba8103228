import pytest
from sqlalchemy import exc, select, text

from tests.builders import lab, order, patient
from wardcast.storage.tables import metadata


def values(site, patient_id):
    results = site.forecast(patient_id)["inputs"]["results"]
    return [result["value"] for result in results if result["analyte"] == "potassium"]


def merge(site, patient_id, into):
    return site.api.post(f"/v1/patients/{patient_id}/merge", json={"into": into})


@pytest.fixture
def duplicates(site):
    """Two ids that each used L1 for another result, and that both hold L2."""
    site.send("old", lab(0, 4.0, id="L1"), lab(5, 4.5, id="L2"), lab(20, 6.4, id="L3"), hours=21)
    site.send("new", lab(10, 4.2, id="L1"), lab(5, 4.5, id="L2"))
    return site


def test_a_merge_keeps_every_event_once_and_moves_the_alert(duplicates):
    assert merge(duplicates, "old", "new").json()["merged_ids"] == ["old"]
    assert values(duplicates, "old") == values(duplicates, "new") == [4.0, 4.5, 4.2, 6.4]
    assert [item["patient_id"] for item in duplicates.get("/v1/worklist")["items"]] == ["new"]
    assert [alert["patient_id"] for alert in duplicates.alerts("hyperkalemia_measured", state="open")] == ["new"]
    assert merge(duplicates, "old", "new").status_code == 200


def test_undoing_a_merge_gives_each_id_its_events_and_the_corrections_made_meanwhile(duplicates):
    merge(duplicates, "old", "new")
    duplicates.send("new", lab(20, 4.4, id="L3", status="corrected"), lab(5, 4.6, id="L2"), lab(21, 4.1))
    assert values(duplicates, "new") == [4.0, 4.6, 4.2, 4.4, 4.1]
    assert duplicates.api.delete("/v1/patients/old/merge").status_code == 200
    assert (values(duplicates, "old"), values(duplicates, "new")) == ([4.0, 4.6, 4.4], [4.6, 4.2, 4.1])
    assert len(duplicates.get("/v1/worklist")["items"]) == 2


def test_a_chain_of_merges_is_undone_one_link_at_a_time(duplicates):
    duplicates.send("newest", lab(15, 3.9))
    merge(duplicates, "old", "new")
    assert merge(duplicates, "old", "newest").status_code == 409
    merge(duplicates, "new", "newest")
    assert len(values(duplicates, "old")) == 5
    assert duplicates.api.delete("/v1/patients/newest/merge").status_code == 409
    assert duplicates.api.delete("/v1/patients/new/merge").json()["merged_ids"] == ["old"]
    assert (len(values(duplicates, "old")), values(duplicates, "newest")) == (4, [3.9])


@pytest.fixture
def busy(site):
    site.api.post("/v1/webhooks", json={"url": "https://alerts.example.org/in"})
    site.send("secret-alias", lab(0, 4.9))
    site.send("secret-id", patient(ward="secret-ward"), order(0), lab(0, 5.0), hours=1)
    site.send("secret-id", lab(5, 6.4321, id="secret-lab"), hours=6)
    merge(site, "secret-alias", "secret-id")
    site.forecast("secret-id")
    site.api.post(f"/v1/alerts/{site.alerts(state='open')[0]['id']}/override", json={"reason": "secret reason"})
    return site


def test_the_export_holds_everything_stored(busy):
    export = busy.get("/v1/patients/secret-id/export")
    parts = ["posteriors", "worklist", "forecasts", "predictions", "scores", "alerts", "undelivered_webhooks", "audit"]
    assert all(export[name] for name in parts)
    assert len(export["events"]) == 5
    assert busy.client("read").get("/v1/patients/secret-id/export").json()["audit"] == []


def test_erasure_leaves_only_an_opaque_key_in_the_audit_trail(busy, tmp_path):
    assert busy.api.delete("/v1/patients/secret-alias").status_code == 204
    assert busy.api.get("/v1/patients/secret-id").status_code == 404
    with busy.app.database.reading() as db:
        left = {name: rows for name, table in metadata.tables.items() if (rows := db.execute(select(table)).all())}
    assert set(left) == {"api_keys", "audit", "counters", "webhooks"}
    assert "secret" not in str(left["audit"])
    assert not any(b"secret-" in file.read_bytes() or b"6.4321" in file.read_bytes() for file in tmp_path.iterdir())
    busy.send("secret-id")
    assert len(busy.get("/v1/audit", patient_id="secret-id")["items"]) == 1


def test_the_audit_trail_says_who_read_or_changed_which_patient(site):
    site.send("p1", lab(0, 6.4))
    reader = site.client("read")
    paths = ["patients/p1", "patients/p1/events", "patients/p1/posterior", "patients/p1/forecast", "worklist", "alerts"]
    request_ids = [reader.get(f"/v1/{path}").headers["x-request-id"] for path in paths]
    written, *read = reversed(site.get("/v1/audit", patient_id="p1")["items"])
    assert (written["actor"], written["action"]) == ("tester", "events.write")
    assert [(entry["actor"], entry["request_id"]) for entry in read] == [("read key", each) for each in request_ids]


@pytest.mark.parametrize("statement", ["DELETE FROM audit", "UPDATE audit SET actor = 'nobody'"])
def test_the_audit_trail_can_only_be_added_to(site, statement):
    with pytest.raises(exc.DBAPIError, match="only be added to"), site.app.database.engine.begin() as db:
        db.execute(text(statement))

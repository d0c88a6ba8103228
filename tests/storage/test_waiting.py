from contextlib import closing

from tests.sites import Site
from wardcast.storage import database, patients


def test_a_write_that_waits_too_long_for_a_lock_gets_503(database_url, monkeypatch):
    monkeypatch.setattr(database, "WAIT_SECONDS", 0.2)
    with closing(Site(database_url)) as site, closing(database.Database(database_url)) as stuck:
        assert site.api.put("/v1/patients/p1", json={}).status_code == 200
        with stuck.writing() as db:
            patients.lock_by_id(db, ["p1"])
            refused = site.api.put("/v1/patients/p1", json={"ward": "3B"})
        assert (refused.status_code, refused.headers["retry-after"]) == (503, "2")
        assert site.api.put("/v1/patients/p1", json={"ward": "3B"}).status_code == 200

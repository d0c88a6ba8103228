import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from tests.builders import lab
from tests.postgres import wait_until
from tests.sites import Site
from wardcast.storage import database, patients


def test_writes_that_queue_for_a_lock_share_one_wait(database_url, monkeypatch):
    """If each waited in its turn, the last would outlast the lock, and be stored."""
    monkeypatch.setattr(database, "WAIT_SECONDS", 0.5)
    with closing(Site(database_url)) as site, closing(database.Database(database_url)) as stuck:
        site.api.put("/v1/patients/p1", json={})
        with ThreadPoolExecutor(12) as pool, stuck.writing() as db:
            patients.lock_by_id(db, ["p1"])
            puts = [pool.submit(site.api.put, "/v1/patients/p1", json={"ward": "3B"}) for _ in range(12)]
            wait_until(lambda: all(put.done() for put in puts), 5, "the refusals")
            assert site.api.get("/readyz").status_code == 200
        assert {put.result().status_code for put in puts} == {503}


def test_a_request_that_has_waited_for_a_thread_does_not_wait_again(database_url):
    with closing(Site(database_url)) as site, closing(database.Database(database_url)) as stuck:
        site.send("p1", lab(0, 4.2))

        def late_write():
            database.request_arrived.set(time.monotonic() - database.WAIT_SECONDS)
            site.send("p1", lab(0, 4.3))

        with ThreadPoolExecutor() as pool, stuck.writing() as db:
            patients.lock_by_id(db, ["p1"])
            assert isinstance(pool.submit(late_write).exception(10), database.UnavailableError)


def test_an_erasure_waits_for_no_reader_and_is_scrubbed_once_it_leaves(sqlite_site, monkeypatch):
    monkeypatch.setattr(database, "SCRUB_RETRY_SECONDS", 0.05)
    site, file = sqlite_site, sqlite_site.app.database.file

    def is_on_disk():
        return any(b"forget-me" in path.read_bytes() for path in (file, file.with_name(f"{file.name}-wal")))

    site.send("forget-me", lab(0, 6.8))
    with ThreadPoolExecutor() as pool, closing(sqlite3.connect(file)) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM patients").fetchall()
        assert pool.submit(site.api.delete, "/v1/patients/forget-me").result(10).status_code == 204
        assert site.api.put("/v1/patients/p2", json={}).status_code == 200
        assert is_on_disk()
    wait_until(lambda: not is_on_disk(), 10, "the scrub")


def test_a_post_that_races_an_erasure_on_postgresql_starts_a_new_record(cluster):
    url = cluster.new_database()
    resource = {"resourceType": "Patient", "id": "p1", "gender": "female"}
    with closing(Site(url)) as site, closing(database.Database(url)) as other, ThreadPoolExecutor() as pool:

        def is_waiting():
            with other.reading() as db:
                return db.exec_driver_sql("SELECT count(*) FROM pg_locks WHERE NOT granted").scalar()

        site.send("p1", lab(0, 4.2))
        with other.writing() as db:
            patients.erase(db, patients.lock_by_id(db, ["p1"])["p1"].record_key)
            post = pool.submit(site.api.put, "/fhir/Patient/p1", json=resource)
            wait_until(is_waiting, 10, "the post")
        assert post.result().status_code == 201
        assert [event["kind"] for event in site.get("/v1/patients/p1/events")["items"]] == ["demographic"]

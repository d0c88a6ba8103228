import gzip
import os
import shutil
import stat
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from urllib.parse import quote

import psycopg
import pytest
from sqlalchemy import exc, select
from typer.testing import CliRunner

from tests.builders import encounter, lab, order
from tests.sites import TESTER, Site
from wardcast.cli import app
from wardcast.errors import InputError
from wardcast.jobs import engine
from wardcast.services.operations import backups
from wardcast.settings import Settings
from wardcast.storage.tables import metadata


@pytest.fixture
def empty_url(request, database_url, tmp_path):
    """A second database, of the same kind."""
    is_sqlite = database_url.startswith("sqlite")
    return f"sqlite:///{tmp_path}/restored.db" if is_sqlite else request.getfixturevalue("cluster").new_database()


def wardcast(command, file, database_url):
    CliRunner().invoke(app, [command, str(file)], env={"WARDCAST_DATABASE_URL": database_url}, catch_exceptions=False)


def contents(site):
    tables = [table for table in metadata.sorted_tables if table.name not in ("api_keys", "audit", "counters")]
    with site.app.database.reading() as db:
        return {table.name: db.execute(select(table).order_by(*table.primary_key)).all() for table in tables}


def test_a_restored_site_is_the_same_and_a_reader_of_the_feed_misses_nothing(site, database_url, empty_url, tmp_path):
    engine.prepare(site.app.database)
    site.send("p1", encounter(0), order(0), lab(0, 6.1))
    site.forecast("p1")
    file, before = tmp_path / "it's a backup", contents(site)
    wardcast("backup", file, database_url)
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    site.send("lost", lab(0, 6.3))
    cursor = site.alerts()[-1]["sequence"]

    wardcast("restore", file, empty_url)
    with closing(Site(empty_url)) as restored:
        engine.prepare(restored.app.database)
        assert contents(restored) == before
        assert restored.api.get("/v1/worklist", headers=site.api.headers).status_code == 200
        restored.send("new", lab(0, 6.3))
        assert {alert["patient_id"] for alert in restored.alerts(cursor=cursor)} == {"new"}
        assert {"database.backup", "database.restore"} <= {row["action"] for row in restored.get("/v1/audit")["items"]}
        with restored.app.database.engine.begin() as db, pytest.raises(exc.DatabaseError, match="audit"):
            db.exec_driver_sql("DELETE FROM audit")


def test_a_backup_taken_during_writes_is_of_one_instant(site, empty_url, tmp_path):
    has_begun, is_over = threading.Event(), threading.Event()

    def write():
        while not is_over.wait(0.005):
            site.send("p1", lab(site.hours, 4.2), hours=site.hours + 0.01)
            has_begun.set()

    with ThreadPoolExecutor() as pool:
        writer = pool.submit(write)
        try:
            assert has_begun.wait(60)
            backups.back_up(site.app.settings, TESTER, tmp_path / "backup")
        finally:
            is_over.set()
        writer.result()
    backups.restore(Settings(database_url=empty_url), TESTER, tmp_path / "backup")
    with closing(Site(empty_url)) as restored:
        rows, fitted = contents(restored), restored.get("/v1/patients/p1/posterior")["results_fitted"]
    assert len(rows["event_versions"]) == len(rows["predictions"]) == rows["patients"][0].revision == fitted > 0


def test_nothing_is_overwritten_and_a_damaged_backup_restores_nothing(site, empty_url, tmp_path):
    file, broken, empty = tmp_path / "backup", tmp_path / "broken", Settings(database_url=empty_url)
    backups.back_up(site.app.settings, TESTER, file)
    with pytest.raises(InputError, match="overwrites nothing"):
        backups.back_up(site.app.settings, TESTER, file)
    with pytest.raises(InputError, match="not empty"):
        backups.restore(site.app.settings, TESTER, file)
    with pytest.raises(InputError, match="as the service has it"):
        backups.back_up(empty, TESTER, tmp_path / "of nothing")
    whole = file.read_bytes()
    other_kind = b"SQLite format 3\0" if whole.startswith(b"PGDMP") else b"PGDMP"
    for content, cause in [(whole[:-500], "restore"), (gzip.compress(whole), "unpack"), (other_kind, "backup of")]:
        broken.write_bytes(content)
        with pytest.raises(InputError, match=cause):
            backups.restore(empty, TESTER, broken)
    backups.restore(empty, TESTER, file)


def test_the_password_reaches_postgresql_and_no_command_line_or_message(cluster, tmp_path, monkeypatch):
    password, rules = "secret p@ss/word", cluster.folder / "pg_hba.conf"
    rules.write_text("host all keeper 127.0.0.1/32 scram-sha-256\n" + rules.read_text())
    with psycopg.connect(cluster.url("postgres"), autocommit=True) as db:
        db.execute(f"CREATE ROLE keeper LOGIN PASSWORD '{password}'")
        db.execute("CREATE DATABASE kept OWNER keeper")
        db.execute("SELECT pg_reload_conf()")
    url = cluster.url("kept").replace("wardcast@", f"keeper:{quote(password, safe='')}@")
    spy = tmp_path / "pg_dump"
    spy.write_text(f'#!/bin/sh\necho "$@" > "$0.arguments"\nexec {shutil.which("pg_dump")} "$@"\n')
    spy.chmod(0o700)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)

    with closing(Site(f"{url}?application_name=night%20backup")) as site:
        backups.back_up(site.app.settings, TESTER, tmp_path / "backup")
    assert "secret" not in (tmp_path / "pg_dump.arguments").read_text()
    with pytest.raises(InputError, match="authentication failed") as refusal:
        backups.back_up(Settings(database_url=f"{url}?password=secret-too"), TESTER, tmp_path / "refused")
    assert "secret" not in str(refusal.value)

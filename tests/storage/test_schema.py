import stat
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import text

from tests.builders import at
from tests.sites import Site
from wardcast.errors import InputError
from wardcast.services.operations import rounds
from wardcast.storage.database import Database
from wardcast.storage.schema import migrate
from wardcast.storage.tables import metadata

LAB = '{"id":"L1","analyte":"potassium","value":6.4,"unit":"mmol/L","collected_at":"2026-03-02T01:00:00+01:00"}'
FIRST_REVISION = {
    "patients": ("(id, record_key, revision) VALUES (:value, 1, 1)", "p1"),
    "event_versions": (
        "(patient_key, kind, identity, digest, body, source, received_at) VALUES (1, 'lab', 'L1', 'd', :value, 's', 1)",
        LAB,
    ),
    "posteriors": ("(patient_key, monitor, version, body) VALUES (1, 'potassium', 'old', :value)", "{}"),
    "forecasts": ("(id, patient_key, monitor, served_at, body) VALUES ('f', 1, 'potassium', 1, :value)", b"\x00\xff"),
    "api_keys": ("(name, role, hash, created_at) VALUES (:value, 'read', 'h', 1)", "lab"),
}


@pytest.fixture
def database(database_url):
    with closing(Database(database_url)) as opened:
        yield opened


def test_the_migrations_match_the_tables(database):
    migrate(database)
    with database.reading() as db:
        assert compare_metadata(MigrationContext.configure(db), metadata) == []


def test_a_database_filled_at_the_first_revision_reaches_the_newest_whole(database, database_url):
    columns = {}

    def contents():
        with database.reading() as db:
            for name in FIRST_REVISION:
                columns.setdefault(name, ", ".join(db.execute(text(f"SELECT * FROM {name} LIMIT 0")).keys()))
            return {name: db.execute(text(f"SELECT {columns[name]} FROM {name}")).all() for name in FIRST_REVISION}

    migrate(database, "0001")
    with database.writing() as db:
        for name, (row, value) in FIRST_REVISION.items():
            db.execute(text(f"INSERT INTO {name} {row}"), {"value": value})
    before = contents()
    migrate(database)
    assert contents() == before
    with closing(Site(database_url, hours=11)) as site:
        assert rounds.run_round(site.app, at(11)) == 1
        assert site.get("/v1/worklist")["items"][0]["severity"] == "critical"
        assert site.get("/v1/patients/p1/posterior")["results_fitted"] == 1


def test_a_database_from_a_newer_release_is_refused(database):
    migrate(database)
    with database.writing() as db:
        db.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(InputError, match="newer wardcast"):
        migrate(database)


def test_two_processes_may_migrate_at_once(database, database_url):
    with closing(Database(database_url)) as other, ThreadPoolExecutor() as pool:
        list(pool.map(migrate, [database, other]))
    with database.reading() as db:
        assert db.scalar(text("SELECT count(*) FROM alembic_version")) == 1


def test_sqlite_is_durable_and_only_its_owner_can_read_it(sqlite_site, tmp_path):
    with sqlite_site.app.database.reading() as db:
        assert (db.scalar(text("PRAGMA journal_mode")), db.scalar(text("PRAGMA synchronous"))) == ("wal", 2)
    assert {stat.S_IMODE(file.stat().st_mode) for file in tmp_path.iterdir()} == {0o600}


@pytest.mark.parametrize("address", ["wardcast.db", "sqlite://", "mysql://user:hunter2@localhost/db"])
def test_an_address_that_cannot_be_used_is_refused_without_repeating_it(address):
    with pytest.raises(InputError, match="WARDCAST_DATABASE_URL") as caught:
        Database(address)
    assert "hunter2" not in str(caught.value)

import resource
import shutil
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

from tests.builders import lab
from tests.postgres import wait_until
from tests.sites import TESTER, Site, body
from wardcast.services.operations import backups
from wardcast.services.operations.health import check_ready
from wardcast.settings import Settings
from wardcast.storage import database


@pytest.fixture
def small_disk():
    folder = Path(tempfile.mkdtemp())  # PostgreSQL's account cannot enter pytest's own folders
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", folder], capture_output=True).returncode:
        folder.rmdir()
        pytest.skip("it needs the right to mount a small file system")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)
    folder.rmdir()


def fill(folder):
    with pytest.raises(OSError, match="No space"):
        (folder / "filler").write_bytes(bytes(8 * 2**20))


def post_lab(site):
    return site.api.post("/v1/patients/p1/labs", json=body(lab(0, 4.4)))


def test_a_full_disk_is_named_until_there_is_room(small_disk, monkeypatch):
    monkeypatch.setattr(database, "WRITE_FAULT_REMEMBERED_SECONDS", 0.1)
    with closing(Site(f"sqlite:///{small_disk}/w.db")) as site:
        site.send("p1", lab(0, 6.8))
        fill(small_disk)
        for answer in (site.api.get("/readyz"), post_lab(site)):
            assert answer.status_code == 503
            assert "disk is full" in answer.json()["detail"]
        (small_disk / "filler").unlink()
        wait_until(lambda: site.api.get("/readyz").status_code == 200, 10, "readiness")
        assert post_lab(site).status_code == 200


@pytest.mark.parametrize("is_serving", [True, False])
def test_a_full_disk_can_be_backed_up_to_another(small_disk, tmp_path, sqlite_url, is_serving):
    with closing(Site(f"sqlite:///{small_disk}/w.db")) as site:
        site.send("p1", lab(0, 6.8))
        if not is_serving:
            site.close()
        fill(small_disk)
        assert not backups.back_up(site.app.settings, TESTER, tmp_path / "backup")
    backups.restore(Settings(database_url=sqlite_url), TESTER, tmp_path / "backup")
    with closing(Site(sqlite_url)) as restored:
        assert restored.alerts("hyperkalemia_measured")


def test_a_log_that_cannot_be_written_fails_no_request():
    script = "import structlog; from wardcast import logs; logs.configure('info'); structlog.get_logger().error('x')"
    with Path("/dev/full").open("w") as full:
        ran = subprocess.run([sys.executable, "-c", f"{script}; print('on')"], stdout=subprocess.PIPE, stderr=full)
    assert ran.stdout == b"on\n"


def test_a_quota_is_found_by_the_probe_alone(sqlite_site):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (8192, before[1]))
    try:
        with pytest.raises(database.CannotWriteError, match="quota"):
            check_ready(sqlite_site.app)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_a_read_only_postgresql_is_not_ready(cluster):
    with closing(Site(cluster.new_database())) as site:
        with site.app.database.writing() as db:
            db.exec_driver_sql(f"ALTER DATABASE {db.engine.url.database} SET default_transaction_read_only = on")
        site.app.database.engine.dispose()
        answer = site.api.get("/readyz")
        assert (answer.status_code, answer.json()["detail"]) == (503, database.READ_ONLY)


def test_a_postgresql_whose_tables_cannot_grow_is_not_ready(cluster, small_disk):
    with closing(Site(cluster.new_database())) as site:
        site.send("p1", lab(0, 4.2))
        with site.app.database.engine.execution_options(isolation_level="AUTOCOMMIT").connect() as db:
            shutil.chown(small_disk, Path(db.exec_driver_sql("SHOW data_directory").scalar()).owner())
            db.exec_driver_sql(f"CREATE TABLESPACE small LOCATION '{small_disk}'")
            db.exec_driver_sql("ALTER TABLE event_versions SET TABLESPACE small")
            try:
                fill(small_disk)
                labs = [body(lab(-hours, 4.4)) for hours in range(1, 200)]
                for answer in (site.api.post("/v1/patients/p1/labs", json=labs), site.api.get("/readyz")):
                    assert (answer.status_code, answer.json()["detail"]) == (503, database.DISK_FULL)
            finally:
                db.exec_driver_sql("DROP TABLE event_versions CASCADE")
                db.exec_driver_sql("DROP TABLESPACE small")

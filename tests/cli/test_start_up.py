import subprocess
import sys

from tests.servers import environment


def test_a_small_command_loads_no_solver_and_no_migration(sqlite_url, sqlite_site):
    command = [sys.executable, "-X", "importtime", "-m", "wardcast", "keys", "list"]
    done = subprocess.run(command, env=environment(database_url=sqlite_url), capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "sqlalchemy" in loaded
    assert not loaded & {"alembic", "numba", "scipy", "fastapi"}

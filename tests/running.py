"""What tests of running services share."""

import json
import re
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, closing, contextmanager
from datetime import UTC, datetime, timedelta

from tests.postgres import wait_until
from tests.servers import Server
from tests.sites import TESTER
from wardcast.services.access import keys
from wardcast.services.context import App
from wardcast.settings import Settings

PASSWORD = "secret-password"


def with_password(url):
    """The throwaway cluster asks for none, but a log could still give it away."""
    return url.replace("wardcast@", f"wardcast:{PASSWORD}@")


@contextmanager
def deployed(database_url, processes, **settings):
    """The site as this process sees it, an admin's key, and the servers, whose logs are checked at the end."""
    with ExitStack() as stack:
        app = App.open(Settings(database_url=database_url))
        stack.enter_context(closing(app.database))
        key = keys.create_key(app, TESTER, "tester", "admin").key
        servers = [Server(database_url=with_password(database_url), **settings) for _ in range(processes)]
        pool = stack.enter_context(ThreadPoolExecutor())
        wait(starts := [pool.submit(stack.enter_context, server) for server in servers])
        for start in starts:
            start.result()
        yield app, key, servers
        list(pool.map(Server.stop, servers))
        for server in servers:
            assert server.process.returncode == 0
            assert logged(server, "starting")
            assert not re.search(rf"secret-|\b\d\.\d4321\b|{key}", server.output)


def logged(server, event):
    """Raises if any line is not JSON."""
    entries = map(json.loads, server.output.split("\n")[:-1])
    return [entry for entry in entries if entry["event"] == event]


def rounds_every(seconds, minutes):
    """A value for WARDCAST_ROUNDS that covers the coming minutes."""
    times = (datetime.now(UTC) + timedelta(seconds=ahead) for ahead in range(0, minutes * 60, seconds))
    return ",".join(f"{time:%H:%M:%S}" for time in times)


def rounds_made(servers, since):
    made = [entry for server in servers for entry in logged(server, "round_made")]
    return [entry for entry in made if datetime.fromisoformat(entry["due"]) > since]


def assert_rounds_are_made_once(app, servers, count):
    """Wait for this many more scheduled rounds on PostgreSQL."""
    since = datetime.now(UTC)
    wait_until(lambda: len(rounds_made(servers, since)) >= count, what="a round")
    made = [entry["due"] for entry in rounds_made(servers, since)]
    with app.database.reading() as db:
        # A second run would find nobody due and log nothing, so the engine's own record is asked too.
        runs = db.exec_driver_sql("SELECT workflow_uuid FROM dbos.workflow_status WHERE name = 'make_round'").all()
    for due in made:
        assert made.count(due) == sum(due in workflow_id for (workflow_id,) in runs) == 1


def raise_alert(api, patient_id):
    result = {"analyte": "potassium", "value": 6.54321, "unit": "mmol/L", "collected_at": datetime.now(UTC).isoformat()}
    api.put(f"/v1/patients/{patient_id}", json={}).raise_for_status()
    api.post(f"/v1/patients/{patient_id}/labs", json=result).raise_for_status()

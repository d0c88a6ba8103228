"""Background work on DBOS. Every step is idempotent and takes only row ids, so any process may run or rerun it."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from typing import Any

import structlog
from dbos import DBOS, DBOSConfig, DBOSPortableJSONSerializer, ScheduleInput, SetWorkflowID, WorkflowHandle

from wardcast.record.times import CLOCKS_AGREE_WITHIN
from wardcast.services.alerts import deliveries
from wardcast.services.context import App
from wardcast.services.operations import rounds
from wardcast.services.trials import outcomes
from wardcast.storage.database import Database, create_private

# DBOS resumes only the work of its own version. Change this only with the steps of a workflow.
WORKFLOW_VERSION = "1"
EVERY_TEN_SECONDS = "*/10 * * * * *"
EVERY_TEN_MINUTES = "7-59/10 * * * *"
ROUND_OVERDUE = timedelta(minutes=5)
FINISHED_WORK_KEPT = timedelta(hours=1)
FINISHED = ["SUCCESS", "ERROR", "CANCELLED", "MAX_RECOVERY_ATTEMPTS_EXCEEDED"]
SWEEP_PAUSE_SECONDS = 0.5
CLOCK_CHECK_SECONDS = 5

_apps: list[App] = []


class StepError(Exception):
    """Replaces a step's exception, whose text may contain patient data that DBOS would log and store."""


def prepare(database: Database) -> None:
    """Make DBOS's own tables, once, before the workers start."""
    DBOS.migrate(_system_url(database))


@contextmanager
def running(app: App) -> Iterator[None]:
    """Run rounds and deliveries in this process."""
    config: DBOSConfig = {
        "name": "wardcast",
        "system_database_url": _system_url(app.database),
        "application_version": WORKFLOW_VERSION,
        "serializer": DBOSPortableJSONSerializer(),
        "sys_db_pool_size": 5,
        "log_level": "WARNING",
    }
    _apps.append(app)
    try:
        DBOS(config=config)
        DBOS.launch()
        _schedule(app)
        _make_up_round(app)
        with _sweeping_at_once(app), _watching_the_clock(app):
            yield
    finally:
        DBOS.destroy(workflow_completion_timeout_sec=3)
        _apps.clear()


def _system_url(database: Database) -> str:
    """A schema of the same PostgreSQL database, or a second SQLite file beside the first."""
    if database.jobs_file is None:
        return database.url.set(drivername="postgresql").render_as_string(hide_password=False)
    create_private(database.jobs_file)
    return f"sqlite:///{database.jobs_file}"


def _schedule(app: App) -> None:
    wanted: list[ScheduleInput] = [
        {"schedule_name": "deliveries", "workflow_fn": sweep_outbox, "schedule": EVERY_TEN_SECONDS},
        {"schedule_name": "housekeeping", "workflow_fn": keep_house, "schedule": EVERY_TEN_MINUTES},
    ]
    wanted += [
        {
            "schedule_name": f"round-{clock:%H%M%S}",
            "workflow_fn": round_is_due,
            "schedule": f"{clock.second} {clock.minute} {clock.hour} * * *",
            "cron_timezone": str(app.settings.timezone or "UTC"),
        }
        for clock in set(app.settings.rounds)
    ]
    DBOS.apply_schedules(wanted)
    for name in {s["schedule_name"] for s in DBOS.list_schedules()} - {s["schedule_name"] for s in wanted}:
        DBOS.delete_schedule(name)


def _start_round(repeat: str = "") -> WorkflowHandle[None]:
    """Start the latest round, unless some process has."""
    due = rounds.latest_round(_apps[0]).isoformat()
    with SetWorkflowID(f"round-{due}-{_apps[0].basis}{repeat}"):
        return DBOS.start_workflow(make_round, due)


def _make_up_round(app: App) -> None:
    """Starts the latest round. Repeats it if it has run but patients are still due, as after reverting a setting."""
    made = {workflow.workflow_id for workflow in DBOS.list_workflows(workflow_id_prefix="round-", status=FINISHED)}
    repeat = ""
    while _start_round(repeat).workflow_id in made and rounds.is_anyone_due(app):
        repeat += "-again"


@contextmanager
def _sweeping_at_once(app: App) -> Iterator[None]:
    """Sweeps the outbox as soon as it has a delivery, and only once for a burst of alerts.

    It needs a thread: DBOS blocks during a database outage, which a request must not, and steps cannot start workflows.
    """
    is_filled = threading.Event()

    def sweep() -> None:
        while is_filled.wait() and app.on_deliveries is not None:
            is_filled.clear()
            try:
                sweep_outbox(None, None)
            except Exception:
                # The scheduled sweep will find these deliveries.
                structlog.get_logger().exception("sweep_failed")
            time.sleep(SWEEP_PAUSE_SECONDS)

    app.on_deliveries = is_filled.set
    is_filled.set()
    threading.Thread(target=sweep, name="outbox", daemon=True).start()
    try:
        yield
    finally:
        app.on_deliveries = None
        is_filled.set()


@contextmanager
def _watching_the_clock(app: App) -> Iterator[None]:
    """A schedule sleeps until its next time by the old clock, so a clock that is set back needs new schedules."""
    has_stopped = threading.Event()

    def watch(latest: datetime) -> None:
        while not has_stopped.wait(CLOCK_CHECK_SECONDS):
            now = app.clock()
            try:
                if (latest - now).total_seconds() > CLOCKS_AGREE_WITHIN:
                    structlog.get_logger().warning("clock_set_back", seconds=round((latest - now).total_seconds()))
                    for schedule in DBOS.list_schedules():
                        DBOS.delete_schedule(schedule["schedule_name"])
                    _schedule(app)
                    _make_up_round(app)
                latest = now
            except Exception:
                structlog.get_logger().exception("step_failed", step="clock")

    threading.Thread(target=watch, args=[app.clock()], name="clock", daemon=True).start()
    try:
        yield
    finally:
        has_stopped.set()


@contextmanager
def _step(name: str) -> Iterator[App]:
    try:
        yield _apps[0]
    except Exception as error:
        structlog.get_logger().exception("step_failed", step=name)
        raise StepError(type(error).__name__) from None


@DBOS.workflow()
def round_is_due(_tick: Any, _context: Any) -> None:
    _start_round()


@DBOS.workflow()
def make_round(due: str) -> None:
    _reassess_since(due)


@DBOS.step(retries_allowed=True, interval_seconds=5, backoff_rate=1, max_attempts=120)
def _reassess_since(due: str) -> None:
    with _step("round") as app:
        if reassessed := rounds.run_round(app, datetime.fromisoformat(due)):
            structlog.get_logger().info("round_made", due=due, patients=reassessed)


@DBOS.workflow()
def sweep_outbox(_tick: Any, _context: Any) -> None:
    for webhook_id in _webhooks_due():
        DBOS.start_workflow(deliver_to, webhook_id)


@DBOS.step()
def _webhooks_due() -> list[int]:
    with _step("sweep") as app:
        return deliveries.webhooks_due(app)


@DBOS.workflow()
def deliver_to(webhook_id: int) -> None:
    _deliver(webhook_id)


@DBOS.step()
def _deliver(webhook_id: int) -> None:
    with _step("delivery") as app:
        deliveries.deliver(app, webhook_id)


@DBOS.workflow()
def keep_house(_tick: Any, _context: Any) -> None:
    _purge_finished_work()
    _finish_round_and_tidy()


@DBOS.step()
def _purge_finished_work() -> None:
    cutoff = (datetime.now(UTC) - FINISHED_WORK_KEPT).isoformat()
    old = DBOS.list_workflows(status=FINISHED, end_time=cutoff, limit=20_000, load_input=False, load_output=False)
    DBOS.delete_workflows([workflow.workflow_id for workflow in old])


@DBOS.step()
def _finish_round_and_tidy() -> None:
    """A round whose process died, or whose database was away for long, is finished here."""
    with _step("housekeeping") as app:
        if app.clock() - (due := rounds.latest_round(app)) > ROUND_OVERDUE:
            rounds.run_round(app, due)
        rounds.tidy(app)
        outcomes.follow_up(app)

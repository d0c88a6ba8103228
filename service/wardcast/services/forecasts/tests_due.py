"""Who needs which test by when, from the rows that each reassessment stores."""

from collections.abc import Iterable, Sequence
from datetime import datetime

from pydantic import Field, TypeAdapter

from wardcast.errors import InputError
from wardcast.monitors.engine.answer import Answer
from wardcast.record.testing import DueTest, soonest
from wardcast.record.times import HOUR
from wardcast.services.context import App, Principal
from wardcast.services.forecasts.summaries import Person
from wardcast.services.pagination import Page
from wardcast.storage import worklist
from wardcast.storage.database import AnyRow


class ScheduledTest(Answer):
    analyte: str
    due_at: datetime
    not_before: datetime | None = Field(description="A sample taken earlier does not count.")
    last_at: datetime | None = Field(description="When the last sound result was taken.")
    reason: str


class DueItem(Person):
    patient_id: str
    ward: str | None
    due_at: datetime = Field(description="That of the first of `tests`.")
    overdue: bool
    tests: list[ScheduledTest] = Field(description="The next of each analyte, the earliest first.")


_TESTS = TypeAdapter(list[ScheduledTest])


def scheduled(tests: Iterable[DueTest]) -> list[ScheduledTest]:
    return _TESTS.validate_python([test._asdict() | {"reason": f"Because of {test.reason}."} for test in tests])


def stored_tests(due: Iterable[DueTest]) -> dict[str, float | str | None]:
    """The columns of a worklist row."""
    if not (tests := soonest(list(due))):
        return {"test_due_at": None, "tests": None}
    return {"test_due_at": tests[0].due_at, "tests": _TESTS.dump_json(scheduled(tests)).decode()}


def read_tests_due(
    app: App,
    caller: Principal,
    wards: Sequence[str] = (),
    within_hours: float | None = None,
    cursor: str | None = None,
    limit: int = 50,
) -> Page[DueItem]:
    """The earliest first."""
    now = app.clock().timestamp()
    until = None if within_hours is None else now + within_hours * HOUR
    with app.database.reading() as db:
        rows = worklist.tests_due(db, caller.reach, wards, until, _place(cursor) if cursor else None, limit + 1)
    page = rows[:limit]
    app.audit(caller, "tests_due.read", [row.patient_key for row in page])
    following = f"{page[-1].test_due_at!r}_{page[-1].patient_key}" if len(rows) > limit else None
    return Page[DueItem](items=[_item(row, now) for row in page], next=following)


def _item(row: AnyRow, now: float) -> DueItem:
    return DueItem(
        **vars(Person.model_validate_json(row.person or "{}")),
        patient_id=row.patient_id,
        ward=row.ward,
        due_at=row.test_due_at,
        overdue=row.test_due_at <= now,
        tests=_TESTS.validate_json(row.tests),
    )


def _place(cursor: str) -> tuple[float, int]:
    try:
        due_at, key = cursor.split("_")
        return float(due_at), int(key) % 2**63
    except ValueError:
        raise InputError("This is not this list's cursor. Send the `next` of the page before.", "cursor") from None

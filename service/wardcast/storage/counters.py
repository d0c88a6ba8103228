"""Counts that every process shares."""

from sqlalchemy import Connection, case

from wardcast.storage.database import insert_for
from wardcast.storage.tables import counters


def add(db: Connection, name: str, amount: int, period: int = 0) -> int:
    """The new total, which starts again in a later period. The counter stays locked until the transaction ends."""
    # The next period may have begun on another machine. One beyond that came from a clock that was ahead.
    is_stale = ~counters.c.period.between(period, period + 1)
    statement = (
        insert_for(db.dialect.name, counters)
        .values(name=name, period=period, value=amount)
        .on_conflict_do_update(
            index_elements=[counters.c.name],
            set_={
                "value": case((is_stale, amount), else_=counters.c.value + amount),
                "period": case((is_stale, period), else_=counters.c.period),
            },
        )
        .returning(counters.c.value)
    )
    return int(db.execute(statement).scalar_one())

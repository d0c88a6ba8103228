"""Counts that every process shares."""

from functools import cache

from sqlalchemy import BigInteger, Connection, Insert, bindparam, case

from wardcast.storage.database import insert_for
from wardcast.storage.prepared import run
from wardcast.storage.tables import counters


def add(db: Connection, name: str, amount: int, period: int = 0) -> int:
    """The new total, which starts again in a later period. The counter stays locked until the transaction ends."""
    return int(run(db, _adding(db.dialect.name), counter=name, amount=amount, now=period)[0].value)


@cache
def _adding(dialect: str) -> Insert:
    amount, period = bindparam("amount", type_=BigInteger), bindparam("now", type_=BigInteger)
    # The next period may have begun on another machine. One beyond that came from a clock that was ahead.
    is_stale = ~counters.c.period.between(period, period + 1)
    return (
        insert_for(dialect, counters)
        .values(name=bindparam("counter"), period=period, value=amount)
        .on_conflict_do_update(
            index_elements=[counters.c.name],
            set_={
                "value": case((is_stale, amount), else_=counters.c.value + amount),
                "period": case((is_stale, period), else_=counters.c.period),
            },
        )
        .returning(counters.c.value)
    )

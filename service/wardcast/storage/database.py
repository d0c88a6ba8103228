"""Connections and transactions, on SQLite or PostgreSQL."""

import math
import shutil
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from functools import lru_cache
from operator import itemgetter
from pathlib import Path
from typing import Any, cast

from sqlalchemy import URL, Connection, Dialect, Row, Table, create_engine, event, exc, insert, make_url, select
from sqlalchemy.dialects import postgresql, sqlite

from wardcast.errors import CannotWriteError, ConflictError, InputError, UnavailableError

AnyRow = Row[*tuple[Any, ...]]

WAIT_SECONDS = 30
BRIEF_WAIT_SECONDS = 0.5
RETRY_AFTER_SECONDS = 2
SCRUB_WAIT_MS, SCRUB_RETRY_SECONDS = 20, 1.0
LEAST_FREE_BYTES = 2**20
WRITE_FAULT_REMEMBERED_SECONDS = 5
KEPT_CONNECTIONS = 4
OLDEST_SQLITE = (3, 35)  # the first with RETURNING
SQLITE_PRAGMAS = ("synchronous=FULL", "foreign_keys=ON", "secure_delete=ON")
POSTGRESQL_OPTIONS = {"connect_timeout": 5, "tcp_user_timeout": 15_000, "keepalives_idle": 10}
NO_ANSWER = "The database is not answering. Send the request again; a write that is repeated is not doubled."
DISK_FULL = "The database's disk is full. Free some space, and send the request again."
DISK_REFUSES = "The database's disk refuses writes: it is full, past a quota, or failing. Mend that, and send again."
READ_ONLY = "The database is read-only. Make it writable, and send the request again."
WRITE_FAULTS = {
    "SQLITE_FULL": DISK_FULL,
    "SQLITE_IOERR_SHMSIZE": DISK_REFUSES,
    "SQLITE_IOERR_SHMOPEN": DISK_REFUSES,
    "SQLITE_IOERR_WRITE": DISK_REFUSES,
    "SQLITE_IOERR_FSYNC": DISK_REFUSES,
    "SQLITE_READONLY": READ_ONLY,
    "53100": DISK_FULL,
    "25006": READ_ONLY,
}
"""By SQLite's name for the error, or PostgreSQL's SQLSTATE."""

request_arrived: ContextVar[float | None] = ContextVar("request_arrived", default=None)
"""On the monotonic clock. A request's waits for a thread, a connection and a lock all count against one limit."""


class Database:
    def __init__(self, address: str, exclusive: bool = False) -> None:
        """`exclusive` shuts other processes out of SQLite, which then needs no room on the disk to be read."""
        self.url = read_url(address)
        self.file = Path(self.url.database or "") if self.url.get_backend_name() == "sqlite" else None
        self.jobs_file = self.file and self.file.with_name(f"{self.file.name}-jobs")
        options: dict[str, Any] = {"hide_parameters": True, "pool_size": 10, "pool_timeout": WAIT_SECONDS}
        # SQLite makes a waiting writer poll. This process's own writers queue here instead.
        self._turn = threading.Lock()
        # SQLite's connections stay out of the pool between uses, since a checkout costs more than most queries.
        self._kept: list[Connection] = []
        self._most_kept = 0 if self.file is None or exclusive else KEPT_CONNECTIONS
        self._scrubber: threading.Timer | None = None
        self._scrubbing = threading.Lock()
        self._is_closed = False
        self._write_fault = (-math.inf, "")
        if self.file is None:
            self.engine = create_engine(self.url, pool_pre_ping=True, connect_args=POSTGRESQL_OPTIONS, **options)
            event.listen(self.engine, "connect", _limit_waits)
        else:
            if sqlite3.sqlite_version_info < OLDEST_SQLITE:
                raise InputError(f"This Python has SQLite {sqlite3.sqlite_version}. Use 3.35 or later, or PostgreSQL.")
            create_private(self.file)
            arguments = {"timeout": WAIT_SECONDS, "isolation_level": None}
            self.engine = create_engine(self.url, connect_args=arguments, **options)
            if exclusive:
                event.listen(self.engine, "connect", lambda new, _: new.execute("PRAGMA locking_mode=EXCLUSIVE"))
            event.listen(self.engine, "connect", _set_pragmas)

    @property
    def address(self) -> str:
        """The database URL without its password, safe to display."""
        shown = self.url._replace(password=None, drivername=self.url.get_backend_name())
        return shown.difference_update_query(["password", "sslpassword"]).render_as_string()

    def reading(self) -> "Reading":
        return Reading(self)

    def reading_at_once(self) -> "Reading | None":
        """Only if no query would wait for a lock or the network: on SQLite, an open reader waits for no writer."""
        return Reading(self, db) if (db := self._kept_connection()) else None

    @contextmanager
    def writing(self, wait_seconds: float | None = None) -> Iterator[Connection]:
        """One transaction, committed on leaving. On SQLite it holds the write lock throughout."""
        deadline = time.monotonic() + (wait_seconds or _seconds_to_wait())
        self._take_turn(deadline)
        try:
            with self.reading() as db:
                if self.file is None:
                    with db.begin():
                        _limit_statements(db, deadline)
                        yield db
                else:
                    driver = driver_of(db)
                    _execute_when_free(driver, "BEGIN IMMEDIATE", deadline)
                    yield db
                    driver.commit()
        except CannotWriteError as error:
            self._write_fault = time.monotonic(), str(error)
            raise
        finally:
            if self.file is not None:
                self._turn.release()

    def _take_turn(self, deadline: float) -> None:
        if self.file is not None and not self._turn.acquire(timeout=max(deadline - time.monotonic(), 0)):
            raise UnavailableError(NO_ANSWER, RETRY_AFTER_SECONDS)

    def _kept_connection(self) -> Connection | None:
        """The one last used, which has the newest pages in its cache."""
        try:
            return self._kept.pop()
        except IndexError:
            return None

    def _connect(self) -> Connection:
        return self._kept_connection() or self.engine.connect()

    def _give_back(self, db: Connection) -> None:
        """Rolls back whatever is not committed."""
        if len(self._kept) >= self._most_kept or db.invalidated or driver_of(db).in_transaction:
            db.close()
        else:
            db.rollback()
            self._kept.append(db)

    def ping(self) -> None:
        with self.reading() as db:
            db.exec_driver_sql("SELECT 1 FROM alembic_version").all()

    def check_room(self) -> None:
        """A small write may still fit on a disk that refuses larger ones, so a trial write is not proof enough."""
        if self.file is not None and shutil.disk_usage(self.file).free < LEAST_FREE_BYTES:
            raise CannotWriteError(DISK_FULL, RETRY_AFTER_SECONDS)
        failed_at, cause = self._write_fault
        if time.monotonic() - failed_at < WRITE_FAULT_REMEMBERED_SECONDS:
            raise CannotWriteError(cause, RETRY_AFTER_SECONDS)

    def scrub(self) -> None:
        """Leave no copy of deleted rows in SQLite's log. PostgreSQL's vacuum reuses their space in its own time.

        A reader keeps the log in use. To wait for it would stall every writer, so this tries again in the background.
        """
        if self.file is None:
            return
        with self._scrubbing:
            if self._scrubber is not None:
                self._scrubber.cancel()
            if not self._is_closed and not self._empty_log():
                self._scrubber = threading.Timer(SCRUB_RETRY_SECONDS, self.scrub)
                self._scrubber.daemon = True
                self._scrubber.start()

    def _empty_log(self) -> bool:
        with suppress(UnavailableError), ExitStack() as stack:
            self._take_turn(time.monotonic() + BRIEF_WAIT_SECONDS)
            stack.callback(self._turn.release)
            db = stack.enter_context(self.reading())
            db.exec_driver_sql(f"PRAGMA busy_timeout = {SCRUB_WAIT_MS}")
            stack.callback(db.exec_driver_sql, f"PRAGMA busy_timeout = {WAIT_SECONDS * 1000:.0f}")
            return not db.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").one().busy
        return False

    def close(self) -> None:
        with self._scrubbing:
            self._is_closed, self._most_kept = True, 0
        while db := self._kept_connection():
            db.close()
        self.engine.dispose()


class Reading:
    """The use of a connection. The driver's errors leave it as our own."""

    def __init__(self, database: Database, db: Connection | None = None) -> None:
        self._database, self._db = database, db

    def __enter__(self) -> Connection:
        try:
            self._db = self._db or self._database._connect()
        except Exception as error:
            _raise_own(error)
            raise
        return self._db

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        self.close()
        if error is not None:
            _raise_own(error)

    def close(self) -> None:
        """Gives the connection back, which may be done before leaving."""
        db, self._db = self._db, None
        try:
            if db is not None:
                self._database._give_back(db)
        except Exception as error:
            _raise_own(error)
            raise


def driver_of(db: Connection) -> sqlite3.Connection:
    """On SQLite only."""
    return cast(sqlite3.Connection, db.connection.dbapi_connection)


def create_private(file: Path) -> None:
    """SQLite gives its side files the mode of the main one, so that is made first."""
    if not file.exists():
        file.touch(mode=0o600)


def add_row(db: Connection, table: Table, **values: Any) -> AnyRow:
    return db.execute(insert(table).values(values).returning(table)).one()


def all_rows(db: Connection, table: Table) -> list[AnyRow]:
    return list(db.execute(select(table).order_by(table.c.id)))


def row_by_id(db: Connection, table: Table, row_id: int) -> AnyRow | None:
    return db.execute(select(table).where(table.c.id == row_id)).first()


def add_rows(db: Connection, table: Table, rows: list[dict[str, Any]]) -> None:
    _write_rows(db, table, rows, replaces=False)


def insert_for(dialect: str, table: Table) -> postgresql.Insert | sqlite.Insert:
    """An insert that knows `ON CONFLICT`."""
    return sqlite.insert(table) if dialect == "sqlite" else postgresql.insert(table)


def upsert(db: Connection, table: Table, rows: list[dict[str, Any]]) -> None:
    _write_rows(db, table, rows, replaces=True)


def _write_rows(db: Connection, table: Table, rows: list[dict[str, Any]], replaces: bool) -> None:
    """The values go to the driver as they are, since SQLAlchemy's pass over each costs more than SQLite's insert."""
    if rows:
        text, in_order = _compiled(db.dialect, table, tuple(rows[0]), replaces)
        if db.dialect.name == "sqlite":
            driver_of(db).executemany(text, map(in_order, rows))
        else:
            db.exec_driver_sql(text, rows)


@lru_cache(maxsize=256)
def _compiled(dialect: Dialect, table: Table, columns: tuple[str, ...], replaces: bool) -> tuple[str, Any]:
    statement = (_upsert(dialect.name, table) if replaces else insert(table)).inline()
    compiled = statement.compile(dialect=dialect, column_keys=list(columns))
    names = compiled.positiontup
    return compiled.string, names and (itemgetter(*names) if len(names) > 1 else lambda row: (row[names[0]],))


def _upsert(dialect: str, table: Table) -> postgresql.Insert | sqlite.Insert:
    statement = insert_for(dialect, table)
    others = {column.name: statement.excluded[column.name] for column in table.c if not column.primary_key}
    return statement.on_conflict_do_update(index_elements=list(table.primary_key), set_=others)


def read_url(address: str) -> URL:
    try:
        url = make_url(address)
    except (exc.ArgumentError, ValueError):
        url = URL.create("unknown")
    if url.get_backend_name() in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:"):
        return URL.create("sqlite", database=str(Path(url.database or "").expanduser().absolute()))
    raise InputError("Set WARDCAST_DATABASE_URL to sqlite:///FILE or to postgresql://USER:PASSWORD@HOST/DATABASE.")


def _seconds_to_wait() -> float:
    if (arrived := request_arrived.get()) is None:
        return WAIT_SECONDS
    return max(arrived + WAIT_SECONDS - time.monotonic(), BRIEF_WAIT_SECONDS)


def _set_pragmas(connection: Any, _record: Any) -> None:
    _execute_when_free(connection, "PRAGMA journal_mode=WAL", time.monotonic() + WAIT_SECONDS)
    for pragma in SQLITE_PRAGMAS:
        connection.execute(f"PRAGMA {pragma}")


def _execute_when_free(connection: Any, statement: str, deadline: float) -> None:
    """Try every millisecond.

    SQLite's own waiting slows to ten tries a second, so a busy process starves others, and it does not wait at all
    to change the journal's mode.
    """
    connection.execute("PRAGMA busy_timeout = 0")
    try:
        while True:
            try:
                connection.execute(statement)
                return
            except sqlite3.OperationalError as error:
                if not error.sqlite_errorname.startswith("SQLITE_BUSY") or time.monotonic() > deadline:
                    raise
                time.sleep(0.001)
    finally:
        connection.execute(f"PRAGMA busy_timeout = {WAIT_SECONDS * 1000:.0f}")


def _limit_waits(connection: Any, _record: Any) -> None:
    """By default, a machine that dies in a transaction keeps its locks for two hours, and others wait as long."""
    connection.execute(
        "SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 3;"
        f"SET tcp_user_timeout = '25s'; SET lock_timeout = '{WAIT_SECONDS}s'"
    )
    connection.commit()


def _limit_statements(db: Connection, deadline: float) -> None:
    """`lock_timeout` starts again each time that a waiter moves up the queue for a row."""
    if request_arrived.get() is not None:
        left = max(deadline - time.monotonic(), BRIEF_WAIT_SECONDS)
        db.exec_driver_sql(f"SET LOCAL statement_timeout = {left * 1000:.0f}")


def _raise_own(error: BaseException) -> None:
    """Raises our own error for one of the driver's, if there is one."""
    if isinstance(error, exc.IntegrityError | sqlite3.IntegrityError):
        raise ConflictError("Another request changed this at the same moment. Send the request again.") from error
    if isinstance(error, exc.DBAPIError | exc.TimeoutError | sqlite3.OperationalError):
        cause = getattr(error, "orig", error)
        if fault := WRITE_FAULTS.get(getattr(cause, "sqlite_errorname", None) or getattr(cause, "sqlstate", "")):
            raise CannotWriteError(fault, RETRY_AFTER_SECONDS) from error
        if isinstance(error, exc.OperationalError | exc.InterfaceError | exc.TimeoutError | sqlite3.OperationalError):
            raise UnavailableError(NO_ANSWER, RETRY_AFTER_SECONDS) from error

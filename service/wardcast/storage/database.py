"""Connections and transactions, on SQLite or PostgreSQL."""

import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Row, Table, create_engine, event, exc, insert, make_url, select
from sqlalchemy.dialects import postgresql, sqlite

from wardcast.errors import ConflictError, InputError, UnavailableError

AnyRow = Row[*tuple[Any, ...]]

WAIT_SECONDS = 30
RETRY_AFTER_SECONDS = 2
SQLITE_PRAGMAS = ("synchronous=FULL", "foreign_keys=ON", "secure_delete=ON")
POSTGRESQL_OPTIONS = {"connect_timeout": 5, "tcp_user_timeout": 15_000, "keepalives_idle": 10}
_insert = cache(insert)


class Database:
    def __init__(self, address: str) -> None:
        self.url = read_url(address)
        self.file = Path(self.url.database or "") if self.url.get_backend_name() == "sqlite" else None
        self.jobs_file = self.file and self.file.with_name(f"{self.file.name}-jobs")
        options: dict[str, Any] = {"hide_parameters": True, "pool_size": 10, "pool_timeout": WAIT_SECONDS}
        self._turn: AbstractContextManager[object] = nullcontext()
        if self.file is None:
            self.engine = create_engine(self.url, pool_pre_ping=True, connect_args=POSTGRESQL_OPTIONS, **options)
            event.listen(self.engine, "connect", _limit_waits)
        else:
            create_private(self.file)
            arguments = {"timeout": WAIT_SECONDS, "isolation_level": None}
            self.engine = create_engine(self.url, connect_args=arguments, **options)
            event.listen(self.engine, "connect", _set_pragmas)
            # SQLite makes a waiting writer poll. This process's own writers queue here instead.
            self._turn = threading.Lock()

    @property
    def address(self) -> str:
        """The database URL without its password, safe to display."""
        shown = self.url._replace(password=None, drivername=self.url.get_backend_name())
        return shown.difference_update_query(["password", "sslpassword"]).render_as_string()

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        with _own_errors(), self.engine.connect() as db:
            yield db

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        """One transaction, committed on leaving. On SQLite it holds the write lock throughout."""
        with self._turn, _own_errors(), self.engine.begin() as db:
            if self.file is not None:
                _execute_when_free(db.connection.driver_connection, "BEGIN IMMEDIATE")
            yield db

    def ping(self) -> None:
        with self.reading() as db:
            db.exec_driver_sql("SELECT 1 FROM alembic_version").all()

    def scrub(self) -> None:
        """Leave no copy of deleted rows in SQLite's log. PostgreSQL's vacuum reuses their space in its own time."""
        if self.file is not None:
            with self._turn, self.reading() as db:
                db.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").all()

    def close(self) -> None:
        self.engine.dispose()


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
    if rows:
        db.execute(_insert(table), rows)


def insert_for(dialect: str, table: Table) -> postgresql.Insert | sqlite.Insert:
    """An insert that knows `ON CONFLICT`."""
    return sqlite.insert(table) if dialect == "sqlite" else postgresql.insert(table)


def upsert(db: Connection, table: Table, rows: list[dict[str, Any]]) -> None:
    if rows:
        db.execute(_upsert(db.dialect.name, table), rows)


@cache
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


def _set_pragmas(connection: Any, _record: Any) -> None:
    _execute_when_free(connection, "PRAGMA journal_mode=WAL")
    for pragma in SQLITE_PRAGMAS:
        connection.execute(f"PRAGMA {pragma}")


def _execute_when_free(connection: Any, statement: str) -> None:
    """Try every millisecond.

    SQLite's own waiting slows to ten tries a second, so a busy process starves others, and it does not wait at all
    to change the journal's mode.
    """
    deadline = time.monotonic() + WAIT_SECONDS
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


@contextmanager
def _own_errors() -> Iterator[None]:
    try:
        yield
    except exc.IntegrityError as error:
        raise ConflictError("Another request changed this at the same moment. Send the request again.") from error
    except (exc.OperationalError, exc.InterfaceError, exc.TimeoutError, sqlite3.OperationalError) as error:
        message = "The database is not answering. Send the request again; a write that is repeated is not doubled."
        raise UnavailableError(message, RETRY_AFTER_SECONDS) from error

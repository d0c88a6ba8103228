"""Copies of the whole database. The job engine's tables are left out, as a start rebuilds them."""

import os
import sqlite3
import subprocess
import tempfile
from contextlib import closing, suppress
from pathlib import Path

from sqlalchemy import exc, inspect

from wardcast.errors import CannotWriteError, InputError, UnavailableError
from wardcast.storage.database import Database
from wardcast.storage.schema import cannot_open

SQLITE_MARK = b"SQLite format 3\0"
POSTGRESQL_MARK = b"PGDMP"


def open_source(address: str) -> Database:
    """With no other process open, SQLite must make an index file to read its log, which a full disk has no room for."""
    database = Database(address)
    with suppress(UnavailableError, exc.DatabaseError):  # `table_names` reports these
        try:
            database.ping()
        except CannotWriteError:
            database.close()
            return Database(address, exclusive=True)
    return database


def table_names(database: Database) -> list[str]:
    try:
        with database.reading() as db:
            return inspect(db).get_table_names()
    except (UnavailableError, exc.DatabaseError) as error:
        raise cannot_open(database, error) from None


def write(database: Database, file: Path) -> None:
    """The database at one instant, while others write to it. The file is private, and appears whole or not at all."""
    with tempfile.TemporaryDirectory(prefix=f".{file.name}.", dir=file.parent) as folder:
        partial = Path(folder).absolute() / "partial"
        partial.touch(mode=0o600)
        if database.file is None:
            _run(database, "pg_dump", "--format=custom", "--exclude-schema=dbos", f"--file={partial}")
        else:
            try:
                with database.engine.connect() as db:
                    db.exec_driver_sql("VACUUM INTO ?", (str(partial),))
            except exc.DatabaseError as error:
                raise InputError(f"The backup failed: {error.orig}.") from None
        _flush(partial)
        partial.rename(file)
    _flush(file.parent)


def check_kind(file: Path, for_sqlite: bool) -> None:
    with file.open("rb") as stream:
        start = stream.read(len(SQLITE_MARK))
    if not start.startswith((SQLITE_MARK, POSTGRESQL_MARK)):
        raise InputError(f"{file} is not a file that `wardcast backup` wrote. If it was compressed, unpack it first.")
    if (start == SQLITE_MARK) != for_sqlite:
        kind = "PostgreSQL" if for_sqlite else "SQLite"
        raise InputError(f"{file} is a backup of {kind}. Set WARDCAST_DATABASE_URL to an empty {kind} database.")


def restore(database: Database, file: Path) -> None:
    """Into an empty database: all of it or none."""
    if database.file is None:
        _run(database, "pg_restore", "--single-transaction", "--no-owner", "--no-privileges", str(file.absolute()))
        return
    try:
        with closing(sqlite3.connect(f"{file.absolute().as_uri()}?immutable=1", uri=True)) as source:
            # SQLite reads a last page that was cut short as if it ended in zeros.
            [size] = source.execute("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size").fetchone()
            if size != file.stat().st_size or source.execute("PRAGMA integrity_check").fetchall() != [("ok",)]:
                raise sqlite3.DatabaseError("it is damaged or cut short")
            source.execute("SELECT version_num FROM alembic_version")
            with closing(sqlite3.connect(database.file)) as target:
                source.backup(target)
    except sqlite3.DatabaseError as error:
        raise InputError(f"Cannot restore {file}: {error}.") from None


def _run(database: Database, program: str, *arguments: str) -> None:
    """Anyone on the machine can read a command line, so the password goes in the environment."""
    password = database.url.normalized_query.get("password", [database.url.password])[0]
    environment = os.environ | ({"PGPASSWORD": password} if password else {})
    # libpq does not read a plus in a query as a space.
    place, mark, query = database.address.partition("?")
    command = [program, "--no-password", f"--dbname={place}{mark}{query.replace('+', '%20')}", *arguments]
    try:
        done = subprocess.run(command, env=environment, capture_output=True, text=True, errors="replace")
    except FileNotFoundError:
        raise InputError(f"{program} is not on the PATH. Install PostgreSQL's client, as new as the server.") from None
    if done.returncode:
        # Later lines may quote a row.
        raise InputError(done.stderr.partition("\n")[0] or f"{program} was stopped.")


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)

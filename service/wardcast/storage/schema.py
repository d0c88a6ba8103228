"""Bringing a database to the newest revision."""

from contextlib import suppress
from pathlib import Path

from sqlalchemy import exc

from wardcast.errors import CannotWriteError, InputError, UnavailableError
from wardcast.storage.database import Database

_PACKAGE = Path(__file__).parents[1]
MIGRATIONS = _PACKAGE / "migrations" if (_PACKAGE / "migrations").is_dir() else _PACKAGE.parents[1] / "migrations"
"""A wheel carries them inside the package, and a checkout at its top level."""
ADVISORY_LOCK = 0x77617264


def migrate(database: Database, revision: str = "head") -> None:
    """All or nothing, and safe when several processes start at once."""
    if revision == "head" and _is_newest(database):
        return
    from alembic import command
    from alembic.config import Config
    from alembic.migration import MigrationContext
    from alembic.script import ScriptDirectory

    config = Config()
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    known = {script.revision for script in ScriptDirectory.from_config(config).walk_revisions()}
    try:
        with database.writing() as db:
            if database.file is None:
                db.exec_driver_sql("SET LOCAL lock_timeout = 0")
                db.exec_driver_sql(f"SELECT pg_advisory_xact_lock({ADVISORY_LOCK})")
            current = MigrationContext.configure(db).get_current_revision()
            if current is not None and current not in known:
                raise InputError(f"The database is at revision {current}, from a newer wardcast. Run that version.")
            config.attributes["connection"] = db
            command.upgrade(config, revision)
    except (UnavailableError, exc.DatabaseError) as error:
        raise cannot_open(database, error) from None


def _is_newest(database: Database) -> bool:
    """The usual case, which needs neither the write lock nor Alembic. A revision's file starts with its number."""
    newest = max(file.name.partition("_")[0] for file in MIGRATIONS.glob("versions/[0-9]*.py"))
    with suppress(exc.DatabaseError, UnavailableError), database.reading() as db:
        return bool(db.exec_driver_sql("SELECT version_num FROM alembic_version").scalar() == newest)
    return False


def cannot_open(database: Database, error: Exception) -> InputError:
    cause = error if isinstance(error, CannotWriteError) else error.__cause__ or error
    return InputError(f"Cannot open {database.address}: {getattr(cause, 'orig', cause)}")

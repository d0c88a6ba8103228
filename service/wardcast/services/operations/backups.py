"""Backup and restore."""

from contextlib import closing
from pathlib import Path

from wardcast.errors import CannotWriteError, InputError
from wardcast.services.context import App, Principal
from wardcast.settings import Settings
from wardcast.storage import alerts, backups
from wardcast.storage.database import Database, read_url
from wardcast.storage.schema import migrate

MOST_CHANGES_PER_SECOND = 1000
SAME_URL = "Set WARDCAST_DATABASE_URL as the service has it."


def back_up(settings: Settings, caller: Principal, file: Path) -> bool:
    """Returns whether the audit trail took its entry. A full disk does not, and is when a backup is most needed.

    It migrates nothing, so a backup that a new version takes before an upgrade still suits the old one.
    """
    if file.exists():
        raise InputError(f"{file} exists, and a backup overwrites nothing. Name a new file.")
    if not file.parent.is_dir():
        raise InputError(f"There is no folder {file.parent}. Make it first.")
    url = read_url(settings.database_url)
    if url.get_backend_name() == "sqlite" and not Path(url.database or "").exists():
        raise InputError(f"There is no database at {url.database}. {SAME_URL}")
    with closing(backups.open_source(settings.database_url)) as database:
        if "audit" not in backups.table_names(database):
            raise InputError(f"{database.address} is not a wardcast database. {SAME_URL}")
        try:
            with App(settings, database).transaction(caller) as tx:
                tx.audit("database.backup")
        except CannotWriteError:
            is_audited = False
        else:
            is_audited = True
        backups.write(database, file)
    return is_audited


def restore(settings: Settings, caller: Principal, file: Path) -> None:
    backups.check_kind(file, for_sqlite=read_url(settings.database_url).get_backend_name() == "sqlite")
    with closing(Database(settings.database_url)) as database:
        if backups.table_names(database):
            raise InputError(f"{database.address} is not empty. Set WARDCAST_DATABASE_URL to a new database.")
        backups.restore(database, file)
        if database.jobs_file is not None:
            # A jobs file left from the lost database would mark the latest round as done.
            database.jobs_file.unlink(missing_ok=True)
        migrate(database)
        with App(settings, database).transaction(caller) as tx:
            # Readers of the feed hold cursors from after the backup, and would skip changes numbered below them.
            alerts.skip_sequences_to(tx.db, int(tx.now * MOST_CHANGES_PER_SECOND))
            tx.audit("database.restore")

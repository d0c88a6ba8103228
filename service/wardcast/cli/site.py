"""What the commands that touch the database share."""

import getpass
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from wardcast.services.context import App, Principal


@contextmanager
def open_site() -> Iterator[tuple["App", "Principal"]]:
    from wardcast.services.context import App

    app = App.open()
    with closing(app.database):
        yield app, operator()


def operator() -> "Principal":
    """Anyone with database access acts as an admin, and is audited under their OS account."""
    from wardcast.services.context import Principal

    return Principal(f"command line: {getpass.getuser()}", "admin")

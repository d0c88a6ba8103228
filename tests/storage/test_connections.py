from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest

from wardcast.errors import ConflictError
from wardcast.storage import counters, tables
from wardcast.storage.database import Database, add_rows
from wardcast.storage.schema import migrate

ROW = {"name": "beds", "period": 0, "value": 1}


@pytest.fixture
def database(database_url):
    with closing(Database(database_url)) as opened:
        migrate(opened)
        yield opened


@pytest.mark.parametrize("reads_first", [False, True])
def test_a_write_that_fails_leaves_no_row_and_no_lock(database, database_url, reads_first):
    def write_twice():
        with database.writing() as db:
            if reads_first:
                db.exec_driver_sql("SELECT 1")
            add_rows(db, tables.counters, [ROW, ROW])

    with pytest.raises(ConflictError):
        write_twice()
    with closing(Database(database_url)) as other, other.writing(1) as db:
        assert counters.add(db, "beds", 5) == 5
    with database.writing(1) as db:
        assert counters.add(db, "beds", 1) == 6


def test_a_reader_that_waits_for_a_connection_gets_one(database):
    def read():
        with database.reading() as db:
            return db.exec_driver_sql("SELECT 1").scalar()

    with ThreadPoolExecutor() as pool:
        with ExitStack() as stack:
            assert len({stack.enter_context(database.reading()) for _ in range(20)}) == 20
            waiting = pool.submit(read)
        assert waiting.result(10) == 1


def test_only_an_open_connection_to_sqlite_is_read_at_once(database):
    reading = database.reading_at_once()
    assert (reading is None) == (database.file is None)
    assert database.reading_at_once() is None
    if reading:
        reading.close()
    database.close()
    assert (database.reading_at_once(), database.engine.pool.checkedout()) == (None, 0)

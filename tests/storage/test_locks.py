from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from tests.builders import lab
from tests.postgres import wait_until
from tests.sites import Site
from wardcast.storage import patients


def test_a_writer_that_a_merge_overtook_keeps_no_lock_that_its_undoing_needs(cluster):
    def ask(query):
        with site.app.database.reading() as db:
            return db.exec_driver_sql(query).scalars().all()

    def free_while_holding():
        with site.app.database.writing() as db:
            patients.lock_by_id(db, ["a"])
            return ask("SELECT id FROM patients FOR NO KEY UPDATE SKIP LOCKED")

    with closing(Site(cluster.new_database())) as site, ThreadPoolExecutor() as pool:
        for name in "ab":
            site.send(name, lab(0, 4.2))
        with site.app.database.writing() as db:
            locked = patients.lock_by_id(db, ["a", "b"])
            patients.move(db, locked["a"], [locked["a"].key], locked["b"])
            writer = pool.submit(free_while_holding)
            wait_until(lambda: ask("SELECT pid FROM pg_locks WHERE NOT granted"))
        assert writer.result() == ["a"]

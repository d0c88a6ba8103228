"""Working storage on disk, so that memory does not grow with a file. SQLite deletes it, even after a crash."""

import json
import sqlite3
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any


class Scratch:
    def __init__(self) -> None:
        self._db = sqlite3.connect("")
        self._db.executescript(
            "PRAGMA journal_mode = OFF; CREATE TABLE item (key, body);"
            "CREATE TABLE tally (key PRIMARY KEY, times) WITHOUT ROWID; CREATE TABLE named (key PRIMARY KEY, body);"
        )

    def close(self) -> None:
        self._db.close()

    def tally(self, key: str) -> int:
        """How often this key has now been seen."""
        sql = "INSERT INTO tally VALUES (?, 1) ON CONFLICT DO UPDATE SET times = times + 1 RETURNING times"
        return int(self._db.execute(sql, (key,)).fetchall()[0][0])

    def put(self, key: str, body: object) -> None:
        self._db.execute("INSERT OR REPLACE INTO named VALUES (?, ?)", (json.dumps(key), json.dumps(body)))

    def get(self, key: str) -> Any:
        row = self._db.execute("SELECT body FROM named WHERE key = ?", (json.dumps(key),)).fetchone()
        return row and json.loads(row[0])

    def add(self, items: Iterable[tuple[str | int, object]]) -> None:
        """Keys, and what JSON can hold."""
        self._db.executemany("INSERT INTO item VALUES (?, ?)", ((key, json.dumps(body)) for key, body in items))

    def groups(self) -> Iterator[tuple[Any, list[Any], float]]:
        """Each key, its items in the order added, and the share of all items given so far."""
        done, (total,) = 0, self._db.execute("SELECT max(rowid) FROM item").fetchone()
        for key, rows in groupby(self._db.execute("SELECT key, body FROM item ORDER BY key, rowid"), lambda r: r[0]):
            items = [json.loads(body) for _, body in rows]
            done += len(items)
            yield key, items, done / total

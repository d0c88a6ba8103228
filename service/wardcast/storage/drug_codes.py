"""The names of drug codes, from the RxNorm release that the site loaded."""

from collections.abc import Mapping

from sqlalchemy import Connection, bindparam, select

from wardcast.storage.database import upsert
from wardcast.storage.prepared import run
from wardcast.storage.tables import drug_codes

_c = drug_codes.c
_NAMES = select(_c.code, _c.name).where(
    _c.system == bindparam("system"), _c.code.in_(bindparam("codes", expanding=True))
)


def save(db: Connection, system: str, names: Mapping[str, str]) -> None:
    upsert(db, drug_codes, [{"system": system, "code": code, "name": name} for code, name in names.items()])


def names_of(db: Connection, system: str, codes: list[str]) -> dict[str, str]:
    return {row.code: row.name for row in run(db, _NAMES, system=system, codes=codes)}

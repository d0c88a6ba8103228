import pytest
from sqlalchemy import bindparam, select

from tests.builders import lab
from wardcast.storage.prepared import run
from wardcast.storage.tables import patients

IDS = ["a", "b?", "c", "d"]
ASKED = select(patients.c.id).where(
    patients.c.id.in_(bindparam("these", expanding=True)),
    patients.c.id != bindparam("but"),
    patients.c.id.in_(bindparam("those", expanding=True)),
)


@pytest.mark.parametrize("these", [[], ["b?"], IDS[:3]])
def test_a_statement_takes_lists_of_any_length_beside_single_values(site, these):
    for name in IDS:
        site.send(name, lab(0, 4.2))
    with site.app.database.reading() as db:
        for those in ([], ["b?"], IDS[1:]):
            found = {row.id for row in run(db, ASKED, these=these, but="c", those=those)}
            assert found == set(these) & set(those) - {"c"}

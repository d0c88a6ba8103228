"""Which patients a caller may reach, as a condition that any query can take."""

from collections.abc import Collection
from dataclasses import dataclass

from sqlalchemy import ColumnElement, Connection, select, true

from wardcast.record.wards import ward_key
from wardcast.storage.tables import patients, worklist


@dataclass(frozen=True)
class Reach:
    """None is no limit. A patient's ward is that of their worklist row, which stays after they go home."""

    wards: tuple[str, ...] | None = None
    patient_key: int | None = None
    """The one patient for whom the EHR launched the pages."""

    @property
    def is_limited(self) -> bool:
        return self.wards is not None or self.patient_key is not None

    def covers(self, patient_key: ColumnElement[int]) -> ColumnElement[bool]:
        """True for the rows whose patient, under any of their merged ids, is within reach."""
        if not self.is_limited:
            return true()
        own, placed, named = patients.alias(), worklist.alias(), patients.alias()
        query = select(own.c.key).where(own.c.key == patient_key)
        if self.wards is not None:
            on_ward = placed.c.ward_key.in_([ward_key(ward) for ward in self.wards])
            query = query.where(placed.c.patient_key == own.c.record_key, on_ward)
        if self.patient_key is not None:
            query = query.where(named.c.record_key == own.c.record_key, named.c.key == self.patient_key)
        return query.exists()


EVERYONE = Reach()


def beyond(db: Connection, reach: Reach, patient_keys: Collection[int]) -> dict[int, bool]:
    """Those of these patients who are out of reach, each with whether anything is on record of them."""
    query = (
        select(patients.c.key, worklist.c.patient_key.is_not(None))
        .outerjoin(worklist, worklist.c.patient_key == patients.c.record_key)
        .where(patients.c.key.in_(patient_keys), ~reach.covers(patients.c.key))
    )
    return dict(db.execute(query).all())

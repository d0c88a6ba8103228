from datetime import UTC, datetime, timedelta, timezone

from hypothesis import given
from hypothesis import strategies as st

from wardcast.record.events import Administration, Encounter, Lab, Order, Procedure, identity
from wardcast.record.stored import Stored

ZONES = st.sampled_from([UTC, timezone(timedelta(hours=5, minutes=30)), timezone(timedelta(hours=-8))])
TIMES = st.builds(datetime.fromtimestamp, st.floats(0, 1e10), ZONES)
TEXTS = st.sampled_from(["4", 'a "b", c\\', "Kalium μ", "[{"])
NUMBERS = st.sampled_from([0, 4, 4.25, 1e-7, 1e9])


def built(model, required, **optional):
    fields = st.fixed_dictionaries(required, optional={"id": TEXTS, "updated_at": st.none() | TIMES, **optional})
    return fields.map(model.model_validate)


EVENTS = st.one_of(
    built(
        Lab,
        {"analyte": TEXTS, "collected_at": TIMES},
        value=NUMBERS | TEXTS,
        reported_at=st.none() | TIMES,
        hemolyzed=st.booleans(),
        status=st.sampled_from(["final", "withdrawn"]),
    ),
    built(Administration, {"drug": TEXTS, "given_at": TIMES}, dose=NUMBERS, end=TIMES, order_id=TEXTS),
    built(Encounter, {"type": st.just("admit"), "at": TIMES}, ward=TEXTS),
    built(Procedure, {"code": st.just("dialysis"), "start": TIMES}, end=TIMES),
    built(Order, {"drug": TEXTS, "start": TIMES}, dose=NUMBERS, times_of_day=st.just(["08:00"]), reported_at=TIMES),
)


@given(st.lists(EVENTS, max_size=6))
def test_stored_events_come_back_as_they_were(events):
    columns = [[event.kind, identity(event), event.as_json(), event.digest] for event in events]
    stored = Stored(*zip(*columns, strict=True))
    for event, back, (_, name, fields) in zip(events, stored.events(), stored.fields(), strict=True):
        assert (back.as_json(), back.changed().digest, name) == (event.as_json(), event.digest, identity(back))
        for field in type(event).model_fields:
            value = getattr(event, field)
            assert (value, type(value)) == (getattr(back, field), type(fields[field]))
            assert fields[field] == value

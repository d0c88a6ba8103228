from datetime import timedelta, timezone

from hypothesis import given
from hypothesis import strategies as st

from tests.builders import at, lab, patient, timeline
from wardcast.record.events import BaseEvent, Lab
from wardcast.record.stored import Stored
from wardcast.record.versions import Version, current_events, outcome_of


def values(*arrivals):
    return [result.value for result in timeline(arrivals, 10).results("potassium")]


def test_a_replay_of_a_corrected_result_changes_nothing():
    first, corrected = lab(0, 6.1, id="L"), lab(0, 4.1, id="L", status="corrected")
    assert values(first, corrected, first) == [4.1]
    assert outcome_of(Version(0, "L", first), [Version(0, "L", first), Version(0, "L", corrected)]) == (
        "ignored_replay",
        False,
    )


def test_a_replay_stands_again_when_updated_at_says_it_is_newer():
    assert values(lab(0, 6.1, id="L"), lab(0, 4.1, id="L"), lab(0, 6.1, id="L", updated_at=at(3))) == [6.1]


def test_the_later_version_stands_though_it_arrives_first():
    assert values(lab(0, 4.1, id="L", updated_at=at(2)), lab(0, 6.1, id="L", updated_at=at(1))) == [4.1]


def test_a_preliminary_result_never_supersedes_a_final_one():
    assert values(lab(0, 6.1, id="L"), lab(0, 4.1, id="L", status="preliminary", updated_at=at(5))) == [6.1]


def test_with_no_id_the_content_is_the_identity():
    elsewhere = lab(0, 4.2).changed(collected_at=at(0).astimezone(timezone(timedelta(hours=2))))
    assert values(lab(0, 4.2), elsewhere, lab(0, 4.2, status="preliminary"), lab(0, 4.3)) == [4.2, 4.3]


words = st.sampled_from(["potassium", '"collected_at": "', '", "reported_at": "x', "µ"])
moments = st.builds(at, st.integers(0, 3))
labs = st.builds(
    Lab,
    analyte=words,
    value=st.sampled_from([None, 0.0, -0.0, 4.2, "4.2"]),
    collected_at=moments,
    reported_at=st.none() | moments,
)
other_fields = {
    "id": "a",
    "updated_at": at(1),
    "unit": "g",
    "comparator": ">",
    "hemolyzed": True,
    "status": "corrected",
}


@given(labs, labs, st.sampled_from(list(other_fields.items())))
def test_a_results_digest_does_not_depend_on_those_before_it(first, second, change):
    moved = first.changed(collected_at=second.collected_at, reported_at=second.reported_at)
    for each in (first, moved, first.changed(value=second.value), first.changed(**dict([change])), second):
        assert each._canonical_text() == BaseEvent._canonical_text(each)


def test_a_result_with_no_id_is_withdrawn_by_its_content():
    assert values(lab(0, 6.4), lab(0, 6.4, status="withdrawn")) == []


def test_clearing_a_fact_differs_from_leaving_it_out_and_survives_storage():
    cleared = patient(sex="male", ward=None)
    assert cleared.digest != patient(sex="male").digest
    [stored] = Stored([cleared.kind], [], [cleared.model_dump_json(exclude_unset=True)], [cleared.digest]).events()
    assert stored.changed().digest == cleared.digest


stamped = st.builds(
    lambda id, value, status, stamp: lab(0, value, id=id, status=status, updated_at=at(stamp)),
    st.sampled_from("AB"),
    st.sampled_from([4.0, 5.0, 6.0]),
    st.sampled_from(["preliminary", "final", "corrected", "withdrawn"]),
    st.integers(0, 3),
)


@given(st.lists(stamped, min_size=1, max_size=8), st.randoms())
def test_stamped_versions_settle_the_same_in_any_order_and_with_any_replays(versions, chance):
    arrivals = versions + chance.choices(versions, k=4)
    chance.shuffle(arrivals)
    assert {e.id: e.digest for e in current_events(arrivals)} == {e.id: e.digest for e in current_events(versions)}

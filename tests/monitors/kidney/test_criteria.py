import contextlib
import io
from collections import defaultdict

import pandas as pd
import pytest
from akiFlagger import AKIFlagger
from hypothesis import given
from hypothesis import strategies as st

from tests.builders import FAR_FUTURE
from wardcast.ingest.tables.events_file import EventsFile
from wardcast.record.kidney.criteria import UMOL_L_PER_MG_DL, Series, kdigo, nhs
from wardcast.record.record import Record
from wardcast.record.state import ClinicalState
from wardcast.record.times import DAY

# Earlier results in umol/L by their age in days, the new result, and the KDIGO and NHS stages.
CASES = [
    ({1: 80}, 106, 0, 0),
    ({1: 80}, 107, 1, 1),
    ({3: 80}, 110, 0, 0),
    ({5: 80}, 120, 1, 1),
    ({5: 80}, 160, 2, 2),
    ({5: 80}, 240, 3, 3),
    ({1: 330}, 360, 3, 1),
    ({1: 400}, 405, 0, 0),
    ({30: 70, 90: 80, 200: 120}, 125, None, 1),
    ({60: 230}, 360, None, 3),
    ({400: 80}, 200, None, None),
]


def series(by_age, per_mg_dl=1):
    ages = sorted(by_age, reverse=True)
    return Series([-age * DAY for age in ages], [by_age[age] / per_mg_dl for age in ages])


@pytest.mark.parametrize(("earlier", "value", "by_kdigo", "by_nhs"), CASES)
def test_both_rules_stage_the_reference_cases(earlier, value, by_kdigo, by_nhs):
    findings = [rule(series(earlier, UMOL_L_PER_MG_DL), 0, value / UMOL_L_PER_MG_DL) for rule in (kdigo, nhs)]
    assert [finding and finding.stage for finding in findings] == [by_kdigo, by_nhs]


def test_a_slow_rise_calls_for_a_repeat():
    assert nhs(series({3: 80}, UMOL_L_PER_MG_DL), 0, 110 / UMOL_L_PER_MG_DL).repeat
    assert not nhs(series({3: 80}, UMOL_L_PER_MG_DL), 0, 106 / UMOL_L_PER_MG_DL).repeat


def test_windows_include_their_oldest_instant_and_thresholds_survive_rounding():
    assert kdigo(series({2: 0.9}), 0, 1.2).stage == 1
    assert kdigo(series({2.001: 0.9}), 0, 1.2).stage == 0
    assert kdigo(series({7: 0.8}), 0, 1.2).stage == 1
    assert kdigo(series({7.001: 0.8}), 0, 1.2) is None


def test_the_nhs_rule_counts_whole_days():
    assert nhs(series({7.9: 1}), 0, 2).basis == "lowest of 7 days"
    assert nhs(series({8: 1}), 0, 2).basis == nhs(series({365.9: 1}), 0, 2).basis == "median of the past year"
    assert nhs(series({366: 1}), 0, 2) is None


def test_a_child_reaches_nhs_stage_3_at_a_lower_level():
    assert [nhs(series({60: 1.2}), 0, 2.0, age).stage for age in (5, 40)] == [3, 1]


levels = st.floats(0.2, 12)


@given(st.dictionaries(st.floats(0.01, 6.9), levels, min_size=1), levels, levels)
def test_a_higher_result_never_has_a_lower_stage(earlier, one, other):
    for rule in (kdigo, nhs):
        assert rule(series(earlier), 0, min(one, other)).stage <= rule(series(earlier), 0, max(one, other)).stage


def test_staging_agrees_with_akiflagger_on_the_cohort_but_for_the_4_mg_dl_rule(shared):
    """Dialysis and reporting delays, which akiFlagger does not read, are left out."""
    labs = defaultdict(list)
    for entry in EventsFile(shared / "data/cohort/events.csv", None, FAR_FUTURE):
        if entry.event.kind == "lab" and entry.event.analyte == "creatinine":
            labs[entry.patient_id].append(entry.event.changed(reported_at=None))
    rows = []
    for number, events in enumerate(labs.values()):
        record = Record({event.collected_at: event for event in events}.values())
        for result in record.results["creatinine"]:
            finding = ClinicalState(record, result.time).kidney.finding
            rows.append((number, result.time, result.value, finding.stage if finding else 0, finding and finding.basis))
    ours = pd.DataFrame(rows, columns=["patient_id", "time", "creatinine", "stage", "basis"])
    ours = ours.assign(time=pd.to_datetime(ours.time, unit="s"), inpatient=True)
    with contextlib.redirect_stdout(io.StringIO()):
        theirs = AKIFlagger(padding=None).returnAKIpatients(ours[["patient_id", "time", "creatinine", "inpatient"]])
    both = ours.merge(theirs.reset_index()[["patient_id", "time", "aki"]], validate="1:1")

    by_long_baseline = both.basis.isin(["median of the past year", "baseline at the injury's onset"])
    by_level = (both.creatinine >= 4) & (both.aki > 0)
    expected = both.aki.where(~by_level, 3)
    assert len(both) == len(ours) > 7000
    assert (both.stage >= expected).all()
    assert both[(both.stage != expected) & ~by_long_baseline].to_dict("records") == []

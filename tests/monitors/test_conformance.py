"""Each shared rule, run over every registered monitor. A new monitor needs a line in `EXAMPLES`."""

from dataclasses import replace
from typing import NamedTuple

import pytest
from hypothesis import given as for_all
from hypothesis import strategies as st
from pydantic import TypeAdapter

from tests.builders import given, lab, order, patient, timeline
from wardcast.alerts.urgency import urgency
from wardcast.monitors.registry import load_monitors
from wardcast.services.forecasts.assessing import assess
from wardcast.settings import variables

MONITORS = load_monitors()
NOW = 24 * 30 + 11.9
EARLIER, LATER = NOW - 12.4, NOW - 0.4


class Example(NamedTuple):
    """A patient with a normal result, and a value that is critical for them."""

    normal: float
    critical: float
    orders: tuple = ()
    indication: str | None = None


EXAMPLES = {
    "potassium": Example(4.2, 6.8, (order(0), lab(NOW - 30, 90, "egfr")), "heart_failure"),
    "kidney": Example(0.9, 3.6),
    "tacrolimus": Example(7.0, 26.0, (order(0, 2, "tacrolimus", every_hours=12),), "nephrotic_syndrome"),
    "hemoglobin": Example(10.5, 6.2, (order(0, 4000, "epoetin", unit="IU", every_hours=56),)),
    "vancomycin": Example(
        14.0,
        38.0,
        (order(0, 1000, "vancomycin", every_hours=12), patient(weight_kg=75), lab(NOW - 60, 1, "creatinine")),
    ),
    "magnesium": Example(0.85, 4.4),
}


class Subject:
    def __init__(self, name):
        self.monitor, self.example = MONITORS[name], EXAMPLES[name]
        self.spec, self.normal, self.critical = self.monitor.spec, self.example.normal, self.example.critical
        self.side = 1 if self.critical > self.normal else -1

    def result(self, hours, value, **fields):
        return lab(hours, value, self.spec.analyte, **fields)

    def events(self, *results, conditions=()):
        facts = {"age_years": 60, "sex": "male", "indication": self.example.indication, "conditions": conditions}
        history = [*self.example.orders, self.result(EARLIER - 24, self.normal)]
        return [patient(monitors=[self.spec.name], **facts), *history, *results]

    def assess(self, *results, **options):
        return self.monitor.assess(timeline(self.events(*results, **options), NOW))

    def criticals(self, *results):
        flags = self.assess(*results).flags
        return [flag.code for flag in flags if flag.severity == "critical" and flag.kind == "measured"]


@pytest.fixture(params=MONITORS, scope="module")
def subject(request):
    return Subject(request.param)


def test_a_sound_result_raises_a_critical_and_a_sound_repeat_clears_it(subject):
    critical = subject.result(EARLIER, subject.critical)
    assert subject.criticals(critical)
    assert not subject.criticals(critical, subject.result(LATER, subject.normal))


def test_a_preliminary_result_raises_the_flag_that_its_value_deserves(subject):
    doubtful = subject.result(LATER, subject.critical, status="preliminary")
    assert subject.criticals(doubtful) == subject.criticals(subject.result(LATER, subject.critical))
    assert "preliminary" in subject.assess(doubtful).flags[0].message


def test_a_preliminary_result_clears_nothing_and_lowers_no_rank(subject):
    critical, doubtful = (
        subject.result(EARLIER, subject.critical),
        subject.result(LATER, subject.normal, status="preliminary"),
    )
    assert subject.criticals(critical, doubtful) == subject.criticals(critical)
    assert urgency(subject.assess(critical, doubtful)) >= urgency(subject.assess(critical))


def test_a_preliminary_result_changes_no_refusal_into_a_dose(subject):
    results = [subject.result(EARLIER, subject.critical), subject.result(LATER, subject.normal, status="preliminary")]
    advised = subject.monitor.advise(timeline(subject.events(*results), NOW)).advised
    assert advised is None or advised.dose == 0


def test_a_bound_counts_only_in_the_direction_that_it_proves(subject):
    outwards, inwards = (">", "<")[:: subject.side]
    critical = subject.result(EARLIER, subject.critical)
    assert subject.criticals(subject.result(LATER, subject.critical, comparator=outwards))
    assert not subject.criticals(subject.result(LATER, subject.critical, comparator=inwards))
    assert subject.criticals(critical, subject.result(LATER, subject.normal, comparator=outwards))
    assert not subject.criticals(critical, subject.result(LATER, subject.normal, comparator=inwards))
    assert subject.criticals(critical, subject.result(LATER, subject.critical + subject.side, comparator=inwards))


def test_of_two_results_from_one_minute_the_worse_counts(subject):
    assert subject.criticals(subject.result(LATER, subject.critical), subject.result(LATER + 0.005, subject.normal))


def test_an_unreadable_result_is_a_warning_until_a_sound_one_follows_and_clears_nothing(subject):
    def warns(*results):
        flags = subject.assess(*results).flags
        return any((flag.code, flag.severity) == (subject.spec.unreadable.code, "warning") for flag in flags)

    clotted = subject.result(EARLIER, None, unreadable="clotted")
    assert warns(clotted)
    assert warns(clotted, subject.result(LATER, subject.normal, status="preliminary"))
    assert not warns(clotted, subject.result(LATER, subject.normal))
    assert subject.criticals(subject.result(EARLIER - 12, subject.critical), clotted)
    assert subject.monitor.watches(timeline([clotted], NOW))


def test_an_empty_record_is_not_calm_and_gets_no_dose(subject):
    empty = timeline([], NOW)
    assessment, advised = subject.monitor.assess(empty), subject.monitor.advise(empty).advised
    assert (assessment.risk, assessment.trajectory, subject.monitor.watches(empty)) == (None, [], False)
    assert "cannot_assess" in [flag.code for flag in assessment.flags]
    assert advised is None


@pytest.mark.parametrize(
    "denied",
    ["no sepsis", "no transplant", "never had a kidney transplant", "no diarrhoea", "Addison's ruled out"],
)
def test_a_condition_that_is_denied_changes_nothing(subject, denied):
    assert subject.assess(conditions=[denied]) == subject.assess()


@pytest.mark.parametrize("stated", ["ESRD", "N18.6", "CKD 5 on HD", "haemodialysis"])
def test_every_way_to_state_dialysis_means_the_same(subject, stated):
    assert subject.assess(conditions=[stated]) == subject.assess(conditions=["chronic_dialysis"])


def test_an_empty_setting_means_its_default(monkeypatch):
    for name in variables().values():
        monkeypatch.setenv(name, "")
    assert [one.settings for one in load_monitors().values()] == [one.settings for one in MONITORS.values()]


results = st.lists(
    st.tuples(
        st.sampled_from([EARLIER - 12, EARLIER, LATER]),
        st.floats(0, 1.2),
        st.sampled_from(
            [{}, {}, {"status": "preliminary"}, {"hemolyzed": True}, {"comparator": "<"}, {"comparator": ">"}]
        ),
    ),
    max_size=5,
)


@for_all(results, st.randoms())
def test_the_order_of_arrival_changes_nothing_and_answers_keep_to_the_spec(subject, drawn, random):
    spec, step = subject.spec, subject.critical - subject.normal
    events = subject.events(
        *(subject.result(t, round(subject.normal + share * step, 1), **more) for t, share, more in drawn)
    )
    events += [given(EARLIER, 40, "furosemide")]
    one, other = (timeline(each, NOW) for each in (events, random.sample(events, len(events))))
    assessment, advice = subject.monitor.assess(one), subject.monitor.advise(one)
    assert (assessment, advice) == (subject.monitor.assess(other), subject.monitor.advise(other))
    assert all(flag.kind == spec.flag_types[flag.code].kind for flag in assessment.flags)
    assert TypeAdapter(spec.details).validate_python(assessment.details) == assessment.details
    assert TypeAdapter(spec.advice_details).validate_python(advice.details) == advice.details


@pytest.mark.parametrize("analyte", ["potassium", "potassium_blood_gas"])
def test_a_high_potassium_bars_more_tacrolimus_however_it_was_measured(analyte):
    tacrolimus = Subject("tacrolimus")
    low = [tacrolimus.result(hours, 3.0) for hours in (EARLIER - 48, EARLIER, LATER)]
    doses = [
        tacrolimus.monitor.advise(timeline(tacrolimus.events(*low, lab(LATER, k, analyte)), NOW)).advised.dose
        for k in (4.2, 6.8)
    ]
    assert doses[0] > 2 >= doses[1]


@pytest.mark.parametrize(("condition", "barred"), [("not on dialysis", False), ("pre-dialysis", False), ("ESRD", True)])
def test_only_dialysis_bars_more_spironolactone(condition, barred):
    potassium = Subject("potassium")
    events = potassium.events(potassium.result(LATER, 4.0), conditions=[condition])
    assert potassium.monitor.advise(timeline(events, NOW)).advised.dose == (0 if barred else 50)


@pytest.mark.parametrize(("name", "low", "present"), [("potassium", 4.0, 25), ("tacrolimus", 3.0, 2)])
def test_an_unreadable_creatinine_bars_a_higher_dose(name, low, present):
    subject = Subject(name)
    events = subject.events(*(subject.result(hours, low) for hours in (EARLIER - 48, EARLIER, LATER)))
    assert subject.monitor.advise(timeline(events, NOW)).advised.dose > present
    events.append(lab(LATER, None, "creatinine", unreadable="clotted"))
    assert subject.monitor.advise(timeline(events, NOW)).advised.dose == present


@pytest.mark.parametrize("broken", ["fit", "rules", "schedule"])
def test_a_crash_hides_no_critical_result(subject, monkeypatch, broken):
    def crash(*_):
        raise ZeroDivisionError

    results = [subject.result(EARLIER, subject.normal), subject.result(LATER, subject.critical)]
    expected = subject.criticals(*results)
    monkeypatch.setattr(
        subject.monitor, "spec", replace(subject.spec, **{broken: [crash] if broken == "rules" else crash})
    )
    made = assess(subject.monitor, timeline(subject.events(*results), NOW))
    assert made.has_failed
    assert made.latest.value == subject.critical
    assert [flag.code for flag in made.flags if flag.severity == "critical"] == expected != []
    assert "Assessment failed" in [flag.title for flag in made.flags]

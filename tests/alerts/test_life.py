"""The alert state machine on its own, with no database."""

from itertools import count

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from tests.builders import at, encounter, given, lab, order, patient, seconds, timeline
from wardcast.alerts import life
from wardcast.alerts.ledger import Ledger
from wardcast.alerts.watch import watch
from wardcast.errors import ConflictError, InputError
from wardcast.monitors.potassium.monitor import PotassiumMonitor
from wardcast.monitors.registry import load_monitors
from wardcast.record.state import ClinicalState

MONITOR = PotassiumMonitor()
HIGH, LOW = "hyperkalemia_measured", "hypokalemia_measured"
VALUES = st.sampled_from([2.4, 2.9, 3.2, 3.6, 4.2, 5.4, 5.7, 6.0, 7.1])


class Stay:
    def __init__(self, *events, monitor=MONITOR):
        self.events, self.hours, self.delivery = [encounter(0), lab(0, 90, "egfr"), *events], 0, "sent"
        self.monitors = {monitor.spec.name: monitor}
        self.ledger = Ledger({monitor.spec.name: monitor.spec}, lambda *_: self.delivery)

    @property
    def live(self):
        return {alert.topic: alert for alert in self.ledger.live}

    def send(self, hours, *events, crashes=False, topic=HIGH):
        """The changes to the alerts of one topic."""
        self.events, self.hours = [*self.events, *events], hours
        self.state = state = ClinicalState.of(timeline(self.events, hours))
        seen = watch(self.monitors, state, lambda one: (one.failure if crashes else one.assess)(state))
        return [step.change for step in self.ledger.follow(seen) if step.change and step.alert.topic == topic]

    def result(self, hours, value, crashes=False, **fields):
        return self.send(hours, lab(hours, value, **fields), crashes=crashes)

    def answer(self, response, reason=None, seen=None, topic=HIGH, actor="pharmacist"):
        alert = self.live[topic]
        step = life.answered(alert, self.ledger.history(alert), response, actor, reason, seen, seconds(self.hours))
        return step and self.ledger.take(step).alert.state

    def close(self, topic=HIGH):
        alert = self.live[topic]
        self.ledger.take(life.dismissed(alert, self.ledger.history(alert), "pharmacist", "Repeated elsewhere", None))


def test_an_alert_opens_escalates_eases_and_closes():
    stay = Stay()
    assert [stay.result(*each) for each in [(1, 5.7), (2, 5.8), (3, 6.3), (4, 5.4)]] == [
        ["opened"],
        [],
        ["escalated"],
        [],
    ]
    assert stay.live[HIGH].easing
    assert stay.result(5, 4.4) == ["closed"]


def test_an_answer_holds_until_the_alert_escalates_and_a_stale_one_is_refused():
    stay = Stay()
    stay.result(1, 5.7)
    with pytest.raises(InputError):
        stay.answer("overridden")
    assert [stay.answer("acknowledged"), stay.answer("acknowledged")] == ["acknowledged", None]
    stay.result(2, 6.4)
    assert stay.live[HIGH].state == "open"
    with pytest.raises(ConflictError):
        stay.answer("acknowledged", seen=2)


def test_a_doubtful_result_does_not_make_the_next_one_look_like_a_rebound():
    stay = Stay()
    assert [stay.result(1, 6.5), stay.result(2, 4.0, status="preliminary"), stay.result(3, 6.5)] == [["opened"], [], []]


def test_a_crashed_monitor_closes_nothing():
    stay = Stay()
    stay.result(1, 6.5)
    assert stay.result(2, 4.0, crashes=True) == []
    assert (set(stay.live), stay.live[HIGH].easing) == ({HIGH, "cannot_assess"}, False)


def test_a_withheld_alert_is_released_once_nothing_withholds_it():
    stay = Stay()
    stay.delivery = "silent_mode"
    stay.result(1, 5.7)
    stay.delivery = "sent"
    assert stay.result(2, 5.7) == ["released"]


def withdrawn(hours, value, id):
    return lab(hours, value, id=id, status="withdrawn")


@pytest.mark.parametrize(
    ("first", "later", "changes"),
    [
        (lab(1, 6.3, hemolyzed=True), [(2, 6.3)], [["escalated"]]),
        (lab(1, 6.6, status="preliminary"), [(2, 6.5)], [["escalated"]]),
        (lab(1, 6.1), [(2, 5.9), (3, 6.0)], [[], ["escalated"]]),
        (lab(1, 6.1), [(2, 6.2)], [[]]),
    ],
)
def test_an_answer_ends_when_a_doubtful_result_is_confirmed_or_a_critical_returns(first, later, changes):
    stay = Stay()
    stay.send(1, first)
    stay.answer("overridden", "Repeat sent")
    assert [stay.result(*each) for each in later] == changes


def test_an_answered_critical_reopens_after_6_hours_with_no_sound_repeat_but_only_in_hospital():
    stay, home = Stay(), Stay(encounter(0.5, "discharge"))
    for each in (stay, home):
        each.result(1, 6.4)
        each.answer("acknowledged")
        assert each.send(6.9, lab(5, 4.0, status="preliminary")) == []
    assert (stay.send(7), home.send(7)) == (["escalated"], [])
    stay.send(8)
    stay.answer("acknowledged")
    assert (stay.send(13.9), stay.send(14)) == ([], ["escalated"])


def test_an_answer_ends_when_the_risk_has_doubled_and_grown_by_10_points():
    stay, topic = Stay(lab(0.5, 25, "egfr"), order(0, 5, "ramipril")), "hyperkalemia_predicted"
    stay.result(1, 5.0)
    stay.answer("acknowledged", topic=topic)

    def risk():
        return next(flag.risk for flag in MONITOR.assess(stay.state).flags if flag.code == topic)

    seen, changes = risk(), []
    for hours, value in [(2, 5.0), (3, 5.4), (4, 5.5), (5, 5.5)]:
        changes.append(stay.send(hours, lab(hours, value), topic=topic))
        assert any(changes) == (risk() >= max(2 * seen, seen + 0.1))
    assert changes.count(["escalated"]) == 1


def test_a_second_answer_is_recorded_beside_the_first():
    stay = Stay()
    stay.result(1, 5.7)
    assert [stay.answer("acknowledged", actor=name) for name in "ab"] == ["acknowledged"] * 2
    assert stay.result(2, 5.8) == []
    assert (stay.live[HIGH].answered_for, stay.live[HIGH].title) == ("Potassium 5.7 mmol/L", "Potassium 5.8 mmol/L")


@pytest.mark.parametrize("mistake", [4.9, 5.4, 5.7, 7.5])
def test_withdrawing_a_mistaken_result_restores_the_answer(mistake):
    stay = Stay()
    stay.result(1, 6.2)
    stay.answer("overridden", "Being treated")
    stay.result(2, mistake, id="wrong")
    assert {"opened", "escalated"}.isdisjoint(stay.send(3, withdrawn(2, mistake, "wrong")))
    assert (stay.live[HIGH].state, stay.live[HIGH].severity) == ("overridden", "critical")


def test_an_answer_to_a_mistaken_result_does_not_pass_to_the_true_one():
    stay = Stay()
    stay.result(1, 5.7)
    stay.result(2, 7.5, id="wrong")
    stay.answer("overridden", "Another patient's")
    assert stay.send(3, withdrawn(2, 7.5, "wrong")) == ["closed", "opened"]


def test_a_corrected_result_takes_its_alert_with_no_easing():
    stay = Stay()
    stay.result(1, 6.5, id="k")
    assert stay.send(2, lab(1, 5.4, id="k", status="corrected")) == ["closed"]


@pytest.mark.parametrize(
    ("value", "topic", "days"), [(3.2, LOW, 0), (5.7, HIGH, 30), (2.8, LOW, 999), (6.1, HIGH, 999)]
)
def test_how_long_an_alert_outlives_the_discharge(value, topic, days):
    stay = Stay()
    stay.result(1, value)
    stay.send(2, encounter(2, "discharge"))
    for day in (1, 29, 31, 500):
        stay.send(24 * day)
        assert (topic in stay.live) == (day < days)


def test_a_closed_alert_stays_closed_until_a_new_result_and_death_closes_all():
    stay = Stay()
    stay.result(1, 6.4)
    stay.close()
    assert (stay.send(30), stay.result(31, 6.4)) == ([], ["opened"])
    assert stay.send(32, patient(deceased_at=at(32)), lab(31.5, 7.0)) == ["closed"]
    assert stay.live == {}


class Ward(RuleBasedStateMachine):
    """The oracle knows only what was sent: results are far enough apart for no repeat to confirm another."""

    def __init__(self):
        super().__init__()
        self.stay, self.results, self.closed, self.is_dead, self.serial = Stay(), {}, set(), False, count()
        self.is_in, self.owed = True, None
        self.send()

    def send(self, *events, hours=0.5):
        self.stay.send(self.stay.hours + hours, *events)

    def report(self, name, time, value, doubt, **fields):
        self.results[name] = (time, value, bool(doubt))
        self.send(lab(time, value, id=name, updated_at=at(self.stay.hours), **doubt | fields))

    @rule(value=VALUES, doubt=st.sampled_from([{}, {}, {"hemolyzed": True}]))
    def result(self, value, doubt):
        self.stay.hours += 25 * (bool(doubt) or any(is_doubtful for *_, is_doubtful in self.results.values()))
        self.report(f"k{next(self.serial)}", self.stay.hours, value, doubt)

    @precondition(lambda self: self.results)
    @rule(data=st.data(), value=st.none() | VALUES)
    def correct_or_withdraw(self, data, value):
        name = data.draw(st.sampled_from(sorted(self.results)))
        time, old, is_doubtful = self.results.pop(name)
        if value is None:
            self.send(withdrawn(time, old, name).changed(updated_at=at(self.stay.hours)))
        else:
            self.report(name, time, value, {"hemolyzed": True} if is_doubtful else {}, status="corrected")

    @precondition(lambda self: self.stay.live)
    @rule(data=st.data(), how=st.sampled_from(["acknowledged", "overridden", "close"]))
    def answer(self, data, how):
        topic = data.draw(st.sampled_from(sorted(self.stay.live)))
        if how == "close":
            self.closed |= {(topic, result[:2]) for result in self.results.values()}
            self.stay.close(topic)
        else:
            self.stay.answer(how, "Seen", topic=topic)
        self.send()

    @rule()
    def move(self):
        self.is_in = not self.is_in
        self.send(encounter(self.stay.hours, "admit" if self.is_in else "discharge"))

    @rule(hours=st.sampled_from([3, 7, 60, 24 * 40]))
    def wait(self, hours):
        self.send(hours=hours)

    @precondition(lambda self: len(self.results) > 4)
    @rule()
    def die(self):
        self.is_dead = True
        self.send(patient(deceased_at=at(self.stay.hours)))

    @invariant()
    def a_sound_critical_has_an_alert(self):
        sound = max((result[:2] for result in self.results.values() if not result[2]), default=None)
        was_owed, self.owed = self.owed == sound, None
        if self.is_dead or sound is None or 3.0 <= sound[1] < 6.0:
            assert not (self.is_dead and self.stay.live)
            return
        topic = HIGH if sound[1] >= 6 else LOW
        # One that only comes to stand after 30 days opens no alert, but one that had its alert keeps it.
        if (topic, sound) not in self.closed and (self.stay.hours - sound[0] <= 30 * 24 or was_owed):
            alert = self.stay.live.get(topic)
            assert (alert and alert.severity) == "critical"
            self.owed = sound

    @invariant()
    def no_alert_rests_on_a_withdrawn_result(self):
        titles = {f"Potassium {value} mmol/L" for _, value, _ in self.results.values()}
        times = {seconds(time) for time, _, _ in self.results.values()}
        for topic in self.stay.live.keys() & {HIGH, LOW}:
            alert = self.stay.live[topic]
            assert alert.title.startswith(tuple(titles))
            assert alert.result_at in times


test_no_critical_is_lost_and_no_alert_rests_on_a_withdrawn_result = Ward.TestCase
Ward.TestCase.settings = settings(max_examples=40, stateful_step_count=20)


def test_one_gap_in_testing_is_one_alert_though_its_reason_comes_and_goes():
    diuresis = {"drug": "furosemide", "route": "iv", "every_hours": 12}
    stay, severities = Stay(lab(0, 4.2), order(0, 40, **diuresis, end=at(60))), []
    tests = [lab(412, 4.2), lab(412, 90, "egfr")]
    for hours, events in [(50, []), (400, []), (410, [order(409, 40, **diuresis)]), (412, tests)]:
        stay.send(hours, *events)
        severities.append([alert.severity for alert in stay.ledger.live if alert.code == "lab_overdue"])
    assert severities == [["warning"], ["info"], ["warning"], []]
    assert sum(alert.code == "lab_overdue" for alert in stay.ledger.alerts.values()) == 1


def salt(hours, mmol=20, **fields):
    return order(hours, mmol, "potassium_chloride", unit="mmol", **fields)


def overridden(*events, monitor=MONITOR):
    stay = Stay(*events, monitor=monitor)
    stay.send(2)
    assert stay.live
    for topic in stay.live:
        stay.answer("overridden", "Seen", topic=topic)
    return stay


def to_answer(stay):
    return {topic for topic, alert in stay.live.items() if alert.state == "open" and alert.severity != "info"}


LONG, RATE, SODIUM = -2400, "potassium_infusion_rate", "diuretic_at_low_sodium"
DRIP = [lab(1, 3.6), salt(1, route="iv", over_hours=0.8, every_hours=4)]
TRIMETHOPRIM = [lab(1, 4.2), order(LONG), order(LONG, 10, "lisinopril"), order(1, 960, "bactrim", every_hours=12)]
CYP3A = [lab(1, 4.0), lab(1, 128, "sodium"), order(LONG, 25, "eplerenone"), order(1, 500, "clarithromycin")]
INDAPAMIDE = [lab(1, 4.2), lab(1, 124, "sodium"), order(LONG, 2.5, "indapamide")]
RAMIPRIL = [lab(1, 5.7), order(LONG, 5, "ramipril")]


@pytest.mark.parametrize(
    ("events", "topic", "harmless", "danger"),
    [
        (DRIP, RATE, lab(20, 3.8), lab(21, 5.4)),
        (DRIP, RATE, salt(22, route="iv", over_hours=0.8, every_hours=None), salt(23, route="iv", over_hours=0.1)),
        (TRIMETHOPRIM, "trimethoprim_interaction", lab(20, 4.2), lab(21, 5.5)),
        (CYP3A, "mra_with_cyp3a_inhibitor", lab(20, 126, "sodium"), lab(21, 122, "sodium")),
        (INDAPAMIDE, SODIUM, lab(20, 122, "sodium"), lab(21, 119, "sodium")),
        (RAMIPRIL, HIGH, order(20, 5, "ramipril"), order(22, 10, "ramipril")),
        (RAMIPRIL, HIGH, order(20, 40, "furosemide"), order(22, 400, "ibuprofen")),
        ([lab(1, 3.0)], LOW, salt(20), order(22, 80, "sotalol")),
    ],
)
def test_an_answer_holds_until_a_hazard_or_a_drug_joins_or_grows_worse(events, topic, harmless, danger):
    stay = overridden(*events)
    assert stay.send(20, harmless, topic=topic) == []
    assert stay.send(21, danger, topic=topic) == ["escalated"]
    stay.answer("overridden", "Seen again", topic=topic)
    assert stay.send(21.1, topic=topic) == []


@pytest.mark.parametrize(
    ("monitor", "events", "harmless", "danger"),
    [
        ("kidney", [lab(-24, 1.0, "creatinine"), lab(1, 2.2, "creatinine")], "furosemide", "gentamicin"),
        (
            "tacrolimus",
            [order(LONG, 2, "tacrolimus", every_hours=12), order(1, 200, "clarithromycin")],
            "clarithromycin",
            "voriconazole",
        ),
        ("magnesium", [lab(1, 2.5, "magnesium")], "furosemide", "magnesium oxide"),
    ],
)
def test_a_new_harmful_drug_ends_an_answer_in_any_monitor(monitor, events, harmless, danger):
    stay = overridden(*events, monitor=load_monitors()[monitor])
    stay.send(3, order(4, 200, harmless))
    assert to_answer(stay) == set()
    stay.send(4, order(5, 200, danger))
    assert len(to_answer(stay)) == 1


def test_a_closed_hazard_opens_again_when_its_result_is_worse():
    stay, topic = Stay(salt(0, every_hours=12), lab(1, 5.0)), "potassium_not_needed"
    stay.send(2)
    stay.close(topic)
    assert (stay.send(3, lab(3, 5.0), topic=topic), stay.send(4, lab(4, 5.5), topic=topic)) == ([], ["opened"])


def test_withdrawing_the_result_that_reopened_a_hazard_restores_its_answer():
    stay = overridden(*INDAPAMIDE)
    stay.send(3, lab(3, 112, "sodium", id="wrong"))
    stay.send(4, lab(3, 112, "sodium", id="wrong", status="withdrawn"))
    assert stay.live[SODIUM].state == "overridden"


@pytest.mark.parametrize(
    ("later", "state"),
    [
        (encounter(3, "discharge", id="d", status="withdrawn"), "overridden"),
        (encounter(4), "open"),
        (order(5, 80, "sotalol"), "open"),
    ],
)
def test_a_discharge_silences_an_alert_only_while_the_patient_is_at_home_on_nothing_new(later, state):
    stay = overridden(lab(1, 3.0))
    assert (stay.send(3, encounter(3, "discharge", id="d"), topic=LOW), stay.send(3.5, topic=LOW)) == (["closed"], [])
    stay.send(4, later)
    assert stay.live[LOW].state == state


def test_a_low_that_was_critical_on_insulin_outlives_the_discharge():
    stay = Stay(order(0, 6, "insulin", unit="IU", route="iv", every_hours=1))
    stay.result(1, 3.1)
    assert (stay.send(2, encounter(2, "discharge"), topic=LOW), stay.send(30, topic=LOW)) == ([], [])
    assert LOW in stay.live


def test_a_closed_alert_stays_closed_when_a_later_mistaken_result_is_withdrawn():
    stay = Stay()
    stay.result(1, 6.2)
    stay.close()
    assert stay.result(2, 7.0, id="wrong") == ["opened"]
    assert (stay.send(3, withdrawn(2, 7.0, "wrong")), stay.send(4)) == (["closed"], [])


@pytest.mark.parametrize(("hours", "change"), [(4, "overridden"), (8, "opened")])
def test_an_answer_returns_when_the_result_that_closed_it_becomes_doubtful_unless_the_repeat_is_late(hours, change):
    stay = overridden(lab(1, 6.6), lab(1, 1.0, "creatinine"), lab(1, 12.5, "hemoglobin"))
    assert stay.send(3, lab(3, 4.0), lab(3, 0.6, "creatinine")) == ["closed"]
    assert stay.send(hours, lab(3, 7, "hemoglobin")) == [change]


def test_an_answer_holds_for_no_drug_that_was_stopped_before_it():
    stay = overridden(lab(1, 5.7), order(0, 10, "ramipril", id="r"))
    stay.send(20, order(0, 10, "ramipril", id="r", end=at(3)), lab(20, 6.3))
    stay.answer("acknowledged")
    assert stay.send(21, order(21, 10, "ramipril")) == ["escalated"]


def test_an_answer_about_a_dose_that_was_given_does_not_cover_the_next():
    def bolus(hours):
        return given(hours, 40, "potassium_chloride", unit="mmol", route="iv", end=at(hours + 0.25))

    assert overridden(lab(1, 4.0), bolus(1)).send(4, bolus(3), topic=RATE) == ["escalated"]


@pytest.mark.parametrize(
    ("events", "ordinary"),
    [
        ([lab(1, 3.1), order(-45, 0.125, "digoxin", every_hours=48)], [given(3, 0.125, "digoxin")]),
        ([lab(1, 5.7), salt(0, id="k")], [salt(0, id="k", end=at(3)), salt(3)]),
        ([*TRIMETHOPRIM, lab(1.5, 5.7)], [order(3, 12.5)]),
    ],
    ids=["charted", "renewed", "halved"],
)
def test_ordinary_care_asks_for_no_second_answer(events, ordinary):
    stay = overridden(*events)
    stay.send(3, *ordinary)
    assert to_answer(stay) == set()


def test_a_hazard_keeps_its_answer_while_a_measured_flag_speaks_for_it():
    stay = overridden(*TRIMETHOPRIM, lab(1.5, 5.5))
    stay.result(3, 5.6)
    stay.answer("acknowledged")
    stay.result(4, 5.5)
    assert to_answer(stay) == set()


def test_an_answer_for_a_sound_result_outlasts_a_preliminary_repeat():
    stay = overridden(lab(-24, 1.0, "creatinine"), lab(1, 2.2, "creatinine"), monitor=load_monitors()["kidney"])
    for status in ("preliminary", "final"):
        stay.send(20, lab(20, 2.2, "creatinine", id="c", status=status))
    assert to_answer(stay) == set()


@pytest.mark.parametrize(("hours", "changes"), [(3.1, []), (8, ["escalated"])])
def test_a_drug_that_was_stopped_after_the_answer_is_new_unless_it_is_renewed_at_once(hours, changes):
    stay = overridden(lab(1, 5.8), order(0, id="s"))
    stay.send(3, order(0, id="s", end=at(3)))
    assert stay.send(hours, order(hours)) == changes


def test_a_closed_hazard_opens_again_when_its_drug_is_stopped_and_ordered_anew():
    stay, topic = Stay(salt(0, id="k"), lab(1, 5.1)), "potassium_not_needed"
    stay.send(2)
    stay.close(topic)
    assert stay.send(8, salt(0, id="k", end=at(3)), salt(8), topic=topic) == ["opened"]

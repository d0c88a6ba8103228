"""The alert state machine on its own, with no database."""

import pytest

from tests.builders import encounter, lab, seconds, timeline
from wardcast.alerts import life
from wardcast.alerts.ledger import Ledger
from wardcast.alerts.watch import watch
from wardcast.errors import ConflictError, InputError
from wardcast.monitors.potassium.monitor import PotassiumMonitor
from wardcast.record.state import ClinicalState

MONITOR = PotassiumMonitor()
HIGH = "hyperkalemia_measured"


class Stay:
    def __init__(self, *events):
        self.events, self.hours, self.delivery = [encounter(0), lab(0, 90, "egfr"), *events], 0, "sent"
        self.ledger = Ledger({"potassium": MONITOR.spec}, lambda *_: self.delivery)

    @property
    def live(self):
        return {alert.topic: alert for alert in self.ledger.live}

    def send(self, hours, *events, crashes=False, topic=HIGH):
        """The changes to the alerts of one topic."""
        self.events, self.hours = [*self.events, *events], hours
        self.state = state = ClinicalState.of(timeline(self.events, hours))
        seen = watch({"potassium": MONITOR}, state, lambda one: (one.failure if crashes else one.assess)(state))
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

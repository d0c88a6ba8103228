"""The alert state machine on its own, with no database."""

from itertools import count
from types import SimpleNamespace

import pytest

from tests.builders import encounter, lab, seconds, timeline
from wardcast.alerts import life
from wardcast.errors import ConflictError, InputError
from wardcast.monitors.potassium.monitor import PotassiumMonitor

MONITOR = PotassiumMonitor()
HIGH = "hyperkalemia_measured"


class Stay:
    def __init__(self):
        self.events, self.live, self.history, self.sequence = [encounter(0), lab(0, 90, "egfr")], {}, [], count(1)
        self.delivery = "sent"

    def result(self, hours, value, crashes=False, **fields):
        """The changes to the measured high's alert."""
        self.events.append(lab(hours, value, **fields))
        now = timeline(self.events, hours)
        subject = life.Subject(1, "p1", now, {"potassium": (MONITOR.failure if crashes else MONITOR.assess)(now)})
        specs = {"potassium": MONITOR.spec}
        steps = life.reassessed(subject, list(self.live.values()), specs, seconds(hours), lambda *_: self.delivery)
        return [step.change for step in map(self.take, list(steps)) if step.change and step.alert.topic == HIGH]

    def answer(self, response, reason=None, seen=None):
        step = life.answered(self.live[HIGH], self.history, response, "pharmacist", reason, seen)
        return step and self.take(step).alert.state

    def take(self, step):
        self.live[step.alert.topic] = step.alert
        if step.change == "closed":
            del self.live[step.alert.topic]
        if step.change and step.alert.topic == HIGH:
            self.history.append(SimpleNamespace(sequence=next(self.sequence), change=step.change, reason=step.reason))
        return step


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

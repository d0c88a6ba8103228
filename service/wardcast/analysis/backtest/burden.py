"""How many alerts a cohort would have had: each stay is replayed through the service's own monitors and alert life."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, time, timedelta
from functools import cache, partial
from itertools import groupby
from pathlib import Path

from wardcast.alerts.ledger import Ledger
from wardcast.alerts.watch import watch
from wardcast.analysis.backtest.cohort import Cohort, CohortStay, OnProgress
from wardcast.analysis.report import Grid, Section
from wardcast.monitors.engine.flags import OVERDUE, SEVERITY_RANK
from wardcast.monitors.engine.monitor import Monitor
from wardcast.monitors.potassium.monitor import PotassiumMonitor
from wardcast.monitors.potassium.values import read_model
from wardcast.monitors.registry import DEFAULT_MONITOR, load_monitors
from wardcast.record.events import Event, Lab, time_of
from wardcast.record.readings import Doubt, Limit
from wardcast.record.record import Record
from wardcast.record.state import STAY_LAPSES_AFTER, ClinicalState
from wardcast.record.times import DAY
from wardcast.services.forecasts.assessing import assess
from wardcast.settings import Settings

Kind = tuple[str, str, str]
"""A monitor, a code and a severity."""


@dataclass
class Burden:
    alerts: Counter[Kind] = field(default_factory=Counter)
    """Each alert once, as it stood at its most severe."""
    escalations: Counter[Kind] = field(default_factory=Counter)
    """Those after an alert first became a warning or a critical."""
    totals: Counter[str] = field(default_factory=Counter)
    days: float = 0.0

    def add(self, other: "Burden") -> None:
        self.alerts.update(other.alerts)
        self.escalations.update(other.escalations)
        self.totals.update(other.totals)
        self.days += other.days

    def loud(self, monitor: str | None = None, overdue: bool = True) -> int:
        """The warnings and criticals of one monitor, or of all."""
        return sum(
            count
            for (name, code, severity), count in self.alerts.items()
            if severity != "info" and monitor in (None, name) and (overdue or code != OVERDUE.code)
        )

    def rate(self, count: int) -> str:
        return f"{100 * count / self.days:.2f}" if self.days else "-"


def replay_alerts(
    cohort: Cohort, model_file: Path | None = None, workers: int | None = None, on_progress: OnProgress | None = None
) -> Burden:
    total = Burden()
    for burden in cohort.map(partial(_burden_of, model_file, Settings().rounds), workers, on_progress):
        total.add(burden)
    return total


def burden_section(burden: Burden) -> Section:
    own, crossings, totals = burden.loud(DEFAULT_MONITOR, overdue=False), burden.totals["crossings"], burden.totals
    summary = [
        ("Threshold rule: potassium outside its range, once for each crossing", crossings),
        (f"Potassium monitor, without {OVERDUE.code}", own),
        (f"{OVERDUE.code}", burden.loud(DEFAULT_MONITOR) - own),
        ("All monitors", burden.loud()),
    ]
    kinds = sorted(burden.alerts, key=lambda kind: (-SEVERITY_RANK[kind[2]], -burden.alerts[kind], kind))
    ratio = f" The potassium monitor opens {own / crossings:.2f} times as many as the rule." if crossings else ""
    blocks: list[Grid | str] = [
        Grid(
            ["", "Alerts", "Per 100 patient-days"],
            [[name, f"{count:,}", burden.rate(count)] for name, count in summary],
            f"Warnings and criticals in {burden.days:,.0f} patient-days, with nobody answering",
        ),
        Grid(
            ["Monitor", "Code", "Severity", "Alerts", "Per 100 patient-days", "Further escalations"],
            [[*k, f"{burden.alerts[k]:,}", burden.rate(burden.alerts[k]), f"{burden.escalations[k]:,}"] for k in kinds],
            "Each alert once, at its most severe",
        ),
        f"Of {totals['critical results']:,} sound potassium results past a critical limit, "
        f"{totals['critical results alerted']:,} had a critical alert once they were reported. Of "
        f"{totals['results']:,} potassium results, {totals['diluted']:,} looked diluted when they were.{ratio}",
    ]
    return Section("Alerts", blocks)


@cache
def _monitors(model_file: Path | None) -> Mapping[str, Monitor]:
    monitors = load_monitors()
    if model_file:
        site = monitors[DEFAULT_MONITOR].site
        monitors[DEFAULT_MONITOR] = PotassiumMonitor(model_file=read_model(model_file))
        monitors[DEFAULT_MONITOR].adopt(site)
    return monitors


def _burden_of(model_file: Path | None, rounds: Sequence[time], stay: CohortStay) -> Burden:
    monitors, burden = _monitors(model_file), Burden(days=_days(stay.record))
    ledger = Ledger({name: monitor.spec for name, monitor in monitors.items()})
    potassium = monitors[DEFAULT_MONITOR]
    assert isinstance(potassium, PotassiumMonitor)
    site, seen_until = potassium.settings, -math.inf
    for state in _states(stay, rounds):
        ledger.follow(watch(monitors, state, partial(assess, timeline=state)))
        readings = state.readings(potassium.spec.analyte)
        critical = {alert.code for alert in ledger.live if alert.severity == "critical"}
        for result in (result for result in readings.results if result.reported > seen_until):
            burden.totals.update(results=1, diluted=readings.doubt(result) is Doubt.DILUTED)
            for limit, is_past in [
                (high := Limit("high", site.critical_high), high.is_reached_by(result)),
                (low := Limit("low", site.critical_low), low.is_passed_by(result)),
            ]:
                # One that a later sound result had replaced by the time it was reported needs no alert.
                if is_past and not readings.doubt(result) and result in readings.standing(limit):
                    types = [potassium.spec.flag_types.get(code) for code in critical]
                    is_alerted = any(each and (each.kind, each.side) == ("measured", limit.side) for each in types)
                    burden.totals.update({"critical results": 1, "critical results alerted": is_alerted})
        seen_until = state.as_of
    for alert in ledger.alerts.values():
        told = [entry for entry in ledger.history(alert) if entry.change in ("opened", "escalated")]
        if worst := max(told, key=lambda entry: SEVERITY_RANK[entry.severity], default=None):
            burden.alerts[alert.monitor, worst.code, worst.severity] += 1
            repeats = sum(entry.severity != "info" for entry in told) - 1
            burden.escalations[alert.monitor, worst.code, worst.severity] += max(0, repeats)
    results = ClinicalState(stay.record, math.inf).results(*potassium.spec.analytes)
    limits = (Limit("high", site.high), Limit("low", site.low))
    sides = (next((limit.side for limit in limits if limit.is_passed_by(result)), None) for result in results)
    burden.totals["crossings"] = sum(side is not None for side, _ in groupby(sides))
    return burden


def _days(record: Record) -> float:
    """A stay with no end on record counts up to its last event."""
    if not (times := record.event_times):
        return 0.0
    spans = [(max(start, times[0]), min(end, times[-1])) for start, end in record.stays] or [(times[0], times[-1])]
    return sum(end - start for start, end in spans) / DAY


def _known_at(event: Event) -> float:
    """Demographics are known from the start."""
    happened = time_of(event)
    if happened is None or event.kind == "demographic":
        return -math.inf
    return max(happened, event.reported_at or happened).timestamp() if isinstance(event, Lab) else happened.timestamp()


def _states(stay: CohortStay, rounds: Sequence[time]) -> Iterator[ClinicalState]:
    """The patient as the service would have known them, at each event and at each round up to the last event."""
    known: list[Event] = []
    record, previous = None, None
    for now, events in groupby(sorted(stay.events, key=_known_at), key=_known_at):
        if record and previous is not None:
            until = min(now, previous + STAY_LAPSES_AFTER + DAY)
            yield from (ClinicalState(record, at) for at in _rounds(stay, rounds, previous, until))
        known += events
        if math.isfinite(now):
            record, previous = Record(known, stay.zone), now
            yield ClinicalState(record, now)


def _rounds(stay: CohortStay, rounds: Iterable[time], since: float, until: float) -> list[float]:
    zone = stay.zone or UTC
    first = datetime.fromtimestamp(since, zone).date()
    days = [first + timedelta(days=n) for n in range(int((until - since) // DAY) + 2)]
    times = (datetime.combine(day, clock, zone).timestamp() for day in days for clock in rounds)
    return sorted(at for at in times if since < at < until)

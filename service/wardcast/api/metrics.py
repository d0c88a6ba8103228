"""Prometheus metrics. The workers of `wardcast serve` share a metrics folder, so each reports the totals."""

import os
from collections.abc import Iterator
from functools import cache

from prometheus_client import CollectorRegistry, Counter, Histogram, Metric, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

from wardcast.services.context import App
from wardcast.services.operations.health import health

_own = CollectorRegistry()
_requests = Counter("wardcast_requests", "Requests answered.", ["method", "route", "status"], registry=_own)
_seconds = Histogram("wardcast_request_seconds", "Time to answer.", ["method", "route"], registry=_own)

GAUGES = {
    "patients_watched": "Patients on the worklist.",
    "oldest_assessment_seconds": "Age of the oldest assessment. If above the round interval, rounds have stopped.",
    "records_incomplete": "Patients with the flag record_incomplete: a kept message may hold their result or drug.",
    "deliveries_waiting": "Webhook deliveries not yet accepted.",
    "oldest_delivery_seconds": "Age of the oldest waiting delivery.",
}


def observe(method: str, route: str, status: int, seconds: float) -> None:
    count, times = _series(method, route, status)
    count.inc()
    times.observe(seconds)


@cache
def _series(method: str, route: str, status: int) -> tuple[Counter, Histogram]:
    return _requests.labels(method, route, status), _seconds.labels(method, route)


def exposition(app: App) -> bytes:
    shared = "PROMETHEUS_MULTIPROC_DIR" in os.environ
    registry = CollectorRegistry()
    registry.register(_SiteCollector(app))
    if shared:
        MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
    return generate_latest(registry) + (b"" if shared else generate_latest(_own))


class _SiteCollector(Collector):
    def __init__(self, app: App) -> None:
        self.app = app

    def collect(self) -> Iterator[Metric]:
        figures = health(self.app)
        for name, meaning in GAUGES.items():
            yield GaugeMetricFamily(f"wardcast_{name}", meaning, getattr(figures, name))
        alerts = GaugeMetricFamily("wardcast_alerts", "Alerts not closed.", labels=["monitor", "severity", "state"])
        for labels, count in figures.live_alerts.items():
            alerts.add_metric(labels, count)
        yield alerts

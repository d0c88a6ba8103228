"""A hook call against a plain forecast of the same simulated patient, both over HTTP in this process."""

import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import httpx

from tests.ingest import senders
from tests.sites import Site
from wardcast import logs

TARGET = 3.0
ROUNDS = 60
DAYS = 10


def ten_days(patient: str, potassium: float) -> list[dict[str, object]]:
    """Daily spironolactone, potassium and creatinine."""
    resources = [{"resourceType": "Patient", "id": patient, "gender": "female", "birthDate": "1951-03-02"}]
    resources += [senders.stay(0, patient=patient), senders.request(patient=patient)]
    for day in range(DAYS):
        resources += [
            senders.observation(24 * day + 6, round(potassium + 0.02 * day, 2), f"k{day}", patient=patient),
            senders.observation(24 * day + 6, 1.6, f"c{day}", "2160-0", "mg/dL", patient=patient),
            senders.administration(24 * day + 8, id=f"a{day}", patient=patient),
        ]
    return resources


def cpu_seconds(call: Callable[[], httpx.Response]) -> float:
    started = time.process_time()
    call().raise_for_status()
    return time.process_time() - started


def main() -> None:
    logs.configure("warning")
    with tempfile.TemporaryDirectory() as folder:
        site = Site(f"sqlite:///{Path(folder) / 'wardcast.db'}", hours=24 * DAYS - 12)
        with site.api as api:
            api.post("/fhir", json=senders.bundle(*ten_days("p1", 5.1))).raise_for_status()
            daily = senders.dosage(40, "mEq", start=None)
            draft, other = (senders.request(daily, drug="KCl", id="d1", patient=name) for name in ("p1", "new"))
            sent, unseen = senders.prefetched(*ten_days("p1", 5.1)), senders.prefetched(*ten_days("new", 5.1))
            bodies = {
                "patient-view, stored": senders.hook_call(),
                "patient-view, stored and prefetched": senders.hook_call(prefetch=sent),
                "order-sign, stored": senders.hook_call("order-sign", [draft]),
                "order-sign, prefetched only": senders.hook_call("order-sign", [other], unseen, "new"),
                "order-sign, stored and prefetched": senders.hook_call("order-sign", [draft], sent),
            }
            calls = {name: partial(api.post, "/cds-services/wardcast", json=body) for name, body in bodies.items()}
            cards = {name: len(call().json()["cards"]) for name, call in calls.items()}
            plain = partial(api.get, "/v1/patients/p1/forecast")
            site.hours += 0.1  # or the forecast would be the one that the write has just made
            times = [[cpu_seconds(call) for call in (plain, *calls.values())] for _ in range(ROUNDS)]
    forecast, *hooks = map(statistics.median, zip(*times, strict=True))
    print(f"{'plain forecast':36} {1000 * forecast:6.1f} ms of CPU")
    for name, seconds in zip(calls, hooks, strict=True):
        print(
            f"{name:36} {1000 * seconds:6.1f} ms, {seconds / forecast:.2f} × (target {TARGET:g}), cards: {cards[name]}"
        )


if __name__ == "__main__":
    main()

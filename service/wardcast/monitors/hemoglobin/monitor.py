"""The hemoglobin monitor."""

from functools import partial

import numpy as np

from wardcast.monitors.engine.assessment import Limits
from wardcast.monitors.engine.monitor import Monitor
from wardcast.monitors.engine.spec import MonitorSpec
from wardcast.monitors.hemoglobin import delay, published
from wardcast.monitors.hemoglobin.agents import ESA, Dosing
from wardcast.monitors.hemoglobin.dosing import HemoglobinAdviceDetails, advise
from wardcast.monitors.hemoglobin.fitted import HORIZON_DAYS, FittedHemoglobin, HemoglobinDetails
from wardcast.monitors.hemoglobin.history import ANALYTE, WINDOW
from wardcast.monitors.hemoglobin.models import EVIDENCE, VERSION, describe
from wardcast.monitors.hemoglobin.plan import plan
from wardcast.monitors.hemoglobin.rules import FLAGS, UNREADABLE, measured_flags
from wardcast.monitors.hemoglobin.settings import HemoglobinSettings
from wardcast.record.timeline import Timeline


class HemoglobinMonitor(Monitor):
    def __init__(self, settings: HemoglobinSettings | None = None) -> None:
        settings = settings or HemoglobinSettings()
        spec = MonitorSpec(
            name="hemoglobin",
            title="Hemoglobin",
            analyte=ANALYTE,
            limits=Limits(low=settings.target_low, high=settings.target_high),
            models=[describe(name) for name in EVIDENCE],
            version=f"{VERSION}.{settings.min_results}.{settings.min_history_days:g}",
            fit=partial(FittedHemoglobin, settings),
            predict=FittedHemoglobin.predict,
            explain=FittedHemoglobin.explain,
            rules=[FittedHemoglobin.findings],
            measured=lambda state: measured_flags(state, settings),
            flags=FLAGS,
            unreadable=UNREADABLE,
            dosing=partial(advise, settings),
            planning=partial(plan, settings),
            details=HemoglobinDetails,
            advice_details=HemoglobinAdviceDetails,
            risks=("above_target", "below_target"),
            drug_classes=(ESA,),
            watches=_watches,
            needs_enrolment=True,
            warm=_compile,
            default_horizon_hours=24 * HORIZON_DAYS,
            max_horizon_hours=24 * HORIZON_DAYS,
            chart_history_hours=24 * 7 * 26,
        )
        super().__init__(spec, settings)


def _watches(timeline: Timeline) -> bool:
    """Dialysis patients are mostly outpatients, so a discharge does not end the watch. A silent year does."""
    since, agents = timeline.as_of - WINDOW, timeline.drugs(ESA)
    return bool(
        timeline.running(agents)
        or timeline.results(ANALYTE, since=since)
        or any(result.time >= since for result in timeline.unreadable(ANALYTE))
        or timeline.doses(agents, since, timeline.as_of)
    )


def _compile() -> None:
    one = np.ones(1)
    delay.hemoglobin(one, one, one, delay.Marrow())
    published.hemoglobin(one, Dosing(one, one, one), published.Responder())

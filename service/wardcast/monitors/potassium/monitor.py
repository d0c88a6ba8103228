"""The potassium monitor."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from wardcast.inference.predictive import Prediction
from wardcast.inference.residual import Array
from wardcast.monitors.engine.actions import Situation
from wardcast.monitors.engine.advice import Decision
from wardcast.monitors.engine.assessment import Limits
from wardcast.monitors.engine.monitor import Monitor
from wardcast.monitors.engine.spec import MonitorSpec, Question
from wardcast.monitors.model_file import ModelFile
from wardcast.monitors.potassium import dosing, qsp
from wardcast.monitors.potassium.basis import Basis
from wardcast.monitors.potassium.checks import checks, schedule
from wardcast.monitors.potassium.fitted import FittedPotassium, PotassiumCase, PotassiumDetails
from wardcast.monitors.potassium.flags import FLAGS
from wardcast.monitors.potassium.forecasters import Forecasters
from wardcast.monitors.potassium.history import ANALYTES, COVARIATES
from wardcast.monitors.potassium.measured import measured
from wardcast.monitors.potassium.medication import READ_CLASSES
from wardcast.monitors.potassium.plan import plan
from wardcast.monitors.potassium.protocol import read_protocol
from wardcast.monitors.potassium.rules import RULES
from wardcast.monitors.potassium.settings import PotassiumSettings
from wardcast.monitors.potassium.values import PotassiumValues, read_model
from wardcast.record.catalog import Drug
from wardcast.record.events import Lab, Order
from wardcast.record.record import Record
from wardcast.record.state import LOW_MAGNESIUM, LOWERING, ClinicalState
from wardcast.record.timeline import Timeline
from wardcast.record.times import DAY, to_datetime


class PotassiumMonitor(Monitor):
    settings: PotassiumSettings

    def __init__(
        self, settings: PotassiumSettings | None = None, model_file: ModelFile[PotassiumValues] | None = None
    ) -> None:
        settings = settings or PotassiumSettings()
        self.model_file = model_file or read_model(settings.model_file)
        self.protocol = read_protocol(settings.protocol_file)
        self._forecasters = Forecasters(self.model_file, settings)
        models = list(self._forecasters.info.values())
        spec = MonitorSpec(
            name="potassium",
            title="Potassium",
            analyte="potassium",
            limits=Limits(low=settings.low, high=settings.high),
            models=models,
            version=models[0].version,
            fit=lambda question: FittedPotassium(self._forecasters, question).fitted(),
            explain=FittedPotassium.explain,
            summarise=FittedPotassium.summary,
            rules=RULES,
            measured=lambda state: measured(FittedPotassium(self._forecasters, Question(state, 0, ""))),
            flags=FLAGS,
            checks=checks(settings),
            schedule=partial(schedule, settings),
            dosing=self._advise,
            dosing_of=self._advise,
            planning=lambda situation: plan(self._basis(situation)),
            details=PotassiumDetails,
            advice_details=dosing.MraAdviceDetails,
            risks=("hyperkalemia", "hypokalemia"),
            covariates=(*COVARIATES, "creatinine", "egfr", "urea"),
            drug_classes=READ_CLASSES,
            takes_unnamed_items=True,
            watches=_watches,
            can_be_calibrated=True,
            warm=self._compile,
            chart_history_hours=7 * 24,
        )
        super().__init__(spec, settings)

    @property
    def basis(self) -> str:
        return f"{super().basis} {self.protocol.model_dump_json()}"

    def _basis(self, situation: Situation) -> Basis:
        return Basis(self, self.on_the_orders, self.settings, self.protocol, *situation)

    def _advise(self, state: ClinicalState, drug: Drug | None = None) -> Decision:
        return dosing.advise(self._basis(Situation(state, self.assess(state), self.hazards(state))), drug)

    def predict(self, timeline: Timeline, times_s: Sequence[float] | Array, model: str = "adaptive") -> Prediction:
        """A new result at each of these times, with usual care, even where `assess` would withhold its trajectory.

        The times may come in any order, but none before the latest result. Raises `SolverError` if the fit fails.
        """
        return self._forecasters.predict(timeline, np.asarray(times_s, dtype=np.float64), self.model_info(model).name)

    def on_the_orders(self, timeline: Timeline, times_s: Sequence[float] | Array) -> Prediction:
        """As `predict`, but what a trajectory shows: under a measured flag, the course with nothing else done."""
        case = PotassiumCase(self._forecasters, Question(ClinicalState.of(timeline), 0, "adaptive"))
        return case.outlook_at(np.asarray(times_s, dtype=np.float64)).prediction

    def _compile(self) -> None:
        start = to_datetime(0)
        events: list[Lab | Order] = [
            Lab(analyte="potassium", value=4.2, unit="mmol/L", collected_at=to_datetime(DAY)),
            Order(drug="spironolactone", dose=25.0, unit="mg", start=start),
            Order(drug="potassium_chloride", dose=20.0, unit="mEq", start=start),
            Order(drug="furosemide", dose=40.0, unit="mg", start=start),
        ]
        for model in self.spec.model_names:
            self.assess(Timeline(Record(events), DAY), 24, model)
        qsp.canrenone_ng_ml([(0, 25)], [60])  # for the explorer


def _watches(state: ClinicalState) -> bool:
    """A low magnesium lowers potassium, and is replaced in this monitor's part of the plan."""
    has_results = not state.record.analyte_names.isdisjoint(ANALYTES)
    return has_results or bool(
        state.drugs("potassium_raising", *LOWERING) or state.readings("magnesium").past(LOW_MAGNESIUM)
    )

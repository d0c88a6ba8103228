"""The tacrolimus monitor."""

import hashlib
from functools import partial

import numpy as np

from wardcast.inference.predictive import Predictive
from wardcast.monitors.engine.assessment import Limits, ModelInfo
from wardcast.monitors.engine.monitor import Monitor
from wardcast.monitors.engine.spec import MonitorSpec, Question
from wardcast.monitors.potassium.settings import PotassiumSettings
from wardcast.monitors.tacrolimus import interactions, model, rules
from wardcast.monitors.tacrolimus.cautions import cautions
from wardcast.monitors.tacrolimus.doses import TACROLIMUS
from wardcast.monitors.tacrolimus.dosing import TacrolimusAdviceDetails, advise
from wardcast.monitors.tacrolimus.ensemble.file import read_ensemble
from wardcast.monitors.tacrolimus.explanation import TacrolimusDetails, explain
from wardcast.monitors.tacrolimus.fitted import FLAG_HORIZON_HOURS, FittedTacrolimus
from wardcast.monitors.tacrolimus.flags import FLAGS, UNREADABLE
from wardcast.monitors.tacrolimus.plan import plan
from wardcast.monitors.tacrolimus.settings import TacrolimusSettings
from wardcast.record.readings import Limit

METHOD_REVISION = 2


class TacrolimusMonitor(Monitor):
    def __init__(self, settings: TacrolimusSettings | None = None, kinetics: model.Kinetics = model.SHIPPED) -> None:
        settings = settings or TacrolimusSettings.around(*kinetics.trough_range)
        values = kinetics.fitted_values
        version = hashlib.sha256(repr([METHOD_REVISION, values, settings.nonexpresser_share]).encode()).hexdigest()[:12]
        ensemble = read_ensemble(settings.ensemble) if settings.ensemble else None
        fit, high_potassium = partial(FittedTacrolimus, settings, kinetics), Limit("high", PotassiumSettings().high)
        spec = MonitorSpec(
            name="tacrolimus",
            title="Tacrolimus trough",
            analyte="tacrolimus",
            limits=Limits(low=settings.low, high=settings.high),
            models=[ModelInfo(name=n, version=version, evidence=kinetics.evidence) for n in ("adaptive", "population")],
            version=version,
            fit=fit,
            predict=FittedTacrolimus.predict,
            explain=lambda fitted: explain(fitted, self.model_info(fitted.model), ensemble),
            rules=[rules.measured, cautions, rules.predicted],
            measured=partial(rules.untimed, settings),
            schedule=partial(rules.daily_troughs, settings),
            flags=FLAGS,
            unreadable=UNREADABLE,
            dosing=lambda state: advise(fit(Question(state, FLAG_HORIZON_HOURS, "adaptive")), high_potassium),
            planning=partial(plan, lambda state: fit(Question(state, FLAG_HORIZON_HOURS, "adaptive"))),
            details=TacrolimusDetails,
            advice_details=TacrolimusAdviceDetails,
            drug_classes=("tacrolimus", "wuzhi", *interactions.CLASSES),
            watches=lambda state: TACROLIMUS in state.record.drugs or "tacrolimus" in state.record.analyte_names,
            needs_enrolment=True,
            screens_everyone=True,
            warm=_compile,
            default_horizon_hours=FLAG_HORIZON_HOURS,
            max_horizon_hours=14 * 24,
            chart_history_hours=28 * 24,
            real_change=0.25,
        )
        super().__init__(spec, settings)


def _compile() -> None:
    one = np.ones(1)
    Predictive.around(model.SHIPPED.levels_at(one, one, one, one, one), one, 0.2).summary(1.0, 2.0)

"""The monitor that a model file declares."""

from functools import partial

import numpy as np
from pydantic_settings import BaseSettings

from wardcast.monitors.drug_level import rules
from wardcast.monitors.drug_level.covariates import RENAL_COVARIATES
from wardcast.monitors.drug_level.dosing import DrugAdviceDetails, advise
from wardcast.monitors.drug_level.explanation import DrugDetails, explain
from wardcast.monitors.drug_level.fitted import FLAG_HORIZON_HOURS, FittedDrug
from wardcast.monitors.drug_level.individual import DRAWS, Regimen, new_result, steady_state
from wardcast.monitors.drug_level.model import DrugModel
from wardcast.monitors.engine.assessment import Limits, ModelInfo
from wardcast.monitors.engine.flags import OVERDUE
from wardcast.monitors.engine.measured import TOXIC_RUN, untimed_level
from wardcast.monitors.engine.monitor import Monitor
from wardcast.monitors.engine.spec import MonitorSpec, Question
from wardcast.record.catalog import ANALYTES
from wardcast.record.readings import Limit
from wardcast.record.state import ClinicalState
from wardcast.record.times import HOUR

METHOD_REVISION = 1


class DrugLevelMonitor(Monitor):
    def __init__(self, model: DrugModel) -> None:
        model.check_ready()
        about, types, version = model.about, rules.FlagTypes.of(model.name), f"{METHOD_REVISION}.{model.file.version}"
        renal = {"creatinine"} if any(name in RENAL_COVARIATES for name in model.covariates) else set()
        spec = MonitorSpec(
            name=about.name,
            title=about.title,
            analyte=model.analyte.name,
            limits=Limits(low=model.low_trough, high=model.high_trough),
            models=[ModelInfo(name=n, version=version, evidence=about.evidence) for n in ("adaptive", "population")],
            version=version,
            fit=partial(FittedDrug, model),
            predict=FittedDrug.predict,
            explain=lambda fitted: explain(fitted, self.model_info(fitted.model_name)),
            rules=[partial(rule, types) for rule in (rules.measured, rules.unexplained, rules.predicted)],
            measured=lambda state: untimed_level(
                state,
                model.analyte.name,
                (types.measured_high, model.high_trough),
                (types.measured_low, model.low_trough),
                model.levels.critical_trough,
            ),
            flags=(*types, OVERDUE),
            dosing=lambda state: advise(_fit(model, state)),
            schedule=lambda state: rules.schedule(_fit(model, state)),
            details=DrugDetails,
            advice_details=DrugAdviceDetails,
            risks=("above_target", "below_target"),
            covariates=tuple(sorted(renal | (ANALYTES.keys() & model.covariates))),
            drug_classes=(model.drug.name,),
            watches=partial(_watches, model),
            needs_enrolment=True,
            screens_everyone=True,
            warm=partial(_compile, model),
            default_horizon_hours=FLAG_HORIZON_HOURS,
            max_horizon_hours=14 * 24,
            chart_history_hours=round(model.stale_after / HOUR),
            real_change=0.25,
        )
        super().__init__(spec, BaseSettings())


def _fit(model: DrugModel, state: ClinicalState) -> FittedDrug:
    return FittedDrug(model, Question(state, FLAG_HORIZON_HOURS, "adaptive"))


def _watches(model: DrugModel, state: ClinicalState) -> bool:
    """One who is not enrolled is watched only from a level that may be toxic until one is back in range."""
    has_levels = model.analyte.name in state.record.analyte_names
    if model.name in state.patient.monitors:
        return has_levels or model.drug in state.record.drugs
    if not has_levels:
        return False
    readings, toxic = state.readings(model.analyte.name), Limit("high", model.levels.critical_trough)
    lately = [*readings.standing(toxic), *readings.run_past(Limit("high", model.high_trough), TOXIC_RUN)]
    return bool(readings.unrepeated) or any(map(toxic.is_reached_by, lately))


def _compile(model: DrugModel) -> None:
    steady_state(model, np.ones((1, len(model.structure.parameters))), [Regimen(1.0, 12.0, 0.0)])
    new_result(model, np.ones((1 + DRAWS, 1))).summary(1.0, 2.0)

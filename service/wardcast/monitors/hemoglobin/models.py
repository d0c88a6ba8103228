"""Which model suits which agent, and what each rests on."""

from wardcast.monitors.engine.assessment import ModelInfo
from wardcast.monitors.hemoglobin.agents import METHOXY_PEG
from wardcast.monitors.hemoglobin.arx import ArxFit
from wardcast.monitors.hemoglobin.fit import Fit, PhysiologicalFit, delay_physiology, published_physiology
from wardcast.monitors.hemoglobin.history import CannotAssessError, Treatment
from wardcast.record.state import ClinicalState

VERSION = "2"
SIMULATION_ONLY = "Tested in simulation only."
EVIDENCE = {
    "adaptive": "The published model for methoxy polyethylene glycol-epoetin beta, and otherwise the delay model.",
    "delay": "A reconstruction of a delay model of intravenous epoetin, with assumed priors, fitted to this patient.",
    "arx": "A reconstruction of a constrained ARX model, with assumed priors, fitted to this patient.",
    "published": "The model of Chanu et al. (2010), with an added drift, fitted to this patient.",
}


def describe(model: str, history: Treatment | None = None) -> ModelInfo:
    """Given a history, the evidence is that of the model that `adaptive` chooses for it."""
    used = _chosen(model, history) if history else model
    return ModelInfo(name=model, version=VERSION, evidence=f"{SIMULATION_ONLY} {EVIDENCE[used]}")


def _chosen(model: str, history: Treatment) -> str:
    return model if model != "adaptive" else "published" if history.drug.name == METHOXY_PEG else "delay"


def fit_model(model: str, history: Treatment, state: ClinicalState) -> Fit:
    if state.is_child:
        raise CannotAssessError("The models are for adults. Dose by clinical judgement.")
    if model == "arx":
        return ArxFit(history)
    suited = _chosen("adaptive", history)
    if _chosen(model, history) != suited:
        agent = history.drug.label
        raise CannotAssessError(f"The {model} model does not describe {agent}. Ask for the {suited} model.")
    physiology = published_physiology(state.patient) if suited == "published" else delay_physiology(history)
    return PhysiologicalFit(physiology, history)

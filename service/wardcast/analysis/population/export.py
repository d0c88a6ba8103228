"""Estimates, as the model files that the service loads."""

import math
from typing import NamedTuple

from wardcast.analysis.population.potassium import PotassiumStructure
from wardcast.analysis.population.spec import Spec
from wardcast.analysis.population.study import PopulationStudy
from wardcast.errors import InputError
from wardcast.inference.foce import Estimate, PopulationFit
from wardcast.inference.minimise import Ending
from wardcast.monitors.drug_level.file import MOST_EVIDENCE
from wardcast.monitors.model_file import ModelFile
from wardcast.monitors.potassium.values import BetweenPatient, PotassiumModelFile, PotassiumValues

CAP_CV = 0.8  # Meid et al., Pharmaceuticals 2024;17:1041, section 2
LARGEST_VARIANCE = 2.0  # that a model file may hold
LEAST_VARIANCE = 1e-4
_STARTED_FROM = " The model that the fit started from: "


class Choice(NamedTuple):
    before: float
    written: float
    why: str


def choose_variances(fit: PopulationFit, base: ModelFile[PotassiumValues], *, cap: bool = True) -> dict[str, Choice]:
    """The estimates, except that one whose interval reaches zero only moves as far as that interval demands.

    A smaller variance narrows the service's intervals and lowers its risks, so the data must support any change.
    """
    if not isinstance(fit.structure, PotassiumStructure):
        raise InputError("Only the potassium model's variances go into a model file.")
    if any(fit.model.parameters[name].variability != "exponential" for name in fit.model.varying):
        raise InputError("The service's variability is exponential, so the specification's has to be too.")
    limit = math.log1p(CAP_CV**2) if cap else LARGEST_VARIANCE
    return {
        name: _choose(fit.estimates.get(f"omega2({name})"), before, limit)
        for name, before in base.values.omega_variances
    }


def _choose(estimate: Estimate | None, before: float, limit: float) -> Choice:
    if estimate is None:
        return Choice(before, before, "kept: not in the specification")
    if estimate.value > 0 and (estimate.fixed or estimate.lower > 0):
        value, why = estimate.value, "as specified" if estimate.fixed else "estimated"
    elif estimate.profiled and estimate.upper < before:
        value, why = estimate.upper, "the top of an interval that reaches zero"
    else:
        value, why = before, "kept: the data cannot tell it from zero"
    if value > limit:
        value, why = limit, f"capped at a CV of {math.sqrt(math.expm1(limit)):.0%}"
    return Choice(before, value, why)


def _require_convergence(fit: PopulationFit) -> None:
    if fit.ending is not Ending.CONVERGED:
        raise InputError("No model file was written, because the fit did not converge. Try other starting values.")


def monitor_file(study: PopulationStudy) -> Spec:
    """The specification with its estimates, and evidence that says where they came from and what is in doubt."""
    fit, spec = study.fit, study.spec
    _require_convergence(fit)
    about = spec.served
    free = [name for name, estimate in fit.estimates.items() if not estimate.fixed]
    if lost := [name for name in free if name.startswith("omega2(") and fit.estimates[name].value < LEAST_VARIANCE]:
        raise InputError(
            f"No model file was written, because {', '.join(lost)} fell to about zero, and the monitor would then "
            "ignore what a patient's levels say of it. Hold it fixed, or leave it out, or fit more patients."
        )
    results = sum(len(subject.times) for subject in fit.subjects)
    doubts = "".join(f" {doubt}" for doubt in study.doubts)
    evidence = (
        f"Refitted at this site, to {results:,} levels of {len(fit.subjects):,} patients, and not validated on others: "
        f"{', '.join(free)}.{doubts}{_STARTED_FROM}{about.evidence.rpartition(_STARTED_FROM)[2]}"
    )
    return spec.model_copy(update={"monitor": about.model_copy(update={"evidence": evidence[:MOST_EVIDENCE]})})


def potassium_model_file(
    fit: PopulationFit, base: ModelFile[PotassiumValues], *, cap: bool = True
) -> ModelFile[PotassiumValues]:
    """`base` with the fit's between-patient variances."""
    choices = choose_variances(fit, base, cap=cap)
    _require_convergence(fit)
    variances = BetweenPatient(**{name: choice.written for name, choice in choices.items()})
    account = "; ".join(f"{name} {choice.why}" for name, choice in choices.items())
    return PotassiumModelFile(
        kind=base.kind,
        source=f"Between-patient variances by FOCE with interaction on {len(fit.subjects):,} patients ({account}). "
        f"Other values: {base.source}",
        values=base.values.model_copy(update={"omega_variances": variances}),
    )

"""The quantitative systems pharmacology (QSP) model of potassium, aldosterone and spironolactone.

Times are minutes from any origin. Lay a patient's inputs out once, then solve for any number of parameter sets:

    course = plan_course(
        0, 7200,
        spironolactone=[(480, 25), (1920, 25)],    # (min, mg); earlier doses count for what is left of them
        potassium=[PotassiumDose(600, 40)],        # oral; by vein, PotassiumDose(600, 20, INTRAVENOUS_TAU_MIN, 60)
        gfr=[(0, 60), (2880, 45)],                 # a constant, or (min, value) rows that each hold until the next
        sodium=139,
    )
    simulate(course, Parameters(mr=0.8), [1440, 7200], start="settled").potassium_mmol_l       # by time
    sets = np.array(Parameters()[:5]) * np.exp(etas)                                           # a row a set
    simulate(course, sets, [1440, 7200]).potassium_mmol_l                                      # by set and time

- `INDIVIDUAL` names the five parameters that differ between patients, and `OMEGA_VARIANCES` gives their etas'.
- `start` is "rest" (4.2 mmol/L), "settled" (each set's drug-free steady state), or a row of `Solution.states`.
- A failure raises nothing. Its values are NaN, `Solution.outcome` names it, and `Solution.checked()` raises it.
- Steps do not depend on the parameters, so finite differences are clean. A result does not depend on later events,
  on the course's end, or on which other times are asked for. A larger `step_scale` trades accuracy for speed.
- The kernels release the GIL and are cached on disk. Sets are solved side by side in the processor's vector units.

`fit.fit_results` is one MAP fit, `reference.simulate_reference` is the full model on SciPy, and `explorer.explore`
shows every compartment and flow.
"""

from wardcast.monitors.potassium.qsp.constants import INDIVIDUAL, MILD_HYPERALDOSTERONISM, OMEGA_VARIANCES, Parameters
from wardcast.monitors.potassium.qsp.course import (
    INTRAVENOUS_TAU_MIN,
    ORAL_TAU_MIN,
    Floats,
    PotassiumDose,
    plan_course,
)
from wardcast.monitors.potassium.qsp.solver import REST, Outcome, Solution, SolverError, canrenone_ng_ml, simulate

__all__ = [
    "INDIVIDUAL",
    "INTRAVENOUS_TAU_MIN",
    "MILD_HYPERALDOSTERONISM",
    "OMEGA_VARIANCES",
    "ORAL_TAU_MIN",
    "REST",
    "Floats",
    "Outcome",
    "Parameters",
    "PotassiumDose",
    "Solution",
    "SolverError",
    "canrenone_ng_ml",
    "plan_course",
    "simulate",
]

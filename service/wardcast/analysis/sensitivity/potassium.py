"""The potassium QSP model over 24 h, with the paper's ten parameters and its ranges for five of them."""

from functools import partial

import numpy as np

from wardcast.analysis.sensitivity.model import Model, Output, Parameter
from wardcast.inference.residual import Array
from wardcast.monitors.potassium import qsp
from wardcast.monitors.potassium.qsp.adjustable import GLOBAL_RANGES, PARAMETERS
from wardcast.monitors.potassium.qsp.constants import MMOL_L
from wardcast.monitors.potassium.qsp.kernel import integrate
from wardcast.monitors.potassium.qsp.physiology import aldosterone_level
from wardcast.monitors.potassium.qsp.solver import rest_with_fixed_amount

OUTPUTS = (Output("potassium", "Plasma potassium", "mmol/L"), Output("aldosterone", "Aldosterone", "model units"))
HOURS = tuple(map(float, range(25)))
SURVEY_SLACK = 300.0  # most stages then end after one of Newton's corrections


def _scenario(
    name: str, description: str, *, hyperaldo: float = 0.0, fixed_amount: bool = False, dose_mg: float = 0.0
) -> Model:
    def simulate(sets: Array, hours: Array, slack: float = 1.0) -> list[Array]:
        people = qsp.Parameters(*sets.T[:, :, None])
        course = qsp.plan_course(0, 60 * hours[-1], spironolactone=[(0, dose_mg)], slack=slack)
        start = rest_with_fixed_amount(sets[:, qsp.INDIVIDUAL.index("v_ecf")]) if fixed_amount else qsp.REST
        plasma_k = np.empty((len(sets), len(hours)))  # of the five states, only the first is kept
        integrate(course, sets, np.atleast_2d(start), False, 60 * hours, plasma_k.reshape(len(sets), -1, 1))
        return [plasma_k / MMOL_L, aldosterone_level(people, plasma_k)]

    typical = qsp.Parameters(hyperaldo=hyperaldo)
    parameters = [
        Parameter(each.name, each.label, each.unit, value, GLOBAL_RANGES.get(each.name))
        for each, value in zip(PARAMETERS, typical, strict=True)
    ]
    survey = partial(simulate, slack=SURVEY_SLACK)
    return Model("potassium", name, description, parameters, OUTPUTS, HOURS, "h", simulate, survey)


_MILD = qsp.MILD_HYPERALDOSTERONISM
SCENARIOS = (
    _scenario("rest", "From rest at 4.2 mmol/L, with normal aldosterone and no drug."),
    _scenario("mild-hyperaldosteronism", "From rest, with mild hyperaldosteronism (0.1).", hyperaldo=_MILD),
    _scenario(
        "fixed-amount",
        "With mild hyperaldosteronism, from 63 mEq outside the cells, so that the volume sets the starting level.",
        hyperaldo=_MILD,
        fixed_amount=True,
    ),
    _scenario(
        "spironolactone",
        "With mild hyperaldosteronism, and 25 mg of spironolactone at 0 h.",
        hyperaldo=_MILD,
        dose_mg=25,
    ),
)

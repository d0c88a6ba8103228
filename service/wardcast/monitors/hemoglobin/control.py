"""Model-predictive control of the dose, as a convex quadratic programme.

The zone and CVaR controllers follow McAllister et al., Processes 2018;6:60, with objectives reconstructed and
retuned. CVaR is written as in Rockafellar and Uryasev, J Risk 2000;2:21.
"""

from functools import cache
from typing import NamedTuple

import clarabel
import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from wardcast.inference.residual import Array
from wardcast.monitors.hemoglobin.history import CannotAssessError

SCENARIOS = 64
CVAR_LEVEL = 0.8
CVAR_WEIGHT = 0.7
ZONE_WEIGHT = 10.0
# The safety rules cut the dose by themselves and let it climb back only slowly, which drags hemoglobin down. So a
# cut that no rule asks for costs more than a rise, and the plan keeps further from the zone's lower edge.
CUT_WEIGHT = 4.0
LOWER_EDGE_SHARE = 0.3


class ControlProblem(NamedTuple):
    """Doses are shares of a reference dose, one for each period. Hemoglobin is `free + response @ doses`."""

    free: Array
    response: Array
    covariance: Array
    zone: tuple[float, float]
    present: float
    first_limit: float
    largest: float
    largest_growth: float


@cache
def _standard_draws(points: int) -> Array:
    """Fixed, in mirrored pairs, and with exactly unit covariance: the same record always gives the same plan."""
    half = np.random.default_rng(0).standard_normal((SCENARIOS // 2, points))
    half = half @ np.linalg.inv(np.linalg.cholesky(half.T @ half / len(half))).T
    return np.vstack([half, -half])


def scenarios(problem: ControlProblem) -> Array:
    """Hemoglobin with no further dose, by (scenario, time)."""
    root = np.linalg.cholesky(problem.covariance + 1e-9 * np.eye(len(problem.free)))
    return problem.free + _standard_draws(len(root)) @ root.T


def plan_by_zone(problem: ControlProblem) -> Array:
    """Minimise the squared distance of the expected level from the zone, plus the squared dose changes."""
    programme = _Programme(problem, problem.free[None], 0)
    programme.curvature[programme.distances] = 2 * ZONE_WEIGHT
    return programme.solve()


def plan_by_cvar(problem: ControlProblem) -> Array:
    """Minimise the mean, over the worst scenarios, of the summed distance from the zone, plus the squared changes."""
    programme = _Programme(problem, scenarios(problem), 1 + SCENARIOS)
    threshold = programme.cut + 1
    excesses = threshold + 1 + np.arange(SCENARIOS)
    losses = programme.distances.reshape(SCENARIOS, -1)
    columns = np.column_stack([losses, np.full(SCENARIOS, threshold), excesses])
    programme.at_most(columns, np.r_[np.ones(losses.shape[1]), -1, -1], 0.0)
    programme.at_most(excesses[:, None], -1.0, 0.0)
    programme.cost[threshold] = CVAR_WEIGHT
    programme.cost[excesses] = CVAR_WEIGHT / (SCENARIOS * (1 - CVAR_LEVEL))
    return programme.solve()


class _Programme:
    """Its variables: the doses, each scenario's distance from the zone at each time, the first cut, and others."""

    def __init__(self, problem: ControlProblem, free: Array, others: int) -> None:
        self.periods = problem.response.shape[1]
        doses = np.arange(self.periods)
        self.distances = self.periods + np.arange(free.size)
        self.cut = self.periods + free.size
        self.cost = np.zeros(self.cut + 1 + others)
        self.curvature = np.zeros_like(self.cost)
        self.curvature[self.cut] = 2 * CUT_WEIGHT
        self.cost[0] = -2 * problem.present
        self._rows: list[tuple[NDArray[np.signedinteger], Array, Array]] = []

        response = np.tile(problem.response, (len(free), 1))
        columns = np.column_stack([np.tile(doses, (free.size, 1)), self.distances])
        low, high = problem.zone
        low += LOWER_EDGE_SHARE * (high - low)
        slack = np.full(free.size, -1.0)
        self.at_most(columns, np.column_stack([response, slack]), high - free.ravel())
        self.at_most(columns, np.column_stack([-response, slack]), free.ravel() - low)
        self.at_most(self.distances[:, None], -1.0, 0.0)
        self.at_most(np.array([[0, self.cut]]), -1.0, -min(problem.present, problem.first_limit))
        later = np.ones(self.periods - 1)
        self.at_most(doses[:, None], -1.0, 0.0)
        self.at_most(doses[:, None], 1.0, np.r_[problem.first_limit, problem.largest * later])
        # The limit on dose increases does not apply to restarting after an interruption.
        if problem.present > 0 and problem.first_limit > 0:
            self.at_most(np.column_stack([doses[1:], doses[:-1]]), np.array([1, -problem.largest_growth]), 0.0)

    def at_most(self, columns: NDArray[np.signedinteger], weights: Array | float, limits: Array | float) -> None:
        """One constraint for each row: the weighted sum of the variables in its columns is at most its limit."""
        self._rows.append((columns, np.broadcast_to(weights, columns.shape), np.broadcast_to(limits, len(columns))))

    def solve(self) -> Array:
        columns, weights, limits = (
            np.concatenate([part.ravel() for part in parts]) for parts in zip(*self._rows, strict=True)
        )
        widths = np.concatenate([np.full(len(block), block.shape[1]) for block, _, _ in self._rows])
        constraints = sparse.csr_matrix((weights, columns, np.r_[0, widths.cumsum()]), (len(limits), len(self.cost)))
        # The upper triangle of twice the sum of squared changes, the first of them from the present dose.
        self.curvature[: self.periods] = np.r_[np.full(self.periods - 1, 4.0), 2.0]
        coupling = np.where(np.arange(len(self.cost) - 1) < self.periods - 1, -2.0, 0.0)
        quadratic = sparse.diags([self.curvature, coupling], [0, 1], format="csc")
        quadratic.eliminate_zeros()

        options = clarabel.DefaultSettings()
        options.verbose = False
        options.tol_gap_abs = options.tol_gap_rel = options.tol_feas = 1e-5
        options.iterative_refinement_enable = False
        cones = [clarabel.NonnegativeConeT(len(limits))]
        solution = clarabel.DefaultSolver(quadratic, self.cost, constraints.tocsc(), limits, cones, options).solve()
        if solution.status not in (clarabel.SolverStatus.Solved, clarabel.SolverStatus.AlmostSolved):
            raise CannotAssessError(f"No dose plan was found ({solution.status}). Dose by clinical judgement.")
        return np.array(solution.x[: self.periods], dtype=float).clip(min=0.0)

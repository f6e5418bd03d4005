"""The Dantzig selector: the least Σ|β_j| with every gradient at most alpha."""

import numpy as np
from scipy.optimize import linprog

from dspur.errors import InputError
from dspur.kernels.blocks import Array
from dspur.selection.problem import Problem

_TOLERANCE = 1e-9
_MOST_ADDED = 50  # constraints, and columns, in a round


def dantzig(problem: Problem, alpha: float, start: Array) -> Array:
    """From the LASSO's solution, which is feasible.

    The linear programme gains the constraints that its solution breaks, and the columns that its
    dual prices below their cost.
    """
    working = problem.working
    free = bound = np.flatnonzero(start)
    if not len(free):
        return start
    while True:
        limits = alpha * problem.n / working.scales
        costs = 1 / working.scales
        theta, prices = _programme(problem, free, bound, limits, costs)
        residual = problem.solver.residual(theta)
        broken = np.setdiff1d(_worst(np.abs(working.columns @ residual) / limits), bound)
        cheap = np.setdiff1d(_worst(np.abs(working.columns @ prices) / costs), free)
        if len(broken) or len(cheap):
            bound = np.union1d(bound, broken)
            free = np.union1d(free, cheap)
        elif working.screen(np.stack([residual, prices]), np.array([alpha, 1 / problem.n])).all():
            return np.where(np.abs(theta) > _TOLERANCE * problem.trait.length, theta, 0)


def _programme(
    problem: Problem, free: Array, bound: Array, limits: Array, costs: Array
) -> tuple[Array, Array]:
    """The solution in the `free` columns under the `bound` ones' constraints, and its dual vector.

    A coefficient is split into a positive and a negative part, and a constraint into two sides.
    """
    columns, unit = problem.working.columns, problem.trait.length
    gram = columns[bound] @ columns[free].T
    products = columns[bound] @ problem.solver.response
    answer = linprog(
        np.tile(costs[free] / costs.max(), 2),
        A_ub=np.block([[gram, -gram], [-gram, gram]]),
        b_ub=np.concatenate([limits[bound] + products, limits[bound] - products]) / unit,
        options={
            "primal_feasibility_tolerance": _TOLERANCE,
            "dual_feasibility_tolerance": _TOLERANCE,
        },
    )
    if not answer.success:
        raise InputError(f"The Dantzig selector did not converge: {answer.message}")
    positive, negative = np.split(answer.x, 2)
    theta = np.zeros(len(columns))
    theta[free] = (positive - negative) * unit
    upper, lower = np.split(answer.ineqlin.marginals, 2)
    return theta, (upper - lower) @ columns[bound] * costs.max()


def _worst(ratios: Array) -> Array:
    """The places of the largest ratios above 1."""
    return np.argsort(-ratios)[: min(_MOST_ADDED, np.sum(ratios > 1 + 1e-7))]

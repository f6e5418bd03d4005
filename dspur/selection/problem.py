"""Penalised regressions of one response on a whole design, checked for optimality at every column.

A solution is an array of coefficients θ on the unit columns of the working set.
"""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from dspur.engine.shards import Shards
from dspur.errors import InputError
from dspur.kernels.blocks import Array
from dspur.selection.solver import Solver
from dspur.selection.working import WorkingSet
from dspur.study.trait import Trait

MAX_ITER = 100_000
_AHEAD = 16  # solutions of a path that one pass checks


class Problem:
    def __init__(
        self, shards: Shards, trait: Trait, standardise: bool = True, max_iter: int = MAX_ITER
    ) -> None:
        self.trait, self.n, self.p = trait, trait.layout.n, shards.p
        self.working = WorkingSet(shards, trait.layout, standardise)
        self.solver = Solver(self.working, trait.response * trait.length, max_iter)
        self.working.screen(self.solver.response[None], np.zeros(1))

    @property
    def alpha_max(self) -> float:
        """The least penalty that selects nothing."""
        gradients = (
            np.abs(self.working.columns @ self.solver.response) * self.working.scales / self.n
        )
        return max(float(gradients.max(initial=0)), 1e-300)

    def grid(self, count: int = 100, ratio: float | None = None) -> Array:
        """Penalties from `alpha_max` down, as glmnet chooses them."""
        return self.alpha_max * np.geomspace(1, ratio or (0.01 if self.n < self.p else 1e-4), count)

    def support(self, theta: Array) -> Array:
        return self.working.positions[np.flatnonzero(theta)]

    def sizes(self, theta: Array) -> Array:
        """The magnitudes of the coefficients on the penalised scale."""
        return np.abs(self.working.pad(theta)) / self.working.scales

    def lasso(self, alphas: Sequence[float] | Array) -> Iterator[Array]:
        """The LASSO at each of some falling penalties."""
        return self._path(alphas, lambda k, alpha: np.full(len(self.working), alpha), [])

    def weighted(
        self, alphas: Sequence[float] | Array, penalties: Sequence[Array], starts: Sequence[Array]
    ) -> Iterator[Array]:
        """Fits with a penalty for each column so far; the columns that come later get `alphas`."""
        return self._path(alphas, lambda k, alpha: self.working.pad(penalties[k], alpha), starts)

    def scad(
        self, alphas: Sequence[float] | Array, starts: Sequence[Array], a: float, steps: int | None
    ) -> list[Array]:
        """Local linear approximation from each start: `steps` steps, or None to converge."""
        fits, moving = list(starts), list(range(len(starts)))
        for _ in range(steps or 1000):
            slopes = [
                np.clip((a * alphas[k] - self.sizes(fits[k])) / (a - 1), 0, alphas[k])
                for k in moving
            ]
            before = [fits[k] for k in moving]
            for k, theta in zip(
                moving, self.weighted([alphas[k] for k in moving], slopes, before), strict=True
            ):
                fits[k] = theta
            pad, small = self.working.pad, 1e-8 * self.trait.length
            moving = [
                k
                for k, old in zip(moving, before, strict=True)
                if np.abs(pad(fits[k]) - pad(old)).max(initial=0) > small
            ]
            if not moving:
                break
        if moving and steps is None:
            raise InputError(
                "SCAD did not converge in 1,000 steps. Use a larger alpha, or set n_steps."
            )
        return fits

    def noise_alpha(self) -> float:
        """σ·√(2 log p / n), with σ from least squares on what the LASSO selects at that penalty."""
        freedom, working = self.trait.layout.freedom, self.working
        spread = (
            1.0 if working.standardise else float(np.median(working.scales)) / math.sqrt(self.n)
        )
        rate = spread * math.sqrt(2 * math.log(max(self.p, 2)) / self.n)
        sigma = total = self.trait.length / math.sqrt(freedom)
        for _ in range(20):
            (theta,) = self.lasso([sigma * rate])
            chosen = working.columns[np.flatnonzero(theta)].T
            if 2 * chosen.shape[1] > freedom:
                break
            left = self.solver.response - chosen @ np.linalg.lstsq(chosen, self.solver.response)[0]
            estimate = max(math.sqrt(left @ left / (freedom - chosen.shape[1])), 1e-4 * total)
            if estimate > 0.99 * sigma:
                break
            sigma = estimate
        return sigma * rate

    def dantzig(self, alpha: float, start: Array) -> Array:
        """The least Σ|β_j| with every gradient at most alpha, from the LASSO's feasible solution.

        The linear programme gains the constraints that its solution breaks, and the columns that
        its dual prices below their cost.
        """
        from scipy.optimize import linprog

        working, unit = self.working, self.trait.length
        free = bound = np.flatnonzero(start)
        while len(free):
            limits, costs = alpha * self.n / working.scales, 1 / working.scales
            gram, products = (
                working.columns[bound] @ working.columns[free].T,
                working.columns[bound] @ self.solver.response,
            )
            answer = linprog(
                np.tile(costs[free] / costs.max(), 2),
                A_ub=np.block([[gram, -gram], [-gram, gram]]),
                b_ub=np.concatenate([limits[bound] + products, limits[bound] - products]) / unit,
                options={"primal_feasibility_tolerance": 1e-9, "dual_feasibility_tolerance": 1e-9},
            )
            if not answer.success:
                raise InputError(f"The Dantzig selector did not converge: {answer.message}")
            theta = np.zeros(len(working))
            theta[free] = np.subtract(*np.split(answer.x, 2)) * unit
            prices = (
                np.subtract(*np.split(answer.ineqlin.marginals, 2))
                @ working.columns[bound]
                * costs.max()
            )
            vectors = np.stack([self.solver.residual(theta), prices])
            broken, cheap = np.abs(vectors @ working.columns.T) / np.stack([limits, costs])
            more = [
                np.setdiff1d(np.argsort(-ratio)[: min(50, np.sum(ratio > 1 + 1e-7))], old)
                for ratio, old in ((broken, bound), (cheap, free))
            ]
            bound, free = np.union1d(bound, more[0]), np.union1d(free, more[1])
            if (
                not any(map(len, more))
                and working.screen(vectors, np.array([alpha, 1 / self.n])).all()
            ):
                return np.where(np.abs(theta) > 1e-9 * unit, theta, 0)
        return start

    def _path(
        self,
        alphas: Sequence[float] | Array,
        penalties: Callable[[int, float], Array],
        starts: Sequence[Array],
    ) -> Iterator[Array]:
        """Solve some steps ahead on the working set, and keep those that a pass finds optimal."""
        working, done, last = self.working, 0, np.empty(0)
        tried: dict[int, Array] = {}
        while done < len(alphas):
            batch, theta = range(done, min(done + _AHEAD, len(alphas))), last
            for k in batch:
                start = working.pad(tried.get(k, starts[k] if len(starts) else theta))
                theta = tried[k] = self.solver.solve(
                    penalties(k, alphas[k]) * self.n / working.scales, start
                )
            residuals = np.array([self.solver.residual(tried[k]) for k in batch])
            floor = 1e-7 * self.alpha_max  # what float32 can see, for a fit with no penalty
            passed = working.screen(residuals, np.maximum([alphas[k] for k in batch], floor))
            for k in batch[: len(batch) if passed.all() else int(passed.argmin())]:
                last, done = tried.pop(k), k + 1
                yield last

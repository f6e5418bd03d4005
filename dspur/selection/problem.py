"""Penalised regressions of one response on a whole design, checked for optimality at every column.

A solution is an array of coefficients θ on the unit columns of the working set.
"""

import math
from collections.abc import Iterator, Sequence
from typing import TypeAlias

import numpy as np

from dspur.engine.shards import Shards
from dspur.errors import InputError
from dspur.kernels.blocks import Array
from dspur.selection.solver import Solver
from dspur.selection.working import WorkingSet
from dspur.study.trait import Trait

Alphas: TypeAlias = Sequence[float] | Array  # falling penalties

MAX_ITER = 100_000
_AHEAD = 16  # solutions of a path that one pass checks
_MOST_SCAD_STEPS = 1000


class Problem:
    def __init__(
        self, shards: Shards, trait: Trait, standardise: bool = True, max_iter: int = MAX_ITER
    ) -> None:
        response = trait.response * trait.length
        self.trait = trait
        self.n = trait.layout.n
        self.working = WorkingSet(shards, trait.layout, standardise, response)
        self.solver = Solver(self.working, response, max_iter)

    @property
    def p(self) -> int:
        """The columns that could be selected: a constant one must not change a penalty."""
        return len(self.working.usable_lengths)

    @property
    def alpha_max(self) -> float:
        """The least penalty that selects nothing."""
        products = np.abs(self.working.columns @ self.solver.response)
        gradients = products * self.working.scales / self.n
        return max(float(gradients.max(initial=0)), 1e-300)

    def grid(self, count: int = 100) -> Array:
        """Penalties from `alpha_max` down, as glmnet chooses them."""
        return self.alpha_max * np.geomspace(1, 0.01 if self.n < self.p else 1e-4, count)

    def support(self, theta: Array) -> Array:
        return self.working.positions[np.flatnonzero(theta)]

    def sizes(self, theta: Array) -> Array:
        """The magnitudes of the coefficients on the penalised scale."""
        return np.abs(self.working.pad(theta)) / self.working.scales

    def solve(self, penalties: Array, start: Array) -> Array:
        """On the working set alone, with a penalty for each of its columns."""
        return self.solver.solve(penalties * self.n / self.working.scales, self.working.pad(start))

    def lasso(
        self, alphas: Alphas, penalties: Sequence[Array] = (), starts: Sequence[Array] = ()
    ) -> Iterator[Array]:
        """The LASSO at each alpha, or with `penalties` of their own for the columns so far.

        It solves some steps ahead on the working set, and keeps those that a pass finds optimal.
        """
        tried = dict(enumerate(starts))
        done = 0
        last = np.empty(0)
        while done < len(alphas):
            batch = range(done, min(done + _AHEAD, len(alphas)))
            theta = last
            for k in batch:
                own = self.working.pad(penalties[k] if penalties else np.empty(0), alphas[k])
                theta = tried[k] = self.solve(own, tried.get(k, theta))
            residuals = np.array([self.solver.residual(tried[k]) for k in batch])
            floor = 1e-7 * self.alpha_max  # what float32 can see, for a fit with no penalty
            passed = self.working.screen(residuals, np.maximum([alphas[k] for k in batch], floor))
            for k, optimal in zip(batch, passed, strict=True):
                if not optimal:
                    break
                last = tried.pop(k)
                done += 1
                yield last

    def scad(
        self, alphas: Alphas, starts: Sequence[Array], a: float, steps: int | None
    ) -> list[Array]:
        """Local linear approximation from each start: `steps` steps, or None to converge."""
        fits = list(starts)
        moving = list(range(len(starts)))
        for _ in range(steps or _MOST_SCAD_STEPS):
            before = [fits[k] for k in moving]
            slopes = [_scad_slopes(self.sizes(fits[k]), alphas[k], a) for k in moving]
            after = self.lasso([alphas[k] for k in moving], slopes, before)
            for k, theta in zip(moving, after, strict=True):
                fits[k] = theta
            moving = [
                k for k, old in zip(moving, before, strict=True) if self._differ(fits[k], old)
            ]
            if not moving:
                break
        if moving and steps is None:
            raise InputError(
                f"SCAD did not converge in {_MOST_SCAD_STEPS:,} steps. Use a larger alpha, or set "
                "n_steps."
            )
        return fits

    def noise_alpha(self) -> float:
        """σ·√(2 log p / n), with σ from least squares on what the LASSO selects at that penalty."""
        working, response = self.working, self.solver.response
        freedom = self.trait.layout.freedom
        rate = math.sqrt(2 * math.log(max(self.p, 2)) / self.n)
        if self.p and not working.standardise:
            rate *= float(np.median(working.usable_lengths)) / math.sqrt(self.n)
        sigma = total = self.trait.length / math.sqrt(freedom)
        for _ in range(20):
            (theta,) = self.lasso([sigma * rate])
            chosen = working.columns[np.flatnonzero(theta)].T
            if 2 * chosen.shape[1] > freedom:
                break
            left = response - chosen @ np.linalg.lstsq(chosen, response)[0]
            estimate = max(math.sqrt(left @ left / (freedom - chosen.shape[1])), 1e-4 * total)
            if estimate > 0.99 * sigma:
                break
            sigma = estimate
        return sigma * rate

    def _differ(self, first: Array, second: Array) -> bool:
        gaps = np.abs(self.working.pad(first) - self.working.pad(second))
        return bool(gaps.max(initial=0) > 1e-8 * self.trait.length)


def _scad_slopes(sizes: Array, alpha: float, a: float) -> Array:
    """The derivative of the SCAD penalty."""
    return np.clip((a * alpha - sizes) / (a - 1), 0, alpha)

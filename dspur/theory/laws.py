"""Laws of n·R² for independent columns: sums of the largest of p χ²₁ variables, and limits.

Given that the s-th largest is v, the s − 1 above it are independent, so the sum is s·v plus their
excesses over v. Every law here is an integral over v of the law of those excesses.
"""

import math
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special, stats
from scipy.interpolate import CubicSpline

from dspur.errors import InputError
from dspur.kernels.blocks import Array
from dspur.options.option import MOST_SIZE, whole

_MOST_FEATURES = 10**12
_GAUSS = np.polynomial.legendre.leggauss(8)


def limit_law(p: int, size: int = 1, *, asymptotic: bool = False) -> Any:
    """The large-n law of n·R² when the best `size` of `p` independent columns fit noise.

    It is the sum of the `size` largest of p χ²₁ variables, as a SciPy distribution. With
    `asymptotic`, it is that sum's limit for large p: a Gumbel law at size 1, shifted by
    size·(2 log p − log log p). Where size·log p is not small against n, use `planning_null`.
    """
    ranked = increment_law(p, size, asymptotic=asymptotic)
    return ranked if size == 1 else _Sum(ranked, size, asymptotic)


def increment_law(p: int, size: int = 1, *, asymptotic: bool = False) -> Any:
    """The law of the rise in n·R² from `size` − 1 columns to `size`: the size-th largest χ²₁."""
    p = whole("p", int(p) if isinstance(p, float) and p % 1 == 0 else p, 1, _MOST_FEATURES)
    size = whole("size", size, 1, min(p, MOST_SIZE))
    if asymptotic and p < 2:
        raise InputError("The asymptotic law needs p of at least 2.")
    return _Poisson(p, size) if asymptotic else _Ranked(p, size)


class _Law(stats.rv_continuous):
    def __call__(self) -> "_Law":
        return self  # it has no parameters left to freeze

    def __reduce__(self) -> Any:
        return type(self), self.arguments


class _Ranked(_Law):
    """The share of χ²₁ above the size-th largest of p is a beta variable."""

    def __init__(self, p: int, size: int) -> None:
        super().__init__(a=0, name="ranked_chi2", momtype=1)
        self.arguments = p, size
        self.beta = size, p - size + 1

    def _sf(self, x: Array) -> Array:
        return special.betainc(*self.beta, special.chdtrc(1, x))

    def _cdf(self, x: Array) -> Array:
        return special.betaincc(*self.beta, special.chdtrc(1, x))

    def _pdf(self, x: Array) -> Array:
        above = special.chdtrc(1, x)
        return stats.beta.pdf(above, *self.beta) * stats.chi2.pdf(x, 1)

    def _isf(self, q: Array) -> Array:
        return special.chdtri(1, special.betaincinv(*self.beta, q))

    def _ppf(self, q: Array) -> Array:
        return special.chdtri(1, special.betainccinv(*self.beta, q))


class _Poisson(_Law):
    """In the limit, the number of χ²₁ above a_p + t is Poisson with mean e^(−t/2)/√π."""

    def __init__(self, p: int, size: int) -> None:
        super().__init__(name="ranked_chi2_limit", momtype=1)
        self.arguments = p, size
        self.size = size
        self.centre = 2 * math.log(p) - math.log(math.log(p)) - math.log(math.pi)

    def _mean(self, x: Array) -> Array:
        return np.exp(np.minimum((self.centre - x) / 2, 700))

    def _sf(self, x: Array) -> Array:
        return special.gammainc(self.size, self._mean(x))

    def _cdf(self, x: Array) -> Array:
        return special.gammaincc(self.size, self._mean(x))

    def _pdf(self, x: Array) -> Array:
        return stats.gamma.pdf(self._mean(x), self.size) * self._mean(x) / 2

    def _isf(self, q: Array) -> Array:
        return self.centre - 2 * np.log(special.gammaincinv(self.size, q))

    def _ppf(self, q: Array) -> Array:
        return self.centre - 2 * np.log(special.gammainccinv(self.size, q))


class _Sum(_Law):
    """Tabulated once on the Gumbel scale, −log(−log cdf), nearly straight in both tails."""

    def __init__(self, ranked: Any, size: int, asymptotic: bool) -> None:
        self.arguments = ranked, size, asymptotic
        self.ranked = ranked
        self.size = size
        self.excess = _gamma_excess if asymptotic else _chi2_excess
        self.floor = float(ranked.ppf(1e-30))
        super().__init__(a=-np.inf if asymptotic else 0, name="top_chi2_sum", momtype=1)

    def _tails(self, x: float) -> tuple[float, float]:
        """P(sum ≤ x) and P(sum > x). Nodes crowd where v is likeliest, and at both ends."""
        top = x / self.size
        nodes, weights = _GAUSS
        marks = [*self._marks, *np.geomspace(self._marks[-1] - self.floor, 2000, 7) + self.floor]
        marks += [top - (top - self.floor) * share for share in (0.5, 0.15, 0.03, 0.003, 0)]
        edges = np.sqrt(np.unique(np.clip([self.floor, *marks], self.floor, top)) - self.floor)
        half = np.diff(edges)[:, None] / 2
        roots = edges[:-1, None] + half * (nodes + 1)
        v = (self.floor + roots**2).ravel()
        mass = (2 * roots * half * weights).ravel() * self.ranked._pdf(v)
        below, beyond = self.excess(v, np.maximum(x - self.size * v, 1e-12), self.size - 1)
        return float(mass @ below), float(mass @ beyond + self.ranked._sf(top))

    @cached_property
    def _marks(self) -> list[float]:
        return [*self.ranked.ppf([1e-14, 1e-6, 0.003, 0.15, 0.7]), *self.ranked.isf([0.01, 1e-5])]

    @cached_property
    def _table(self) -> tuple[Any, Any]:
        origin = self.size * self.floor
        typical = self.size * (self._marks[4] - self.floor) + 2 * self.size
        reach = np.arcsinh(np.log([1e-12, (1250 + 8 * self.size) / typical + 1]) / 0.25)
        logs = np.log(typical) + 0.25 * np.sinh(np.linspace(reach[0], reach[1], 300))
        below, beyond = np.array([self._tails(origin + gap) for gap in np.exp(logs)]).T
        kept = (below > 1e-20) & (beyond > 1e-305)
        minus_log = np.where(
            below < 0.5, -np.log(np.maximum(below, 1e-300)), -np.log1p(-np.minimum(beyond, 0.9))
        )
        gumbel = -np.log(minus_log[kept])
        return CubicSpline(logs[kept], gumbel), CubicSpline(gumbel, logs[kept])

    def _gumbel(self, x: Array) -> tuple[Array, Array]:
        """The Gumbel scale at x, and its slope; straight lines carry it beyond the table."""
        spline = self._table[0]
        gap = np.maximum(x - self.size * self.floor, 1e-300)
        inside = np.clip(np.log(gap), spline.x[0], spline.x[-1])
        slope = spline(inside, 1)
        return np.maximum(spline(inside) + slope * (np.log(gap) - inside), -700), slope / gap

    def _cdf(self, x: Array) -> Array:
        return np.exp(-np.exp(-self._gumbel(x)[0]))

    def _sf(self, x: Array) -> Array:
        return -np.expm1(-np.exp(-self._gumbel(x)[0]))

    def _pdf(self, x: Array) -> Array:
        gumbel, slope = self._gumbel(x)
        return np.exp(-gumbel - np.exp(-gumbel)) * slope

    def _at(self, gumbel: Array) -> Array:
        inverse = self._table[1]
        x = self.size * self.floor + np.exp(inverse(np.clip(gumbel, inverse.x[0], inverse.x[-1])))
        found, slope = self._gumbel(x)
        return np.maximum(x - (found - gumbel) / slope, self.a)

    def _ppf(self, q: Array) -> Array:
        return self._at(-np.log(-np.log(q)))

    def _isf(self, q: Array) -> Array:
        return self._at(-np.log(-np.log1p(-q)))


def _gamma_excess(v: Array, x: Array, count: int) -> tuple[Array, Array]:
    """In the limit each excess is exponential with mean 2."""
    return special.gammainc(count, x / 2), special.gammaincc(count, x / 2)


def _chi2_excess(v: Array, x: Array, count: int) -> tuple[Array, Array]:
    """Both tails at x of the sum of `count` excesses of χ²₁ over v.

    One excess has the Laplace transform erfcx(√(vθ)) / (erfcx(√(v/2))·√(2θ)) at θ − ½. It is
    inverted along a parabola through the saddle point, which keeps a far tail's relative accuracy.
    """
    saddle = (count + 1) / x
    for _ in range(4):
        z = np.minimum(np.sqrt(v * saddle), 1e3)
        power = 0.5 + count * (0.5 + z / (math.sqrt(math.pi) * special.erfcx(z)) - z * z)
        saddle = power / x
    # The pole at θ = ½ lies to the right for the upper tail and to the left for the lower.
    gap = 0.7 / np.sqrt(power)
    ratio = np.sqrt(0.5 / saddle)
    upper = ratio > 1
    crossing = 0.5 / np.where(upper, np.maximum(ratio, 1 + gap), np.minimum(ratio, 1 - gap)) ** 2
    step = gap / 5
    line = 1 + 1j * step[:, None] * (np.arange(64) + 0.5)
    theta = crossing[:, None] * line**2
    root = np.sqrt(crossing[:, None]) * line
    v = v[:, None]
    one = special.erfcx(np.sqrt(v) * root) / (special.erfcx(np.sqrt(v / 2)) * math.sqrt(2) * root)
    logs = (theta - 0.5) * x[:, None] + count * np.log(one)
    integral = (np.exp(logs) * line / (theta - 0.5)).real.sum(axis=1)
    tail = np.abs(integral) * 2 * crossing * step / math.pi
    return np.where(upper, 1 - tail, tail), np.where(upper, tail, 1 - tail)

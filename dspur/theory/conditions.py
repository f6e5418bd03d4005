"""The theory's conditions, measured on unit columns (one a row), mostly as bounds."""

import math
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from dspur.kernels.blocks import Array

_ENUMERATED = 200_000
_STARTS = 12


@dataclass(frozen=True)
class Bounds:
    """A quantity that lies between `low` and `high`."""

    low: float
    high: float

    @property
    def exact(self) -> bool:
        return self.high - self.low <= 1e-9 * max(1, self.low)


def eigenvalues(columns: Array, size: int, whole: bool) -> tuple[Bounds, Bounds, Array]:
    """φ_min and φ_max, and the subset with the least eigenvalue found.

    If the columns are not the `whole` design, only the bounds that a subset proves are given.
    """
    gram = columns @ columns.T
    count = len(gram)
    exact = size <= 2 or math.comb(count, size) <= _ENUMERATED
    links = np.abs(gram - np.diag(np.diag(gram)))
    if size > 2 and exact:
        subsets = np.array(list(combinations(range(count), size)))
    else:
        starts = np.argsort(-links.max(axis=1), kind="stable")[:_STARTS]
        subsets = np.array([_grow(gram, start, size, end) for start in starts for end in (0, -1)])
    batches = np.array_split(subsets, len(subsets) // 5000 + 1)
    spectra = np.vstack([np.linalg.eigvalsh(gram[s[:, :, None], s[:, None, :]]) for s in batches])
    least = max(float(spectra[:, 0].min()), 0.0)
    most = float(spectra[:, -1].max())
    worst = subsets[spectra[:, 0].argmin()]
    if not whole:
        return Bounds(0.0, least), Bounds(most, float(size)), worst
    if exact:
        return Bounds(least, least), Bounds(most, most), worst
    # By Gershgorin's theorem, from each column's size − 1 strongest correlations.
    radius = float(np.partition(links, 1 - size, axis=1)[:, 1 - size :].sum(axis=1).max())
    floor = min(max(1 - radius, smallest(columns)), least)
    return Bounds(floor, least), Bounds(most, max(1 + radius, most)), worst


def smallest(columns: Array) -> float:
    """The least eigenvalue of the whole correlation matrix."""
    if len(columns) >= columns.shape[1]:
        return 0.0
    return max(float(np.linalg.eigvalsh(columns @ columns.T)[0]), 0.0)


def _grow(gram: Array, start: int, size: int, end: int) -> list[int]:
    """Add the column that moves the least (end 0) or greatest (−1) eigenvalue furthest."""
    subset = [int(start)]
    while len(subset) < size:
        values, vectors = np.linalg.eigh(gram[np.ix_(subset, subset)])
        along = vectors.T @ gram[subset]
        # For the least, that is the column that the subset explains best.
        pulls = np.abs(along[-1]) if end else (1 / np.maximum(values, 1e-12)) @ along**2
        pulls[subset] = -1
        subset.append(int(pulls.argmax()))
    return subset


def restricted(columns: Array, worst: Array, cone: float, whole: bool) -> Bounds:
    """κ: the least δᵀΣδ/‖δ_S‖² with ‖δ off S‖₁ ≤ cone·‖δ_S‖₁, searched by Frank–Wolfe steps."""
    inside = columns[worst]
    others = np.delete(columns, worst, axis=0)
    flattest = np.linalg.eigh(inside @ inside.T)[1][:, 0]
    even = np.full(len(worst), len(worst) ** -0.5)
    best = math.inf
    for weights in (flattest, even):
        radius = cone * np.abs(weights).sum()
        left = target = weights @ inside
        for _ in range(300 if len(others) else 0):
            pulls = others @ left
            corner = int(np.abs(pulls).argmax())
            move = left - (target - radius * np.sign(pulls[corner]) * others[corner])
            left = left - np.clip(move @ left / max(move @ move, 1e-300), 0, 1) * move
        best = min(best, float(left @ left))
    return Bounds(min(smallest(columns), best) if whole else 0.0, best)


def orlicz(columns: Array) -> tuple[float, float]:
    """The largest ψ₁ and ψ₂ norms of the observed columns, each scaled to variance 1."""
    n = columns.shape[1]
    sizes = np.abs(columns) * math.sqrt(n)
    orders = np.geomspace(1, max(2.0, 2 * math.log(n)), 12)  # a sample's supremum lies below this
    moments = np.array([np.mean(sizes**q, axis=1).max() ** (1 / q) for q in orders])
    return float((moments / orders).max()), float((moments / np.sqrt(orders)).max())

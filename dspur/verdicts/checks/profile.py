"""How large a vector's correlations with many columns are, from the smallest up."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dspur.kernels.blocks import Array
from dspur.nulls import Null

_REPLICATES = 199  # beating them all is a p-value of 0.005
ORDERS = np.linspace(0, 1, 41)[1:-1] ** 0.25  # the quantiles of a QQ plot's band
_BATCH_CELLS = 2**22


@dataclass(frozen=True)
class Profile:
    """Summaries of |r| over the columns, with an entry for each vector."""

    smallest: Array
    lower_quartile: Array
    median: Array
    upper_quartile: Array
    bulk: Array  # the mean r², less the largest hundredth
    quantiles: Array  # vectors × ORDERS

    @classmethod
    def of(cls, correlations: Array) -> "Profile":
        """From vectors × columns."""
        sizes = np.abs(correlations)
        sizes.sort(axis=1)
        count = sizes.shape[1]
        ranks = [0, count // 4, count // 2, count - 1 - count // 4]
        smallest, lower, median, upper = sizes[:, ranks].astype(np.float64).T
        rest = sizes[:, : max(1, count * 99 // 100)]
        bulk = np.einsum("ij,ij->i", rest, rest) / rest.shape[1]
        return cls(smallest, lower, median, upper, bulk, sizes[:, (ORDERS * count).astype(int)])

    @classmethod
    def under(cls, null: Null, columns: Array) -> "Profile":
        """Of a null's replicates."""
        return cls.drawn(null.explicit, null.spread(_REPLICATES)[1:], columns)

    @classmethod
    def drawn(cls, draw: Callable[[Array], Array], numbers: Array, columns: Array) -> "Profile":
        """Of the unit vectors that `draw` gives for those numbers, a batch at a time."""
        batches = np.array_split(numbers, -(-len(numbers) * columns.shape[1] // _BATCH_CELLS))
        return cls.of(
            np.vstack([draw(part).astype(np.float32) @ columns.T for part in batches if len(part)])
        )

    @cached_property
    def envelope(self) -> Array:
        """Rows of: one of the ORDERS, and the 2.5% and 97.5% points of that quantile."""
        low, high = np.quantile(self.quantiles, [0.025, 0.975], axis=0)
        return np.column_stack([ORDERS, low, high])


def pvalue(observed: Array, replicates: Array) -> float:
    """Of one vector's summary. Float32 sums blur ties, so near ones count."""
    return (1 + int(np.sum(replicates >= observed[0] * (1 - 1e-4)))) / (1 + len(replicates))

"""Which samples may stand in for each other when there is no signal."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from dspur.kernels.blocks import Array
from dspur.kernels.layout import digest


@dataclass(frozen=True, eq=False)
class Exchange:
    """Strata, clusters and time order, by position in a `Layout`.

    `strata` are the boundaries between runs of positions. Permutations stay inside a stratum,
    which lies inside one of the layout's groups.

    `clusters` are resampled whole, and numbered as they first appear. Those with as many members
    in each stratum are of one kind, and are interleaved: a run of all their first members, then
    one of their second, always in the same order. If they are `nested`, each is a run by itself,
    and only the sizes of its strata make its kind.
    """

    strata: Array
    times: Array  # rise with time; where the samples are not dated, with the design's rows
    clusters: Array | None = None

    @cached_property
    def key(self) -> str:
        return digest(self.strata, self.times, self.clusters)

    @cached_property
    def units(self) -> Array:
        """What is resampled whole: each position's cluster, or the position itself."""
        return np.arange(len(self.times)) if self.clusters is None else self.clusters

    @property
    def n_units(self) -> int:
        return int(self.kinds[-1])

    @cached_property
    def nested(self) -> bool:
        """Whether each stratum lies within one cluster."""
        if self.clusters is None:
            return False
        first = np.repeat(self.strata[:-1], np.diff(self.strata))
        return np.array_equal(self.clusters[first], self.clusters)

    @cached_property
    def kinds(self) -> Array:
        """Boundaries between the runs of units that may change places."""
        if self.clusters is None:
            return self.strata
        cluster_sizes = np.bincount(self.clusters)
        sizes = np.diff(self.strata)
        labels = np.repeat(sizes if self.nested else np.arange(len(sizes)), sizes)
        by_cluster = labels[np.argsort(self.clusters, kind="stable")]
        members = np.split(by_cluster, np.cumsum(cluster_sizes))[:-1]
        changes = [not np.array_equal(*pair) for pair in pairwise(members)]
        return np.array([0, *np.flatnonzero(changes) + 1, len(cluster_sizes)])

    @cached_property
    def unit_kinds(self) -> Array:
        """A number for each unit, the same for units that may change places."""
        sizes = np.diff(self.kinds)
        return np.repeat(np.arange(len(sizes)), sizes)

    def moved(self, sources: Array) -> Array:
        """For each row of `sources`, which reorders the units, the same order of the positions."""
        if self.clusters is None:
            return sources
        by_cluster = np.argsort(self.clusters, kind="stable")
        starts = np.searchsorted(self.clusters[by_cluster], np.arange(self.n_units))
        turn = np.argsort(by_cluster) - starts[self.clusters]
        return by_cluster[starts[sources][:, self.clusters] + turn]

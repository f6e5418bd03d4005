"""A one-component mixed model for related samples, fitted and then whitened away."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from dspur.data.design import Design
from dspur.kernels.blocks import Array, Block
from dspur.kernels.layout import Layout, digest
from dspur.kernels.panels import Panels
from dspur.study.gram import gram_matrix, in_design_order
from dspur.study.kinship import Kinship
from dspur.study.outcomes import LeastSquares
from dspur.study.run import Run
from dspur.study.trait import Trait


def whitened(run: Run) -> Iterator[Run]:
    """The run itself or, under a mixed model, a whitened run for each of its traits."""
    kinship = run.study.kinship
    if kinship is None:
        yield run
        return
    for trait in run.traits:
        own = run.alone(trait)
        relatedness = _relatedness(own, kinship)
        with run.runner.alone():
            white = _whitened(own, relatedness, _heritability(trait, relatedness), "")
        del relatedness
        yield white


def by_chromosome(run: Run) -> Iterator[Run]:
    """As `whitened`, but each chromosome, where they are known, by the relatedness of the others.

    Under a mixed model, the run has one trait.
    """
    kinship = run.study.kinship
    if kinship is None or kinship.matrix is not None:
        yield from whitened(run)
        return
    chromosomes = _chromosomes(run.study.design)
    if len(chromosomes) < 2:
        yield from whitened(run)
        return
    (trait,) = run.traits
    total = _relatedness(run, kinship)
    with run.runner.alone():
        heritability = _heritability(trait, total)
    for windows in chromosomes.values():
        own = replace(run, shards=replace(run.shards, windows=windows))
        others = _relatedness(own, kinship)
        np.subtract(total, others, out=others)
        with run.runner.alone():
            white = _whitened(own, others, heritability, ", leaving each chromosome out")
        del others
        yield white


@dataclass(frozen=True, eq=False)
class Whitening:
    """Multiplies columns by the inverse Cholesky factor of their covariance.

    A reflection then turns the whitened intercept back into a constant, which every layout removes.
    """

    layout: Layout
    factor: Array
    mirror: Array

    @classmethod
    def of(cls, layout: Layout, factor: Array) -> "Whitening":
        intercept = cls(layout, factor, np.zeros(layout.n)).apply(np.ones((layout.n, 1)))[:, 0]
        mirror = intercept / np.linalg.norm(intercept) - layout.n**-0.5
        return cls(
            layout,
            factor,
            mirror / max(float(np.linalg.norm(mirror)), 1e-300) * (mirror @ mirror > 1e-20),
        )

    def apply(self, columns: Array) -> Array:
        from scipy.linalg import solve_triangular

        white = solve_triangular(self.factor, columns, lower=True, check_finite=False)
        return white - 2 * np.outer(self.mirror, self.mirror @ white)

    def __call__(self, block: Block, positions: Array) -> Array:
        """A column that the filters leave out becomes zero."""
        n, panels = self.layout.n, Panels(block, positions, self.layout)
        centred = np.hstack(
            [t[:, :n].transpose(1, 0, 2).reshape(n, -1)[:, :w].copy() for _, w, t in panels]
        )
        white = np.zeros(block.shape, order="F")
        white[self.layout.rows] = self.apply(
            centred * np.where(panels.columns.fate, 0, panels.columns.length)
        )
        return white


def _relatedness(run: Run, kinship: Kinship) -> Array:
    """At any scale, in the design's order; only the lower triangle counts."""
    layout = in_design_order(run.traits[0].layout)
    if kinship.matrix is None:
        return gram_matrix(run.shards, layout, "Kinship")
    places = np.searchsorted(kinship.rows, layout.rows)
    return kinship.matrix[np.ix_(places, places)]


def _chromosomes(design: Design) -> dict[str, list[tuple[int, int]]]:
    found: dict[str, list[tuple[int, int]]] = {}
    start = 0
    names = (name for table in design.labels.chunks() for name in table.get("chromosome", ()))
    for name, variants in itertools.groupby(names):
        stop = start + sum(1 for _ in variants)
        found.setdefault(name, []).append((start, stop))
        start = stop
    return found if start == design.shape[1] else {}


def _factor(relatedness: Array, heritability: float) -> Array:
    from scipy.linalg import cholesky

    covariance = np.multiply(
        relatedness, heritability / max(np.diag(relatedness).mean(), 1e-300), order="F"
    )
    covariance[np.diag_indices_from(covariance)] += 1 - heritability
    return cholesky(covariance, lower=True, overwrite_a=True, check_finite=False)


def _fixed_effects(trait: Trait) -> Array:
    """The intercepts, the covariates and last the response, as columns in the design's order."""
    return np.column_stack([trait.layout.effects(), trait.response])[np.argsort(trait.layout.rows)]


def _heritability(trait: Trait, relatedness: Array) -> float:
    """The share of the variance that relatedness explains, by restricted maximum likelihood."""
    from scipy.linalg import LinAlgError, solve_triangular
    from scipy.optimize import minimize_scalar

    effects = _fixed_effects(trait)

    def deviance(share: float) -> float:
        try:
            factor = _factor(relatedness, share)
        except LinAlgError:  # a kinship matrix estimated with missing calls can be indefinite
            return 1e12 * (1 + share)
        white = solve_triangular(factor, effects, lower=True, check_finite=False)
        logs = np.log(np.abs(np.diag(np.linalg.qr(white, mode="r"))))
        return float(
            np.log(np.diag(factor)).sum() + logs[:-1].sum() + trait.layout.freedom * logs[-1]
        )

    best = minimize_scalar(deviance, bounds=(0, 0.99), method="bounded", options={"xatol": 5e-4})
    return float(np.floor(best.x * 1000) / 1000)


def _whitened(run: Run, relatedness: Array, heritability: float, how: str) -> Run:
    (trait,) = run.traits
    rows = trait.layout.rows
    plain = in_design_order(trait.layout)
    whitening = Whitening.of(plain, _factor(relatedness, heritability))
    white = whitening.apply(_fixed_effects(trait))[np.searchsorted(plain.rows, rows)].T
    outcome = LeastSquares(white[-1] * trait.length)
    # Whitened group intercepts are ordinary covariates; the first is the overall one less the rest.
    trait = replace(trait, layout=Layout.plain(rows), outcome=outcome).given(white[1:-1])
    trait = trait.noting(f"Whitened by a mixed model{how}; heritability {heritability:.2f}.")
    key = digest(heritability, plain.key, white[-1].round(6))
    shards = run.shards.mapped(whitening, run.shards.n, key)
    return replace(run, shards=shards, traits=[trait], unwhitened=run)

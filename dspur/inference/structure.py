"""Remedies for related or stratified samples: principal components, and a mixed model."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from dspur.data.kinship import read_kinship
from dspur.engine.passes import Blocks, each_span
from dspur.engine.shards import Shards
from dspur.errors import InputError
from dspur.kernels.blocks import Array, Block, select
from dspur.kernels.layout import Layout, digest
from dspur.kernels.panels import USED, Panels, unit_columns
from dspur.kernels.simd import aligned, padded
from dspur.study.cases import Case, Study

MOST_RELATED = 20_000
_PASSES = 20
_STRIPE_BYTES = 2**26


def _plain(layout: Layout) -> Layout:
    """The same samples in the design's order, only centred, so that no seed matters."""
    return replace(Layout.plain(np.sort(layout.rows)), filters=layout.filters)


def _unit_blocks(blocks: Blocks, layout: Layout) -> Iterator[Array]:
    step = max(256, 2**22 // layout.n)
    for first, block in blocks:
        for start in range(0, block.shape[1], step):
            part = select(block, slice(start, start + step))
            columns = aligned((part.shape[1], padded(layout.n)))
            used = (
                unit_columns(part, first + start + np.arange(len(columns)), layout, columns).fate
                == USED
            )
            yield columns[used, : layout.n].astype(np.float64)


def _times_gram(blocks: Blocks, layout: Layout, vectors: Array) -> Array:
    return sum(((vectors @ unit.T) @ unit for unit in _unit_blocks(blocks, layout)), 0 * vectors)


def _gram(blocks: Blocks, layout: Layout, rows: slice) -> Array:
    """Some rows of the lower triangle, as far as the diagonal."""
    total = np.zeros((rows.stop - rows.start, rows.stop))
    for unit in _unit_blocks(blocks, layout):
        total += unit[:, rows].T @ unit[:, : rows.stop]
    return total


def components(shards: Shards, layout: Layout, count: int) -> Array:
    """The leading principal components (one a row), by block Krylov iteration: a pass a step."""
    block = np.random.default_rng(0).standard_normal((min(count + 20, layout.n), layout.n))
    basis, images = np.empty((0, layout.n)), np.empty((0, layout.n))
    for _ in range(_PASSES):
        for _ in range(2):
            block = np.linalg.qr((block - (block @ basis.T) @ basis).T)[0].T
        block = block[: layout.n - len(basis)]
        basis = np.vstack([basis, block])
        parts = each_span(shards, "Principal components", _times_gram, layout, block)
        block = sum(parts, 0 * block)
        images = np.vstack([images, block])
        values, mix = (part[..., ::-1][..., :count] for part in np.linalg.eigh(images @ basis.T))
        errors = np.linalg.norm(mix.T @ images - values[:, None] * (mix.T @ basis), axis=1)
        if len(basis) == layout.n or (errors <= 1e-5 * values + 1e-10 * values[0]).all():
            break
    return (mix.T @ basis)[values > 1e-9 * values[0]]


def with_components(shards: Shards, study: Study) -> list[Case]:
    found, cases = dict[str, Array](), []
    for case in study.cases:
        study.require_freedom(case, study.options.pcs)
        plain = _plain(case.layout)
        if plain.key not in found:
            found[plain.key] = components(shards, plain, study.options.pcs)
        cases.append(case.given(found[plain.key][:, np.searchsorted(plain.rows, case.layout.rows)]))
    return cases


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


@dataclass(frozen=True, eq=False)
class Kinship:
    """A one-component mixed model. With no `matrix`, relatedness comes from the design."""

    study: Study
    matrix: Array | None

    @classmethod
    def of(cls, study: Study) -> "Kinship | None":
        given = study.options.kinship
        if given is None:
            return None
        n = max(case.layout.n for case in study.cases)
        if n > MOST_RELATED:
            raise InputError(f"kinship takes up to {MOST_RELATED:,} samples, not {n:,}. Use pcs.")
        if not study.has_response:
            raise InputError("kinship needs a response, to estimate its heritability.")
        if isinstance(given, str) and given == "auto":
            return cls(study, None)
        rows = np.unique(np.concatenate([case.layout.rows for case in study.cases]))
        return cls(study, read_kinship(given, study.design, rows))

    def whiten(self, shards: Shards, case: Case) -> tuple[Shards, Case]:
        relatedness = self._relatedness(shards, _plain(case.layout))
        with shards.runner.alone():
            return _whitened(shards, case, relatedness, _heritability(case, relatedness), "")

    def by_chromosome(self, shards: Shards, case: Case) -> Iterator[tuple[Shards, Case]]:
        """Each chromosome, whitened by the relatedness of the others, where those are known."""
        chromosomes = self._chromosomes() if self.matrix is None else {}
        if len(chromosomes) < 2:
            yield self.whiten(shards, case)
            return
        plain = _plain(case.layout)
        total = self._relatedness(shards, plain)
        with shards.runner.alone():
            heritability = _heritability(case, total)
        for windows in chromosomes.values():
            own = replace(shards, windows=windows)
            others = self._relatedness(own, plain)
            np.subtract(total, others, out=others)
            with shards.runner.alone():
                pair = _whitened(own, case, others, heritability, ", leaving each chromosome out")
            del others
            yield pair

    def _relatedness(self, shards: Shards, layout: Layout) -> Array:
        """At any scale; only the lower triangle counts."""
        if self.matrix is not None:
            every = np.unique(np.concatenate([case.layout.rows for case in self.study.cases]))
            places = np.searchsorted(every, layout.rows)
            return self.matrix[np.ix_(places, places)]
        # A stripe at a time, or every task would hold the whole matrix.
        n, total = layout.n, np.zeros((layout.n, layout.n), order="F")
        height = max(256, _STRIPE_BYTES // (8 * n))
        for low in range(0, n, height):
            rows, label = slice(low, min(low + height, n)), f"Kinship of samples from {low + 1:,}"
            for part in each_span(shards, label, _gram, layout, rows):
                total[rows, : rows.stop] += part
        return total

    def _chromosomes(self) -> dict[str, list[tuple[int, int]]]:
        found: dict[str, list[tuple[int, int]]] = {}
        start = 0
        tables = self.study.design.labels.chunks()
        for name, run in itertools.groupby(c for t in tables for c in t.get("chromosome", ())):
            stop = start + sum(1 for _ in run)
            found.setdefault(name, []).append((start, stop))
            start = stop
        return found if start == self.study.design.shape[1] else {}


def _factor(relatedness: Array, heritability: float) -> Array:
    from scipy.linalg import cholesky

    covariance = np.multiply(
        relatedness, heritability / max(np.diag(relatedness).mean(), 1e-300), order="F"
    )
    covariance[np.diag_indices_from(covariance)] += 1 - heritability
    return cholesky(covariance, lower=True, overwrite_a=True, check_finite=False)


def _fixed_effects(case: Case) -> Array:
    """The intercepts, the covariates and last the response, as columns in the design's order."""
    return np.column_stack([case.layout.effects(), case.response])[np.argsort(case.layout.rows)]


def _heritability(case: Case, relatedness: Array) -> float:
    """The share of the variance that relatedness explains, by restricted maximum likelihood."""
    from scipy.linalg import LinAlgError, solve_triangular
    from scipy.optimize import minimize_scalar

    effects = _fixed_effects(case)

    def deviance(share: float) -> float:
        try:
            factor = _factor(relatedness, share)
        except LinAlgError:  # a kinship matrix estimated with missing calls can be indefinite
            return 1e12 * (1 + share)
        white = solve_triangular(factor, effects, lower=True, check_finite=False)
        logs = np.log(np.abs(np.diag(np.linalg.qr(white, mode="r"))))
        return float(
            np.log(np.diag(factor)).sum() + logs[:-1].sum() + case.layout.freedom * logs[-1]
        )

    best = minimize_scalar(deviance, bounds=(0, 0.99), method="bounded", options={"xatol": 5e-4})
    return float(np.floor(best.x * 1000) / 1000)


def _whitened(
    shards: Shards, case: Case, relatedness: Array, heritability: float, how: str
) -> tuple[Shards, Case]:
    old, plain = case.layout, _plain(case.layout)
    whitening = Whitening.of(plain, _factor(relatedness, heritability))
    white = whitening.apply(_fixed_effects(case))[np.searchsorted(plain.rows, old.rows)].T
    # Whitened group intercepts are ordinary covariates; the first is the overall one less the rest.
    bare = replace(Layout.plain(old.rows), strata=old.strata, clusters=old.clusters)
    layout = bare.given(white[1:-1]) if len(white) > 2 else bare
    note = f"Whitened by a mixed model{how}; heritability {heritability:.2f}."
    key = digest(heritability, plain.key, white[-1].round(6))
    whitened = Case.of(case.name, layout, white[-1] * case.length, [*case.notes, note])
    return shards.mapped(whitening, shards.n, key), replace(whitened, before=(shards, case))

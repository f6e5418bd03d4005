"""Each chromosome's own model: relatedness from the other chromosomes, and sex for X and Y."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from dspur.engine.piecewise import Piece, mapped_piecewise
from dspur.engine.tasks import Blocks, Node, hold, map_blocks
from dspur.kernels.blocks import Array
from dspur.kernels.layout import Layout, digest
from dspur.kernels.panels import EXCLUDED, statuses_of
from dspur.kernels.whitening import Model, Rotation, Triangle, fit
from dspur.study.gram import in_design_order
from dspur.study.outcomes import LeastSquares
from dspur.study.relatedness import Relatedness
from dspur.study.run import Run
from dspur.study.sex import ADJUSTED_ALL, ADJUSTED_APART, sex_covariates, unknown_sex_notes
from dspur.study.trait import Trait
from dspur.study.whitening import Fold, Whitened, Whitening

_MOST_FOLDS = 50  # more scaffolds than this are left out several at a time
_MOST_RUNS = 256  # of neighbouring columns in one fold; with more, the folds are interleaved

_BATCH = 256  # traits that share their passes


def whitened(run: Run, sex_apart: bool = False) -> Iterator[Run]:
    """Runs that cover the traits in order, allowing for relatedness and for sex.

    With `sex_apart` only X and Y are adjusted for sex, which suits tests of one column at a time.
    """
    plain: list[Trait] = []
    for trait in run.traits:
        trait, sex = _with_sex(run, trait, sex_apart)
        has_models = bool(run.study.kinship or sex.size)
        if plain and (has_models or len(plain) == _BATCH):
            yield replace(run, traits=plain)
            plain = []
        if has_models:
            yield _Models(run.alone(trait), sex).whitened()
        else:
            plain.append(trait)
    if plain:
        yield replace(run, traits=plain)


def _with_sex(run: Run, trait: Trait, apart: bool) -> tuple[Trait, Array]:
    """The trait, and the covariates that are left for the sex chromosomes alone."""
    sex = sex_covariates(run, trait)
    if not sex.size:
        return trait.noting(*unknown_sex_notes(run, trait)), sex
    if apart and (run.study.kinship or isinstance(trait.outcome, LeastSquares)):
        return trait.noting(ADJUSTED_APART), sex
    return trait.given(sex.T).noting(ADJUSTED_ALL), sex[:, :0]


class _Models:
    """The models of a run's one trait, whose vectors are in the design's order of samples.

    The genome-wide model gives the response that all folds share, and the start for their fits.
    """

    def __init__(self, run: Run, sex: Array) -> None:
        (trait,) = run.traits
        self.run = run
        self.layout = _without_min_info(run, trait.layout)
        order = np.argsort(trait.layout.rows)
        effects = trait.layout.effects()[order]
        self.effects = effects / np.linalg.norm(effects, axis=0)
        self.sex = sex[order]
        self.response = trait.response[order]
        self.relatedness = Relatedness(run) if run.study.kinship else None
        model = self._fit(self.relatedness.total if self.relatedness else None, sex[:, :0], 0.5)
        self.heritability = model.heritability
        self.length = model.length
        self.common = model.response
        if model.inverse is not None:
            self.common = model.onto(self.effects)(model.response)
        self.heritabilities: dict[str, float] = {}

    def whitened(self) -> Run:
        run, (trait,) = self.run, self.run.traits
        folds = [self._fold(names) for names in _groups(run, self.relatedness, bool(self.sex.size))]
        values = np.empty(trait.layout.n)
        values[np.argsort(trait.layout.rows)] = self.common * self.length * trait.length
        sex_bounds = _bounds(run, run.study.genome.sex_linked)
        outcome = Whitened(values, sex_bounds, self.sex.shape[1])
        trait = replace(trait, layout=self.layout, outcome=outcome)
        settings = dict(run.settings)
        if self.relatedness:
            trait = trait.noting(*self.relatedness.notes(self.heritability, self.heritabilities))
            left_out = {name: self.heritabilities[name] for name in self.relatedness.left_out}
            settings |= {"heritability": self.heritability, "left_out": left_out}
        plain = in_design_order(self.layout)
        key = digest(self.heritabilities, plain.key, self.response.round(6), self.sex.shape)
        shards = mapped_piecewise(run.shards, _pieces(folds, run.shards.p), Whitening, key)
        return replace(run, shards=shards, traits=[trait], settings=settings, unwhitened=run)

    def _fold(self, names: list[str]) -> tuple[Array, Node]:
        """The bounds of some chromosomes' columns, and their fold where the workers have it."""
        runner = self.run.runner
        sex = self.sex if names[0] in self.run.study.genome.sex_linked else self.sex[:, :0]
        kinship = self.relatedness.without(names) if self.relatedness else None
        model = self._fit(kinship, sex, self.heritability)
        del kinship
        self.heritabilities |= dict.fromkeys(names, model.heritability)
        inverse, frame, response = None, sex, model.response
        rotations = []
        if model.inverse is not None:
            inverse, frame = Triangle.of(model.inverse), model.frame
            rotations.append(model.onto(self.effects))
            response = rotations[0](response)
        rotations.append(Rotation.between(response[:, None], self.common[:, None]))
        bounds, scale = _bounds(self.run, names), self.length / model.length
        fold = Fold(bounds, in_design_order(self.layout), inverse, frame, tuple(rotations), scale)
        return bounds, hold(runner, _same, fold if runner.cluster else fold.on_disk())

    def _fit(self, kinship: Array | None, sex: Array, start: float) -> Model:
        with self.run.runner.alone():
            return fit(kinship, np.column_stack([self.effects, sex, self.response]), start)


def _groups(run: Run, relatedness: Relatedness | None, by_sex: bool) -> list[list[str]]:
    """The chromosomes that share a model. With none known, the one group is [""]."""
    genome = run.study.genome
    if genome.chromosomes is None:
        return [[""]]
    apart = [[name] for name in genome.sex_linked] if by_sex else []
    if relatedness is None:
        return apart
    rest = [name for name in genome.tested if [name] not in apart]
    count = min(len(rest), _MOST_FOLDS if relatedness.chromosomes else 1)
    return [names.tolist() for names in np.array_split(rest, count or 1) if len(names)] + apart


def _bounds(run: Run, names: list[str]) -> Array:
    """Where each run of columns on these chromosomes starts and stops, in turn."""
    chromosomes = run.study.genome.chromosomes
    if chromosomes is None:
        return np.array([0, run.shards.p])
    return np.flatnonzero(np.diff(chromosomes.columns(names), prepend=False, append=False))


def _pieces(folds: Sequence[tuple[Array, Node]], p: int) -> list[Piece]:
    starts = np.unique(np.concatenate([[0], *(bounds for bounds, _ in folds)]))
    if len(starts) > _MOST_RUNS:
        return [(0, [node for _, node in folds])]
    return [
        (start, [node for bounds, node in folds if np.searchsorted(bounds, start, "right") % 2])
        for start in starts[starts < p].tolist()
    ]


def _without_min_info(run: Run, layout: Layout) -> Layout:
    """That filter reads a column's variance, which whitening changes, so it is settled first."""
    if not layout.filters.min_info:
        return layout
    found = map_blocks(run.shards, "Imputation quality", _excluded, layout)
    excluded = np.union1d(layout.filters.excluded, np.concatenate(list(found)))
    return replace(layout, filters=replace(layout.filters, excluded=excluded, min_info=0.0))


def _excluded(blocks: Blocks, layout: Layout) -> Array:
    found = []
    for first, block in blocks:
        positions = first + np.arange(block.shape[1])
        found.append(positions[statuses_of(block, positions, layout) == EXCLUDED])
    return np.concatenate(found)


def _same(fold: Fold) -> Fold:
    return fold

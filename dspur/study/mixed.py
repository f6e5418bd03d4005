"""Each chromosome's own model: relatedness from the other chromosomes, and sex for X and Y."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from dspur.engine.piecewise import Piece, mapped_piecewise
from dspur.engine.tasks import Blocks, Node, hold, map_blocks
from dspur.kernels.blocks import Array
from dspur.kernels.layout import Layout, digest
from dspur.kernels.panels import EXCLUDED, fates_of
from dspur.kernels.whitening import Rotation, Triangle, fit
from dspur.study.gram import in_design_order
from dspur.study.outcomes import LeastSquares
from dspur.study.relatedness import Relatedness
from dspur.study.run import Run
from dspur.study.sex import sex_covariates, unknown_sex_notes
from dspur.study.trait import Trait
from dspur.study.whitening import Fold, Whitened, Whitening

_MOST_FOLDS = 50  # more scaffolds than this are left out several at a time
_MOST_RUNS = 256  # of neighbouring columns in one fold; with more, the folds are interleaved


def whitened(run: Run, sex_apart: bool = False) -> Iterator[Run]:
    """Runs that cover the traits in order, allowing for relatedness and for sex.

    With `sex_apart` only X and Y are adjusted for sex, which suits tests of one column at a time.
    """
    plain: list[Trait] = []
    for trait in run.traits:
        trait, sex = _with_sex(run, trait, sex_apart)
        if not (run.study.kinship or sex.size):
            plain.append(trait)
            continue
        if plain:
            yield replace(run, traits=plain)
            plain = []
        yield _by_chromosome(run.alone(trait), sex)
    if plain:
        yield replace(run, traits=plain)


def _with_sex(run: Run, trait: Trait, apart: bool) -> tuple[Trait, Array]:
    """The trait, and the covariates that are left for the sex chromosomes alone."""
    sex = sex_covariates(run, trait)
    if not sex.size:
        return trait.noting(*unknown_sex_notes(run, trait)), sex
    if apart and (run.study.kinship or isinstance(trait.outcome, LeastSquares)):
        return trait.noting("Adjusted the sex chromosomes for sex."), sex
    return trait.given(sex.T).noting("Adjusted for sex, as sex chromosomes are tested."), sex[:, :0]


@dataclass(frozen=True, eq=False)
class _Common:
    """What the folds share, in the design's order: the genome-wide model, and its response."""

    layout: Layout
    effects: Array  # orthonormal
    raw: Array  # the response before whitening
    response: Array
    length: float
    heritability: float

    def fold(self, columns: Array, kinship: Array | None, sex: Array) -> tuple[Fold, float]:
        """The fold of the columns in a mask, and its heritability."""
        model = fit(kinship, np.column_stack([self.effects, sex, self.raw]), self.heritability)
        if model.inverse is None:
            inverse, frame, rotations, response = None, sex, [], model.response
        else:
            inverse, frame = Triangle.of(model.inverse), model.frame
            rotations = [model.onto(self.effects)]
            response = rotations[0](model.response)
        rotations.append(Rotation.between(response[:, None], self.response[:, None]))
        scale = self.length / model.length
        fold = Fold(_bounds(columns), self.layout, inverse, frame, tuple(rotations), scale)
        return fold, model.heritability


def _by_chromosome(run: Run, sex: Array) -> Run:
    (trait,), runner, genome = run.traits, run.runner, run.study.genome
    layout = _without_min_info(run, trait.layout)
    order = np.argsort(layout.rows)
    relatedness = Relatedness(run) if run.study.kinship else None
    with runner.alone():
        common = _common(trait, layout, relatedness and relatedness.total)
    folds: list[tuple[Array, Node]] = []
    heritabilities = {}
    for names in _groups(run, relatedness, bool(sex.size)):
        is_sex = bool(sex.size) and names[0] in genome.sex_linked
        kinship = relatedness and relatedness.without(names)
        with runner.alone():
            own = sex[order] if is_sex else sex[:, :0]
            fold, heritability = common.fold(_columns(run, names), kinship, own)
        del kinship
        heritabilities |= dict.fromkeys(names, heritability)
        folds.append((fold.bounds, hold(runner, _same, fold if runner.cluster else fold.on_disk())))
    values = common.response[np.argsort(order)] * common.length * trait.length
    outcome = Whitened(values, _bounds(_columns(run, genome.sex_linked)), sex.shape[1])
    trait = replace(trait, layout=layout, outcome=outcome)
    settings = dict(run.settings)
    if sex.size:
        settings["sex_adjusted"] = True
    if relatedness:
        trait = trait.noting(*relatedness.notes(common.heritability, heritabilities))
        left_out = {name: heritabilities[name] for name in relatedness.left_out}
        settings |= {"heritability": common.heritability, "left_out": left_out}
    key = digest(heritabilities, common.layout.key, common.raw.round(6), sex.shape)
    shards = mapped_piecewise(run.shards, _pieces(folds, run.shards.p), Whitening, key)
    return replace(run, shards=shards, traits=[trait], settings=settings, unwhitened=run)


def _common(trait: Trait, layout: Layout, kinship: Array | None) -> _Common:
    order = np.argsort(layout.rows)
    effects = layout.effects()[order]
    effects /= np.linalg.norm(effects, axis=0)
    raw = trait.response[order]
    model = fit(kinship, np.column_stack([effects, raw]))
    response = model.response if model.inverse is None else model.onto(effects)(model.response)
    return _Common(
        in_design_order(layout), effects, raw, response, model.length, model.heritability
    )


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


def _columns(run: Run, names: list[str]) -> Array:
    chromosomes = run.study.genome.chromosomes
    return chromosomes.columns(names) if chromosomes else np.ones(run.shards.p, bool)


def _bounds(mask: Array) -> Array:
    return np.flatnonzero(np.diff(mask, prepend=False, append=False))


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
        found.append(positions[fates_of(block, positions, layout) == EXCLUDED])
    return np.concatenate(found)


def _same(fold: Fold) -> Fold:
    return fold

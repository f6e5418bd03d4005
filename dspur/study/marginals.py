"""Single features against a trait: their correlations and effects, for a few or for all.

Of several classes, each feature is measured against the one that it separates best.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from itertools import islice

import numpy as np

from dspur.engine.tasks import Blocks, map_blocks, map_items
from dspur.kernels.blocks import Array, Block, select
from dspur.kernels.panels import USED, finite_columns
from dspur.kernels.scan import correlate
from dspur.study.outcomes import Scanned, in_shared_columns
from dspur.study.run import Run
from dspur.study.trait import Trait


@dataclass(frozen=True)
class Marginals:
    """An entry for each of some columns. One that is left out has NaN for its correlation."""

    position: Array
    correlation: Array
    length: Array  # of the column's residual
    mean: Array
    present: Array  # samples with a value
    status: Array
    effects: dict[str, Array]  # the outcome's own

    def __len__(self) -> int:
        return len(self.position)

    def take(self, which: Array | slice) -> "Marginals":
        arrays = {name: getattr(self, name)[which] for name in _ARRAYS}
        return Marginals(**arrays, effects={k: v[which] for k, v in self.effects.items()})

    def ranked(self) -> "Marginals":
        """Strongest first; ties within rounding go to the lower column."""
        return self.take(np.lexsort((self.position, -np.abs(self.correlation).round(11))))

    @classmethod
    def concatenate(cls, parts: Sequence["Marginals"]) -> "Marginals":
        if len(parts) == 1:
            return parts[0]
        arrays = {name: np.concatenate([getattr(part, name) for part in parts]) for name in _ARRAYS}
        effects = {
            name: np.concatenate([part.effects[name] for part in parts])
            for name in parts[0].effects
        }
        return cls(**arrays, effects=effects)


_ARRAYS = [field.name for field in fields(Marginals) if field.name != "effects"]


def exact(run: Run, trait: Trait, positions: Array) -> Marginals:
    """Some columns that the scan uses, in rising order, measured in float64."""
    return exact_for_each(run.alone(trait), [positions])[0]


def exact_for_each(run: Run, positions: Sequence[Array]) -> list[Marginals]:
    """As `exact`, with other columns for each of the run's traits, in one graph."""
    shards, runner, unwhitened = run.shards, run.runner, run.unwhitened
    items, counts = [], []
    for trait, own in zip(run.traits, positions, strict=True):
        for_memory = len(own) * shards.column_bytes * 4 // runner.budget + 1
        n_tasks = max(for_memory, runner.task_count(len(own) * shards.n * 1e-8))
        counts.append(min(n_tasks, max(len(own), 1)))
        for part in np.array_split(np.sort(own), counts[-1]):
            items.append(
                (part, shards.take(part), unwhitened and unwhitened.shards.take(part), trait)
            )
    parts = iter(list(map_items(runner, "Measuring", _exact, items)))
    return [Marginals.concatenate(list(islice(parts, count))) for count in counts]


def everything(run: Run, trait: Trait, label: str, effects: bool = False) -> Iterator[Marginals]:
    """Every column, in pieces, with correlations to about 1e-7.

    The effects of all a study's traits have the same columns, so that one file can hold them.
    """
    families = {each.outcome.family for each in run.study.traits} if effects else set()
    for piece in map_blocks(run.shards, label, _approximate, trait, effects):
        if len(families) > 1:
            shared = in_shared_columns(piece.effects, trait.outcome.family, sorted(families))
            piece = replace(piece, effects=shared)
        yield piece if run.unwhitened is None else _as_before(piece, run.unwhitened, label)


def strongest_contrast(run: Run, trait: Trait, position: int) -> Trait:
    """The contrast that a column fits best, which stands for the trait in its checks."""
    if len(trait.contrasts) == 1:
        return trait
    (column,), _ = trait.layout.standardise(run.columns(trait, np.array([position])))
    return max(trait.contrasts, key=lambda contrast: abs(column @ contrast.response))


def _as_before(piece: Marginals, unwhitened: Run, label: str) -> Marginals:
    """Whitening hides the means, the missing values and why a column is left out."""
    window = int(piece.position[0]), int(piece.position[-1]) + 1
    span = replace(unwhitened, shards=replace(unwhitened.shards, windows=[window]))
    raw = Marginals.concatenate(list(everything(span, span.traits[0], label)))
    return replace(piece, mean=raw.mean, present=raw.present, status=raw.status)


def _exact(positions: Array, block: Block, unwhitened: Block | None, trait: Trait) -> Marginals:
    layout = trait.layout
    responses = _responses(trait)
    r = np.empty((len(responses), len(positions)))
    lengths, totals, counts = np.empty((3, len(positions)))
    step = max(16, 2**17 // layout.n)
    for start in range(0, len(positions), step):
        part = slice(start, start + step)
        raw = values = finite_columns(select(block, part), positions[part], layout)
        if unwhitened is not None:
            raw = finite_columns(select(unwhitened, part), positions[part], layout)
        unit, lengths[part] = layout.standardise(values)
        r[:, part] = np.clip(responses @ unit.T, -1, 1)
        present = raw == raw
        counts[part] = np.count_nonzero(present, axis=1)
        totals[part] = raw.sum(axis=1) if present.all() else np.nansum(raw, axis=1)
    effects = _effects(trait, block, positions, r, lengths, exact=True)
    status = np.full(len(positions), USED, np.uint8)
    counts = counts.astype(np.int64)
    return Marginals(positions, _strongest(r), lengths, totals / counts, counts, status, effects)


def _approximate(blocks: Blocks, trait: Trait, with_effects: bool) -> Marginals:
    parts = []
    for first, block in blocks:
        positions = first + np.arange(block.shape[1])
        r, columns = correlate(block, positions, trait.layout, _responses(trait))
        r = np.where(columns.status == USED, np.clip(r.astype(np.float64), -1, 1), np.nan)
        effects = {}
        if with_effects:
            effects = _effects(trait, block, positions, r, columns.length, exact=False)
        r = _strongest(r)
        present = columns.present.astype(np.int64)
        parts.append(
            Marginals(positions, r, columns.length, columns.mean, present, columns.status, effects)
        )
    return Marginals.concatenate(parts)


def _responses(trait: Trait) -> Array:
    return np.array([contrast.response for contrast in trait.contrasts])


def _strongest(r: Array) -> Array:
    """From contrasts × columns, each column's largest in size."""
    return r[np.abs(r).argmax(axis=0), np.arange(r.shape[1])]


def _effects(
    trait: Trait, block: Block, positions: Array, r: Array, lengths: Array, exact: bool
) -> dict[str, Array]:
    """Each contrast fits the columns that are strongest in it, and sees the rest as left out."""
    best, effects = np.abs(r).argmax(axis=0), dict[str, Array]()
    for number, contrast in enumerate(trait.contrasts):
        own = np.where(best == number, r[number], np.nan)
        scanned = Scanned(block, positions, trait.layout, own, lengths, contrast.length)
        for name, values in contrast.outcome.effects(scanned, exact).items():
            effects[name] = np.where(best == number, values, effects[name]) if number else values
    return effects

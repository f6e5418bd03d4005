"""The relatedness that a caller asks for, read and checked before any long work."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dspur.data.design import Design
from dspur.data.kinship import read_kinship
from dspur.engine.identity import design_fingerprint
from dspur.errors import InputError, option
from dspur.kernels.blocks import Array
from dspur.kernels.layout import digest
from dspur.study.inputs import Inputs
from dspur.study.trait import Trait

MOST_RELATED = 20_000


@dataclass(frozen=True, eq=False)
class Kinship:
    """Relatedness among the design's rows `rows`: a `matrix`, other `genotypes`, or its own."""

    rows: Array
    their_rows: Array  # the same samples in `genotypes`
    matrix: Array | None = None
    genotypes: Design | None = None

    @property
    def key(self) -> str:
        if self.genotypes is None:
            return digest(self.matrix)
        return digest(design_fingerprint(self.genotypes), self.their_rows)


def kinship_of(given: object, inputs: Inputs, traits: Sequence[Trait]) -> Kinship | None:
    if given is None:
        return None
    n = max(trait.layout.n for trait in traits)
    if n > MOST_RELATED:
        raise InputError(
            f"{option('kinship')} takes up to {MOST_RELATED:,} samples, not {n:,}. "
            f"Use {option('pcs', ...)}."
        )
    if not inputs.responses:
        raise InputError(f"{option('kinship')} needs a response, to estimate its heritability.")
    rows = np.unique(np.concatenate([trait.layout.rows for trait in traits]))
    if isinstance(given, str) and given.lower() == "auto":
        return Kinship(rows, rows)
    found = read_kinship(given, inputs.design, rows)
    if isinstance(found, tuple):
        genotypes, their_rows = found
        return Kinship(rows, their_rows, genotypes=genotypes)
    return Kinship(rows, rows, matrix=found)

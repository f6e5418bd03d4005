"""A block: all samples × some features, as an array (NaN is missing) or as packed genotypes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

_SHIFTS = np.array([0, 2, 4, 6], np.uint8)
_COUNTS = np.array([2, np.nan, 1, 0], np.float32)[(np.arange(256)[:, None] >> _SHIFTS) & 3]


@dataclass(frozen=True)
class Packed:
    """Hard calls in PLINK's 2-bit code. `codes` has a row of ⌈n/4⌉ bytes for each variant."""

    codes: NDArray[np.uint8]
    n_samples: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.n_samples, len(self.codes)


Block = Array | Packed


def unpack(block: Block) -> Array:
    """The block as an ordinary array."""
    if not isinstance(block, Packed):
        return block
    counts = np.take(_COUNTS, block.codes, axis=0)
    return counts.reshape(len(counts), 4 * block.codes.shape[1])[:, : block.n_samples].T


def pack(counts: NDArray[np.int8]) -> Packed:
    """Pack variants × samples allele counts of 0, 1 or 2; a negative one is missing."""
    variants, n = counts.shape
    codes = np.zeros((variants, -(-n // 4) * 4), np.uint8)
    codes[:, :n] = (counts < 1).view(np.uint8) + 2 * (counts.view(np.uint8) < 2).view(np.uint8)
    # The product moves the four codes of a word into its top byte.
    words = codes.view("<u4") * np.uint32(0x01041040)
    return Packed((words >> 24).astype(np.uint8), n)


def select(block: Block, columns: slice | Array) -> Block:
    """Some columns of a block; a slice makes no copy."""
    if isinstance(block, Packed):
        return Packed(block.codes[columns], block.n_samples)
    if isinstance(columns, slice) or not block.flags.c_contiguous:
        return block[:, columns]
    return np.take(block, columns, axis=1)


def concatenate(blocks: Sequence[Block]) -> Block:
    """Blocks side by side, still packed if all of them are."""
    if len(blocks) == 1:
        return blocks[0]
    codes = [block.codes for block in blocks if isinstance(block, Packed)]
    if len(codes) == len(blocks):
        return Packed(np.concatenate(codes), blocks[0].shape[0])
    return np.concatenate([unpack(block) for block in blocks], axis=1)

"""Numbers that stand for a missing value: those that the user declares, and those that look it."""

import copy
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from dspur.data.design import Design
from dspur.data.sources import Chunked, Dense, Source, Sparse, dense
from dspur.data.tables.cells import ABSENT
from dspur.data.views import View
from dspur.errors import InputError, option
from dspur.kernels.blocks import Array, Block, unpack
from dspur.kernels.layout import digest

_NINES = [-9, -99, -999, -9999, -99999, -999999, -99.9, -99.99, -999.9, -999.99, -9999.9]
_NEGATIVE = np.array([*_NINES, -127, -128, -32767, -32768], np.float32)
_POSITIVE = np.array([99, 999, 9999, 99999, 999999, 999.9, 9999.9], np.float32)
_CACHED_BYTES = 2**19
_CHECKED_AT_ONCE = 2**20  # values


@dataclass(frozen=True)
class NaValues:
    """What `na_values` declares. Naming only NA says that every number is a value."""

    words: tuple[str, ...] = ()
    numbers: tuple[float, ...] = ()
    is_given: bool = False

    @classmethod
    def of(cls, given: Any) -> "NaValues":
        if given is None:
            return cls()
        if isinstance(given, dict):
            raise InputError(f"{option('na_values')} is a list of values, for all columns alike.")
        several = isinstance(given, Iterable) and not isinstance(given, str)
        words = [str(item).strip().lower() for item in (given if several else [given])]
        numbers = []
        for word in set(words) - ABSENT:
            try:
                numbers.append(float(word))
            except ValueError:
                continue
        return cls(tuple(words), tuple(sorted(numbers)), True)

    @property
    def trusts_numbers(self) -> bool:
        return self.is_given and set(self.words) <= ABSENT

    def blanked(self, values: Array) -> Array:
        """The values with NaN for each declared number."""
        if not self.numbers:
            return values
        values = values.astype(np.result_type(values.dtype, np.float32), copy=False)
        return np.where(np.isin(values, np.array(self.numbers, values.dtype)), np.nan, values)


def refuse_codes(values: Array, where: Callable[[int], str]) -> None:
    """No column may hold a number that looks like a code. `where` names one by its position."""
    if not values.size or values.dtype == bool or _is_modest(values):
        return
    lows, highs = np.fmin.reduce(values), np.fmax.reduce(values)
    with np.errstate(over="ignore"):
        low = np.isin(lows.astype(np.float32), _NEGATIVE)
        high = np.isin(highs.astype(np.float32), _POSITIVE)
    for ends, suspects in ((lows, low), (highs, high)):
        for column in np.flatnonzero(suspects).tolist():
            if _stands_apart(values[:, column].astype(np.float64), float(ends[column])):
                raise _refusal(ends[column], where(column))
    # Among genotypes, −1 and 9 are codes too, though they lie close to the values.
    span = np.fmin.reduce(lows), np.fmax.reduce(highs)
    if span in ((-1, 2), (0, 9)) and values.shape[1] > 4:
        code = span[0] or span[1]
        column = int(((lows == code) | (highs == code)).argmax())
        near = values[:, max(0, column - 128) : column + 128]
        if set(np.unique(near[near == near])) == {0, 1, 2, code} and np.mean(near == code) < 0.1:
            raise _refusal(code, where(column))


def _is_modest(values: Array) -> bool:
    """Whether all the values lie between the codes, which is quicker to see than by column."""
    lines = values if values.strides[0] > values.strides[1] else values.T
    height = max(1, _CACHED_BYTES // lines[0].nbytes)
    for top in range(0, len(lines), height):
        tile = lines[top : top + height]
        low, high = np.fmin.reduce(tile, None), np.fmax.reduce(tile, None)
        if low <= -9 or high >= 99 or low == -1 or high == 9:
            return False
    return True


def _stands_apart(column: Array, code: float) -> bool:
    rest = column[np.isfinite(column) & (column != code)]
    if len(rest) < 3:
        return False
    is_repeated = np.count_nonzero(column == code) > 1
    gap = np.abs(rest - code).min()
    if code > 0:
        return bool((is_repeated or (rest % 1).any()) and gap > 3 * np.ptp(rest) > 0)
    if rest.min() >= 0:
        return bool(is_repeated or gap > rest.std())
    return bool(gap > (2 * rest.std() if is_repeated else np.ptp(rest)))


def _refusal(code: float, where: str) -> InputError:
    shown = float(f"{code:.6g}") if code % 1 else int(code)
    return InputError(
        f"In {where}, {shown} looks like a code for missing: it stands apart from the other "
        f"values. If it is one, say {option('na_values', shown)}. If every number is a real "
        f"value, say {option('na_values', 'NA')}."
    )


def declared(design: Design, na_values: NaValues) -> Design:
    """The design with the declared numbers missing. Files of genotypes have their own codes."""
    source = design.source
    design = copy.copy(design)
    design.is_checked |= na_values.trusts_numbers
    if not na_values.numbers or design.genotypes or source.packed:
        return design
    if isinstance(source, Chunked):
        kind = np.result_type(source.dtype, np.float32)
        design.source = Chunked(source.array.map_blocks(dense, dtype=source.dtype))
        design.source = Chunked(design.source.array.map_blocks(na_values.blanked, dtype=kind))
    elif isinstance(source, Dense):
        design.source = Dense(na_values.blanked(source.values))
        design.source.files = source.files
    else:
        design.source = _Blanked(source, na_values)
    return design


@dataclass(frozen=True)
class Inspector:
    """Checks the blocks of a pass, which finds each column's extremes at almost no cost."""

    name: str

    @classmethod
    def of(cls, design: Design) -> "Inspector | None":
        """For a design that would take long to read once more."""
        n, p = design.shape
        is_large = n * p > _CHECKED_AT_ONCE and not isinstance(design.source, Sparse)
        return cls(design.name) if is_large and _may_hold_codes(design) else None

    def __repr__(self) -> str:
        return "Inspector()"  # checkpoints are keyed on it, and must not depend on a path

    def __call__(self, block: Block, positions: Array, extremes: Array) -> None:
        lows, highs = extremes
        rounding = 1e-5 * (np.abs(lows) + np.abs(highs))
        if _is_near(lows, [*_NEGATIVE, -1], rounding) or _is_near(highs, [9, *_POSITIVE], rounding):
            refuse_codes(unpack(block), lambda j: f"column {positions[j]} of {self.name}")


def _is_near(values: Array, codes: list[float], rounding: Array) -> bool:
    ordered = np.sort(codes)
    nearest = ordered[np.searchsorted((ordered[1:] + ordered[:-1]) / 2, values)]
    with np.errstate(invalid="ignore"):
        return bool((np.abs(values - nearest) <= rounding).any())


def _may_hold_codes(design: Design) -> bool:
    return not (design.is_checked or design.genotypes or design.source.packed)


def checked(design: Design) -> Design:
    """The design, free of codes: in memory it is checked now, and on disk as it is read."""
    source = design.source
    if not _may_hold_codes(design):
        return design

    def where(column: int) -> str:
        return f"column {design.labels.names(np.array([column]))[0]!r} of {design.name}"

    if isinstance(source, Dense):
        refuse_codes(source.values, where)
        return design
    if isinstance(source, Sparse):
        stored = np.isin(source.matrix.data.astype(np.float32), [*_NEGATIVE, *_POSITIVE, -1])
        columns = np.unique(np.searchsorted(source.matrix.indptr, np.flatnonzero(stored), "right"))
        for part in np.array_split(columns - 1, 1 + len(columns) // source.width):
            refuse_codes(unpack(source.take(part)), lambda j, part=part: where(part[j]))  # type: ignore[misc]
        return design
    design = copy.copy(design)
    if isinstance(source, Chunked):
        array = source.array
        design.source = Chunked(array.map_blocks(_checked_chunk, meta=array._meta))
    else:
        design.source = _Checked(source, design.name)
    return design


class _Blanked(View):
    def __init__(self, source: Source, na_values: NaValues) -> None:
        super().__init__(source)
        self.na_values = na_values
        self.dtype = np.result_type(source.dtype, np.float32)

    def read(self, start: int, stop: int) -> Block:
        return self.na_values.blanked(unpack(self.source.read(start, stop)))

    def part(self, start: int, stop: int) -> Source:
        return _Blanked(self.source.part(start, stop), self.na_values)

    def fingerprint(self, thorough: bool = False) -> str:
        return digest(self.source.fingerprint(thorough), self.na_values.numbers)


class _Checked(View):
    """Checks each block once, while it is in the cache. `first` is its place in the design."""

    def __init__(self, source: Source, name: str, first: int = 0) -> None:
        super().__init__(source)
        self.name = name
        self.first = first
        self.seen: set[tuple[int, int]] = set()

    def read(self, start: int, stop: int) -> Block:
        block = self.source.read(start, stop)
        if (start, stop) not in self.seen:
            refuse_codes(unpack(block), lambda j: f"column {self.first + start + j} of {self.name}")
            self.seen.add((start, stop))
        return block

    def take(self, columns: Array) -> Block:
        return self.source.take(columns)

    def part(self, start: int, stop: int) -> Source:
        return _Checked(self.source.part(start, stop), self.name, self.first + start)

    def fingerprint(self, thorough: bool = False) -> str:
        return self.source.fingerprint(thorough)


def _checked_chunk(chunk: Any, block_info: Any = None) -> Any:
    start = block_info[0]["array-location"][1][0]
    refuse_codes(dense(chunk), lambda j: f"column {start + j} of the design")
    return chunk

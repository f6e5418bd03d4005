"""Places on a genome: chromosomes, a map that gives them to features, and the features to test."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from dspur.data import selections
from dspur.data.design import Design
from dspur.data.features import Features, SelectiveReader
from dspur.errors import InputError, listed, option
from dspur.kernels.blocks import Array

_GRID = 2**14
_PLINK_NUMBERS = {"X": "23", "Y": "24", "XY": "25", "MT": "26"}
_REGION = re.compile(r"(?P<chromosome>[^:]+)(:(?P<start>[\d,_]+)[-–](?P<stop>[\d,_]+))?")


def chromosome_key(names: pd.Series) -> Array:
    """One spelling for each chromosome: chr1, 01 and 1 agree, and so do chrM and MT."""
    codes, distinct = pd.factorize(names.astype(str))
    bare = distinct.str.strip().str.upper().str.replace(r"^(CHR)?0*(?=.)", "", regex=True)
    return np.array(["MT" if name == "M" else name for name in bare], object)[codes]


@dataclass(frozen=True, eq=False)
class Chromosomes:
    """Run i of a design's columns, from `bounds[i]` to the next, lies on `names[i]`."""

    names: Array
    bounds: Array

    @classmethod
    def of(cls, features: Features) -> "Chromosomes | None":
        """Of a long table whose chromosomes come one by one, only the borders are read."""
        p = features.count
        if not all(isinstance(reader, SelectiveReader) for reader in features.readers):
            return cls._of_rows(features.chunks(), p)
        grid = np.unique(np.linspace(0, p - 1, min(p, _GRID)).astype(np.int64))
        coarse = cls._of_rows([features.take(grid)], p)
        if coarse is None or len(grid) == p:
            return coarse
        if len(coarse.names) > len(coarse.distinct) or len(coarse.names) > _GRID // 64:
            return cls._of_rows(features.chunks(), p)
        after = np.searchsorted(grid, coarse.bounds[1:-1])
        borders = [np.arange(grid[k - 1], grid[k] + 1) for k in after]
        return cls._of_rows([features.take(np.unique(np.concatenate([[0], *borders])))], p)

    @classmethod
    def _of_rows(cls, tables: Iterable[pd.DataFrame], count: int) -> "Chromosomes | None":
        names, starts, last = [], [], None
        for table in tables:
            if "chromosome" not in table:
                return None
            keys = chromosome_key(table["chromosome"])
            first = np.flatnonzero(keys != np.append(np.array(last), keys[:-1]))
            names.append(keys[first])
            starts.append(table.index[first])
            last = keys[-1]
        return cls(np.concatenate(names), np.concatenate([*starts, [count]]))

    @property
    def distinct(self) -> list[str]:
        return list(dict.fromkeys(self.names))

    def columns(self, names: list[str]) -> Array:
        """A mask of the columns on some chromosomes."""
        return np.repeat(np.isin(self.names, names), np.diff(self.bounds))

    def with_any(self, columns: Array) -> list[str]:
        """The chromosomes that have a column of a mask."""
        return list(dict.fromkeys(self.names[np.logical_or.reduceat(columns, self.bounds[:-1])]))

    def named(self, name: str) -> str:
        """The design's own name for a chromosome: X may be 23, unless that is an autosome."""
        present = set(self.names)
        if name in present or any(each.isdigit() and int(each) > 26 for each in present):
            return name
        if present.isdisjoint(_PLINK_NUMBERS):
            return _PLINK_NUMBERS.get(name, name)
        return next((letter for letter, number in _PLINK_NUMBERS.items() if number == name), name)

    @property
    def sex_linked(self) -> list[str]:
        return [name for name in map(self.named, "XY") if name in self.names]


@dataclass(frozen=True)
class Region:
    """A chromosome, or a range of its positions with both ends."""

    chromosome: str
    positions: tuple[int, int] | None = None

    @classmethod
    def parse(cls, text: object) -> "Region":
        found = _REGION.fullmatch(re.sub(r"\s", "", str(text)))
        if not found:
            raise InputError(
                f"A region is a chromosome, or a range such as 6:25000000-34000000, not {text!r}."
            )
        (name,) = chromosome_key(pd.Series([found["chromosome"]]))
        if not found["start"]:
            return cls(name)
        start, stop = (int(re.sub(r"\D", "", found[end]) or 0) for end in ("start", "stop"))
        if start > stop:
            raise InputError(f"The region {text} ends before it starts.")
        return cls(name, (start, stop))


def wanted(
    design: Design, chromosomes: Chromosomes | None, extract: object, region: object
) -> Array | None:
    """A mask of the features that are in `extract` and in any `region`; None for all."""
    if extract is None and region is None:
        return None
    mask = np.full(design.shape[1], extract is None)
    if extract is not None:
        mask[selections.excluded(extract, design)] = True
    if region is not None:
        texts = region if isinstance(region, list | tuple) else [region]
        mask &= _inside(design, chromosomes, texts)
    if not mask.any():
        raise InputError(f"No feature is left by {option('extract')} and {option('region')}.")
    return mask


def _inside(design: Design, chromosomes: Chromosomes | None, texts: Sequence[object]) -> Array:
    if chromosomes is None:
        raise InputError(
            f"{option('region')} needs the features' chromosomes, and {design.name} has none. "
            f"Give them with {option('feature_map', ...)}."
        )
    inside = np.zeros(design.shape[1], bool)
    for text in texts:
        region = Region.parse(text)
        columns = np.flatnonzero(chromosomes.columns([chromosomes.named(region.chromosome)]))
        if region.positions and len(columns):
            table = design.labels.take(columns)
            if "position" not in table:
                raise InputError("The features have no positions, so a region is a chromosome.")
            columns = columns[table["position"].between(*region.positions)]
        if not len(columns):
            raise InputError(
                f"No feature lies in the region {text}. "
                f"The design's chromosomes are {listed(chromosomes.distinct)}."
            )
        inside[columns] = True
    return inside


def poorly_imputed(design: Design, min_info: float) -> tuple[Array, float]:
    """The variants whose score in the file is under `min_info`, and the limit left to apply.

    That limit is on MaCH's r² of the dosages, and is 0 unless the file has no scores.
    """
    if not min_info:
        return np.empty(0, np.int64), 0.0
    if found := list(_scored_under(design.labels, min_info)):
        return np.concatenate(found), 0.0
    if design.source.packed:
        raise InputError(
            f"{option('min_info')} needs dosages or imputation scores, and {design.name} has "
            f"only hard calls. List the well-imputed variants with {option('extract')}."
        )
    return np.empty(0, np.int64), min_info


def _scored_under(features: Features, least: float) -> Iterator[Array]:
    for table in features.chunks():
        if "info" in table and table["info"].notna().any():
            yield table.index[table["info"] < least].to_numpy()

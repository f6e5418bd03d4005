"""PLINK 1 (.bed, .bim, .fam) and PLINK 2 (.pgen, .pvar, .psam) filesets."""

import functools
import itertools
from collections.abc import Iterator

import numpy as np
import pandas as pd

from dspur.data.design import Design
from dspur.data.features import CHUNK, Features, variants
from dspur.data.files import File, extra
from dspur.data.sources import Source
from dspur.errors import InputError
from dspur.kernels.blocks import Block, Packed

FAM = ["FID", "IID", "PAT", "MAT", "SEX", "PHENOTYPE"]
_BIM = ["CHROM", "ID", "CM", "POS", "ALT", "REF"]
_MAGIC = b"\x6c\x1b\x01"


class Bed(Source):
    """Counts of the first allele. The calls stay packed until a kernel needs them."""

    packed, dtype = True, np.dtype(np.float32)

    def __init__(self, files: list[File], shape: tuple[int, int]) -> None:
        self.files, self.shape, self.stride = files, shape, -(-shape[0] // 4)

    def read(self, start: int, stop: int) -> Block:
        data = self.files[0].read(3 + int(start) * self.stride, 3 + int(stop) * self.stride)
        return Packed(np.frombuffer(data, np.uint8).reshape(-1, self.stride), self.shape[0])


class Pgen(Source):
    """Dosages of every allele but the reference."""

    dtype = np.dtype(np.float32)

    def __init__(self, files: list[File], shape: tuple[int, int], alleles: pd.Series) -> None:
        self.files, self.shape, self.alleles = files, shape, alleles

    def reader(self) -> "object":
        offsets = None
        if len(self.alleles):  # of the variants that have more than two
            counts = np.full(self.shape[1] + 1, 2, np.uintp)
            counts[0], counts[self.alleles.index + 1] = 0, self.alleles
            offsets = np.cumsum(counts)
        pgenlib = extra("pgenlib", "pgen")
        n, p = self.shape
        return pgenlib.PgenReader(self.files[0].require().url.encode(), n, p, None, offsets)

    def read(self, start: int, stop: int) -> Block:
        dosages = np.empty((stop - start, self.shape[0]), np.float32)
        try:
            with self.reader() as reader:  # type: ignore[attr-defined]
                reader.read_dosages_range(start, stop, dosages, allele_idx=0)
        except RuntimeError as error:
            raise InputError(
                f"{self.files[0]} is truncated, or does not match its .pvar and .psam "
                f"({self.shape[1]} variants, {self.shape[0]} samples): {str(error).strip()}"
            ) from None
        return np.where(dosages < 0, np.float32(np.nan), 2 - dosages).T


def read_fileset(file: File) -> Design:
    """The fileset that `file` belongs to."""
    second = file.suffix in (".pgen", ".pvar", ".psam")
    suffixes = (".pgen", ".pvar", ".psam") if second else (".bed", ".bim", ".fam")
    files = [file.renamed(file.suffix, suffix).require() for suffix in suffixes]
    calls, sites, people = files
    samples = read_samples(people)
    reader = functools.partial(_variants, sites)
    source: Source
    if second:
        if not file.local:
            raise InputError(f"{calls}: pgenlib reads only local files. Use dspur convert first.")
        counts = pd.concat(table["effect_allele"].str.count(",") + 2 for table in reader())
        source = Pgen(files, (len(samples), len(counts)), counts[counts > 2])
        source.read(len(counts) - 1, len(counts))
    else:
        with sites.text() as stream:
            count = sum(not line.isspace() for line in stream)
        source = Bed(files, (len(samples), count))
        if calls.size() < 3 or calls.read(0, 3) != _MAGIC:
            raise InputError(
                f"{calls} is not a variant-major PLINK .bed. Rewrite it with plink --make-bed."
            )
        if calls.size() != 3 + source.stride * count:
            raise InputError(
                f"{calls} is truncated or does not match its fileset: "
                f"it has {calls.size():,} bytes, "
                f"but {len(samples):,} samples in {people} and {count:,} variants in {sites} "
                f"need {3 + source.stride * count:,}."
            )
        next(reader(rows=16), None)
    ids = samples[[name for name in ("FID", "IID") if name in samples]]
    traits = samples.drop(columns=["FID", "IID", "SID", "PAT", "MAT"], errors="ignore")
    return Design(source, Features(source.shape[1], [reader]), ids, str(calls), True, traits)


def read_samples(file: File) -> pd.DataFrame:
    """A .fam or a .psam, as text."""
    return pd.concat(_table(file, FAM, CHUNK, {}))


def known_sex(samples: pd.DataFrame) -> pd.DataFrame:
    """The table with PLINK's codes for an unknown sex, such as 0, written as NA."""
    known = ["1", "2", "m", "f", "male", "female"]
    sexes = [name for name in samples if name.lower() == "sex"]
    return samples.assign(
        **{name: samples[name].where(samples[name].str.lower().isin(known), "NA") for name in sexes}
    )


def _variants(file: File, rows: int = CHUNK) -> Iterator[pd.DataFrame]:
    for table in _table(file, _BIM, rows, {"POS": np.int64}):
        if not {"CHROM", "POS", "ID", "REF", "ALT"} <= set(table):
            raise InputError(f"{file} lacks one of the columns CHROM, POS, ID, REF and ALT.")
        yield variants(table["ID"], table["CHROM"], table["POS"], table["ALT"], table["REF"])


def _table(
    file: File, default: list[str], rows: int, types: dict[str, type]
) -> Iterator[pd.DataFrame]:
    """A PLINK table in pieces. Its header, if it has one, starts with a single #."""
    with file.text() as stream:
        above = list(itertools.takewhile(lambda line: line.startswith("#"), stream))
    names = above[-1][1:].split() if above else default
    with file.text() as stream:
        try:
            for table in pd.read_csv(
                stream,
                sep=r"\s+",
                skiprows=len(above),
                header=None,
                dtype={i: types.get(name, object) for i, name in enumerate(names)},
                na_filter=False,
                chunksize=rows,
            ):
                if table.shape[1] < len(names) or (table[len(names) - 1] == "").any():
                    raise ValueError("a line is too short")
                yield table.iloc[:, : len(names)].set_axis(names, axis=1)
        except UnicodeDecodeError:
            raise
        except ValueError as error:
            raise InputError(
                f"{file} is not a table of {', '.join(names[:6])}: {str(error).strip()}."
            ) from None

"""PLINK 1 (.bed, .bim, .fam) and PLINK 2 (.pgen, .pvar, .psam) filesets, or a mix of the two."""

import functools
import io
import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from dspur.data.design import Design
from dspur.data.features import CHUNK, Features, Reader, SelectiveReader, variants
from dspur.data.files import File, extra
from dspur.data.formats.calls import QUALITY_FIELDS
from dspur.data.lines import LineIndex, pieces
from dspur.data.sources import BLOCK_BYTES, Source
from dspur.data.views import picked
from dspur.errors import InputError
from dspur.kernels.blocks import Array, Block, Packed, concatenate, unpack

FAM = ["FID", "IID", "PAT", "MAT", "SEX", "PHENOTYPE"]
_BIM = ["CHROM", "ID", "CM", "POS", "ALT", "REF"]
_SEEK_BYTES = 2**19  # that take as long to read as another read takes to start
_MAGIC = b"\x6c\x1b\x01"
_NEGATIVE = re.compile(rb"-(?<=\s-)\d")  # a cell that starts so; the literal first is faster


class Bed(Source):
    """Counts of the first allele. The calls stay packed until a kernel needs them."""

    packed, dtype = True, np.dtype(np.float32)

    def __init__(self, files: list[File], shape: tuple[int, int]) -> None:
        self.files, self.shape, self.stride = files, shape, -(-shape[0] // 4)

    def read(self, start: int, stop: int) -> Block:
        data = self.files[0].read(3 + int(start) * self.stride, 3 + int(stop) * self.stride)
        return Packed(np.frombuffer(data, np.uint8).reshape(-1, self.stride), self.shape[0])

    def take(self, columns: Array) -> Block:
        """A thin sample of a large local file is read piecemeal, not with all that lies between."""
        take = super().take
        if not self.files[0].local or len(columns) * self.stride > BLOCK_BYTES:
            return take(columns)
        far = np.diff(columns) * self.stride > _SEEK_BYTES
        return concatenate([take(run) for run in np.split(columns, np.flatnonzero(far) + 1)])


class Pgen(Source):
    """Dosages of every allele but the reference."""

    dtype = np.dtype(np.float32)

    def __init__(self, files: list[File], shape: tuple[int, int], alleles: pd.Series) -> None:
        self.files, self.shape, self.alleles = files, shape, alleles

    def reader(self) -> Any:
        offsets = None
        if len(self.alleles):  # of the variants that have more than two
            counts = np.full(self.shape[1] + 1, 2, np.uintp)
            counts[0] = 0
            counts[self.alleles.index + 1] = self.alleles
            offsets = np.cumsum(counts)
        pgenlib = extra("pgenlib", "pgen")
        n, p = self.shape
        return pgenlib.PgenReader(self.files[0].require().url.encode(), n, p, None, offsets)

    def read(self, start: int, stop: int) -> Block:
        dosages = np.empty((stop - start, self.shape[0]), np.float32)
        try:
            with self.reader() as reader:
                reader.read_dosages_range(start, stop, dosages, allele_idx=0)
        except RuntimeError as error:
            raise InputError(
                f"{self.files[0]} is truncated, or does not match the rest of its fileset "
                f"({self.shape[1]} variants, {self.shape[0]} samples): {str(error).strip()}"
            ) from None
        return np.where(dosages < 0, np.float32(np.nan), 2 - dosages).T


def read_fileset(file: File) -> Design:
    """The fileset that `file` belongs to."""
    files = calls, sites, people = _members(file)
    samples = read_samples(people)
    index, signed = _index_variants(sites)
    count = index.count
    shape = len(samples), count
    source = _open_pgen(files, shape) if calls.suffix == ".pgen" else _open_bed(files, shape)
    next(read_variants(sites, rows=16), None)  # refuses a malformed table before the scan
    notes = []
    if not source.packed and (unpack(source.read(max(0, count - 64), count)) % 1 > 0).any():
        notes.append("Used the dosages in the .pgen, not hard calls.")
    reader: Reader = _Sites(sites, count, index)
    if signed:
        placed = np.concatenate([table["position"] >= 0 for table in read_variants(sites)])
        if not placed.all():
            source = picked(source, np.flatnonzero(placed))
            reader = functools.partial(_placed_variants, sites)
            notes.append(f"Variants left out for a negative position: {count - placed.sum():,}.")
    labels = Features(source.shape[1], [reader])
    traits = samples.drop(columns=["FID", "IID", "SID", "PAT", "MAT"], errors="ignore")
    return Design(source, labels, _ids(samples), str(calls), True, traits, notes=tuple(notes))


def _members(file: File) -> list[File]:
    """The files of calls, variants and samples. A .pgen may go with a .bim and a .fam."""
    given = file.suffix + (".zst" if file.shown.lower().endswith(".zst") else "")

    def member(*suffixes: str) -> File:
        if given in suffixes:
            return file.require()
        candidates = [file.renamed(given, suffix) for suffix in suffixes]
        return next((each for each in candidates if each.exists()), candidates[0]).require()

    calls = member(".pgen") if file.suffix in (".pvar", ".psam") else member(".bed", ".pgen")
    if calls.suffix == ".bed":
        return [calls, member(".bim", ".bim.zst"), member(".fam")]
    return [calls, member(".pvar", ".pvar.zst", ".bim", ".bim.zst"), member(".psam", ".fam")]


def _open_bed(files: list[File], shape: tuple[int, int]) -> Source:
    calls, sites, people = files
    source = Bed(files, shape)
    if calls.size() < 3 or calls.read(0, 3) != _MAGIC:
        raise InputError(
            f"{calls} is not a variant-major PLINK .bed. Rewrite it with plink --make-bed."
        )
    size = 3 + source.stride * shape[1]
    if calls.size() != size:
        raise InputError(
            f"{calls} is truncated or does not match its fileset: it has {calls.size():,} bytes, "
            f"but {shape[0]:,} samples in {people} and {shape[1]:,} variants in {sites} "
            f"need {size:,}."
        )
    return source


def _open_pgen(files: list[File], shape: tuple[int, int]) -> Source:
    calls, sites, _ = files
    if not calls.local:
        raise InputError(f"{calls}: pgenlib reads only local files. Use dspur convert first.")
    counts = pd.concat(table["effect_allele"].str.count(",") + 2 for table in read_variants(sites))
    return Pgen(files, shape, counts[counts > 2])


def read_samples(file: File) -> pd.DataFrame:
    """A .fam or a .psam, as text. A .fam's columns after the sixth are PHENO2, PHENO3, …"""
    header, width = _header(file)
    default = FAM + [f"PHENO{k - 4}" for k in range(len(FAM), width)]
    return known_sex(pd.concat(_table(file, header, default, CHUNK)))


def read_ids(file: File) -> pd.DataFrame:
    """The list of samples that goes with a matrix, such as a .rel.id."""
    header, width = _header(file)
    return _ids(pd.concat(_table(file, header, FAM[:2] if width > 1 else ["IID"], CHUNK)))


def _ids(samples: pd.DataFrame) -> pd.DataFrame:
    """SID, which tells one person's samples apart, is part of the key only where it must be."""
    keys = [name for name in ("FID", "IID") if name in samples]
    if "SID" in samples and samples.duplicated(keys).any():
        keys.append("SID")
    return samples[keys]


def known_sex(samples: pd.DataFrame) -> pd.DataFrame:
    """The table with PLINK's codes for an unknown sex, such as 0, written as NA."""
    known = ["1", "2", "m", "f", "male", "female"]
    sexes = [name for name in samples if name.lower() == "sex"]
    return samples.assign(
        **{name: samples[name].where(samples[name].str.lower().isin(known), "NA") for name in sexes}
    )


def _index_variants(file: File) -> tuple[LineIndex, bool]:
    """Also whether a position may be negative, which spares most files a full parse."""
    index, signed = LineIndex(file, skip=len(_header(file)[0])), False
    for piece in pieces(file, index.skip):
        index.add(piece)
        signed = signed or (b"-" in piece and bool(_NEGATIVE.search(piece)))
    return index, signed


@dataclass(frozen=True)
class _Sites(SelectiveReader):
    """A .bim or a .pvar. The first row is always given, so that there is a table."""

    file: File
    count: int
    index: LineIndex

    def __call__(
        self, rows: Array | None = None, names: set[str] | None = None
    ) -> Iterator[pd.DataFrame]:
        if rows is None and names is not None:
            rows = self._may_have(names)
        if rows is None or len(rows) > 4 * CHUNK:
            yield from read_variants(self.file)
            return
        rows = np.union1d(0, rows[rows < self.count])
        text = b"\n".join(self.index.take(rows)).decode()
        for table in read_variants(self.file, text=text):
            yield table.set_axis(rows[table.index])

    def _may_have(self, names: set[str]) -> Array | None:
        """The rows of the pieces whose text holds a name, or None if that is no quick test."""
        if len(names) > 32 or any(":" in name for name in names):  # as in a made-up name
            return None
        found = [np.empty(0, np.int64)]
        for first, lines in self.index:
            text = lines.data.decode().casefold()
            if any(name.casefold() in text for name in names):
                found.append(first + np.arange(len(lines)))
        return np.concatenate(found)


def _placed_variants(file: File) -> Iterator[pd.DataFrame]:
    """As in PLINK, a negative position marks a variant to leave out."""
    for table in read_variants(file):
        placed = table["position"] >= 0
        if placed.any():
            yield table if placed.all() else table[placed]


def read_variants(file: File, rows: int = CHUNK, text: str | None = None) -> Iterator[pd.DataFrame]:
    header, width = _header(file)
    default = [name for name in _BIM if name != "CM" or width != 5]
    declared = "".join(header)
    quality = next((name for name in QUALITY_FIELDS if f"##INFO=<ID={name}," in declared), None)
    for table in _table(file, header, default, rows, text):
        if not {"CHROM", "POS", "ID", "REF", "ALT"} <= set(table):
            raise InputError(f"{file} lacks one of the columns CHROM, POS, ID, REF and ALT.")
        info = None
        if quality and "INFO" in table:
            info = table["INFO"].str.extract(f"(?:^|;){quality}=([^;,]*)", expand=False)
        yield variants(table["ID"], table["CHROM"], table["POS"], table["ALT"], table["REF"], info)


def _header(file: File) -> tuple[list[str], int]:
    """The lines that start with #, and the number of cells in the first line after them."""
    with file.text() as stream:
        header = list(itertools.takewhile(lambda line: line.startswith("#"), stream))
    with file.text() as stream:
        rows = (line.split() for line in itertools.islice(stream, len(header), None))
        return header, len(next(filter(None, rows), []))


def _table(
    file: File, header: list[str], default: list[str], rows: int, text: str | None = None
) -> Iterator[pd.DataFrame]:
    """A PLINK table, or `text` from its body, in pieces. A header's last line names the columns."""
    names = header[-1][1:].split() if header else default
    with file.text() if text is None else io.StringIO(text) as stream:
        try:
            for table in pd.read_csv(
                stream,
                sep=r"\s+",
                skiprows=len(header) if text is None else 0,
                header=None,
                dtype={i: np.int64 if name == "POS" else object for i, name in enumerate(names)},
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

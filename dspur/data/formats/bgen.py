"""BGEN with its .sample, through the bgen package. Each task decodes only its own variants."""

import itertools
import struct
import tempfile
from array import array
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dspur.data.design import Design
from dspur.data.features import CHUNK, FeatureSpool, variants
from dspur.data.files import File, extra
from dspur.data.formats.plink import known_sex
from dspur.data.sources import Source
from dspur.errors import InputError
from dspur.kernels.blocks import Array, Block

_COMPRESSIONS = {None: 0, "zlib": 1, "zstd": 2}
Variant = Any  # a bgen.BgenVar


class Bgen(Source):
    """Dosages of every allele but the first, doubled if haploid. Variant j is at `offsets[j]`."""

    dtype = np.dtype(np.float32)

    def __init__(self, files: list[File], n: int, offsets: Array, flags: int) -> None:
        self.files, self.shape = files, (n, len(offsets) - 1)
        self.offsets, self.flags = offsets, flags

    def read(self, start: int, stop: int) -> Block:
        return self.take(np.arange(start, stop))

    def take(self, columns: Array) -> Block:
        # The library seeks only after parsing the whole file, so it is given an excerpt.
        n, count = self.shape[0], len(columns)
        with tempfile.TemporaryDirectory(prefix="dspur-") as folder:
            excerpt = Path(folder, "excerpt.bgen")
            with excerpt.open("wb") as stream:
                stream.write(struct.pack("<4I4sI", 20, 20, count, n, b"bgen", self.flags))
                for run in np.split(columns, np.flatnonzero(np.diff(columns) != 1) + 1):
                    first, last = self.offsets[[run[0], run[-1] + 1]].tolist()
                    stream.write(self.files[0].read(first, last))
            try:
                with _open(excerpt) as reader:
                    return _dosages(reader, count, n).T
            except (ValueError, RuntimeError) as error:
                raise InputError(f"{self.files[0]} cannot be decoded: {error}.") from None

    def part(self, start: int, stop: int) -> Source:
        return Bgen(list(self.files), self.shape[0], self.offsets[start : stop + 1], self.flags)


def _open(path: Path | File) -> Any:
    return extra("bgen", "bgen").BgenReader(str(Path(path)), delay_parsing=True)


def _dosages(reader: Any, count: int, n: int) -> Array:
    dosages = np.empty((count, n), np.float32)
    for row, variant in enumerate(reader):
        try:
            dosages[row] = variant.alt_dosage
        except ValueError:  # it has more than two alleles, or more than two copies
            dosages[row] = _from_probabilities(variant)
        ploidy = variant.ploidy
        if 1 in ploidy.tobytes():  # far quicker than NumPy's comparison
            dosages[row, ploidy == 1] *= 2
    return dosages


def _from_probabilities(variant: Variant) -> Array:
    probabilities, ploidy, alleles = variant.probabilities, variant.ploidy, len(variant.alleles)
    dosages = np.full(len(ploidy), np.nan, np.float32)
    for copies in set(ploidy.tolist()) - {0}:
        if variant.is_phased:
            counts = np.tile(np.arange(alleles) > 0, copies)
        else:
            genotypes = itertools.combinations_with_replacement(range(alleles), copies)
            counts = np.count_nonzero(sorted(genotypes, key=lambda each: each[::-1]), axis=1)
        dosages[ploidy == copies] = probabilities[ploidy == copies, : len(counts)] @ counts
    return dosages


def read_bgen(file: File) -> Design:
    if not file.require().local:
        raise InputError(f"{file}: a BGEN must be a local file. Copy it, or convert it there.")
    extra("bgen", "bgen")
    sites, offsets = FeatureSpool(_sites), array("q")
    try:
        with _open(file) as reader:
            header = reader.header
            own = reader.samples if header.has_sample_ids else None
            offsets.append(header.offset + 4)
            while rows := [
                (v.rsid, v.varid, v.chrom, v.pos, v.alleles, v.next_variant_offset)
                for v in itertools.islice(reader, CHUNK)
            ]:
                offsets.extend(row[-1] for row in rows)
                sites.extend(rows)
    except (ValueError, RuntimeError) as error:
        raise InputError(f"{file} is truncated, or is not a BGEN file: {error}.") from None
    if offsets[-1] > file.size():
        raise InputError(f"{file} is truncated: its last variant is cut short.")
    listing = file.renamed(file.suffix, ".sample")
    files = [file, listing] if listing.exists() else [file]
    ids, traits = _samples(listing, own, header.nsamples)
    flags = _COMPRESSIONS[header.compression] | header.layout << 2
    source = Bgen(files, header.nsamples, np.array(offsets), flags)
    notes = ("Used the dosages of each variant's second allele.",)
    return Design(source, sites.features(), ids, str(file), True, traits, notes=notes)


def _sites(rows: list[tuple[Any, ...]]) -> pd.DataFrame:
    rsids, varids, chromosomes, positions, alleles, _ = zip(*rows, strict=True)
    names = pd.Series(rsids)
    return variants(
        names.mask(names.isin([".", ""]), pd.Series(varids)),
        pd.Series(chromosomes),
        pd.Series(positions),
        pd.Series([",".join(site[1:]) or "." for site in alleles]),
        pd.Series([site[0] for site in alleles]),
    )


def _samples(listing: File, own: list[str] | None, n: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The IDs and the other columns of an Oxford .sample, or else the BGEN's `own` IDs."""
    if not listing.exists():
        if own is None:
            raise InputError(f"This BGEN holds no sample IDs. Put its sample file at {listing}.")
        return pd.DataFrame({"ID": own}), pd.DataFrame()
    with listing.text() as stream:
        try:
            table = pd.read_csv(stream, sep=r"\s+", dtype=object, na_filter=False, index_col=False)
        except (pd.errors.ParserError, pd.errors.EmptyDataError):
            table = pd.DataFrame()
    if len(table) != n + 1 or (table.iloc[:, -1] == "").any():
        raise InputError(
            f"{listing} does not match its BGEN: it needs a line of names, a line of types and "
            f"a line for each of {n:,} samples, all with the same columns."
        )
    types = list(table.iloc[0])
    table = table[1:].reset_index(drop=True)
    paired = types[1:2] == ["0"] and table.columns[1].lower() != "missing"
    keys = ["FID", "IID"] if paired else ["ID"]
    ids = table.iloc[:, : len(keys)].set_axis(keys, axis=1)
    if own and any(own != list(ids[key]) and set(own) == set(ids[key]) for key in keys):
        raise InputError(f"{listing} lists the samples in another order than its BGEN does.")
    traits = table.loc[:, [kind != "0" for kind in types]]
    return ids, known_sex(traits)

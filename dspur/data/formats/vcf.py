"""VCF and BCF, through cyvcf2. They are read in order, so each run decodes one into a copy."""

import itertools
import re
from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import Any

import numpy as np
import pandas as pd

from dspur.data.design import Design
from dspur.data.features import FeatureSpool, variants
from dspur.data.files import File, extra
from dspur.data.formats import calls
from dspur.data.raw import Spool
from dspur.data.sources import Source
from dspur.errors import InputError
from dspur.kernels.blocks import Array, Block, Packed, pack

_BATCH_CALLS = 2**18
_UNCALLED = 3  # in cyvcf2's gt_types
_AUTOSOME = re.compile(r"(chr)?([01]?\d|2[0-2])")
Record = Any  # a cyvcf2.Variant


class PackedCopy(Source):
    """Hard calls, whose 2-bit codes are the columns of another source."""

    packed, dtype = True, np.dtype(np.float32)

    def __init__(self, codes: Source, n: int) -> None:
        self.codes, self.shape = codes, (n, codes.shape[1])
        self.files, self.scratch, self.in_memory = codes.files, codes.scratch, codes.in_memory

    def read(self, start: int, stop: int) -> Block:
        return Packed(np.asarray(self.codes.read(start, stop)).T, self.shape[0])

    def part(self, start: int, stop: int) -> Source:
        return PackedCopy(self.codes.part(start, stop), self.shape[0])


class _PolyploidError(Exception):
    """A count may pass 2, which two bits cannot hold."""


def read_vcf(file: File) -> Design:
    """Dosages where the file has them, and otherwise the count of alternate alleles."""
    if not file.require().local:
        raise InputError(f"{file}: a VCF must be a local file. Copy it, or convert it there.")
    with closing(_open(file)) as vcf:
        samples = list(vcf.samples)
        declared = {(line.type, line.info().get("ID")) for line in vcf.header_iter()}
    if not samples:
        raise InputError(f"{file} lists sites only: it has no samples.")
    field = next((name for name in calls.DOSAGE_FIELDS if ("FORMAT", name) in declared), None)
    quality = next((name for name in calls.QUALITY_FIELDS if ("INFO", name) in declared), None)
    ids = pd.DataFrame({"ID": samples})
    try:
        return _copy(file, ids, field, quality, packed=field is None)
    except _PolyploidError:
        return _copy(file, ids, field, quality, packed=False)


def _copy(
    file: File, ids: pd.DataFrame, field: str | None, quality: str | None, packed: bool
) -> Design:
    n = len(ids)
    sites, dosages = FeatureSpool(_sites), _Dosages(field, n)

    def stripes() -> Iterator[Array]:
        records = _records(file)
        while batch := list(itertools.islice(records, max(1, _BATCH_CALLS // n))):
            sites.extend(
                (r.ID or ".", r.CHROM, r.POS, ",".join(r.ALT) or ".", r.REF, *_score(r, quality))
                for r in batch
            )
            yield _hard_calls(batch, n) if packed else dosages(batch)

    spool = Spool(stripes())
    if not spool.height:
        raise InputError(f"{file} has no variants.")
    source = spool.source(file, True)
    notes = (calls.dosage_note(field),) if field and dosages.used else ()
    source = PackedCopy(source, n) if packed else source
    return Design(source, sites.features(), ids, str(file), genotypes=True, notes=notes)


def _open(file: File) -> Any:
    cyvcf2 = extra("cyvcf2", "vcf")
    cyvcf2.cyvcf2.set_htslib_log_level(1)  # errors, but no warning of each undeclared contig
    try:
        return cyvcf2.VCF(file.url, gts012=True, strict_gt=True)
    except Exception:  # cyvcf2 raises nothing narrower
        raise InputError(f"{file} is not a VCF or BCF file, or its header is broken.") from None


def _records(file: File) -> Iterator[Record]:
    count = 0
    with closing(_open(file)) as vcf:
        try:
            for record in vcf:
                count += 1
                yield record
        except Exception:
            raise InputError(
                f"{file} is truncated or malformed at variant {count + 1:,}."
            ) from None


def _score(record: Record, quality: str | None) -> tuple[object, ...]:
    if quality is None:
        return ()
    score = record.INFO.get(quality)
    return (score[0] if isinstance(score, tuple) else score,)


def _sites(rows: Iterable[tuple[Any, ...]]) -> pd.DataFrame:
    return variants(*map(pd.Series, zip(*rows, strict=True)))


def _hard_calls(batch: list[Record], n: int) -> Array:
    counts = np.empty((len(batch), n), np.int8)
    for row, record in enumerate(batch):
        if "GT" not in record.FORMAT:
            counts[row] = _UNCALLED
        elif record.ploidy > 2:
            raise _PolyploidError
        elif len(record.ALT) > 1:  # gt_types would count 1/2 as one allele
            counts[row] = calls.allele_counts(_alleles(record))
        else:
            counts[row] = record.gt_types
    counts |= -(counts == _UNCALLED).view(np.int8)
    return pack(counts).codes


class _Dosages:
    """Reads a field of dosages. Calls take longer to decode, so only those that matter are read."""

    def __init__(self, field: str | None, n: int) -> None:
        self.field, self.n = field, n
        self.used = False  # whether any record had a value in the field
        self.diploid: dict[str, bool] = {}

    def __call__(self, batch: list[Record]) -> Array:
        dosages = np.empty((len(batch), self.n), np.float32)
        for row, record in enumerate(batch):
            dosages[row] = self._read(record, with_calls=not self._is_diploid(record))
        for row in np.flatnonzero(np.isnan(dosages.max(axis=1))):
            dosages[row] = self._read(batch[row], with_calls=True)
        return dosages

    def _read(self, record: Record, with_calls: bool) -> Array:
        fields = record.FORMAT
        alleles = _alleles(record) if with_calls and "GT" in fields else None
        if not self.field or self.field not in fields:
            return calls.dosages("DS", np.full((self.n, 1), np.nan), alleles)
        values = record.format(self.field, "Float")
        self.used = self.used or not np.isnan(calls.dosages(self.field, values, None)).all()
        return calls.dosages(self.field, values, alleles)

    def _is_diploid(self, record: Record) -> bool:
        """Ploidy changes along a sex chromosome; on an autosome, its first record tells."""
        name = record.CHROM
        if name not in self.diploid:
            called = bool(_AUTOSOME.fullmatch(name)) and "GT" in record.FORMAT
            self.diploid[name] = called and not calls.is_haploid(_alleles(record)).any()
        return self.diploid[name]


def _alleles(record: Record) -> Array:
    return record.genotype.array()[:, :-1]  # the last column is the phase

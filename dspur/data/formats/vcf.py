"""VCF and BCF, through cyvcf2. They are read in order, so each run decodes one into a copy."""

import itertools
import math
import re
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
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

_STRIPE_CALLS = 2**21
_UNCALLED = 3  # in cyvcf2's gt_types
_AUTOSOME = re.compile(r"(chr)?([01]?\d|2[0-2])")
_BGZF_END = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")
Record = Any  # a cyvcf2.Variant


class PackedCopy(Source):
    """Hard calls, whose 2-bit codes are the columns of another source."""

    packed, dtype = True, np.dtype(np.float32)

    def __init__(self, codes: Source, n: int) -> None:
        self.codes = codes
        self.shape = n, codes.shape[1]
        self.files = codes.files
        self.scratch = codes.scratch
        self.in_memory = codes.in_memory

    def read(self, start: int, stop: int) -> Block:
        return Packed(np.asarray(self.codes.read(start, stop)).T, self.shape[0])

    def part(self, start: int, stop: int) -> Source:
        return PackedCopy(self.codes.part(start, stop), self.shape[0])


class _PolyploidError(Exception):
    """A count may pass 2, which two bits cannot hold."""


@dataclass(frozen=True)
class _Vcf:
    file: File
    samples: list[str]
    field: str | None  # of dosages
    quality: str | None  # the INFO field that scores the imputation

    @classmethod
    def of(cls, file: File) -> "_Vcf":
        with closing(_open(file)) as vcf:
            samples = list(vcf.samples)
            declared = _declared(vcf)
            first = next(_parsed(file, vcf), None)
            fields = {name for kind, name in declared if kind == "FORMAT"}
            fields.update(first.FORMAT if first is not None else ())
        if not samples:
            raise InputError(f"{file} lists sites only: it has no samples.")
        field = next((name for name in calls.DOSAGE_FIELDS if name in fields), None)
        quality = next((name for name in calls.QUALITY_FIELDS if ("INFO", name) in declared), None)
        return cls(file, samples, field, quality)

    def design(self, packed: bool) -> Design:
        n = len(self.samples)
        sites, dosages = FeatureSpool(_sites), _Dosages(self.field, n)

        def stripes() -> Iterator[Array]:
            records, height = self._records(), max(1, _STRIPE_CALLS // n)
            while True:
                stripe = np.empty((height, n), np.int8 if packed else np.float32)
                rows = []
                for row, record in enumerate(itertools.islice(records, height)):
                    stripe[row] = _hard_calls(record) if packed else dosages(record)
                    rows.append(self._site(record))
                if not rows:
                    return
                sites.extend(rows)
                yield _packed(stripe[: len(rows)]) if packed else stripe[: len(rows)]

        spool = Spool(stripes())
        if not spool.height:
            raise InputError(f"{self.file} has no variants.")
        source = spool.source(self.file, True)
        source = PackedCopy(source, n) if packed else source
        notes = (calls.dosage_note(self.field),) if self.field and dosages.used else ()
        ids = pd.DataFrame({"ID": self.samples})
        return Design(source, sites.features(), ids, str(self.file), genotypes=True, notes=notes)

    def _records(self) -> Iterator[Record]:
        with closing(_open(self.file)) as vcf:
            kind = _declared(vcf).get(("FORMAT", self.field))
            if self.field and kind is None:
                about = {"ID": self.field, "Number": ".", "Type": "Float", "Description": ""}
                vcf.add_format_to_header(about)
            elif self.field and kind != "Float":
                raise InputError(
                    f"The header of {self.file} gives {self.field} the type {kind}. Make it Float."
                )
            yield from _parsed(self.file, vcf)

    def _site(self, record: Record) -> tuple[object, ...]:
        site = record.ID or ".", record.CHROM, record.POS, ",".join(record.ALT) or ".", record.REF
        if self.quality is None:
            return site
        score = record.INFO.get(self.quality)
        return *site, score[0] if isinstance(score, tuple) else score


def read_vcf(file: File) -> Design:
    """Dosages where the file has them, and otherwise the count of alternate alleles."""
    if not file.require().local:
        raise InputError(f"{file}: a VCF must be a local file. Copy it, or convert it there.")
    size = file.size()
    is_bgzf = size > len(_BGZF_END) and file.read(0, 14)[12:] == _BGZF_END[12:14]
    if is_bgzf and file.read(size - len(_BGZF_END), size) != _BGZF_END:
        raise InputError(f"{file} is truncated: it lacks the marker that ends a bgzip file.")
    vcf = _Vcf.of(file)
    try:
        return vcf.design(packed=vcf.field is None)
    except _PolyploidError:
        return vcf.design(packed=False)


def _open(file: File) -> Any:
    cyvcf2 = extra("cyvcf2", "vcf")
    cyvcf2.cyvcf2.set_htslib_log_level(1)  # errors, but no warning of each undeclared contig
    try:
        return cyvcf2.VCF(file.url, gts012=True, strict_gt=True)
    except Exception:  # cyvcf2 raises nothing narrower
        raise InputError(
            f"{file} is not a VCF or BCF file, or its header is broken or repeats a sample."
        ) from None


def _declared(vcf: Any) -> dict[tuple[str, str | None], str]:
    """The type of each field in the header, by its kind and name."""
    lines = [line.info() for line in vcf.header_iter()]
    return {(line["HeaderType"], line["ID"]): line["Type"] for line in lines if "Type" in line}


def _parsed(file: File, vcf: Iterable[Record]) -> Iterator[Record]:
    number = 1
    try:
        for record in vcf:
            number += 1
            yield record
    except Exception:
        raise InputError(f"{file} is truncated or malformed at variant {number:,}.") from None


def _sites(rows: Iterable[tuple[Any, ...]]) -> pd.DataFrame:
    return variants(*map(pd.Series, zip(*rows, strict=True)))


def _hard_calls(record: Record) -> Array | int:
    if "GT" not in record.FORMAT:
        return _UNCALLED
    if record.ploidy > 2:
        raise _PolyploidError
    if len(record.ALT) > 1:  # gt_types would count 1/2 as one allele
        return calls.allele_counts(_alleles(record))
    return record.gt_types


def _packed(counts: Array) -> Array:
    counts |= -(counts == _UNCALLED).view(np.int8)
    return pack(counts).codes


class _Dosages:
    """Reads a field of dosages. Calls take longer to decode, so only those that matter are read."""

    def __init__(self, field: str | None, n: int) -> None:
        self.field = field
        self.absent = np.full((n, 1), np.nan, np.float32)
        self.used = False  # whether any record had a value in the field
        self.diploid: dict[str, bool] = {}

    def __call__(self, record: Record) -> Array:
        values = record.format(self.field, "Float") if self.field else None
        if self.field is not None and values is not None:
            alone = calls.dosages(self.field, values, None)
            self.used = self.used or not np.isnan(alone).all()
            if self._is_diploid(record) and not math.isnan(alone @ alone):
                return alone
        alleles = _alleles(record) if "GT" in record.FORMAT else None
        return calls.dosages(self.field or "DS", self.absent if values is None else values, alleles)

    def _is_diploid(self, record: Record) -> bool:
        """Ploidy changes along a sex chromosome; on an autosome, its first record tells."""
        name = record.CHROM
        if name not in self.diploid:
            called = bool(_AUTOSOME.fullmatch(name)) and "GT" in record.FORMAT
            self.diploid[name] = called and not calls.is_haploid(_alleles(record)).any()
        return self.diploid[name]


def _alleles(record: Record) -> Array:
    return record.genotype.array()[:, :-1]  # the last column is the phase

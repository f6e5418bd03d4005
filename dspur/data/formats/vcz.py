"""Genotypes in VCF Zarr."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from dspur.data.design import Design, as_text
from dspur.data.features import CHUNK, Features, variants
from dspur.data.files import File
from dspur.data.formats import calls
from dspur.data.formats.zarrs import Stored
from dspur.kernels.blocks import Block, pack


class Alleles(Stored):
    """Allele indices, as the count of alleles that are not the reference."""

    def read(self, start: int, stop: int) -> Block:
        counts = calls.allele_counts(self.array[start:stop])
        return pack(counts) if self.packed else calls.as_floats(counts).T


class Dosages(Stored):
    """The field DS or GP, beside any calls."""

    alleles: Stored | None = None

    def read(self, start: int, stop: int) -> Block:
        values = np.atleast_3d(self.array[start:stop])
        alleles = self.alleles.array[start:stop] if self.alleles else None
        field = self.path.removeprefix("call_")
        return calls.dosages(field, values, alleles).astype(np.float32, copy=False).T


def read_vcz(file: File, root: Any) -> Design:
    field = next((name for name in calls.DOSAGE_FIELDS if f"call_{name}" in root), None)
    array = root[f"call_{field or 'genotype'}"]
    p, n = array.shape[:2]
    source = (Dosages if field else Alleles)(file, array, (n, p), 0)
    if isinstance(source, Dosages) and "call_genotype" in root:
        source.alleles = Alleles(file, root["call_genotype"], (n, p), 0)
    source.packed = not field and array.shape[2] <= 2
    source.dtype = np.dtype(np.float32)
    ids = pd.DataFrame({"ID": as_text(root["sample_id"][:].tolist())})
    labels = Features(p, [functools.partial(_sites, root)])
    notes = (calls.dosage_note(field),) if field else ()
    return Design(source, labels, ids, str(file), genotypes=True, notes=notes)


def _sites(root: Any) -> Iterator[pd.DataFrame]:
    contigs = np.array(as_text(root["contig_id"][:].tolist()), object)
    scores = [root[f"variant_{name}"] for name in calls.QUALITY_FIELDS if f"variant_{name}" in root]
    for start in range(0, root["variant_position"].shape[0], CHUNK):
        part = slice(start, start + CHUNK)
        alleles = root["variant_allele"][part].astype(np.dtypes.StringDType()).tolist()
        names = root["variant_id"][part].tolist() if "variant_id" in root else ["."] * len(alleles)
        yield variants(
            pd.Series(as_text(names)),
            pd.Series(contigs[root["variant_contig"][part]]),
            pd.Series(root["variant_position"][part].astype(np.int64)),
            pd.Series([",".join(filter(None, site[1:])) or "." for site in alleles]),
            pd.Series([site[0] for site in alleles]),
            pd.Series(scores[0][part].reshape(len(alleles), -1)[:, 0]) if scores else None,
        )

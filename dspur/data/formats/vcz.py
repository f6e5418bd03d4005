"""Genotypes in VCF Zarr."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from dspur.data.design import Design, as_text
from dspur.data.features import CHUNK, Features, variants
from dspur.data.files import File
from dspur.data.formats.zarrs import Stored
from dspur.kernels.blocks import Block, pack


class Alleles(Stored):
    """VCF Zarr's allele indices, as the count of alleles that are not the reference."""

    def read(self, start: int, stop: int) -> Block:
        alleles = self.array[start:stop]
        counts, missing = np.zeros(alleles.shape[:2], np.int8), np.ones(alleles.shape[:2], bool)
        unknown = ~missing
        # −1 is missing; −2 pads a call of lower ploidy.
        for copy in map(np.ascontiguousarray, np.moveaxis(alleles, 2, 0)):
            counts += (copy > 0).view(np.int8)
            missing &= copy == -2
            unknown |= copy == -1
        missing |= unknown
        if self.packed:
            return pack(counts | -missing.view(np.int8))
        return np.where(missing, np.float32(np.nan), counts).T


def read_vcz(file: File, root: Any) -> Design:
    calls = root["call_genotype"]
    p, n, ploidy = calls.shape
    source = Alleles(file, calls, (n, p), 0)
    source.packed, source.dtype = ploidy <= 2, np.dtype(np.float32)
    ids = pd.DataFrame({"ID": as_text(root["sample_id"][:].tolist())})
    return Design(source, Features(p, [functools.partial(_sites, root)]), ids, str(file), True)


def _sites(root: Any) -> Iterator[pd.DataFrame]:
    contigs = np.array(as_text(root["contig_id"][:].tolist()), object)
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
        )

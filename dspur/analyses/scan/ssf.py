"""Summary statistics in GWAS-SSF, the format of the GWAS Catalog."""

import numpy as np
import pandas as pd

from dspur.data.regions import Chromosomes, chromosome_key
from dspur.errors import InputError, option
from dspur.report.text import scientific
from dspur.study.study import Study

_RATIOS = {"binomial": "odds_ratio", "cox": "hazard_ratio"}
_NEEDED = ("chromosome", "position", "effect_allele", "other_allele")
_NUMBERS = {"X": 23, "XY": 23, "PAR1": 23, "PAR2": 23, "Y": 24, "MT": 25}
_SMALLEST = 290  # −log₁₀ of a p-value that a float still holds well


def require_variants(study: Study) -> None:
    """Refuse, before the scan, a study that the format cannot hold."""
    design = study.design
    first = design.labels.take(np.arange(min(design.shape[1], 2**12)))
    asked = option("export_format", "gwas-ssf")
    if not set(_NEEDED) <= set(first):
        raise InputError(
            f"{asked} needs each variant's place and alleles. Use a file of genotypes, or give "
            f"the columns {', '.join(_NEEDED)} with {option('feature_map', ...)}."
        )
    if not _has_bases(first).any():
        shown = "/".join(first[["effect_allele", "other_allele"]].iloc[0])
        raise InputError(f"{asked} needs alleles of A, C, G and T; {design.name} has {shown}.")
    if any(len(trait.contrasts) > 1 for trait in study.traits):
        raise InputError(f"{asked} holds one effect for each variant, so not several classes.")


def rows(table: pd.DataFrame, family: str, chromosomes: Chromosomes) -> pd.DataFrame:
    """From the rows of an export, those that the format can hold, in its columns."""
    numbers = {chromosomes.named(name): number for name, number in _NUMBERS.items()}
    names = pd.Series(chromosome_key(table["chromosome"]), table.index)
    chromosome = names.map(numbers).fillna(pd.to_numeric(names, errors="coerce"))
    valid = (chromosome > 0) & _has_bases(table) & np.isfinite(table[["beta", "se"]]).all(axis=1)
    table = table[valid]
    effect = np.exp(table["beta"]) if family in _RATIOS else table["beta"]
    found = pd.DataFrame(
        {
            "chromosome": chromosome[valid].astype(np.int64),
            "base_pair_location": table["position"],
            "effect_allele": table["effect_allele"].str.upper(),
            "other_allele": table["other_allele"].str.upper(),
            _RATIOS.get(family, "beta"): effect,
            "standard_error": table["se"],
            "effect_allele_frequency": table["frequency"].clip(0, 1),
            "p_value": _pvalues(table),
            "rsid": table["feature"].where(table["feature"].str.fullmatch(r"rs\d+"), "NA"),
            "n": table["n"],
        }
    )
    if "info" in table:
        found["info"] = table["info"].clip(0, 1).astype(str).replace("nan", "NA")
    return found


def _has_bases(table: pd.DataFrame) -> pd.Series:
    alleles = table["effect_allele"].astype(str) + "/" + table["other_allele"].astype(str)
    return alleles.str.fullmatch("[ACGT]+/[ACGT]+", case=False)


def _pvalues(table: pd.DataFrame) -> pd.Series:
    """As text, which has room for any exponent."""
    text = pd.Series([f"{p:.6g}" for p in table["pvalue"].tolist()], table.index, object)
    for row, size in table["neg_log10_pvalue"][table["neg_log10_pvalue"] > _SMALLEST].items():
        text[row] = scientific(size, 4)
    return text

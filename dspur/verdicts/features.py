"""Tables of single features: their labels and measurements, with p-values from a null."""

import numpy as np
import pandas as pd

from dspur.data.features import Features
from dspur.kernels import scan
from dspur.kernels.blocks import Array
from dspur.kernels.scan import Top
from dspur.study.marginals import Marginals
from dspur.verdicts.null import NullDistribution

# These columns go first on a page, because a wide table scrolls.
_LEADING = (
    "feature",
    "chromosome",
    "position",
    "class",
    "correlation",
    "pvalue",
    "pvalue_adjusted",
)


def feature_table(
    measured: Marginals,
    labels: pd.DataFrame,
    null: NullDistribution,
    genotypes: bool,
    qvalues: Array | None = None,
) -> pd.DataFrame:
    """A row for each measured feature. `labels` are in the same order."""
    columns = {name: values.array for name, values in labels.items()}
    columns["column"] = measured.position
    if genotypes:
        columns["frequency"] = measured.mean / 2
    columns["missing"] = 1 - measured.present / null.n_samples
    columns["n"] = measured.present
    columns["correlation"] = measured.correlation
    columns |= measured.effects
    tested = ~np.isnan(measured.correlation)
    adjusted = {
        f"pvalue_{method}": np.where(tested, pvalues, np.nan)
        for method, pvalues in null.pvalues(np.nan_to_num(measured.correlation)).items()
    }
    columns["pvalue_adjusted"] = np.max(list(adjusted.values()), axis=0)
    columns |= adjusted
    if qvalues is not None:
        # A false discovery rate is never above the chance of any false discovery.
        columns["qvalue"] = np.minimum(qvalues, columns["pvalue_adjusted"])
    columns["significant"] = columns["pvalue_adjusted"] <= null.options["alpha"]
    return pd.DataFrame(columns)


def peak_table(profile: Top, labels: Features) -> pd.DataFrame:
    """The largest |correlation| in each bin of the design's columns, for plots."""
    keys = profile.peaks[profile.peaks > 0]
    positions = scan.positions(keys).astype(np.int64)
    table = labels.take(positions)
    where = {name: table[name].array for name in ("chromosome", "position") if name in table}
    return pd.DataFrame(where | {"column": positions, "correlation": scan.scores(keys)})


def for_page(table: pd.DataFrame) -> pd.DataFrame:
    return table[sorted(table, key=lambda column: column not in _LEADING)]

"""Everything that a caller passes about the samples, read and lined up with the design's rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from dspur.data.design import Design, as_text, is_default
from dspur.data.opening import as_design
from dspur.data.tables import Sheet
from dspur.data.wide import Hints
from dspur.errors import InputError
from dspur.kernels.blocks import Array
from dspur.study.variables import Column, Named, Variables, as_sheet

__all__ = ["Column", "Inputs", "Named", "Response", "read_inputs"]


@dataclass(frozen=True)
class Response:
    """Numbers with NaN for missing, and a sentence on any recoding."""

    values: Array
    note: str = ""
    classes: tuple[str, ...] = ()  # where it was text or categories: what 0, 1, … stand for
    event: Array | None = None  # where the values are survival times: 1, 0 if censored, or NaN


@dataclass(frozen=True)
class Inputs:
    """Each array has an entry for each row of the design."""

    design: Design
    responses: dict[Any, Response]
    covariates: dict[str, Column]
    strata: Array | None  # a number for each group, or −1 where the label is missing
    clusters: Array | None
    kept: Array  # by `keep`
    matched: Array  # in every table that was joined
    notes: list[str]
    unused: pd.DataFrame  # the columns of the caller's tables that were given no role


def read_inputs(
    X: Any,
    y: Any,
    *,
    needs_response: bool,
    column: Any = None,
    event: Any = None,
    covariates: Any = None,
    strata: Any = None,
    clusters: Any = None,
    keep: Any = None,
    id_column: str | None = None,
    features_in: str | None = None,
    layer: str | None = None,
    na_values: Any = None,
) -> Inputs:
    """With `needs_response` and none given, a PLINK fileset's own phenotype is the response."""
    y = as_sheet(y)
    design = as_design(X, Hints(features_in, id_column, _labels(y)), layer)
    if y is None and column is None and needs_response:
        y = next((name for name in ("PHENOTYPE", "PHENO1") if name in design.phenotypes), None)
        if y is None:
            raise InputError("Give a response: y, or --response FILE, or --column NAME.")
    variables = Variables(design, id_column)
    variables.set_home(y)
    covariates = variables.covariates(covariates)
    strata = variables.labels(strata, "strata")
    clusters = variables.labels(clusters, "clusters")
    found = {} if y is None and column is None else variables.responses(y, column)
    responses = {name: Response(values, note) for name, (values, note) in found.items()}
    kept = variables.kept(keep)
    matched = np.ones(design.shape[0], bool)
    for _, rows in variables.rows.values():
        matched &= rows >= 0
    notes, unused = variables.notes, pd.DataFrame()
    return Inputs(design, responses, covariates, strata, clusters, kept, matched, notes, unused)


def _labels(y: Any) -> frozenset[str]:
    """The sample labels of a response, which tell which way round a design's table is."""
    if isinstance(y, Sheet):
        return y.labels
    labelled = isinstance(y, pd.Series | pd.DataFrame) and not is_default(y.index)
    return frozenset(as_text(y.index) if labelled else ())

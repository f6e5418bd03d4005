"""What one column of a table means: numbers, or categories."""

import numpy as np
import pandas as pd

from dspur.data.cells import MISSING, CellError, numbers
from dspur.errors import InputError, listed
from dspur.kernels.blocks import Array

_POSITIVE = {
    "case",
    "cases",
    "yes",
    "y",
    "true",
    "affected",
    "tumor",
    "tumour",
    "disease",
    "treated",
}
_NEGATIVE = {"control", "controls", "ctrl", "no", "n", "false", "unaffected", "normal", "healthy"}
_MISSING_CODES = (-9, -99, -999, -9999)


def interpret(column: pd.Series, where: str, plink: bool) -> Array | pd.Categorical:
    """Numbers with NaN for missing, or categories. `where` names the column in a message."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return pd.Categorical(column)
    if column.dtype.kind in "cMm":
        raise InputError(f"The values of {where} are {column.dtype}, not real numbers.")
    if column.dtype.kind in "biuf":
        values = column.to_numpy(np.float64, na_value=np.nan, copy=True)
    else:
        cells = column.astype(str).where(column.notna(), "").tolist()
        try:
            values = numbers(cells)
        except CellError as error:
            if error.share > 0.5 and len(set(cells)) > 6:
                raise InputError(f"In {where}, {error}.") from None
            return categories(column, plink)
        negative = values[values < 0]
        if not plink and len(set(negative)) == 1 and negative[0] in _MISSING_CODES:
            rest = values[values >= 0]
            if len(rest) > len(negative) and (len(negative) > 1 or len(set(rest)) <= 3):
                raise InputError(
                    f"In {where}, {negative[0]:g} is the only negative value, so it may be a code "
                    "for missing. Write missing values as NA, or name the ID column IID to have "
                    "-9 read as PLINK reads it."
                )
    if np.isinf(values).any():
        raise InputError(f"There is an infinite value in {where}.")
    if plink:
        values[values == -9] = np.nan
    return values


def categories(column: pd.Series, plink: bool, fold: bool = True) -> pd.Categorical:
    """Labels in any letter case, except in pairs of letters like the genotypes AA and Aa."""
    text = column.astype(str).str.normalize("NFKC").str.strip()
    folded = text.str.casefold().str.replace(r"(?<=\w\w)\.$", "", regex=True)
    missing = column.isna() | folded.isin([*MISSING, *(["-9", "none"] if plink else [])])
    labels = folded.where(text.str.len() != 2, text) if fold else text
    return pd.Categorical(labels.where(~missing))


def is_remark(column: pd.Series) -> bool:
    """Whether a column is text that cannot be a response, having one level or more than two."""
    try:
        values = interpret(column, "", False)
    except InputError:
        return False
    return (
        isinstance(values, pd.Categorical)
        and values.categories.dtype.kind == "O"
        and len(values.categories) != 2
    )


def as_response(column: pd.Series, where: str, plink: bool) -> tuple[Array, str]:
    """A response's numbers, and a sentence on any recoding."""
    values = interpret(column, where, plink)
    if isinstance(values, np.ndarray):
        if plink and set(values[~np.isnan(values)]) == {0, 1, 2}:
            note = f"In {where}, 0 is missing, 1 a control and 2 a case, as PLINK reads them."
            return np.where(values == 0, np.nan, values), note
        return values, ""
    values = values.remove_unused_categories()
    if values.categories.dtype.kind in "biuf":
        return np.asarray(values, np.float64), ""
    levels = [str(level) for level in values.categories]
    if len(levels) > 2:
        raise InputError(
            f"A response must be numbers or have two levels, but {where} has {len(levels)}: "
            f"{listed(levels)}."
        )
    coded = np.where(values.codes < 0, np.nan, values.codes)
    if len(levels) < 2:
        return coded, ""
    if levels[0].casefold() in _POSITIVE or levels[1].casefold() in _NEGATIVE:
        levels, coded = levels[::-1], 1 - coded
    return coded, f"In {where}, {levels[1]!r} counts as 1 and {levels[0]!r} as 0."

"""What one column of a table means: numbers, or categories."""

import re
import unicodedata

import numpy as np
import pandas as pd

from dspur.data.cells import FEW, MISSING, CellError, numbers, without_unit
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
_NEGATIVE_CODES = (-9, -99, -999, -9999, -99999)  # that people write for missing
_CODES = (*_NEGATIVE_CODES, 99, 999, 9999, 99999)
_GENOTYPE = re.compile(r"(([a-z])/?\2 ?)+", re.IGNORECASE)
_ABBREVIATED = ({"y": "yes", "n": "no"}, {"m": "male", "f": "female"}, {"t": "true", "f": "false"})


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
            values = _quantities(cells)
        except CellError as error:
            if error.share > 0.5 and len(set(cells)) > FEW:
                raise InputError(f"In {where}, {error}.") from None
            return categories(column, plink)
        present = values[~np.isnan(values) & ((values != -9) | (not plink))]
        if (code := _lone_negative(present) or _far_code(present, _CODES)) is not None:
            raise InputError(
                f"In {where}, {code:g} stands apart from the other values, so it may be a code "
                "for missing. Write missing values as NA"
                + ", or name the ID column IID to have -9 read as PLINK reads it" * (code == -9)
                + "."
            )
    if np.isinf(values).any():
        raise InputError(f"There is an infinite value in {where}.")
    if plink:
        values[values == -9] = np.nan
    return values


def _lone_negative(values: Array) -> float | None:
    negative, rest = values[values < 0], values[values >= 0]
    if len(set(negative)) != 1 or negative[0] not in _CODES or len(rest) <= len(negative):
        return None
    return float(negative[0]) if len(negative) > 1 or len(set(rest)) <= 3 else None


def _far_code(values: Array, codes: tuple[int, ...]) -> float | None:
    """One of `codes` at either end of the values, beyond a gap of three times their range."""
    for code in (float(values.min()), float(values.max())) if len(values) else ():
        if code in codes and 2 * len(rest := values[values != code].astype(float)) > len(values):
            repeated = code < 0 or len(values) - len(rest) > 1
            if repeated and np.abs(rest - code).min() > 3 * np.ptp(rest) > 0:
                return code
    return None


def refuse_codes(values: Array, name: str) -> None:
    """Some of a design's values must not hold a code for missing, as genotypes often do."""
    low, high = (float(end.reduce(values, axis=None)) for end in (np.fmin, np.fmax))
    codes = (*_NEGATIVE_CODES, -127, -128)
    code = _far_code(values[values == values], codes) if low in codes else None
    if (low, high) in ((-1, 2), (0, 9)):
        suspect, distinct = low or high, set(np.unique(values[values == values]))
        if distinct == {0, 1, 2, suspect} and np.mean(values == suspect) < 0.1:
            code = suspect
    if code is not None:
        raise InputError(
            f"In {name}, {code:g} looks like a code for missing. Write missing values as NA or "
            "NaN. If it is a real value, add 10 to the whole design, which changes no correlation."
        )


def _quantities(cells: list[str]) -> Array:
    try:
        return numbers(cells)
    except CellError:
        return numbers(without_unit(cells))


def categories(column: pd.Series, plink: bool) -> pd.Categorical:
    """Labels, with the spellings of each brought together."""
    codes, distinct = pd.factorize(column)
    absent = {*MISSING, "?", "missing", *(("-9", "none") if plink else ())}
    labels = [None if (label := _label(str(value))) in absent else label for value in distinct]
    for full in _ABBREVIATED:
        if {*labels} <= {None, *full, *full.values()} and not {*labels} <= {None, *full}:
            labels = [full.get(label or "", label) for label in labels]
    levels = pd.Categorical([*labels, None])
    return levels[codes]


def _label(text: str) -> str:
    """Letter case counts only in genotypes, such as AA and Aa."""
    text = " ".join(unicodedata.normalize("NFKC", text).split())
    if _GENOTYPE.fullmatch(text):
        return text
    return re.sub(r"^(-?\d+)\.0+$|(?<=\w\w)\.$", r"\1", text.casefold())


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

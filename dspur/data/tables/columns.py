"""What a column about the samples means: numbers or categories, a response or an event."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import pandas as pd

from dspur.data.design import as_text
from dspur.data.tables.cells import FEW, MISSING, CellError, numbers
from dspur.data.tables.codes import NaValues, refuse_codes
from dspur.errors import InputError, listed, option
from dspur.kernels.blocks import Array

Column: TypeAlias = Array | pd.Categorical

_YES = {"yes", "y", "true", "t", "positive"}
_NO = {"no", "n", "false", "f", "negative"}
_CASES = {"case", "cases", "affected", "tumor", "tumour", "disease", "treated"} | _YES
_CONTROLS = {"control", "controls", "ctrl", "unaffected", "normal", "healthy"} | _NO - {"f"}
_EVENTS = {"dead", "died", "death", "deceased", "event", "relapse", "recurred", "progressed"} | _YES
_CENSORED = {"alive", "living", "censored", "censor", "no event", "diseasefree"} | _NO
_ABBREVIATED = ({"y": "yes", "n": "no"}, {"m": "male", "f": "female"}, {"t": "true", "f": "false"})
_GENOTYPE = re.compile(r"(([a-z])/?\2 ?)+", re.IGNORECASE)


@dataclass(frozen=True)
class Response:
    """Numbers with NaN for missing, and a sentence on any recoding."""

    values: Array
    note: str = ""
    classes: tuple[str, ...] = ()  # where it was text or categories: what 0, 1, … stand for
    event: Array | None = None  # where the values are survival times: 1, 0 if censored, or NaN
    event_name: str = ""  # its column's, since the design may have that among its features


@dataclass(frozen=True)
class Coding:
    """How a table writes a missing value. With `plink`, −9 is one."""

    na_values: NaValues
    plink: bool = False

    def cleaned(self, values: Array, where: Callable[[int], str]) -> Array:
        """Samples × columns, with NaN for what is missing and nothing else amiss."""
        values = self.na_values.blanked(values.astype(np.float64, copy=False))
        if self.plink and not self.na_values.trusts_numbers:
            values = np.where(values == -9, np.nan, values)
        if (infinite := np.isinf(values).any(axis=0)).any():
            raise InputError(f"There is an infinite value in {where(int(infinite.argmax()))}.")
        if not self.na_values.trusts_numbers:
            refuse_codes(values, where)
        return values

    def interpret(self, column: pd.Series, where: str, typos: float = 1) -> Column:
        """Few labels are categories, unless more than the share `typos` of them are numbers."""
        if column.dtype == "category":
            return self.categories(column)
        if column.dtype.kind == "m":
            return (column / pd.Timedelta(days=1)).to_numpy()
        if column.dtype.kind in "cM":
            raise InputError(f"The values of {where} are {column.dtype}, not real numbers.")
        if column.dtype.kind in "biuf":
            values = column.to_numpy(np.float64, na_value=np.nan)
        else:
            try:
                values = numbers(as_text(column), self.na_values.words)
            except CellError as error:
                levels = column.nunique()
                if error.share > (0.5 if levels > FEW else typos) and levels > 2:
                    raise InputError(f"In {where}, {error}.") from None
                return self.categories(column)
        return self.cleaned(values[:, None], lambda _: where)[:, 0]

    def categories(self, column: pd.Series) -> pd.Categorical:
        """Labels, with the spellings of each brought together. Declared categories stand."""
        absent = {*MISSING, *self.na_values.words, *(("-9", "none") if self.plink else ())}
        if column.dtype == "category":
            found = pd.Categorical(column)
            declared = [c for c in found.categories if str(c).lower() in self.na_values.words]
            return found.remove_categories(declared)
        codes, distinct = pd.factorize(column)
        written = as_text(distinct)
        labels = [None if text == "NULL" else _folded(text) for text in written]
        present = set(labels) - absent - {None, "null"}
        # "null" is a genotype beside "wt", but no answer beside "yes" and "no".
        if present <= _CASES | _CONTROLS | {"m", "f", "male", "female"}:
            absent.add("null")
        for full in _ABBREVIATED:
            if present <= {*full, *full.values()}:
                labels = [full.get(label or "", label) for label in labels]
        shown = dict(sorted(zip(labels, written, strict=True), key=lambda pair: pair[1]))
        levels = sorted(label for label in shown if label is not None and label not in absent)
        recoded = np.append(pd.Index(levels, dtype=object).get_indexer(labels), -1)[codes]
        return pd.Categorical.from_codes(recoded, [shown[level] for level in levels])

    def responses(self, values: Array, where: Callable[[int], str]) -> list[Response]:
        """One for each column of numbers."""
        columns = np.ascontiguousarray(self.cleaned(values, where).T)
        found = [Response(column) for column in columns]
        if self.plink and not self.na_values.is_given:
            coded = np.isin(columns, [0, 1, 2]) | np.isnan(columns)
            for j in np.flatnonzero(coded.all(axis=1)).tolist():
                if {0, 1, 2} <= set(columns[j]):
                    note = (
                        f"In {where(j)}, 0 is missing, 1 a control and 2 a case, as PLINK reads "
                        f"them; {option('na_values', -9)} keeps the zeros."
                    )
                    found[j] = Response(np.where(columns[j] == 0, np.nan, columns[j]), note)
        return found

    def response(self, column: pd.Series, where: str) -> Response:
        values = self.interpret(column, where, typos=0.9)
        if isinstance(values, np.ndarray):
            if column.dtype.kind == "m":
                return Response(values, f"The durations in {where} are in days.")
            return self.responses(values[:, None], lambda _: where)[0]
        values = values.remove_unused_categories()
        levels = [str(level) for level in values.categories]
        coded = np.where(values.codes < 0, np.nan, values.codes)
        if len(levels) > 2 and 2 * len(levels) > np.count_nonzero(values.codes >= 0):
            raise InputError(
                f"The text in {where} has a different value for most samples "
                f"({listed(levels, 4)}), so it is no response. Is it an ID, a date or a typo?"
            )
        if len(levels) != 2:
            return Response(coded, classes=tuple(levels))
        if _folded(levels[0]) in _CASES or _folded(levels[1]) in _CONTROLS:
            levels.reverse()
            coded = 1 - coded
        note = f"In {where}, {levels[1]!r} counts as 1 and {levels[0]!r} as 0."
        return Response(coded, note, tuple(levels))

    def event(self, column: pd.Series, where: str) -> tuple[Array, str]:
        """1 for an event and 0 for a censored time, and a sentence on any recoding."""
        values = pd.Categorical(self.interpret(column, where)).remove_unused_categories()
        levels = as_text(values.categories)
        meanings = _event_meanings([_folded(level) for level in levels])
        if meanings is None:
            raise InputError(
                f"An event has two values, such as 0 and 1, 1 and 2, or alive and dead, but "
                f"{where} has {listed(levels)}. Write 1 for the event and 0 for censored."
            )
        events = [level for level, meaning in zip(levels, meanings, strict=True) if meaning]
        note = "" if events in ([], ["1"]) else f"In {where}, {listed(events)} is the event."
        return np.append(meanings, np.nan)[values.codes], note


def _event_meanings(levels: list[str]) -> Sequence[bool] | None:
    for censored, event in (("0", "1"), ("1", "2")):
        if set(levels) <= {censored, event}:
            return [level == event for level in levels]
    words = [re.sub(r"^[01]:", "", level) for level in levels]  # as in 1:DECEASED
    if set(words) <= _EVENTS | _CENSORED and (len(words) <= 2 or len(_EVENTS & {*words}) == 1):
        return [word in _EVENTS for word in words]
    if len(words) == 2 and len(_EVENTS & {*words}) == 1:
        return [word in _EVENTS for word in words]
    if len(words) == 2 and len(_CENSORED & {*words}) == 1:
        return [word not in _CENSORED for word in words]
    return None


def _folded(text: str) -> str:
    """Letter case counts only in genotypes, such as AA and Aa."""
    text = " ".join(unicodedata.normalize("NFKC", text).split())
    if _GENOTYPE.fullmatch(text):
        return text
    return re.sub(r"^(-?\d+)\.0+$|(?<=\w\w)\.$", r"\1", text.casefold())

"""Sample labels as dates, in the spellings of statistical offices, packages and spreadsheets."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from dspur.kernels.blocks import Array

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = re.compile(rf"({'|'.join(_MONTHS)})(?:r?uary|ch|il|[ety]|ust|(?:t?em|o)?ber)?")
_FILLER = re.compile(  # a weekday, the end of 1st, and the M of 1995M02
    r"^(mon|tues?|wed(nes)?|thu(rs)?|fri|sat(ur)?|sun)(day)?,? |(?<=\d)(st|nd|rd|th)(?=[ ,])"
    r"|(?<=\d{4})-?m(?=\d)"
)
_QUARTER = re.compile(r"q ?([1-4])(?!\d)|(?<!\d)([1-4])q(?=\d)")
_COMPACT = re.compile(r"^(\d{4})(\d\d)(\d\d)?$")
_CLOCK = re.compile(
    r"[ t](\d\d?):(\d\d)(?::(\d\d(?:\.\d+)?))? ?([ap]m)? ?(?:z|utc|gmt|([+-]\d\d):?(\d\d)?)?$"
)
# The orders that each shape of label can have: Y is four digits, n one or two, and b a month.
_FORMATS = {
    "Y": ["%Y"],
    "Y n": ["%Y %m"],
    "n Y": ["%m %Y"],
    "Y b": ["%Y %b"],
    "b Y": ["%b %Y"],
    "b n": ["%b %y"],
    "Y w n": ["%G w %V %u"],
    "Y n n": ["%Y %m %d"],
    "n n Y": ["%m %d %Y", "%d %m %Y"],
    "n n n": ["%m %d %y", "%d %m %y", "%y %m %d"],
    "Y b n": ["%Y %b %d"],
    "n b Y": ["%d %b %Y"],
    "b n Y": ["%b %d %Y"],
    "n b n": ["%d %b %y"],
    "b n n": ["%b %d %y"],
}
YEARS = 1700, 2200  # outside them, four digits are an ID


def dates(labels: pd.Index) -> list[pd.Index]:
    """Each way to read all the labels as dates, such as month first and day first."""
    found: list[pd.Index] = []
    for reading in _readings(labels):
        whole = not reading.hasnans and reading.nunique() == labels.nunique()
        if whole and not any(reading.equals(other) for other in found):
            found.append(reading)
    return found


def strays(labels: pd.Index) -> pd.Index:
    """The labels that are not dates spelt like the middle one, if that is a date."""
    absent = [reading.isna() for reading in _readings(labels)]
    return labels[min(absent, key=np.sum)] if absent and not np.all(absent) else labels[:0]


def _readings(labels: pd.Index) -> Iterator[pd.Index]:
    if not len(labels):
        return
    middle = _parts(str(labels[len(labels) // 2]))[0]
    shape = re.sub(r"\b\d\d?\b", "n", re.sub(r"\b\d{4}\b", "Y", _MONTH.sub("b", middle)))
    if shape not in _FORMATS:  # which spares a cohort's IDs
        return
    days, clocks, zones = map(pd.Index, zip(*(_parts(str(x)) for x in labels), strict=True))
    for spelling in _FORMATS[shape]:
        read = pd.to_datetime(days + " 1" * ("%u" in spelling), format=spelling, errors="coerce")
        read = read.where((read.year >= YEARS[0]) & (read.year <= YEARS[1]))
        if "%y" in spelling and not read.hasnans:
            read = _shifted(read, -1200 * (read.year > _last_year(read.year.to_numpy())))
        if shape in ("Y n", "n Y") and set(read.month) == {1, 2, 3, 4}:  # quarters, as in 1995:1
            read = _shifted(read, 2 * (read.month - 1))
        yield (read := read + pd.to_timedelta(clocks, "s"))
        if zones.any():
            yield read - pd.to_timedelta(zones, "s")


def _parts(label: str) -> tuple[str, float, int]:
    """The day as plain words, and in seconds the time of day and its zone's offset."""
    label, seconds, zone = label.casefold(), 0.0, 0
    if clock := _CLOCK.search(label):
        hour, minute, second, half, ahead, more = clock.groups("")
        hours = int(hour) % 12 + 12 * (half == "pm") if half else int(hour)
        label, seconds = (
            label[: clock.start()],
            3600 * hours + 60 * int(minute) + float(second or 0),
        )
        zone = 3600 * int(ahead) + 60 * int(ahead[0] + (more or "0")) if ahead else 0
    label = _QUARTER.sub(lambda q: _MONTHS[3 * int(q[1] or q[2]) - 3], _FILLER.sub(" ", label))
    words = re.findall(r"\d+|[^\W\d_]+", _COMPACT.sub(r"\1 \2 \3", label))
    words = [month[1] if (month := _MONTH.fullmatch(word)) else word for word in words]
    return " ".join(words), seconds, zone


def _last_year(years: Array) -> int:
    """Two-digit years wrap round a century, so the series ends at their widest gap."""
    distinct = np.unique(years)
    return int(distinct[np.diff(distinct, append=distinct[0] + 100).argmax()])


def _shifted(read: pd.Index, months: Array) -> pd.Index:
    first = read.to_numpy().astype("datetime64[M]")
    return pd.DatetimeIndex(first + np.asarray(months, np.int64) + (read.to_numpy() - first))

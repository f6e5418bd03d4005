"""Designs in text, either way round: CSV and its kin, GCT, and PLINK's .raw and .traw."""

import itertools
import operator
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd

from dspur.data import grid
from dspur.data.cells import CellError, is_number, is_text, numbers, without_unit
from dspur.data.design import Design
from dspur.data.features import Features, variants
from dspur.data.files import File
from dspur.data.raw import Spool
from dspur.errors import InputError, listed
from dspur.kernels.blocks import Array

_SAMPLE_WORDS = (
    "iid|sample|subject|individual|participant|patient|person|animal|mouse|cell|barcode|eid|time"
)
_DATE_WORDS = ("sasdate", "observationdate", "date", "month", "quarter", "year", "period")
SAMPLE_NAME = re.compile(rf"({_SAMPLE_WORDS}|{'|'.join(_DATE_WORDS)})s?(id|name|no|number)?")
NEUTRAL_NAME = re.compile(r"|id|ids|name|index|row|rowname|rownames|unnamed0|indexlevel0")
_ID_NAME = re.compile(r"[a-z]I[Dd]$|[_. ](id|ID|Id)$")
_PLAIN_ID_NAME = re.compile(r"id|iid|eid|unnamed0|(sample|subject|participant|patient|person)(id)?")
_FEATURE_NAME = re.compile(
    r"(gene|feature|probe|probeset|snp|variant|marker|transcript|protein|cpg|rs|otu|metabolite"
    r"|(hugo|ensembl|entrez)(gene)?)s?(id|name|symbol)?|idref|symbol"
)
_ANNOTATION = re.compile(r"description|chr|chrom|chromosome|start|end|strand|length|pos|position")
_FRACTION = re.compile(r"-?\d*[.,]\d+(e.*)?")
_PEDIGREE = ["fid", "iid", "pat", "mat", "sex", "phenotype"]
_TRAW = ["chr", "snp", "cm", "pos", "counted", "alt"]
_CELLS = 2**20


def word(name: object) -> str:
    """A column name without its case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", str(name).casefold())


def names_ids(name: object) -> bool:
    """Whether a column is named as IDs are: sample, id, PatID or study_id, but not lipid."""
    return bool(_ID_NAME.search(str(name)) or _PLAIN_ID_NAME.fullmatch(word(name)))


@dataclass(frozen=True)
class Hints:
    """What the caller knows about a table's layout."""

    features_in: str | None = None  # "rows" or "columns"
    id_column: str | None = None
    samples: frozenset[str] = frozenset()  # labels that the samples may have

    def transposed(
        self, file: File, corner: str, down: Sequence[str], across: Sequence[str]
    ) -> bool:
        """Whether features are in rows, given the labels down the side and across the top."""
        if self.features_in:
            return self.features_in == "rows"
        side, top = (len(self.samples.intersection(labels)) for labels in (down, across))
        if min(side, top) * 2 < max(side, top):
            return top > side
        if _FEATURE_NAME.fullmatch(word(corner)):
            return True
        if not side or SAMPLE_NAME.fullmatch(word(corner)):
            return False
        if (side == len(down)) != (top == len(across)):
            return top == len(across)
        raise InputError(
            f"{file}: the sample IDs match both its rows and its columns. "
            "Say where the features are with --features-in rows or --features-in columns."
        )


def read_text(file: File, hints: Hints) -> Design:
    rows = _gct_rows(file) if file.suffix == ".gct" else grid.rows(file)
    first = next(rows)
    head = list(itertools.islice(rows, max(2, min(1000, _CELLS // len(first[1])))))
    if not head:
        raise InputError(f"{file} has a header and no rows.")
    header, headless = [cell.strip() for cell in first[1]], _is_data(first[1], head[0][1])
    if headless:
        head.insert(0, first)
        header = [""] * len(header)
    body = [row for _, row in head]
    lead = _label_columns([word(name) for name in header[:12]], body, hints)
    # Columns of text, and the one named as the IDs, move to the left with the labels.
    aside = _other_labels(header, body, lead, hints)
    if aside:
        order = [*range(lead), *aside, *np.setdiff1d(range(lead, len(header)), aside)]
        header, pick = [header[i] for i in order], operator.itemgetter(*order)
        rows = ((line, list(pick(row))) for line, row in rows)
        head, lead = [(line, list(pick(row))) for line, row in head], lead + len(aside)
    words = [word(name) for name in header[: max(lead, 12)]]
    keys = [i for i in range(lead) if SAMPLE_NAME.fullmatch(words[i])]
    if not keys and lead == len(aside):
        keys = [i for i in range(lead) if names_ids(header[i])]
    key = keys[0] if keys else 0
    if hints.id_column and word(hints.id_column) in words[:lead]:
        key = words.index(word(hints.id_column))
    if lead == len(header):
        raise InputError(f"{file} has no columns of numbers, only {', '.join(header[:6])}.")

    labels: list[list[str]] = []
    spool = Spool(_stripes(file, itertools.chain(head, rows), header, lead, labels))
    side = pd.DataFrame(labels, columns=range(lead), dtype=object)
    across = header[lead:]
    if words[:6] == _PEDIGREE:
        ids = side[[0, 1]].set_axis(["FID", "IID"], axis=1)
        traits = side[[4, 5]].set_axis(["SEX", "PHENOTYPE"], axis=1)
        return Design(spool.source(file, False), Features.of(across), ids, str(file), True, traits)
    if words[:6] == _TRAW:
        table = variants(side[1], side[0], side[3].astype(np.int64), side[4], side[5])
        pairs = pd.DataFrame([name.split("_", 1) for name in across], columns=["FID", "IID"])
        features = Features.of(table["feature"], table.iloc[:, 1:])
        return Design(spool.source(file, True), features, pairs, str(file), True)

    down = side[key].tolist() if lead else []
    transposed = file.suffix == ".gct" or hints.transposed(file, header[key], down, across)
    samples, names = (down, [] if headless else across)
    if transposed:
        samples, names = names, samples
    source = spool.source(file, transposed)
    sample_ids = pd.DataFrame({"ID" if transposed else header[key] or "ID": samples})
    if words[:2] == ["fid", "iid"]:
        sample_ids = side[[0, 1]].set_axis(["FID", "IID"], axis=1)
    features = Features.of(names) if names else Features(source.shape[1])
    design = Design(source, features, sample_ids if samples else None, str(file))
    texts = [i for i in range(lead - len(aside), lead) if i != key]
    if texts and not transposed:
        design.phenotypes = side[texts].set_axis([header[i] for i in texts], axis=1)
        design.notes = (
            f"The columns {listed(design.phenotypes)} of {file} are text, so not features.",
        )
    return design


def _gct_rows(file: File) -> Iterator[grid.Row]:
    """A GCT's table, without the rows and columns that describe the others."""
    rows = (row for row in grid.cells(file, "\t,;") if any(row[1]))
    _, counts = next(rows, (0, []))
    if not 2 <= len(sizes := [int(cell) for cell in counts if cell.strip().isdigit()]) <= 4:
        raise InputError(f"{file} is not a GCT file: its second line must give its size.")
    features, samples, described, notes = (*sizes, 1, 0)[:4]
    seen = -1 - notes
    for seen, (line, row) in enumerate(rows, -notes):
        if len(row) < 1 + described + samples or any(row[1 + described + samples :]):
            raise InputError(f"{file}, line {line}: it does not have the {samples} samples stated.")
        if seen == -notes or seen > 0:
            yield line, [row[0], *row[1 + described : 1 + described + samples]]
    if seen != features:
        raise InputError(f"{file} is truncated or altered: {seen} features, not {features}.")


def _is_data(first: list[str], second: list[str]) -> bool:
    """Whether the first row is numbers. Numbers that never repeat, after a word, name columns."""
    cells = first[1:50] or first
    if not all(is_number(cell) for cell in cells) or not first[0].strip():
        return False
    if is_number(first[0]):
        return [cell.strip() for cell in first[:50]] != [str(i) for i in range(len(first[:50]))]
    corner = word(first[0])
    named = any(p.fullmatch(corner) for p in (SAMPLE_NAME, NEUTRAL_NAME, _FEATURE_NAME))
    alike = re.sub(r"\d+", "0", first[0]) == re.sub(r"\d+", "0", second[0])
    return not named and (alike or len(set(cells)) < len(cells))


def _label_columns(words: list[str], head: list[list[str]], hints: Hints) -> int:
    """How many columns at the left hold labels, not values."""
    if words[:6] in (_PEDIGREE, _TRAW):
        return 6

    def counts(column: int) -> bool:
        cells = [row[column].strip() for row in head]
        return all(cell.isdigit() for cell in cells) and len(set(cells)) == len(cells) > 3

    lead = 0
    for lead, name in enumerate([*words, "end"]):
        if lead == len(words):
            break
        named = name in (word(hints.id_column or "iid"), "fid")
        if lead == 0:
            cells = [row[0].strip() for row in head]
            known = any(p.fullmatch(name) for p in (SAMPLE_NAME, NEUTRAL_NAME, _FEATURE_NAME))
            measured = any(map(_FRACTION.fullmatch, cells))
            text = sum(not is_number(cell) for cell in cells[:9]) * 2 > len(cells[:9])
            serial = counts(0) and (hints.samples.issuperset(cells) or not counts(len(words) - 1))
            measured &= name not in _DATE_WORDS  # as in 1995.02
            label = named or text or serial or (known and any(words) and not measured)
        else:
            about = _FEATURE_NAME.fullmatch(words[0]) or words[0] in ("name", "id", "chr")
            label = named or bool(about and (_ANNOTATION.fullmatch(name) or name == "name"))
            label |= bool(
                NEUTRAL_NAME.fullmatch(words[0]) and lead == 1 and SAMPLE_NAME.fullmatch(name)
            ) and len({row[1] for row in head}) == len(head)
            label |= bool(_FEATURE_NAME.fullmatch(name)) and (
                not is_number(head[0][lead]) or bool(about and name.startswith("entrez"))
            )
        if not label:
            break
    return lead


def _other_labels(header: list[str], head: list[list[str]], lead: int, hints: Hints) -> list[int]:
    """The few columns beyond the first `lead` that hold no values."""
    named = []
    if hints.id_column:
        named = [i for i in range(lead, len(header)) if word(header[i]) == word(hints.id_column)]
    elif not lead:
        named = [i for i in range(len(header)) if names_ids(header[i])]
        named = [i for i in named if len({row[i] for row in head}) == len(head)]
        named = [i for i in named if not any(_FRACTION.fullmatch(row[i].strip()) for row in head)]
    suspects = (
        {
            i
            for row in head[:20]
            for i in range(lead, len(row))
            if row[i].strip()[:1].isalpha() or row[i].count("-") == 2 or row[i].count("/") == 2
        }
        if len(header) < 2**15
        else set()
    )
    texts = [i for i in suspects if is_text([row[i] for row in head])]
    return sorted({*named[:1], *texts}) if 2 * len(texts) < len(header) else []


def _stripes(
    file: File, rows: Iterator[grid.Row], header: list[str], lead: int, labels: list[list[str]]
) -> Iterator[Array]:
    """The values, some rows at a time. The label cells go to `labels`."""
    breadth = len(header) - lead
    while stripe := list(itertools.islice(rows, max(1, _CELLS // breadth))):
        cells: list[str] = []
        for _, row in stripe:
            labels.append([cell.strip() for cell in row[:lead]])
            cells += row[lead:]
        try:
            values = _values(cells, breadth)
            if np.isinf(values).any():
                raise CellError(int(np.isinf(values).argmax()), "the value is infinite", 1)
        except CellError as error:
            row_number, column = divmod(error.index, breadth)
            name = header[lead + column] or lead + column + 1
            raise InputError(
                f"{file}, line {stripe[row_number][0]}, column {name!r}: {error}."
            ) from None
        yield values.reshape(-1, breadth)


def _values(cells: list[str], breadth: int) -> Array:
    try:
        return numbers(cells)
    except CellError:
        for column in range(breadth):
            with suppress(CellError):  # the next attempt names the cell
                cells[column::breadth] = without_unit(cells[column::breadth])
    return numbers(cells)

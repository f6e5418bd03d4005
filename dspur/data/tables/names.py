"""What a column's name suggests. No name is needed for a join, and none overrules a match."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_SAMPLE = "[ife]?id|sample|subject|individual|participant|patient|person|animal|mouse|cell|barcode"
_FEATURE = (
    "gene|feature|probe|probeset|snp|variant|marker|transcript|protein|cpg|rs|otu|metabolite"
    "|(hugo|ensembl|entrez)(.?gene)?"
)

# Each is matched against the whole name.
COUNTER = re.compile(r"|index|level_0|Unnamed: \d+(\.\d+)?|__index_level_\d+__|\.\.\.\d+")
ID = re.compile(rf"(?i:#?({_SAMPLE})[_. -]?(id|name|no|number)?)|.*([a-z]I[Dd]|[_. ](?i:id))")
DATE = re.compile(r"(?i:(.*[_. ]|sas)?date|month|quarter|year|period)")
TIME = re.compile(rf"{DATE.pattern}|(?i:t|time|timepoint|day|week|wave|visit|[fc]year)")
FEATURE = re.compile(rf"(?i:#?({_FEATURE})s?[_. ]?(ids?|names?|symbol)?|id_ref|symbol)")
CHROMOSOME = re.compile(r"(?i:#?(chr|chrom|chromosome))")
ANNOTATION = re.compile(
    rf"{CHROMOSOME.pattern}|{FEATURE.pattern}|(?i:start|end|length|pos|position)"
)
MADE_UP = re.compile(r"(column)?\d+")  # for a table with no header
LABEL = re.compile(f"{COUNTER.pattern}|{ID.pattern}|{DATE.pattern}")


def word(name: object) -> str:
    """A name without its case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", str(name).casefold())


def shape(label: str) -> str:
    """What labels such as P1 and P20 have in common."""
    return re.sub(r"\d+", "0", label)


def matching(pattern: re.Pattern[str], names: list[str]) -> list[int]:
    """The positions of the names that match. There may be a million."""
    if len(names) < 1000:
        return [i for i, name in enumerate(names) if pattern.fullmatch(name)]
    found = pc.match_substring_regex(pa.array(names, pa.string()), f"^({pattern.pattern})$")
    return list(np.flatnonzero(found).tolist())

"""One random study, written to every container, is read the same from each, or is refused."""

import itertools
from dataclasses import dataclass

import anndata
import numpy as np
import pandas as pd
import pytest

import dspur
from dspur import InputError
from dspur.study.inputs import read_inputs

NAMES = ["sample", "accession", "line", "IID", "Taxa", "tube no", "eid"]


@dataclass
class Sheet:
    """A table as its owner has it: a frame with the IDs in one column, and how it is saved."""

    frame: pd.DataFrame
    key: str
    counter: str  # "none", "R" for 1, 2, …, or "pandas" for the frame's own row numbers
    turned: bool
    header: bool = True

    def shaped(self):
        if self.turned:
            return self.frame.set_index(self.key).T.rename_axis(index="name", columns=None)
        if self.counter == "pandas":
            return self.frame
        return self.frame.set_axis(np.arange(len(self.frame)) + (self.counter == "R"))

    def saving(self):
        return {"index": self.turned or self.counter != "none"}


def text(suffix, **options):
    def write(sheet, path):
        path = path.with_suffix(suffix)
        sheet.shaped().to_csv(path, header=sheet.header, **sheet.saving(), **options)
        return path

    return write


def workbook(sheet, path):
    sheet.shaped().to_excel(path.with_suffix(".xlsx"), header=sheet.header, **sheet.saving())
    return path.with_suffix(".xlsx")


def parquet(sheet, path):
    sheet.shaped().rename(columns=str).to_parquet(path.with_suffix(".parquet"))
    return path.with_suffix(".parquet")


def reread(sheet, path):
    return pd.read_csv(text(".csv")(sheet, path), header=0 if sheet.header else None)


def series(sheet, path):
    column = sheet.frame.set_index(sheet.key)["y"]
    # Small numbers with no name could as well be the design's row numbers, and are then refused.
    return column if 1 in column.index or 2 in column.index else column.rename_axis(None)


def annotated(sheet, path):
    values = sheet.frame.drop(columns=sheet.key).astype(float)
    rows = pd.DataFrame({sheet.key: sheet.frame[sheet.key].to_numpy()}).rename(str)
    return anndata.AnnData(values.to_numpy(), rows, pd.DataFrame(index=values.columns))


def store(sheet, path):
    way = "rows" if sheet.turned else None
    return dspur.convert(text(".csv")(sheet, path), path.with_suffix(".zarr"), features_in=way)


EITHER = [
    text(".csv"),
    text(".tsv.gz", sep="\t"),
    text(".txt", sep=";", decimal=","),
    workbook,
    parquet,
    reread,
    lambda sheet, path: sheet.shaped(),
    lambda sheet, path: sheet.shaped() if sheet.turned else sheet.frame.set_index(sheet.key),
]


def random_study(rng):
    n, p = 40, 12
    ids = [
        np.array([f"P{i}" for i in range(n)]),
        1 + np.arange(n),
        1000 + rng.choice(9000, n, replace=False),
        np.array([f"{rng.choice(['ann', 'bo', 'cy'])}-{i:x}" for i in range(n)]),
    ][rng.integers(4)]
    values = [
        rng.standard_normal((n, p)).round(3),
        rng.binomial(2, 0.4, (n, p)),
        rng.poisson(rng.choice([3, 5000, 900_000], p), (n, p)),
    ][rng.integers(3)]
    X = pd.DataFrame(values, columns=[f"g{j}" for j in range(p)])
    y = pd.DataFrame({"y": rng.standard_normal(n).round(3), "age": rng.integers(20, 70, n)})
    y.loc[rng.random(n) < 0.05, "y"] = np.nan

    def sheet(frame):
        frame = frame.copy()
        key = str(rng.choice(NAMES))
        frame.insert(rng.choice([0, 0, 1, frame.shape[1]]), key, ids)
        frame = frame.sample(frac=rng.choice([1, 1, 0.9]), random_state=rng)
        frame = frame.sort_index() if rng.random() < 0.3 else frame
        return Sheet(frame, key, rng.choice(["none", "R", "pandas"]), rng.random() < 0.25)

    return sheet(X), sheet(y)


def pairs(inputs, response):
    """Each sample that is used: its features, then its response."""
    y = inputs.responses[response].values
    table = np.column_stack([inputs.design.source.read(0, inputs.design.shape[1]), y])
    return sorted(map(tuple, table[~np.isnan(y)].tolist()))


def truth(design, response):
    X, y = (sheet.frame.set_index(sheet.key) for sheet in (design, response))
    both = X.join(y["y"], how="inner").dropna()
    return sorted(map(tuple, both.astype(float).to_numpy().tolist()))


@pytest.mark.parametrize("seed", range(16))
def test_every_container_gives_the_same_pairs(tmp_path, seed):
    rng = np.random.default_rng(seed)
    design, response = random_study(rng)
    writers = zip(
        [*EITHER, annotated, store], rng.permutation([*EITHER, series, series]), strict=True
    )
    for turn, (write_design, write_response) in enumerate(writers):
        X = write_design(design, tmp_path / f"x{turn}")
        y = write_response(response, tmp_path / f"y{turn}")
        inputs = read_inputs(X, y, needs_response=True, column="y")
        assert list(inputs.design.features) == [f"g{j}" for j in range(12)], turn
        assert pairs(inputs, "y") == truth(design, response), turn


@pytest.mark.parametrize("seed", range(6))
def test_a_response_needs_no_header(tmp_path, seed):
    design, response = random_study(np.random.default_rng(seed))
    response = Sheet(response.frame[[response.key, "y"]], response.key, "none", False, header=False)
    for turn, write in enumerate([*EITHER[:4], reread]):
        y = write(response, tmp_path / f"y{turn}")
        inputs = read_inputs(design.shaped(), y, needs_response=True)
        (name,) = inputs.responses
        assert pairs(inputs, name) == truth(design, response), turn


@pytest.mark.parametrize("seed", range(4))
def test_two_keys_that_disagree_are_refused_until_one_is_named(tmp_path, seed):
    rng = np.random.default_rng(seed)
    design, response = random_study(rng)
    design.turned = response.turned = False
    response.frame["other"] = rng.permutation(response.frame[response.key])
    for turn, write in zip(itertools.count(), EITHER):
        X, y = write(design, tmp_path / f"x{turn}"), write(response, tmp_path / f"y{turn}")
        with pytest.raises(InputError, match=r"two ways that disagree.*other"):
            read_inputs(X, y, needs_response=True, column="y")
        inputs = read_inputs(X, y, needs_response=True, column="y", id_column=response.key)
        assert pairs(inputs, "y") == truth(design, response), turn

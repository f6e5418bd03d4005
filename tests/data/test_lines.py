"""Labels that are picked out of a long .bim are those of a full reading."""

import numpy as np
import pandas as pd
import pytest
from helpers import write_bed

import dspur
from dspur.data import lines
from dspur.data.files import File
from dspur.data.formats import plink
from dspur.kernels.blocks import unpack


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r", "\n\n \t\n"])
def test_picked_rows_and_names(rng, tmp_path, monkeypatch, ending):
    monkeypatch.setattr(lines, "_PIECE", 100)
    beds = [write_bed(tmp_path / f"{k}.bed", rng.integers(3, size=(8, 200))) for k in range(2)]
    for k, bed in enumerate(beds):
        names = ["." if j == 7 else f"Größe{k}_{j}_" for j in range(200)]
        rows = [f"{' ' * (j % 2)}{k + 1} {name} 0 {j + 1} A G" for j, name in enumerate(names)]
        bed.with_suffix(".bim").write_text(ending.join(rows), "utf-8-sig", newline="")
    labels = dspur.open(beds).labels
    whole = pd.concat(labels.chunks())
    assert list(whole.index) == list(range(400))
    for positions in ([399, 3, 200, 3, 7, 199], [250], []):
        positions = np.array(positions, np.int64)
        pd.testing.assert_frame_equal(labels.take(positions), whole.loc[positions])
    assert list(labels.find(["GRÖSSE1_150_", "Größe0_0_"])) == [350, 0]
    assert list(labels.find(["2:8:G:A"])) == [207]
    assert labels.matching(["absent"]).empty


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r", "\n\n \t\n"])
def test_lines_are_found_by_their_places(tmp_path, monkeypatch, ending):
    monkeypatch.setattr(lines, "_PIECE", 333)
    rows = [f"Größe {j}" for j in range(2000)]
    (tmp_path / "x").write_text(ending.join(["#head", *rows]), "utf-8-sig", newline="")
    index = lines.LineIndex(File.at(tmp_path / "x"), skip=1)
    for piece in lines.pieces(index.file, index.skip):
        index.add(piece)
    for wanted in ([0, 1, 31, 32, 33, 700, 1984, 1999], range(0, 2000, 7)):
        assert [line.decode() for line in index.take(np.array(wanted))] == [rows[j] for j in wanted]


def test_scattered_variants_are_read_piecemeal(rng, tmp_path, monkeypatch):
    monkeypatch.setattr(plink, "_SEEK_BYTES", 10)
    counts, columns = rng.integers(3, size=(9, 200)), np.array([0, 2, 50, 51, 120, 199])
    source = dspur.open(write_bed(tmp_path / "x.bed", counts)).source
    np.testing.assert_array_equal(unpack(source.take(columns)), counts[:, columns])

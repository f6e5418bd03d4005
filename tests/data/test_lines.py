"""Labels that are picked out of a long .bim are those of a full reading."""

import numpy as np
import pandas as pd
import pytest
from helpers import write_bed

import dspur
from dspur.data import lines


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

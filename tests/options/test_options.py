import inspect
import subprocess
import sys
from pathlib import Path

import pytest

import dspur
from dspur import InputError

PROGRAM = """
import numpy as np
import dspur

X, y = np.ones((9, 9)), np.ones(9)
result = dspur.discovery_test(X, y, n_resamples=99, rng=1)
reveal_type(result.verdict)
print(result.supported, dspur.open(X).shape)
dspur.association_scan(X, y, n_resample=99)
dspur.max_correlation(X, y, alpha=0.1)
dspur.association_scan(X, y, alpha="small")
print(result.verdikt)
dspur.discovery(X, y)
"""


@pytest.mark.slow
def test_a_type_checker_knows_the_keywords_and_the_results(tmp_path):
    pytest.importorskip("mypy")
    root = Path(__file__).parents[2]
    (tmp_path / "program.py").write_text(PROGRAM)
    command = [sys.executable, "-m", "mypy", "--follow-imports=silent", tmp_path / "program.py"]
    lines = subprocess.run(command, cwd=root, capture_output=True, text=True).stdout.splitlines()
    wrong = {int(line.split(":")[1]) for line in lines if ": error:" in line}
    assert wrong == {9, 10, 11, 12, 13}
    assert any(":7: note" in line and line.endswith('str"') for line in lines)


def test_a_function_takes_only_the_options_that_it_uses(study):
    assert "alpha" in inspect.signature(dspur.association_scan).parameters
    assert "alpha" not in inspect.signature(dspur.max_correlation).parameters
    with pytest.raises(TypeError, match="takes no 'alpha'"):
        dspur.max_correlation(*study, alpha=0.1)
    with pytest.raises(TypeError, match="Did you mean rng="):
        dspur.discovery_test(*study, seed=1)


def test_a_message_names_the_keyword_in_python_and_the_flag_in_a_command(study, cli):
    X, y = study
    X.assign(y=y).to_csv("all.csv")
    assert "--max-size 70 is too large" in cli(
        "check", "all.csv", "--column", "y", "--max-size", 70, code=2
    )
    assert "--resamples must be" in cli(
        "scan", "all.csv", "--column", "y", "--resamples", 0, code=2
    )
    with pytest.raises(InputError, match="max_size=70 is too large"):
        dspur.discovery_test(X, y, max_size=70)

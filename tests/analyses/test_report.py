"""Plots and the HTML page."""

import os
import re
import shutil
import subprocess

import matplotlib
import numpy as np
import pytest

import dspur
from dspur import InputError

matplotlib.use("Agg")
HOSTILE = "<img src=x onerror=\"document.title='run'\"><script>document.title='run'</script>$\\x{$"
MAKERS = [
    "max_correlation",
    "null_distribution",
    "discovery_test",
    "association_scan",
    "exogeneity_test",
    "chance_path",
]


@pytest.mark.parametrize("signal", [0, 1])
@pytest.mark.parametrize("name", [*MAKERS, "diagnose"])
def test_every_result_draws_and_reports(study, rng, name, signal):
    X, y = study
    arguments = [X] if name == "diagnose" else [X, signal * y + rng.standard_normal(60)]
    options = {} if name == "max_correlation" else {"rng": 1, "n_resamples": 99}
    result = getattr(dspur, name)(*arguments, **options)
    for kind in result.plots():
        ax = result.plot(kind)
        assert ax.get_xlabel() and ax.has_data()
        matplotlib.pyplot.close(ax.figure)
    page = result.to_html()
    assert (
        page.index(str(result).split("\n")[0][:20].replace("'", "&#x27;"))
        < page.index("<img")
        < page.index("Methods")
    )
    assert not re.search(r"(src|href)=\"(?!data:)", page) and "dspur " + dspur.__version__ in page
    assert "<h4>" in result._repr_html_()
    with pytest.raises(InputError, match="has the plots"):
        result.plot("pie")


def test_plots_show_the_results_numbers(study):
    result = dspur.discovery_test(*study, rng=1)
    lines = {line.get_label(): line.get_ydata() for line in result.plot().lines}
    np.testing.assert_array_equal(
        [lines["your data"], lines["to beat"]], [result.path, result.thresholds]
    )
    scan = dspur.association_scan(*study, rng=1)
    lines = {
        line.get_label(): line.get_ydata() for line in scan.plot("qq").lines + scan.plot().lines
    }
    np.testing.assert_allclose(lines["your data"], -np.log10(scan.hits["pvalue"]))
    assert lines["the study's threshold"][0] == pytest.approx(-np.log10(scan.threshold_pvalue))


def test_names_stay_text_in_a_browser(study, cli, tmp_path):
    X, y = study
    dspur.association_scan(
        X.rename(columns={"g3": HOSTILE}), {HOSTILE: y, "b": -y}, store="run", rng=1
    )
    cli("report", "run", "--html", "report.html", "--plot", "plots.png")
    assert (tmp_path / "plots.png").stat().st_size > 5000 and "<script" not in (
        tmp_path / "report.html"
    ).read_text("utf-8")
    if not (browser := shutil.which("chromium")):
        pytest.skip("needs Chromium")
    flags = [
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        "--dump-dom",
    ]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [
        browser,
        *flags,
        f"--user-data-dir={tmp_path / 'profile'}",
        (tmp_path / "report.html").as_uri(),
    ]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=120).stdout
    assert (
        "<title>dspur report</title>" in dom
        and "<td>&lt;img src=x" in dom
        and dom.count("<img") == 3  # the study, and each response
    )


def test_the_other_commands(study, cli):
    X, y = study
    X.assign(y=y).to_csv("X.csv")
    assert cli("exogeneity", "X.csv", "--column", "y", "--seed", 1, "--json")["selected"] == [
        "g3",
        "g7",
    ]
    assert "Stop the SCAD" in cli("path", "X.csv", "--column", "y", "--penalty", "scad")
    assert cli("check", "X.csv", "--column", "y", "--select", "lasso", "--seed", 1, "--json")[
        "supported"
    ] == ["g3", "g7"]
    assert "phi_min" in cli("diagnose", "X.csv", "--size", 2)
    planned = cli(
        "null",
        "--n",
        100,
        "--p",
        "1e6",
        "--max-size",
        2,
        "--seed",
        1,
        "--json",
        "--plot",
        "null.svg",
    )
    assert planned["thresholds"][0] == pytest.approx(0.512, abs=0.006)
    assert "Give a DESIGN" in cli("null", "--n", 100, code=2)

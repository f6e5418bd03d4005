"""Every snippet of the manual runs and prints what the manual shows, and so does every example."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import dspur
from dspur.cli import main
from dspur.options.keywords import OPTIONS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
pytestmark = pytest.mark.slow


def python(folder, *arguments):
    done = subprocess.run([sys.executable, *arguments], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    python(folder, ROOT / "examples/sample_files.py")
    return folder


def shell(code, request):
    scripts = Path(sys.executable).parent
    names = {"DSPUR": str(ROOT), "PATH": f"{scripts}{os.pathsep}{os.environ['PATH']}"}
    if "$ADDRESS" in code:
        names["ADDRESS"] = request.getfixturevalue("client").scheduler.address
    done = subprocess.run(
        ["bash", "-ec", code], env=os.environ | names, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize(
    "page", [page for page in PAGES if "```" in page.read_text()], ids=lambda page: page.name
)
def test_snippets(page, files, tmp_path, monkeypatch, capsys, request):
    monkeypatch.chdir(shutil.copytree(files, tmp_path / "files"))
    monkeypatch.setenv("MPLBACKEND", "agg")
    names, printed = {}, ""
    for language, code in FENCE.findall(page.read_text()):
        if language == "text":
            for stretch in code.split("…\n"):
                assert stretch in printed
        elif language == "python":
            exec(code, names)
            printed = capsys.readouterr().out
        elif "-m venv" not in code:  # .ci/run runs the README's two install commands
            assert language == "sh"
            printed = shell(code, request)


def test_links_lead_somewhere():
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / (path or page.name)
            assert target.exists(), (page.name, path)
            if anchor:
                titles = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", t).replace(" ", "-") for t in titles]


def test_the_reference_is_complete():
    text = (ROOT / "docs/reference.md").read_text()
    for name in [*dir(dspur), *main.commands, *OPTIONS]:
        assert re.search(rf"[`.]{name}[`( ]", text), name


@pytest.mark.parametrize(
    ("command", "shown"),
    [
        ("gene_signature.py", r"tumour size.*Verdict: beats chance.*shoe size.*Verdict: chance"),
        ("genome_scan.py 5000", r"Verdict: beats chance.*\s1234\s"),
        ("economic_series.py", r"exogeneity: not rejected.*exogeneity: rejected"),
        ("cluster_job.py", r"Verdict: beats chance.*one at a time: 7\."),
        ("talk_figure.py maximum 20", r"p = 5,000, s = 10; studentised 0\.[0-3]"),
        ("talk_figure.py residuals 20", r"LLA residuals; limit 0\.[0-3]"),
    ],
)
def test_examples(command, shown, tmp_path):
    script, *arguments = command.split()
    assert re.search(shown, python(tmp_path, ROOT / "examples" / script, *arguments), re.DOTALL)


def test_the_cluster_example_on_a_remote_scheduler(client, tmp_path):
    printed = python(tmp_path, ROOT / "examples/cluster_job.py", client.scheduler.address)
    assert "Supported one at a time: 7." in printed

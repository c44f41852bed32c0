"""The manual's Python blocks run, in order and in one namespace for each page, and its links lead somewhere."""

import doctest
import gzip
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import typer

import tensorsdp as ts
from tensorsdp.cli.app import app
from tests.cli.conftest import call

ROOT = Path(__file__).parents[1]
README = ROOT / "README.md"
PAGES = [README, *sorted(ROOT.glob("docs/*.md"))]
RECIPES = ROOT / "docs/recipes.md"
DOWNLOADS = {
    "hepar2.bif.gz": "networks/bnlearn/hepar2.bif.gz",
    "oil.net": "networks/wild/net/hugin_oil.net",
    "support2.csv": "data/tables/support.csv.gz",
    "phq9.csv": "data/tables/phq9.csv.gz",
    "AirQualityUCI.csv": "data/logs/air.csv.gz",
    "datatraining.txt": "data/logs/occupancy-datatraining.txt.gz",
    "datatest2.txt": "data/logs/occupancy-datatest2.txt.gz",
}
"""The public files that a page asks its reader to fetch."""
OUTPUTS = {"tutorial.md": "results.csv", "stopping.md": "results.csv", "charts.md": "phq9.html"}
"""The pages whose commands are run too, with a file that those write."""


def download(data, name, folder):
    contents = (data / DOWNLOADS[name]).read_bytes()
    is_packed = DOWNLOADS[name].endswith(".gz") and not name.endswith(".gz")
    (folder / name).write_bytes(gzip.decompress(contents) if is_packed else contents)


def blocks(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.S | re.M)


def run_blocks(page):
    namespace = {"__name__": "__manual__"}
    for block in blocks(page):
        if block.startswith(">>>"):
            test = doctest.DocTestParser().get_doctest(block, namespace, page.name, str(page), 0)
            runner = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS)
            assert runner.run(test, clear_globs=False).failed == 0
            namespace = test.globs
        else:
            exec(compile(block, str(page), "exec"), namespace)


def test_the_recipes_run(tmp_path):
    """In a process of their own, since JAX starts threads that make later forks unsafe."""
    code = (
        "import os, sys; import tests.test_docs as docs; os.chdir(sys.argv[1]); docs.run_blocks(docs.RECIPES)"
    )
    subprocess.run([sys.executable, "-c", code, tmp_path], cwd=ROOT, check=True)


@pytest.mark.skipif(os.name != "posix", reason="it needs a shell")
def test_the_readme_runs_as_it_stands(tmp_path, monkeypatch):
    (commands,) = re.findall(r"^```sh\n(python -c.*?)^```", README.read_text(encoding="utf-8"), re.S | re.M)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    printed = subprocess.run(["sh", "-ec", commands], check=True, capture_output=True, text=True).stdout
    assert "mean tests: 2.5" in printed and "Decision now: malignant\nStop" in printed
    run_blocks(README)


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if blocks(page) and page not in (README, RECIPES)],
    ids=lambda page: page.name,
)
def test_the_code_runs(page, tmp_path, monkeypatch, request):
    for name in filter(lambda name: f'"{name}"' in "".join(blocks(page)), DOWNLOADS):
        download(request.getfixturevalue("data"), name, tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    run_blocks(page)
    if page.name in OUTPUTS:
        text = page.read_text(encoding="utf-8").replace("\\\n", "")
        for line in re.findall(r"^tensorsdp (\w+ \S+\.(?:csv|bif)\b.*)", text, re.M):
            call(*shlex.split(line))
        assert (tmp_path / OUTPUTS[page.name]).exists()


def test_the_references_are_complete():
    pages = [*ROOT.glob("docs/python*.md"), ROOT / "docs/pipelines.md", ROOT / "docs/sklearn.md"]
    python = "".join(page.read_text(encoding="utf-8") for page in pages)
    command = (ROOT / "docs/command.md").read_text(encoding="utf-8")
    names = [*ts.__all__, *(name for kind in (ts.Query, ts.Network, ts.Tracker) for name in dir(kind))]
    assert [name for name in names if name[0] != "_" and not re.search(rf"[`.]{name}\b", python)] == []
    for name, each in typer.main.get_command(app).commands.items():
        flags = [flag for parameter in each.params for flag in parameter.opts if flag.startswith("--")]
        assert [word for word in (name, *flags) if f"`{word}" not in command] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings], (
                anchor
            )

import dataclasses
import doctest
import inspect
import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

import motewatch
from motewatch.cli.commands import COMMANDS
from motewatch.core.options import explanations

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
GUIDES = [page for page in PAGES if re.search(r"```(sh|python)\n", page.read_text())]
FLAGS_OF_NO_COMMAND = {"--help", "--version", "--without-public-data"}

reference = SimpleNamespace(**runpy.run_path(str(ROOT / "docs" / "reference.py")))


def flags(name):
    return {flag for each in COMMANDS[name].build(name).params for flag in each.opts if flag.startswith("--")}


def test_the_table_of_commands_has_each_command_and_only_its_own_options():
    rows = dict(re.findall(r"^\| `(\w+)([^`]*)` \|", (ROOT / "docs" / "commands.md").read_text(), re.MULTILINE))
    assert list(rows) == list(COMMANDS)
    for name, usage in rows.items():
        assert set(re.findall(r"--[\w-]+", usage)) <= flags(name)


def test_the_manual_names_no_option_that_does_not_exist():
    text = "\n".join(page.read_text() for page in PAGES)
    uses = re.findall(r"(?:^|`)(?:motewatch |--|(?:" + "|".join(COMMANDS) + r") )[^`\n]*", text, re.MULTILINE)
    named = {flag for use in uses for flag in re.findall(r"--[a-z][\w-]*", use)}
    assert len(named) > 30
    assert named - {flag for name in COMMANDS for flag in flags(name)} <= FLAGS_OF_NO_COMMAND


@pytest.mark.parametrize("page", GUIDES, ids=lambda page: page.name)
def test_the_manuals_examples_run(page, tmp_path):
    """Blocks fenced as `sh` or `python` are run in order; `console` blocks need outside data or servers."""
    blocks = re.findall(r"```(sh|python)\n(.*?)```", page.read_text(), re.DOTALL)
    for language, code in blocks:
        script = f'set -e; motewatch() {{ {shlex.quote(sys.executable)} -m motewatch "$@"; }}\n{code}'
        line = ["bash", "-c", script] if language == "sh" else [sys.executable, "-c", code]
        done = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("name", reference.public())
def test_each_public_name_explains_its_parameters_and_no_others(name):
    member = getattr(motewatch, name)
    assert set(explanations(member)) == set(inspect.signature(member).parameters)
    assert all(explanations(member).values())


@pytest.mark.parametrize("name", reference.results())
def test_each_result_explains_its_fields_and_no_others(name):
    result = reference.results()[name]
    assert set(explanations(result)) == {field.name for field in dataclasses.fields(result)}


@pytest.mark.parametrize("name", reference.public())
def test_each_docstring_has_an_example_that_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = inspect.getdoc(getattr(motewatch, name))
    example = doctest.DocTestParser().get_doctest(text, {"motewatch": motewatch}, name, None, None)
    assert example.examples
    assert doctest.DocTestRunner().run(example).failed == 0


def test_the_python_reference_is_up_to_date():
    assert reference.PAGE.read_text() == reference.page(), "run `make docs`"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]

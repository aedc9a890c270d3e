import dataclasses
import inspect
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import motewatch
from motewatch.cli.commands import COMMANDS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_reference_names_every_command_and_option():
    reference = (ROOT / "docs" / "commands.md").read_text()
    for name in COMMANDS:
        assert f"`{name}" in reference
    sources = "".join(path.read_text() for path in (ROOT / "src" / "motewatch" / "cli").glob("*.py"))
    documented = set(re.findall(r"--([a-z][a-z0-9-]+)", reference)) - {"help"}
    assert {
        option for option in documented if option.replace("-", "_") not in sources and f"--{option}" not in sources
    } == set()


@pytest.mark.parametrize("page", ["perimeter.md", "prediction.md", "detection.md", "python.md", "extending.md"])
def test_the_manuals_examples_run(page, tmp_path):
    """Blocks fenced as `sh` or `python` are run in order; `console` blocks need outside data or servers."""
    blocks = re.findall(r"```(sh|python)\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    assert blocks
    for language, code in blocks:
        script = f'set -e; motewatch() {{ {shlex.quote(sys.executable)} -m motewatch "$@"; }}\n{code}'
        line = ["bash", "-c", script] if language == "sh" else [sys.executable, "-c", code]
        done = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr


def test_the_python_reference_matches_the_functions():
    reference = (ROOT / "docs" / "python.md").read_text()
    assert [name for name in dir(motewatch) if f"`{name}" not in reference] == []
    rows = re.findall(r"^\| `(\w+)\((.*?)\)` \|(.*)\|(.*)\|$", reference, re.MULTILINE)
    assert {row[0] for row in rows} == {name for name in dir(motewatch) if name.islower()}
    for name, places, keywords, fields in rows:
        signature = inspect.signature(getattr(motewatch, name))
        parameters = [each.name for each in signature.parameters.values() if each.kind != each.VAR_KEYWORD]
        assert places.split(", ") + re.findall(r"`(\w+)`", keywords) == parameters
        if dataclasses.is_dataclass(result := signature.return_annotation):
            assert set(re.findall(r"`(\w+)`", fields)) <= {each.name for each in dataclasses.fields(result)}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]

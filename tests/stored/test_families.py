"""Every family's file in each format, with the answers that it gave then. See families.py."""

import json
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from stored.families import answers

import motewatch
from motewatch.learning.model_file import model_bytes

ARCHIVES = sorted(Path(__file__).parent.glob("format-*-families.zip"))
EXPECTED = {
    (archive, name): columns
    for archive in ARCHIVES
    for name, columns in json.loads(zipfile.Path(archive, "answers.json").read_text()).items()
}


def extracted(archive, name, folder):
    with zipfile.ZipFile(archive) as stored:
        return Path(stored.extract(name, folder))


@pytest.mark.parametrize(("archive", "name"), EXPECTED, ids=lambda each: getattr(each, "stem", each))
def test_it_answers_as_it_did_and_again_once_saved_anew(archive, name, tmp_path):
    path = extracted(archive, name, tmp_path)
    found = answers(path)
    for column, values in EXPECTED[archive, name].items():
        assert found[column] == (values if type(values[0]) is str else pytest.approx(values, rel=1e-5, abs=2e-6))
    path.write_bytes(model_bytes(motewatch.load_model(path)))
    assert answers(path) == found


def test_opening_needs_none_of_the_libraries_that_trained_it(tmp_path):
    """Only nearest neighbours use one, through its public constructor."""
    paths = [extracted(archive, name, tmp_path / archive.stem) for archive, name in EXPECTED if "knn" not in name]
    script = """
import sys
sys.modules.update(dict.fromkeys(["sklearn", "skops", "catboost", "lightgbm", "xgboost"]))
import motewatch
print(len([motewatch.load_model(path) for path in sys.argv[1:]]))
"""
    assert int(subprocess.check_output([sys.executable, "-c", script, *paths])) == len(paths)

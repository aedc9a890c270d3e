"""Exports of data at any scale, run by a real compiler and by ONNX Runtime."""

import subprocess

import numpy as np
import onnxruntime
import polars as pl
import pytest

import motewatch
from motewatch import MotewatchError
from motewatch.learning.export.checking import Reference
from motewatch.learning.export.fixed_point import FixedPoint

STRICT = ["-std=c99", "-Wall", "-Wextra", "-Werror", "-pedantic"]
A, B = np.random.default_rng(0).uniform(1, 5, (2, 200))
# The inputs, the target and its transform.
SCALES = {
    "tiny inputs": (1e-7 * A, B, A * B, "none"),
    "tiny signed inputs": (1e-12 * (A - 3), B, A * B - 9, "none"),
    "huge inputs": (1e15 * A, 1e4 + B, A * B, "log"),
    "a wide target": (A, B, np.exp(A * B - 12), "log"),
    "a target with zeros": (A, B, np.maximum(A * B - 5, 0), "log"),
    "a root with zeros": (A, B, np.maximum(A * B - 5, 0), "sqrt"),
    "a negative clock": (A, B, -1.7e9 + A * B, "none"),
    "1e25": (A, B, 1e25 * A * B, "sqrt"),
    "1e-30": (A, B, 1e-30 * A * B, "none"),
} | {
    f"{name}, {transform}": (A, B, target, transform)
    for name, target in {"1e12": 1e12 * A * B, "1e-8": 1e-8 * A * B, "1.7e9": 1.7e9 + A * B}.items()
    for transform in ("none", "log", "sqrt")
}


def trained(a, b, target, transform=None, **settings):
    table = pl.DataFrame({"a": a, "b": b, "target": target})
    settings |= {"iterations": 40, "learning_rate": 0.3, "depth": 4} | ({"target": transform} if transform else {})
    space = {name: motewatch.Choice([value]) for name, value in settings.items()}
    return motewatch.train(table, model="catboost", space=space, budget=1, folds=2, jobs=1).model, table


def printed(folder, rows, main="main.c"):
    checks = ["-fsanitize=undefined", "-fno-sanitize-recover"]
    subprocess.run(["gcc", *STRICT, *checks, "model.c", main, "-o", "predict"], cwd=folder, check=True)
    return subprocess.check_output([folder / "predict"], input=rows.write_csv(), text=True).split()


def in_onnx(model, table, folder):
    result = motewatch.export(model, folder, to="onnx")
    inputs = table.select(result.inputs).to_numpy().astype(np.float32)
    return onnxruntime.InferenceSession(result.files[0]).run(None, {"inputs": inputs})[0]


@pytest.mark.needs("gcc")
@pytest.mark.parametrize("case", SCALES)
def test_a_regressor_agrees_at_any_scale(case, tmp_path):
    model, table = trained(*SCALES[case])
    expected = motewatch.predict(model, table, extrapolate=True).table["prediction"].to_numpy()
    assert motewatch.export(model, tmp_path).agreement == 1
    for found in (np.array(printed(tmp_path, table), float), in_onnx(model, table, tmp_path).astype(float)):
        assert np.abs(found - expected).max() < 1e-3 * expected.std()
        assert case != "a wide target" or found == pytest.approx(expected, rel=1e-3)


@pytest.mark.needs("gcc")
@pytest.mark.parametrize("scale", [1e-7, 1e12])
def test_a_classifier_agrees_at_any_scale(scale, tmp_path):
    model, table = trained(scale * np.where(B > 4.5, np.nan, A), B, np.digitize(A + B, [5, 7]))
    expected = motewatch.predict(model, table).table["prediction"].to_list()
    classes = motewatch.export(model, tmp_path).classes
    assert printed(tmp_path, table.fill_nan(None)) == expected
    assert [classes[label] for label in in_onnx(model, table, tmp_path)] == expected


@pytest.mark.needs("gcc", "arm-none-eabi-gcc")
@pytest.mark.parametrize("transform", ["none", "log", "sqrt"])
def test_ordinary_data_keeps_its_scales_and_the_check_is_the_c_bit_for_bit(transform, tmp_path):
    """The program has the first release's scales written into it: 1e6 for inputs, and 2^24 for the prediction."""
    model, table = trained(A.round(3), np.full(200, 5), A**2, transform)
    result = motewatch.export(model, tmp_path)
    (tmp_path / "own.c").write_text("""#include <stdio.h>
#include "model.h"
int main(void) {
    double a;
    for (getchar(); scanf("%lf", &a) == 1;) {
        int32_t inputs[MOTEWATCH_INPUTS] = { (int32_t)(a * 1e6 + 0.5), 5000000 };
        printf("%lld\\n", motewatch_in_range(inputs) ? (long long)motewatch_predict(inputs) : 0);
    }
}
""")
    found = np.array(printed(tmp_path, table.select("a"), "own.c"), int) / 2**24
    assert found == pytest.approx(motewatch.predict(model, table).table["prediction"].to_numpy(), abs=1e-5)
    fixed = FixedPoint.of(Reference.of(model, model.predictor.learner))
    assert found.tolist() == fixed.predict(table["a", "b"].to_numpy()).tolist()

    mote = "-Os -mcpu=cortex-m0 -nostdlib -Wl,-e,motewatch_predict model.c -lgcc -o mote.elf"
    subprocess.run(["arm-none-eabi-gcc", *STRICT, *mote.split()], cwd=tmp_path, check=True)
    assert int(subprocess.check_output(["arm-none-eabi-size", tmp_path / "mote.elf"]).split()[6]) <= result.flash_bytes


@pytest.mark.parametrize(
    "case",
    [
        lambda: trained(10 ** (6 * A - 20), B, A * B, "none"),
        lambda: trained(np.where(B > 4, np.nan, A), B, A > 3, nan_mode="Max"),
    ],
    ids=["an input of 24 powers of ten", "missing inputs that count as high"],
)
def test_c_that_would_disagree_is_refused(case, tmp_path):
    model, _ = case()
    with pytest.raises(MotewatchError, match="disagrees with the model"):
        motewatch.export(model, tmp_path)
    assert not list(tmp_path.iterdir())
    assert motewatch.export(model, tmp_path, to="onnx").agreement == 1

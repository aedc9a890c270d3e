import shutil
import subprocess
import sys
from pathlib import Path

import motewatch

KERNEL = "from motewatch.core.compiled import compiled\n{}\n@compiled\ndef {}():\n    return {}\n"


def test_a_kernel_is_compiled_again_when_one_in_another_folder_changes(tmp_path):
    package = tmp_path / "motewatch"
    for folder in ("core", "first", "second"):
        (package / folder).mkdir(parents=True)
    (package / "__init__.py").touch()
    shutil.copy(Path(motewatch.__file__).parent / "core" / "compiled.py", package / "core")
    (package / "first" / "a.py").write_text(KERNEL.format("from motewatch.second.b import inner", "outer", "inner()"))
    for answer in ("1", "22"):
        (package / "second" / "b.py").write_text(KERNEL.format("", "inner", answer))
        line = [sys.executable, "-c", "from motewatch.first.a import outer; print(outer())"]
        assert subprocess.run(line, cwd=tmp_path, capture_output=True, text=True).stdout.strip() == answer

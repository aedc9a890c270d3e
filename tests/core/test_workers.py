import subprocess
import sys

import joblib
import pytest

from motewatch.core.workers import workers


def test_our_processes_survive_a_failed_job_and_leave_joblib_usable():
    with pytest.raises(KeyboardInterrupt), workers(2, processes=True):
        raise KeyboardInterrupt
    with workers(2, processes=True) as executor:
        assert list(executor.map(abs, [-1, -2])) == [1, 2]
    assert joblib.Parallel(2)(joblib.delayed(abs)(number) for number in (-1, -2)) == [1, 2]


def test_workers_start_afresh_and_a_script_needs_no_guard(tmp_path):
    """A forked worker would hold the parent's mark; one that ran the script again would print twice."""
    (tmp_path / "script.py").write_text(
        "import sys\n"
        "from motewatch.core.workers import workers\n"
        "sys.mark = 1\n"
        "print('begun')\n"
        "with workers(2, processes=True) as executor:\n"
        '    print(executor.submit(eval, \'hasattr(__import__("sys"), "mark")\').result())\n'
    )
    assert subprocess.check_output([sys.executable, tmp_path / "script.py"], text=True) == "begun\nFalse\n"

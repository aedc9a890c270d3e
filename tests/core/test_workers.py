import joblib
import pytest

from motewatch.core.workers import workers


def test_our_processes_survive_a_failed_job_and_leave_joblib_usable():
    with pytest.raises(KeyboardInterrupt), workers(2, processes=True):
        raise KeyboardInterrupt
    with workers(2, processes=True) as executor:
        assert list(executor.map(abs, [-1, -2])) == [1, 2]
    assert joblib.Parallel(2)(joblib.delayed(abs)(number) for number in (-1, -2)) == [1, 2]

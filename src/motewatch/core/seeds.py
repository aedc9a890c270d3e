"""Seeds follow from task numbers, so no result depends on the number of workers."""

import numpy as np

from motewatch.core.errors import check_count


def task_seed(seed: int, *task: int) -> int:
    """An independent 31-bit seed, which every library accepts, for one numbered task."""
    sequence = np.random.SeedSequence(check_count("seed", seed, 0, 2**63 - 1), spawn_key=task)
    return int(sequence.generate_state(1)[0] >> 1)


def generator(seed: int, *task: int) -> np.random.Generator:
    return np.random.default_rng(task_seed(seed, *task))

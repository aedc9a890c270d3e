"""What a paper's protocol is made of."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from motewatch.tuning.space import Branch, Dimension, Parameters

DEFAULT = "Motewatch's default"


@dataclass(frozen=True)
class Entry:
    """One row of a paper's results. With a budget it is tuned; without, it is fitted at `parameters`."""

    label: str
    model: str
    published: Mapping[str, float] = field(default_factory=dict)
    optimizer: str = "grid"
    budget: int | None = None
    space: Mapping[str, Dimension | Branch] | None = None
    parameters: Parameters = field(default_factory=dict)
    group: str = ""
    repeats: int | None = None  # if fewer than the paper's
    own_splits: bool = False  # a new split at each repeat, though the paper keeps one
    quick_optimizer: str | None = None


@dataclass(frozen=True)
class Paper:
    name: str
    title: str
    source: str
    files: tuple[str, ...]  # its data, by the names that docs/data.md gives
    metrics: tuple[str, ...]  # the first is the headline
    test_share: float
    repeats: int
    one_split: bool  # then a repeat changes only the search's seed
    entries: tuple[Entry, ...]  # the paper's own method comes first
    exhibits: tuple[tuple[str, str], ...]  # (its title, its kind)
    differences: tuple[str, ...]
    ours: tuple[str, ...]  # settings that the paper does not give
    unavailable: str
    quoted: Mapping[str, Mapping[str, float]] = field(default_factory=dict)  # others' methods, which it only cites
    tables: Mapping[str, Mapping[str, tuple[float, ...]]] = field(default_factory=dict)  # published, for exhibits
    pace: float = 1.3  # a full run's measured time, over the sum of the catalogue's rough costs
    classifies: bool = False
    gaussian: bool = False

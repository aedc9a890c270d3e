"""What tables of network traffic call their label column, and the attacks in it."""

from motewatch.learning.schema import LABEL_NAMES, class_key

LABEL_COLUMNS = ("attack type", *LABEL_NAMES[:2], "attack", "attack cat", *LABEL_NAMES[2:])

ANOMALY_TASK = "anomaly"
ANOMALY = "Anomaly"  # the verdict on a report that is strange, but of no known attack

HONEST_NAMES = ("normal", "benign", "none", "honest", "ok")
HONEST_CODES = ("no", "false", "0.0")  # these mean honest only if the column asks whether a node attacks

_SYNONYMS = {"greyhole": "grayhole", "scheduling": "tdma", "tdmascheduling": "tdma"}


def attack_key(name: str) -> str:
    """The same for every spelling of one attack: `Greyhole attack` and `GRAYHOLE`, or `Scheduling` and `TDMA`."""
    key = class_key(name)
    bare = key.removesuffix("attack")
    return _SYNONYMS.get(bare, bare) or key


def is_honest_name(name: str) -> bool:
    return attack_key(name) in (*HONEST_NAMES, *HONEST_CODES)

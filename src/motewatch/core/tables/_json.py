"""JSON, in the shapes that programs and gateways write, as flat records."""

import json
from collections import Counter
from collections.abc import Iterator
from typing import Any

Record = dict[str, Any]


def flat_records(value: Any) -> list[Record]:
    """The records in one JSON value: an object, an array of them, or either inside an envelope.

    The largest object is the record, and the values round it become further columns. Anything else is a ValueError.
    """
    if isinstance(value, list):
        return [record for item in value for record in flat_records(item)]
    if not isinstance(value, dict):
        raise ValueError("it is not a JSON object")
    if not any(isinstance(item, dict | list) for item in value.values()):
        return [value]
    parts = sorted(_objects("envelope", value), key=lambda part: -len(part[1]))
    merged = _merged(parts)
    batches = {name: items for name, items in merged.items() if _holds_objects(items)}
    name = max(batches, key=lambda name: len(batches[name][0]), default=None)
    if name is not None and len(batches[name][0]) >= len(parts[0][1]):
        return _unpacked(merged, name)
    return [_lists_as_text(merged)]


def document_records(text: str) -> list[Record] | dict[str, list[Any]]:
    """A whole JSON file's records, or its columns. It may also key its records by id, or be a pandas frame."""
    value = json.loads(text, object_pairs_hook=_without_repeats)
    if not isinstance(value, dict) or not value:
        return flat_records(value)
    if value.keys() == {"schema", "data"}:
        return flat_records(value["data"])
    if {"columns", "data"} <= value.keys() <= {"columns", "index", "data"}:
        return [dict(zip(value["columns"], row, strict=True)) for row in value["data"]]
    items = list(value.values())
    if all(isinstance(item, list) and not _holds_objects(item) for item in items):
        return value
    if all(isinstance(item, dict) for item in items) and set(items[0]).intersection(*items):
        if all(key.isdigit() and item.keys() == items[0].keys() for item in items for key in item):
            return {name: [item[key] for key in items[0]] for name, item in value.items()}
        if not any(map(_holds_objects, items[0].values())):
            return [
                _merged([(key, record), ("key", {"id": key})])
                for key, item in value.items()
                for record in flat_records(item)
            ]
    merged = _merged(list(_objects("envelope", value)))
    batches = [name for name, items in merged.items() if _holds_objects(items)]
    if len(batches) > 1:
        raise ValueError(f"it holds several lists of records ({', '.join(batches[:9])}). Save one by itself")
    return _unpacked(merged, batches[0]) if batches else flat_records(value)


def _objects(name: str, value: Record) -> Iterator[tuple[str, Record]]:
    """Each object's name and its own values, without the objects inside it."""
    yield name, {key: item for key, item in value.items() if not isinstance(item, dict)}
    for key, item in value.items():
        if isinstance(item, dict):
            yield from _objects(key, item)


def _merged(parts: list[tuple[str, Record]]) -> Record:
    """Where names clash, the earlier part keeps the plain one."""
    merged: Record = {}
    for name, part in parts:
        merged |= {f"{name}.{key}" if key in merged else key: item for key, item in part.items()}
    return merged


def _unpacked(envelope: Record, name: str) -> list[Record]:
    shared = _lists_as_text({key: item for key, item in envelope.items() if key != name})
    return [_merged([(name, record), ("envelope", shared)]) for record in flat_records(envelope[name])]


def _holds_objects(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(item, dict) for item in value)


def _lists_as_text(record: Record) -> Record:
    return {key: json.dumps(item) if isinstance(item, list) else item for key, item in record.items()}


def _without_repeats(pairs: list[tuple[str, Any]]) -> Record:
    """Or the later of two records with one id would silently replace the earlier."""
    members = dict(pairs)
    if len(members) < len(pairs):
        raise ValueError(f"one object has the key {Counter(key for key, _ in pairs).most_common(1)[0][0]!r} twice")
    return members

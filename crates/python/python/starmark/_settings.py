"""Settings as the `key.path=value` arguments that the programs take."""

import json
import numbers
import os
from collections.abc import Mapping, Sequence
from decimal import Decimal

StrPath = str | os.PathLike[str]
Settings = Mapping[str, object]


def overrides(settings: Settings | None, prefix: str = "") -> list[str]:
    """A key may have dots, and a mapping sets only the keys that it has."""
    found = []
    for key, value in (settings or {}).items():
        if isinstance(value, Mapping):
            found += overrides(value, f"{prefix}{key}.")
        else:
            found.append(f"{prefix}{key}={_toml(value, prefix + key)}")
    return found


def _toml(value: object, key: str) -> str:
    match value:
        case bool():
            return str(value).lower()
        case numbers.Integral():
            return str(int(value))
        case numbers.Real():
            return repr(float(value))
        case Decimal():
            return f'"{value:f}"'
        case str() | os.PathLike():
            return json.dumps(os.fspath(value), ensure_ascii=False)
        case Mapping():
            pairs = (f"{_toml(name, key)} = {_toml(item, key)}" for name, item in value.items())
            return "{" + ", ".join(pairs) + "}"
        case Sequence():
            return "[" + ", ".join(_toml(item, key) for item in value) + "]"
    raise ValueError(
        f"`{key}` is {value!r}; give text, a number, a path or a list, or leave it out"
    )

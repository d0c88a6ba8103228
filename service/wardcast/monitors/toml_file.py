"""Reads a TOML file into a schema. A fault is named with its line."""

import re
import tomllib
from bisect import bisect_left
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from wardcast.errors import InputError
from wardcast.inference.model import SettingError

MAX_BYTES = 100_000
_STATEMENT = re.compile(r"""^[ \t]*(\[|[\w."'-][^=\n]*=)""", re.MULTILINE)
_MOST_FALSE_STARTS = 20

Schema = TypeVar("Schema", bound=BaseModel)


def read_toml(path: Path, schema: type[Schema], example: str = "`wardcast models bolus` prints an example") -> Schema:
    if not path.is_file():
        raise InputError(f"{path} is not a file.")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is larger than a specification may be ({MAX_BYTES // 1000} kB).")
    try:
        return schema.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}. {example}.") from None
    except ValidationError as error:
        fault = max(error.errors(), key=lambda each: each["type"] == "extra_forbidden")
        keys = (*fault["loc"], *getattr(fault.get("ctx", {}).get("error"), "path", ()))
        cause = "no such setting" if fault["type"] == "extra_forbidden" else fault["msg"].removeprefix("Value error, ")
        raise fault_in(path, SettingError(cause, *keys)) from None


def fault_in(path: Path, error: SettingError) -> InputError:
    where = ".".join(str(key + 1 if isinstance(key, int) else key) for key in error.path)
    line = line_of(path.read_text(encoding="utf-8-sig"), error.path)
    return InputError(f"{path}, line {line}: {where}{': ' * bool(where)}{error}.")


def line_of(text: str, keys: Sequence[str | int]) -> int:
    """The line of the first statement after which the file holds as many of the keys as it ever does."""
    starts = [match.start() for match in _STATEMENT.finditer(text)] or [0]
    ends, deepest = [*starts[1:], len(text)], _depth(tomllib.loads(text), keys)

    def is_reached(index: int) -> bool:
        for end in ends[index : index + _MOST_FALSE_STARTS]:  # a line inside a long string can look like a statement
            try:
                return _depth(tomllib.loads(text[:end]), keys) == deepest
            except tomllib.TOMLDecodeError:
                continue
        return True

    return 1 + text.count("\n", 0, starts[bisect_left(range(len(starts) - 1), True, key=is_reached)])


def _depth(node: Any, keys: Sequence[str | int]) -> int:
    for depth, key in enumerate(keys):
        if key not in (node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ()):
            return depth
        node = node[key]
    return len(keys)

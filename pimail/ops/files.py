"""The small JSON files in the home that let alerts work while the database is down."""

from pathlib import Path
from typing import TypeVar

import msgspec

from pimail.errors import PimailError, TemporaryError
from pimail.private_files import replace_file
from pimail.text import encode_json

T = TypeVar("T")


def read_json(path: Path, kind: type[T]) -> T:
    """A file that is missing is an empty list or dictionary."""
    try:
        return msgspec.json.decode(path.read_bytes(), type=kind)
    except FileNotFoundError:
        return kind()
    except (OSError, msgspec.DecodeError) as error:
        raise PimailError(f"Cannot read {path}: {error}. Mend it or delete it.") from error


def write_json(path: Path, value: object) -> None:
    """Replace the file whole or not at all. Only its owner can read it."""
    try:
        replace_file(path, encode_json(value, indent=True) + b"\n")
    except OSError as error:
        raise TemporaryError(f"Cannot write {path}: {error.strerror}.") from error

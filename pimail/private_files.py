"""File creation for mail, keys and contacts: mode 0600 for files, 0700 for directories."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import mkstemp

PRIVATE_UMASK = 0o077


@contextmanager
def set_umask(mask: int) -> Iterator[None]:
    """The umask is process-wide, and child processes inherit it."""
    previous_mask = os.umask(mask)
    try:
        yield
    finally:
        os.umask(previous_mask)


def open_private(path: str, flags: int) -> int:
    """An `opener` for open() that creates the file with mode 0600."""
    return os.open(path, flags, 0o600)


def replace_file(path: Path, content: bytes) -> None:
    """Atomically replace path with a file of mode 0600, whatever mode it had."""
    descriptor, temporary_name = mkstemp(dir=path.parent, prefix=".pimail-", suffix=".new")
    temporary_path = Path(temporary_name)
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(descriptor)
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)

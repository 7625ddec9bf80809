"""Creates backups, and deletes the older ones that this home provably wrote.

A backup gets its name only once it is complete, on disk and verified. It holds the mail in
plaintext and the logins sealed; the key stays out of it.
"""

import errno
import fcntl
import os
import re
import secrets
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from hashlib import sha256
from pathlib import Path
from stat import S_ISREG
from tempfile import NamedTemporaryFile

from pimail.errors import PimailError, UsageError
from pimail.home import Home
from pimail.store import location
from pimail.store.backups import (
    LEGACY_OWNER,
    BackupRecord,
    format_path,
    list_backups,
    record_backup,
)
from pimail.store.database import Connection, connect
from pimail.store.dump import Progress, write_dump

MACHINE_ID_FILE = Path("/etc/machine-id")
FINGERPRINT_BYTES = 1 << 20

_DATED_NAME = re.compile(r"pimail-\d{8}T\d{6}\.\d{3}Z(-[0-9a-f]{8})?\.dump")


@dataclass(frozen=True)
class Backup:
    path: Path
    size: int
    removed: list[Path]
    unowned: list[Path]  # dated files in the directory that `keep` neither counts nor deletes


def create_backup(home: Home, destination: Path, keep: int | None, progress: Progress) -> Backup:
    """Write a file that is named *.dump, or a dated one in a directory, of which `keep` remain."""
    created_at = datetime.now(UTC)
    path = destination.absolute()
    if path.suffix != ".dump" or path.is_dir():
        timestamp = f"{created_at:%Y%m%dT%H%M%S}.{created_at.microsecond // 1000:03}Z"
        path /= f"pimail-{timestamp}-{secrets.token_hex(4)}.dump"
    elif keep:
        raise UsageError("--keep needs a folder, not a file.")
    if os.path.lexists(path):
        raise UsageError(f"{path} exists already. Give another name, or a folder.")
    with connect(home) as db:
        try:
            _write_backup(db, home, path, progress)
            size, fingerprint = path.stat().st_size, _compute_fingerprint(path)
            backup_id = record_backup(db, created_at, path, _get_owner_id(home), fingerprint)
        except OSError as error:
            raise UsageError(f"Cannot write a backup in {path.parent}: {error.strerror}.") from None
        if not keep:
            return Backup(path, size, [], [])
        records = list_backups(db)
    try:
        files = {file for file in path.parent.iterdir() if _DATED_NAME.fullmatch(file.name)}
        owned = _find_owned_backups(home, records, files)
        # A backup that a concurrent command recorded later is left to that command.
        older = [file for file, record_id in owned.items() if record_id < backup_id]
        for file in older[keep - 1 :]:
            file.unlink(missing_ok=True)
    except OSError as error:
        raise PimailError(
            f"Wrote {path}, but --keep failed on {error.filename}: {error.strerror}."
        ) from None
    return Backup(path, size, older[keep - 1 :], sorted(files - owned.keys()))


def _get_owner_id(home: Home) -> str:
    """Identify home by its machine and path, neither of which a copy of the home inherits."""
    machine_id = MACHINE_ID_FILE.read_bytes() if os.access(MACHINE_ID_FILE, os.R_OK) else b""
    return sha256(machine_id + os.fsencode(home.path.resolve())).hexdigest()[:16]


def _compute_fingerprint(path: Path) -> bytes:
    """Hash both ends of a dump. The start has its creation time and the offset of each table."""
    with path.open("rb") as file:
        start = file.read(FINGERPRINT_BYTES)
        file.seek(-len(start), os.SEEK_END)
        return sha256(start + file.read()).digest()


def _find_owned_backups(
    home: Home, records: list[BackupRecord], files: set[Path]
) -> dict[Path, int]:
    """Map the files that home wrote and that are unmodified to their ids, in the records' order."""
    owner_id = _get_owner_id(home)
    files_by_name = {file.name: file for file in files}
    owned = {}
    for record in records:
        file = files_by_name.get(Path(record.path).name)
        if file is None:
            continue
        is_own = record.owner == owner_id
        if record.owner == LEGACY_OWNER:  # several homes may share an external database
            is_own = location.is_private(home) or file.is_relative_to(home.path)
        with suppress(OSError):
            if is_own and _matches_record(file, record):
                owned[file] = record.id
    return owned


def _matches_record(file: Path, record: BackupRecord) -> bool:
    status = file.lstat()
    return (
        S_ISREG(status.st_mode)
        and status.st_size == record.size
        and (format_path(file) == record.path or file.parent.samefile(Path(record.path).parent))
        and record.fingerprint in (None, _compute_fingerprint(file))
    )


def _write_backup(db: Connection, home: Home, path: Path, progress: Progress) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    prefix = f"pimail-{_get_owner_id(home)}-"
    _delete_abandoned_files(path.parent, f"{prefix}*.partial")
    with NamedTemporaryFile(
        dir=path.parent, prefix=prefix, suffix=".partial", delete=False
    ) as file:
        staging_path = Path(file.name)
        try:
            with suppress(OSError):  # without locks, _delete_abandoned_files deletes nothing
                fcntl.flock(file, fcntl.LOCK_EX)
            url, bin_directories = location.database_url(home), location.get_bin_directories(home)
            write_dump(db, url, staging_path, bin_directories, progress)
            if os.path.lexists(path):
                raise UsageError(f"Another command has just written {path}. Give another name.")
            staging_path.rename(path)
        finally:
            staging_path.unlink(missing_ok=True)
    _sync_directory(path.parent)  # the rename must be durable before an older backup is deleted


def _sync_directory(directory: Path) -> None:
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # some network file systems
            raise
    finally:
        os.close(descriptor)


def _delete_abandoned_files(directory: Path, pattern: str) -> None:
    """Delete the staging files of killed commands. A running command holds a lock on its own."""
    for path in directory.glob(pattern):
        with suppress(OSError), path.open("r+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            path.unlink()

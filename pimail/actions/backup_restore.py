"""Restores a backup into a home that has no data. A failed restore changes nothing.

Loading, migrating and checking the key are one transaction. The home gets its key and its
database URL only after the commit.
"""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from tempfile import TemporaryFile

from pimail.actions.setup import check_database_switch, set_up, translate_write_errors
from pimail.actions.userfiles import read_file
from pimail.errors import PimailError, UsageError
from pimail.home import Home
from pimail.private_files import replace_file
from pimail.store import location, server
from pimail.store.backups import restore_database
from pimail.store.database import connect_without_migrating
from pimail.store.dump import MAGIC, DumpReader, Progress
from pimail.store.migrations import list_migrations
from pimail.store.programs import newest_server
from pimail.store.secrets import can_unseal, is_valid_key

MAX_KEY_BYTES = 1024


@dataclass(frozen=True)
class RestoreResult:
    message_count: int
    key_fits: bool


def restore_backup(
    home: Home, backup: Path, *, key_file: Path | None, url: str | None, progress: Progress
) -> RestoreResult:
    """Fill home from backup, setting it up if need be. Sending is left paused."""
    url = url and url.strip()
    try:
        key = _read_key(key_file) if key_file else None
        dump = _open_dump(home, backup)
        with (
            _prepare_target(home, url) as target_url,
            connect_without_migrating(target_url) as db,
            db.transaction(),
        ):
            restore_database(db, dump, progress)
            sealed_secrets = server.list_secrets(db)
            if key and sealed_secrets and not any(can_unseal(key, s) for s in sealed_secrets):
                raise UsageError(
                    f"--key {key_file} did not seal the logins in {backup}. Give the key of the "
                    "home that wrote it, or omit --key and enter each login again."
                )
            message_count = server.count_messages(db)
    except PimailError as error:
        raise type(error)(f"Nothing was restored.\n{error}") from error
    if key:
        with translate_write_errors(home):
            _install_key(home, key)
    return RestoreResult(message_count, set_up(home, url).key_fits)


def _read_key(key_file: Path) -> bytes:
    if key_file.stat().st_size <= MAX_KEY_BYTES:
        key = read_file(key_file, MAX_KEY_BYTES)
        if is_valid_key(key):
            return key
    raise UsageError(f"{key_file} is not the `key` file of a pimail home.")


def _open_dump(home: Home, backup: Path) -> DumpReader:
    not_a_backup = UsageError(f"{backup} is not a file that `pimail backup create` wrote.")
    with backup.open("rb") as file:
        if file.read(len(MAGIC)) != MAGIC:
            raise not_a_backup
    dump = DumpReader.open(backup, location.get_bin_directories(home))
    versions, supported = dump.read_schema_versions(), list_migrations().keys()
    if not versions:
        raise not_a_backup
    if newer := versions - supported:
        raise UsageError(
            f"{backup} has schema version {max(newer)}, and this pimail knows only up to "
            f"{max(supported)}. Upgrade pimail."
        )
    return dump


@contextmanager
def _prepare_target(home: Home, url: str | None) -> Iterator[str]:
    """Yield the URL to restore into. On an exception, remove what was created for it."""
    if url is not None:
        check_database_switch(home, url)
    cluster = location.private_cluster(home)
    is_new_home = not home.path.exists()
    needs_cluster = url is None and not location.is_set_up(home)
    is_new_cluster = False
    try:
        with translate_write_errors(home):
            home.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            if needs_cluster:
                with suppress(FileExistsError):
                    cluster.folder.mkdir()
                    is_new_cluster = True
                cluster.create(newest_server())
            else:
                TemporaryFile(dir=home.path).close()  # the key is written after the commit
        yield url or location.database_url(home)
    except BaseException:
        if is_new_cluster and not (cluster.exists() and _has_schema(home)):
            cluster.stop()
            shutil.rmtree(cluster.folder)
        if is_new_home:
            with suppress(OSError):
                home.path.rmdir()
        raise


def _has_schema(home: Home) -> bool:
    """Whether a commit reached the new cluster: this restore's, or another command's."""
    try:
        with connect_without_migrating(location.database_url(home)) as db:
            return server.has_schema(db)
    except PimailError:
        return True  # unknown, so the cluster stays


def _install_key(home: Home, key: bytes) -> None:
    """Write key, and keep a different previous key under an unused name."""
    if home.key_file.exists() and (previous_key := home.key_file.read_bytes()) != key:
        names = (f"key.replaced-{number}" if number > 1 else "key.replaced" for number in count(1))
        unused_name = next(name for name in names if not (home.path / name).exists())
        replace_file(home.path / unused_name, previous_key)
    replace_file(home.key_file, key)

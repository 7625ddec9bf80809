"""Sets a home up, and looks after its private database.

Setting up is safe to repeat: it replaces no key, settings file or data. The database is tried
before anything is written, so a wrong URL leaves no trace.
"""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from pimail.errors import PimailError, UsageError
from pimail.home import Home
from pimail.resources import CONFIG
from pimail.store import location, server
from pimail.store.cluster import Cluster
from pimail.store.database import Connection, connect, connect_without_migrating
from pimail.store.programs import BIN_VARIABLE, newest_server
from pimail.store.secrets import create_key, unseal
from pimail.store.upgrade import upgrade_cluster


@dataclass(frozen=True)
class SetUp:
    is_new: bool
    version: int
    has_mailboxes: bool
    key_fits: bool


@dataclass(frozen=True)
class Upgrade:
    old_version: int
    new_version: int
    old_folder: Path


def set_up(home: Home, url: str | None = None) -> SetUp:
    with translate_write_errors(home):
        is_new = not location.is_set_up(home)
        if url is not None:
            _use_external(home, url.strip())
        elif is_new:
            programs = newest_server()
            _make_folder(home)
            location.private_cluster(home).create(programs)
        create_key(home)
        if not home.settings_file.exists():
            shutil.copyfile(CONFIG / "pimail.toml", home.settings_file)
    with connect(home) as db:
        version = server.describe(db).version
        return SetUp(is_new, version, server.has_mailboxes(db), key_fits(db, home))


def key_fits(db: Connection, home: Home) -> bool:
    """Whether the home's key opens the logins in the database, if there are any."""
    if sealed := server.any_secret(db):
        try:
            unseal(home, sealed)
        except PimailError:
            return False
    return True


def shown_url(home: Home, *, with_password: bool) -> str:
    url = location.database_url(home)
    return url if with_password else server.without_password(url)


def stop_database(home: Home) -> bool:
    """False if it was not running."""
    cluster = _own_cluster(home)
    if cluster.is_ready():
        _refuse_under_a_daemon(home)
    return cluster.stop()


def upgrade_database(home: Home, announce: Callable[[str], None]) -> Upgrade:
    cluster = _own_cluster(home)
    old_version, new = cluster.version, newest_server()
    if new.version <= old_version:
        raise UsageError(
            f"The database is at PostgreSQL {old_version}, and no newer version was found.\n"
            f"Install one beside it. If that is in an unusual place, set {BIN_VARIABLE} to its "
            "bin folder."
        )
    _refuse_under_a_daemon(home)
    announce(f"Copying the database from PostgreSQL {old_version} to {new.version}...")
    old_folder = upgrade_cluster(cluster, new)
    with connect(home) as db:
        server.analyze(db)
    return Upgrade(old_version, new.version, old_folder)


def check_database_switch(home: Home, url: str) -> None:
    """Refuse a malformed url, and one that would hide the archive that home uses now."""
    shown_new_url = server.without_password(url)
    if location.is_set_up(home) and location.is_private(home):
        raise UsageError(
            f"{home.path} has a private database, which another one would hide.\n"
            "To move the archive, run `pimail backup create`, then in a new home: "
            "pimail backup restore FILE --database URL"
        )
    current_url = location.external_url(home)
    if current_url in (None, url):
        return
    try:
        is_in_use = _has_archive(str(current_url))
    except PimailError:
        return  # the server has moved or its password has changed, which url may repair
    if is_in_use and not _has_archive(url):
        raise UsageError(
            f"{home.path} has an archive in {server.without_password(str(current_url))}, which "
            f"the empty database {shown_new_url} would hide. Give another --home."
        )


def _has_archive(url: str) -> bool:
    with connect_without_migrating(url) as db:
        return server.has_schema(db) and server.has_mailboxes(db)


def _use_external(home: Home, url: str) -> None:
    check_database_switch(home, url)
    server.prepare_external(url)
    _make_folder(home)
    location.save_external_url(home, url)


def _make_folder(home: Home) -> None:
    home.path.mkdir(mode=0o700, parents=True, exist_ok=True)


@contextmanager
def translate_write_errors(home: Home) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UsageError(f"Cannot write {error.filename or home.path}: {error.strerror}.") from None


def _own_cluster(home: Home) -> Cluster:
    location.require_set_up(home)
    if not location.is_private(home):
        raise UsageError("This home uses an external database, which pimail does not administer.")
    return location.private_cluster(home)


def _refuse_under_a_daemon(home: Home) -> None:
    with connect_without_migrating(location.database_url(home)) as db:
        if server.has_schema(db) and server.has_daemon(db):
            raise PimailError("`pimail run` is using the database. Stop it or its service first.")

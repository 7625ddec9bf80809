"""`backup create --keep` deletes only the files that this home provably wrote."""

import fcntl
import os
import re
import shutil
from datetime import UTC, datetime
from pathlib import Path
from types import SimpleNamespace

import pytest

from pimail.actions import backup as backup_action
from pimail.home import Home
from pimail.store import dump
from pimail.store.database import connect_without_migrating
from tests.support.accounts import succeeded
from tests.support.postgres import command_line, make_home
from tests.support.schema_7 import create_schema_7


@pytest.fixture
def directory(tmp_path):
    return tmp_path / "shared backups"


def create_backup(home, directory, keep=99):
    output = succeeded(command_line(home)("backup", "create", directory, "--keep", keep))
    return Path(re.match(r"Wrote (.*\.dump) ", output)[1])


def set_clock(monkeypatch, year):
    clock = SimpleNamespace(now=lambda _zone: datetime(year, 1, 1, tzinfo=UTC))
    monkeypatch.setattr(backup_action, "datetime", clock)


@pytest.mark.parametrize("kind", ["other_archive", "restored", "copied_home"])
def test_homes_in_one_directory_delete_only_own_backups(
    home, directory, postgres, tmp_path, monkeypatch, kind
):
    set_clock(monkeypatch, 2030)  # all in the same millisecond
    first = [create_backup(home, directory) for _ in range(2)]
    if kind == "copied_home":
        other = Home(shutil.copytree(home.path, tmp_path / "other"))
    else:
        other = make_home(tmp_path / "other", postgres.migrated_database())
    if kind == "restored":
        succeeded(command_line(other)("backup", "restore", first[-1]))

    second = [create_backup(other, directory, keep=1) for _ in range(2)]
    assert set(directory.iterdir()) == {*first, second[-1]}

    newest = create_backup(home, directory, keep=2)
    assert set(directory.iterdir()) == {first[-1], newest, second[-1]}


def test_recreated_home_keeps_backups_of_lost_database(home, directory, postgres):
    previous = [create_backup(home, directory) for _ in range(2)]
    shutil.rmtree(home.path)
    make_home(home.path, postgres.migrated_database())
    succeeded(command_line(home)("backup", "restore", previous[-1]))
    newest = create_backup(home, directory, keep=1)
    assert set(directory.iterdir()) == {*previous, newest}


def test_rotation_follows_creation_order_under_wrong_clock(home, directory, monkeypatch):
    paths = []
    for year in (2099, 2030, 1999):
        set_clock(monkeypatch, year)
        paths.append(create_backup(home, directory, keep=2))
    assert set(directory.iterdir()) == set(paths[1:])


def test_modified_and_foreign_files_are_neither_counted_nor_deleted(
    pimail, home, directory, tmp_path
):
    oldest, intact, truncated, replaced, renamed = (
        create_backup(home, directory) for _ in range(5)
    )
    os.truncate(truncated, 100)
    replaced.write_bytes(bytes(replaced.stat().st_size))
    renamed.rename(directory / "pimail-20200101T000000.000Z.dump")
    (directory / "notes.dump").touch()
    shutil.copy(create_backup(home, tmp_path / "elsewhere"), directory)
    before = set(directory.iterdir())

    output = succeeded(pimail("backup", "create", directory, "--keep", 2))

    assert before - set(directory.iterdir()) == {oldest}
    assert intact.exists()
    assert "Deleted 1 older backup" in output
    assert "--keep ignored 4 files" in output


def test_truncated_new_backup_is_discarded_and_deletes_nothing(
    pimail, home, directory, monkeypatch
):
    previous = create_backup(home, directory)
    monkeypatch.setattr(dump.os, "fsync", lambda fd: os.ftruncate(fd, os.fstat(fd).st_size - 10))
    failed = pimail("backup", "create", directory, "--keep", 1)
    assert (failed.exit_code, list(directory.iterdir())) == (1, [previous])
    assert "unreadable" in failed.output


def test_only_own_abandoned_staging_files_are_deleted(home, directory):
    directory.mkdir()
    prefix = f"pimail-{backup_action._get_owner_id(home)}"
    names = [f"{prefix}-killed.partial", f"{prefix}-running.partial", "pimail-other-a.partial"]
    for name in names:
        (directory / name).touch()
    with (directory / names[1]).open() as running:
        fcntl.flock(running, fcntl.LOCK_EX)
        create_backup(home, directory)
    assert {path.name for path in directory.glob("*.partial")} == set(names[1:])


def test_schema_7_backup_is_rotated_only_if_this_home_wrote_it(postgres, tmp_path, directory):
    home = make_home(tmp_path / "home", url := postgres.empty_database())
    own_directory = home.path / "backups"
    restored, own = (own_directory / f"pimail-202{n}0101T000000.000Z.dump" for n in (0, 1))
    shared = directory / own.name  # another home on this database may have written it
    for path in (restored, own, shared):
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(b"PGDMP")
    insert = "INSERT INTO pimail.t_backup (c_path, c_size) VALUES (%s, 5)"
    with connect_without_migrating(url) as db:
        with db.transaction():  # as a restore does
            create_schema_7(db)
            db.execute(insert, [str(restored)])
        for path in (own, shared):
            db.execute(insert, [str(path)])

    for destination in (own_directory, directory):
        create_backup(home, destination, keep=1)
    assert [path.exists() for path in (restored, own, shared)] == [True, False, True]

"""The units go to a folder of the test's, and a script stands in for systemctl."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from pimail.actions.service import Service
from tests.support.accounts import succeeded
from tests.support.postgres import command_line, make_home

UNITS = ["pimail-backup.service", "pimail-backup.timer", "pimail.service"]


@pytest.fixture
def units(tmp_path, monkeypatch):
    (programs := tmp_path / "bin").mkdir()
    for name in ("systemctl", "loginctl"):
        (programs / name).write_text(f'#!/bin/sh\necho "$*" >> {tmp_path}/calls\n')
        (programs / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{programs}:{os.environ['PATH']}")
    monkeypatch.setattr(Service, "folder", tmp_path / "units")
    return tmp_path / "units"


def calls(units):
    return (units.parent / "calls").read_text().replace("--user ", "").splitlines()


def analyze(*arguments):
    command = ["systemd-analyze", "--man=no", *arguments]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.mark.parametrize("system", [True, False])
def test_systemd_accepts_the_units_whatever_the_path(tmp_path, database_url, monkeypatch, system):
    home = make_home(tmp_path / 'the "mail" 100% $HOME', database_url)
    monkeypatch.setattr("pimail.actions.service.service_for", lambda *a: Service(*a, system))
    succeeded(command_line(home)("service", "install", "--to", tmp_path / "units"))
    verdict = analyze("verify", *(tmp_path / "units" / name for name in UNITS))
    assert (verdict.returncode, re.findall(".*pimail.*", verdict.stderr)) == (0, [])
    unit = tmp_path / "units" / "pimail.service"
    assert r'the \"mail\" 100%% $$HOME" run' in unit.read_text()
    if system:
        assert analyze("security", "--offline=yes", "--threshold=30", unit).returncode == 0


def test_install_starts_it_and_remove_leaves_the_home(pimail, home, units):
    output = succeeded(pimail("service", "install"))
    assert f"export PIMAIL_HOME={home.path}" in output
    assert sorted(unit.name for unit in units.iterdir()) == UNITS
    started = {
        "enable pimail.service",
        "restart pimail.service",
        "enable --now pimail-backup.timer",
    }
    assert started <= set(calls(units))

    backup = re.search(r"ExecStart=(.*)", (units / "pimail-backup.service").read_text())[1]
    subprocess.run(backup, shell=True, check=True, capture_output=True, cwd="/")
    assert re.search(r"Backup +\d+ s ago", pimail("status").output)

    succeeded(pimail("service", "install", "--no-backup"))
    assert [unit.name for unit in units.iterdir()] == ["pimail.service"]
    succeeded(pimail("service", "remove"))
    assert "disable --now pimail.service" in calls(units)
    assert not list(units.iterdir())
    assert len(list((home.path / "backups").iterdir())) == 1


def test_another_homes_service_is_left_alone(pimail, units, tmp_path, database_url):
    succeeded(pimail("service", "install"))
    other = command_line(make_home(tmp_path / "other", database_url))
    for command in ("install", "remove"):
        assert "serves another home" in other("service", command).output
    succeeded(other("service", "install", "--name", "pimail-other"))
    assert len(list(units.iterdir())) == 6


def test_bash_completes_a_command(pimail):
    script = succeeded(pimail("completion", "bash"))
    script += (
        'COMP_WORDS=(pimail alert re) COMP_CWORD=2; _pimail_completion pimail; echo "$COMPREPLY"'
    )
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    output = subprocess.check_output(["bash", "-c", script], env=os.environ | {"PATH": path})
    assert output == b"remove\n"


@pytest.mark.parametrize("unit_name", UNITS)
def test_foreign_unit_is_neither_overwritten_nor_deleted(pimail, units, unit_name):
    units.mkdir()
    (units / unit_name).write_text("[Unit]\n")
    for command in (["install"], ["install", "--no-backup"], ["remove"]):
        assert "was not written by" in pimail("service", *command).output
    assert {unit.name: unit.read_text() for unit in units.iterdir()} == {unit_name: "[Unit]\n"}


def test_name_of_backup_unit_is_refused(pimail, units):
    assert "is reserved" in pimail("service", "install", "--name", "pimail-backup").output


def test_units_and_backup_parent_directory_are_world_readable(pimail, units, tmp_path):
    succeeded(pimail("service", "install", "--backups", tmp_path / "parent" / "backups"))
    paths = [units / "pimail.service", tmp_path / "parent", tmp_path / "parent" / "backups"]
    assert [path.stat().st_mode & 0o777 for path in paths] == [0o644, 0o755, 0o700]

"""scripts/constraints.txt pins what pyproject.toml requires, and the scripts install from it."""

import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]


def read_constraints():
    lines = (ROOT / "scripts/constraints.txt").read_text().splitlines()
    return [Requirement(line) for line in lines if not line.startswith("#")]


def test_each_constraint_is_one_exact_version_without_a_url():
    for constraint in read_constraints():
        assert [specifier.operator for specifier in constraint.specifier] == ["=="], constraint


@pytest.mark.parametrize("python_version", ["3.11", "3.12", "3.13", "3.14"])
def test_each_requirement_has_one_pin_that_satisfies_it(python_version):
    environment = {"python_version": python_version, "python_full_version": f"{python_version}.9"}
    pins = [
        (constraint.name, next(iter(constraint.specifier)).version)
        for constraint in read_constraints()
        if not constraint.marker or constraint.marker.evaluate(environment)
    ]
    pyproject = tomllib.loads((ROOT / "pyproject.toml").read_text())
    lines = pyproject["build-system"]["requires"] + pyproject["project"]["dependencies"]
    lines += [
        line for extra in pyproject["project"]["optional-dependencies"].values() for line in extra
    ]
    for requirement in map(Requirement, lines):
        if requirement.name != "pimail":
            name = canonicalize_name(requirement.name)
            matches = [version in requirement.specifier for pin, version in pins if pin == name]
            assert matches == [True], f"No pin satisfies {requirement}. Run scripts/lock."


@pytest.mark.parametrize("changed_file", ["pyproject.toml", "scripts/constraints.txt"])
def test_changed_requirements_make_the_environment_stale(tmp_path, changed_file):
    for directory in ("scripts", ".venv/bin"):
        (tmp_path / directory).mkdir(parents=True)
    for name in ("pyproject.toml", "scripts/constraints.txt", "scripts/prepare.sh"):
        shutil.copy(ROOT / name, tmp_path / name)
    (tmp_path / ".venv/bin/python").touch(mode=0o700)

    def run_bash(command):
        script = f"source scripts/prepare.sh; {command}"
        return subprocess.run(["bash", "-c", script], cwd=tmp_path).returncode

    assert run_bash("fingerprint > .venv/prepared-dev; is_prepared dev") == 0
    with (tmp_path / changed_file).open("a") as file:
        file.write("# changed\n")
    assert run_bash("is_prepared dev") == 1

    assert run_bash("delete_stale_markers") == 0  # As an installation of another extra does.
    shutil.copy(ROOT / changed_file, tmp_path / changed_file)
    assert run_bash("is_prepared dev") == 1

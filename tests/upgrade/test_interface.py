"""Everything that a release made public still exists, with the same type. Additions are allowed.

The files in snapshots/ are recorded from the release's own code. Do not edit them, except to
delete an entry whose removal the changelog explains.
"""

import json
from pathlib import Path

import pytest

from pimail.settings import load_settings
from tests.upgrade import interface
from tests.upgrade.releases import REPOSITORY, SourceTree

pytestmark = pytest.mark.timeout(600)  # The first setup runs the release's commands.

SNAPSHOT_DIRECTORY = Path(__file__).with_name("snapshots")


def find_incompatibilities(expected, actual):
    return [
        f"{name}: changed from {expected_type} to {actual[name]}"
        if name in actual
        else f"{name}: missing"
        for name, expected_type in expected.items()
        if name not in actual or (expected_type and actual[name] != expected_type)
    ]


@pytest.fixture
def assert_compatible(release, release_version):
    """Compare describe(current tree) with a snapshot. A missing snapshot is recorded first."""

    def compare_with_snapshot(name, describe):
        path = SNAPSHOT_DIRECTORY / release_version / f"{name}.json"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps(describe(release), indent=2, sort_keys=True) + "\n")
            pytest.fail(f"Recorded {path} from release {release_version}. Commit it.")
        expected, actual = json.loads(path.read_text()), describe(SourceTree(REPOSITORY))
        incompatibilities = find_incompatibilities(expected, actual)
        assert not incompatibilities, "\n".join(incompatibilities)

    return compare_with_snapshot


def test_commands_and_options_still_exist(assert_compatible):
    assert_compatible("commands", interface.describe_commands)


def test_settings_still_exist(assert_compatible, release, tmp_path):
    assert_compatible("settings", interface.describe_settings)
    settings_file = tmp_path / "pimail.toml"
    settings_file.write_text(interface.read_example_settings(release))
    load_settings(settings_file)  # Raises UsageError for an unknown name or a rejected value.


def test_documented_views_and_functions_still_exist(assert_compatible, deployment):
    assert_compatible("sql", lambda tree: interface.describe_sql(tree, deployment))


def test_json_keys_still_exist(assert_compatible, deployment, tmp_path):
    assert_compatible("json", lambda tree: interface.describe_json(tree, deployment, tmp_path))


def test_json_snapshot_covers_every_command_that_has_the_json_option(release_version):
    commands, json_keys = (
        json.loads((SNAPSHOT_DIRECTORY / release_version / name).read_text())
        for name in ("commands.json", "json.json")
    )
    names = [name[len("pimail ") : -len(" --json")] for name in commands if name.endswith("--json")]
    assert names
    assert [name for name in names if name not in json_keys] == []


def test_removals_and_type_changes_are_reported_and_additions_are_not():
    expected = {"kept": "string", "untyped": None, "renamed": "string", "retyped": "number"}
    actual = {"kept": "string", "untyped": "number", "added": "string", "retyped": "string"}
    assert find_incompatibilities(expected, actual) == [
        "renamed: missing",
        "retyped: changed from number to string",
    ]

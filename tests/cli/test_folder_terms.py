"""How folder: treats subfolders, and messages that are in several folders."""

import json
import shlex

import pytest

from pimail.actions.selection import find_matches
from pimail.mail.query import MatchPurpose
from tests.support.accounts import succeeded
from tests.support.ages import archived_ids
from tests.support.samples import MAILBOX, archive, letter


def archive_in_folders(db, *folders, subject="Note"):
    raw = letter(subject)
    (message_id,) = {archive(db, raw, folder=folder) for folder in folders}
    return message_id


def test_erasure_selects_and_hold_excludes_only_by_all_folders(db):
    names = ("Trash", "INBOX Trash", "Junk Trash", "INBOX")
    trash, inbox_trash, junk_trash, inbox = (archive_in_folders(db, *n.split()) for n in names)
    for query, expected_ids, conflict_ids in [
        ("folder:Trash", [trash], [inbox_trash, junk_trash]),
        ("folder:Trash after:2000", [trash], [inbox_trash, junk_trash]),
        ("folder:Trash OR folder:Junk", [trash, junk_trash], [inbox_trash]),
        ("folder:Trash folder:INBOX", [inbox_trash], []),
        ("folder:Trash -folder:INBOX", [trash], [junk_trash]),
        (f"folder:Trash OR id:{inbox_trash}", [trash, inbox_trash], [junk_trash]),
        ("folder:Trash OR (folder:INBOX before:2000)", [trash], [inbox_trash, junk_trash]),
        ("subject:Note -(-folder:Trash OR is:held)", [trash], [inbox_trash, junk_trash]),
    ]:
        matches = find_matches(db, query, MatchPurpose.DESTROY)
        assert (matches.ids, matches.folder_conflict_ids) == (expected_ids, conflict_ids), query
        assert matches.inexact_ids == matches.date_conflict_ids == []
    for query, expected_ids in [
        ("subject:Note -folder:Trash", [inbox_trash, junk_trash, inbox]),
        ("after:2000 -folder:Trash -folder:Junk", [inbox_trash, inbox]),
        ("subject:Other -folder:Trash", []),
        ("folder:Trash", [trash, inbox_trash, junk_trash]),
    ]:
        assert find_matches(db, query, MatchPurpose.PRESERVE).ids == expected_ids, query


def test_erase_reports_how_to_name_a_message_in_another_folder(pimail, db):
    archive_in_folders(db, "Trash")
    kept_id = archive_in_folders(db, "INBOX", "Trash")
    preview = json.loads(pimail("erase", "folder:Trash", "--json").stdout)
    assert preview["folder_conflict_ids"] == [kept_id]

    output = succeeded(pimail("erase", "folder:Trash", "--apply"))
    assert "does not learn that a message has left a folder" in output
    assert f"pimail erase id:{kept_id}" in output
    assert list(archived_ids(db)) == [kept_id]


@pytest.mark.parametrize("delimiter", ["/", ".", "\\", "^"])
def test_hold_and_erasure_exclusion_cover_subfolders(pimail, db, delimiter):
    child_id = archive_in_folders(db, f"Clients{delimiter}Acme")  # Clients itself is \Noselect
    sibling_ids = [archive_in_folders(db, name) for name in ("Clients-old", "Clients 2")]
    result = pimail("erase", f"mailbox:{MAILBOX}", "-folder:Clients", "--json")
    preview = json.loads(result.stdout)
    assert (preview["messages"], preview["inexact_ids"]) == (sibling_ids, [])

    assert "or a subfolder" in succeeded(pimail("legal-hold", "folder:Clients"))
    later_id = archive_in_folders(db, delimiter.join(["Clients", "New", "2027"]))
    (hold,) = json.loads(pimail("legal-hold", "list", "--json").stdout)
    assert hold["ids"] == [child_id, later_id]


@pytest.mark.parametrize("parent", ["Clients", "Reçus 2024"])
def test_other_commands_report_omitted_subfolders(pimail, db, parent):
    ids = [archive_in_folders(db, name) for name in (parent, f"{parent}/Acme", f"{parent}.Old")]
    term = f"folder:{parent}"
    for command in (["search"], ["search", "--ids"], ["erase"]):
        warning = pimail(*command, term).stderr
        assert f"does not cover its 2 subfolders ({parent}.Old, {parent}/Acme)" in warning
    preview = json.loads(pimail("erase", term, "--json").stdout)
    assert (preview["messages"], len(preview["omitted_subfolders"])) == (ids[:1], 2)

    replacement = shlex.split(warning.partition("write: ")[2])
    preview = json.loads(pimail("erase", *replacement, "--json").stdout)
    assert (preview["messages"], preview["omitted_subfolders"]) == (ids, [])

    other_id = archive_in_folders(db, "INBOX")
    replacement = shlex.split(pimail("search", f"-{term}").stderr.partition("write: ")[2])
    assert json.loads(pimail("search", *replacement, "--ids", "--json").stdout) == [other_id]


@pytest.mark.parametrize(
    "arguments",
    [
        "with:a@x.org, with:b@x.org",
        "2-4",
        "#2",
        "after:2024 before:2024",
        "remove 2",
        "relase --name b",
        "lsit",
        "List",
        "ad 2",
    ],
)
def test_ambiguous_hold_is_not_stored(pimail, db, arguments):
    assert pimail("legal-hold", *arguments.split()).exit_code == 2
    assert json.loads(pimail("legal-hold", "list", "--json").stdout) == []

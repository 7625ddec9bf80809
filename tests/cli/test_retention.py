import json
import os
import shlex
from datetime import UTC, datetime

import psycopg
import pytest

from pimail.actions import retention
from pimail.store.messages import load_raw
from tests.support.ages import add_forward, aged, archived_ids, row_count
from tests.support.files import write_tree
from tests.support.leftovers import list_mentioning_relations
from tests.support.samples import MAILBOX, archive, letter

APPLICANT = "applicant@example.net"


def holds(pimail):
    listed = json.loads(pimail("legal-hold", "list", "--json").stdout)
    return {hold["name"]: hold["ids"] for hold in listed}


def test_purge_shows_what_would_go_and_needs_apply(pimail, home, db, monkeypatch):
    monkeypatch.setattr(retention, "PURGE_BATCH", 2)
    *doomed, on_hold = (aged(db, 30, validated=False) for _ in range(4))
    pimail("legal-hold", on_hold)
    assert "everything is kept" in pimail("purge", "--apply").stdout

    home.settings_file.write_text("[retention]\nunvalidated_weeks = 2\n")
    shown = pimail("purge").stdout
    assert "Would purge 3 messages" in shown
    assert "kept: legal hold" in shown
    assert json.loads(pimail("purge", "--json").stdout)["expired"][0]["ids"] == doomed

    assert "Purged 3 messages" in pimail("purge", "--apply").stdout
    assert archived_ids(db) == [on_hold]


def test_holds_are_placed_by_id_or_query_and_released_one_by_one(pimail, db):
    lease, lunch = archive(db, letter("Lease")), archive(db, letter("Lunch"))
    pimail("legal-hold", "subject:lease", "--name", "dispute")
    pimail("legal-hold", "add", lease, lunch, "--name", "audit")
    assert "Would release 2" in pimail("legal-hold", "release", "--name", "audit").stdout
    assert holds(pimail) == {"audit": [lease, lunch], "dispute": [lease]}

    pimail("legal-hold", "release", lease, "--name", "audit", "--apply")
    assert holds(pimail) == {"audit": [lunch], "dispute": [lease]}


def test_hold_with_invalid_arguments_is_an_error(pimail, db):
    id = archive(db, letter())
    assert "no message 999" in pimail("legal-hold", id, 999).stderr
    assert pimail("legal-hold", "folder:absent").exit_code == 2
    assert pimail("legal-hold", "add").exit_code == 2
    assert pimail("legal-hold", "release", "--apply").exit_code == 2
    assert pimail("legal-hold", "release", "--name", "absent").exit_code == 2
    assert holds(pimail) == {}


def test_an_erased_person_is_left_in_no_table(pimail, db):
    logo = os.urandom(20_000)
    files = {"applicant.txt": b"The applicant's curriculum. " * 999, "logo.png": logo}
    erased = archive(db, letter("Applicant", "An applicant.", attachments=files, from_=APPLICANT))
    other = letter(attachments={"logo.png": logo})
    kept = archive(db, other)
    copy = archive(db, letter("Fwd", "An applicant."))
    db.execute("UPDATE pimail.t_archive SET c_copy_of = %s WHERE c_id = %s", [erased, copy])
    add_forward(db, erased, "queued")
    assert pimail("index").exit_code == 0
    assert APPLICANT in pimail("contacts").stdout

    assert "Would erase 1 message" in pimail("erase", f"from:{APPLICANT}").stdout
    assert list_mentioning_relations(db, "applicant")
    done = pimail("erase", f"from:{APPLICANT}", "--reference", "R-17", "--apply")

    assert "1 unsent forward" in done.stdout
    assert list_mentioning_relations(db, "applicant") == []
    assert APPLICANT not in pimail("contacts").stdout
    assert (row_count(db, "t_redirected"), load_raw(db, kept)) == (0, other)
    (record,) = json.loads(pimail("erase", "--history", "--json").stdout)
    assert (record["reference"], record["messages"]) == ("R-17", [erased, copy])
    with pytest.raises(psycopg.IntegrityError):
        db.execute("DELETE FROM pimail.t_erasure")


def test_erasure_respects_a_legal_hold_and_says_so(pimail, db):
    on_hold, _ = (archive(db, letter(from_=APPLICANT)) for _ in range(2))
    pimail("legal-hold", on_hold)
    done = pimail("erase", f"from:{APPLICANT}", "--apply")
    assert f"Kept under a legal hold: 1 message ({on_hold})" in done.stdout
    assert archived_ids(db) == [on_hold]


def test_erased_mail_is_not_imported_again(pimail, db, tmp_path):
    top = write_tree(tmp_path / "in", {"a.eml": letter(from_=APPLICANT)})
    pimail("import", top, "--mailbox", MAILBOX)
    pimail("erase", f"from:{APPLICANT}", "--apply")
    assert "purged or erased: 1 message" in pimail("import", top, "--mailbox", MAILBOX).stdout
    assert archived_ids(db) == []


@pytest.mark.parametrize(
    "query", [[], [" "], ["form:someone"], ["--aply", "id:1"], ["-x", "--aply"], ["1042"]]
)
def test_a_doubtful_query_erases_nothing(pimail, db, query):
    id = archive(db, letter())
    assert pimail("erase", *query, "--apply").exit_code == 2
    assert archived_ids(db) == [id]


def test_words_are_not_judged_before_the_mail_is_indexed(pimail, db):
    id = archive(db, letter(body="confidential"))
    for query in (["confidential"], [f"id:{id}", "-confidential"]):
        done = pimail("erase", *query, "--apply")
        assert (done.exit_code, "pimail index" in done.stderr) == (75, True)
    assert pimail("legal-hold", "confidential").exit_code == 75
    assert archived_ids(db) == [id]


def test_preview_starts_with_the_query_and_says_that_it_lists_only_some(pimail, db):
    for _ in range(27):
        archive(db, letter(from_=APPLICANT))
    lines = pimail("erase", f"from:{APPLICANT}").stdout.splitlines()
    assert APPLICANT in lines[0]
    assert lines[1] == "Matches: 27 messages"
    assert any(line.startswith("Only the first 20 of 27 are listed") for line in lines)
    preview = json.loads(pimail("erase", f"from:{APPLICANT}", "--json").stdout)
    assert len(preview["messages"]) == preview["match_count"] == 27


def test_erase_says_how_to_name_the_messages_with_conflicting_dates(pimail, db):
    raw = letter(date="Sat, 1 Jan 2000 00:00:00 +0000")
    message_id = archive(db, raw, arrived=datetime(2020, 1, 1, tzinfo=UTC))
    db.execute("UPDATE pimail.t_archive SET c_dates = '{2000-01-01, 2020-01-01}'")
    assert f"pimail erase id:{message_id}" in pimail("erase", "before:2015", "--apply").stdout
    assert archived_ids(db) == [message_id]


def test_summary_counts_other_mail_that_names_the_person(pimail, db):
    archive(db, letter(from_=APPLICANT))
    archive(db, letter(body=f"Write to other-{APPLICANT}."))
    mention_ids = [
        archive(db, letter(bcc=APPLICANT)),
        archive(db, letter(reply_to=APPLICANT)),
        archive(db, letter(body=f"Write to {APPLICANT}.")),
    ]
    pimail("index")
    output = pimail("erase", f"from:{APPLICANT}", "OR", f"to:nobody{APPLICANT}", "--apply").stdout

    assert "Other mail that names them stays: 3 messages" in output
    arguments = shlex.split(output.partition("To list it: pimail ")[2].splitlines()[0])
    hits = json.loads(pimail(*arguments, "--json").stdout)
    assert sorted(hit["id"] for hit in hits) == mention_ids


def test_erased_address_is_redacted_from_other_rows_unless_they_are_held(pimail, db):
    other_id, held_id = archive(db, letter()), archive(db, letter())
    text = f"550 <{APPLICANT.upper()}>, not co-{APPLICANT} or {APPLICANT}.au"
    db.execute("INSERT INTO pimail.t_event SELECT c_id, now(), %s FROM pimail.t_archive", [text])
    db.execute("UPDATE pimail.t_archive SET c_reason = %s", [text])
    pimail("legal-hold", held_id)
    texts = (
        "SELECT c_id, c_text, c_reason FROM pimail.t_event"
        " JOIN pimail.t_archive ON c_id = c_archive ORDER BY 1"
    )

    pimail("erase", f"from:{APPLICANT}", "before:2015", "--apply")
    assert db.execute(texts).fetchall() == [(other_id, text, text), (held_id, text, text)]
    pimail("erase", f"from:{APPLICANT}", "--apply")
    redacted = text.replace(APPLICANT.upper(), "[erased]")
    assert db.execute(texts).fetchall() == [(other_id, redacted, redacted), (held_id, text, text)]


def test_erase_deletes_the_spool_files_of_a_killed_daemon(pimail, home, db):
    archive(db, letter(from_=APPLICANT))
    write_tree(home.spool, {"read/000000000001": APPLICANT.encode()})
    pimail("erase", f"from:{APPLICANT}", "--apply")
    assert list(home.spool.glob("*/*")) == []

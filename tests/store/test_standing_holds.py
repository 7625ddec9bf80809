"""A standing hold covers later mail, and SQL alone cannot delete what it has not evaluated."""

import json
import os
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from email.utils import format_datetime
from threading import Event

import psycopg
import pytest

from pimail.store import standing_holds
from pimail.store.database import connect, scalar
from pimail.store.standing_holds import add_standing_hold, evaluate_holds
from tests.support.accounts import succeeded
from tests.support.ages import aged, archived_ids, row_count, set_lifetime
from tests.support.files import write_tree
from tests.support.office import eventually
from tests.support.samples import MAILBOX, archive, letter

OPPONENT = "lawyer@else.example"


def insert_expired_message(db, *arguments, folder="Imported", **options):
    raw = letter(*arguments, date=None, **options)
    return aged(db, 30, validated=False, raw=raw, folder=folder)


def run_sql_purge(db):
    """As pg_cron does, with no pimail process."""
    return scalar(db, "SELECT pimail.purge(2)")


def list_holds(pimail):
    return {
        each["name"]: each for each in json.loads(pimail("legal-hold", "list", "--json").stdout)
    }


def get_held_ids(pimail, name="hold"):
    return list_holds(pimail)[name]["ids"]


def test_hold_without_matches_covers_a_later_import(pimail, db, tmp_path):
    archive(db, letter())
    output = succeeded(pimail("legal-hold", "from:@else.example"))
    assert output.startswith("Query: ")
    assert "0 messages under the legal hold" in output

    date = "Mon, 4 Mar 2019 09:00:00 +0000"
    headers = {"date": date, "received": f"from a by b; {date}"}
    files = {"a.eml": letter("Claim", from_=OPPONENT, **headers), "b.eml": letter(**headers)}
    succeeded(pimail("import", write_tree(tmp_path / "in", files), "--mailbox", MAILBOX))
    db.execute("DELETE FROM pimail.t_job")
    db.execute("UPDATE pimail.t_archive SET c_validated = true")
    set_lifetime(db, "1 year")

    assert "Purged 1 message" in succeeded(pimail("purge", "--apply"))
    assert (
        scalar(db, "SELECT subject FROM pimail.v_message WHERE sender = %s", [OPPONENT]) == "Claim"
    )


def test_unevaluated_messages_survive_the_sql_purge_and_a_delete(pimail, db):
    succeeded(pimail("legal-hold", f"from:{OPPONENT}"))
    matching_id, other_id = insert_expired_message(db, from_=OPPONENT), insert_expired_message(db)

    assert run_sql_purge(db) == 0
    with pytest.raises(psycopg.IntegrityError, match="standing legal hold"):
        db.execute("DELETE FROM pimail.t_archive WHERE c_id = %s", [other_id])

    assert get_held_ids(pimail) == [matching_id]
    assert run_sql_purge(db) == 1
    assert archived_ids(db) == [matching_id]


def test_hold_that_was_stored_but_not_scanned_protects_every_message(db):
    matching_id, _ = insert_expired_message(db, from_=OPPONENT), insert_expired_message(db)
    add_standing_hold(db, "dispute", f"from:{OPPONENT}")
    assert run_sql_purge(db) == 0
    evaluate_holds(db)
    assert run_sql_purge(db) == 1
    assert archived_ids(db) == [matching_id]


def test_erase_evaluates_later_mail_first(pimail, db, monkeypatch):
    monkeypatch.setattr(standing_holds, "BATCH_SIZE", 1)
    succeeded(pimail("legal-hold", "subject:lease", "--name=dispute"))
    lease_id, _ = (archive(db, letter(subject, from_=OPPONENT)) for subject in ("Lease", "Lunch"))
    output = succeeded(pimail("erase", f"from:{OPPONENT}", "--apply"))
    assert f"Kept under a legal hold: 1 message ({lease_id})" in output
    assert archived_ids(db) == [lease_id]


def test_show_evaluates_later_mail_and_names_an_undecided_hold(pimail, db):
    succeeded(pimail("legal-hold", "subject:lease", "--name=dispute"))
    succeeded(pimail("legal-hold", "harpsichord", "--name=audit"))
    shown = json.loads(pimail("show", archive(db, letter("Lease")), "--json").stdout)
    assert shown["message"]["legal_holds"] == ["audit (text not searched)", "dispute"]


@pytest.mark.parametrize("change", ["folder", "variant", "date", "filter"])
def test_message_that_starts_to_match_is_held(pimail, db, change):
    archive(db, letter(), folder="Legal")
    query = {
        "folder": "folder:Legal",
        "variant": f"with:{OPPONENT}",
        "date": "before:2015",
        "filter": "is:held",
    }[change]
    raw = letter(date=None)
    message_id = aged(db, 30, validated=False, raw=raw)
    succeeded(pimail("legal-hold", query))
    assert message_id not in get_held_ids(pimail)

    if change == "folder":
        archive(db, raw, folder="Legal")
    elif change == "variant":
        archive(db, f"Bcc: {OPPONENT}\r\n".encode() + raw)
    elif change == "date":
        archive(db, raw, arrived=datetime(2010, 1, 1, tzinfo=UTC))
    else:
        db.execute("UPDATE pimail.t_archive SET c_held = true, c_reason = 'a rule matched'")
    db.execute("DELETE FROM pimail.t_job")

    assert run_sql_purge(db) == 0
    assert message_id in get_held_ids(pimail)


@pytest.mark.parametrize(
    ("query", "expected_indexes"),
    [
        ("harpsichord", [0, 1]),
        ("harpsichord -is:unindexed", [0, 1]),
        ("subject:order -harpsichord", [2]),
    ],
)
def test_word_query_is_decided_only_after_indexing(pimail, db, query, expected_indexes):
    succeeded(pimail("legal-hold", *query.split()))
    ids = [
        insert_expired_message(db, body="One harpsichord."),
        insert_expired_message(db, attachments={"list.txt": b"One harpsichord."}),
        insert_expired_message(db),
    ]
    hold = list_holds(pimail)["hold"]
    assert (hold["ids"], hold["undecided_ids"]) == ([], ids)
    assert run_sql_purge(db) == 0
    assert "still undecided" in succeeded(pimail("erase", f"id:{ids[2]}", "--apply"))

    succeeded(pimail("index"))
    assert run_sql_purge(db) == 0
    expected_ids = [ids[index] for index in expected_indexes]
    assert get_held_ids(pimail) == expected_ids
    run_sql_purge(db)
    assert archived_ids(db) == expected_ids


def test_unreadable_attachment_stays_protected_until_it_is_released(pimail, home, db):
    message_id = insert_expired_message(db, attachments={"scan.pdf": b"%PDF-1.4 " + os.urandom(99)})
    pimail("index")
    placed = pimail("legal-hold", "harpsichord")
    assert (placed.exit_code, "Not searched: 1 message" in placed.stderr) == (75, True)
    home.settings_file.write_text("[retention]\nunvalidated_weeks = 2\n")
    assert "kept: legal hold (text not searched)" in succeeded(pimail("purge", "--apply"))
    assert "not searched" in succeeded(pimail("legal-hold", "list"))

    succeeded(pimail("legal-hold", "release", message_id, "--apply"))
    assert run_sql_purge(db) == 1


@pytest.mark.parametrize("has_namesake", [False, True])
def test_renamed_folder_fails_closed_until_the_query_is_replaced(pimail, db, has_namesake):
    held_id = insert_expired_message(db, folder="Legal")
    if has_namesake:
        archive(db, letter(), folder="Legal", mailbox="accounting@example.org")
    succeeded(pimail("legal-hold", "folder:Legal"))
    db.execute("UPDATE pimail.t_folder SET c_name = 'Court' WHERE c_id = 1")
    later_id = insert_expired_message(db, folder="Court")
    insert_expired_message(db)

    assert "cannot be evaluated" in pimail("legal-hold", "list").stderr
    assert "cannot be evaluated" in pimail("erase", f"id:{later_id}", "--apply").stderr
    assert "cannot be evaluated" in pimail("status").stdout
    assert run_sql_purge(db) == 0

    (failing,) = list_holds(pimail)["hold"]["queries"]
    succeeded(pimail("legal-hold", "folder:Court"))
    succeeded(pimail("legal-hold", "release", "--stop-query", failing["id"], "--apply"))
    assert {held_id, later_id} <= set(get_held_ids(pimail))
    assert run_sql_purge(db) == 1


@pytest.fixture
def set_time_zone(monkeypatch):
    def set_time_zone(name):
        monkeypatch.setenv("TZ", name)
        time.tzset()

    yield set_time_zone
    monkeypatch.undo()
    time.tzset()


def test_dates_keep_the_time_zone_in_which_the_hold_was_placed(pimail, db, set_time_zone):
    set_time_zone("JST-9")
    succeeded(pimail("legal-hold", "after:2024"))
    set_time_zone("PST8")
    dates = [datetime(2023, 12, 31, hour, 30, tzinfo=UTC) for hour in (14, 15)]
    ids = [archive(db, letter(date=format_datetime(date)), arrived=date) for date in dates]
    assert get_held_ids(pimail) == ids[1:]


@pytest.mark.parametrize("selector", ["1", "subject:lunch"])
def test_released_message_is_not_held_again_until_the_query_is_placed_again(pimail, db, selector):
    raw = letter("Lunch", from_=OPPONENT)
    released_id = archive(db, raw)
    succeeded(pimail("legal-hold", f"from:{OPPONENT}"))
    assert "still holds" in succeeded(pimail("legal-hold", "release", selector, "--apply"))

    archive(db, raw, folder="Other")
    later_id = archive(db, letter("Lunch", from_=OPPONENT))
    assert get_held_ids(pimail) == [later_id]
    assert "(1 new)" in succeeded(pimail("legal-hold", f"from:{OPPONENT}"))
    hold = list_holds(pimail)["hold"]
    assert (hold["ids"], len(hold["queries"])) == ([released_id, later_id], 1)


def test_releasing_the_stored_query_stops_it_and_spares_the_other_queries(pimail, db):
    lease_id, _ = (archive(db, letter(subject, from_=OPPONENT)) for subject in ("Lease", "Lunch"))
    succeeded(pimail("legal-hold", f"from:{OPPONENT}"))
    succeeded(pimail("legal-hold", "subject:lease"))
    preview = succeeded(pimail("legal-hold", "release", f"from:{OPPONENT}"))
    assert preview.startswith("Query: ")
    assert "Would stop" in preview
    assert len(get_held_ids(pimail)) == 2

    succeeded(pimail("legal-hold", "release", f"from:{OPPONENT}", "--apply"))
    archive(db, letter(from_=OPPONENT))
    assert get_held_ids(pimail) == [lease_id]

    succeeded(pimail("legal-hold", "release", "--name=hold", "--apply"))
    archive(db, letter("Lease"))
    assert list_holds(pimail) == {}
    assert row_count(db, "t_hold_queue") == 0


def test_releasing_a_stored_query_releases_only_exact_matches_from_other_holds(pimail, db):
    ids = [archive(db, letter(body=body)) for body in ("One invoice.", "Two invoices.")]
    succeeded(pimail("index"))
    succeeded(pimail("legal-hold", "invoice"))
    succeeded(pimail("legal-hold", *ids, "--name=audit"))
    assert "Matches: 2 messages" in succeeded(pimail("legal-hold", "release", "invoice", "--apply"))
    assert {name: hold["ids"] for name, hold in list_holds(pimail).items()} == {"audit": ids[1:]}


def test_hold_waits_for_a_message_that_is_being_archived(db, home):
    def place_and_evaluate(connection):
        add_standing_hold(connection, "dispute", f"from:{OPPONENT}")
        evaluate_holds(connection)

    with connect(home) as placer, connect(home) as observer, ThreadPoolExecutor() as executor:
        with db.transaction():
            message_id = archive(db, letter(from_=OPPONENT))
            placement = executor.submit(place_and_evaluate, placer)
            blockers = f"SELECT pg_blocking_pids({placer.info.backend_pid})"
            eventually(lambda: placement.done() or scalar(observer, blockers))
        placement.result()
    assert scalar(db, "SELECT array_agg(c_archive) FROM pimail.t_legal_hold") == [message_id]


def test_change_that_commits_after_an_evaluation_is_evaluated_again(pimail, db, home):
    first_id = archive(db, letter(), folder="Legal")
    succeeded(pimail("legal-hold", "folder:Legal"))
    raw = letter()
    message_id = archive(db, raw)
    with connect(home) as evaluator, db.transaction():
        archive(db, raw, folder="Legal")
        evaluate_holds(evaluator)
    assert get_held_ids(pimail) == [first_id, message_id]


def test_concurrent_purges_take_no_match_that_is_archived_after_its_hold(db, home):
    is_finished = Event()

    def repeat(operation):
        with connect(home) as connection:
            while not is_finished.wait(0.002):
                operation(connection)

    expected_ids = []
    with ThreadPoolExecutor() as executor:
        workers = [executor.submit(repeat, each) for each in (run_sql_purge, *[evaluate_holds] * 2)]
        try:
            for index in range(10):
                add_standing_hold(db, "dispute", f"subject:case{index}")
                expected_ids += [insert_expired_message(db, f"case{index}") for _ in range(3)]
                insert_expired_message(db)
            eventually(lambda: set(archived_ids(db)) <= set(expected_ids))
        finally:
            is_finished.set()
    for worker in workers:
        worker.result()
    assert archived_ids(db) == expected_ids

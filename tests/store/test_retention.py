import os
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import psycopg
import pytest

from pimail.settings import Retention
from pimail.store.database import connect, scalar
from pimail.store.holds import place_hold
from pimail.store.messages import load_raw
from pimail.store.migrations import migrate
from pimail.store.programs import newest_server
from pimail.store.retention import expired, purge
from tests.support.ages import add_forward, aged, archived_ids, row_count, set_lifetime
from tests.support.postgres import Server
from tests.support.samples import archive, letter

TWO_WEEKS = Retention(unvalidated_weeks=2)
PLAN = {"plan.pdf": os.urandom(20_000)}


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_everything_is_kept_unless_a_limit_is_set(db):
    ids = [aged(db, 9000, validated=False), aged(db, 9000, validated=True)]
    for weeks in (Retention().unvalidated_weeks, -1, 10**12):
        assert purge(db, Retention(weeks), 100) == 0
    assert archived_ids(db) == ids


def test_weeks_apply_to_unvalidated_mail_alone_and_count_from_its_archiving(db):
    aged(db, 15, validated=False)
    kept = [
        aged(db, 13, validated=False),
        aged(db, 15, validated=True),
        aged(db, 1, validated=False, arrived=datetime(2001, 1, 1, tzinfo=UTC)),
    ]
    assert purge(db, TWO_WEEKS, 100) == 1
    assert archived_ids(db) == kept


def test_a_lifetime_applies_to_one_mailbox_and_counts_from_arrival(db):
    aged(db, 0, validated=True, raw=letter(date=None), arrived=datetime(2001, 1, 1, tzinfo=UTC))
    kept = [
        aged(db, 5 * 365 - 1, validated=True),
        aged(db, 9000, validated=False),
        aged(db, 9000, validated=True, mailbox="accounting@example.org"),
        aged(db, 0, validated=True, arrived=datetime.fromtimestamp(0, UTC)),  # unknown
    ]
    set_lifetime(db, "5 years")
    assert purge(db, Retention(), 100) == 1
    assert archived_ids(db) == kept


@pytest.mark.parametrize("validated", [False, True])
def test_locked_mail_unsent_forwards_and_legal_holds_survive(db, validated):
    locked, on_hold, *unsent, sent = (aged(db, 100, validated=validated) for _ in range(6))
    db.execute("SELECT pimail.wake(%s)", [[locked]])
    place_hold(db, "audit", [on_hold])
    for id, state in zip([*unsent, sent], ["waiting", "queued", "refused", "sent"], strict=True):
        add_forward(db, id, state)
    set_lifetime(db, "30 days")

    assert {group.spared: group.ids for group in expired(db, TWO_WEEKS)} == {
        None: [sent],
        "locked": [locked],
        "legal hold": [on_hold],
        "unsent forward": unsent,
    }
    assert purge(db, TWO_WEEKS, 100) == 1
    assert archived_ids(db) == [locked, on_hold, *unsent]
    for id in archived_ids(db):
        with pytest.raises(psycopg.IntegrityError):
            db.execute("DELETE FROM pimail.t_archive WHERE c_id = %s", [id])


def test_a_blob_goes_with_its_last_message_and_the_identities_stay(db):
    younger = letter(attachments=PLAN)
    aged(db, 30, validated=False, raw=letter(attachments=PLAN))
    id = aged(db, 10, validated=False, raw=younger)
    assert purge(db, TWO_WEEKS, 100) == 1
    assert load_raw(db, id) == younger
    assert purge(db, Retention(1), 100) == 1
    tables = ("t_blob", "t_skeleton", "t_attachment", "t_identity", "t_location")
    assert [row_count(db, table) for table in tables] == [0, 0, 0, 2, 2]


def test_a_purge_spares_a_blob_that_a_new_message_is_reusing(db, home):
    aged(db, 30, validated=False, raw=letter(attachments=PLAN))
    raw = letter(attachments=PLAN)
    with connect(home) as purger, connect(home) as watcher, ThreadPoolExecutor() as thread:
        with db.transaction():
            id = archive(db, raw)
            purging = thread.submit(purge, purger, TWO_WEEKS, 100)
            blockers = f"SELECT pg_blocking_pids({purger.info.backend_pid})"
            wait_until(lambda: scalar(watcher, blockers))
        assert purging.result() == 1
    assert load_raw(db, id) == raw


def test_a_purge_skips_a_message_that_is_being_put_on_hold(db, home):
    id = aged(db, 30, validated=False)
    with connect(home) as purger, db.transaction():
        place_hold(db, "audit", [id])
        assert purge(purger, TWO_WEEKS, 100) == 0


def test_a_filed_copy_of_a_forward_follows_its_original(db):
    original, copy = aged(db, 40, validated=True), aged(db, 20, validated=True)
    db.execute("UPDATE pimail.t_archive SET c_copy_of = %s WHERE c_id = %s", [original, copy])
    set_lifetime(db, "30 days")
    assert [group.ids for group in expired(db, Retention())] == [[original, copy]]
    assert [purge(db, Retention(), 100) for _ in range(2)] == [2, 0]


@pytest.mark.parametrize("held_index", [0, 1])
def test_hold_on_an_original_keeps_its_copy_and_a_kept_copy_becomes_listed(db, held_index):
    ids = [aged(db, 40, validated=True), aged(db, 35, validated=True)]
    db.execute("UPDATE pimail.t_archive SET c_copy_of = %s WHERE c_id = %s", ids)
    place_hold(db, "audit", [ids[held_index]])
    set_lifetime(db, "30 days")
    assert purge(db, Retention(), 100) == held_index
    assert archived_ids(db) == ids[held_index:]
    assert scalar(db, "SELECT array_agg(id) FROM pimail.v_message") == [ids[held_index]]


def test_ciphertext_is_dropped_only_some_days_after_it_was_sent(db):
    id = aged(db, 30, validated=True)
    add_forward(db, id, "sent", encrypted=True, sent_days_ago=8)
    add_forward(db, id, "sent", encrypted=True, sent_days_ago=6)
    add_forward(db, id, "sent", sent_days_ago=8)
    add_forward(db, id, "queued", encrypted=True)
    purge(db, Retention(), 100)
    kept = scalar(db, "SELECT array_agg(c_text IS NOT NULL ORDER BY c_id) FROM pimail.t_redirected")
    assert kept == [False, True, True, True]


def test_archived_bytes_cannot_be_changed(db):
    raw = letter(attachments=PLAN)
    id = aged(db, 0, validated=True, raw=raw)
    for statement in (
        "UPDATE pimail.t_skeleton SET c_bytes = 'forged'",
        "UPDATE pimail.t_blob SET c_bytes = 'forged'",
        "UPDATE pimail.t_cut SET c_offset = 0",
        "UPDATE pimail.t_attachment SET c_name = 'forged'",
        "UPDATE pimail.t_archive SET c_sha256 = 'forged'",
        "DELETE FROM pimail.t_skeleton",
        "DELETE FROM pimail.t_cut",
        "DELETE FROM pimail.t_blob",
        "TRUNCATE pimail.t_archive CASCADE",
    ):
        with pytest.raises(psycopg.IntegrityError):
            db.execute(statement)
    assert load_raw(db, id) == raw


@pytest.fixture
def cron_cluster(tmp_path_factory):
    settings = {
        "shared_preload_libraries": "pg_cron",
        "cron.database_name": "pimail",
        "cron.use_background_workers": "on",
    }
    server = Server(tmp_path_factory.mktemp("cron"), newest_server(), **settings)
    yield server.cluster
    server.stop()


def test_pg_cron_runs_the_same_purge(cron_cluster):
    with psycopg.connect(cron_cluster.url(), autocommit=True) as db:
        migrate(db)
        aged(db, 30, validated=False)
        kept = [aged(db, 30, validated=True), aged(db, 1, validated=False)]
        db.execute("CREATE EXTENSION pg_cron")
        # A schedule by the clock would take up to a minute.
        db.execute("SELECT cron.schedule('pimail-purge', '@reboot', 'SELECT pimail.purge(2)')")
    cron_cluster.stop()
    cron_cluster.start()
    with psycopg.connect(cron_cluster.url(), autocommit=True) as db:
        wait_until(lambda: archived_ids(db) == kept)

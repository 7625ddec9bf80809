"""`queue cancel --before` takes only the forwards that another daemon may have sent."""

import json
from datetime import datetime, timedelta

import pytest

from pimail.store.database import connect
from tests.support.office import Office
from tests.support.pki import identity
from tests.support.postgres import command_line, make_home
from tests.support.samples import archive, letter
from tests.support.troubles import AUDIT, TEAM, hold_offers, put_aside, refuse

SAFE = "safe@example.org"


@pytest.fixture
def restore_office(office, postgres, tmp_path):
    """A function that backs up office, and returns an Office on the restored copy."""
    home = make_home(tmp_path / "restored", postgres.migrated_database())
    with connect(home) as db:
        restored = Office(home, command_line(home), db, office.account, office.relay)

        def restore():
            office.do("backup", "create", tmp_path / "a.dump")
            restored.do("backup", "restore", tmp_path / "a.dump", "--key", office.home.key_file)
            return restored

        yield restore


def cancel_before(office, *options, delay=timedelta(hours=1)):
    time = f"{datetime.now().astimezone() + delay:%Y-%m-%d %H:%M:%S}"
    return office.do("queue", "cancel", "--before", time, *options)


def list_queue(office):
    entries = json.loads(office.do("queue", "list", "--json"))
    return {(e["subject"], e["state"], *e["recipients"]) for e in entries}


def test_blocked_mail_is_left_alone_and_reported(office, restore_office):
    office.open(mapping=["--bcc", AUDIT])
    office.do("mapping", "add", office.address, "--to", SAFE, "--encrypt")
    hold_offers(office)
    refuse(office, AUDIT)
    for subject in ("Old", "An offer", "Another offer"):
        office.account.append(letter(subject))
    office.run_once(1)
    put_aside(office, 3)
    restored = restore_office()
    office.account.append(letter("New"))
    restored.run_once(1)
    before = list_queue(restored)

    assert "Would cancel: 1 message (1 queued)" in cancel_before(restored)
    assert list_queue(restored) == before
    output = cancel_before(restored, "--apply")

    assert "3 messages (2 no-certificate, 1 set-aside, 1 given-up)" in output
    assert list_queue(restored) == {
        ("Old", "given-up", AUDIT),
        ("Old", "no-certificate", SAFE),
        ("New", "no-certificate", SAFE),
        ("Another offer", "set-aside"),
    }
    assert len(json.loads(restored.do("held", "list", "--json"))) == 1
    assert "Cancelled: 1 message" in cancel_before(restored, "--state", "given-up", "--apply")


def test_mail_unblocked_after_restore_is_sent(office, restore_office, tmp_path):
    office.open(mapping=["--bcc", AUDIT])
    office.do("mapping", "add", office.address, "--to", SAFE, "--encrypt")
    hold_offers(office)
    refuse(office, AUDIT)
    for subject in ("Old", "An offer"):
        office.account.append(letter(subject))
    office.run_once(1)
    restored = restore_office()
    office.account.append(letter("New"))
    restored.do("cert", "add", identity(SAFE).write(tmp_path))
    restored.do("queue", "retry", "--state", "given-up", "--apply")
    restored.do("held", "release", 2)
    restored.do("forward", 1, "--mapping", TEAM)
    assert "Run `pimail run --once`" in cancel_before(restored, "--apply")
    restored.run_once(75)

    cancel_before(restored, "--apply")

    assert list_queue(restored) == {
        ("Old", "queued", AUDIT),  # the retry
        ("Old", "queued", AUDIT, SAFE, TEAM),  # the manual forward, and the new certificate
        ("An offer", "queued", AUDIT, SAFE, TEAM),
        ("New", "queued", SAFE),
    }


def test_mail_of_paused_relay_is_left_alone(office, restore_office):
    office.open().do("queue", "pause")
    office.account.append(letter("Paused"))
    office.run_once(75)
    restored = restore_office()
    assert "paused or failing" in cancel_before(restored, "--apply")
    assert list_queue(restored) == {("Paused", "queued", TEAM)}


def test_deferred_mail_is_cancelled_only_if_it_was_due(office, restore_office):
    refuse(office.open(), TEAM, "450 4.2.1 Busy")
    office.account.append(letter())
    office.run_once(75)
    office.db.execute("UPDATE pimail.t_redirected SET c_due = now() + interval '2 hours'")
    restored = restore_office()
    assert "nothing to cancel" in cancel_before(restored, "--apply")
    assert "(1 deferred)" in cancel_before(restored, "--apply", delay=timedelta(hours=3))
    assert list_queue(restored) == set()


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["held", "release", "--mailbox", ""], "not a mail address"),
        (["held", "release", "--reason", ""], "it is blank"),
        (["held", "dismiss", "--reason", " "], "it is blank"),
        (["queue", "cancel", "--mailbox", ""], "not a mail address"),
        (["queue", "cancel", "--to", ""], "not a mail address"),
        (["queue", "cancel", "--before", ""], "does not match"),
        (["queue", "cancel", "--before", "0001-01-01"], "out of range"),
    ],
)
def test_invalid_filter_does_not_select_everything(pimail, db, arguments, expected):
    archive(db, letter())
    result = pimail(*arguments, "--apply")
    assert result.exit_code == 2
    assert expected in result.stderr

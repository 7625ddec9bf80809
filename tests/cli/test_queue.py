"""`pimail queue`, `held` and `forward`, against the real daemon."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.office import eventually
from tests.support.pki import identity
from tests.support.samples import archive, letter
from tests.support.troubles import AUDIT, TEAM, bounce_of, hold_offers, put_aside, refuse, settled


def listed(office, *options, command="queue"):
    return json.loads(office.do(command, "list", "--json", *options))


def states(office, *options):
    return [(each["id"], each["state"], each["recipients"]) for each in listed(office, *options)]


def until(office, *expected):
    eventually(lambda: states(office) == list(expected))


def validated(office):
    return office.column("SELECT c_validated FROM pimail.t_archive ORDER BY c_id")


def test_a_retry_reaches_only_those_who_have_not_had_the_message(office):
    office.open(mapping=["--bcc", AUDIT]).start()
    refuse(office, AUDIT)
    office.account.append(letter())
    until(office, (1, "given-up", [AUDIT]))
    assert "No such user" in office.do("queue", "list")

    refuse(office, AUDIT, "450 4.2.1 Busy")
    office.do("queue", "retry", 1)
    until(office, (1, "deferred", [AUDIT]))

    office.relay.refuse_recipient = None
    assert "Would retry: 1 message (1 deferred)" in office.do("queue", "retry")
    office.do("queue", "retry", "--apply")
    until(office)
    assert [each.recipients for each in office.relay.received] == [(TEAM,), (AUDIT,)]


def test_a_bounce_is_sent_again_or_dismissed(office):
    office.open(mapping=["--bcc", AUDIT]).start()
    office.account.append(letter())
    office.account.append(bounce_of(office.relay.wait_for(1)[0], AUDIT))
    until(office, (1, "bounced", [AUDIT]))

    office.do("queue", "retry", 1)
    again = office.relay.wait_for(2)[1]
    assert again.recipients == (AUDIT,)
    until(office)

    office.account.append(bounce_of(again, AUDIT))
    until(office, (1, "bounced", [AUDIT]))
    office.do("queue", "cancel", 1)
    assert "bounced" not in office.pimail("status").output
    assert (states(office), len(office.relay.received)) == ([], 2)


def test_a_pause_leaves_time_to_choose_what_is_sent(office):
    office.open(mapping=["--bcc", AUDIT]).do("queue", "pause")
    yesterday = datetime.now(UTC) - timedelta(1)
    office.account.append(letter("Sent before the crash"), arrived=yesterday - timedelta(1))
    office.account.append(letter("New"))
    office.start()
    eventually(lambda: [state for _, state, _ in states(office)] == ["queued"] * 2)
    assert "pimail queue resume" in office.do("queue", "list")

    old = ["queue", "cancel", "--before", f"{yesterday.astimezone():%Y-%m-%d %H:%M}"]
    assert "Would cancel: 1 message" in office.do(*old)
    assert len(states(office)) == 2
    office.do(*old, "--apply")
    office.do("queue", "cancel", "--to", AUDIT.upper(), "--apply")
    assert not office.relay.received

    office.do("queue", "resume", office.address)
    settled(office)
    (sent,) = office.relay.received
    assert (sent.recipients, sent.message["Subject"]) == ((TEAM,), "New")
    assert validated(office) == [True, True]


def test_cancelling_the_wait_for_a_certificate_unlocks_the_message(office):
    office.open(mapping=["--encrypt"]).start()
    office.account.append(letter())
    until(office, (1, "no-certificate", [TEAM]))
    office.do("queue", "cancel", 1)
    settled(office)
    assert (states(office), validated(office), office.relay.received) == ([], [True], [])


def test_mail_that_was_set_aside_is_tried_again_or_closed(office):
    hold_offers(office.open())
    office.account.fill([letter("First offer"), letter("Second offer")])
    office.start()
    eventually(lambda: len(listed(office, command="held")) == 2)
    office.db.execute("DELETE FROM pimail.t_rules")
    for id in (1, 2):
        put_aside(office, id)
    assert states(office) == [(2, "set-aside", []), (1, "set-aside", [])]
    assert "pimail queue retry 1" in office.pimail("forward", 1).stderr

    office.do("queue", "retry", 1)
    office.do("queue", "cancel", 2)
    settled(office)
    assert (states(office), validated(office)) == ([], [True, True])
    assert office.column("SELECT c_archive FROM pimail.t_delivery") == [1]
    assert len(office.relay.received) == 1


def test_a_release_validates_and_forwards_once(office):
    hold_offers(office.open())
    office.account.fill([letter("An offer\x1b[2J"), letter("Another offer")])
    office.start()
    eventually(lambda: len(listed(office, "--reason", "OFFERS", command="held")) == 2)
    assert "\x1b" not in office.do("held", "list")
    assert "pimail held release 1" in office.pimail("forward", 1).stderr
    assert "no message 3" in office.pimail("held", "release", 1, 3).stderr
    assert "Would release and forward 2 messages" in office.do("held", "release")
    assert len(listed(office, command="held")) == 2

    office.do("held", "release", 1)
    settled(office)
    assert (len(office.relay.received), validated(office)) == (1, [True, False])
    assert f"is not held. Sent to {TEAM}" in office.pimail("held", "release", 1).stderr


def test_dismissed_mail_stays_held_unreported_and_can_still_be_released(office):
    hold_offers(office.open())
    office.account.fill([letter("An offer"), letter("Another offer")])
    office.run_once()
    assert "Would dismiss 2 messages" in office.do("held", "dismiss")
    assert "no message 3" in office.pimail("held", "dismiss", 1, 3).stderr
    assert len(listed(office, command="held")) == 2

    office.do("held", "dismiss", "--apply")
    assert "held and not forwarded" not in office.pimail("status").output
    assert "nothing to release" in office.do("held", "release", "--apply")
    assert len(listed(office, "--dismissed", command="held")) == 2

    office.do("held", "release", 2)
    office.run_once()
    assert (len(office.relay.received), validated(office)) == (1, [False, True])


def test_a_forward_by_hand_is_a_new_message_under_the_encryption_rule(office, tmp_path):
    office.open().start()
    office.account.append(letter(body="The code is 7731."))
    office.relay.wait_for(1)
    office.do("mapping", "add", office.address, "--name", "Audit", "--to", AUDIT, "--by-rule")
    audit = identity(AUDIT)
    office.do("cert", "add", audit.write(tmp_path))

    office.do("forward", 1)
    office.do("forward", 1, "--mapping", "audit")
    settled(office)
    assert len({each.message["Message-ID"] for each in office.relay.to(TEAM)}) == 2
    (sealed,) = office.relay.to(AUDIT)
    assert b"7731" not in sealed.data
    assert b"7731" in audit.decrypt(sealed.data)


def test_imported_mail_is_forwarded_when_asked(office):
    id = archive(office.open().db, letter(), mailbox=office.address)
    assert "No daemon is running" in office.do("forward", id, id)
    assert states(office) == [(id, "pending", [TEAM])]
    office.run_once()
    assert len(office.relay.to(TEAM)) == 1


def test_a_forward_by_hand_cannot_overtake_the_filter(office):
    office.configure(scanners={"clamav": str(office.home.path / "no-socket")})
    office.open().account.append(letter())
    office.run_once(75)
    assert states(office) == [(1, "waiting", [])]
    assert "yet to judge" in office.pimail("forward", 1).stderr


@pytest.mark.parametrize(
    ("command", "complaint"),
    [
        ("queue retry 1", "nothing to retry"),
        ("queue cancel 2", "no message 2"),
        ("queue cancel 99999999999999999999", "not in the range"),
        ("queue list --mailbox nobody@example.org", "There is no mailbox"),
        ("queue pause", "no relay"),
        ("held release one", "not a valid message id"),
        ("forward 1", "has no mapping"),
    ],
)
def test_wrong_usage_names_its_cause(pimail, db, command, complaint):
    archive(db, letter())
    result = pimail(*command.split())
    assert result.exit_code == 2
    assert complaint in result.stderr


def test_cancel_for_one_recipient_reports_undecided_mail(office):
    office.account.append(letter())
    office.configure(scanners={"clamav": str(office.home.path / "absent")})
    office.open(mapping=["--cc", AUDIT]).run_once(75)

    output = office.do("queue", "cancel", "--to", AUDIT, "--apply")

    assert "undecided: 1 message (1 waiting)" in output
    assert f"--drop {AUDIT}" in output
    assert "undecided" not in office.do("queue", "cancel", "--to", "other@example.org", "--apply")

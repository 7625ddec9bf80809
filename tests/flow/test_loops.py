"""What comes back from a forward is archived, and every exchange ends."""

from itertools import count

import pytest

from pimail.mail.exchanges import MAX_SIMILAR_ROUNDS
from pimail.mail.judging import MAX_UNMATCHED_BOUNCES
from tests.support.accounts import Mailbox
from tests.support.forked import run_once
from tests.support.outcomes import get_outcomes, get_suppressed_count
from tests.support.samples import letter
from tests.support.troubles import AUDIT, TEAM, bounce_of, refuse


def forward_one(office, *mapping):
    office.account.fill([letter("Order")])
    run_once(office.open(mapping=mapping).home)
    return office.relay.received[0]


def exchange(office, answer, rounds):
    """Runs until a round sends nothing, and gives each forward to `answer`."""
    answered = 0
    for _ in range(rounds):
        office.run_once(None)
        forwards = office.relay.received[answered:]
        if not forwards:
            return
        answered += len(forwards)
        for forward in forwards:
            answer(forward)
    pytest.fail("it goes on")


def test_a_bounce_is_archived_tied_to_its_recipient_reported_and_not_forwarded(office):
    forward = forward_one(office, "--cc", AUDIT)
    office.account.append(bounce_of(forward, AUDIT))

    assert "a forward bounced" in office.run_once().stderr

    order, bounce = office.ids()
    states = office.db.execute("SELECT c_address, c_state::text FROM pimail.t_delivery")
    assert dict(states.fetchall()) == {TEAM: "sent", AUDIT: "bounced"}
    assert f"the forward to {AUDIT} bounced; message {bounce}" in office.do("show", order)
    assert "Mailbox full" in office.pimail("status").stdout
    assert len(office.relay.received) == 1


def test_a_bounce_of_someone_elses_mail_is_forwarded(office):
    forward_one(office)
    report = "Final-Recipient: rfc822; client@example.net\nAction: failed\nStatus: 5.1.1\n"
    office.account.append(letter("Undelivered Mail", report, from_="MAILER-DAEMON@example.net"))

    office.run_once()

    assert office.relay.received[1].message["Subject"] == "Undelivered Mail"


@pytest.mark.parametrize(
    ("headers", "threads", "forwards"),
    [
        ({"from_": TEAM, "auto_submitted": "auto-replied"}, False, 1),
        ({"from_": "desk@example.net", "auto_submitted": "auto-generated"}, True, 1),
        ({"from_": TEAM}, True, 1),
        ({"from_": TEAM}, False, 11),
        ({"from_": "alias-member@example.net"}, True, 11),
    ],
    ids=["marked", "a help desk", "unmarked", "unmarked and unthreaded", "behind an alias"],
)
def test_an_autoresponder_is_archived_and_the_exchange_ends(office, headers, threads, forwards):
    office.account.fill([letter("Order")])
    office.open()

    def answer(forward):
        thread = forward.message["Message-ID"] if threads else None
        office.account.append(letter("I am away", in_reply_to=thread, **headers))

    exchange(office, answer, forwards + 2)

    assert len(office.relay.received) <= forwards + 1
    assert len(office.ids()) == len(office.relay.received) + 1


def test_two_mailboxes_that_map_to_each_other_get_each_message_once(office, dovecot):
    accounts = {each.user: each for each in (office.account, dovecot.account())}
    one, other = accounts.values()
    one.fill([letter("To one")])
    other.fill([letter("To the other")])
    servers = "--imap", other.url, "--smtp", office.relay.url
    office.open(to=other.user)
    office.do("mailbox", "add", other.user, *servers, "--password-stdin", input=other.password)
    office.do("mapping", "add", other.user, "--to", one.user, "--since=all", "--apply")

    exchange(office, lambda forward: accounts[forward.recipients[0]].append(forward.data), 3)

    assert len(one.uids()) == len(other.uids()) == 2
    assert len(office.ids()) == 4
    assert office.column("SELECT c_id FROM pimail.t_archive WHERE c_held") == []


def test_a_target_that_redirects_the_forward_back_gets_it_once(office):
    office.account.fill([letter()])
    office.open()
    hop = b"Received: from team.example.org\r\n"

    exchange(office, lambda forward: office.account.append(hop + forward.data), 2)

    assert len(office.relay.received) == 1
    assert get_outcomes(office) == {"Order 1042": ("suppressed", "loop")}


@pytest.mark.parametrize("renamed", [False, True], ids=["as it is", "with a new Message-ID"])
def test_a_forward_that_is_filed_in_sent_is_no_second_message(office, renamed):
    office.account.create("Sent")
    forward = forward_one(office, "--folder", "INBOX", "--folder", "Sent")
    message_id = forward.message["Message-ID"].encode()
    office.account.append(
        forward.data.replace(message_id, b"<own@example.org>" if renamed else message_id), "Sent"
    )

    office.run_once()

    assert len(office.relay.received) == 1
    assert office.column("SELECT subject FROM pimail.v_message") == ["Order"]


def test_only_identified_replies_and_bounces_are_suppressed(office):
    forward = forward_one(office)
    forward_id, loop_mark = forward.message["Message-ID"], forward.message["X-Pimail-Loop"]
    in_thread = {"in_reply_to": "<2@example.org>", "references": f"{forward_id} <2@example.org>"}
    failure = f"Final-Recipient: rfc822; {TEAM}\nAction: failed\nStatus: 5.2.2\n\n"
    quoting_header = f"Message-ID: <2@example.org>\n\nMessage-ID: {forward_id}\n"
    daemon = {"from_": "MAILER-DAEMON@example.org"}
    sent, automatic = ("forwarded", "sent"), ("suppressed", "automatic_reply")
    cases = {
        "Supplier's help desk": (sent, {"auto_submitted": "auto-generated", **in_thread}),
        "Supplier is away": (sent, {"auto_submitted": "auto-replied", **in_thread}),
        "Out of office: who covers my clients?": (sent, {"from_": TEAM}),
        "Later in the thread": (sent, {"from_": TEAM, **in_thread}),
        "Away, to other mail": (sent, {"from_": TEAM, "x_autoreply": "yes", **in_thread}),
        "Bounce of other mail": (sent, {"body": failure, **daemon}),
        "Bounce in the thread": (sent, {"body": failure, **daemon, **in_thread}),
        "Bounce that quotes a forward": (sent, {"body": failure + quoting_header, **daemon}),
        "Forged loop mark": (("held", "possible_loop"), {"x_pimail_loop": loop_mark}),
        "Undeliverable goods": (
            ("held", "possible_report"),
            {"from_": "postmaster@example.com", "in_reply_to": forward_id},
        ),
        "Postmaster quotes the header": (
            ("held", "possible_report"),
            {
                "from_": "postmaster@example.net",
                "body": "Your mail could not be delivered, call me:\n\n"
                + forward.data.partition(b"\r\n\r\n")[0].decode(),
            },
        ),
        "Generated by a stranger": (
            ("held", "possible_report"),
            {"auto_submitted": "auto-generated", "in_reply_to": forward_id},
        ),
        "Colleague through a CRM": (
            ("held", "possible_report"),
            {"from_": AUDIT, "auto_submitted": "auto-generated", "in_reply_to": forward_id},
        ),
        "Declared reply": (automatic, {"auto_submitted": "auto-replied", "references": forward_id}),
        "Automatic reply: Exchange": (
            automatic,
            {"from_": "member@example.org", "return_path": "<>", "in_reply_to": forward_id},
        ),
        "Own reply": (
            ("suppressed", "recipients_skipped"),
            {"from_": TEAM, "in_reply_to": forward_id},
        ),
    }
    office.account.fill([letter(subject, **fields) for subject, (_, fields) in cases.items()])

    office.run_once()

    expected = {subject: outcome for subject, (outcome, _) in cases.items()}
    assert get_outcomes(office) == {"Order": sent, **expected}
    assert office.column("SELECT c_id FROM pimail.t_delivery WHERE c_state = 'bounced'") == []
    assert get_suppressed_count(office) == 3


@pytest.mark.parametrize("recipient", [TEAM, "alias-member@example.net", ""])
def test_loop_of_bounces_that_quote_nothing_ends(office, recipient):
    office.account.fill([letter("Order")])
    office.open()
    numbers = count()

    def bounce(forward):
        subject, body = f"Failure {next(numbers)}", f"550 5.1.1 {recipient} is unknown"
        office.account.append(letter(subject, body, from_="MAILER-DAEMON@example.net"))

    exchange(office, bounce, MAX_UNMATCHED_BOUNCES + 2)

    assert list(get_outcomes(office).values())[-1] == ("held", "possible_loop")


def test_loop_with_a_ticket_system_that_cites_its_own_id_ends(office):
    office.account.fill([letter("Order")])
    office.open()
    numbers = count(100)

    def acknowledge(forward):
        ticket_id = f"<{next(numbers)}@example.net>"
        references = f"{forward.message['References']} {forward.message['Message-ID']} {ticket_id}"
        fields = {"from_": "desk@example.net", "auto_submitted": "auto-generated"}
        office.account.append(
            letter(f"Ticket {ticket_id}", in_reply_to=ticket_id, references=references, **fields)
        )

    exchange(office, acknowledge, MAX_SIMILAR_ROUNDS + 2)

    assert list(get_outcomes(office).values())[-1] == ("held", "possible_loop")


def test_forged_loop_token_of_another_mailbox_suppresses_nothing(office, dovecot):
    other = Mailbox(office.pimail, dovecot.account(), office.relay)
    office.open(to=other.address)
    other.add()
    office.do("mapping", "add", other.address, "--to", TEAM)
    other.account.append(letter("Order"))
    office.run_once()
    loop_mark = office.relay.received[0].message["X-Pimail-Loop"]

    office.account.append(letter("Forged", x_pimail_loop=loop_mark))
    office.run_once()
    other.account.append(office.relay.received[1].data)
    office.run_once()

    assert get_outcomes(office, other.address) == {"Forged": ("forwarded", "sent")}
    assert get_outcomes(office)["Forged"] == ("held", "possible_loop")


def test_loop_of_new_messages_ends_although_another_recipient_is_refused(office):
    office.account.fill([letter("Order")])
    office.open(mapping=["--cc", AUDIT])
    refuse(office, AUDIT)
    numbers = count(100)

    def acknowledge(forward):
        office.account.append(letter(f"[Ticket {next(numbers)}] received", from_=TEAM))

    exchange(office, acknowledge, MAX_SIMILAR_ROUNDS + 2)

    assert len(office.relay.received) == MAX_SIMILAR_ROUNDS + 1
    assert list(get_outcomes(office).values())[-1] == ("held", "possible_loop")


@pytest.mark.parametrize("address", ["alias-member@example.net", ""])
def test_bounce_for_another_address_is_reported_and_marks_no_recipient(office, address):
    forward = forward_one(office, "--cc", AUDIT)
    office.account.append(bounce_of(forward, address))
    office.run_once()

    message_id, _ = office.ids()
    assert office.column("SELECT c_state::text FROM pimail.t_delivery") == ["sent", "sent"]
    assert "not a mapped recipient" in office.pimail("status").stdout
    assert f"bounced for {address or 'an unnamed address'}" in office.do("show", message_id)
    assert "nothing to retry" in office.pimail("queue", "retry", message_id).output
    office.run_once()
    assert len(office.relay.received) == 1

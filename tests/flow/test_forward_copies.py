"""A copy of our forward is identified by its content, and is erased with its original."""

import json
from email import message_from_bytes, policy

import pytest

from pimail.store.database import scalar
from tests.support import pki
from tests.support.ages import tamper
from tests.support.leftovers import list_mentioning_relations
from tests.support.samples import letter
from tests.support.troubles import TEAM, bounce_of

APPLICANT = "applicant@example.net"
ERASE_APPLICANT = ("erase", f"from:{APPLICANT}", "OR", f"to:{APPLICANT}", "--reference=R-17")


def forward_application(office, to=TEAM):
    """Return the forward, as the relay received it."""
    office.account.create("Sent")
    attachments = {"cv.txt": b"The applicant's curriculum. " * 300}
    raw = letter("Applicant", "An applicant writes.", attachments=attachments, from_=APPLICANT)
    office.account.fill([raw])
    office.open(to=to).run_once()
    return office.relay.received[0]


def rewrite_as_provider(forward):
    """Replace Message-ID and From, and re-encode the text."""
    message = message_from_bytes(forward.data, policy=policy.SMTP)
    message.replace_header("Message-ID", "<replaced@provider.example>")
    message.replace_header("From", "Account <account@provider.example>")
    body = message.get_body()
    body.set_content(body.get_content(), cte="base64")
    return b"Received: by provider.example\r\n" + message.as_bytes()


def list_visible_subjects(office):
    return office.column("SELECT subject FROM pimail.v_message ORDER BY id")


def add_second_mailbox(office, account):
    """Watch `account`, and forward its mail to TEAM."""
    servers = "--imap", account.url, "--smtp", office.relay.url
    office.do("mailbox", "add", account.user, *servers, "--password-stdin", input=account.password)
    office.do("mapping", "add", account.user, "--to", TEAM, "--since=all", "--apply")


def test_forged_loop_header_hides_nothing_and_is_not_erased(office):
    forward = forward_application(office)
    key = scalar(office.db, "SELECT c_key FROM pimail.t_redirected")
    forgeries = [
        letter("Threat", "A harpsichord.", x_pimail_loop=f"; forward={key}"),
        forward.data.replace(b"An applicant writes.", b"A harpsichord."),
        forward.data.replace(b"Subject: Applicant", b"Subject: Harpsichord"),
        letter(
            "Undelivered Mail",
            f"A harpsichord.\n\nMessage-ID: <pimail.{key}@example.org>\nSubject: Applicant\n"
            f"To: {TEAM}\nReply-To: {APPLICANT}\nX-Pimail-Loop: ; forward={key}\n",
            from_="MAILER-DAEMON@else.example",
        ),
    ]
    office.account.fill(forgeries)
    office.run_once(None)
    office.do("index")

    assert "4 messages under" in office.do("legal-hold", "harpsichord")
    office.do("legal-hold", "release", "--name=hold", "--apply")
    assert "names them stays: 3 messages" in office.do(*ERASE_APPLICANT, "--apply")
    assert sorted(office.archived()) == sorted(forgeries)


def test_copy_that_the_provider_rewrote_is_unlisted_and_shares_the_hold(office):
    office.account.append(rewrite_as_provider(forward_application(office)), "Sent")
    office.run_once()
    assert list_visible_subjects(office) == ["Applicant"]
    original_id, copy_id = office.ids()

    assert "1 message under" in office.do("legal-hold", "subject:applicant")
    office.do("erase", f"id:{copy_id}", "--apply")
    assert "Kept under a legal hold: 1 message" in office.do(*ERASE_APPLICANT, "--apply")
    assert office.ids() == [original_id, copy_id]

    office.do("legal-hold", "release", original_id, "--apply")
    office.do(*ERASE_APPLICANT, "--apply")
    assert office.ids() == []


def test_held_copy_outlives_its_original_visibly_and_is_erased_on_release(office):
    office.account.append(forward_application(office).data, "Sent")
    office.run_once()
    _, copy_id = office.ids()
    office.do("legal-hold", f"to:{TEAM}")

    assert f"erased when their last hold ends: {copy_id}" in office.do(*ERASE_APPLICANT, "--apply")
    office.do("index")
    assert [hit["id"] for hit in search(office, "curriculum")] == [copy_id]

    assert "Copies of erased mail" in office.do("legal-hold", "release", "--name=hold")
    office.do("legal-hold", "release", "--name=hold", "--apply")
    assert list_mentioning_relations(office.db, "applicant") == []


def search(office, query):
    return json.loads(office.pimail("search", query, "--json").stdout)


@pytest.mark.parametrize("is_erased_first", [False, True])
def test_every_caused_copy_is_erased_whenever_it_is_read(office, dovecot, is_erased_first):
    second_account = dovecot.account()
    second_account.create("Sent")
    first_forward = forward_application(office, to=second_account.user)
    add_second_mailbox(office, second_account)
    second_account.append(b"Received: by second.example\r\n" + first_forward.data)
    second_account.append(letter("Unrelated"))
    office.run_once()
    (second_forward,) = [each for each in office.relay.to(TEAM) if b"Applicant" in each.data]
    office.db.execute("ANALYZE")

    if is_erased_first:
        office.do(*ERASE_APPLICANT, "--apply")
    office.account.append(rewrite_as_provider(first_forward), "Sent")
    office.account.append(bounce_of(first_forward, second_account.user))
    second_account.append(second_forward.data, "Sent")
    second_account.append(bounce_of(second_forward, TEAM))
    office.run_once(None)
    office.do("index")
    office.db.execute("ANALYZE")
    if not is_erased_first:
        assert "With them: 5 copies" in office.do(*ERASE_APPLICANT, "--apply")

    assert list_visible_subjects(office) == ["Unrelated"]
    assert list_mentioning_relations(office.db, "applicant") == []
    history = json.loads(office.do("erase", "--history", "--json"))
    assert sum(len(erasure["messages"]) for erasure in history) == 6
    assert {erasure["reference"] for erasure in history} == {"R-17"}
    office.account.renumber()
    office.run_once()
    assert (len(office.ids()), len(office.relay.received)) == (1, 3)


@pytest.mark.parametrize(("word", "expected_count"), [("curriculum", 1), ("harpsichord", 0)])
def test_daemon_erases_a_late_copy_once_the_holds_rule_it_out(office, word, expected_count):
    forward = forward_application(office)
    office.do(*ERASE_APPLICANT, "--apply")
    office.do("legal-hold", word)
    office.account.append(forward.data, "Sent")
    office.run_once()
    office.do("index")
    office.run_once()
    assert len(office.ids()) == expected_count


def test_encrypted_copy_is_recognised_after_its_ciphertext_was_dropped(office, tmp_path):
    office.do("cert", "add", pki.identity(TEAM).write(tmp_path))
    forward = forward_application(office)
    office.db.execute("SELECT pimail.purge(0, ciphertext_days => -1)")
    assert office.column("SELECT c_text FROM pimail.t_redirected") == [None]

    office.account.append(forward.data, "Sent")
    office.run_once()
    assert (len(office.ids()), list_visible_subjects(office)) == (2, ["Applicant"])
    office.do(*ERASE_APPLICANT, "--apply")
    assert office.ids() == []


def test_erased_bounce_is_not_quoted_by_the_message_that_it_reported_on(office):
    office.account.append(bounce_of(forward_application(office), TEAM))
    office.run_once()
    assert "pimail.t_event" in list_mentioning_relations(office.db, "Mailbox full")

    office.do("erase", "from:MAILER-DAEMON@example.org", "--apply")

    assert list_mentioning_relations(office.db, "Mailbox full") == []
    assert "bounced" in office.do("show", *office.ids())


def test_purging_an_intermediate_copy_does_not_cut_the_chain(office, dovecot):
    second_account = dovecot.account()
    second_account.append(forward_application(office, to=second_account.user).data)
    add_second_mailbox(office, second_account)
    office.run_once()
    second_account.append(bounce_of(office.relay.to(TEAM)[0], TEAM))
    office.run_once()
    _, intermediate_id, _ = office.ids()
    office.db.execute("DELETE FROM pimail.t_archive WHERE c_id = %s", [intermediate_id])

    office.do(*ERASE_APPLICANT, "--apply")
    assert office.ids() == []


def test_damaged_original_blocks_neither_its_copy_nor_its_erasure(office):
    forward = forward_application(office)
    tamper(office.db, "DELETE FROM pimail.t_blob")
    office.account.append(forward.data, "Sent")
    office.run_once()
    assert len(office.ids()) == 2
    assert "Erased 1 message" in office.do(*ERASE_APPLICANT, "--apply")

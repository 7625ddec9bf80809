"""Placeholders and truncated bodies are reported and retried, and never archived or removed."""

import json

import pytest

from pimail.flow.integrity import BodyValidator
from tests.support.office import eventually
from tests.support.placeholders import COURIER_PLACEHOLDER, EXCHANGE_PLACEHOLDER, EXCHANGE_SUBJECT
from tests.support.samples import letter
from tests.support.watching import faults, forwarded, orders

DELETE = ("--after", "delete", "--apply")
PLAIN = b"Message-ID: <1@example.net>\r\nSubject: Contract\r\n\r\n" + b"A clause.\r\n" * 50


def get_source_verdicts(office):
    report = json.loads(office.pimail("verify", "--source", "--json").stdout)
    return {check["folder"]: check["verdict"] for check in report["folders"]}


@pytest.mark.parametrize(
    "body",
    [EXCHANGE_PLACEHOLDER, COURIER_PLACEHOLDER, b"", b"\r\n", PLAIN[:20], PLAIN[:-5], PLAIN[:-22]],
    ids=["exchange", "courier", "empty", "blank", "in header", "in line", "at line end"],
)
def test_incomplete_body_is_retried_and_never_archived_or_deleted(office, imap_proxy, body):
    office.account.append(PLAIN)
    office.open("--imap", imap_proxy.url(), *DELETE)
    imap_proxy.replace_body(1, body)
    office.run_once(75)
    assert (office.archived(), office.account.flags()) == ([], {1: set()})
    assert "unfetchable" in faults(office)
    assert get_source_verdicts(office)["INBOX"] != "OK"

    imap_proxy.heal()
    office.run_once()
    assert (office.archived(), office.account.uids()) == ([PLAIN], [])
    assert forwarded(office) == {"Contract": 1}


def test_calendar_of_placeholders_blocks_no_mail_and_is_not_moved(office):
    office.account.create("Done")
    office.account.fill([EXCHANGE_PLACEHOLDER] * 30, "Calendar")
    office.account.fill(orders([1]), "Orders")
    office.open("--after=move", "--after-folder=Done", "--apply", to=None)
    office.run_once(75)
    assert office.column("SELECT subject FROM pimail.v_message") == ["Order 1"]
    assert len(office.account.uids("Calendar")) == 30
    assert faults(office).keys() == {"unfetchable"}
    assert get_source_verdicts(office)["Calendar"] == "INCONCLUSIVE"


def test_real_mail_that_imitates_a_placeholder_is_forwarded(office):
    office.account.append(b"Received: from a.example by mx.example.org\r\n" + EXCHANGE_PLACEHOLDER)
    office.account.append(letter(EXCHANGE_SUBJECT, EXCHANGE_PLACEHOLDER.decode().replace("\r", "")))
    office.open().run_once()
    assert len(office.ids()) == len(office.relay.received) == 2
    assert get_source_verdicts(office) == {"INBOX": "OK"}


def test_overestimated_sizes_do_not_prevent_archiving_or_deletion(office, imap_proxy):
    office.account.fill(messages := [*orders(range(3)), PLAIN + b"no final line ending"])
    imap_proxy.rewrite(rb"RFC822.SIZE (\d+)", rb"RFC822.SIZE 9\1")
    imap_proxy.rewrite(rb"Dovecot.* ready", b"The Microsoft Exchange IMAP4 service is ready")
    office.open("--imap", imap_proxy.url(), *DELETE).run_once()
    assert (sorted(office.archived()), office.account.uids()) == (sorted(messages), [])


def accept_every_body():
    """Release 0.1.0 archived whatever the server sent."""
    BodyValidator.find_defects = lambda *_, **__: {}


def test_archived_placeholder_never_leads_to_an_expunge(office, imap_proxy):
    office.account.append(PLAIN)
    office.open("--imap", imap_proxy.url())
    imap_proxy.replace_body(1, EXCHANGE_PLACEHOLDER)
    office.run_once(prepare=accept_every_body)
    assert office.archived() == [EXCHANGE_PLACEHOLDER]

    office.mailbox.edit(*DELETE)
    office.run_once(75)
    assert office.account.flags() == {1: set()}
    assert "placeholder" in faults(office)["unfetchable"]
    assert get_source_verdicts(office) == {"INBOX": "INCONCLUSIVE"}

    imap_proxy.heal()
    office.run_once()
    assert (office.archived(), office.account.uids()) == ([EXCHANGE_PLACEHOLDER, PLAIN], [])
    assert forwarded(office)["Contract"] == 1


def test_quiet_check_does_not_open_a_folder_whose_newest_item_is_unfetchable(office, imap_proxy):
    office.configure(reading={"poll_seconds": 0.1})
    office.account.create("Calendar")
    office.open("--imap", imap_proxy.url(), to=None)
    office.account.append(EXCHANGE_PLACEHOLDER, "Calendar")
    office.start()
    eventually(lambda: "unfetchable" in faults(office))
    office.db.execute("UPDATE pimail.t_unread SET c_failures = 20")  # the longest back-off

    def has_quiet_checks():
        verbs = b" ".join(line.split()[1] for line in imap_proxy.commands if b" " in line)
        return b"LIST IDLE NOOP LIST IDLE" in verbs

    imap_proxy.reset_counts()
    eventually(has_quiet_checks)


def test_empty_body_with_a_stated_size_of_zero_is_never_deleted(office, imap_proxy):
    office.account.append(PLAIN)
    imap_proxy.rewrite(rb"RFC822.SIZE \d+", b"RFC822.SIZE 0")
    imap_proxy.replace_body(1, b"")
    office.open("--imap", imap_proxy.url(), *DELETE, to=None).run_once()
    assert office.account.flags() == {1: set()}

"""What --after does at the source, and all that it must leave alone."""

from datetime import UTC, datetime

import pytest

from pimail.store.post_archive import PendingFilter, list_pending_locations
from tests.support.office import eventually
from tests.support.proxy import Proxy
from tests.support.samples import letter

DELETE = ("--after", "delete", "--apply")
ARRIVED_AT = datetime(2024, 5, 6, tzinfo=UTC)
HEADER = b"Message-ID: <1@example.net>\r\nSubject: Alarm\r\n\r\n"


def refuse_by_subject(received):
    replies = {"deferred": "451 4.3.0 Later", "refused": "554 5.6.0 No"}
    return replies.get(received.message["Subject"])


def test_a_running_daemon_marks_mail_as_read_once(office):
    office.configure(reading={"poll_seconds": 0.3})
    office.open("--after", "seen").start()
    first = office.account.append(letter())
    eventually(lambda: office.account.flags() == {first: {"\\Seen"}})

    with office.account.client("INBOX") as owner:
        owner.remove_flags([first], ["\\Seen"])
    second = office.account.append(letter())
    eventually(lambda: office.account.flags()[second])
    assert office.account.flags()[first] == set()


@pytest.mark.parametrize("hidden", ["NOTHING", "MOVE"])
def test_moved_mail_is_neither_archived_nor_sent_again(office, hidden):
    office.account.create("Traités")
    office.account.append(raw := letter())
    with Proxy(office.account.server.port) as proxy:
        proxy.hide_capabilities(hidden)
        office.open("--imap", proxy.url(), "--after=move", "--after-folder=traités", "--apply")
        office.run_once()
        assert office.account.uids() == []
        office.run_once()
    assert office.account.messages("Traités") == {1: raw}
    assert (office.archived(), len(office.relay.received)) == ([raw], 1)


def test_only_mail_that_is_old_enough_and_forwarded_is_deleted(office):
    office.relay.refuse_message = refuse_by_subject
    for subject in ("sent", "deferred", "refused"):
        office.account.append(letter(subject))
    office.open(*DELETE, "--after-days", 30)
    office.run_once(None)
    assert office.account.uids() == [1, 2, 3]

    office.db.execute("UPDATE pimail.t_archive SET c_received = c_received - interval '31 days'")
    office.account.append(letter("recent"))
    office.run_once(None)
    assert office.account.uids() == [2, 3, 4]


def test_mail_that_waits_for_a_certificate_stays(office):
    office.account.append(letter())
    office.open(*DELETE, mapping=["--encrypt"])
    office.run_once(75)
    assert office.account.flags() == {1: set()}


def test_held_mail_stays(office, tmp_path):
    (tmp_path / "rules.toml").write_text(
        '[[rule]]\nname = "Ads"\nsubject = "offer"\naction = "hold"'
    )
    office.account.append(letter("Offer"))
    office.account.append(letter("Order"))
    office.open(*DELETE).do("rule", "load", tmp_path / "rules.toml")
    office.run_once(None)
    assert office.account.flags() == {1: set()}


def test_mail_that_the_archive_cannot_rebuild_stays(office):
    office.account.append(letter(attachments={"plan.bin": bytes(range(256)) * 200}))
    office.account.append(letter())
    office.open(to=None)
    office.run_once()
    office.db.execute(
        "SET session_replication_role = replica"
    )  # past the triggers, like a bad disk
    office.db.execute("UPDATE pimail.t_blob SET c_bytes = overlay(c_bytes PLACING 'x' FROM 9)")

    office.mailbox.edit(*DELETE)
    office.account.append(b"Subject: sound\r\n\r\n")
    assert "Message 1 is damaged in the archive" in office.run_once(75).stdout
    assert office.account.uids() == [1]
    assert "in spite of --after. Message 1 is damaged" in office.pimail("status").output


def test_mail_that_someone_else_marked_as_deleted_is_not_expunged(office):
    office.account.append(letter("sent"))
    office.account.append(letter("deferred"), flags=["\\Deleted"])
    office.relay.refuse_message = refuse_by_subject
    office.open(*DELETE)
    office.run_once(75)
    assert office.account.flags() == {2: {"\\Deleted"}}


def test_a_server_that_can_only_expunge_everything_is_left_alone(office):
    office.account.append(letter())
    with Proxy(office.account.server.port) as proxy:
        proxy.hide_capabilities("UIDPLUS")
        office.open("--imap", proxy.url(), *DELETE)
        office.run_once(75)
    assert office.account.flags() == {1: set()}
    assert "lacks UIDPLUS" in office.pimail("status").output


def test_a_uid_that_now_holds_another_message_is_not_deleted(office):
    office.account.append(letter("first"))
    backup = office.account.snapshot()
    office.account.append(letter("lost in the restore"))
    office.open()
    office.run_once()

    office.account.restore(backup)
    assert office.account.append(other := letter("took its UID")) == 2
    office.relay.refuse_message = "451 4.3.0 Later"
    office.mailbox.edit(*DELETE)
    office.run_once(75)
    assert office.account.messages() == {2: other}


def list_variant_bytes(office):
    return sorted(office.column("SELECT eml FROM pimail.v_variant"))


@pytest.mark.parametrize("is_renumbered", [False, True])
def test_other_bytes_with_equal_header_size_and_date_are_forwarded_before_deletion(
    office, is_renumbered
):
    snapshot = office.account.snapshot()
    office.account.append(first := HEADER + b"door 1\r\n", arrived=ARRIVED_AT)
    office.open().run_once()
    office.account.restore(snapshot)
    assert office.account.append(second := HEADER + b"door 2\r\n", arrived=ARRIVED_AT) == 1
    if is_renumbered:
        office.account.renumber()

    office.mailbox.edit(*DELETE)
    office.relay.refuse_message = "451 4.3.0 Later"
    office.run_once(None)
    office.run_once(75)
    assert (office.archived(), office.account.uids()) == ([first, second], [1])

    office.relay.refuse_message = None
    office.make_due()
    office.run_once()
    assert (len(office.relay.received), office.account.uids()) == (2, [])


def test_location_without_a_download_is_stored_as_a_variant_before_deletion(office):
    office.account.create("Sent")
    office.account.append(received := HEADER + b"text\r\n")
    office.open(to=None).run_once()
    office.account.append(sent := b"Bcc: audit@example.org\r\n" + received, "Sent")
    # Schema 7 recorded the Sent copy as a location of the first, and dropped its bytes.
    office.db.execute(
        "INSERT INTO pimail.t_location (c_folder, c_epoch, c_uid, c_identity, c_size, c_arrived) "
        "SELECT f.c_id, 1, 1, c_identity, %s, %s FROM pimail.t_folder f, pimail.t_location "
        "WHERE f.c_name = 'Sent'",
        [len(sent), office.account.arrivals("Sent")[1]],
    )
    office.db.execute("UPDATE pimail.t_folder SET c_settled = '{[1,2)}' WHERE c_name = 'Sent'")

    office.mailbox.edit(*DELETE)
    office.run_once()
    assert list_variant_bytes(office) == sorted([received, sent])
    assert office.account.uids() == office.account.uids("Sent") == []


def test_recognised_location_inherits_the_digest_and_is_not_marked_as_downloaded(office):
    office.account.append(letter())
    office.open(to=None).run_once()
    office.account.renumber()
    office.run_once()
    assert office.db.execute(
        "SELECT c_epoch, l.c_sha256 = a.c_sha256, c_downloaded "
        "FROM pimail.t_location l, pimail.t_archive a"
    ).fetchall() == [(2, True, False)]


def test_virtual_folder_is_never_expunged(office):
    office.account.fill([letter()], "All Mail")
    office.open(*DELETE).run_once()
    assert (len(office.ids()), office.account.flags("All Mail")) == (1, {1: set()})


def test_reader_with_an_outdated_action_gets_no_location(office):
    office.account.append(letter())
    office.open(to=None).run_once()
    office.mailbox.edit("--after", "seen")
    (mailbox_id,) = office.column("SELECT c_id FROM pimail.t_mailbox")
    assert list_pending_locations(office.db, mailbox_id, PendingFilter("seen", None))[0]
    assert list_pending_locations(office.db, mailbox_id, PendingFilter("delete", None)) == ([], [])

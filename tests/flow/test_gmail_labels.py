"""Excluded labels and drafts are not archived, verified or removed through Gmail's All Mail."""

import json

import pytest

from tests.support.office import eventually
from tests.support.samples import letter
from tests.support.watching import until_read

DELETE = ("--after", "delete", "--apply")
ALL_MAIL = "All Mail"


class GmailAccount:
    """Keeps each message in All Mail, with its labels, and in the folders given."""

    def __init__(self, office, proxy):
        self.office, self.proxy, self.labels = office, proxy, {}
        proxy.imitate_gmail(self.labels)
        office.account.create(ALL_MAIL, "Drafts", "HR", "HR/Été", "HRM")

    def add_message(self, subject, labels=b"", folders=()):
        uid = self.office.account.append(letter(subject), ALL_MAIL)
        self.labels[uid] = labels
        for folder in folders:
            self.office.account.copy([uid], folder, ALL_MAIL)
        return uid

    def add_mailbox(self, *options, **keywords):
        return self.office.open("--imap", self.proxy.url(), *options, **keywords)

    def get_subjects(self):
        return set(self.office.column("SELECT subject FROM pimail.v_message"))


@pytest.fixture
def gmail(office, imap_proxy):
    return GmailAccount(office, imap_proxy)


def test_excluded_labels_and_drafts_are_skipped_by_every_command(office, gmail):
    gmail.add_message("other label", b'HRM "\\\\Important" 2024', ["HRM"])
    gmail.add_message("no label")
    gmail.add_message("salary", b"HR", ["HR"])
    gmail.add_message("sub-label", b'"HR/&AMk-t&AOk-"', ["HR/Été"])
    gmail.add_message("unlisted sub-label", b'"HR/New (2)"')
    gmail.add_message("draft", b'"\\\\Draft"', ["Drafts"])
    gmail.add_mailbox("--exclude", "HR", to=None).run_once()
    assert gmail.get_subjects() == {"other label", "no label"}

    report = json.loads(office.do("verify", "--source", "--json"))
    check = next(check for check in report["folders"] if check["folder"] == ALL_MAIL)
    assert (check["verdict"], check["archived"], check["excluded"]) == ("OK", 2, 4)

    office.mailbox.edit(*DELETE)
    assert "re-scanning" not in office.run_once().stderr
    assert office.account.uids(ALL_MAIL) == [3, 4, 5, 6]


def test_daemon_archives_a_message_after_its_label_is_removed(office, gmail):
    office.configure(reading={"poll_seconds": 0.1})
    salary_uid = gmail.add_message("salary", b"HR", ["HR"])
    draft_uid = gmail.add_message("draft", b"\\Draft", ["Drafts"])
    gmail.add_mailbox("--exclude", "HR", to=None).start()
    until_read(office)
    assert not gmail.get_subjects()

    gmail.labels[salary_uid] = b""
    office.account.expunge([1], "HR")
    eventually(lambda: gmail.get_subjects() == {"salary"})
    gmail.labels[draft_uid] = b"\\Sent"
    office.account.expunge([1], "Drafts")
    eventually(lambda: gmail.get_subjects() == {"salary", "draft"})


def test_label_added_after_archiving_prevents_the_expunge(office, gmail):
    uid = gmail.add_message("salary")
    gmail.add_mailbox("--exclude", "HR", to=None).run_once()
    gmail.labels[uid] = b"HR"
    office.mailbox.edit(*DELETE)
    office.run_once()
    assert office.account.flags(ALL_MAIL) == {uid: set()}

    gmail.labels[uid] = b""
    office.run_once()
    assert office.account.uids(ALL_MAIL) == []


def test_folder_option_excludes_only_drafts_and_explicit_labels(gmail):
    gmail.add_message("inbox", b"\\Inbox HRM")
    gmail.add_message("salary", b"HR")
    gmail.add_message("draft", b"\\Draft")
    gmail.add_mailbox("--folder", ALL_MAIL, "--exclude", "HR", to=None).run_once()
    assert gmail.get_subjects() == {"inbox"}


def test_all_mail_is_not_expunged_before_the_mapped_label_is_read(office, gmail):
    uid = gmail.add_message("order", b"\\Inbox")
    gmail.add_mailbox(*DELETE).run_once()
    assert office.account.uids(ALL_MAIL) == [uid]

    office.account.copy([uid], "INBOX", ALL_MAIL)
    office.run_once()
    assert (len(office.relay.received), office.account.uids(ALL_MAIL)) == (1, [])

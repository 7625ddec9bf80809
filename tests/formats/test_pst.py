"""Whatever the real readpst leaves out of a PST is imported anyway, or reported."""

from email import message_from_bytes

import pytest

from pimail.formats import pst
from pimail.formats.found import Found, Skipped, Unreadable
from pimail.formats.reading import MailFiles
from tests.support.pst import PstFolder, PstItem, build_pst


@pytest.fixture
def read_pst(tmp_path):
    def read(*folders):
        path = tmp_path / "outlook.pst"
        path.write_bytes(build_pst(*folders))
        findings = list(MailFiles([path], 10**6))
        messages = {
            (*found.folders, message_from_bytes(found.raw)["Subject"])
            for found in findings
            if isinstance(found, Found)
        }
        omissions = {
            (type(other), other.origin.removeprefix(f"{path}: "), other.reason)
            for other in findings
            if not isinstance(other, Found)
        }
        return messages, omissions

    return read


def test_deleted_items_and_its_subfolders_are_read(read_pst):
    messages, omissions = read_pst(
        PstFolder("Inbox", [PstItem("Order")], listed_count=1),
        PstFolder("Deleted Items", [PstItem("Deleted"), PstFolder("2019", [PstItem("Old")])]),
    )
    assert messages == {
        ("Inbox", "Order"),
        ("Deleted Items", "Deleted"),
        ("Deleted Items/2019", "Old"),
    }
    assert omissions == set()


def test_mail_that_readpst_skips_is_unreadable(read_pst):
    items = [
        PstItem("Post", "IPM.Post"),
        PstFolder("Inbox", [PstItem("Order")], listed_count=3),
        PstItem("First", is_corrupt=True),
        PstItem("Second", is_corrupt=True),
        PstItem("Request", "IPM.TaskRequest"),
    ]
    messages, omissions = read_pst(PstFolder("Shared", items))
    assert messages == {("Shared/Inbox", "Order")}
    assert omissions == {
        (Unreadable, "Shared", "readpst does not export 1 item of class IPM.Post"),
        (Unreadable, "Shared", "readpst does not export 1 item of class IPM.TaskRequest"),
        (Unreadable, "Shared", "readpst could not parse 2 items"),
        (Unreadable, "Inbox", "it lists 3 items, and readpst found 1"),
    }


def test_items_that_are_not_mail_are_skipped(read_pst):
    classes = ["IPM.StickyNote", "IPM.Task", "IPM.Task"]
    _, omissions = read_pst(PstFolder("Notes", [PstItem("Note", name) for name in classes]))
    assert omissions == {
        (Skipped, "Notes", "1 item of class IPM.StickyNote, which is not mail"),
        (Skipped, "Notes", "2 items of class IPM.Task, which is not mail"),
    }


def test_omitted_attachments_are_unreadable():
    log = [
        b"1 readpst.c(897) about to try creating Inbox\n",
        b"1 readpst.c(1226) Couldn't find ID pointer. Cannot save attachment to file\n",
        # This message has no newline in readpst.
        b"1 readpst.c(1160) write_embedded_message: pst_parse_item returned type 9, not an email"
        b" message1 readpst.c(2396) processed item count for folder Inbox is 1,"
        b" skipped 0, total 1\n",
    ]
    expected = Unreadable("a.pst: Inbox", "readpst omitted 2 attachments")
    assert list(pst._parse_log(log, "a.pst")) == [expected]

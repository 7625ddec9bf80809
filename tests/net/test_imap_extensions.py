"""NAMESPACE, UIDONLY, MESSAGELIMIT and X-GM-LABELS, in the forms that Dovecot does not send."""

import re
from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pimail.net import imap_folders, imap_wire
from pimail.net.endpoint import Login, parse_endpoint
from pimail.net.imap import Imap, Status
from pimail.uids import intersect, spans_of
from tests.support.proxy import Answer
from tests.support.watching import orders

uid_sets = st.sets(st.integers(1, 40))


@pytest.fixture
def connect(imap_proxy, imap_account):
    imap_account.fill(orders(range(7)))
    with closing(Imap(parse_endpoint(imap_proxy.url(), "imap"), timeout=30)) as imap:

        def connect_and_examine():
            imap.connect(Login(imap_account.user, imap_account.password))
            imap.examine("INBOX")
            return imap

        yield connect_and_examine


@pytest.mark.parametrize(
    ("reply", "personal_names", "shared_names"),
    [
        (
            b'(("" ".")) (("Other Users." ".")) (("Public." "." "X-PARAM" ("a")))',
            [b"INBOX", b"Other Users2", b"Publicity.2024"],
            [b"Other Users.bob.Projects", b"Public", b"Public.News"],
        ),
        (
            b'(("INBOX." ".")) (("user." ".")) (("" "."))',
            [b"INBOX", b"INBOX.Sent", b"Inbox.Old"],
            [b"user.bob", b"Announcements"],
        ),
        (b'(("" ".")) (("~" ".")) (("" "."))', [b"Sent"], [b"~bob.Sent"]),
        (b'(("INBOX." ".")) NIL NIL', [b"Outside"], []),
        (b"NIL NIL NIL", [b"Shared.Mine", b"#1 client"], [b"Other Users.bob", b"#public.News"]),
    ],
)
def test_longest_namespace_prefix_classifies_a_folder(reply, personal_names, shared_names):
    folders = imap_folders.selectable(((), b".", name) for name in personal_names + shared_names)
    listed = imap_folders.describe(folders, {}, imap_wire.parse_namespaces([[reply]]))
    assert [entry.name.encode() for entry in listed if entry.is_shared] == shared_names


def test_labels_may_be_atoms_numbers_strings_or_literals():
    response = [(b'1 (X-GM-LABELS (\\Inbox "\\\\Draft" 2024 007 NIL {3}', b"a b"), b") UID 9)"]
    expected = [b"\\Inbox", b"\\Draft", b"2024", b"007", b"NIL", b"a b"]
    assert dict(imap_wire.parse_labels([response, [b"2 (UID 10 X-GM-LABELS ())"]])) == {
        9: expected,
        10: [],
    }


@settings(deadline=None, database=None, derandomize=True)
@given(uid_sets, uid_sets, st.integers(1, 40), st.integers(0, 10))
def test_span_operations_agree_with_sets(left, right, first, length):
    assert intersect(spans_of(left), spans_of(right)) == spans_of(left & right)
    remainder = imap_wire.UidSet.of(left).exclude_range(first, first + length)
    expected = left.difference(range(first, first + length + 1))
    assert {uid for uid in range(60) if uid in remainder} == expected


@pytest.mark.parametrize("selection", [slice(3), slice(-3, None)], ids=["lowest", "highest"])
def test_search_cut_at_messagelimit_without_a_response_code_is_continued(
    imap_proxy, connect, selection
):
    def answer_search(line):
        if not (search := re.match(rb"(\S+) UID SEARCH .* (\d+)(?::(\d+))?\r", line)):
            return line
        uids = range(int(search[2]), int(search[3] or search[2]) + 1)[selection]
        found = b" ".join(b"%d" % uid for uid in uids)
        return Answer(b"* SEARCH %b\r\n%b OK done\r\n" % (found, search[1]))

    imap_proxy.add_capabilities(b"MESSAGELIMIT=3")
    imap_proxy.command_rules.append(answer_search)
    assert list(connect().uids([range(1, 8)])) == [1, 2, 3, 4, 5, 6, 7]


def test_arrival_after_vanished_is_reported_at_an_equal_count(imap_proxy, connect):
    imap_proxy.imitate_uidonly()
    imap = connect()
    imap_proxy.rewrite(rb"^(?=\* ESEARCH)", b"* VANISHED 1:2,5\r\n* 7 EXISTS\r\n")
    imap.uids([range(1, 8)])
    assert imap.idle_news()


def test_gmail_folder_at_a_size_limit_is_reported(imap_proxy, connect):
    imap_proxy.imitate_gmail()
    imap = connect()
    assert "folder size limit" in imap.describe_folder_limit(Status(1, 4000, 1000))
    assert imap.describe_folder_limit(Status(1, 1001, 1000)) is None
    assert imap.describe_folder_limit(Status(1, 4000, 1001)) is None

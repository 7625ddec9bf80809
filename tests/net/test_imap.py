"""The IMAP client against a real Dovecot."""

import select
import tracemalloc
from contextlib import closing
from datetime import UTC, datetime

import pytest

from pimail.net.endpoint import Login, parse_endpoint
from pimail.net.imap import CommandRefused, ImapError, LoginRefused
from pimail.net.imap_writable import WritableImap

EVERYTHING = [range(1, 2**32)]
LONG_AGO = datetime(2011, 3, 4, 5, 6, 7, tzinfo=UTC)


def mail(number):
    return b"From: accounts@example.org\r\nSubject: invoice %d\r\n\r\nPlease pay.\r\n" % number


def client(account, url=None):
    return closing(WritableImap(parse_endpoint(url or account.url, "imap", account.ca), timeout=30))


def bodies(imap, uids):
    imap.request_bodies(uids)
    return imap.receive_bodies()


def wait_for_news(imap):
    while not imap.idle_news():
        assert select.select([imap], [], [], 30)[0]


@pytest.fixture
def imap(imap_account):
    with client(imap_account) as imap:
        imap.connect(Login(imap_account.user, imap_account.password))
        yield imap


@pytest.mark.parametrize("url", ["url", "starttls_url", "tls_url"])
def test_mail_is_read_exactly_and_left_unread(imap_account, url):
    tricky = b"Subject: caf\xe9\r\n\r\n{5}\r\n)\r\np3 OK done\r\n" + b"x" * 3_000_000
    imap_account.fill([mail(1), tricky], arrived=LONG_AGO)
    with client(imap_account, getattr(imap_account, url)) as imap:
        imap.connect(Login(imap_account.user, imap_account.password))
        status = imap.examine("INBOX")
        assert (status.uidnext, status.messages) == (3, 2)
        assert [(e.uid, e.size, e.arrived) for e in imap.entries(EVERYTHING)] == [
            (1, len(mail(1)), LONG_AGO),
            (2, len(tricky), LONG_AGO),
        ]
        assert imap.headers([1], ["Subject"]) == {1: b"Subject: invoice 1\r\n\r\n"}
        assert bodies(imap, [1, 2, 9]) == {1: mail(1), 2: tricky}
    assert imap_account.flags() == {1: set(), 2: set()}


@pytest.mark.parametrize("password", ["mot de passe é€", 'a "quoted\\ {3}'])
def test_any_password_works(dovecot, password):
    account = dovecot.account(password=password)
    with client(account) as imap:
        imap.connect(Login(account.user, password))
        assert imap.examine("INBOX").messages == 0


@pytest.mark.parametrize("oauth", [False, True])
def test_a_wrong_secret_is_refused_and_not_repeated(imap_account, oauth):
    with client(imap_account) as imap:
        with pytest.raises(LoginRefused, match=f"refused the login of {imap_account.user}") as no:
            imap.connect(Login(imap_account.user, "hunter2", oauth))
        assert "hunter2" not in str(no.value)
        assert not imap.connected
        imap.connect(Login(imap_account.user, imap_account.password, oauth))


def test_folders_come_with_roles_and_counts(imap_account, imap):
    imap_account.create("Drafts", "Junk", "Spam", "Corbeille", "Contracts/Drafts", "2024")
    imap_account.fill([mail(1), mail(2)], "Contracts/Drafts")
    folders = {each.name: each for each in imap.folders()}
    assert {name: each.role for name, each in folders.items()} == {
        "INBOX": "inbox",
        "Drafts": "drafts",
        "Junk": "junk",
        "Spam": None,
        "Corbeille": "trash",
        "Contracts/Drafts": None,
        "2024": None,
    }
    assert folders["Contracts/Drafts"].delimiter == "/"
    assert all(each.status == imap.examine(name) for name, each in folders.items())


@pytest.mark.parametrize("name", ["Reçus/Été", "R&D", 'a "b" \\c', "[x", "NIL", "(a) {3}", "📬"])
def test_any_folder_name_can_be_opened(imap_account, imap, name):
    imap_account.fill([mail(1)], name)
    assert imap.examine(name).messages == 1
    assert {each.name: each.status.messages for each in imap.folders()} == {"INBOX": 0, name: 1}


def test_the_counts_of_the_open_folder_are_fresh(imap_account, imap):
    imap.examine("INBOX")
    imap.folders()
    for number in (1, 2):
        imap_account.append(mail(number))
        assert imap.folders()[0].status.uidnext == number + 1


def test_a_missing_folder_is_refused_and_the_connection_stays_good(imap):
    with pytest.raises(CommandRefused, match="refused to open 'Nowhere'"):
        imap.examine("Nowhere")
    assert [each.name for each in imap.folders()] == ["INBOX"]


def test_only_uids_within_the_ranges_are_given(imap_account, imap):
    imap_account.fill(map(mail, range(10)))
    imap_account.expunge([3, 4])
    imap.examine("INBOX")
    assert list(imap.uids([range(8, 99), range(2, 6)])) == [2, 5, 8, 9, 10]
    assert list(imap.uids([range(11, 2**40)])) == list(imap.uids([])) == []
    assert imap.entries([range(11, 2**32), range(5, 5)]) == []
    assert bodies(imap, []) == {}


def test_thousands_of_ranges_are_asked_for_in_pieces(imap_account, imap):
    imap_account.fill(map(mail, range(20)))
    imap.examine("INBOX")
    odd = [range(uid, uid + 1) for uid in range(1, 40_000, 2)]
    assert list(imap.uids(odd)) == [e.uid for e in imap.entries(odd)] == list(range(1, 20, 2))
    assert len(bodies(imap, range(1, 40_000, 2))) == 10


def test_a_message_expunged_meanwhile_is_absent(imap_account, imap):
    imap_account.fill(map(mail, range(1, 4)))
    imap.examine("INBOX")
    imap_account.expunge([2])
    assert bodies(imap, [1, 2, 3]) == {1: mail(1), 3: mail(3)}


def test_requested_bodies_survive_other_calls(imap_account, imap):
    imap_account.fill([mail(1), mail(2)])
    imap.examine("INBOX")
    imap.request_bodies([1])
    assert imap.headers([2], ["From"]).keys() == {2}
    assert imap.receive_bodies() == {1: mail(1)}


def test_a_large_message_is_held_once(imap_account, imap):
    imap_account.fill([mail(1) + (b"x" * 998 + b"\r\n") * 20_000])
    imap.examine("INBOX")
    tracemalloc.start()
    size = len(bodies(imap, [1])[1])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert 20_000_000 < size < peak < size * 1.1


@pytest.mark.parametrize("url", ["url", "tls_url"])
def test_idle_tells_of_new_mail(imap_account, url):
    with client(imap_account, getattr(imap_account, url)) as imap:
        imap.connect(Login(imap_account.user, imap_account.password))
        imap.examine("INBOX")
        assert imap.start_idle()
        assert not imap.idle_news()
        imap_account.append(mail(1))
        wait_for_news(imap)
        assert not imap.idle_news()
        imap.stop_idle()
        assert list(imap.uids(EVERYTHING)) == [1]


def test_mail_announced_with_an_earlier_command_is_news(imap_account, imap):
    imap.examine("INBOX")
    imap_account.append(mail(1))
    imap.uids(EVERYTHING)
    imap.start_idle()
    assert imap.idle_news()


def test_a_session_that_the_server_ends_during_idle_is_an_error(imap_account, imap):
    imap.examine("INBOX")
    imap.start_idle()
    imap_account.disconnect()
    with pytest.raises(ImapError, match=r"127\.0\.0\.1:\d+ ended the session"):
        wait_for_news(imap)
    with pytest.raises(ImapError, match="is closed"):
        imap.examine("INBOX")


def test_mail_is_restored_with_its_date(imap_account, imap):
    imap.create("Reçus")
    imap.append("Reçus", mail(1), LONG_AGO)
    assert imap_account.messages("Reçus") == {1: mail(1)}
    assert imap_account.arrivals("Reçus") == {1: LONG_AGO}


def test_a_restored_message_keeps_a_lone_carriage_return(imap_account, imap):
    imap.append("INBOX", mail(1) + b"a\rb\r\n", LONG_AGO)
    assert imap_account.messages() == {1: mail(1) + b"a\rb\r\n"}


def test_append_sends_a_nul_byte_unchanged(imap_account, imap):
    imap.append("INBOX", mail(1) + b"a\0b\r\n", LONG_AGO)
    (stored,) = imap_account.maildir().glob("[cn][ue][rw]/*")
    assert stored.read_bytes().splitlines()[-1] == b"a\0b"


def test_refused_append_keeps_the_connection_usable(imap_account, imap):
    with pytest.raises(CommandRefused, match="add a message to 'Missing'"):
        imap.append("Missing", mail(1), LONG_AGO)
    imap.append("INBOX", mail(2), LONG_AGO)
    assert imap_account.messages() == {1: mail(2)}


def test_a_user_name_may_need_quoting(dovecot):
    account = dovecot.account(user="front (desk)@example.org")
    with client(account) as imap:
        imap.connect(Login(account.user, account.password))
        assert imap.connected


def test_changes_touch_only_the_given_messages(imap_account, imap):
    imap_account.fill(map(mail, range(1, 5)))
    imap_account.create("Done")
    imap_account.add_flags([4], [r"\Deleted"])
    imap.select("INBOX")
    imap.mark_seen([1])
    imap.move([2], "Done")
    imap.delete([3])
    assert imap_account.flags() == {1: {r"\Seen"}, 4: {r"\Deleted"}}
    assert imap_account.messages("Done") == {1: mail(2)}


def test_a_renumbered_folder_has_another_uidvalidity(imap_account, imap):
    imap_account.fill([mail(1), mail(2)])
    imap_account.expunge([1])
    before = imap.examine("INBOX")
    imap_account.renumber()
    imap.connect(Login(imap_account.user, imap_account.password))
    assert imap.folders()[0].status.uidvalidity != before.uidvalidity
    imap.examine("INBOX")
    assert bodies(imap, [1, 2]) == {1: mail(2)}


def test_a_restored_server_gives_out_a_uid_again(imap_account, imap):
    imap_account.fill([mail(1)])
    snapshot = imap_account.snapshot()
    imap_account.append(mail(2))
    before = imap.examine("INBOX")
    imap_account.restore(snapshot)
    imap_account.append(mail(3))
    imap_account.change_password("another")
    imap.connect(Login(imap_account.user, "another"))
    assert imap.examine("INBOX") == before
    assert bodies(imap, [2]) == {2: mail(3)}

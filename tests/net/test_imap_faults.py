"""The IMAP client against other servers' dialects and faults, played by a proxy before Dovecot."""

import os
import re
import select
import threading
from contextlib import closing
from datetime import UTC, datetime

import pytest

from pimail.net.endpoint import Login, parse_endpoint
from pimail.net.imap import CommandRefused, ImapError, LoginRefused, Status
from pimail.net.imap_writable import WritableImap
from tests.support.proxy import Answer, Proxy

EVERYTHING = [range(1, 2**32)]
MAIL = {uid: b"Subject: invoice %d\r\n\r\nPlease pay.\r\n" % uid for uid in (1, 2, 3)}


@pytest.fixture
def proxy(imap_account):
    imap_account.fill(MAIL.values())
    with Proxy(imap_account.server.port) as proxy:
        yield proxy


@pytest.fixture
def connect(proxy, imap_account):
    with closing(WritableImap(parse_endpoint(proxy.url(), "imap"), timeout=30)) as imap:

        def connect(login=None):
            imap.connect(login or Login(imap_account.user, imap_account.password))
            imap.examine("INBOX")
            return imap

        yield connect


def bodies(imap, uids=MAIL):
    imap.request_bodies(uids)
    return imap.receive_bodies()


def test_logging_in_and_checking_every_folder_take_one_command_each(proxy, connect, imap_account):
    imap_account.create("A", "B")
    imap = connect()
    imap.folders()
    imap.folders()
    verbs = b" ".join(command.split()[1] for command in proxy.commands[-7:])
    # NOOP and NAMESPACE are pipelined with LIST.
    assert verbs == b"LOGIN EXAMINE NOOP NAMESPACE LIST NOOP LIST"


def test_a_server_with_no_extensions_gives_the_same_answers(proxy, connect, imap_account):
    imap_account.create("Junk", "Reçus")
    imap_account.expunge([2])
    expected = connect().folders()
    proxy.hide_capabilities("LIST-STATUS", "ESEARCH", "LITERAL+", "SASL-IR", "IDLE", "MOVE")
    proxy.rewrite(rb"OK \[CAPABILITY [^\]]*\]", b"OK")
    proxy.rewrite(rb"\* OK \[UIDNEXT .*\n", b"")
    imap = connect(Login(imap_account.user, imap_account.password, oauth=True))
    assert imap.folders() == expected
    assert imap.select("INBOX") == next(each.status for each in expected if each.role == "inbox")
    assert list(imap.uids(EVERYTHING)) == [1, 3]
    assert not imap.start_idle()
    imap.move([1], "Reçus")
    imap.append("Reçus", MAIL[2], datetime.now(UTC))
    assert list(imap_account.messages("Reçus").values()) == [MAIL[1], MAIL[2]]
    with pytest.raises(CommandRefused, match="add a message to 'Nowhere'"):
        imap.append("Nowhere", MAIL[2], datetime.now(UTC))
    assert list(imap.uids(EVERYTHING)) == [3]


def test_nothing_is_removed_without_uidplus(proxy, connect, imap_account):
    imap_account.create("Done")
    proxy.hide_capabilities("UIDPLUS", "MOVE")
    imap = connect()
    imap.select("INBOX")
    for remove in (lambda: imap.delete([1]), lambda: imap.move([1], "Done")):
        with pytest.raises(CommandRefused, match="lacks UIDPLUS"):
            remove()
    assert (imap_account.flags()[1], imap_account.uids("Done")) == (set(), [])


@pytest.mark.parametrize(
    ("hidden", "password"),
    [
        (["AUTH=PLAIN"], "é"),
        (["AUTH=PLAIN", "AUTH=LOGIN", "LITERAL+"], "é"),
        (["AUTH=XOAUTH2"], ""),
    ],
    ids=["AUTH=LOGIN", "literal", "OAUTHBEARER"],
)
def test_each_way_to_log_in_works(proxy, connect, dovecot, hidden, password):
    account = dovecot.account(password=password or "token")
    proxy.hide_capabilities(*hidden)
    assert connect(Login(account.user, account.password, oauth=not password)).connected


@pytest.mark.parametrize(
    ("reply", "error"),
    [
        (b"NO LOGIN failed.", LoginRefused),
        (b"NO [AUTHENTICATIONFAILED] Wrong password, try again later", LoginRefused),
        (b"NO [UNAVAILABLE] Backend down", ImapError),
        (b"NO [ALERT] Too many simultaneous connections. (Failure)", ImapError),
        (b'BAD Cannot parse LOGIN "loopback-only"', ImapError),
        (b"?? loopback-only", ImapError),
    ],
)
def test_only_a_judged_password_is_a_refused_login(proxy, connect, reply, error):
    proxy.answer(rb" LOGIN ", reply)
    with pytest.raises(ImapError) as raised:
        connect()
    assert type(raised.value) is error
    assert "loopback-only" not in str(raised.value)


def test_badly_encoded_names_can_be_opened_on_a_fresh_connection(proxy, connect, imap_account):
    spellings = {b"A": "{6}\r\nReçus".encode(), b"B": b'"Re\xe7us"', b"C": b"R&D", b"D": b"R&-D"}
    for count, real in enumerate(spellings, start=1):
        imap_account.fill([MAIL[1]] * count, real.decode())

    def respell(line):
        for real, spelling in spellings.items():
            line = re.sub(rb'(^\* STATUS|"/") %b\b' % real, rb"\1 " + spelling, line)
        return line

    def restore(line):
        line = line.replace(b'"R&D"', b"C").replace(b'"R&-D"', b"D")
        return line.replace("Reçus".encode(), b"A").replace(b"Re\xe7us", b"B")

    proxy.response_rules.append(respell)
    proxy.command_rules.append(restore)
    counts = {each.name: each.status.messages for each in connect().folders()}
    assert counts == {"INBOX": 3, "Reçus": 1, "Re\\xe7us": 2, "R&D (misencoded)": 3, "R&D": 4}
    assert {name: connect().examine(name).messages for name in counts} == counts


def test_a_folder_whose_status_is_refused_is_still_listed(proxy, connect, imap_account):
    imap_account.create("Broken")
    proxy.answer(rb'RETURN \(|STATUS "Broken"', b"NO [SERVERBUG] Internal error")
    statuses = {each.name: type(each.status) for each in connect().folders()}
    assert statuses == {"INBOX": Status, "Broken": type(None)}


def test_a_body_that_is_omitted_or_nil_is_absent(proxy, connect):
    imap = connect()
    proxy.omit_from_fetch([1], times=1)
    proxy.rewrite(rb"(?s)(UID 3 BODY\[\]) .*", rb"\1 NIL)\r\n")
    assert bodies(imap).keys() == {2}
    proxy.rewrite(rb"^([A-P]+\d+) OK Fetch", rb"\1 NO Some messages could not be FETCHed")
    assert bodies(imap).keys() == {1, 2}


def test_items_may_come_in_any_order(proxy, connect):
    imap = connect()
    expected = imap.entries(EVERYTHING)
    proxy.rewrite(rb"(?s)FETCH \((UID \d) (.*)\)\r\n$", rb"fetch (FLAGS (\\Seen) \2 \1)\r\n")
    proxy.rewrite(rb"^(?=[A-P])", rb"* 1 FETCH (UID 1 FLAGS ())\r\n* OK odd {3}\r\n")
    assert imap.entries(EVERYTHING) == expected
    assert bodies(imap) == MAIL


@pytest.mark.parametrize(
    "date", [b"NIL", b'""', b'"31-Feb-2020 00:00:00 +0000"', b'"01-Jan-0001 00:00:00 +2300"']
)
def test_an_absurd_date_spoils_no_entry(proxy, connect, date):
    proxy.rewrite(rb'(UID 2 .*INTERNALDATE) "[^"]*"', rb"\1 " + date)
    entries = connect().entries(EVERYTHING)
    assert [(each.uid, each.dated) for each in entries] == [(1, True), (2, False), (3, True)]


def test_a_refused_fetch_leaves_the_connection_good(proxy, connect):
    proxy.refuse_fetch(more_than=2)
    imap = connect()
    with pytest.raises(CommandRefused, match="Command Error"):
        bodies(imap)
    assert bodies(imap, [1, 2]).keys() == {1, 2}


def test_a_search_that_the_server_cuts_short_is_continued(proxy, connect):
    def one_at_a_time(line):
        if search := re.match(rb"(\S+) UID SEARCH .* 1:(\d+)", line):
            reply = b"* SEARCH %b\r\n%b OK [MESSAGELIMIT 1 %b] partial\r\n"
            return Answer(reply % (search[2], search[1], search[2]))
        return line

    proxy.command_rules.append(one_at_a_time)
    assert list(connect().uids([range(1, 4)])) == [1, 2, 3]


def test_throttling_names_its_delay_and_blames_no_message(proxy, connect):
    proxy.answer(rb"FETCH", b"BAD Request is throttled. Suggested Backoff Time: 89117 milliseconds")
    with pytest.raises(ImapError) as raised:
        bodies(connect())
    assert (type(raised.value), raised.value.retry_after) == (ImapError, 89.117)


def test_copies_share_their_gmail_id(proxy, connect, imap_account):
    imap_account.create("Label")
    imap_account.copy([2], "Label")
    proxy.imitate_gmail()
    imap = connect()
    ids = [each.gmail_id for each in imap.entries(EVERYTHING)]
    imap.examine("Label")
    assert imap.gmail and len(set(ids)) == 3
    assert [each.gmail_id for each in imap.entries(EVERYTHING)] == [ids[1]]


def test_a_body_that_is_cut_off_is_never_returned(proxy, connect, imap_account):
    imap_account.fill([MAIL[1] + os.urandom(50_000).hex().encode()])
    imap = connect()
    proxy.cut_after = 60_000
    with pytest.raises(ImapError, match="closed the connection"):
        bodies(imap, [4])
    assert not imap.connected


def test_silence_is_a_timeout(proxy, connect):
    imap = connect()
    imap._connection.set_timeout(0.1)
    proxy.stalled = True
    with pytest.raises(ImapError, match=r"did not answer within 0\.1 s") as raised:
        bodies(imap)
    assert raised.value.timed_out


def test_abort_ends_a_stalled_call_and_every_later_one(proxy, connect):
    imap = connect()
    proxy.stalled = True
    threading.Timer(0.05, imap.abort).start()
    for call in (imap.folders, connect):
        with pytest.raises(ImapError, match="was stopped"):
            call()


@pytest.mark.parametrize(
    ("said", "news"),
    [
        (b"* OK Still here\r\n* 1 FETCH (FLAGS ())\r\n", False),
        (b"* 3 EXISTS\r\n* 3 EXPUNGE\r\n* 2 EXISTS\r\n", False),
        (b"* 3 EXPUNGE\r\n* 3 EXISTS\r\n", True),
        (b"* 4 EXI", False),
    ],
)
def test_only_new_mail_is_news(proxy, connect, said, news):
    proxy.rewrite(rb"^\+ idling\r\n", b"+ idling\r\n" + said)
    imap = connect()
    imap.start_idle()
    assert imap.idle_news() is news


def test_a_line_split_during_idle_is_put_together(proxy, connect):
    proxy.rewrite(rb"^\+ idling\r\n", b"+ idling\r\n* 4 EXI")
    proxy.rewrite(rb"^([A-P]+\d+ OK Idle)", rb"STS\r\n\1")
    imap = connect()
    imap.start_idle()
    assert not imap.idle_news()
    imap.stop_idle()
    assert imap.idle_news()


def test_a_connection_cut_during_idle_is_an_error(proxy, connect):
    proxy.mute_idle()
    imap = connect()
    imap.start_idle()
    assert imap.examine("INBOX").messages == 3
    imap.start_idle()
    proxy.cut()
    select.select([imap], [], [], 30)
    with pytest.raises(ImapError, match="closed the connection"):
        imap.idle_news()


def test_mail_announced_before_the_go_ahead_to_idle_is_news(proxy, connect):
    proxy.rewrite(rb"^\+ idling", b"* 4 EXISTS\r\n+ idling")
    imap = connect()
    assert imap.start_idle() and imap.idle_news()
    assert bodies(imap) == MAIL


def test_a_server_that_refuses_or_ends_idle_is_not_asked_again(proxy, connect):
    proxy.command_rules.append(
        lambda line: Answer(b"+ go\r\n%b OK\r\n" % line.split()[0]) if b" IDLE" in line else line
    )
    imap = connect()
    assert imap.start_idle() and imap.idle_news()
    assert not imap.start_idle()
    proxy.heal()
    proxy.answer(rb" IDLE", b"NO Not now")
    assert not connect().start_idle()
    assert bodies(imap) == MAIL


@pytest.mark.parametrize("hidden", [[], ["LIST-STATUS"]])
@pytest.mark.parametrize(
    "garbage", [b"* LIST (((", b"* LIST 1 2 3", b"\xff\0", b"* X {9999999999}"]
)
def test_a_garbled_listing_is_an_error_and_not_a_shorter_list(proxy, connect, hidden, garbage):
    proxy.hide_capabilities(*hidden or ["NONE"])
    imap = connect()
    proxy.rewrite(rb"^(?=\* LIST)", lambda _: garbage + b"\r\n")
    with pytest.raises(ImapError, match="IMAP"):
        imap.folders()
    assert not imap.connected


def test_odd_names_are_listed_without_list_status(proxy, connect, imap_account):
    names = ["[x", "NIL", "007", "2024", 'a "b" \\c', "Reçus"]
    imap_account.create(*names)
    proxy.hide_capabilities("LIST-STATUS")
    counts = {each.name: each.status.messages for each in connect().folders()}
    assert counts == {"INBOX": 3, **dict.fromkeys(names, 0)}


def test_a_search_reply_may_exceed_a_megabyte(proxy, connect):
    proxy.hide_capabilities("ESEARCH")
    proxy.rewrite(
        rb"^\* SEARCH.*\d", b"* SEARCH " + b" ".join(b"%d" % n for n in range(1, 200_001))
    )
    assert len(connect().uids(EVERYTHING)) == 200_000


def test_mail_that_could_not_be_copied_is_not_removed(proxy, connect, imap_account):
    proxy.hide_capabilities("MOVE")
    proxy.answer(rb"UID COPY", b"NO [EXPUNGEISSUED] Some of the messages no longer exist")
    imap = connect()
    imap.select("INBOX")
    with pytest.raises(CommandRefused, match="move mail"):
        imap.move([1, 2], "Done")
    assert imap_account.uids() == [1, 2, 3]


def test_a_read_only_folder_is_refused_and_the_connection_stays_good(proxy, connect):
    proxy.rewrite(rb"READ-WRITE", b"READ-ONLY")
    imap = connect()
    with pytest.raises(CommandRefused, match="read-only"):
        imap.select("INBOX")
    assert imap.folders()


def test_reading_with_no_open_folder_is_refused(connect):
    imap = connect()
    with pytest.raises(CommandRefused):
        imap.examine("Nowhere")
    with pytest.raises(CommandRefused):
        imap.entries(EVERYTHING)
    assert imap.examine("INBOX").messages == 3


def test_a_refusal_in_another_language_is_quoted_and_not_logged(proxy, connect, caplog):
    proxy.answer(rb"CREATE", "NO Accès refusé".encode())
    with pytest.raises(CommandRefused, match="Accès refusé"):
        connect().create("Done")
    assert not caplog.records


def test_the_library_formats_no_mail_or_password_for_its_log(connect, caplog):
    caplog.set_level("DEBUG", "imapclient.imaplib")
    assert bodies(connect()) == MAIL
    assert not caplog.records

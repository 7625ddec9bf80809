"""Watches an IMAP server's lines on their way to imaplib, and says what its refusals mean.

imaplib files responses by kind. That loses the order of arrivals and expunges, which tells
whether mail is new, and the server's exact words, which tell whether waiting will help.
"""

import re

from msgspec import Struct

from pimail.errors import TemporaryError
from pimail.net import sasl
from pimail.net.connection import MAX_QUOTED, Connection, readable
from pimail.net.endpoint import Login

MAX_LINE = 1 << 27  # a SEARCH reply for over ten million messages; imaplib stops at 160,000

_UNTAGGED = re.compile(rb"\* (?:(\d{1,10}) )?([A-Za-z]+)")
_TAGGED = re.compile(rb"([A-P]+\d+) (?i:(OK|NO|BAD))\b ?(.*)")
_BARE_NAME = re.compile(rb'^(\* LIST \([^)]*\) \S+|\* STATUS) ([^\s"{\\]+)(?=$| \()')
_UIDFETCH_START = re.compile(rb" \((?:UID \d+ ?)?", re.I)
_UID_RUN = re.compile(rb"(\d{1,10})(?::(\d{1,10}))?")
_BACKOFF = re.compile(r"Suggested Backoff Time: (\d{1,9}) milliseconds")
# Microsoft refuses every further command on a throttled or expired session.
_SESSION_OVER = re.compile(
    rb"Request is throttled|\[THROTTLED\]|authenticated but not connected|AccessTokenExpired"
)
_OUTAGE = re.compile(  # RFC 5530, then what servers say without it
    rb"\[(UNAVAILABLE|INUSE|LIMIT|SERVERBUG|OVERQUOTA|PRIVACYREQUIRED)\]"
    rb"|too many (\w+ )?connections|temporar|try again later|server unavailable|bandwidth",
    re.I,
)


class ImapError(TemporaryError):
    """The connection is useless, unless a subclass says otherwise."""

    def __init__(self, text: str, timed_out: bool = False) -> None:
        super().__init__(text)
        self.timed_out = timed_out
        asked = _BACKOFF.search(text)
        self.retry_after = int(asked[1]) / 1000 if asked else None


class LoginRefused(ImapError):
    """The server judged the password or token, and found it wrong."""


class CommandRefused(ImapError):
    """The server answered NO or BAD. The connection is still good."""


class Outcome(Struct, frozen=True):
    status: bytes  # OK, NO or BAD
    words: bytes

    @property
    def ok(self) -> bool:
        return self.status == b"OK"

    @property
    def judges_the_login(self) -> bool:
        if b"[AUTHENTICATIONFAILED]" in self.words:
            return True
        return self.status == b"NO" and not _OUTAGE.search(self.words)


class Replies:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._last_line = b""
        self.server = connection.endpoint.address
        self.login: Login | None = None  # while it is being tried
        self.outcome: Outcome | None = None  # of the command that ended last
        self.exists: int | None = None  # messages in the open folder
        self.news = False  # that number changed, other than by an expunge
        self.changes = 0  # arrivals and expunges reported so far
        self.idling = False  # imapclient's IDLE fails on any response before the go-ahead

    def next_line(self) -> bytes:
        """The next line that the library should see, in the spelling that it expects."""
        while True:
            line = self._note(self._connection.read_line(MAX_LINE))
            if line and not (self.idling and line.startswith(b"* ")):
                return line + b"\r\n"

    def poll(self) -> None:
        """Take note of whatever has arrived. idle_check() would miss a disconnection."""
        while (line := self._connection.poll_line(MAX_LINE)) is not None:
            self._note(line)

    def quote(self, words: bytes) -> str:
        text = readable(words[: 20 * MAX_QUOTED])
        return (sasl.conceal(text, self.login) if self.login else text)[:MAX_QUOTED]

    def refusal(self, what: str, outcome: Outcome) -> ImapError:
        return CommandRefused(f"{self.server} refused to {what}: {self.quote(outcome.words)}")

    def garbled(self) -> ImapError:
        said = self.quote(self._last_line)[:80]
        if self.outcome is not None:  # the fault lay in an earlier line
            return self._fail("sent a reply that cannot be read as IMAP.")
        return self._fail(f"does not speak IMAP: it said {said!r}. Check the port.")

    def _fail(self, text: str) -> ImapError:
        self._connection.close()
        return ImapError(f"{self.server} {text}")

    def _note(self, line: bytes) -> bytes:
        after_literal = self._last_line.endswith(b"}")
        line = line.rstrip(b"\r\n")
        if untagged := _UNTAGGED.match(line):
            line = self._note_untagged(untagged, line[untagged.end() :])
        elif tagged := _TAGGED.match(line):
            outcome = self.outcome = Outcome(tagged[2].upper(), tagged[3])
            if not outcome.ok and _SESSION_OVER.search(outcome.words):
                raise self._fail(f"ended the session: {self.quote(outcome.words)}")
            line = b"%b %b %b " % (tagged[1], outcome.status, outcome.words)
        elif after_literal and not line:
            line = b" "  # it ends a response, unlike a stray blank line
        self._last_line = line
        return line

    def _note_untagged(self, start: re.Match[bytes], rest: bytes) -> bytes:
        kind, line = start[2].upper(), start[0].upper() + rest
        if kind == b"FETCH":
            return line
        if kind == b"UIDFETCH" and start[1] and (opening := _UIDFETCH_START.match(rest)):
            # RFC 9586 §3.3: the number is the UID. imaplib and imapclient know only FETCH.
            return b"* %b FETCH (UID %b %b" % (start[1], start[1], rest[opening.end() :])
        if kind == b"BYE":
            raise self._fail(f"ended the session: {self.quote(rest)}")
        if kind in (b"OK", b"NO", b"BAD"):
            return line + b" "  # imaplib would wait for a literal after text that ends in {3}
        if kind == b"EXISTS" and start[1]:
            self.changes += 1
            self.news |= self.exists not in (None, int(start[1]))
            self.exists = int(start[1])
        elif kind == b"EXPUNGE" and self.exists:
            self.changes += 1
            self.exists -= 1
        elif kind == b"VANISHED" and self.exists and b"EARLIER" not in rest.upper():
            self.changes += 1  # it replaces EXPUNGE under UIDONLY
            runs = _UID_RUN.findall(rest)
            removed_count = sum(abs(int(last or first) - int(first)) + 1 for first, last in runs)
            self.exists = max(self.exists - removed_count, 0)
        return _BARE_NAME.sub(rb'\1 "\2"', line)  # imapclient misreads names such as NIL and [x

"""imapclient, connected and logged in, with failures that name their cause.

The library runs over a Connection, so that another thread can stop it even while it connects.
Every call to it belongs inside Client.asking(). Each override here mends one fault, which it
names, and tests/net holds them to the installed versions of imapclient and imaplib.
"""

import imaplib
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any, cast

from imapclient import IMAPClient

from pimail.net import sasl
from pimail.net.connection import AsSocket, Connection, ConnectionLost
from pimail.net.endpoint import Login, Security
from pimail.net.imap_folders import encode_name
from pimail.net.imap_replies import CommandRefused, ImapError, LoginRefused, Replies
from pimail.net.imap_wire import GARBLED

MAX_LITERAL = 1 << 31
_QUOTABLE = re.compile(r"[ -~]*")
_MESSAGE_LIMIT_CAPABILITY = re.compile(rb"\bMESSAGELIMIT=([1-9]\d{0,9})")
_LINE_BREAK = re.compile(rb"[\0\r\n]")

# It warns of every refusal that is not in ASCII.
logging.getLogger("imapclient").setLevel(logging.ERROR)


class _Imaplib(imaplib.IMAP4):
    """imaplib, with the methods that it lets a transport replace."""

    def __init__(self, connection: Connection, replies: Replies) -> None:
        self._connection, self._replies = connection, replies
        super().__init__()

    def open(self, host: str = "", port: int = 0, timeout: float | None = None) -> None:
        self._connection.open()
        self.host, self.port = self._connection.endpoint.host, self._connection.endpoint.port
        self.sock: Any = AsSocket(self._connection)

    def readline(self) -> bytes:
        return self._replies.next_line()

    def read(self, size: int) -> bytes:
        if size > MAX_LITERAL:
            raise self._replies.garbled()
        return self._connection.read(size)

    def send(self, data: Any) -> None:
        self._connection.write(data)

    def shutdown(self) -> None:
        self._connection.close()


class Client(IMAPClient):
    def __init__(self, connection: Connection, login: Login) -> None:
        self._connection = connection
        self.replies = Replies(connection)
        self.spellings: dict[str, bytes] = {}  # each folder's name as the server listed it
        endpoint = connection.endpoint
        try:
            with self._translating("greet"):
                implicit_tls = endpoint.security is Security.TLS
                super().__init__(endpoint.host, ssl=implicit_tls, timeout=connection.timeout)
            self._imap.debug = 0  # the library's level formats every message for a log
            self.folder_encode = False  # decoding fails a whole listing for one misencoded name
            if endpoint.security is Security.STARTTLS:
                self._start_tls()
            if self._imap.state == "NONAUTH":
                self._log_in(login)
            with self._translating("list its capabilities"):
                self.capabilities()
        except ImapError as error:
            connection.close()
            raise ImapError(str(error)) if isinstance(error, CommandRefused) else error from None

    @property
    def message_limit(self) -> int | None:
        """The most messages that one command processes, if the server states it (RFC 9738)."""
        limit = _MESSAGE_LIMIT_CAPABILITY.search(b" ".join(self.capabilities()))
        return int(limit[1]) if limit else None

    @property
    def below(self) -> Any:
        """The imaplib session, for imap_bulk."""
        return self._imap

    @contextmanager
    def asking(self, what: str) -> Iterator["Client"]:
        """Raise whatever fails as an ImapError. `what` completes "the server refused to"."""
        try:
            with self._translating(what):
                yield self
        finally:
            self._imap.untagged_responses.clear()  # imaplib keeps what nobody asked for

    def quoted(self, folder: str) -> bytes:
        spelling = self.spellings.get(folder)
        if spelling is None or _LINE_BREAK.search(spelling):
            spelling = encode_name(folder)
        return _quote(spelling)

    def append_verbatim(self, folder: str, raw: bytes, arrived_at: datetime) -> None:
        """Send APPEND with `raw` as its literal, byte for byte.

        imaplib's append() and imapclient's both rewrite line endings. imapclient 4.3 also rejects
        NUL, and aborts the session if the server refuses the command before the literal.
        """
        internal_date = imaplib.Time2Internaldate(arrived_at.astimezone(UTC))
        self._imap.literal = raw
        self._checkok("append", *self._imap.xatom("APPEND", self.quoted(folder), internal_date))

    def send_done(self) -> bytes:
        """Like idle_done(), but it returns the tag to wait for."""
        self._imap.send(b"DONE\r\n")
        return cast(bytes, self._idle_tag)

    def _normalise_folder(self, folder_name: str) -> bytes:
        return self.quoted(folder_name)

    def _create_IMAP4(self) -> imaplib.IMAP4:
        return _Imaplib(self._connection, self.replies)

    @contextmanager
    def _translating(self, what: str) -> Iterator[None]:
        replies = self.replies
        replies.outcome = None
        try:
            yield
        except ConnectionLost as error:
            raise ImapError(str(error), error.timed_out) from None
        except self.ReadOnlyError:
            raise CommandRefused(f"{replies.server} refused to {what}: it is read-only.") from None
        except (self.AbortError, *GARBLED):
            raise replies.garbled() from None
        except self.Error as error:
            if "illegal in state" in str(error):
                raise CommandRefused(f"{replies.server} has no folder open to {what}.") from None
            if replies.outcome is None or replies.outcome.ok:
                raise replies.garbled() from None
            raise replies.refusal(what, replies.outcome) from None

    def _start_tls(self) -> None:
        if self._imap.state != "NONAUTH" or "STARTTLS" not in self._imap.capabilities:
            raise ImapError(
                f"{self.replies.server} does not offer STARTTLS. Use imaps:// with its TLS port, "
                "or imap+plain:// on a network that you trust."
            )
        with self._translating("start TLS"):
            self.starttls(AsSocket(self._connection))

    def _log_in(self, login: Login) -> None:
        replies = self.replies
        replies.login = login
        try:
            with self._translating("take the login"):
                self._send_login(login)
        except CommandRefused:
            assert replies.outcome is not None
            text = replies.quote(replies.outcome.words)
            if not replies.outcome.judges_the_login:
                raise ImapError(f"{replies.server} cannot take the login now: {text}") from None
            raise LoginRefused(
                f"{replies.server} refused the login of {login.user}: {text}"
            ) from None
        finally:
            replies.login = None

    def _send_login(self, login: Login) -> None:
        server, capabilities = self.replies.server, self._imap.capabilities
        offered = sorted(name[5:] for name in capabilities if name.startswith("AUTH="))
        mechanism = sasl.choose(login, offered)
        # LOGIN is what every server knows best, but it is defined for ASCII only.
        can_login = not login.oauth and "LOGINDISABLED" not in capabilities
        if can_login and _QUOTABLE.fullmatch(login.user + login.secret):
            self.login(_quote(login.user.encode()).decode(), login.secret)  # it quotes no user
        elif mechanism is not None:
            lines = iter(sasl.responses(mechanism, login))
            self.sasl_login(mechanism, lambda _challenge: next(lines, None))
        elif can_login and login.user.isprintable():
            self._imap.literal = login.secret.encode(errors="surrogateescape")
            self._checkok("login", *self._imap.xatom("LOGIN", _quote(login.user.encode())))
            self._imap.state = "AUTH"
        elif self._connection.endpoint.security is Security.PLAIN and not can_login and not offered:
            raise ImapError(f"{server} takes no login without TLS. Use imaps:// or imap://")
        else:
            secret = "OAuth2 token" if login.oauth else "password"
            others = ", ".join(offered) or "passwords only"
            raise LoginRefused(f"{server} takes no {secret}; it offers {others}.")


def _quote(text: bytes) -> bytes:
    return b'"%b"' % text.replace(b"\\", b"\\\\").replace(b'"', b'\\"')

"""An SMTP client that pipelines (RFC 2920): one round trip a message.

smtplib connects, starts TLS, logs in and reads the replies. Its sendmail() takes four round trips
and cannot tell whether the final dot was sent, so the transaction is written here.

Call begin(), then finish() unless every recipient was refused. Whatever goes wrong is raised as
SmtpError, whose failure says how far the message got. The session is then ready for another
begin(), unless `connected` is False.
"""

import re
import smtplib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, cast

from msgspec import Struct

from pimail.errors import TemporaryError
from pimail.mail.retry import Failure, Step
from pimail.net import sasl
from pimail.net.connection import MAX_QUOTED, AsSocket, Connection, ConnectionLost, readable
from pimail.net.endpoint import Endpoint, Login, Security, is_login_allowed
from pimail.net.smtp_wire import Envelope, Plan, blocks, plan

__all__ = ["Envelope", "Smtp", "SmtpError"]

FINAL_DOT_TIMEOUT = 600.0  # RFC 5321 §4.5.3.2.6: less breeds duplicates
# Relays copy the name into a Received header, where the machine's own would reach every recipient.
CLIENT_NAME = "[127.0.0.1]"
MAX_LINE = 8192
MAX_REPLY_LINES = 1000
_REPLY_LINE = re.compile(rb"([2-5]\d\d)(?:([ -])(.*))?\r?\n?")


class SmtpError(TemporaryError):
    def __init__(self, failure: Failure) -> None:
        super().__init__(failure)
        self.failure = failure


class _Reply(Struct, frozen=True):
    code: int
    text: bytes

    @property
    def accepted(self) -> bool:
        return self.code < 300

    def failure(self, step: Step, login_withheld: bool = False) -> Failure:
        text = readable(self.text.replace(b"\n", b" "))[:MAX_QUOTED]
        return Failure(step, self.code, text, login_withheld)


class _CheckedLines(AsSocket):
    """smtplib takes any line for a reply, and lets a reply go on for ever."""

    _lines = 0

    def readline(self, limit: int) -> bytes:
        line = self._connection.read_line(MAX_LINE)
        match = _REPLY_LINE.fullmatch(line)
        if match is None or self._lines > MAX_REPLY_LINES:
            raise _Garbled(line)
        self._lines = self._lines + 1 if match[2] == b"-" else 0
        return line


class _Smtplib(smtplib.SMTP):
    """smtplib, connected and greeted over a Connection."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        super().__init__(connection.endpoint.host, connection.endpoint.port, CLIENT_NAME)

    def _get_socket(self, host: str, port: int, timeout: float) -> _CheckedLines:
        self._connection.open()
        return _CheckedLines(self._connection)


class _Garbled(Exception):
    pass


class _Utf8(str):
    """smtplib encodes a login as ASCII, where RFC 4616 says UTF-8."""

    def encode(self, encoding: str = "", errors: str = "") -> bytes:
        return super().encode(errors="surrogateescape")


class Smtp:
    def __init__(self, endpoint: Endpoint, timeout: float) -> None:
        self.endpoint = endpoint
        self.max_size: int | None = None
        self.eight_bit = False
        self.login_withheld = False
        self._timeout = timeout
        self._connection = Connection(endpoint, timeout)
        self._login: Login | None = None
        self._client = smtplib.SMTP(local_hostname=CLIENT_NAME)
        self._announced: Plan | None = None  # sent behind the last body, its replies still unread
        self._awaits_data = False

    @property
    def connected(self) -> bool:
        return self._connection.is_open

    @property
    def offers_login(self) -> bool:
        return self._client.has_extn("auth")

    def connect(self, login: Login | None) -> None:
        """Send AUTH only if it is offered, and `login` has a user and is allowed for the relay."""
        self.close()
        self._login, self.login_withheld = login, False
        try:
            self._greet()
            if login is not None and login.user and self.offers_login:
                self.login_withheld = not is_login_allowed(self.endpoint, login.plaintext_url)
                if not self.login_withheld:
                    self._authenticate(login)
        except SmtpError:
            self.close()
            raise

    def close(self) -> None:
        """Leave without waiting. A message that was begun and not finished is not sent."""
        mid_message = self._awaits_data or self._announced is not None
        self._connection.close(b"" if mid_message else b"QUIT\r\n")
        self._announced, self._awaits_data = None, False

    def abort(self) -> None:
        """From any thread: make the current call fail now, and every later one."""
        self._connection.abort()

    def begin(self, envelope: Envelope) -> dict[str, Failure]:
        """Send MAIL, RCPT and DATA, and return the recipients that were refused."""
        announced, self._announced = self._announced, None
        if self._awaits_data or (announced is not None and announced.envelope != envelope):
            # Once DATA is out, only hanging up withdraws a message.
            self._connection.close()
            self.connect(self._login)
            announced = None
        steps = announced or plan(envelope, self._client.esmtp_features, self.max_size)
        if steps.failure is not None:
            raise SmtpError(steps.failure)
        if not steps.recipients:
            return dict(steps.refused)
        if not self._client.has_extn("pipelining"):
            return self._negotiate(steps, in_turn=True)
        if announced is None:
            self._write(Step.MAIL, b"".join(steps.commands))
        return self._negotiate(steps, in_turn=False)

    def finish(self, data: bytes, following: Envelope | None = None) -> None:
        """Send the message as it is stored: line ends and dot-stuffing are seen to here.

        The following envelope travels behind it, and stays begun even if this message is refused.
        """
        if not self._awaits_data:
            raise SmtpError(Failure(Step.BODY, None, "The relay was not awaiting a message."))
        for block in blocks(data):
            self._write(Step.BODY, block)
        ending = [b".\r\n"]
        if following is not None and self._client.has_extn("pipelining"):
            steps = plan(following, self._client.esmtp_features, self.max_size)
            if steps.recipients:
                self._announced = steps
                ending += steps.commands
        self._awaits_data = False
        self._write(Step.DOT, b"".join(ending))
        self._connection.set_timeout(max(self._timeout, FINAL_DOT_TIMEOUT))
        try:
            reply = self._read(Step.DOT)
        finally:
            self._connection.set_timeout(self._timeout)
        if not reply.accepted:
            raise SmtpError(reply.failure(Step.DOT, self.login_withheld))

    def _negotiate(self, steps: Plan, in_turn: bool) -> dict[str, Failure]:
        commands = iter(steps.commands)

        def answer(step: Step) -> _Reply:
            return self._ask(step, next(commands)) if in_turn else self._read(step)

        sender = answer(Step.MAIL)
        refused = dict(steps.refused)
        try:
            if sender.accepted or not in_turn:
                for recipient in steps.recipients:
                    if not (reply := answer(Step.RCPT)).accepted:
                        refused[recipient] = reply.failure(Step.RCPT, self.login_withheld)
            wanted = sender.accepted and any(each not in refused for each in steps.recipients)
            data = answer(Step.DATA) if wanted or not in_turn else None
        except SmtpError:
            # A relay may hang up after its refusal, which says more than the hanging up.
            if not sender.accepted:
                raise SmtpError(sender.failure(Step.MAIL, self.login_withheld)) from None
            if any(each not in refused for each in steps.recipients):
                raise
            return refused
        self._awaits_data = data is not None and data.code == 354
        if wanted and self._awaits_data:
            return refused
        self._reset()
        if not sender.accepted:
            raise SmtpError(sender.failure(Step.MAIL, self.login_withheld))
        if wanted and data is not None:
            raise SmtpError(data.failure(Step.DATA, self.login_withheld))
        return refused

    def _reset(self) -> None:
        with suppress(SmtpError):
            if self._awaits_data:  # RFC 2920 §3.1: DATA may be accepted with no recipient
                self._awaits_data = False
                self._ask(Step.DATA, b".\r\n")
            if not self._ask(Step.MAIL, b"RSET\r\n").accepted:
                self.close()

    def _greet(self) -> None:
        with self._translating(Step.CONNECT):
            client = self._client = _Smtplib(self._connection)
            self._hello()
            if self.endpoint.security is Security.STARTTLS:
                if not client.has_extn("starttls"):
                    raise self._connection.fail(
                        f"{self.endpoint.address} does not offer STARTTLS. Use smtps:// with its "
                        "TLS port, or smtp+plain:// on a network that you trust."
                    )
                client.starttls(context=cast(Any, AsSocket(self._connection)))
                self._hello()
        size = client.esmtp_features.get("size", "")
        self.max_size = (int(size) or None) if size.isdecimal() and len(size) < 20 else None
        self.eight_bit = client.has_extn("8bitmime")

    def _hello(self) -> None:
        reply = _Reply(*self._client.ehlo())
        if reply.code in (500, 502):  # RFC 5321 §3.2: a server without extensions
            reply = _Reply(*self._client.helo())
        if not reply.accepted:
            raise SmtpError(reply.failure(Step.CONNECT))

    def _authenticate(self, login: Login) -> None:
        offered = readable(self._client.esmtp_features["auth"].encode()).upper().split()
        mechanism = sasl.choose(login, offered)
        if mechanism is None:
            secret = "OAuth2 token" if login.oauth else "password"
            text = f"{self.endpoint.address} takes no {secret}; it offers {', '.join(offered)}."
            raise SmtpError(Failure(Step.LOGIN, None, text))
        lines = sasl.responses(mechanism, login)
        # RFC 4954 §4: a response goes with the command only if the line stays within 512 bytes.
        at_once = mechanism != "LOGIN" and len(lines[0]) < 360

        def respond(challenge: bytes | None = None) -> str:
            return _Utf8(lines.pop(0).decode(errors="surrogateescape") if lines else "")

        with self._translating(Step.LOGIN):
            try:
                self._client.auth(mechanism, respond, initial_response_ok=at_once)
            except smtplib.SMTPAuthenticationError as error:
                text = sasl.conceal(readable(_words(error).replace(b"\n", b" ")), login)
                raise SmtpError(Failure(Step.LOGIN, error.smtp_code, text[:MAX_QUOTED])) from None

    def _ask(self, step: Step, command: bytes) -> _Reply:
        self._write(step, command)
        return self._read(step)

    def _write(self, step: Step, data: bytes) -> None:
        parting_words: list[bytes] = []
        try:
            self._connection.write(data, parting_words)
        except ConnectionLost as error:
            self.close()
            match = _REPLY_LINE.fullmatch(parting_words[0]) if parting_words else None
            if match and int(match[1]) >= 400:
                raise SmtpError(_Reply(int(match[1]), match[3] or b"").failure(step)) from None
            raise SmtpError(Failure(step, None, str(error))) from None

    def _read(self, step: Step) -> _Reply:
        with self._translating(step):
            reply = _Reply(*self._client.getreply())
        if reply.code == 421:  # the relay is closing the connection
            self.close()
            raise SmtpError(reply.failure(step))
        return reply

    @contextmanager
    def _translating(self, step: Step) -> Iterator[None]:
        try:
            yield
        except smtplib.SMTPResponseException as error:
            raise SmtpError(_Reply(error.smtp_code, _words(error)).failure(step)) from None
        except ConnectionLost as error:
            self.close()
            raise SmtpError(Failure(step, None, str(error))) from None
        except (_Garbled, smtplib.SMTPException, ValueError) as error:
            self.close()
            quotable = isinstance(error, _Garbled) and step is not Step.LOGIN
            said = f": it said {readable(error.args[0][:80])!r}" if quotable else ""
            text = f"{self.endpoint.address} does not speak SMTP{said}. Check the port."
            raise SmtpError(Failure(step, None, text)) from None


def _words(error: smtplib.SMTPResponseException) -> bytes:
    words = error.smtp_error
    return words if isinstance(words, bytes) else words.encode()

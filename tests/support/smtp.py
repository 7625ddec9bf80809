"""A real SMTP relay (aiosmtpd) on loopback that keeps what it receives, and fails on request.

    relay.refuse_recipient = lambda address: "450 4.2.1 Busy" if address == slow else None
    relay.refuse_message = "554 5.6.0 No"
    relay.refuse_message = HANG_UP      # keeps the message, and leaves before its 250

A hook is None (accept), a reply, HANG_UP, SILENCE, or a function that returns one of those.
"""

import asyncio
import logging
import re
import threading
from base64 import b64decode
from dataclasses import dataclass
from email import message_from_bytes, policy

import pytest
from aiosmtpd.smtp import MISSING, SMTP, AuthResult

from tests.support.loop import HOST, LoopbackServer
from tests.support.tls import loopback_identity

HANG_UP = "hang up"
SILENCE = "never answer"
SCHEMES = {"plain": "smtp+plain", "starttls": "smtp", "tls": "smtps"}

logging.getLogger("mail.log").setLevel(logging.CRITICAL)  # it logs each line, passwords too


@dataclass(frozen=True)
class Received:
    sender: str
    recipients: tuple[str, ...]
    data: bytes
    options: tuple[str, ...] = ()
    user: str | None = None

    @property
    def message(self):
        return message_from_bytes(self.data, policy=policy.default)


class Relay(LoopbackServer):
    """`logins` maps users to passwords or tokens. With it, the relay demands a login."""

    def __init__(
        self,
        security="plain",
        *,
        logins=None,
        mechanisms=("PLAIN", "LOGIN", "XOAUTH2"),
        pipelining=True,
        max_size=None,
        eight_bit=True,
        utf8=False,
        identity=None,
    ):
        super().__init__()
        self.security, self.logins, self.mechanisms = security, logins, mechanisms
        self.pipelining, self.max_size = pipelining, max_size
        self.eight_bit, self.utf8 = eight_bit, utf8
        self.identity = identity or loopback_identity()
        self.ca = self.identity.ca

        self.requires_login = True  # False: with `logins`, AUTH is offered and optional
        self.login_attempts = []  # (user, password or token)

        self.refuse_connection = None  # a function is given the number of open connections
        self.refuse_sender = None  # the address
        self.refuse_recipient = None  # the address
        self.refuse_message = None  # the Received

        self.received = []
        self.connections = 0  # ever made
        self.peak_connections = 0
        self.sessions = set()
        self._arrival = threading.Condition()

    @property
    def url(self):
        return f"{SCHEMES[self.security]}://{HOST}:{self.port}"

    def to(self, recipient):
        return [each for each in self.received if recipient in each.recipients]

    def wait_for(self, count, timeout=30):
        """Wait until this many messages have come in all, and return them."""
        with self._arrival:
            arrived = self._arrival.wait_for(lambda: len(self.received) >= count, timeout)
        assert arrived, f"the relay received {len(self.received)} of {count} messages"
        return self.received

    async def _listen(self):
        context = None if self.security == "plain" else self.identity.server_context()

        def session():
            return _Session(
                self,
                hostname="relay.example.org",
                data_size_limit=self.max_size,
                enable_SMTPUTF8=self.utf8,
                tls_context=context if self.security == "starttls" else None,
                require_starttls=True,
                authenticator=self._check_password,
                auth_require_tls=self.security == "starttls",
                auth_exclude_mechanism={"PLAIN", "LOGIN", "XOAUTH2"} - set(self.mechanisms),
                loop=self.loop,
            )

        tls = context if self.security == "tls" else None
        return await self.loop.create_server(session, HOST, self.port, ssl=tls)

    def _drop_connections(self):
        for session in list(self.sessions):
            session.transport.abort()

    def _check_password(self, server, session, envelope, mechanism, given):
        return self._check(given.login.decode(), given.password.decode())

    def _check(self, user, secret):
        self.login_attempts.append((user, secret))
        return AuthResult(success=self.logins.get(user) == secret, handled=False, auth_data=user)

    # aiosmtpd finds the methods below by their names.

    async def auth_XOAUTH2(self, server, arguments):
        line = b64decode(arguments[1]) if arguments[1:] else await server.challenge_auth("")
        result = self._check(
            *re.match(r"user=(.*)\x01auth=Bearer (.*?)\x01", line.decode()).groups()
        )
        if not result.success:
            await server.challenge_auth('{"status":"401"}')
        return result

    async def handle_EHLO(self, server, session, envelope, hostname, lines):
        session.host_name = hostname
        hidden = ["AUTH"] * (self.logins is None) + ["8BITMIME"] * (not self.eight_bit)
        first, *rest = (line for line in lines if not line[4:].startswith(tuple(hidden)))
        return [first, *["250-PIPELINING"] * self.pipelining, *rest]

    async def handle_MAIL(self, server, session, envelope, address, options):
        if self.logins is not None and self.requires_login and not session.authenticated:
            return "530 5.7.0 Authentication required"
        return await server.obey(_verdict(self.refuse_sender, address))

    async def handle_RCPT(self, server, session, envelope, address, options):
        return await server.obey(_verdict(self.refuse_recipient, address))

    async def handle_DATA(self, server, session, envelope):
        received = Received(
            envelope.mail_from,
            tuple(envelope.rcpt_tos),
            envelope.content,
            tuple(envelope.mail_options),
            session.auth_data,
        )
        verdict = _verdict(self.refuse_message, received)
        if verdict in (None, HANG_UP, SILENCE):
            with self._arrival:
                self.received.append(received)
                self._arrival.notify_all()
        return await server.obey(verdict)


def _verdict(hook, subject):
    return hook(subject) if callable(hook) else hook


class _Session(SMTP):
    line_length_limit = 1 << 24  # like Postfix, take the long lines that real mail has

    def connection_made(self, transport):
        super().connection_made(transport)
        relay = self.event_handler
        if self not in relay.sessions:  # STARTTLS comes here a second time
            relay.sessions.add(self)
            relay.connections += 1
            relay.peak_connections = max(relay.peak_connections, len(relay.sessions))

    def connection_lost(self, error):
        self.event_handler.sessions.discard(self)
        super().connection_lost(error)

    async def push(self, status):
        relay = self.event_handler
        refusal = None
        if isinstance(status, str) and status.startswith(f"220 {self.hostname}"):
            refusal = _verdict(relay.refuse_connection, len(relay.sessions))
            status = status if refusal is None else await self.obey(refusal)
        await super().push(status)
        if refusal or (isinstance(status, str) and status.startswith("421")):
            await self.obey(HANG_UP)

    async def obey(self, verdict):
        if verdict == HANG_UP:
            self.transport.close()
        if verdict in (HANG_UP, SILENCE):
            await asyncio.Event().wait()  # cancelled when the connection goes
        return verdict or MISSING


@pytest.fixture
def relay():
    with Relay() as server:
        yield server

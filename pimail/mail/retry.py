"""Whom a failed send concerns, and how long to wait before the next try.

Reply codes alone do not tell: relays report their own faults, such as a spent quota, with the
same 5xx as a bad address. Blaming the relay only delays mail, while blaming a message or a
recipient for a 5xx gives it up.
"""

import re
from enum import Enum

from msgspec import Struct


class Step(Enum):
    CONNECT = "the connection"
    LOGIN = "the login"
    MAIL = "the sender"
    RCPT = "the recipient"
    DATA = "the start of the message"
    BODY = "the message's content"  # the final dot was certainly not sent
    DOT = "the message"


class Reach(Enum):
    RELAY = "relay"
    MESSAGE = "message"
    RECIPIENT = "recipient"


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


# Enhanced status codes (RFC 3463) open the reply's text.
_TOO_LARGE = _any_of(
    r"^5\.3\.4\b",
    r"message (file )?(is )?too (big|large)|too much mail data",
    r"message size exceeds|size limit exceeded|MessageSizeExceeded",
)
_TOO_MANY_CONNECTIONS = _any_of(
    r"concurrent (\w+ )?connections?|sender thread limit",  # Microsoft, Exim
    r"too many (\w+ )?(connections|sessions)|connection limit",
)
_TOO_MANY_RECIPIENTS = _any_of(r"^[45]\.5\.3\b", r"too many recipients(?! errors)")
_SENDER_QUOTA = _any_of(
    r"^5\.4\.5\b",  # Gmail's daily limit
    r"^5\.2\.25[1-5]\b|^5\.1\.90\b|^5\.7\.23[23]\b",  # Microsoft: sender throttled, daily limits
    r"Submission\S*QuotaExceeded",  # Microsoft: the day's recipients, or Sent Items is full
    r"(sending|sender|submission|outgoing|relay) (rate )?(limit|quota)",
    r"submission rate .* exceeded",  # Microsoft: messages a minute
    r"(daily|hourly) (\w+ ){0,2}(limit|quota)|(messages|mails|recipients) per (hour|day)",
    r"you have exceeded your|too much mail from",
)
_SENDER_REFUSED = _any_of(
    r"^[45]\.1\.[78]\b|^5\.7\.(60|70[58]|750)\b",  # the sender's address or tenant
    r"SendAsDenied|OutboundSpamException",  # Microsoft
    # Postfix and Exim keep their verdict on the client and the sender until RCPT.
    r"(sender address|client host|helo command) rejected|client host .* blocked",
    r"sender verify failed|not owned by user|address is not verified",
)
_LOGIN_REQUIRED = _any_of(
    r"^5\.7\.57\b",
    r"auth(entication)? (is )?required|not authenticated|(must|please) authenticate",
)
_RELAYING_DENIED = _any_of(
    r"relay(ing)? (access )?(is )?(denied|prohibited|not (permitted|allowed))",
    r"(unable|not permitted|not allowed) to relay|(not|n't) relay|credentials for relay",
    r"allowed rcpthosts|^5\.7\.64\b",  # qmail, Microsoft
    r"^5\.7\.1\W*Recipient address rejected: Access denied",  # Postfix's submission port
)
_ACCESS_DENIED = _any_of(r"^5\.7\.\d", r"\b(auth(enticat\w+)?|log ?in)\b")
_ADDRESS = re.compile(r"(?<!\S)\S*@\S*")


class Failure(Struct, frozen=True):
    """A relay's refusal, or its silence, at one step of a send."""

    step: Step
    code: int | None  # None: no answer
    text: str  # the reply after its code, or else what happened; storable
    login_withheld: bool = False  # the relay offered AUTH without TLS, and was sent no login

    def __str__(self) -> str:
        if self.uncertain:
            return f"The relay did not confirm the message, which may have been sent. {self.text}"
        if self.code is None:
            return self.text
        if self.too_large:
            return f"The message is too large for the relay: {self.code} {self.text}".rstrip()
        verb = "refused" if self.code >= 500 else "deferred"
        text = f"The relay {verb} {self.step.value}: {self.code} {self.text}".rstrip()
        if self.needs_withheld_login:
            return f"{text.rstrip('.')}. No login was sent, because the connection has no TLS."
        return text

    @property
    def needs_withheld_login(self) -> bool:
        """Whether the missing AUTH may have caused this refusal, which is then not final."""
        if not self.login_withheld or self.hung_up or self.too_large:
            return False
        if self.code == 530 or any(map(self.says, (_LOGIN_REQUIRED, _RELAYING_DENIED))):
            return True
        if self.step is Step.MAIL:
            return (self.code or 0) >= 500
        return self.step is Step.RCPT and self.says(_ACCESS_DENIED)

    @property
    def permanent(self) -> bool:
        """Whether trying again is useless. A relay's own fault can always be mended."""
        if self.code is None or self.code < 500 or self.too_many_recipients:
            return False
        return reach(self) is not Reach.RELAY

    @property
    def lost(self) -> bool:
        return self.code is None

    @property
    def hung_up(self) -> bool:
        """A 421 says that the relay is closing the connection (RFC 5321 §3.8), and not why."""
        return self.lost or self.code == 421

    @property
    def passes_soon(self) -> bool:
        """Whether the relay is cheap to try again, as it is not after a login or a quota."""
        if self.lost or self.step is Step.CONNECT or self.too_many_connections:
            return True
        return self.hung_up and reach(self) is not Reach.RELAY

    @property
    def uncertain(self) -> bool:
        return self.lost and self.step is Step.DOT

    @property
    def too_large(self) -> bool:
        if self.step is Step.MAIL and self.code == 552:  # RFC 1870 §6.1
            return not self.says(_SENDER_QUOTA)
        return self.says(_TOO_LARGE)

    @property
    def too_many_connections(self) -> bool:
        return self.says(_TOO_MANY_CONNECTIONS)

    @property
    def too_many_recipients(self) -> bool:
        """Whether a transaction of its own would take this recipient (RFC 5321 §4.5.3.1.10)."""
        return self.step is Step.RCPT and self.says(_TOO_MANY_RECIPIENTS)

    def says(self, pattern: re.Pattern[str]) -> bool:
        """Whether the relay's own words match, leaving out the addresses that it quotes."""
        return not self.lost and pattern.search(_ADDRESS.sub("", self.text)) is not None


def reach(failure: Failure, others_accepted: bool = False) -> Reach:
    """Say who is to blame. A closed connection is the message's, until the caller has seen three.

    A relay that accepted other recipients of the message is working, so "relaying denied" then
    concerns this recipient's domain alone.
    """
    if failure.step in (Step.CONNECT, Step.LOGIN) or failure.needs_withheld_login:
        return Reach.RELAY
    if failure.lost or failure.too_large:
        return Reach.MESSAGE
    if failure.too_many_recipients:
        return Reach.RECIPIENT
    if failure.step is Step.MAIL or failure.code == 530 or failure.too_many_connections:
        return Reach.RELAY
    if any(map(failure.says, (_SENDER_QUOTA, _SENDER_REFUSED, _LOGIN_REQUIRED))):
        return Reach.RELAY
    if failure.says(_RELAYING_DENIED) and not others_accepted:
        return Reach.RELAY
    return Reach.RECIPIENT if failure.step is Step.RCPT and not failure.hung_up else Reach.MESSAGE


def backoff(failures: int, floor: float, ceiling: float) -> float:
    """Seconds to wait: the floor after the first failure, doubling up to the ceiling."""
    return min(ceiling, floor * 2.0 ** min(max(failures - 1, 0), 64))

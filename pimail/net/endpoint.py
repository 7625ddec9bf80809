"""Where a mail server is and how to log in: plain values, checked as the user types them."""

import re
from enum import Enum
from typing import Literal
from urllib.parse import urlsplit

from msgspec import Struct

from pimail.errors import UsageError

Protocol = Literal["imap", "smtp"]


class Security(Enum):
    """How the connection is protected. The value ends the URL's scheme."""

    TLS = "s"
    STARTTLS = ""
    PLAIN = "+plain"


DEFAULT_PORTS = {
    "imaps": 993,
    "imap": 143,
    "imap+plain": 143,
    "smtps": 465,
    "smtp": 587,
    "smtp+plain": 25,
}
_NAME_OR_ADDRESS = re.compile(rb"[\w.-]+|[0-9a-f.]*:[0-9a-f:.]+(%[\w.-]+)?")


class Endpoint(Struct, frozen=True):
    url: str
    protocol: Protocol
    host: str
    port: int
    security: Security
    ca: str | None = None  # PEM text, trusted instead of the system's authorities

    @property
    def address(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


class Login(Struct, frozen=True):
    user: str
    secret: str
    oauth: bool = False  # the secret is an access token, for XOAUTH2 or OAUTHBEARER
    plaintext_url: str | None = None  # the smtp+plain:// relay for which the user gave it

    def __repr__(self) -> str:
        return f"Login(user={self.user!r}, oauth={self.oauth})"

    def __rich_repr__(self) -> list[tuple[str, object]]:
        return [("user", self.user), ("oauth", self.oauth)]


def is_login_allowed(relay: Endpoint, plaintext_url: str | None) -> bool:
    """Return whether `relay` may be sent a login: it has TLS, or it is at `plaintext_url`."""
    if relay.security is not Security.PLAIN:
        return True
    return (
        plaintext_url is not None and parse_endpoint(plaintext_url, "smtp").address == relay.address
    )


def parse_endpoint(url: str, protocol: Protocol, ca: str | None = None) -> Endpoint:
    """Read a URL such as imaps://imap.example.org, or raise a UsageError that names its fault."""
    url = url.strip()
    name = f"{protocol.upper()} URL"  # errors never repeat the URL, which may hold a password
    example = f"{protocol}s://{protocol}.example.org"
    if "@" in url:
        raise UsageError(
            f"The {name} must hold no user name or password. "
            f"Write it as {example}, and give them with --user and --password-stdin."
        )
    scheme = url.partition("://")[0].lower()
    if "://" not in url or scheme not in {protocol + security.value for security in Security}:
        raise UsageError(
            f"That is not an {name}. Begin it with {protocol}s:// (TLS), "
            f"{protocol}:// (STARTTLS) or {protocol}+plain:// (no TLS), as in {example}"
        )
    try:
        parts = urlsplit(url)
        host = (parts.hostname or "").encode("idna")
    except ValueError:
        host = b""
    if not _NAME_OR_ADDRESS.fullmatch(host):
        raise UsageError(f"The {name} has no valid host name. Write it as {example}")
    try:
        port = DEFAULT_PORTS[scheme] if parts.port is None else parts.port
    except ValueError:
        port = 0
    if port == 0:
        raise UsageError(f"The port in the {name} must be a number from 1 to 65535.")
    if parts.path.strip("/") or parts.query or parts.fragment:
        raise UsageError(f"The {name} must end after its host and port, as in {example}")
    return Endpoint(url, protocol, host.decode(), port, Security(scheme.removeprefix(protocol)), ca)

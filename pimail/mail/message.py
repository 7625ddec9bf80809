"""The values that describe a message on its way from a source to the archive and the outbox.

Every text here is safe to store: it holds no NUL and no lone surrogate.
"""

from datetime import datetime

from msgspec import Struct


class Cut(Struct, frozen=True):
    """Where a blob goes back into a skeleton, and how it is written there.

    A width of 0 means the blob's own bytes. Any other means base64 in lines of that width,
    joined by `newline`, with no line end after the last.
    """

    offset: int
    blob: bytes
    width: int
    newline: bytes


class Packed(Struct, frozen=True):
    """A message as it is stored: its large parts cut out, decoded and named by their SHA-256."""

    skeleton: bytes
    cuts: tuple[Cut, ...] = ()
    blobs: dict[bytes, bytes] = {}


class Attachment(Struct, frozen=True):
    name: str
    content_type: str
    size: int
    blob: bytes
    # The winmail.dat, signed wrapper or attached message that it was found in, if any.
    inside: str | None = None


class Address(Struct, frozen=True):
    name: str
    address: str


class Summary(Struct, frozen=True):
    """The header values that lists and searches show. Message ids have no angle brackets."""

    subject: str = ""
    sender: Address | None = None
    to: tuple[Address, ...] = ()
    cc: tuple[Address, ...] = ()
    message_id: str | None = None
    references: tuple[str, ...] = ()
    sent_at: datetime | None = None
    received_at: datetime | None = None  # from the topmost Received header
    coauthors: tuple[str, ...] = ()  # the From addresses after the sender's
    bcc: tuple[str, ...] = ()
    addresses: tuple[str, ...] = ()  # canonical and distinct, from every address header


class ForwardClaim(Struct, frozen=True):
    """A message's unverified claim to be a pimail forward, or a bounce that returns one."""

    key: str
    digest: bytes  # see pimail.mail.forward_digests
    is_bounce: bool


class Scan(Struct, frozen=True):
    """All that the archive needs to know about a message."""

    code: str  # the header code, in hex
    content: bytes  # a SHA-256 of the decoded content
    anonymous: bool  # it has neither Message-ID nor Date
    sha256: bytes
    size: int
    summary: Summary
    packed: Packed  # its blobs include those of the attachments
    attachments: tuple[Attachment, ...] = ()
    forward_claims: tuple[ForwardClaim, ...] = ()
    problem: str | None = None  # why it was kept as one opaque part


# A new message as pieces: literal bytes, and slices of the message that it was made from.
Pieces = tuple[bytes | slice, ...]

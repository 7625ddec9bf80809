"""What makes two messages the same: the header code, and the digest of their content.

Neither depends on when or where a message was collected, nor on what servers rewrite: folding,
encoded words, MIME boundaries, transfer encodings and line ends. Both are stored, so whatever
changes their value for some message must raise RECIPE.
"""

from collections.abc import Iterable
from datetime import datetime
from hashlib import sha256

from pimail.mail import parts, transfer
from pimail.mail.headers import Headers
from pimail.mail.message import Scan
from pimail.mail.packing import Leaf
from pimail.mail.parts import Part

RECIPE = 1

# Bcc is left out: only the author's own copy has it.
_AUTHORED = ("Message-ID", "Date", "From", "Reply-To", "To", "Cc", "Subject", "In-Reply-To")
HEADER_FIELDS = (*_AUTHORED, "Content-Type")  # whose charset is that of unlabelled 8-bit values

_SHOWN_PARAMETERS = ("format", "delsp", "method")


def header_code(headers: Headers, mailbox: str) -> str:
    """64 hex digits, the same from HEADER_FIELDS alone as from the whole header."""
    return _digest([mailbox.lower(), *_authored(headers)]).hex()


def twin_code(code: str, content: bytes, arrived: datetime | None) -> str:
    """The code of a message whose header code another message already has."""
    moment = str(int(arrived.timestamp())) if arrived else ""
    return _digest(["twin", code, content.hex(), moment]).hex()


def get_exact_digest(scan: Scan) -> bytes:
    """Replaces the content digest of a message that only its bytes distinguish from another."""
    return _digest(["exact", scan.sha256.hex()])


def content_digest(root: Part, leaves: Iterable[Leaf]) -> bytes:
    """A SHA-256 of what a reader can see below the top header."""
    contents = {leaf.part: leaf for leaf in leaves}
    facts = []
    if not any(name in root.headers for name in HEADER_FIELDS):
        # Plain text such as "Alarm: disk full" only looks like a header.
        facts += [_lines_digest(field, 0).hex() for _, field in root.headers.fields()]
    for part in root.walk():
        facts += [part.content_type, part.filename or "", str(len(part.children))]
        if leaf := contents.get(part):
            facts += _presentation(part)
            facts.append(_leaf_digest(leaf).hex())
        elif part.content_type in parts.MESSAGE_TYPES:
            facts += _authored(part.children[0].headers)
    return _digest(facts)


def unsplit_digest(raw: bytes, root: Part) -> bytes:
    """The content digest of a message whose parts are not read."""
    return _lines_digest(raw, root.body_start)


def _authored(headers: Headers) -> list[str]:
    """The values that the author wrote, each in one spelling."""
    sent_at = headers.date("date")
    return [
        _ids(headers, "message-id"),
        str(int(sent_at.timestamp())) if sent_at else _words(headers, "date"),
        _people(headers, "from"),
        _people(headers, "reply-to"),
        _people(headers, "to"),
        _people(headers, "cc"),
        _words(headers, "subject"),
        _ids(headers, "in-reply-to"),
    ]


def _words(headers: Headers, name: str) -> str:
    return " ".join(" ".join(headers.all_text(name)).split())


def _ids(headers: Headers, name: str) -> str:
    return " ".join(headers.message_ids(name)) or _words(headers, name)


def _people(headers: Headers, name: str) -> str:
    return "".join([f"{one.name}<{one.address.lower()}>" for one in headers.addresses(name)])


def _presentation(part: Part) -> list[str]:
    facts = part.headers.message_ids("content-id")[:1] or [""]
    if part.content_type.startswith("text/"):
        facts.append(parts.codec(part).replace("ascii", "utf-8"))
        facts += [part.params.get(name, "").lower() for name in _SHOWN_PARAMETERS]
    return facts


def _leaf_digest(leaf: Leaf) -> bytes:
    """Line ends count only in binary data, which is told by its NULs, whatever its encoding."""
    if b"\0" in leaf.data and not _is_narrow_text(leaf.part):
        return leaf.blob or sha256(leaf.data).digest()
    return _lines_digest(leaf.data, 0)


def _is_narrow_text(part: Part) -> bool:
    wide = parts.codec(part).startswith(("utf-16", "utf-32"))
    return part.content_type.startswith("text/") and not part.filename and not wide


def _lines_digest(data: bytes, start: int) -> bytes:
    digest = sha256()
    for chunk in transfer.line_chunks(data, start, transfer.content_end(data, start, len(data))):
        digest.update(b"\n".join((chunk + b".").splitlines())[:-1] if b"\r" in chunk else chunk)
    return digest.digest()


def _digest(facts: list[str]) -> bytes:
    # No fact holds a NUL, so different lists never join into the same bytes.
    return sha256("\0".join(facts).encode(errors="surrogatepass")).digest()

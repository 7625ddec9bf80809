"""The one scan of a message, which gives the archive all that it needs.

It never raises: a message that cannot be read is kept whole, as one opaque part, with the reason.
"""

import re
from collections.abc import Iterable
from hashlib import sha256

from pimail.mail import identity, packing, parts
from pimail.mail.addresses import canonicalize_address
from pimail.mail.attachments import find_attachments
from pimail.mail.dating import get_received_at
from pimail.mail.forward_digests import read_forward_claims
from pimail.mail.headers import Headers
from pimail.mail.message import Address, Attachment, ForwardClaim, Packed, Scan, Summary
from pimail.text import storable

# The summary's bounds. The message itself keeps every value whole.
MAX_SUBJECT = 2000
MAX_WORD = 500  # a name, address or id: at 4 bytes a character it fits a btree's 2,704
MAX_RECIPIENTS = 1000
MAX_REFERENCES = 100

ADDRESS_FIELDS = (
    "from", "sender", "reply-to", "to", "cc", "bcc",
    "resent-from", "resent-sender", "resent-reply-to", "resent-to", "resent-cc", "resent-bcc",
    "return-path", "delivered-to", "envelope-to", "x-envelope-from", "x-envelope-to",
    "x-original-from", "x-original-sender", "x-original-to", "apparently-to",
    "mail-followup-to", "mail-reply-to", "disposition-notification-to", "return-receipt-to",
)  # fmt: skip
_EMBEDDED_ADDRESS = re.compile(r"(?<![\w.+'=&#$%!~-])[\w.+'=&#$%!~-]++@[\w.-]++")


def scan(raw: bytes, mailbox: str) -> Scan:
    try:
        root = parts.parse(raw)
        if root.problem:
            return opaque(raw, mailbox, root.problem)
        leaves = packing.read_leaves(raw, root)
        content = identity.content_digest(root, leaves)
        attachments, blobs = find_attachments(root, leaves)
        packed = packing.pack(raw, leaves)
        packed = Packed(packed.skeleton, packed.cuts, blobs | packed.blobs)
        claims = read_forward_claims(raw, root, content)
        return _assemble(raw, mailbox, root.headers, content, packed, attachments, claims=claims)
    except Exception as error:  # no fault in reading may keep a message out of the archive
        return opaque(raw, mailbox, f"it could not be read ({error!r:.200})")


def opaque(raw: bytes, mailbox: str, problem: str) -> Scan:
    """The message in one piece. Only its header is read, and not even that if it fails."""
    problem = storable(problem)
    try:
        root = parts.unsplit(raw, problem)
        content = identity.unsplit_digest(raw, root)
        return _assemble(raw, mailbox, root.headers, content, Packed(raw), (), problem)
    except Exception:
        return _assemble(raw, mailbox, Headers(b""), sha256(raw).digest(), Packed(raw), (), problem)


def summarize(headers: Headers) -> Summary:
    authors = headers.addresses("from") or headers.addresses("sender")
    own_id = headers.message_ids("message-id")[:1] or [headers.text("message-id").strip("<> ")]
    return Summary(
        subject=headers.text("subject")[:MAX_SUBJECT],
        sender=_bounded(authors[:1])[0] if authors else None,
        to=_bounded(headers.addresses("to")[:MAX_RECIPIENTS]),
        cc=_bounded(headers.addresses("cc")[:MAX_RECIPIENTS]),
        message_id=own_id[0][:MAX_WORD] or None,
        references=_references(headers),
        sent_at=headers.date("date"),
        received_at=get_received_at(headers),
        coauthors=_list_addresses(authors[1:]),
        bcc=_list_addresses(headers.addresses("bcc")),
        addresses=_list_all_addresses(headers),
    )


def _assemble(
    raw: bytes,
    mailbox: str,
    headers: Headers,
    content: bytes,
    packed: Packed,
    attachments: tuple[Attachment, ...],
    problem: str | None = None,
    claims: tuple[ForwardClaim, ...] = (),
) -> Scan:
    summary = summarize(headers)
    return Scan(
        code=identity.header_code(headers, mailbox),
        content=content,
        anonymous=not summary.message_id and not headers.raw("date"),
        sha256=sha256(raw).digest(),
        size=len(raw),
        summary=summary,
        packed=packed,
        attachments=attachments,
        forward_claims=claims,
        problem=problem,
    )


def _bounded(people: Iterable[Address]) -> tuple[Address, ...]:
    return tuple([Address(one.name[:MAX_WORD], one.address[:MAX_WORD]) for one in people])


def _list_addresses(people: Iterable[Address]) -> tuple[str, ...]:
    return tuple([one.address[:MAX_WORD] for one in people if one.address])


def _list_all_addresses(headers: Headers) -> tuple[str, ...]:
    """Not limited in number: a legal hold must find the last recipient of a long list too."""
    people = [one for name in ADDRESS_FIELDS if name in headers for one in headers.addresses(name)]
    addresses = [address[:MAX_WORD] for one in people for address in _extract_addresses(one)]
    return tuple(dict.fromkeys(map(canonicalize_address, addresses)))


def _extract_addresses(person: Address) -> list[str]:
    """Also from malformed values, such as `[mailto:ann@example.org]` or one encoded word."""
    if _EMBEDDED_ADDRESS.fullmatch(person.address):
        return [person.address]  # its name may imitate another address, and does not count
    embedded = _EMBEDDED_ADDRESS.findall(person.address or person.name)
    return [*filter(None, [person.address]), *embedded]


def _references(headers: Headers) -> tuple[str, ...]:
    """The thread from its root to the parent. A long one loses its middle, as in RFC 5537."""
    named = headers.message_ids("references") + headers.message_ids("in-reply-to")[:1]
    thread = list(dict.fromkeys([one[:MAX_WORD] for one in named]))
    del thread[1 : 1 - MAX_REFERENCES]
    return tuple(thread)

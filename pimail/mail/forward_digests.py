"""Digests that prove that a message is one of pimail's forwards, or a bounce that returns one.

A forward's key proves nothing: any correspondent can read it in a reply's In-Reply-To. It only
selects the outbox rows whose digests are compared. The digests leave out what providers replace
(Message-ID, From, Date, display names) or re-encode. They are stored after an erasure, so a change
to their value makes pimail miss the later copies of erased mail.
"""

import re
from collections.abc import Iterator
from hashlib import sha256

import msgspec

from pimail.mail import identity, packing, parts
from pimail.mail.bounces import read_bounce
from pimail.mail.headers import Headers
from pimail.mail.loopmark import LOOP_HEADER, forward_keys, parse_loop_mark
from pimail.mail.message import ForwardClaim
from pimail.mail.parts import Part

MAX_SEARCHED_CHARACTERS = 256 * 1024  # of each part of a bounce

_QUOTE_PREFIX = re.compile(r"^>+ ?", re.MULTILINE)
_BLANK_LINE = re.compile(r"\n[ \t]*\n")
_MESSAGE_ID_FIELD = re.compile(r"^message-id:", re.IGNORECASE | re.MULTILINE)


def read_forward_claims(raw: bytes, root: Part, content_digest: bytes) -> tuple[ForwardClaim, ...]:
    """The forward that the message claims to be, and the one that it claims to return."""
    claims = []
    if key := _get_forward_key(root.headers):
        claims.append(ForwardClaim(key, _digest_copy(key, root.headers, content_digest), False))
    # Receipts and abuse reports (RFC 6522) return the forward as a bounce does.
    is_report = root.content_type == "multipart/report" or read_bounce(raw, root)
    returned = _find_returned_header(raw, root) if is_report else None
    if returned is not None and (key := _get_forward_key(returned)):
        claims.append(ForwardClaim(key, _digest_returned_header(key, returned), True))
    return tuple(claims)


def digest_forward(key: str, raw: bytes, ciphertext_sha256: bytes | None = None) -> set[bytes]:
    """The digests that a copy and a bounce of the forward `raw` would claim.

    With ciphertext_sha256, `raw` is only the outer header of an encrypted forward.
    """
    root = parts.parse(raw)
    if ciphertext_sha256:
        # DER contains NULs, so the content digest takes the blob's hash for it.
        content_digest = identity.content_digest(
            root, [packing.Leaf(root, b"\0", ciphertext_sha256, None)]
        )
    else:
        content_digest = identity.content_digest(root, packing.read_leaves(raw, root))
    return {
        _digest_copy(key, root.headers, content_digest),
        _digest_returned_header(key, root.headers),
    }


def _get_forward_key(headers: Headers) -> str | None:
    """Some providers replace the Message-ID, and some gateways remove X- fields."""
    return parse_loop_mark(headers.raw(LOOP_HEADER)).forward_key or next(
        iter(forward_keys(headers.raw("message-id"))), None
    )


def _digest_copy(key: str, headers: Headers, content_digest: bytes) -> bytes:
    return _digest_values("copy", key, _get_authored_values(headers), content_digest.hex())


def _digest_returned_header(key: str, headers: Headers) -> bytes:
    """A bounce may omit the body (RFC 3461 §4.3), so the loop tokens are its proof.

    Only a forward's own header has them: no reply quotes them.
    """
    tokens = parse_loop_mark(headers.raw(LOOP_HEADER)).tokens
    return _digest_values("bounce", key, _get_authored_values(headers), tokens)


def _get_authored_values(headers: Headers) -> list[list[str]]:
    address_lists = [
        sorted({mailbox.address.lower() for mailbox in headers.addresses(name)} - {""})
        for name in ("to", "cc", "reply-to")
    ]
    subject = "".join("".join(headers.all_text("subject")).split())  # refolding moves spaces
    return [*address_lists, [subject], headers.message_ids("in-reply-to")]


def _digest_values(*values: object) -> bytes:
    return sha256(msgspec.json.encode(values)).digest()


def _find_returned_header(raw: bytes, root: Part) -> Headers | None:
    """The header of the returned message itself, not of a message that is attached to it."""
    report_parts = list(_list_report_parts(root))
    for part in report_parts:
        if part.content_type in parts.MESSAGE_TYPES and part.children:
            return part.children[0].headers
    for part in sorted(report_parts, key=lambda part: not part.content_type.endswith("headers")):
        if part.content_type.startswith(("text/", "message/")):
            text = parts.text(raw, part)[:MAX_SEARCHED_CHARACTERS].replace("\r\n", "\n")
            for block in _BLANK_LINE.split(_QUOTE_PREFIX.sub("", text)):
                if _MESSAGE_ID_FIELD.search(block):
                    return Headers(block.encode())
    return None


def _list_report_parts(part: Part) -> Iterator[Part]:
    if part.content_type.startswith("multipart/"):
        for child in part.children:
            yield from _list_report_parts(child)
    else:
        yield part

"""Detects what an IMAP server sends when it cannot send a whole message."""

import re

from pimail.mail import parts
from pimail.mail.headers import Headers
from pimail.mail.values import parameters

MAX_PLACEHOLDER_BYTES = 65_536

# Pairs of From and Subject. Exchange translates its subject, but not the protocol's name.
_PLACEHOLDERS = (
    (re.compile(r'"?Microsoft Exchange\b'), re.compile(r".*(?<![A-Za-z])(IMAP4|POP3)")),
    (re.compile(r"System Administrator <root@localhost>"), re.compile(r"message unavailable$")),
)


def has_placeholder_headers(headers: Headers) -> bool:
    """Whether Exchange or Courier generated this header in place of a message's own.

    A sender cannot imitate it, since delivery adds a Received field (RFC 5321 §4.4).
    """
    if "received" in headers or "message-id" in headers:
        return False
    author, subject = headers.text("from"), " ".join(headers.text("subject").split())
    return any(left.match(author) and right.match(subject) for left, right in _PLACEHOLDERS)


def is_placeholder(raw: bytes) -> bool:
    if len(raw) > MAX_PLACEHOLDER_BYTES or (b"Exchange" not in raw and b"root@" not in raw):
        return False
    return has_placeholder_headers(parts.unsplit(raw, "").headers)


def is_undersized(raw: bytes, stated_size: int) -> bool:
    """Whether `raw` is shorter than `stated_size`, even if each line ending counts as CRLF."""
    return len(raw) < stated_size and len(raw) + raw.count(b"\n") - raw.count(b"\r\n") < stated_size


def has_truncated_structure(raw: bytes) -> bool:
    """Whether `raw` ends within its header, or before its closing MIME boundary."""
    if b"\n\r\n" not in raw and b"\n\n" not in raw:
        return True
    content_type = parts.unsplit(raw, "").headers.raw("content-type") or b""
    boundary = parameters(content_type).get("boundary")
    if not boundary or not content_type.lower().startswith(b"multipart/"):
        return False
    return raw.rfind(b"--%b--" % boundary.encode(errors="replace")) < 0

"""The marks by which pimail knows its own forwards: the loop header and the Message-ID.

    X-Pimail-Loop: token token...; forward=KEY

Each token stands for a mailbox that the message has passed; KEY names this forward. Both are
lower-case hex, so whatever else a sender puts in the header is never carried into a new one.
"""

import re
from collections.abc import Iterable

from msgspec import Struct

LOOP_HEADER = "X-Pimail-Loop"

_TOKEN = re.compile(rb"[0-9a-f]{1,64}")
_KEY = re.compile(rb"\s*forward=([0-9a-f]{32})\b")
_MESSAGE_ID = re.compile(rb"(?<![^<\s])pimail\.([0-9a-f]{32})@")
_THREAD_FIELD = re.compile(rb"\n(?:in-reply-to|references):(?>.++|\n[ \t])*+")
_LAST_ID = re.compile(rb"<pimail\.[^<>]*+>\s*+\Z")
_AUTOMATIC_MARK = re.compile(
    rb"\n(?:auto-submitted: *+auto(?!-generated \(forwarded\))|x-autore"
    rb"|(?:x-)?precedence: *+(?:auto|junk)|return-path: *+<>)"
)
_HEADER_BYTES = 32_000
_LINE_WIDTH = 78  # RFC 5322 §2.1.1


class LoopMark(Struct, frozen=True):
    tokens: tuple[str, ...] = ()
    forward_key: str | None = None


def parse_loop_mark(value: bytes | None) -> LoopMark:
    """Read the header's value. An absent or foreign one is an empty mark."""
    if not value:
        return LoopMark()
    words, _, rest = value.partition(b";")
    tokens = (word.decode() for word in words.split() if _TOKEN.fullmatch(word))
    key = _KEY.match(rest)
    return LoopMark(tuple(dict.fromkeys(tokens)), key[1].decode() if key else None)


def write_loop_mark(tokens: Iterable[str], forward_key: str) -> bytes:
    """The whole field, folded, with its name and its closing CRLF."""
    lines = [f"{LOOP_HEADER}:"]
    for word in f"{' '.join(tokens)}; forward={forward_key}".split():
        if len(lines[-1]) + len(word) >= _LINE_WIDTH:
            lines.append("")
        lines[-1] += f" {word}"
    return "\r\n".join([*lines, ""]).encode("ascii")


def forward_message_id(key: str, domain: str) -> str:
    """The Message-ID of a forward, without angle brackets."""
    return f"pimail.{key}@{domain}"


def may_answer_a_forward(raw: bytes) -> bool:
    """Whether its parent is a forward, or it is automatic and cites one. It parses nothing."""
    if raw.find(b"<pimail.", 0, _HEADER_BYTES) < 0:
        return False
    header = b"\n" + raw[:_HEADER_BYTES].partition(b"\r\n\r\n")[0].lower()
    fields = [field for field in _THREAD_FIELD.findall(header) if b"<pimail." in field]
    return bool(fields) and bool(
        any(map(_LAST_ID.search, fields)) or _AUTOMATIC_MARK.search(header)
    )


def forward_keys(message_ids: bytes | None) -> list[str]:
    """The keys of the pimail Message-IDs in a header's value, in order."""
    return [key.decode() for key in _MESSAGE_ID.findall(message_ids or b"")]

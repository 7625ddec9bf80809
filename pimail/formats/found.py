"""What reading files of mail turns up, and how mail is told from other files."""

import re
from datetime import datetime

from msgspec import Struct
from msgspec.structs import force_setattr

from pimail.mail.headers import BOM, Headers, with_line_feeds
from pimail.text import storable

FIELD = re.compile(rb"[!-9;-~]+[ \t]*:")
MAIL_FIELD = re.compile(
    rb"^(?:from|to|date|subject|received|return-path|delivered-to|message-id|mime-version"
    rb"|content-type|x-[\w-]+)[ \t]*:",
    re.IGNORECASE | re.MULTILINE,
)
_BLANK_LINE = re.compile(rb"\n\r?\n")


class Found(Struct, frozen=True):
    """A message, with its arrival when its file tells it."""

    origin: str
    raw: bytes
    folders: tuple[str, ...]
    arrived: datetime | None = None
    is_from_manifest: bool = False  # `arrived` is the archive's own record, from an export


class _Omission(Struct, frozen=True):
    origin: str
    reason: str

    def __post_init__(self) -> None:
        # A file's name need not be valid text.
        force_setattr(self, "origin", storable(self.origin))


class Unreadable(_Omission, frozen=True):
    """Mail, or what may be mail, that was not read."""


class Skipped(_Omission, frozen=True):
    """Something that is rightly left out."""


Finding = Found | Unreadable | Skipped


def too_large(origin: str) -> Unreadable:
    return Unreadable(origin, "it is larger than max_message_mb in pimail.toml")


def without_preamble(head: bytes) -> bytes:
    """What follows the byte order mark and empty lines that editors leave at a file's start."""
    return head.removeprefix(BOM).lstrip()


def body_start(raw: bytes) -> int:
    blank = _BLANK_LINE.search(raw)
    return blank.end() if blank else len(raw)


def headers_of(raw: bytes) -> Headers:
    return Headers(raw[: body_start(raw)])


def has_mail_fields(head: bytes, at_least: int) -> bool:
    text = with_line_feeds(without_preamble(head))
    return len(MAIL_FIELD.findall(text, 0, body_start(text))) >= at_least

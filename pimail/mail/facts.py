"""What rules can ask about one message. Each fact is worked out once, and only if a rule asks.

Every text is folded, ready for a pattern. In a list of values, None stands for one that exists
but has no usable text, such as an author without an address: it matches no pattern.
"""

import html
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from pimail.mail import parts
from pimail.mail.addresses import canonicalize_address
from pimail.mail.attachments import ContentSearch
from pimail.mail.headers import MAX_VALUE
from pimail.mail.parts import Part
from pimail.mail.patterns import fold
from pimail.mail.signs import Signs, signs
from pimail.mail.values import leading_token, parameters

# Each alternative runs to the end if it is never closed, so that none is tried twice.
_NOT_SHOWN = re.compile(
    r"<!--(?:-?>|.*?(?:--!?>|\Z))|<(style|script)\b.*?(?:</\1\s*>|\Z)"
    r"|</?(?:a|b|i|u|em|strong|span|font|small|big|sub|sup|wbr)(?=[\s/>])[^>]*+>?",
    re.IGNORECASE | re.DOTALL,
)
_OTHER_TAG = re.compile(r"<[a-zA-Z/!?][^>]*+>?")
_ENDLESS_ENTITY = re.compile(r"&#\d{100,}")  # html.unescape raises on thousands of digits
_ADDRESS_SEPARATOR = re.compile(r"[\s,;]+")


@dataclass
class Facts:
    raw: bytes
    root: Part
    mailbox: str
    folders: Sequence[str]
    scanner_score: float | None
    _headers: dict[str, list[bytes]] = field(default_factory=dict)

    def header(self, name: str) -> list[bytes]:
        if name not in self._headers:
            self._headers[name] = [fold(value) for value in self.root.headers.all_text(name)]
        return self._headers[name]

    def addresses(self, *names: str) -> list[bytes | None]:
        headers = self.root.headers
        found: list[bytes | None] = []
        for name in names:
            mailboxes = headers.addresses(name)
            found += (value for each in mailboxes for value in _fold_address(each.address))
            if headers.count(name) > 1:  # a client may show any one of the fields
                found += (None for value in headers.all_raw(name) if b"@" not in value)
        return found

    @property
    def is_header_complete(self) -> bool:
        """Whether the header is small enough that no field can have been truncated."""
        return self.root.body_start - self.root.start <= MAX_VALUE

    @property
    def is_body_complete(self) -> bool:
        return not self.root.problem and self.root.content_type != "message/partial"

    @property
    def are_attachments_complete(self) -> bool:
        return self._attachments[1] is None

    @cached_property
    def body(self) -> bytes:
        return fold("\n".join(self._shown(part) for part in parts.bodies(self.root)))

    @cached_property
    def attachment_names(self) -> list[bytes | None]:
        # Windows drops final dots and spaces when it saves, so "setup.exe." runs as a program.
        return [fold(name).rstrip(b". ") or None for name, _ in self._attachments[0]]

    @cached_property
    def attachment_types(self) -> list[bytes]:
        return [fold(content_type) for _, content_type in self._attachments[0]]

    @cached_property
    def signs(self) -> Signs:
        return signs(self.raw, self.root)

    @property
    def spam_score(self) -> float | None:
        return self.signs.spam_score if self.scanner_score is None else self.scanner_score

    @cached_property
    def _attachments(self) -> tuple[list[tuple[str, str]], str | None]:
        """The name and type of each part but the body, and why that list is incomplete."""
        shown, search = set(parts.bodies(self.root)), ContentSearch()
        own_parts = set(self.root.walk())
        files = [file for part in self.root.walk() if part not in shown for file in _describe(part)]
        if files:
            for file in search.iterate_files(self.raw, self.root):
                if file.part is None:
                    files.append((file.name, file.content_type))
                elif file.part not in own_parts:
                    files += _describe(file.part)
        return files, search.problem

    def _shown(self, part: Part) -> str:
        text = parts.text(self.raw, part)
        if part.content_type != "text/html":
            return text
        text = _OTHER_TAG.sub(" ", _NOT_SHOWN.sub("", text))
        return html.unescape(_ENDLESS_ENTITY.sub("", text))


def _describe(part: Part) -> list[tuple[str, str]]:
    """Return a (name, type) pair for each name that a mail client might give `part`."""
    if part.content_type.startswith("multipart/") and not part.filename:
        return []
    fields = [*part.headers.all_raw("content-type"), *part.headers.all_raw("content-disposition")]
    names = [
        name
        for field_value in fields
        for key, name in parameters(field_value).items()
        if key in ("name", "filename") and name.strip()
    ]
    types = [part.content_type, *map(leading_token, part.headers.all_raw("content-type")[1:])]
    pairs = [(name, part.content_type) for name in names or [""]]
    return pairs + [(pairs[0][0], content_type) for content_type in types[1:]]


def _fold_address(address: str) -> list[bytes | None]:
    """Return the address, or None and its pieces if it is malformed.

    The domain is converted to ASCII first, so that folding cannot equate it with another.
    """
    pieces = [canonicalize_address(piece) for piece in _ADDRESS_SEPARATOR.split(address.strip())]
    canonical = canonicalize_address(address)
    if canonical.count("@") == 1 and canonical.rpartition("@")[2].isascii():
        return [fold(canonical)]
    return [None, *(fold(piece) for piece in pieces if piece)]

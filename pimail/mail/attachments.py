"""A message's attachments: its named leaves, and then the files that those hide.

Attached messages, winmail.dat and opaque signatures are opened, a few levels deep. What they hold
is marked with the container's name. A container that cannot be opened is a file like any other.
"""

from collections.abc import Iterable, Iterator
from hashlib import sha256

from msgspec import Struct

from pimail.mail import packing, parts
from pimail.mail.message import Attachment
from pimail.mail.opaque_signed import signed_content
from pimail.mail.packing import Leaf
from pimail.mail.parts import Part
from pimail.mail.tnef import TNEF_SIGNATURE, tnef_files

MAX_NAME = 500
MAX_CONTAINER_DEPTH = 3  # each level stores its content once more

_SIGNED_TYPES = ("application/pkcs7-mime", "application/x-pkcs7-mime")


class EmbeddedFile(Struct, frozen=True):
    name: str
    content_type: str
    data: bytes
    blob: bytes | None
    inside: str | None
    part: Part | None = None  # None in a winmail.dat or a signed document


def find_attachments(
    root: Part, leaves: Iterable[Leaf]
) -> tuple[tuple[Attachment, ...], dict[bytes, bytes]]:
    """The attachments, the message's own first and in document order, and their blobs."""
    attachments, blobs = [], {}
    for file in _Search().message(root, leaves, inside=None, depth=0):
        if file.part and (not file.name or file.content_type.startswith("message/")):
            continue
        blob = file.blob or sha256(file.data).digest()
        blobs[blob] = file.data
        inside = file.inside and _bounded(file.inside)
        name = _bounded(file.name)
        attachments.append(Attachment(name, file.content_type, len(file.data), blob, inside))
    attachments.sort(key=lambda attachment: attachment.inside is not None)
    return tuple(attachments), blobs


def _bounded(name: str) -> str:
    """A long name loses its middle, since rules look at the extension."""
    half = MAX_NAME // 2
    return name if len(name) <= MAX_NAME else f"{name[: half - 1]}…{name[-half:]}"


class _Search:
    """Shares one allowance of parts among all the containers of a message."""

    max_depth = MAX_CONTAINER_DEPTH

    def __init__(self) -> None:
        self._allowance = parts.MAX_PARTS
        self.problem: str | None = None  # why some content was not reached

    def message(
        self, root: Part, leaves: Iterable[Leaf], inside: str | None, depth: int
    ) -> Iterator[EmbeddedFile]:
        contents = {leaf.part: leaf for leaf in leaves}
        pending = [(root, inside)]
        self.problem = self.problem or root.problem
        while pending:
            part, container = pending.pop()
            is_message = part.content_type.startswith("message/")
            if part.children:
                container = (part.filename or part.content_type) if is_message else container
                pending += [(child, container) for child in reversed(part.children)]
                continue
            leaf = contents[part]
            if part.content_type == "message/partial":  # RFC 2046 §5.2.2
                self.problem = "it is one fragment of a message"
            name = part.filename or ""
            file = EmbeddedFile(name, part.content_type, leaf.data, leaf.blob, container, part)
            yield file
            yield from self._within(file, depth + 1)

    def _within(self, file: EmbeddedFile, depth: int) -> Iterator[EmbeddedFile]:
        label = file.name or file.content_type
        for name, content_type, data in _files_in(file):
            if self._is_exhausted(depth):
                return
            self._allowance -= 1
            inner = EmbeddedFile(name, content_type, data, None, label)
            yield inner
            yield from self._within(inner, depth + 1)
        if (entity := self._get_entity(file)) and not self._is_exhausted(depth):
            root = parts.parse(entity)
            self._allowance -= parts.MAX_PARTS if root.problem else sum(1 for _ in root.walk())
            yield from self.message(root, packing.read_leaves(entity, root), label, depth)

    def _is_exhausted(self, depth: int) -> bool:
        if depth > self.max_depth:
            self.problem = f"its attachments are nested more than {self.max_depth} deep"
        elif self._allowance <= 0:
            self.problem = f"its attachments contain more than {parts.MAX_PARTS:,} parts"
        return depth > self.max_depth or self._allowance <= 0

    def _get_entity(self, file: EmbeddedFile) -> bytes | None:
        return _entity_in(file)


class ContentSearch(_Search):
    """The filter's search, which also yields unnamed leaves and opens .eml files of any type.

    `problem` is final once `iterate_files` is exhausted.
    """

    max_depth = 8

    def iterate_files(self, raw: bytes, root: Part) -> Iterator[EmbeddedFile]:
        return self.message(root, packing.read_leaves(raw, root), inside=None, depth=0)

    def _get_entity(self, file: EmbeddedFile) -> bytes | None:
        return file.data if file.name.lower().rstrip(". ").endswith(".eml") else _entity_in(file)


def _files_in(file: EmbeddedFile) -> Iterable[tuple[str, str, bytes]]:
    """The name, type and bytes of what a winmail.dat or a signed document holds."""
    if file.data.startswith(TNEF_SIGNATURE):
        return tnef_files(file.data)
    if _is_signed_document(file) and (document := signed_content(file.data)):
        return [(file.name.rpartition(".")[0], "application/octet-stream", document)]
    return ()


def _is_signed_document(file: EmbeddedFile) -> bool:
    """As invoice.pdf.p7m, unlike smime.p7m."""
    return file.name.count(".") > 1 and file.name.lower().endswith(".p7m")


def _entity_in(file: EmbeddedFile) -> bytes | None:
    """The MIME entity in an encoded attached message or an opaque signature."""
    if file.content_type in parts.MESSAGE_TYPES:
        return file.data
    signed = file.content_type in _SIGNED_TYPES or file.name.lower().endswith(".p7m")
    return signed_content(file.data) if signed and not _is_signed_document(file) else None

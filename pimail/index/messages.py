"""What the index takes from a message: its own words, its addressees, and which files it carries.

Its own words include those of the messages attached to it, and of a body inside a signature.
"""

from collections.abc import Iterator
from itertools import chain

from msgspec import Struct

from pimail.index.markup import html_text
from pimail.index.unsupported import ENCRYPTED_ARMOR, find_unsupported_reason
from pimail.mail import packing, parts
from pimail.mail.attachments import MAX_CONTAINER_DEPTH, find_attachments
from pimail.mail.headers import Headers
from pimail.mail.message import Packed
from pimail.mail.opaque_signed import signed_content
from pimail.mail.packing import Leaf
from pimail.mail.parts import Part
from pimail.mail.pieces import Addressee, Entry, File, cut
from pimail.mail.scan import summarize

MAX_ICON_BYTES = 3000  # a smaller picture has no blob, and no room for a line of text

_PEOPLE = ("from", "sender", "to", "cc", "bcc")
_SIGNED = ("application/pkcs7-mime", "application/x-pkcs7-mime")


class Contents(Struct, frozen=True):
    headers: Headers
    text: str
    files: list[File]
    blobs: dict[bytes, bytes]
    has_unsupported_part: bool


def entry(id: int, packed: Packed) -> Entry:
    contents = read_message(packing.unpack(packed))
    summary = summarize(contents.headers)
    heading = "\n".join([header_text(contents.headers), *(file.name for file in contents.files)])
    addressees = [
        Addressee(person.address, cc, person.name)
        for cc, people in ((False, summary.to), (True, summary.cc))
        for person in people
        if person.name
    ]
    pieces = list(cut(contents.text, heading=heading))
    return Entry(id, pieces, addressees, contents.files, contents.has_unsupported_part)


def read_message(raw: bytes) -> Contents:
    root = parts.parse(raw)
    leaves = packing.read_leaves(raw, root)
    attachments, blobs = find_attachments(root, leaves)
    charsets = {leaf.blob: leaf.part.params.get("charset", "") for leaf in leaves}
    files = [
        File(one.blob, one.name, one.content_type, charsets.get(one.blob, ""))
        for one in attachments
    ]
    for leaf in leaves:  # pasted images, and other files that have no name
        if leaf.blob and not leaf.part.filename and not _is_own_text(leaf.part):
            files.append(File(leaf.blob, "", leaf.part.content_type, ""))
            blobs[leaf.blob] = leaf.data
    unread_parts: list[Part] = []
    text = _joined(_texts(raw, root, leaves, 0, unread_parts))
    has_unsupported_part = bool(unread_parts or ENCRYPTED_ARMOR.search(text))
    return Contents(root.headers, text, files, blobs, has_unsupported_part)


def header_text(headers: Headers) -> str:
    people = chain.from_iterable(map(headers.addresses, _PEOPLE))
    return "\n".join([headers.text("subject"), *(f"{p.name} {p.address}" for p in people)])


def _is_own_text(part: Part) -> bool:
    kind = part.content_type
    return kind.startswith("message/") or (kind.startswith("text/") and not part.filename)


def _is_unread(leaf: Leaf, depth: int) -> bool:
    """Whether a leaf that is not opened has content that no document or text of the message has."""
    part = leaf.part
    if part.content_type in (*parts.MESSAGE_TYPES, "message/partial"):
        return bool(leaf.data)  # indexed without decoding
    if _is_own_text(part) or part.filename or (leaf.blob and depth == 0):
        return False
    if part.content_type.startswith("image/") and len(leaf.data) < MAX_ICON_BYTES:
        return False
    return find_unsupported_reason(leaf.data, has_reader=False, is_unpacked=False) is not None


def _texts(
    raw: bytes, root: Part, leaves: list[Leaf], depth: int, unread_parts: list[Part]
) -> Iterator[str]:
    """Yield each text, and append to unread_parts the parts whose content is not indexed."""
    if root.problem:
        unread_parts.append(root)
        yield parts.text(raw, root)
    for leaf in leaves:
        if inner := depth < MAX_CONTAINER_DEPTH and _entity_in(leaf):
            within = parts.parse(inner)
            inner_leaves = packing.read_leaves(inner, within)
            yield from _texts(inner, within, inner_leaves, depth + 1, unread_parts)
            yield header_text(within.headers)
            continue
        if _is_unread(leaf, depth):
            unread_parts.append(leaf.part)
        if _is_own_text(leaf.part):
            text = parts.text(raw, leaf.part)
            yield html_text(text) if leaf.part.content_type == "text/html" else text
    for part in root.walk():
        if part.children and part.content_type in parts.MESSAGE_TYPES:
            yield f"{part.filename or ''}\n{header_text(part.children[0].headers)}"


def is_signed_entity(name: str, content_type: str) -> bool:
    """Whether a part is named or typed as an opaque signature around a MIME entity."""
    return name.lower() == "smime.p7m" or (content_type in _SIGNED and name.count(".") < 2)


def _entity_in(leaf: Leaf) -> bytes | None:
    if leaf.part.content_type in parts.MESSAGE_TYPES:
        return leaf.data
    if is_signed_entity(leaf.part.filename or "", leaf.part.content_type):
        return signed_content(leaf.data)
    return None


def _joined(texts: Iterator[str]) -> str:
    """An HTML body that only repeats the plain one is left out."""
    kept: list[str] = []
    for text in texts:
        if not kept or text.split() != kept[-1].split():
            kept.append(text.strip())
    return "\n\n".join(filter(None, kept))

"""Puts the banner at the end of a message's bodies, in each one's own charset where it can."""

from functools import lru_cache

from pimail.mail import charsets, markup, parts
from pimail.mail.banner import Banner
from pimail.mail.banner_views import as_html, as_text, format_html_warning, format_text_warning
from pimail.mail.headers import BOM
from pimail.mail.parts import Part
from pimail.mail.transport import Edit
from pimail.mail.wire import CRLF

_SEALED = ("multipart/signed", "multipart/encrypted")
_MAX_BODIES = 8  # a banner in each of a thousand alternatives would swell the forward
_ASCII = bytes(range(32, 127)) + CRLF
_BACK_TO_ASCII = b"\x1b(B"  # RFC 1468


def place(raw: bytes, root: Part, banner: Banner) -> dict[Part, Edit]:
    """An edit for each way of reading the message; none at all if one would lack the banner."""
    edits = {}
    targets = _targets(root, set(parts.bodies(root))) or []
    for body in targets if len(targets) <= _MAX_BODIES else []:
        edit = (_edit_html if body.content_type == "text/html" else _edit_text)(raw, body, banner)
        if edit is None:
            return {}
        edits[body] = edit
    return edits


def prepend_warning(
    raw: bytes, root: Part, edits: dict[Part, Edit], warning: str
) -> dict[Part, Edit] | None:
    """The same edits, with warning at the start of each body. None if it would not come first."""
    if next(part for part in root.walk() if not part.children) not in edits:
        return None
    prefixed = {}
    for part, edit in edits.items():
        if (new_edit := _prepend_to_body(raw, part, edit, warning)) is None:
            return None
        prefixed[part] = new_edit
    return prefixed


def _prepend_to_body(raw: bytes, part: Part, edit: Edit, warning: str) -> Edit | None:
    original = parts.decoded(raw, part)
    content = edit.applied(original)
    if part.content_type == "text/html":
        if (offset := markup.find_content_start(content)) is None:
            return None
        content = content[:offset] + format_html_warning(warning) + content[offset:]
        return Edit(content, len(original), edit.now_utf8)
    text = content if edit.now_utf8 else _utf8(content, parts.codec(part))
    if text is None:
        return None
    prefix = format_text_warning(warning).encode()
    return Edit(prefix + text.removeprefix(BOM), len(original), now_utf8=True)


def _targets(part: Part, shown: set[Part]) -> list[Part] | None:
    """The bodies to edit; None if the part holds none that is shown.

    Of several in a row it is the first, since Outlook shows no other.
    """
    if part in shown:
        return [] if part.broken else [part]
    found = [each for child in part.children if (each := _targets(child, shown)) is not None]
    if not found:
        return None
    if part.broken or part.content_type in _SEALED:
        return []
    if part.content_type == "multipart/alternative":
        return [body for bodies in found for body in bodies] if all(found) else []
    if found[0] and not _has_html(found[0]):
        # Clients that prefer HTML may take a later HTML part for the body.
        return found[0] + next(filter(_has_html, found), [])
    return found[0]


def _has_html(bodies: list[Part]) -> bool:
    return any(body.content_type == "text/html" for body in bodies)


def _edit_text(raw: bytes, part: Part, banner: Banner) -> Edit | None:
    codec = parts.codec(part)
    text = "\r\n\r\n" + as_text(banner)
    tail = _in_own_charset(text, part)
    if tail is not None and codec != "ascii" and not codec.startswith("iso2022"):
        return Edit(tail)
    content = parts.decoded(raw, part)
    if tail is None or (codec == "ascii" and not content.isascii()):
        recoded = _utf8(content, codec)
        if recoded == content:
            return Edit(text.encode(), now_utf8=True)
        if recoded is not None:
            return Edit(recoded + text.encode(), replaces=len(content), now_utf8=True)
    if tail is None:
        return None
    # ISO 2022 text may stop outside ASCII, or in the middle of a character.
    for ending in (tail, _BACK_TO_ASCII + tail):
        if charsets.decode(content + ending, codec).endswith(text):
            return Edit(ending)
    return None


def _edit_html(raw: bytes, part: Part, banner: Banner) -> Edit | None:
    content, codec = parts.decoded(raw, part), parts.codec(part)
    # In ISO 2022, half of a character can look like "<".
    recode = not _extends_ascii(codec) or codec.startswith("iso2022")
    document = _utf8(content, codec) if recode else content
    if document is None or (opening := markup.opening(document)) is None:
        return None
    position, preparation = opening
    tail = CRLF + preparation + as_html(banner) + document[position:]
    if recode:
        return Edit(document[:position] + tail, replaces=len(content), now_utf8=True)
    return Edit(tail, replaces=len(content) - position)


def _in_own_charset(text: str, part: Part) -> bytes | None:
    codec = parts.codec(part)
    if not _extends_ascii(codec) or codec == "iso2022_kr":
        return None
    if text.isascii() or codec == "utf-8":
        return text.encode()
    try:
        # The codec may be wider than the label, which is all that a strict reader goes by.
        data = text.encode(codec)
        return data if data.decode(part.params["charset"]) == text else None
    except (ValueError, LookupError):
        return None


def _utf8(content: bytes, codec: str) -> bytes | None:
    """The same text in UTF-8, or None if anything would be lost or guessed."""
    try:
        return content.decode("utf-8" if codec == "ascii" else codec).encode()
    except UnicodeError:
        return None


@lru_cache
def _extends_ascii(codec: str) -> bool:
    return _ASCII.decode(codec, "replace") == _ASCII.decode()

"""Makes a forward out of a message, by splicing: what is unchanged stays a slice of the original.

Whatever the original is, the result is valid for SMTP and shows the banner: at the end of its
text and HTML bodies or, when those cannot be edited, in a part beside them. A DMARC warning
precedes all content in the same way.
"""

from pimail.mail import parts, wire
from pimail.mail.banner import Banner, banner_for, fill
from pimail.mail.banner_views import as_text, format_text_warning, wrapped
from pimail.mail.message import Pieces
from pimail.mail.parts import Part
from pimail.mail.placement import place, prepend_warning
from pimail.mail.readdress import Forward, clear_header, outer_header
from pimail.mail.transport import Body, Carrier, Piece, encoding_field, multipart
from pimail.mail.wire import CRLF
from pimail.text import size

__all__ = ["Forward", "compose", "join", "notice", "outer_headers", "views"]

_MIME_VERSION = b"MIME-Version: 1.0\r\n"
_TEXT_HEADER = b"Content-Type: text/plain; charset=utf-8\r\nContent-Disposition: inline\r\n"
# message/rfc822 may not be encoded (RFC 2046 §5.2.1), and only encoding keeps every byte.
_ORIGINAL_HEADER = (
    b"Content-Type: application/octet-stream; name=original.eml\r\n"
    b"Content-Disposition: attachment; filename=original.eml\r\n"
    b"Content-Transfer-Encoding: base64\r\n\r\n"
)


def compose(raw: bytes, root: Part, forward: Forward) -> Pieces:
    """The whole clear forward, header included."""
    body = _content(raw, root, forward)
    pieces = _merged([clear_header(root.headers, forward), _MIME_VERSION, *body.pieces])
    last = pieces[-1]
    ended = raw.endswith(b"\n", 0, last.stop) if isinstance(last, slice) else last.endswith(b"\n")
    return pieces if ended else (*pieces, CRLF)


def notice(raw: bytes, root: Part, forward: Forward, limit: int) -> Pieces:
    """What is sent instead of a forward that exceeds the relay's limit, in bytes."""
    apology = fill(
        forward.wording.too_large,
        mailbox=forward.mailbox,
        id=forward.archive_id,
        size=size(len(raw)),
        limit=size(limit),
    )
    banner = _banner(root, forward)
    warning = banner.warning and format_text_warning(banner.warning)
    body = _text(f"{warning}{wrapped(apology)}\r\n\r\n{as_text(banner)}")
    return _merged([clear_header(root.headers, forward), _MIME_VERSION, *body.pieces])


def outer_headers(root: Part, forward: Forward, subject: str) -> bytes:
    """The only fields allowed outside the encryption, each ended by CRLF."""
    return outer_header(root.headers, forward, subject)


def join(pieces: Pieces, raw: bytes) -> bytes:
    return b"".join(views(pieces, raw))


def views(pieces: Pieces, raw: bytes) -> list[bytes | memoryview]:
    """The bytes of each piece, with nothing copied."""
    view = memoryview(raw)
    return [view[piece] if isinstance(piece, slice) else piece for piece in pieces]


def _content(raw: bytes, root: Part, forward: Forward) -> Body:
    banner = _banner(root, forward)
    edits = place(raw, root, banner)
    leading_text = ""
    if banner.warning:
        if prefixed_edits := prepend_warning(raw, root, edits, banner.warning):
            edits = prefixed_edits
        else:
            leading_text = format_text_warning(banner.warning)
    carrier = Carrier(raw, edits, forward.key, forward.seven_bit)
    entities = [] if root.problem else [carrier.root(root)]
    # Clients take the first text for the message, and may list a later one as a file.
    if not edits and parts.bodies(root):
        entities.append(_text(as_text(banner)))
    elif not edits:
        leading_text += as_text(banner)
    if leading_text:
        entities.insert(0, _text(leading_text))
    if root.problem or carrier.lost_a_signature:
        entities.append(Body([_ORIGINAL_HEADER, wire.to_base64(raw)]))
    if len(entities) == 1:
        return entities[0]
    mixed = multipart("multipart/mixed", {}, carrier.boundary("top"), entities)
    label = encoding_field("8bit") if mixed.eight_bit else b""
    return Body([*mixed.changes.values(), label, CRLF, *mixed.pieces])


def _banner(root: Part, forward: Forward) -> Banner:
    return banner_for(root.headers, forward.wording, forward.mailbox, forward.archive_id)


def _text(text: str) -> Body:
    data = text.encode()
    if text.isascii():
        return Body([_TEXT_HEADER, CRLF, data])
    label = encoding_field("quoted-printable")
    return Body([_TEXT_HEADER, label, CRLF, wire.to_quoted_printable(data)])


def _merged(pieces: list[Piece]) -> Pieces:
    """The same bytes in as few pieces as can be."""
    merged: list[Piece] = []
    literals: list[bytes] = []
    for piece in pieces:
        if isinstance(piece, bytes):
            literals += [piece] if piece else []
        elif piece.start < piece.stop:
            if literals:
                merged.append(b"".join(literals))
                literals = []
            elif isinstance(last := merged[-1], slice) and last.stop == piece.start:
                piece = slice(last.start, piece.stop)
                merged.pop()
            merged.append(piece)
    return (*merged, b"".join(literals)) if literals else tuple(merged)

"""One reader for each kind of file. It gives the file's texts, and the pictures and files in it.

The kind is told from the bytes, since senders get names and types wrong. Readers run in the
sandbox, so they may raise, hang or crash. Each loads its library when it is first needed.
"""

import codecs
import re
from collections.abc import Callable, Iterator
from functools import partial
from io import BytesIO
from typing import TYPE_CHECKING, TypeAlias
from zipfile import ZipFile, ZipInfo

from msgspec import Struct

from pimail.index.markup import html_text, xml_text
from pimail.index.messages import header_text, read_message
from pimail.index.unsupported import ENCRYPTED, ENCRYPTED_ARMOR, UNSUPPORTED
from pimail.mail import charsets
from pimail.mail.tnef import TNEF_SIGNATURE

if TYPE_CHECKING:
    from office_oxide._native import FormatName
    from PIL.Image import Image


class Source(Struct, frozen=True):
    name: str
    content_type: str
    charset: str
    data: bytes


class Member(Struct, frozen=True):
    """A file within a file. It is unpacked only if its size is within the limits."""

    name: str  # "" for a part of the document itself, such as a picture on a slide
    size: int
    load: Callable[[], bytes]
    content_type: str = ""
    charset: str = ""
    is_illustration: bool = False  # a picture in a document, often a vector drawing with no reader


Found: TypeAlias = "str | Image | Member"
Reader: TypeAlias = Callable[[Source], Iterator[Found]]

SCAN_DPI = 300
SCAN_COVER = 0.05  # the share of a page that pictures must take for it to be read by OCR
FULL_PAGE = 200  # characters; a page with more needs OCR only if much of it is pictures
LARGE_COVER = 0.25

_PICTURE = re.compile(
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|II[*+]\0|MM\0[*+]|BM.{4}\0{4}|RIFF.{4}WEBP", re.S
)
_BINARY = re.compile(rb"[\0-\x06]")
_HTML = re.compile(r"\s*(<\?xml[^>]*>\s*)?<(!doctype html|html|body|table)", re.IGNORECASE)
_HTML_CHARSET = re.compile(rb"(?:charset|encoding)\s*=\s*[\"']?(?!utf)([\w-]+)", re.IGNORECASE)
_OOXML: dict[str, "FormatName"] = {"word": "docx", "xl": "xlsx", "ppt": "pptx"}
_OLE: dict[str, "FormatName"] = {
    "WordDocument": "doc", "Workbook": "xls", "Book": "xls", "PowerPoint Document": "ppt"
}  # fmt: skip
_EMBEDDED = re.compile(r"(word|xl|ppt)/(media|embeddings)/.|Pictures/.")
_UTF16 = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_UTF8_NAME, _ENCRYPTED = 0x800, 0x1  # flags of a zip's member


class Unreadable(Exception):
    """Its text says why, to the user."""


class UnsupportedContentError(Unreadable):
    """Some content has no reader, so a retry cannot succeed."""


def reader_for(source: Source) -> Reader | None:
    data, name = source.data, source.name.lower()
    if data.startswith(b"PK\3\4"):
        return _zip
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        return _ole
    if data.startswith(b"\x1f\x8b"):
        return _gzip
    if _PICTURE.match(data):
        return _picture
    if data.startswith(b"{\\rtf"):
        return _rtf
    if data.startswith(TNEF_SIGNATURE):
        return None  # the archive lists its files as attachments
    if source.content_type == "message/rfc822" or name.endswith((".eml", ".mht", ".mhtml")):
        return _message
    if b"%PDF-" in data[:1024]:
        return _pdf
    if source.charset or data.startswith(_UTF16) or _is_text(data[:4096]):
        return _text if source.content_type[:5] not in ("audio", "video") else None
    return None


def _is_text(sample: bytes) -> bool:
    """Exports leave a few controls in text. Random bytes have one in 37."""
    return len(_BINARY.findall(sample)) <= 2 + len(sample) // 100


def _text(source: Source) -> Iterator[Found]:
    data, label = source.data, source.charset
    is_html = source.content_type == "text/html" or source.name.lower().endswith((".htm", ".html"))
    if data.startswith((*_UTF16, codecs.BOM_UTF8)):
        label = ""
    elif not label and b"<" in data[:100] and (declared := _HTML_CHARSET.search(data, 0, 2048)):
        label = declared[1].decode()
    text = charsets.decode(data, charsets.codec_for(label))
    yield html_text(text) if is_html or _HTML.match(text) else text
    if ENCRYPTED_ARMOR.search(text):
        raise UnsupportedContentError(ENCRYPTED)


def _rtf(source: Source) -> Iterator[Found]:
    from striprtf.striprtf import rtf_to_text

    yield rtf_to_text(source.data.decode("cp1252", "replace"), errors="replace")


def _message(source: Source) -> Iterator[Found]:
    contents = read_message(source.data)
    yield f"{header_text(contents.headers)}\n{contents.text}"
    for file in contents.files:
        data = contents.blobs[file.blob]
        yield Member(file.name, len(data), partial(bytes, data), file.content_type, file.charset)
    if contents.has_unsupported_part:
        raise UnsupportedContentError("a part of it is encrypted, or in an unsupported format")


def _picture(source: Source) -> Iterator[Found]:
    from PIL import Image, ImageSequence

    with Image.open(BytesIO(source.data)) as picture:
        # A fax has pages. An animation's frames are not worth reading.
        yield from ImageSequence.Iterator(picture) if picture.format == "TIFF" else [picture]


def _pdf(source: Source) -> Iterator[Found]:
    import pypdfium2 as pdfium

    from pimail.index.ocr import LARGEST

    try:
        document = pdfium.PdfDocument(source.data)
    except pdfium.PdfiumError as error:
        locked = error.err_code == pdfium.raw.FPDF_ERR_PASSWORD
        raise Unreadable("it needs a password" if locked else "the PDF is damaged") from None
    with document:
        scans = []
        for number, page in enumerate(document):
            # U+FFFE marks a word that is hyphenated across lines.
            text = page.get_textpage().get_text_range().replace("\ufffe", "")
            yield text
            width, height = page.get_size()
            objects = list(page.get_objects())
            boxes = [one.get_bounds() for one in objects if isinstance(one, pdfium.PdfImage)]
            cover = sum((r - x) * (t - y) for x, y, r, t in boxes) / max(width * height, 1)
            length = len(text.strip())
            # With no text at all, whatever is there may be letters drawn as outlines.
            if cover > (LARGE_COVER if length > FULL_PAGE else SCAN_COVER) or (
                objects and not length
            ):
                scans.append((number, min(SCAN_DPI / 72, LARGEST / max(width, height, 1))))
            page.close()
        for index in range(document.count_attachments()):
            file = document.get_attachment(index)
            data = bytes(file.get_data())
            yield Member(file.get_name(), len(data), partial(bytes, data))
        for number, scale in scans:  # last, so that a time limit keeps all the rest
            page = document[number]
            yield page.render(scale, grayscale=True).to_pil()
            page.close()


def _gzip(source: Source) -> Iterator[Found]:
    from gzip import GzipFile

    size = int.from_bytes(source.data[-4:], "little")  # RFC 1952 §2.3.1

    def load() -> bytes:
        file = GzipFile(fileobj=BytesIO(source.data))
        data = file.read(size)
        if file.read(1):
            raise Unreadable("it is larger than it says")
        return data

    yield Member(source.name.rpartition("/")[2].removesuffix(".gz"), size, load)


def _zip(source: Source) -> Iterator[Found]:
    archive = ZipFile(BytesIO(source.data))
    members = [info for info in archive.infolist() if not info.is_dir()]
    names = set(archive.namelist())
    folders = {name.partition("/")[0] for name in names} & _OOXML.keys()
    if "[Content_Types].xml" in names and folders:
        yield _office_text(source.data, _OOXML[min(folders)])
    elif {"mimetype", "content.xml"} <= names:
        for name in sorted(n for n in names if n.endswith(("content.xml", "styles.xml"))):
            yield xml_text(archive.read(name))
    else:
        members = [info for info in members if not info.filename.startswith("__MACOSX/")]
        for info in members:
            yield Member(_member_name(info), info.file_size, partial(_unzip, archive, info))
        return
    for info in members:
        if _EMBEDDED.match(info.filename):
            load = partial(_unzip, archive, info)
            yield Member(
                "", info.file_size, load, is_illustration="embeddings/" not in info.filename
            )


def _member_name(info: ZipInfo) -> str:
    """macOS writes UTF-8 without saying so, and Windows its DOS code page."""
    if not info.flag_bits & _UTF8_NAME:
        try:
            return info.filename.encode("cp437").decode()
        except UnicodeError:
            pass
    return info.filename


def _unzip(archive: ZipFile, info: ZipInfo) -> bytes:
    if info.flag_bits & _ENCRYPTED:
        raise Unreadable("it needs a password")
    with archive.open(info) as file:
        return file.read(info.file_size + 1)


def _office_text(data: bytes, kind: "FormatName") -> str:
    from office_oxide import Document

    return Document.from_bytes(data, kind).plain_text()


def _ole(source: Source) -> Iterator[Found]:
    """Office's older formats, and Outlook's saved messages."""
    from olefile import OleFileIO

    with OleFileIO(BytesIO(source.data)) as file:
        if file.exists("EncryptedPackage"):
            raise Unreadable("it needs a password")
        for stream, kind in _OLE.items():
            if file.exists(stream):
                yield _office_text(source.data, kind)
                return
        properties = {
            (*path[:-1], path[-1].removeprefix("__substg1.0_")): file.openstream(path).read()
            for path in file.listdir()
            if path[-1].startswith("__substg1.0_")
        }
    if not properties:
        raise UnsupportedContentError(UNSUPPORTED)
    yield from _outlook_item(properties)


def _outlook_item(properties: dict[tuple[str, ...], bytes]) -> Iterator[Found]:
    """[MS-OXMSG] §2.1.3: a property's stream is named by its id and its type."""

    def text(*path: str) -> str:
        *folder, id = path
        if wide := properties.get((*folder, f"{id}001F")):
            return wide.decode("utf-16-le", "replace").rstrip("\0")
        return charsets.decode(properties.get((*folder, f"{id}001E"), b"").rstrip(b"\0"))

    for (*folder, tag), data in properties.items():
        # Subject, sender's name and address, Cc, To, body.
        if tag[:4] in ("0037", "0C1A", "0C1F", "0E03", "0E04", "1000"):
            yield text(*folder, tag[:4])
        elif tag == "10130102":
            yield html_text(charsets.decode(data))
        elif tag == "37010102":
            name = text(*folder, "3707") or text(*folder, "3704")
            yield Member(name, len(data), partial(bytes, data))

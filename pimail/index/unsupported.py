"""Tells content whose text the index lacks from content that has no text.

Whatever has no reader counts as unsupported, unless its bytes identify it as free of text.
A sender's file name or content type is never enough for that.
"""

import re

from pimail.mail.opaque_signed import signed_content
from pimail.mail.tnef import TNEF_SIGNATURE

ENCRYPTED = "it is encrypted"
UNSUPPORTED = "its format is not supported"

# Also at the start of a quoted line. RFC 9580 §6.2, RFC 7468 §9.
ENCRYPTED_ARMOR = re.compile(r"-----BEGIN (?:PGP MESSAGE|PKCS7|CMS|AGE ENCRYPTED FILE)")

_SIGNED_DATA = re.compile(rb"\x30.{1,5}\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x07\x02", re.S)
# CMS EnvelopedData and AuthEnvelopedData, `openssl enc`, age.
_ENCRYPTED = re.compile(
    rb"\x30.{1,5}\x06[\x09\x0b]\x2a\x86\x48\x86\xf7\x0d\x01(?:\x07\x03|\x09\x10\x01\x17)"
    rb"|Salted__|age-encryption\.org/",
    re.S,
)
# Formats that can pass for text or for the PDF that they contain: 7z, RAR, xz, bzip2, zstd, CAB,
# tar, HEIC and AVIF.
_OPAQUE = re.compile(
    rb"7z\xbc\xaf|Rar!\x1a|\xfd7zXZ|BZh[1-9]1AY|\x28\xb5\x2f\xfd|MSCF\0|.{257}ustar[\0 ]"
    rb"|.{4}ftyp(?:he[iv][cxms]|m[is]f1|avi[fs])",
    re.S,
)
_TEXT_FREE = re.compile(
    # Audio and video: MP4 and QuickTime, MP3 and AAC, WAV and AVI, Ogg, FLAC, Matroska, ASF, MPEG.
    rb".{4}(?:ftyp|moov|mdat|wide)|ID3[\x02-\x04]|\xff[\xe2\xe3\xf1-\xf3\xf9-\xfb]"
    rb"|RIFF.{4}(?:WAVE|AVI )"
    rb"|OggS|fLaC|\x1a\x45\xdf\xa3|\x30\x26\xb2\x75|\0\0\x01[\xb3\xba]|#!AMR|FORM.{4}AIF|MThd"
    # Fonts, icons, a DER certificate, macOS metadata, an empty zip, OpenPGP's signature and marker.
    rb"|wOF[F2]|OTTO\0|\0\x01\0\0\0[\x04-\x40]|\0\0\x01\0|\x30\x82..\x30\x82..\xa0\x03\x02\x01"
    rb"|\0\x05\x16\x07|\0\0\0\x01Bud1|PK\x05\x06|\s*-----BEGIN PGP (?:SIGNATURE|PUBLIC KEY)|\0*\Z",
    re.S,
)
# [MS-OXTNEF] §2.1.3.3: attBody, compressed RTF, or the properties PidTagBody and PidTagHtml.
_TNEF_BODY = re.compile(rb"\x01\x0c\x80\x02\0|LZFu|MELA|(?:[\x1e\x1f]\0|\x02\x01)[\0\x13]\x10")


def find_unsupported_reason(data: bytes, *, has_reader: bool, is_unpacked: bool) -> str | None:
    """Return why text in data cannot be indexed, or None if it can be, or if there is none.

    is_unpacked: the archive has already taken the content out of a signature or a winmail.dat.
    """
    if _ENCRYPTED.match(data):
        return ENCRYPTED
    if _OPAQUE.match(data):
        return UNSUPPORTED
    if has_reader or _TEXT_FREE.match(data):
        return None
    if _SIGNED_DATA.match(data) and (is_unpacked or signed_content(data) is None):
        return None
    if data.startswith(TNEF_SIGNATURE) and is_unpacked:
        return "the message body in it is not read" if _TNEF_BODY.search(data) else None
    return UNSUPPORTED

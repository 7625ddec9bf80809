"""The byte streams that clamd is sent: a message, its decoded parts, and the limit probe."""

import tarfile
import zipfile
from base64 import encodebytes
from collections.abc import Iterable, Iterator
from functools import cache
from io import BytesIO

from pimail.mail import parts
from pimail.mail.attachments import ContentSearch
from pimail.mail.parts import Part

# clamd decodes MIME only if it recognises the first bytes as mail. "Content-Type:" is not enough.
MAIL_PREFIX = b"Received: by pimail\r\n"
PROBE_DEPTH = 101  # clamd refuses a MaxRecursion above 100
MIN_BATCH_BYTES = 64 * 1024


def iterate_streams(raw: bytes, root: Part, search: ContentSearch) -> Iterator[bytes]:
    """Yield the message, and then the contents that `search` decodes from it.

    clamd's MIME parser gives up where mail clients do not: at padding inside base64, for example,
    or at a message/rfc822 part in base64.
    """
    yield MAIL_PREFIX + raw[root.start :]
    if root.children or root.filename or root.encoding != "7bit" or not parts.bodies(root):
        contents = (file.data for file in search.iterate_files(raw, root) if file.data)
        yield from _batch_contents(contents, max(len(raw), MIN_BATCH_BYTES))


def _batch_contents(contents: Iterable[bytes], max_bytes: int) -> Iterator[bytes]:
    """Yield tar archives of about `max_bytes` at most, to stay within StreamMaxLength."""
    batch: list[bytes] = []
    batch_bytes = 0
    for content in contents:
        member_bytes = len(content) + 2 * tarfile.BLOCKSIZE
        if batch and batch_bytes + member_bytes > max_bytes:
            yield _build_tar(batch)
            batch, batch_bytes = [], 0
        batch.append(content)
        batch_bytes += member_bytes
    if batch:
        yield _build_tar(batch)


def _build_tar(contents: list[bytes]) -> bytes:
    output = BytesIO()
    with tarfile.open(fileobj=output, mode="w", format=tarfile.USTAR_FORMAT) as archive:
        for index, content in enumerate(contents):
            member = tarfile.TarInfo(f"part{index}")
            member.size = len(content)
            archive.addfile(member, BytesIO(content))
    return output.getvalue()


def build_nested_zip(content: bytes, depth: int) -> bytes:
    for _ in range(depth):
        output = BytesIO()
        with zipfile.ZipFile(output, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr(zipfile.ZipInfo("a"), content, zipfile.ZIP_DEFLATED)
        content = output.getvalue()
    return content


@cache
def build_limit_probe() -> bytes:
    """Return a harmless message that no clamd can scan completely."""
    header = b"Content-Type: application/zip\r\nContent-Transfer-Encoding: base64\r\n\r\n"
    return MAIL_PREFIX + header + encodebytes(build_nested_zip(b"pimail probe", PROBE_DEPTH))

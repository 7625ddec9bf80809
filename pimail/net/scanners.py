"""ClamAV and rspamd, through their sockets.

No message passes unexamined. A scanner that is down raises TemporaryError, so that mail waits;
a message that a scanner will not look at is refused, so that it is held and the others go on.
"""

import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from http import HTTPStatus
from http.client import HTTPException, HTTPResponse
from pathlib import Path
from time import monotonic
from urllib.parse import urlsplit

import msgspec
from msgspec import Struct

from pimail.errors import TemporaryError
from pimail.mail import parts
from pimail.mail.attachments import ContentSearch
from pimail.net.clamav_streams import build_limit_probe, iterate_streams
from pimail.settings import Scanners
from pimail.text import printable, size

DEFAULT_PORTS = {"clamav": 3310, "rspamd": 11333}
MAX_REPLY = 1 << 20
PROBE = b"Subject: probe\r\n\r\nprobe\r\n"
LIMIT_PROBE_TTL_SECONDS = 10
PASSING_ACTIONS = ("no action", "add header", "rewrite subject")
DEFERRING_ACTIONS = ("greylist", "soft reject")

_probe_expiries: dict[tuple[str, int], float] = {}  # by address and the socket file's ctime


class Finding(Struct, frozen=True):
    refusal: str | None = None  # why the message must be held
    spam_score: float | None = None
    deferral: str | None = None  # rspamd's action, if it is one of DEFERRING_ACTIONS


class _RspamdReply(Struct, frozen=True):
    action: str = ""
    score: float | None = None
    error: str = ""
    is_skipped: bool = False


def examine(raw: bytes, settings: Scanners) -> Finding:
    """Show a message to each configured scanner, until one refuses it."""
    if settings.clamav and (refusal := _examine_with_clamav(raw, settings)):
        return Finding(refusal)
    return _examine_with_rspamd(raw, settings) if settings.rspamd else Finding()


def _examine_with_clamav(raw: bytes, settings: Scanners) -> str | None:
    _require_limit_alerts(settings)
    search = ContentSearch()
    for stream in iterate_streams(raw, parts.parse(raw), search):
        with _session("clamav", settings.clamav, settings.timeout_seconds) as connection:
            if refusal := _ask_clamav(connection, stream):
                return refusal
    return search.problem and f"ClamAV cannot scan all of it: {search.problem}"


def _require_limit_alerts(settings: Scanners) -> None:
    """Raise TemporaryError if clamd answers OK for content that it did not scan."""
    key = settings.clamav, 0
    with suppress(OSError):  # a restarted clamd has a new socket file, and perhaps new settings
        key = settings.clamav, Path(settings.clamav).stat().st_ctime_ns
    if monotonic() < _probe_expiries.get(key, 0):
        return
    with _session("clamav", settings.clamav, settings.timeout_seconds) as connection:
        refusal = _ask_clamav(connection, build_limit_probe())
    if refusal is None:
        raise TemporaryError(
            f"The scanner clamav at {settings.clamav} reports an archive that it cannot scan "
            "completely as clean. Mail waits for it. Set `AlertExceedsMax yes` in clamd.conf, "
            "leave ScanMail and ScanArchive enabled, and restart clamd."
        )
    _probe_expiries[key] = monotonic() + LIMIT_PROBE_TTL_SECONDS


def _examine_with_rspamd(raw: bytes, settings: Scanners) -> Finding:
    """rspamd hangs up without a word on a message that is too large, as it does when it stops.

    The message is to blame only if that happens twice, while a small one is answered.
    """
    session = partial(_session, "rspamd", settings.rspamd, settings.timeout_seconds)
    for _ in range(2):
        with session() as connection, suppress(ConnectionError):
            return _ask_rspamd(connection, raw)
        with session() as connection:
            _ask_rspamd(connection, PROBE)
    return Finding(f"rspamd does not scan this message of {size(len(raw))}: see its max_message")


def _ask_clamav(connection: socket.socket, raw: bytes) -> str | None:
    """INSTREAM, as in clamd(8): the message as one chunk, then an empty chunk."""
    _send(connection, b"zINSTREAM\0" + len(raw).to_bytes(4), raw, bytes(4))
    reply = b""
    while not reply.endswith(b"\0") and len(reply) < MAX_REPLY and (more := connection.recv(4096)):
        reply += more
    verdict = printable(reply.partition(b"\0")[0].decode(errors="replace")).removeprefix("stream: ")
    if verdict == "OK":
        return None
    if verdict.endswith(" FOUND"):
        return f"ClamAV found {verdict.removesuffix(' FOUND')}"
    if "size limit exceeded" in verdict:
        return f"ClamAV does not scan a message of {size(len(raw))}: raise its StreamMaxLength"
    raise ValueError(f"it answered {verdict[:200]!r}" if verdict else "it hung up")


def _ask_rspamd(connection: socket.socket, raw: bytes) -> Finding:
    request = b"POST /checkv2 HTTP/1.0\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n" % len(raw)
    _send(connection, request, raw)
    with HTTPResponse(connection) as response:
        response.begin()
        if response.status == HTTPStatus.REQUEST_ENTITY_TOO_LARGE:
            raise ConnectionAbortedError(response.reason)
        reply = msgspec.json.decode(response.read(MAX_REPLY), type=_RspamdReply)
    return _interpret_rspamd_reply(reply)


def _interpret_rspamd_reply(reply: _RspamdReply) -> Finding:
    action, score = printable(reply.action)[:200], reply.score
    if reply.is_skipped and action in ("", *PASSING_ACTIONS):
        return Finding("rspamd skipped the scan: see its settings module")
    if reply.error or score is None or not action:
        raise ValueError(f"it answered {printable(reply.error or action)[:200]!r}")
    if action in PASSING_ACTIONS:
        return Finding(None, score)
    if action in DEFERRING_ACTIONS:
        return Finding(None, score, deferral=action)
    if action == "reject":
        return Finding(f"rspamd rejects it as spam, with a score of {score:g}", score)
    return Finding(f'rspamd answered "{action}", with a score of {score:g}', score)


def _send(connection: socket.socket, *pieces: bytes) -> None:
    # A scanner hangs up on a message that is too large, after saying so: its reply tells.
    with suppress(ConnectionError):
        for piece in pieces:
            connection.sendall(piece)


@contextmanager
def _session(scanner: str, address: str, timeout: float) -> Iterator[socket.socket]:
    try:
        with _connect(address, DEFAULT_PORTS[scanner], timeout) as connection:
            yield connection
    except (OSError, ValueError, HTTPException, msgspec.DecodeError) as error:
        cause = getattr(error, "strerror", None) or error
        raise TemporaryError(
            f"The scanner {scanner} at {address} is unavailable: {cause}. Mail waits for it. "
            f"Start it, or correct `{scanner}` under [scanners] in pimail.toml."
        ) from error


def _connect(address: str, default_port: int, timeout: float) -> socket.socket:
    """Connect to a Unix socket's path, or to a host with or without a port."""
    if address.startswith("/"):
        connection = socket.socket(socket.AF_UNIX)
        try:
            connection.settimeout(timeout)
            connection.connect(address)
        except OSError:
            connection.close()
            raise
        return connection
    parts = urlsplit(address if "://" in address else "//" + address)
    if parts.scheme not in ("", "tcp", "http") or not parts.hostname:
        raise ValueError("that is neither a socket's absolute path nor HOST:PORT")
    connection = socket.create_connection((parts.hostname, parts.port or default_port), timeout)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return connection

"""The commands that go below imapclient, to its imaplib, because their cost grows with the mail.

imapclient waits for each reply before it sends the next command, fetches only UIDs that are
listed one by one, and knows neither LIST-STATUS nor ESEARCH. Call these inside Client.asking().
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from imapclient.response_parser import parse_response

from pimail.net import imap_wire
from pimail.net.imap_client import Client
from pimail.net.imap_folders import Namespace, Status
from pimail.net.imap_replies import Outcome
from pimail.net.imap_wire import Response

STATUS_ITEMS = "(UIDVALIDITY UIDNEXT MESSAGES)"
# Both sides would block in writing if we sent more than the sockets hold before reading.
PIPELINED_COMMANDS = 500
_EXPUNGED_MEANWHILE = re.compile(rb"\[EXPUNGEISSUED\]|messages no longer exist")  # RFC 2180 §4.1


def send(client: Client, *words: str | bytes) -> bytes:
    """Send a command without waiting, and return its tag."""
    tag: bytes = client.below._command(*words)
    return tag


def wait(client: Client, tag: bytes) -> Outcome:
    status, [words] = client.below._get_tagged_response(tag)
    return Outcome(status.encode(), words)


def take(client: Client, kind: str) -> Iterator[Response]:
    """The responses of this kind that have come, each with its literals."""
    response: Response = []
    for piece in client.below.untagged_responses.pop(kind, ()):
        response.append(piece)
        if isinstance(piece, bytes):
            yield response
            response = []


def fetch(client: Client, uids: bytes, items: str) -> list[Response]:
    outcome = wait(client, send(client, "UID", "FETCH", uids, items))
    if not outcome.ok and not _EXPUNGED_MEANWHILE.search(outcome.words):
        raise client.Error
    return list(take(client, "FETCH"))


def search(client: Client, uids: bytes) -> Sequence[int]:
    """The UIDs of this set that exist. ESEARCH (RFC 4731) gives a million in a few bytes."""
    if not wait(client, send(client, "UID", "SEARCH", "RETURN (ALL) UID", uids)).ok:
        raise client.Error
    return imap_wire.found([*take(client, "ESEARCH"), *take(client, "SEARCH")])


def fetch_bytes_at(client: Client, offsets: Mapping[int, int]) -> dict[int, bytes]:
    """One byte of each UID's message, at its offset. Empty past the end (RFC 3501 §6.4.5)."""
    tags = [
        send(client, "UID", "FETCH", str(uid), f"(UID BODY.PEEK[]<{offset}.1>)")
        for uid, offset in offsets.items()
    ]
    for tag in tags:
        wait(client, tag)
    return dict(imap_wire.contents(take(client, "FETCH")))


def enable_uidonly(client: Client) -> bool:
    """RFC 9586. Returns whether the server confirmed it."""
    wait(client, send(client, "ENABLE", "UIDONLY"))
    return any(b"UIDONLY" in response[0].upper().split() for response in take(client, "ENABLED"))


def request_namespaces(client: Client) -> bytes | None:
    """Send NAMESPACE if the server offers it, and return the tag for receive_namespaces()."""
    return send(client, "NAMESPACE") if client.has_capability("NAMESPACE") else None


def receive_namespaces(client: Client, tag: bytes | None) -> list[Namespace]:
    """Raises on NO, since shared folders would pass for personal. BAD means unsupported."""
    if tag and (outcome := wait(client, tag)).status == b"NO":
        raise client.replies.refusal("list its namespaces", outcome)
    return imap_wire.parse_namespaces(take(client, "NAMESPACE"))


def list_with_status(client: Client) -> list[Any]:
    """Like list_folders(), in a command that also brings what statuses() reads (RFC 5819).

    Empty if the server cannot do it, be it for one broken folder.
    """
    if not client.has_capability("LIST-STATUS"):
        return []
    roles = "SPECIAL-USE " if client.has_capability("SPECIAL-USE") else ""
    outcome = wait(client, send(client, "LIST", f'"" "*" RETURN ({roles}STATUS {STATUS_ITEMS})'))
    listing = [parse_response(response)[:3] for response in take(client, "LIST")]
    return listing if outcome.ok else []


def ask_statuses(client: Client, folders: Iterable[str]) -> None:
    names = list(map(client.quoted, folders))
    for start in range(0, len(names), PIPELINED_COMMANDS):
        part = names[start : start + PIPELINED_COMMANDS]
        for tag in [send(client, "STATUS", name, STATUS_ITEMS) for name in part]:
            wait(client, tag)


def statuses(client: Client) -> dict[bytes, Status]:
    """The counts that have come in full, by the server's name for each folder."""
    return dict(imap_wire.statuses(take(client, "STATUS")))

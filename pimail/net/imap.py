"""What pimail asks of an IMAP server, on imapclient.

Nothing here changes the source, not even a flag: those commands are in imap_writable. Every
call has a timeout, and fails only with an ImapError. Any call may follow request_bodies() or
start_idle(): what is under way is finished first.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from datetime import UTC, datetime
from itertools import chain
from typing import TypeVar

from pimail.net import imap_bulk, imap_folders, imap_wire
from pimail.net.connection import Connection
from pimail.net.endpoint import Endpoint, Login
from pimail.net.imap_client import Client
from pimail.net.imap_folders import Listed, Namespace, Status
from pimail.net.imap_replies import CommandRefused, ImapError, LoginRefused
from pimail.net.imap_wire import Entry, Response, UidSet

__all__ = ["CommandRefused", "Entry", "Imap", "ImapError", "Listed", "LoginRefused", "Status"]

T = TypeVar("T")

# RFC 9738: an OK that covers only the highest UIDs, down to the one that it names.
_MESSAGE_LIMIT = re.compile(rb"\[MESSAGELIMIT \d+(?: (\d{1,10}))?\]")
_UNAMBIGUOUS_NAME = re.compile(r"[ -%'-\[\]-~]*")  # printable ASCII without "&" and "\"
_GMAIL_FOLDER_LIMITS = (1000, 2000, 5000, 10_000)  # the choices in Gmail's IMAP settings


class Imap:
    def __init__(self, endpoint: Endpoint, timeout: float) -> None:
        self.endpoint = endpoint
        self._connection = Connection(endpoint, timeout)
        self._session: Client | None = None
        self._forget()

    def _forget(self) -> None:
        self._can_idle = True
        self._is_uidonly = False
        self._namespaces: list[Namespace] = []
        self._requested = UidSet(())
        self._fetches: list[bytes] = []
        self._bodies: dict[int, bytes] | ImapError = {}

    @property
    def connected(self) -> bool:
        return self._connection.is_open

    @property
    def gmail(self) -> bool:
        return self._offers("X-GM-EXT-1")

    @property
    def is_exchange(self) -> bool:
        return b"Microsoft Exchange" in (self._client.welcome or b"")

    @property
    def message_limit(self) -> int | None:
        return self._client.message_limit

    def connect(self, login: Login) -> None:
        self.close()
        self._session = Client(self._connection, login)
        if self._offers("UIDONLY"):  # without it, Yahoo shows only a folder's newest messages
            with self._asking("enable UIDONLY") as client:
                self._is_uidonly = imap_bulk.enable_uidonly(client)

    def close(self) -> None:
        """Log out, without waiting for the answer."""
        idling = self._session is not None and self._session.replies.idling
        self._connection.close(b"DONE\r\n" * idling + b"Z LOGOUT\r\n")
        self._session = None
        self._forget()

    def abort(self) -> None:
        """From any thread: make the current call fail now, and every later one."""
        self._connection.abort()

    # Folders

    def folders(self) -> list[Listed]:
        """Every selectable folder, with its counts where the server gives them."""
        with self._leaving_idle(), self._asking("list the folders") as client:
            if client.replies.exists is None:
                return self._list(client)
            # The open folder's counts are stale until the server has reported its changes. NOOP
            # makes it do so, but perhaps only after the listing that travels with it.
            changes, noop = client.replies.changes, imap_bulk.send(client, "NOOP")
            listed = self._list(client)
            imap_bulk.wait(client, noop)
            return listed if client.replies.changes == changes else self._list(client)

    def examine(self, name: str) -> Status:
        """Open a folder read-only."""
        return self._open(name, readonly=True)

    def describe_folder_limit(self, status: Status) -> str | None:
        """Why a folder with this status probably has older messages that the server hides."""
        if self._is_uidonly or status.uidnext - 1 <= status.messages:
            return None
        prefix = f"{self.endpoint.address} shows {status.messages:,} messages, and may hide others"
        if self.gmail and status.messages in _GMAIL_FOLDER_LIMITS:
            return f"{prefix}. Turn off the folder size limit in Gmail's IMAP settings."
        limit = self.message_limit
        if limit and self._offers("UIDONLY") and status.messages >= limit:
            return f"{prefix}: it has MESSAGELIMIT={limit}, and refused ENABLE UIDONLY."
        if status.messages == limit:
            return f"{prefix}: it has MESSAGELIMIT={limit}. Move some mail to another folder."
        return None

    # Reading the open folder

    def uids(self, ranges: Sequence[range]) -> Sequence[int]:
        """The UIDs that exist within these ranges, ascending."""
        requested = UidSet(ranges)
        results = []
        for part in requested.parts():
            while part:
                found, is_partial = self._search(part)
                results.append(found)
                part = part.exclude_range(found[0], found[-1]) if is_partial else UidSet(())
        return imap_wire.ascending(chain.from_iterable(results))

    def entries(self, ranges: Sequence[range]) -> list[Entry]:
        """The size and arrival of the messages within these ranges, by ascending UID."""
        wanted = UidSet(ranges)
        items = "RFC822.SIZE INTERNALDATE" + " X-GM-MSGID" * self.gmail
        responses = self._fetch(wanted, "describe the messages", items)
        entries = {each.uid: each for each in imap_wire.entries(responses, datetime.now(UTC))}
        return [entries[uid] for uid in sorted(entries) if uid in wanted]

    def headers(self, uids: Iterable[int], fields: Iterable[str]) -> dict[int, bytes]:
        wanted = UidSet.of(uids)
        items = f"BODY.PEEK[HEADER.FIELDS ({' '.join(fields).upper()})]"
        responses = self._fetch(wanted, "send the headers", items)
        return {uid: header for uid, header in imap_wire.contents(responses) if uid in wanted}

    def fetch_labels(self, ranges: Sequence[range]) -> dict[int, list[str]]:
        """The Gmail labels of each message within these ranges."""
        requested = UidSet(ranges)
        responses = self._fetch(requested, "send the labels", "X-GM-LABELS")
        return {
            uid: [imap_folders.decode_label(label) for label in labels]
            for uid, labels in imap_wire.parse_labels(responses)
            if uid in requested
        }

    def find_longer_messages(self, lengths: Mapping[int, int]) -> set[int]:
        """The UIDs in `lengths` for which the server has bytes beyond that length."""
        if not lengths:
            return set()
        with self._asking("send the end of the messages") as client:
            tails = imap_bulk.fetch_bytes_at(client, lengths)
        # A server that ignores the range returns the whole message, which proves nothing.
        return {uid for uid in lengths if len(tails.get(uid, b"")) == 1}

    def request_bodies(self, uids: Iterable[int]) -> None:
        """Ask for messages, which travel while the caller does something else."""
        with self._asking("send the messages") as client:
            self._requested, self._bodies = UidSet.of(uids), {}
            self._fetches = [
                imap_bulk.send(client, "UID", "FETCH", bytes(part), "(UID BODY.PEEK[])")
                for part in self._requested.parts()
            ]

    def receive_bodies(self) -> dict[int, bytes]:
        """The requested messages that the server gave. Refused only if it gave none."""
        self._collect_bodies()
        bodies, self._bodies = self._bodies, {}
        if isinstance(bodies, ImapError):
            raise bodies
        return bodies

    # Waiting for mail (RFC 2177)

    def start_idle(self) -> bool:
        """Ask to be told of new mail in the open folder. False if the server cannot."""
        with suppress(CommandRefused), self._asking("idle") as client:
            if self._can_idle and client.has_capability("IDLE"):
                client.replies.idling = True
                client.idle()
                return True
        self._client.replies.idling = self._can_idle = False
        return False

    def fileno(self) -> int:
        with self._client.asking("idle"):
            return self._connection.fileno()

    def idle_news(self) -> bool:
        """Whether mail may have come since the folder was opened or this was last asked.

        It does not block. Call it right after start_idle(), and whenever fileno() is readable.
        """
        replies = self._client.replies
        if not self._fetches:
            with self._client.asking("idle"):
                replies.poll()
            if replies.idling and replies.outcome is not None:
                # The server ended IDLE by itself. Asking again could loop, so the timer takes over.
                replies.idling, replies.news, self._can_idle = False, True, False
        news, replies.news = replies.news, False
        return news

    def stop_idle(self) -> None:
        with self._leaving_idle():
            pass

    @contextmanager
    def _leaving_idle(self) -> Iterator[None]:
        """Commands that are sent meanwhile travel behind DONE, which saves a round trip."""
        tag = None
        if self._session is not None and self._session.replies.idling:
            with self._session.asking("stop idling") as client:
                client.replies.poll()
                client.replies.idling = False
                if client.replies.outcome is None:
                    tag = client.send_done()
        yield
        if tag:
            with self._client.asking("stop idling") as client:
                imap_bulk.wait(client, tag)

    @property
    def _client(self) -> Client:
        if self._session is None:
            raise ImapError(f"The connection to {self.endpoint.address} is closed.")
        return self._session

    def _offers(self, capability: str) -> bool:
        return self._session is not None and bool(self._session.has_capability(capability))

    def _asking(self, what: str, folder: str = "") -> AbstractContextManager[Client]:
        """The client, free for a command that may name this folder."""
        self.stop_idle()
        self._collect_bodies()
        if not self._client.spellings and not _UNAMBIGUOUS_NAME.fullmatch(folder):
            self.folders()  # only the listing can tell how the server spells it
        return self._client.asking(what)

    def _search(self, uids: UidSet) -> tuple[Sequence[int], bool]:
        """The UIDs that one SEARCH finds, and whether MESSAGELIMIT may have cut the result."""
        with self._asking("list the messages") as client:
            if client.has_capability("ESEARCH"):
                found = uids.among(imap_bulk.search(client, bytes(uids)))
            else:
                found = uids.among(imap_wire.ascending(client.search(["UID", bytes(uids)])))
        outcome = client.replies.outcome
        if outcome and _MESSAGE_LIMIT.search(outcome.words):
            if not found:
                raise client.replies.refusal("list the messages", outcome)
            return found, True
        return found, len(found) == self.message_limit

    def _cover(
        self, uids: UidSet, what: str, command: Callable[[Client, bytes], T], folder: str = ""
    ) -> list[T]:
        """Run a command on these UIDs, as often as it takes to cover them all."""
        results = []
        for part in uids.parts():
            while part:
                with self._asking(what, folder) as client:
                    results.append(command(client, bytes(part)))
                outcome = client.replies.outcome
                cut = _MESSAGE_LIMIT.search(outcome.words) if outcome else None
                if outcome and cut and int(cut[1] or 0) not in part:
                    raise client.replies.refusal(what, outcome)
                part = part.below(int(cut[1]) if cut else 0)
        return results

    def _fetch(self, uids: UidSet, what: str, items: str) -> Iterable[Response]:
        parts = self._cover(uids, what, lambda c, part: imap_bulk.fetch(c, part, f"(UID {items})"))
        return chain.from_iterable(parts)

    def _collect_bodies(self) -> None:
        tags, self._fetches = self._fetches, []
        if not tags:
            return
        with self._client.asking("send the messages") as client:
            refusals = [each for tag in tags if not (each := imap_bulk.wait(client, tag)).ok]
            contents = imap_wire.contents(imap_bulk.take(client, "FETCH"))
            self._bodies = {uid: body for uid, body in contents if uid in self._requested}
        if refusals and not self._bodies:
            self._bodies = client.replies.refusal("send the messages", refusals[0])

    def _list(self, client: Client) -> list[Listed]:
        known_names = client.spellings.keys()
        tag = None if known_names else imap_bulk.request_namespaces(client)  # pipelined with LIST
        listing = imap_bulk.list_with_status(client)
        folders = imap_folders.selectable(listing or client.list_folders())
        if not known_names or folders.keys() - known_names:
            # A server may omit a namespace until it contains a folder (RFC 2342 §5).
            tag = tag or imap_bulk.request_namespaces(client)
            self._namespaces = imap_bulk.receive_namespaces(client, tag)
        client.spellings = {name: folder.raw_name for name, folder in folders.items()}
        if not listing:
            imap_bulk.ask_statuses(client, folders)
        return imap_folders.describe(folders, imap_bulk.statuses(client), self._namespaces)

    def _open(self, name: str, readonly: bool) -> Status:
        with self._asking(f"open {name!r}", name) as client:
            client.replies.exists, client.replies.news = None, False
            counts = client.select_folder(name, readonly)
            messages = client.replies.exists
            if messages is None or b"UIDVALIDITY" not in counts:
                raise CommandRefused(
                    f"{self.endpoint.address} opened {name!r} without its size or UIDVALIDITY."
                )
            if not (uidnext := counts.get(b"UIDNEXT")):
                uidnext = max(client.search(["UID", "*"]) if messages else (), default=0) + 1
        return Status(counts[b"UIDVALIDITY"], uidnext, messages)

"""Looks through a mailbox's folders on its server, a page at a time, and changes nothing."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from msgspec import Struct

from pimail.actions.servers import log_in, logged_in
from pimail.flow.integrity import BodyValidator
from pimail.home import Home
from pimail.mail.headers import Headers
from pimail.mail.identity import HEADER_FIELDS, header_code
from pimail.mail.message import Scan
from pimail.mail.scan import scan
from pimail.net.imap import CommandRefused, Entry, Listed
from pimail.net.imap_writable import WritableImap
from pimail.settings import MEGABYTE
from pimail.store.database import Connection
from pimail.store.folders import Folder, reconcile
from pimail.store.inventory import BATCH_BYTES, PAGE
from pimail.store.mailboxes import load_mailbox
from pimail.uids import as_ranges, spans_of

EVERY_UID = range(1, 1 << 32)


class Seen(Struct, frozen=True):
    entry: Entry
    code: str
    header: bytes


class Survey:
    def __init__(self, db: Connection, home: Home, mailbox: int, imap: WritableImap) -> None:
        self.imap = imap
        self.mailbox = mailbox
        self.address = load_mailbox(db, mailbox).address
        self._db = db
        self._home = home
        self._validator = BodyValidator()
        self._limit = home.settings.reading.max_message_mb * MEGABYTE

    def connect(self) -> None:
        if not self.imap.connected:
            log_in(self._db, self._home, self.mailbox, self.imap)

    def folders(self, listed: Sequence[Listed]) -> list[Folder]:
        """The folders as the daemon will see them next: new, renamed or renumbered."""
        with self._db.transaction(force_rollback=True):
            return [one for one in reconcile(self._db, self.mailbox, listed) if not one.gone]

    def pages(self, uids: Sequence[int]) -> Iterator[tuple[list[Seen], list[int]]]:
        """Messages of the open folder with their header codes, and the UIDs that gave none."""
        for start in range(0, len(uids), PAGE):
            page = uids[start : start + PAGE]
            entries = self.imap.entries(as_ranges(spans_of(page)))
            headers = self.imap.headers(page, HEADER_FIELDS)
            seen = [
                Seen(entry, header_code(Headers(header), self.address), header)
                for entry in entries
                if (header := headers.get(entry.uid)) is not None
            ]
            yield seen, sorted(set(page) - {one.entry.uid for one in seen})

    def scans(self, messages: Sequence[Seen]) -> Iterator[tuple[Seen, Scan | None]]:
        """Download these messages. None for one that is too large, or was not given whole."""
        batch: list[Seen] = []
        size = 0
        for message in messages:
            if message.entry.size > self._limit:
                yield message, None
                continue
            if size + message.entry.size > BATCH_BYTES or len(batch) == PAGE:
                yield from self._download(batch)
                batch, size = [], 0
            batch.append(message)
            size += message.entry.size
        yield from self._download(batch)

    def still_there(self, uids: Sequence[int]) -> Sequence[int]:
        return self.imap.uids(as_ranges(spans_of(uids))) if uids else []

    def _download(self, batch: list[Seen]) -> Iterator[tuple[Seen, Scan | None]]:
        if not batch:
            return
        self.imap.request_bodies([message.entry.uid for message in batch])
        try:
            bodies = self.imap.receive_bodies()
        except CommandRefused:
            bodies = {}
        entries = [message.entry for message in batch]
        defects = self._validator.find_defects(self.imap, entries, bodies, strict=False)
        for message in batch:
            uid = message.entry.uid
            yield message, None if uid in defects else scan(bodies.pop(uid), self.address)


@contextmanager
def surveying(db: Connection, home: Home, mailbox: int) -> Iterator[Survey]:
    with logged_in(db, home, mailbox) as imap:
        yield Survey(db, home, mailbox, imap)

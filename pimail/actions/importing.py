"""Imports files of mail. One thread reads and scans while another commits.

Each batch commits by itself, and the archive's identity rule recognises what is there already,
so an import that was stopped is resumed by running it again. Its locations are imported
folders, which no mapping covers: it forwards nothing.
"""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import UTC, datetime

from msgspec import Struct

from pimail.formats.found import Finding, Found, Skipped, Unreadable
from pimail.mail.addresses import normal_address
from pimail.mail.dating import is_valid_date
from pimail.mail.message import Scan
from pimail.mail.scan import scan
from pimail.store.archive import Incoming, Location, store_messages
from pimail.store.database import Connection, DatabaseRefused, translated_errors
from pimail.store.folders import imported_folder
from pimail.store.inventory import BATCH_BYTES, Identity, identities
from pimail.store.mailboxes import ensure_mailbox
from pimail.text import storable

BATCH_MESSAGES = 1000
MAX_FOLDERS = 100  # of one message
MAX_FOLDER_NAME = 500  # at 4 bytes a character it fits a btree
UNKNOWN_ARRIVAL = datetime.fromtimestamp(0, UTC)


@dataclass
class Imported:
    mailbox: str
    new: int = 0
    known: int = 0
    purged: int = 0  # purged or erased earlier, and not taken in again
    unreadable: list[Unreadable] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)


class _Scanned(Struct, frozen=True):
    origin: str
    scan: Scan
    folders: tuple[str, ...]
    arrived: datetime
    file_date: datetime | None


def import_mail(
    db: Connection,
    address: str,
    findings: Iterable[Finding],
    folder: str | None = None,
    progress: Callable[[], None] = lambda: None,
) -> Imported:
    report = Imported(normal_address(address))
    writer = _Writer(db, report)
    with ThreadPoolExecutor(1, "import") as thread:
        writing: Future[None] | None = None
        for batch in _batches(findings, folder, report):
            if writing:
                writing.result()
            writing = thread.submit(writer.write, batch)
            progress()
        if writing:
            writing.result()
    return report


def _batches(
    findings: Iterable[Finding], folder: str | None, report: Imported
) -> Iterator[list[_Scanned]]:
    batch: list[_Scanned] = []
    size = 0
    for finding in findings:
        if isinstance(finding, Unreadable):
            report.unreadable.append(finding)
        elif isinstance(finding, Skipped):
            report.skipped.append(finding)
        else:
            batch.append(_scanned(finding, report.mailbox, folder))
            size += len(finding.raw)
            if size >= BATCH_BYTES or len(batch) >= BATCH_MESSAGES:
                yield batch
                batch, size = [], 0
    if batch:
        yield batch


def _scanned(found: Found, address: str, folder: str | None) -> _Scanned:
    message = scan(found.raw, address)
    names = (folder,) if folder else found.folders[:MAX_FOLDERS]
    folders = tuple(storable(name)[:MAX_FOLDER_NAME] for name in names)
    return _Scanned(found.origin, message, folders, _choose_arrival(found, message), found.arrived)


def _choose_arrival(found: Found, message: Scan) -> datetime:
    """A file's name, time or `From ` line never outranks the Received header."""
    candidates = (
        found.arrived if found.is_from_manifest else None,
        message.summary.received_at,
        found.arrived,
        message.summary.sent_at,
    )
    return next((date for date in candidates if date and is_valid_date(date)), UNKNOWN_ARRIVAL)


class _Writer:
    def __init__(self, db: Connection, report: Imported) -> None:
        self._db = db
        self._report = report
        self._folders: dict[str, int] = {}

    def write(self, batch: list[_Scanned]) -> None:
        try:
            with translated_errors():
                self._store(batch)
        except DatabaseRefused as error:
            if len(batch) == 1:
                self._report.unreadable.append(Unreadable(batch[0].origin, str(error)))
                return
            for message in batch:
                self.write([message])

    def _store(self, batch: list[_Scanned]) -> None:
        # Not before there is mail for it, since a mailbox is never deleted.
        mailbox = ensure_mailbox(self._db, self._report.mailbox)
        known = identities(self._db, {message.scan.code for message in batch})
        incoming: list[Incoming] = []
        firsts = []
        for message in batch:
            firsts.append(len(incoming))
            arrived = _arrival(message, known[message.scan.code])
            for name in message.folders:
                location = Location(self._folder(mailbox, name), message.scan.size, arrived)
                incoming.append(Incoming(message.scan, location))
        stored = store_messages(self._db, mailbox, incoming)

        purged = {one.id for twins in known.values() for one in twins if one.purged}
        for first in firsts:
            if stored[first].new:
                self._report.new += 1
            elif stored[first].id in purged:
                self._report.purged += 1
            else:
                self._report.known += 1

    def _folder(self, mailbox: int, name: str) -> int:
        if name not in self._folders:
            self._folders[name] = imported_folder(self._db, mailbox, name)
        return self._folders[name]


def _arrival(message: _Scanned, twins: list[Identity]) -> datetime:
    """The archive's date stands: backdating a message could purge it, or drop its forward."""
    arrivals = [twin.arrived for twin in twins if twin.has_content_of(message.scan)]
    if not message.scan.anonymous or message.arrived == UNKNOWN_ARRIVAL:
        return arrivals[0] if arrivals else message.arrived
    # With neither Message-ID nor Date, the arrival is part of the message's identity. The archive
    # may have the file's date for it, from the server that the file was copied from.
    if message.file_date in arrivals and message.arrived not in arrivals:
        return message.file_date
    return message.arrived

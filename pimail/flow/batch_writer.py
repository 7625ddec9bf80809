"""Writes one mailbox's batches to the read queue, and counts its bytes and consecutive failures."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NoReturn

from msgspec.structs import replace

from pimail import logs
from pimail.flow.questions import Until
from pimail.flow.setbacks import SuspiciousLoss
from pimail.net.imap import Entry, ImapError
from pimail.store.folders import Folder
from pimail.store.lease import Source
from pimail.store.reading import Batch, Unread
from pimail.store.skipped_uids import SkippedUids
from pimail.store.spool import Spool
from pimail.store.suspects import Suspects
from pimail.uids import Spans

MAX_FAILURES_IN_A_ROW = 20


class BatchWriter:
    def __init__(
        self, source: Source, spool: Spool[Batch], suspects: Suspects, produced: Callable[[], None]
    ) -> None:
        self._source = source
        self._spool = spool
        self._suspects = suspects
        self._produced = produced
        self._last_file: Path | None = None
        self.downloaded = 0  # bytes
        self.spooled = 0  # `downloaded`, when the queue last took a batch
        self.failures_in_a_row = 0

    @property
    def discouraged(self) -> bool:
        return self.failures_in_a_row >= MAX_FAILURES_IN_A_ROW

    def committed(self) -> Until:
        """Wait until the Archiver has dealt with every batch so far."""
        return Until(lambda: self._last_file not in self._spool)

    def rejections(self, folders: Iterable[Folder]) -> dict[int, str]:
        """Why the database has refused news of these folders, since this was last asked."""
        return {f.id: why for f in folders if (why := self._suspects.rejected.pop(f.id, None))}

    def record_skipped(self, folder: Folder, skipped: SkippedUids) -> None:
        if uids := tuple(sorted(skipped.absent + skipped.excluded)):
            self.put_batch(Batch(self._source.id, folder.id, folder.epoch, uids, skipped=skipped))

    def count_download(self, folder: Folder, byte_count: int) -> None:
        """Charge the daily quota for bytes that were downloaded only for a comparison."""
        self.downloaded += byte_count
        self.put_batch(Batch(self._source.id, folder.id, folder.epoch, unchanged_bytes=byte_count))

    def reopen_uids(self, folder: Folder, uids: Spans) -> None:
        self.put_batch(Batch(self._source.id, folder.id, folder.epoch, reopened=uids))

    def raise_disconnect(
        self, empty: Batch, entries: Sequence[Entry], error: ImapError
    ) -> NoReturn:
        """The connection broke on these messages, so they are tried again one at a time."""
        if error.retry_after is not None or not entries:
            raise error
        self.record_unread(empty, entries, str(error))
        raise SuspiciousLoss(str(error), error.timed_out) from error

    def record_unread(
        self, empty: Batch, entries: Sequence[Entry], reason: str, *, oversized: bool = False
    ) -> None:
        self.failures_in_a_row += not oversized
        where = {"mailbox": self._source.address, "folder": empty.folder, "uid": entries[0].uid}
        logs.warning("left on the server", **where, messages=len(entries), reason=reason)
        unread = tuple(Unread(empty.folder, e.uid, e.size, reason, oversized) for e in entries)
        self.put_batch(replace(empty, unread=unread))

    def put_batch(self, batch: Batch) -> None:
        self._last_file = self._spool.put(batch)
        self.spooled = self.downloaded
        self._produced()

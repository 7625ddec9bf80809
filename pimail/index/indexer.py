"""Works through the index's queues, one step at a time. A step says how much it took in hand."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

from pimail.index import ocr
from pimail.index.extraction import Gap, entries, extract, find_format_gap
from pimail.index.formats import Source, reader_for
from pimail.index.sandbox import Aborted, Sandbox
from pimail.mail.pieces import Entry, Piece
from pimail.settings import MEGABYTE, Index
from pimail.store import indexing as store
from pimail.store.database import Connection, DatabaseRefused, translated_errors
from pimail.store.index import index_health
from pimail.store.messages import load_packed

Step = Callable[[], int]

STORED_TOGETHER = 40  # messages
WORTH_ANALYZING = 1000  # messages and files


class Indexer:
    def __init__(self, db: Connection, settings: Index) -> None:
        self._db = db
        self._settings = settings
        self._sandbox = Sandbox(settings.timeout_seconds, settings.memory_mb * MEGABYTE)
        self._untidied = 0
        store.tune(db)

    def messages(self) -> int:
        with store.turn(self._db):
            return self._read_messages(store.claim_new_messages(self._db))

    def documents(self) -> int:
        with store.turn(self._db):
            return self._read_document(store.claim_document(self._db, "waiting"))

    def retries(self) -> int:
        """What failed before comes after all that is new."""
        with store.turn(self._db):
            return self._read_messages(store.claim_failed_message(self._db)) or self._read_document(
                store.claim_document(self._db, "failed")
            )

    def resume_skipped(self) -> None:
        """Queue the pictures that waited for Tesseract, if it has come."""
        if index_health(self._db).skipped and not ocr.missing(self._settings.ocr_languages):
            self._sandbox.close()  # it remembers that Tesseract was missing
            store.resume_skipped(self._db)

    def tidy(self) -> None:
        if self._untidied:
            store.tidy(self._db, analyze=self._untidied >= WORTH_ANALYZING)
            self._untidied = 0

    def close(self) -> None:
        """Free the sandbox's memory. The next step starts another."""
        self._sandbox.close()

    def _read_messages(self, ids: list[int]) -> int:
        if not ids:
            return 0
        failures: dict[int, str] = {}
        try:
            self._store_meanwhile(self._entries(ids, failures))
        except (Aborted, DatabaseRefused) as error:
            if len(ids) == 1:  # those of a batch are tried again, one at a time
                failures[ids[0]] = str(error)
        for id, reason in failures.items():
            store.message_failed(self._db, id, reason)
        self._untidied += len(ids)
        return len(ids)

    def _entries(self, ids: list[int], failures: dict[int, str]) -> Iterator[Entry]:
        for id, result in self._sandbox.run(entries, load_packed(self._db, ids)):
            if isinstance(result, Gap):
                failures[id] = result.reason
            else:
                yield result

    def _store_meanwhile(self, read: Iterator[Entry]) -> None:
        """The database works on one part of a batch while the sandbox reads the next."""
        with translated_errors(), ThreadPoolExecutor(1) as writer:
            parts = iter(lambda: list(islice(read, STORED_TOGETHER)), [])
            for stored in [writer.submit(store.store_entries, self._db, part) for part in parts]:
                stored.result()

    def _read_document(self, document: store.Document | None) -> int:
        if document is None:
            return 0
        source = Source(document.name, document.content_type, document.charset, document.data)
        format_gaps = list(filter(None, [find_format_gap(source)]))
        if reader_for(source) is None:
            outcome = _outcome(format_gaps) if format_gaps else ("ignored", None)
            store.store_document(self._db, document.id, [], *outcome)
            return 1
        pieces, gaps = self._extract(source)
        gaps += format_gaps
        try:
            with translated_errors():
                store.store_document(self._db, document.id, pieces, *_outcome(gaps))
        except DatabaseRefused as error:
            store.store_document(self._db, document.id, [], "failed", str(error))
        self._untidied += 1
        return 1

    def _extract(self, source: Source) -> tuple[list[Piece], list[Gap]]:
        pieces, gaps = [], []
        try:
            for result in self._sandbox.run(extract, source, self._settings.ocr_languages):
                if isinstance(result, Gap):
                    gaps.append(result)
                else:
                    pieces.append(result)
        except Aborted as error:
            gaps.insert(0, Gap(str(error)))
        return pieces, gaps


def _outcome(gaps: list[Gap]) -> tuple[store.State, str | None]:
    if not gaps:
        return "done", None
    if waiting := [gap for gap in gaps if gap.needs_tesseract]:
        return "skipped", waiting[0].reason
    failures = [gap for gap in gaps if not gap.is_unsupported]
    reason = (failures or gaps)[0].reason + (f"; and {len(gaps) - 1:,} more" if gaps[1:] else "")
    return "failed" if failures else "unsupported", reason

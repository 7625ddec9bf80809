"""Determines which UIDs of a range need a download, without fetching any body.

Every other UID is written to the read queue: as absent, excluded, recognised or unread.
"""

from collections.abc import Callable, Iterable, Mapping
from datetime import UTC, datetime

from msgspec.structs import replace

from pimail.flow import recognition
from pimail.flow.batch_writer import BatchWriter
from pimail.flow.labels import LabelPolicy
from pimail.flow.questions import Steps
from pimail.net.imap import CommandRefused, Entry, Imap, ImapError
from pimail.store.folders import Folder
from pimail.store.lease import Source
from pimail.store.reading import Batch, Recognised
from pimail.store.skipped_uids import SkippedUids
from pimail.uids import Spans, as_ranges, spans_of, subtract


class UidDescriber:
    def __init__(self, source: Source, writer: BatchWriter) -> None:
        self._source = source
        self._writer = writer
        self._wary = False  # a connection has broken while messages were being described

    def list_unknown_entries(
        self,
        imap: Imap,
        folder: Folder,
        uids: Spans,
        policy: LabelPolicy,
        keep_going: Callable[[], bool],
        *,
        backlog: bool,
    ) -> Steps[list[Entry]]:
        """Return the entries to download among `uids` of the open folder."""
        empty = Batch(self._source.id, folder.id, folder.epoch)
        listed = imap.uids(as_ranges(uids)) if self._wary else ()  # so as to know whom to blame
        try:
            return (yield from self._unknown(imap, folder, empty, uids, policy, backlog))
        except CommandRefused:
            raise
        except ImapError as error:
            self._wary = True
            self._writer.raise_disconnect(
                empty, make_undescribed_entries(listed) if keep_going() else [], error
            )

    def _unknown(
        self,
        imap: Imap,
        folder: Folder,
        empty: Batch,
        uids: Spans,
        policy: LabelPolicy,
        backlog: bool,
    ) -> Steps[list[Entry]]:
        """The messages at these UIDs that cannot be recognised without a download."""
        entries = self._describe(imap, empty, uids)
        if entries and (labels := policy.fetch_labels(imap, folder, uids)) is not None:
            entries = self._filter_by_labels(folder, empty, entries, labels, policy)
        known: list[Recognised] = []
        if imap.gmail and entries:
            yield self._writer.committed()
            known, entries = yield from recognition.by_gmail_id(folder, entries)
        if backlog and folder.epoch > 1 and entries:
            codes = recognition.header_codes(imap, self._source.address, [e.uid for e in entries])
            yield self._writer.committed()
            counted, entries = yield from recognition.by_counting(folder, entries, codes)
            known += counted
        if known:
            settled = spans_of(each.location.uid or 0 for each in known)
            self._writer.put_batch(replace(empty, settled=settled, recognised=tuple(known)))
        return entries

    def _filter_by_labels(
        self,
        folder: Folder,
        empty: Batch,
        entries: list[Entry],
        labels: Mapping[int, list[str]],
        policy: LabelPolicy,
    ) -> list[Entry]:
        if unanswered := [entry for entry in entries if entry.uid not in labels]:
            self._writer.record_unread(
                empty, unanswered, "the server lists it, but did not send its labels"
            )
        entries = [entry for entry in entries if entry.uid in labels]
        excluded = {entry.uid for entry in entries if policy.is_excluded(labels[entry.uid])}
        self._writer.record_skipped(folder, SkippedUids(excluded=spans_of(excluded)))
        return [entry for entry in entries if entry.uid not in excluded]

    def _describe(self, imap: Imap, empty: Batch, uids: Spans) -> list[Entry]:
        """The messages at these UIDs. It takes two commands that agree to call a UID absent."""
        entries = self._entries(imap, uids)
        if missing := subtract(uids, spans_of(entry.uid for entry in entries)):
            listed = set(imap.uids(as_ranges(uids))) - {entry.uid for entry in entries}
            if absent := subtract(missing, spans_of(listed)):
                self._writer.put_batch(replace(empty, settled=absent, skipped=SkippedUids(absent)))
            if listed:
                reason = "the server lists it, but does not describe it"
                self._writer.record_unread(empty, make_undescribed_entries(listed), reason)
        return entries

    def _entries(self, imap: Imap, uids: Spans) -> list[Entry]:
        """Where the server refuses, ask for less, down to the one message at fault."""
        try:
            return [] if self._writer.discouraged else imap.entries(as_ranges(uids))
        except CommandRefused:
            existing = imap.uids(as_ranges(uids))
        half = len(existing) // 2
        parts = [spans_of(some) for some in (existing[:half], existing[half:]) if some]
        if parts == [uids]:
            self._writer.failures_in_a_row += 1
            return []
        return [entry for part in parts for entry in self._entries(imap, part)]


def make_undescribed_entries(uids: Iterable[int]) -> list[Entry]:
    return [Entry(uid, 0, datetime.now(UTC), dated=False) for uid in sorted(uids)]

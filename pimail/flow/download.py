"""Turns a range of a folder's UIDs into batches in the read queue.

Each UID ends up in exactly one of three ways: with its message, as absent or excluded, or as unread
with a reason. Only the first two settle it. One that misses its turn is simply read later.
"""

import math
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from hashlib import sha256
from typing import ClassVar

from msgspec import Struct
from msgspec.structs import replace

from pimail.flow import huge, recognition
from pimail.flow.batch_writer import BatchWriter
from pimail.flow.describing import UidDescriber
from pimail.flow.integrity import NOT_SENT, BodyValidator
from pimail.flow.labels import LabelPolicy
from pimail.flow.questions import Steps, Until
from pimail.mail.scan import opaque, scan
from pimail.net.imap import CommandRefused, Entry, Imap, ImapError
from pimail.store.archive import Incoming, Location
from pimail.store.folders import Folder
from pimail.store.lease import Source
from pimail.store.reading import Batch
from pimail.store.spool import Spool
from pimail.store.suspects import POISON, Suspects
from pimail.text import size
from pimail.uids import Spans, spans_of

BATCH_MESSAGES = 500
BATCH_BYTES = 8_000_000  # shared by the mailboxes that download at the same moment
MIN_BATCH_BYTES = 500_000
ASSUMED_BYTES = 100_000  # of a message whose size the server does not state


def suspect_key(at: Location) -> str:
    return f"{at.folder}-{at.epoch}-{at.uid}"


class _DigestCheck(Struct, frozen=True):
    """SHA-256 digests by UID: those of the archive, and those of a repeated download."""

    archived: Mapping[int, bytes]
    downloaded: dict[int, bytes] = {}


class Downloader(BatchWriter):
    _busy: ClassVar[set["Downloader"]] = set()

    def __init__(
        self,
        source: Source,
        max_size: int,
        spool: Spool[Batch],
        suspects: Suspects,
        produced: Callable[[], None],
    ) -> None:
        super().__init__(source, spool, suspects, produced)
        self._max_size = max_size
        self._describer = UidDescriber(source, self)
        self._validator = BodyValidator()
        self.turns = huge.Turns()

    def read(
        self,
        imap: Imap,
        folder: Folder,
        uids: Spans,
        policy: LabelPolicy,
        keep_going: Callable[[], bool],
        *,
        backlog: bool = False,
        allowance: float = math.inf,
    ) -> Steps[None]:
        """Read these UIDs of the open folder, or as many as `keep_going` allows."""
        if self.discouraged:
            return
        empty = Batch(self._source.id, folder.id, folder.epoch)
        entries = yield from self._describer.list_unknown_entries(
            imap, folder, uids, policy, keep_going, backlog=backlog
        )
        wanted = self._bearable(folder, empty, entries)
        selected = _newest(wanted, allowance) if backlog else wanted
        yield from self._download_all(imap, folder, selected, keep_going)

    def download_again(
        self,
        imap: Imap,
        folder: Folder,
        entries: list[Entry],
        archived_digests: Mapping[int, bytes],
        keep_going: Callable[[], bool],
    ) -> Steps[dict[int, bytes]]:
        """Return the SHA-256 of each whole message. Archive those not in `archived_digests`."""
        empty = Batch(self._source.id, folder.id, folder.epoch)
        check = _DigestCheck(archived_digests)
        selected = self._bearable(folder, empty, entries)
        yield from self._download_all(imap, folder, selected, keep_going, check)
        self.failures_in_a_row = 0
        yield self.committed()
        return check.downloaded

    def _download_all(
        self,
        imap: Imap,
        folder: Folder,
        entries: list[Entry],
        keep_going: Callable[[], bool],
        check: _DigestCheck | None = None,
    ) -> Steps[None]:
        empty = Batch(self._source.id, folder.id, folder.epoch)
        self._busy.add(self)
        try:
            groups = deque(self._groups(folder, entries))
            yield from self._download(imap, folder, empty, groups, keep_going, check)
        finally:
            self._busy.discard(self)

    def _bearable(self, folder: Folder, empty: Batch, entries: list[Entry]) -> list[Entry]:
        """Without those that are too large, and those that kill the process even unread."""
        if large := [entry for entry in entries if entry.size > self._max_size]:
            reason = f"larger than the limit of {size(self._max_size)}"
            self.record_unread(empty, large, reason, oversized=True)
        wanted = []
        for entry in (entry for entry in entries if entry.size <= self._max_size):
            if why := self._suspects.hopeless(suspect_key(recognition.location_of(folder, entry))):
                self.record_unread(empty, [entry], why)
            else:
                wanted.append(entry)
        return wanted

    def _groups(self, folder: Folder, entries: Sequence[Entry]) -> Iterator[list[Entry]]:
        """The first are small, so that the other workers can begin soon."""
        limit, most = MIN_BATCH_BYTES, max(BATCH_BYTES // len(self._busy), MIN_BATCH_BYTES)
        group: list[Entry] = []
        total = 0
        for entry in entries:
            if suspect_key(recognition.location_of(folder, entry)) in self._suspects:
                yield [entry]
                continue
            if group and (total + entry.size > limit or len(group) == BATCH_MESSAGES):
                yield group
                group, total, limit = [], 0, min(2 * limit, most)
            group.append(entry)
            total += entry.size or ASSUMED_BYTES
        if group:
            yield group

    def _download(
        self,
        imap: Imap,
        folder: Folder,
        empty: Batch,
        groups: deque[list[Entry]],
        keep_going: Callable[[], bool],
        check: _DigestCheck | None,
    ) -> Steps[None]:
        """Each group is scanned while the server sends the next."""
        fetched: list[tuple[Location, bytes]] = []
        while groups and keep_going() and not self.discouraged:
            yield Until(lambda: not self._spool.full)
            group = sorted(groups.popleft(), key=lambda entry: entry.uid)
            if is_huge := group[0].size > huge.HUGE_BYTES:  # and so alone in its group
                self._scan(empty, fetched)
                if not (yield from self.turns.take()):
                    continue
            try:
                imap.request_bodies(entry.uid for entry in group)
                self._scan(empty, fetched)
                fetched = self._receive(imap, folder, empty, group, check)
                if is_huge:
                    self._scan(empty, fetched)
            except CommandRefused as refusal:
                if half := len(group) // 2:
                    groups.extendleft([group[half:], group[:half]])
                else:
                    self.record_unread(empty, group, str(refusal))
            except ImapError as error:
                self.raise_disconnect(empty, group if keep_going() else [], error)
            finally:
                if is_huge:
                    self.turns.end()
        self._scan(empty, fetched)

    def _receive(
        self,
        imap: Imap,
        folder: Folder,
        empty: Batch,
        group: list[Entry],
        check: _DigestCheck | None,
    ) -> list[tuple[Location, bytes]]:
        bodies = imap.receive_bodies()
        self.downloaded += sum(map(len, bodies.values()))
        strict = check is not None or len(group) == 1
        defects = self._validator.find_defects(imap, group, bodies, strict=strict)
        for reason in sorted(set(defects.values())):
            self.record_unread(
                empty, [entry for entry in group if defects.get(entry.uid) == reason], reason
            )
        # A calendar has only placeholders, which do not show that the server is failing.
        if any(defects.get(entry.uid) != NOT_SENT for entry in group):
            self.failures_in_a_row = 0
        entries = [entry for entry in group if entry.uid not in defects]
        if check:
            digests = {entry.uid: sha256(bodies[entry.uid]).digest() for entry in entries}
            check.downloaded.update(digests)
            unchanged = {uid for uid in digests if digests[uid] == check.archived.get(uid)}
            self.put_batch(
                replace(empty, unchanged_bytes=sum(len(bodies[uid]) for uid in unchanged))
            )
            entries = [entry for entry in entries if entry.uid not in unchanged]
        return [(recognition.location_of(folder, entry), bodies[entry.uid]) for entry in entries]

    def _scan(self, empty: Batch, fetched: list[tuple[Location, bytes]]) -> None:
        """Queue what was fetched, emptying the list so that each message's bytes are freed."""
        if not fetched:
            return
        keys = [suspect_key(at) for at, _ in fetched]
        poison = POISON if self._suspects.is_poison(keys[0]) else None
        messages = []
        with self._suspects.handling(keys):
            fetched.reverse()
            while fetched:
                messages.append(self._incoming(*fetched.pop(), poison))
            settled = spans_of(message.location.uid or 0 for message in messages)
            self.put_batch(replace(empty, settled=settled, messages=tuple(messages), poison=poison))

    def _incoming(self, at: Location, raw: bytes, poison: str | None) -> Incoming:
        address = self._source.address
        return Incoming(opaque(raw, address, poison) if poison else scan(raw, address), at)


def _newest(entries: Sequence[Entry], allowance: float) -> list[Entry]:
    """Newest first, up to the one that spends the allowance: a large message must get its turn."""
    taken = []
    for entry in reversed(entries):
        if allowance <= 0:
            break
        taken.append(entry)
        allowance -= entry.size
    return taken

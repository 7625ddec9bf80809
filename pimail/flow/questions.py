"""What the reading code may ask for.

That code is written as generators: `answer = yield question`. The Reader turns each question into
a signal and resumes the generator with the reply, so the steps read in order and yet no slot waits.
"""

from collections import defaultdict
from collections.abc import Callable, Generator, Sequence
from functools import cached_property
from typing import Any, TypeVar

from msgspec import Struct

from pimail.net.endpoint import Login
from pimail.net.imap import Listed, Status
from pimail.store import folders, post_archive, reading, skipped_uids
from pimail.store.database import Connection
from pimail.store.folders import Folder
from pimail.store.post_archive import PendingFilter, PendingLocation
from pimail.store.reading import FolderReport, Unread
from pimail.store.refusals import Refusals, refusals_at_start
from pimail.uids import Spans, spans_of

T = TypeVar("T")


class Credentials(Struct, frozen=True):
    """Answered with a Login."""

    refused: Login | None = None


class KnownCodes(Struct, frozen=True):
    """Answered with the set of these header codes that the archive knows."""

    codes: frozenset[str]


class Until(Struct, frozen=True):
    """Answered once the condition holds."""

    condition: Callable[[], bool]


class Rest(Struct, frozen=True):
    """Answered after this time, or sooner: when the socket is readable or a check is asked for."""

    seconds: float
    socket: int | None = None


class Survey(Struct, frozen=True, dict=True):
    folders: list[Folder]
    unread: list[Unread]
    allowance: int | None

    @cached_property
    def failed_uids(self) -> dict[int, Spans]:
        """By folder id. Cached, since an Exchange calendar adds thousands."""
        uids = defaultdict(list)
        for failure in self.unread:
            uids[failure.folder].append(failure.uid)
        return {folder_id: spans_of(each) for folder_id, each in uids.items()}


class SourceFolders(Struct, frozen=True):
    """The mailbox's folders, after they are brought into step with this listing, if any."""

    listed: Sequence[Listed] | None = None
    restored: tuple[Folder, Status] | None = None  # a folder whose UIDs no longer mean the same

    def answer(self, db: Connection, mailbox: int) -> Survey:
        if self.restored:
            folders.renumber(db, *self.restored)
        if self.listed is None:
            known = folders.load_folders(db, mailbox)
        else:
            known = folders.reconcile(db, mailbox, self.listed)
        return Survey(known, reading.load_unread(db, mailbox), reading.allowance(db, mailbox))


class WhatWasAt(Struct, frozen=True):
    folder: Folder
    uid: int

    def answer(self, db: Connection, mailbox: int) -> reading.Landmark | None:
        return reading.landmark(db, self.folder.id, self.folder.epoch, self.uid)


class Sightings(Struct, frozen=True):
    folder: Folder
    codes: Sequence[str]

    def answer(self, db: Connection, mailbox: int) -> list[reading.Sighting]:
        return reading.sightings(db, self.folder.id, self.codes)


class GmailIdentities(Struct, frozen=True):
    folder: Folder
    gmail_ids: Sequence[int]

    def answer(self, db: Connection, mailbox: int) -> dict[int, reading.GmailLocation]:
        folder = self.folder
        return reading.load_gmail_locations(db, mailbox, folder.id, folder.epoch, self.gmail_ids)


class LoadSkippedUids(Struct, frozen=True):
    folder: Folder

    def answer(self, db: Connection, mailbox: int) -> skipped_uids.SkippedUids:
        return skipped_uids.load_skipped_uids(db, self.folder.id, self.folder.epoch)


class ListPendingLocations(Struct, frozen=True):
    selection: PendingFilter

    def answer(self, db: Connection, mailbox: int) -> tuple[list[PendingLocation], list[int]]:
        return post_archive.list_pending_locations(db, mailbox, self.selection)


class RecordMoveAttempt(Struct, frozen=True):
    folder: Folder
    uids: Sequence[int]
    min_copy_uid: int

    def answer(self, db: Connection, mailbox: int) -> None:
        folder = self.folder
        post_archive.record_move_attempt(db, folder.id, folder.epoch, self.uids, self.min_copy_uid)


class MarkActionDone(Struct, frozen=True):
    folder: Folder
    uids: Sequence[int]

    def answer(self, db: Connection, mailbox: int) -> None:
        post_archive.mark_done(db, self.folder.id, self.folder.epoch, self.uids)


class PastRefusals(Struct, frozen=True):
    def answer(self, db: Connection, mailbox: int) -> Refusals:
        return refusals_at_start(db, mailbox)


class Health(Struct, frozen=True):
    error: str | None = None
    folders: Sequence[FolderReport] = ()
    good: bool = False
    refusals: Refusals = Refusals()

    def answer(self, db: Connection, mailbox: int) -> None:
        reading.report(db, mailbox, self.error, self.folders, self.good, self.refusals)


Record = (
    SourceFolders
    | WhatWasAt
    | Sightings
    | GmailIdentities
    | LoadSkippedUids
    | ListPendingLocations
    | RecordMoveAttempt
    | MarkActionDone
    | PastRefusals
    | Health
)
Question = Credentials | KnownCodes | Until | Rest | Record
Steps = Generator[Question, Any, T]

"""One round of reading a mailbox: what to read first, and when to stop and look again.

New mail comes before any backlog, and messages that failed before come last. A round is short,
so that new mail in INBOX never waits long. It starts from what the archive has committed, so it
makes up for whatever an earlier round lost.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import pairwise
from time import monotonic

from pimail import logs
from pimail.flow.download import Downloader
from pimail.flow.folder_opening import FolderOpener
from pimail.flow.labels import LabelPolicy
from pimail.flow.questions import Health, LoadSkippedUids, SourceFolders, Steps, Survey
from pimail.flow.rechecking import RecheckSchedule, find_uids_to_reopen, get_folder_state
from pimail.flow.setbacks import FirstLoss, Retries, SuspiciousLoss
from pimail.flow.tidying import PostArchiveRun
from pimail.net.imap import CommandRefused, ImapError, Listed
from pimail.net.imap_writable import WritableImap
from pimail.store.folders import Folder
from pimail.store.lease import Source
from pimail.store.reading import FolderReport
from pimail.store.skipped_uids import SkippedUids
from pimail.uids import Spans, clip, spans_of, subtract

ROUND_SECONDS = 5
CHUNK = 2000  # UIDs that are described at once


class FolderNameChangedError(Exception):
    """The name that was opened no longer identifies the watched folder that was to be read."""


class Rounds:
    """The reading of one mailbox over one connection."""

    def __init__(
        self,
        imap: WritableImap,
        source: Source,
        downloader: Downloader,
        retries: Retries,
        stopping: Callable[[], bool],
    ) -> None:
        self._imap = imap
        self._source = source
        self._downloader = downloader
        self._retries = retries
        self._stopping = stopping
        self._survey = Survey([], [], None)
        self._opener = FolderOpener(imap, source, retries)
        self._bounds: dict[tuple[int, int, bool], list[int]] = {}
        self._errors: dict[int, str] = {}
        self._listed: list[Listed] = []
        self._policy = LabelPolicy([], [])
        self._rechecks = RecheckSchedule()
        self._is_recheck_pending = False
        self._deadline = math.inf

    def run(self, *, full: bool) -> Steps[bool]:
        """Read for a while, and return whether there is more. Only a full round lists folders."""
        yield self._downloader.committed()
        yield from self._refresh_folders(self._imap.folders() if full else None)
        if full:
            self._errors = self._retries.barred_folders()
        self._deadline = monotonic() + ROUND_SECONDS
        self._downloader.turns.missed = 0

        for folder in self._folders():
            if self._needs_a_look(folder, full) and (folder.role == "inbox" or self._in_time()):
                with self._trying(folder):
                    yield from self._read_new(folder)
        for folder in self._folders():
            if self._backlog(folder) and self._in_time():
                with self._trying(folder):
                    yield from self._read_backlog(folder)
        if self._downloader.discouraged:
            self._downloader.failures_in_a_row = 0
            raise ImapError(
                f"{self._imap.endpoint.address} fails to send one message after another."
            )
        yield from self._retry()
        yield from self._recheck_skipped_uids()
        self._retries.forgive_folders(but=self._errors)

        yield self._downloader.committed()
        self._survey = yield SourceFolders()
        self._errors |= self._downloader.rejections(self._survey.folders)
        unfinished = any(self._new(folder) or self._backlog(folder) for folder in self._folders())
        more = unfinished or not self._in_time() or self._downloader.turns.missed > 0
        error = None
        if self._source.after and not more:
            self._opener.require_reopen()
            more, error = yield from self._apply_post_archive_action()
        yield self._health(error)
        return more

    def watch(self) -> bool:
        """Open the folder that IDLE is to watch. False if it has news already."""
        if not (folder := next(iter(self._folders()), None)):
            return True
        if not self._opener.is_open(folder):
            before = self._opener.statuses.get(folder.name)
            with self._trying(folder):
                return self._opener.examine_folder(folder) == before
        return True

    def _refresh_folders(self, listed: list[Listed] | None) -> Steps[None]:
        """Load the stored folders, after reconciling them with `listed` unless it is None."""
        self._opener.update_statuses(listed)
        if listed is not None:
            self._listed = listed
            self._is_recheck_pending = True
        self._survey = yield SourceFolders(listed)
        self._policy = LabelPolicy(self._survey.folders, self._listed)

    def _apply_post_archive_action(self) -> Steps[tuple[bool, str | None]]:
        """Return whether another round is needed, and the error if there was one."""
        run = PostArchiveRun(
            self._imap,
            self._source,
            self._downloader,
            self._policy,
            self._opener.statuses,
            self._not_stopping,
        )
        has_more = yield from run.apply_action(self._survey.folders, self._survey.allowance)
        if run.reduced_folder_ids:
            # Under a folder limit, older messages replace the removed ones at an equal count.
            self._rechecks.forced_folder_ids |= run.reduced_folder_ids
            self._is_recheck_pending = has_more = True
        return has_more, run.error

    def _recheck_skipped_uids(self) -> Steps[None]:
        """Runs after a listing or a removal, so that an IDLE wake-up costs no extra command."""
        if not self._is_recheck_pending:
            return
        yield self._downloader.committed()
        for folder in self._folders():
            state = get_folder_state(folder, self._opener.statuses, self._policy)
            if not self._rechecks.is_due(folder, state):
                continue
            if not self._in_time():
                return
            skipped = yield LoadSkippedUids(folder)
            with self._trying(folder):
                if skipped.absent or skipped.excluded:
                    yield from self._reopen_uids(folder, skipped)
                self._rechecks.record_check(folder, state)
        self._is_recheck_pending = False

    def _reopen_uids(self, folder: Folder, skipped: SkippedUids) -> Steps[None]:
        if (yield from self._enter(folder)).epoch != folder.epoch:
            return
        if uids := find_uids_to_reopen(self._imap, folder, skipped, self._policy):
            self._downloader.reopen_uids(folder, uids)
            self._bounds.pop((folder.id, folder.epoch, True), None)

    def _folders(self) -> list[Folder]:
        """Those that can be read: the ones that are forwarded first, and INBOX first of all."""
        usable = (f for f in self._survey.folders if f.watched and not f.gone)
        return sorted((f for f in usable if f.id not in self._errors), key=lambda f: not f.mapped)

    def _needs_a_look(self, folder: Folder, full: bool) -> bool:
        status = self._opener.statuses.get(folder.name)
        if not full and (folder.mapped or folder.role == "inbox" or folder is self._folders()[0]):
            return True
        return (
            not status
            or status.uidnext < folder.uidnext
            or bool(self._new(folder))
            or self._retries.is_blamed(folder.id)
            or (bool(folder.settled) and not self._opener.is_checked(folder))
        )

    def _in_time(self) -> bool:
        return monotonic() < self._deadline and not self._stopping()

    def _gaps(self, folder: Folder) -> Spans:
        """The UIDs that were never tried."""
        status = self._opener.statuses.get(folder.name)
        failed = self._survey.failed_uids.get(folder.id, ())
        everything = clip(((1, status.uidnext if status else 1),), 1, 1 << 33)
        return subtract(subtract(everything, folder.settled), failed)

    def _new(self, folder: Folder) -> Spans:
        return clip(self._gaps(folder), folder.first_uidnext, 1 << 33)

    def _backlog(self, folder: Folder) -> Spans:
        if self._survey.allowance is not None and self._survey.allowance <= 0:
            return ()
        return clip(self._gaps(folder), 1, folder.first_uidnext)

    @contextmanager
    def _trying(self, folder: Folder) -> Iterator[None]:
        """A folder that the server refuses, or keeps dying on, is inconclusive. The rest go on."""
        try:
            yield
        except FolderNameChangedError:
            pass  # the next round reads it under its new name
        except CommandRefused as refusal:
            self._opener.require_reopen()
            self._errors[folder.id] = str(refusal)
            if folder.error != str(refusal):
                logs.warning("cannot read a folder", mailbox=self._source.address, reason=refusal)
        except ImapError as error:
            if isinstance(error, SuspiciousLoss) or error.retry_after is not None:
                raise
            loss = SuspiciousLoss if self._retries.is_blamed(folder.id) else FirstLoss
            self._retries.blame_folder(folder.id, str(error))
            raise loss(str(error), error.timed_out) from error

    def _enter(self, folder: Folder) -> Steps[Folder]:
        """Open a folder, and begin a new epoch if its UIDs no longer mean what they did."""
        status = self._opener.examine_folder(folder)
        if folder.uidvalidity not in (None, status.uidvalidity):
            folder = yield from self._resolve_uidvalidity_change(folder)
            status = self._opener.examine_folder(folder)
        if not (yield from self._opener.has_same_uids(folder, status)):
            logs.info("re-scanning", mailbox=self._source.address, folder=folder.name)
            yield self._downloader.committed()
            self._survey = yield SourceFolders(restored=(folder, status))
            folder = next(f for f in self._survey.folders if f.id == folder.id)
            if folder.uidvalidity != status.uidvalidity:
                raise ImapError(f"{folder.name} was renumbered while it was being opened.")
        self._opener.record_check(folder, status)
        return folder

    def _resolve_uidvalidity_change(self, folder: Folder) -> Steps[Folder]:
        """Only a listing distinguishes a renumbered folder from another one that took its name."""
        yield self._downloader.committed()
        self._opener.require_reopen()
        yield from self._refresh_folders(self._imap.folders())
        for current in self._folders():
            if (current.id, current.name) == (folder.id, folder.name):
                return current
        raise FolderNameChangedError(folder.name)

    def _read_new(self, folder: Folder) -> Steps[None]:
        folder = yield from self._enter(folder)
        for chunk in self._chunks(folder, self._new(folder), backlog=False):
            yield from self._downloader.read(
                self._imap, folder, chunk, self._policy, self._not_stopping
            )
            if not self._in_time():
                break

    def _read_backlog(self, folder: Folder) -> Steps[None]:
        """Newest first, within the provider's daily allowance."""
        yield self._downloader.committed()
        self._survey = yield SourceFolders()
        folder = yield from self._enter(next(f for f in self._survey.folders if f.id == folder.id))
        limit = self._downloader.downloaded + (self._survey.allowance or math.inf)
        first = self._downloader.downloaded

        def keep_going() -> bool:
            done = self._downloader.downloaded
            return done < limit and (self._in_time() or (done == first and self._not_stopping()))

        for chunk in reversed(self._chunks(folder, self._backlog(folder), backlog=True)):
            left = limit - self._downloader.downloaded
            yield from self._downloader.read(
                self._imap, folder, chunk, self._policy, keep_going, backlog=True, allowance=left
            )
            if not (keep_going() and self._in_time()):
                break

    def _not_stopping(self) -> bool:
        return not self._stopping()

    def _chunks(self, folder: Folder, gaps: Spans, *, backlog: bool) -> list[Spans]:
        """The gaps in parts of at most CHUNK messages, however sparse the UIDs are."""
        chunk_size = min(CHUNK, self._imap.message_limit or CHUNK)
        if sum(stop - start for start, stop in gaps) <= chunk_size:
            return [gaps] if gaps else []
        start, stop = gaps[0][0], gaps[-1][1]
        key = folder.id, folder.epoch, backlog
        if not backlog or key not in self._bounds:  # a backlog gains no messages: ask only once
            self._bounds[key] = list(self._imap.uids([range(start, stop)])[chunk_size::chunk_size])
        bounds = [start, *(uid for uid in self._bounds[key] if start < uid < stop), stop]
        return [chunk for low, high in pairwise(bounds) if (chunk := clip(gaps, low, high))]

    def _retry(self) -> Steps[None]:
        """One at a time, so that a message that fails takes no other with it."""
        yield self._downloader.committed()
        self._downloader.failures_in_a_row = 0
        for unread in self._survey.unread:
            if self._downloader.discouraged:
                self._retries.pause()
                break
            if not self._in_time():
                break
            folder = next((f for f in self._folders() if f.id == unread.folder), None)
            if folder and self._retries.take(unread):
                with self._trying(folder):
                    if (yield from self._enter(folder)).epoch != folder.epoch:
                        break
                    uid, missed = spans_of([unread.uid]), self._downloader.turns.missed
                    yield from self._downloader.read(
                        self._imap, folder, uid, self._policy, self._not_stopping
                    )
                    if self._downloader.turns.missed > missed:
                        self._retries.give_back(unread)
        self._downloader.failures_in_a_row = 0

    def _health(self, error: str | None) -> Health:
        reports, good = [], True
        for folder in (f for f in self._survey.folders if f.watched):
            status = self._opener.statuses.get(folder.name)
            limit_error = self._imap.describe_folder_limit(status) if status else None
            problem = self._errors.get(folder.id) or limit_error
            if folder.gone and (folder.mapped or folder.named):
                problem = f"The server has no folder {folder.name!r} any more."
            uids = 0 if folder.gone else sum(stop - start for start, stop in self._gaps(folder))
            good &= not problem
            if uids or folder.backlog or problem != folder.error:
                reports.append(
                    FolderReport(folder.id, problem, uids, status.messages if status else 0)
                )
        return Health(error, reports, good)

"""Applies a mailbox's --after action at the source: mark as read, move or delete.

The store offers only messages that are validated, have no forward pending, and rebuild with the
right hash. A UID is moved or deleted only if its bytes, downloaded in the same SELECT, have that
hash: a header, size and date do not identify a message on a server that reuses UIDs.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import chain
from time import monotonic

from msgspec.structs import replace

from pimail import logs
from pimail.flow.download import Downloader
from pimail.flow.labels import LabelPolicy
from pimail.flow.move_recovery import find_copied_digests
from pimail.flow.questions import ListPendingLocations, MarkActionDone, RecordMoveAttempt, Steps
from pimail.flow.recognition import still_there
from pimail.net.imap import CommandRefused, Entry, Status
from pimail.net.imap_writable import WritableImap
from pimail.ops.faults import AFTER_ARCHIVING
from pimail.store.folders import Folder
from pimail.store.lease import Source
from pimail.store.post_archive import PendingFilter, PendingLocation
from pimail.store.skipped_uids import SkippedUids
from pimail.uids import as_ranges, spans_of, subtract

TIME_LIMIT_SECONDS = 5


class PostArchiveRun:
    """One pass over the pending locations of a mailbox."""

    def __init__(
        self,
        imap: WritableImap,
        source: Source,
        downloader: Downloader,
        policy: LabelPolicy,
        statuses: Mapping[str, Status],
        keep_going: Callable[[], bool],
    ) -> None:
        self._imap = imap
        self._source = source
        self._downloader = downloader
        self._policy = policy
        self._statuses = statuses
        self._keep_going = keep_going
        self._removes_mail = source.after != "seen"
        self._selection = PendingFilter(source.after, source.after_folder)
        self.error: str | None = None
        self.reduced_folder_ids: set[int] = set()  # messages were removed from these

    def apply_action(self, folders: Sequence[Folder], allowance: int | None) -> Steps[bool]:
        """Run for about TIME_LIMIT_SECONDS, or `allowance` bytes. Return whether work remains."""
        folders_by_id = {folder.id: folder for folder in folders}
        skipped_folder_ids = self._selection.skipped_folder_ids
        if not self._imap.gmail:
            # Only Gmail tells which real folder a change in a virtual folder would affect.
            skipped_folder_ids += [each.id for each in folders if self._policy.is_virtual(each)]
        deadline, start_bytes = monotonic() + TIME_LIMIT_SECONDS, self._downloader.downloaded
        while self._keep_going():
            spent_bytes = self._downloader.downloaded - start_bytes
            if self._removes_mail and allowance is not None and spent_bytes >= allowance:
                break
            skipped_count = len(self._selection.skipped_message_ids)
            pending = yield from self._list_pending(self._selection)
            if not pending and len(self._selection.skipped_message_ids) == skipped_count:
                break
            if pending and monotonic() > deadline:
                return True
            groups = defaultdict(list)
            for location in pending:
                groups[location.folder_id, location.epoch].append(location)
            for (folder_id, epoch), locations in groups.items():
                folder, has_progressed = folders_by_id.get(folder_id), False
                try:
                    if folder and folder.epoch == epoch:
                        has_progressed = yield from self._process_folder(folder, locations)
                except CommandRefused as refusal:
                    self.error = f"{AFTER_ARCHIVING}{refusal}"
                if not has_progressed:
                    skipped_folder_ids.append(folder_id)
                yield self._downloader.committed()
                if rejections := self._downloader.rejections([folder] if folder else []):
                    self.error = f"{AFTER_ARCHIVING}{rejections[folder_id]}"
                    skipped_folder_ids.append(folder_id)
        return False

    def _list_pending(self, selection: PendingFilter) -> Steps[list[PendingLocation]]:
        pending, damaged_ids = yield ListPendingLocations(selection)
        if damaged_ids:
            self._selection.skipped_message_ids.extend(damaged_ids)
            self.error = f"{AFTER_ARCHIVING}Message {damaged_ids[0]} is damaged in the archive."
        return list(pending)

    def _process_folder(self, folder: Folder, locations: list[PendingLocation]) -> Steps[bool]:
        """Return False if the folder is to be left for a later pass."""
        imap = self._imap
        if self._removes_mail:
            imap.require_removal_support(is_move=self._source.after == "move")
        copied_digests = self._inspect_destination(folder, locations)
        if imap.select(folder.name).uidvalidity != folder.uidvalidity:
            return False
        requested = spans_of(location.uid for location in locations)
        present_uids = set(imap.uids(as_ranges(requested)))
        # If a folder limit is only hiding them, a recheck makes them pending again.
        absent = subtract(requested, spans_of(present_uids))
        self._downloader.record_skipped(folder, SkippedUids(absent))
        locations = self._filter_by_labels(folder, [x for x in locations if x.uid in present_uids])
        entries = imap.entries(as_ranges(spans_of(location.uid for location in locations)))
        copied_uids: set[int] = set()
        if self._removes_mail:
            digests = yield from self._verify_bytes(folder, locations, entries)
            uids = done_uids = list(digests)
            copied_uids = {uid for uid in uids if digests[uid] == copied_digests.get(uid)}
        else:
            landmarks = [location.landmark for location in locations]
            is_same = still_there(imap, self._source.address, landmarks, entries)
            uids, done_uids = [uid for uid in is_same if is_same[uid]], list(is_same)
        if uids:
            yield from self._change_messages(folder, uids, copied_uids)
        yield MarkActionDone(folder, [*done_uids, *chain.from_iterable(as_ranges(absent))])
        self._selection.skipped_message_ids.extend(
            location.message_id for location in locations if location.uid not in done_uids
        )
        return True

    def _inspect_destination(
        self, folder: Folder, locations: list[PendingLocation]
    ) -> dict[int, bytes]:
        """Return the SHA-256 of each UID that an earlier move has already copied."""
        destination = self._source.after_folder
        # Gmail's move sets a label, so it is idempotent, and an expunge could affect every label.
        if not destination or self._imap.gmail:
            return {}
        if self._policy.is_virtual_name(destination):
            raise CommandRefused(
                f"{destination!r} is a virtual folder, which only shows the mail of other folders. "
                "Choose another --after-folder."
            )
        count_download = partial(self._downloader.count_download, folder)
        return find_copied_digests(self._imap, destination, locations, count_download)

    def _filter_by_labels(
        self, folder: Folder, locations: list[PendingLocation]
    ) -> list[PendingLocation]:
        """A change in Gmail's All Mail affects the message under each of its labels."""
        if not self._policy.is_virtual(folder):
            return locations
        labels = self._imap.fetch_labels(as_ranges(spans_of(each.uid for each in locations)))
        allowed, excluded_uids = [], []
        for location in locations:
            names = labels.get(location.uid)
            if names is not None and self._policy.is_excluded(names):
                excluded_uids.append(location.uid)
            elif names is not None and self._policy.get_mapped_folder_ids(names).issubset(
                location.message_folder_ids
            ):
                allowed.append(location)
            else:  # it is forwarded only after it has been read in the mapped folder
                self._selection.skipped_message_ids.append(location.message_id)
        self._downloader.record_skipped(folder, SkippedUids(excluded=spans_of(excluded_uids)))
        return allowed

    def _verify_bytes(
        self, folder: Folder, locations: list[PendingLocation], entries: list[Entry]
    ) -> Steps[dict[int, bytes]]:
        """Download the messages, and return the SHA-256 of each UID that the archive rebuilds."""
        archived = _get_downloaded_digests(locations)
        digests = yield from self._downloader.download_again(
            self._imap, folder, entries, archived, self._keep_going
        )
        # The others have just been stored, perhaps as new messages that must be forwarded first.
        if stored_uids := [uid for uid in digests if digests[uid] != archived.get(uid)]:
            selection = replace(self._selection, folder_id=folder.id, uids=stored_uids)
            archived |= _get_downloaded_digests((yield from self._list_pending(selection)))
        return {uid: digest for uid, digest in digests.items() if digest == archived.get(uid)}

    def _change_messages(
        self, folder: Folder, uids: list[int], copied_uids: set[int]
    ) -> Steps[None]:
        source = self._source
        if source.after == "seen":
            self._imap.mark_seen(uids)
        elif source.after == "delete":
            self._imap.delete(uids)
        elif source.after_folder:
            if copied_uids:
                self._imap.delete(copied_uids)
            if uncopied_uids := [uid for uid in uids if uid not in copied_uids]:
                status = self._statuses.get(source.after_folder)
                yield RecordMoveAttempt(folder, uncopied_uids, status.uidnext if status else 1)
                self._imap.move(uncopied_uids, source.after_folder)
        if self._removes_mail:
            self.reduced_folder_ids.add(folder.id)
        where = {"mailbox": source.address, "folder": folder.name}
        logs.info("changed at the source", **where, action=source.after, messages=len(uids))


def _get_downloaded_digests(locations: Sequence[PendingLocation]) -> dict[int, bytes]:
    return {each.uid: each.sha256 for each in locations if each.is_downloaded}

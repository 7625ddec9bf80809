"""Finds skipped UIDs that must now be read: those that a folder limit hid, or a label excluded.

A folder is checked once for each connection, then when its counts suggest a change, and otherwise
every RECHECK_SECONDS. A quiet check sends no command.
"""

from collections.abc import Hashable, Mapping
from time import monotonic

from pimail.flow.labels import LabelPolicy
from pimail.net.imap import Imap, Status
from pimail.net.imap_wire import MAX_RANGES
from pimail.store.folders import Folder
from pimail.store.skipped_uids import SkippedUids
from pimail.uids import Spans, as_ranges, intersect, spans_of, subtract

RECHECK_SECONDS = 6 * 3600  # another client can slide a limited folder without changing its counts


class RecheckSchedule:
    """The state of each folder at its last check on this connection."""

    def __init__(self) -> None:
        self._last_checks: dict[int, tuple[Hashable, float]] = {}
        self.forced_folder_ids: set[int] = set()  # --after removed messages there

    def is_due(self, folder: Folder, state: Hashable) -> bool:
        last_state, checked_at = self._last_checks.get(folder.id, (None, 0))
        return (
            folder.id in self.forced_folder_ids
            or state != last_state
            or monotonic() > checked_at + RECHECK_SECONDS
        )

    def record_check(self, folder: Folder, state: Hashable) -> None:
        self._last_checks[folder.id] = state, monotonic()
        self.forced_folder_ids.discard(folder.id)


def get_folder_state(
    folder: Folder, statuses: Mapping[str, Status], policy: LabelPolicy
) -> Hashable:
    """A value that changes when a skipped UID may have to be read, and not when mail arrives."""
    status = statuses.get(folder.name)
    excluded_names = policy.excluded_names if policy.is_virtual(folder) else ()
    return (
        folder.epoch,
        status and status.uidnext - status.messages,
        tuple((name, statuses.get(name)) for name in excluded_names),
    )


def find_uids_to_reopen(
    imap: Imap, folder: Folder, skipped: SkippedUids, policy: LabelPolicy
) -> Spans:
    """The absent UIDs that the open folder now has, and the excluded ones that no longer are."""
    absent = skipped.absent
    # One command, however fragmented the set is.
    ranges = as_ranges(absent if len(absent) <= MAX_RANGES else ((absent[0][0], absent[-1][1]),))
    present = intersect(absent, spans_of(imap.uids(ranges)))
    labels = policy.fetch_labels(imap, folder, skipped.excluded) or {}
    still_excluded = spans_of(uid for uid in labels if policy.is_excluded(labels[uid]))
    return tuple(sorted(present + subtract(skipped.excluded, still_excluded)))

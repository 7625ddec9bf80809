"""Tracks one connection's open folder, and checks that a folder's UIDs were not reused."""

import math
from time import monotonic

from pimail.flow import recognition
from pimail.flow.questions import Steps
from pimail.flow.setbacks import FOLDER_LOSSES, Retries
from pimail.net.imap import CommandRefused, Imap, ImapError, Listed, Status
from pimail.store.folders import Folder
from pimail.store.lease import Source

REOPEN_SECONDS = 300  # a server may fail to report the changes in a folder that stays open


class FolderOpener:
    def __init__(self, imap: Imap, source: Source, retries: Retries) -> None:
        self._imap = imap
        self._source = source
        self._retries = retries
        self.statuses: dict[str, Status] = {}  # the latest from the server
        self._checked: dict[tuple[int, int], Status] = {}  # when last known not to be restored
        self._open: str | None = None
        self._opened_at = -math.inf

    def update_statuses(self, listed: list[Listed] | None) -> None:
        """Call at the start of each round. `listed` is None if the round has no listing."""
        if not self._may_stay_open(listed or []):
            self.require_reopen()
        if listed is not None:
            self.statuses = {entry.name: entry.status for entry in listed if entry.status}

    def is_open(self, folder: Folder) -> bool:
        return self._open == folder.name

    def require_reopen(self) -> None:
        """Make the next examine_folder() send EXAMINE."""
        self._open = None

    def examine_folder(self, folder: Folder) -> Status:
        if self._open != folder.name:
            self.statuses[folder.name] = self._imap.examine(folder.name)
            self._open, self._opened_at = folder.name, monotonic()
        return self.statuses[folder.name]

    def has_same_uids(self, folder: Folder, status: Status) -> Steps[bool]:
        """Whether the UIDs of the open folder still identify the messages of `folder.epoch`."""
        same = status.uidvalidity == folder.uidvalidity and status.uidnext >= folder.uidnext
        # Restoring a server ends its connections. But any folder except INBOX can also be deleted
        # and made again, and some servers then give it the same UIDVALIDITY.
        checked = self._checked.get((folder.id, folder.epoch))
        if same and (not checked or (checked != status and folder.role != "inbox")):
            same = yield from self._unchanged(folder)
        return same

    def record_check(self, folder: Folder, status: Status) -> None:
        self._checked[folder.id, folder.epoch] = status

    def is_checked(self, folder: Folder) -> bool:
        return (folder.id, folder.epoch) in self._checked

    def _may_stay_open(self, listed: list[Listed]) -> bool:
        """The listing shows the open folder just as it was, so a quiet check need not open it."""
        return monotonic() < self._opened_at + REOPEN_SECONDS and any(
            entry.name == self._open and entry.status == self.statuses[entry.name]
            for entry in listed
        )

    def _unchanged(self, folder: Folder) -> Steps[bool]:
        """False too if the server keeps failing on the last message, which alone can tell."""
        lost, key = self._retries.lost_checks, (folder.id, folder.epoch)
        while lost[key] < FOLDER_LOSSES - 1:
            try:
                reused = yield from recognition.uids_reused(
                    self._imap, self._source.address, folder
                )
            except ImapError as error:
                lost[key] += error.retry_after is None
                if error.retry_after is not None or not isinstance(error, CommandRefused):
                    raise
            else:
                del lost[key]
                return not reused
        del lost[key]
        recognition.probe(self._imap, folder)
        self._retries.forgive_folder(folder.id)
        return False

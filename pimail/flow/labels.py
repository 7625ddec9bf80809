"""Applies the choice of folders to Gmail's virtual folders, such as All Mail.

They also show the messages of excluded labels, and drafts. A message in a watched folder that is
not virtual is archived whatever its other labels are.
"""

from collections.abc import Iterable, Mapping, Sequence

from pimail.net.imap import CommandRefused, Imap, Listed
from pimail.store.folders import Folder, list_ancestors
from pimail.uids import Spans, as_ranges

_SYSTEM_LABEL_ROLES = {
    "\\inbox": "inbox",
    "\\sent": "sent",
    "\\draft": "drafts",
    "\\drafts": "drafts",
}


class LabelPolicy:
    def __init__(self, folders: Sequence[Folder], listed: Iterable[Listed]) -> None:
        self._virtual_names = {entry.name for entry in listed if entry.is_virtual}
        # Excluding Important or Starred avoids duplicates, and says nothing about their messages.
        labels = [folder for folder in folders if folder.name not in self._virtual_names]
        self._by_name = {folder.name: folder for folder in labels}
        self._by_role = {folder.role: folder for folder in labels if not folder.gone}
        self.excluded_names = [
            folder.name
            for folder in labels
            if not folder.gone
            and (folder.is_excluded or (folder.role == "drafts" and not folder.watched))
        ]

    def is_virtual(self, folder: Folder) -> bool:
        return self.is_virtual_name(folder.name)

    def is_virtual_name(self, name: str) -> bool:
        return name in self._virtual_names

    def is_excluded(self, labels: Iterable[str]) -> bool:
        return any(map(self._is_excluded_label, labels))

    def get_mapped_folder_ids(self, labels: Iterable[str]) -> set[int]:
        folders = map(self._get_folder, labels)
        return {folder.id for folder in folders if folder and folder.mapped}

    def fetch_labels(
        self, imap: Imap, folder: Folder, uids: Spans
    ) -> Mapping[int, list[str]] | None:
        """The labels of these UIDs of the open folder, or None where labels do not apply."""
        if not (uids and imap.gmail and self.is_virtual(folder)):
            return None
        try:
            return imap.fetch_labels(as_ranges(uids))
        except CommandRefused:
            if self.excluded_names:
                raise
            return None

    def _get_folder(self, label: str) -> Folder | None:
        if role := _SYSTEM_LABEL_ROLES.get(label.lower()):
            return self._by_role.get(role)
        # A label that is newer than the listing inherits from its parent, as its folder will.
        names = (name for name in (label, *list_ancestors(label, "/")) if name in self._by_name)
        return self._by_name.get(next(names, ""))

    def _is_excluded_label(self, label: str) -> bool:
        folder = self._get_folder(label)
        if _SYSTEM_LABEL_ROLES.get(label.lower()) == "drafts":
            return not (folder and folder.watched)  # Gmail can hide the folder from IMAP
        if folder is None or folder.watched:
            return False
        ancestors = (self._by_name.get(name) for name in list_ancestors(folder.name, "/"))
        return folder.is_excluded or any(each and each.is_excluded for each in ancestors)

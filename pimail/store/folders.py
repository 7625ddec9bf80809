"""A mailbox's folders, kept in step with what its server lists."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Literal

from msgspec import Struct

from pimail import logs
from pimail.store.database import Connection, scalar
from pimail.store.folder_renames import inherit_mappings, rename_folders
from pimail.store.queries import Queries
from pimail.store.rename_detection import detect_renames
from pimail.uids import Spans

if TYPE_CHECKING:
    from pimail.net.imap import Listed, Status

sql = Queries("folders")

UNWATCHED_ROLES = ("drafts", "junk")

Choice = Literal["included", "excluded"]


class Folder(Struct, frozen=True):
    id: int
    name: str
    role: str | None
    watched: bool
    mapped: bool
    named: bool  # the user asked for this very folder
    gone: bool
    epoch: int
    uidvalidity: int | None
    first_uidnext: int
    backlog: int
    error: str | None
    choice: Choice | None
    is_shared: bool | None  # None until the server has listed it
    is_excluded: bool  # unwatched, and not merely omitted from --folder
    settled: Spans

    @property
    def uidnext(self) -> int:
        """The least that the server's UIDNEXT can be, unless the server was restored."""
        return max(self.first_uidnext, self.settled[-1][1] if self.settled else 1)

    @property
    def is_excluded_by_user(self) -> bool:
        """Excluded by name or with its parent, as opposed to by its role or namespace."""
        if self.choice:
            return self.choice == "excluded"
        return self.is_excluded and self.role not in UNWATCHED_ROLES and not self.is_shared


def load_folders(db: Connection, mailbox: int) -> list[Folder]:
    """The folders that the server has, or had, INBOX first."""
    return [
        Folder(*row[:-1], tuple((span.lower, span.upper) for span in row[-1]))  # type: ignore[call-arg]
        for row in db.execute(sql.folders, [mailbox]).fetchall()
    ]


def imported_folder(db: Connection, mailbox: int, name: str) -> int:
    folder: int = scalar(db, sql.imported, [mailbox, name])
    return folder


def save_choices(
    db: Connection, mailbox_id: int, choices: Mapping[str, Choice], *, replace_all: bool
) -> None:
    """Record the folder names that the user included or excluded."""
    if replace_all:
        db.execute(sql.clear_choices, [mailbox_id])
    db.execute(sql.save_choices, [mailbox_id, list(choices), list(choices.values())])


def list_ancestors(name: str, delimiter: str | None) -> list[str]:
    """The nearest first. INBOX is omitted, because some servers keep every folder below it."""
    ancestors = []
    while delimiter and (name := name.rpartition(delimiter)[0]) not in ("", "INBOX"):
        ancestors.append(name)
    return ancestors


def renumber(db: Connection, folder: Folder, status: Status) -> None:
    """Begin a new epoch, in which every UID is unread again. Only the first to ask does."""
    db.execute(sql.renumber, [status.uidvalidity, status.uidnext, folder.id, folder.epoch])


def reconcile(db: Connection, mailbox: int, listed: Sequence[Listed]) -> list[Folder]:
    """Follow new, renamed, renumbered and deleted folders, and return them all."""
    with db.transaction():
        all_folders = scalar(db, sql.lock, [mailbox])
        stored = {folder.name: folder for folder in load_folders(db, mailbox)}
        previous = {folder.id: folder for folder in stored.values() if folder.epoch}
        if _apply_renames(db, mailbox, stored, listed):
            stored = {folder.name: folder for folder in load_folders(db, mailbox)}
        watched = {name: f.watched or f.choice == "included" for name, f in stored.items()}
        present = set()
        for entry in sorted(listed, key=lambda entry: entry.name):  # parents first
            ancestors = list_ancestors(entry.name, entry.delimiter)
            is_watched_by_default = (
                all_folders
                and not entry.is_shared
                and entry.role not in UNWATCHED_ROLES
                and next((watched[name] for name in ancestors if name in watched), True)
            )
            if folder := stored.get(entry.name):
                present.add(folder.id)
                _update(db, folder, entry)
                is_renamed = previous.get(folder.id, folder).name != entry.name
                watched[entry.name] = _update_watched(
                    db, folder, entry, is_watched_by_default, is_renamed
                )
                continue
            watched[entry.name] = is_watched_by_default
            if stored and all_folders and (entry.is_shared or entry.role in UNWATCHED_ROLES):
                reason = entry.role or "shared"
                logs.info("a new folder is not archived", folder=entry.name, reason=reason)
            status = entry.status
            numbering = (1, status.uidvalidity, status.uidnext) if status else (0, None, 1)
            description = entry.name, entry.role, entry.is_shared, is_watched_by_default
            db.execute(sql.add, [mailbox, *description, *numbering])
        for folder in stored.values():
            if folder.id not in present and not folder.gone:
                db.execute(sql.mark_gone, [folder.id])
        inherit_mappings(db, mailbox, previous.keys())
        return load_folders(db, mailbox)


def _update(db: Connection, folder: Folder, entry: Listed) -> None:
    description = entry.name, entry.role, entry.is_shared
    if folder.gone or (folder.name, folder.role, folder.is_shared) != description:
        db.execute(sql.describe, [*description, folder.id])
    if entry.status and entry.status.uidvalidity != folder.uidvalidity:
        renumber(db, folder, entry.status)


def _update_watched(
    db: Connection, folder: Folder, entry: Listed, is_watched_by_default: bool, is_renamed: bool
) -> bool:
    """Apply a change of namespace or role to a folder that the user never named."""
    if folder.gone and folder.choice == "included" and not folder.watched:
        db.execute(sql.set_watched, [True, folder.id])  # a name that rename_folders() reserved
        return True
    if folder.choice or folder.mapped:
        return folder.watched
    if folder.watched and entry.is_shared:
        logs.warning("a shared folder is archived only with --include", folder=entry.name)
        db.execute(sql.set_watched, [False, folder.id])
        return False
    was_renamed_from_role = folder.role in UNWATCHED_ROLES and is_renamed
    if not folder.watched and is_watched_by_default and (was_renamed_from_role or folder.is_shared):
        db.execute(sql.set_watched, [True, folder.id])
        return True
    return folder.watched


def _apply_renames(
    db: Connection, mailbox_id: int, stored: Mapping[str, Folder], listed: Sequence[Listed]
) -> bool:
    """Rename the stored folders as the server did. Return whether any row may have changed."""
    renames = detect_renames(stored, listed)
    if renames.certain:
        rename_folders(db, mailbox_id, stored, renames.certain, {entry.name for entry in listed})
    excluded_names = _list_renamed_excluded_parents(stored, renames.certain, listed)
    for name, candidates in renames.ambiguous.items():
        if name not in stored and any(folder.is_excluded_by_user for folder in candidates):
            logs.warning("a new folder may be an excluded one, and is not archived", folder=name)
            excluded_names.add(name)
        elif any(folder.mapped for folder in candidates):
            logs.warning("a folder may be a renamed mapped one, and is not forwarded", folder=name)
    if excluded_names:
        save_choices(db, mailbox_id, dict.fromkeys(excluded_names, "excluded"), replace_all=False)
    return bool(renames.certain or excluded_names)


def _list_renamed_excluded_parents(
    stored: Mapping[str, Folder], renamed: Mapping[str, Folder], listed: Sequence[Listed]
) -> set[str]:
    """An unselectable parent has no UIDVALIDITY, so its rename is inferred from its subfolders."""
    entries = [entry for entry in listed if entry.name in renamed]
    if not entries:
        return set()
    existing_names = {entry.name for entry in listed}
    for delimiter in {entry.delimiter for entry in entries}:
        existing_names.update(*(list_ancestors(name, delimiter) for name in stored))
    parent_names = set()
    for entry in entries:
        old_name = renamed[entry.name].name
        for ancestor in list_ancestors(entry.name, entry.delimiter):
            suffix = entry.name.removeprefix(ancestor)
            parent = (
                stored.get(old_name.removesuffix(suffix)) if old_name.endswith(suffix) else None
            )
            if parent and parent.is_excluded_by_user and ancestor not in existing_names:
                parent_names.add(ancestor)
    return parent_names

"""Applies renames. A setting follows its folder, and also stays with the old name."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from itertools import count
from typing import TYPE_CHECKING

from pimail import logs
from pimail.store.database import Connection
from pimail.store.queries import Queries

if TYPE_CHECKING:
    from pimail.store.folders import Folder

sql = Queries("folder_renames")


def rename_folders(
    db: Connection,
    mailbox_id: int,
    stored: Mapping[str, Folder],
    renamed: Mapping[str, Folder],
    listed_names: Collection[str],
) -> None:
    """`stored` is keyed by the old names, and `renamed` by the new ones."""
    renamed_ids = {folder.id for folder in renamed.values()}
    replaced = [stored[n] for n in renamed if n in stored and stored[n].id not in renamed_ids]
    db.execute(sql.record_mapped_names, [[*renamed_ids, *(folder.id for folder in replaced)]])
    for folder in replaced:
        if not db.execute(sql.delete_unused, [folder.id]).rowcount:
            names = (f"{folder.name} (deleted {number})" for number in count(1))
            unused_name = next(n for n in names if n not in stored and n not in listed_names)
            db.execute(sql.mark_replaced, [unused_name, folder.id])
    db.execute(sql.set_temporary_names, [list(renamed_ids)])
    for name, folder in renamed.items():
        logs.info("a folder was renamed", folder=folder.name, new_name=name)
        db.execute(sql.set_name, [name, folder.id])
        if folder.name not in renamed and (folder.choice or folder.is_excluded_by_user):
            db.execute(sql.reserve_name, [mailbox_id, folder.name, folder.choice])
        if name in stored:
            _inherit_choice(db, folder, stored[name])


def _inherit_choice(db: Connection, folder: Folder, previous: Folder) -> None:
    """`folder` took the name of `previous`. Its own choice or mapping has precedence."""
    if folder.choice or folder.mapped or folder.is_excluded_by_user:
        return
    if previous.is_excluded_by_user:
        logs.warning("a folder took an excluded name, and is not archived", folder=previous.name)
        db.execute(sql.set_choice, ["excluded", False, folder.id])
    elif previous.choice:
        db.execute(sql.set_choice, ["included", True, folder.id])


def inherit_mappings(db: Connection, mailbox_id: int, known_ids: Collection[int]) -> None:
    """Add each folder that has a mapped folder's former name to that mapping.

    `known_ids` are the folders that existed before this listing, whose mail is not forwarded.
    """
    rows = db.execute(sql.list_reused_names, [list(known_ids), mailbox_id]).fetchall()
    for mapping_id, source_id, folder_id, name, is_excluded in rows:
        parameters = {"mapping": mapping_id, "source": source_id, "folder": folder_id, "name": name}
        db.execute(sql.delete_mapped_name, parameters)
        if is_excluded:
            logs.warning("an excluded folder took a mapped name, and is not forwarded", folder=name)
            continue
        query = sql.map_known_folder if folder_id in known_ids else sql.map_new_folder
        db.execute(query, parameters)
        db.execute(sql.watch_folder, parameters)

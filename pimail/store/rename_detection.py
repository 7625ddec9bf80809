"""Matches stored folders with listed ones by UIDVALIDITY, which a rename preserves."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from msgspec import Struct

if TYPE_CHECKING:
    from pimail.net.imap import Listed
    from pimail.store.folders import Folder


class Renames(Struct, frozen=True):
    """Both fields are keyed by the listed name."""

    certain: dict[str, Folder]
    ambiguous: dict[str, list[Folder]]  # the stored folders that it may be


def detect_renames(stored: Mapping[str, Folder], listed: Sequence[Listed]) -> Renames:
    """Find the renamed folders, whether or not their old names are in use again."""
    entries_by_uidvalidity: dict[int | None, list[Listed]] = defaultdict(list)
    for entry in listed:
        if entry.status:
            entries_by_uidvalidity[entry.status.uidvalidity].append(entry)
    folders_by_uidvalidity: dict[int | None, list[Folder]] = defaultdict(list)
    for folder in stored.values():
        if not folder.gone and folder.uidvalidity in entries_by_uidvalidity:
            folders_by_uidvalidity[folder.uidvalidity].append(folder)

    # On another server, equal values are a coincidence. Then a name that is both stored and listed
    # is taken to be the same folder.
    fixed_names = set()
    if _may_be_another_server(stored, entries_by_uidvalidity):
        fixed_names = {entry.name for entry in listed if entry.name in stored}

    renames = Renames({}, {})
    for uidvalidity, folders in folders_by_uidvalidity.items():
        entries = entries_by_uidvalidity[uidvalidity]
        unchanged_names = {entry.name for entry in entries} & {folder.name for folder in folders}
        sources = [folder for folder in folders if folder.name not in unchanged_names]
        targets = [entry for entry in entries if entry.name not in unchanged_names]
        is_unique = len(folders) == len(entries) == 1
        pairs = (
            zip(sources, targets, strict=False) if is_unique else _pair_by_leaf(sources, targets)
        )
        matches = {
            entry.name: folder
            for folder, entry in pairs
            if _is_compatible(folder, entry) and fixed_names.isdisjoint((folder.name, entry.name))
        }
        renames.certain.update(matches)
        matched_ids = {folder.id for folder in matches.values()}
        if unmatched := [folder for folder in sources if folder.id not in matched_ids]:
            renames.ambiguous.update({e.name: unmatched for e in targets if e.name not in matches})
    return renames


def _may_be_another_server(
    stored: Mapping[str, Folder], entries_by_uidvalidity: Mapping[int | None, list[Listed]]
) -> bool:
    """Whether INBOX has neither kept its UIDVALIDITY nor passed it to a name that was unused."""
    inbox = stored.get("INBOX")
    if not inbox or not inbox.uidvalidity:
        return False
    names = [entry.name for entry in entries_by_uidvalidity.get(inbox.uidvalidity, [])]
    return not any(name == "INBOX" or name not in stored or stored[name].gone for name in names)


def _pair_by_leaf(
    sources: Sequence[Folder], targets: Sequence[Listed]
) -> Iterator[tuple[Folder, Listed]]:
    """Folders can share a UIDVALIDITY. A subfolder keeps its last name component."""
    delimiter = next((entry.delimiter for entry in targets if entry.delimiter), None)
    if delimiter is None:
        return
    by_leaf: dict[str, tuple[list[Folder], list[Listed]]] = defaultdict(lambda: ([], []))
    for folder in sources:
        by_leaf[folder.name.rpartition(delimiter)[2]][0].append(folder)
    for entry in targets:
        by_leaf[entry.name.rpartition(delimiter)[2]][1].append(entry)
    for folders, entries in by_leaf.values():
        if len(folders) == len(entries) == 1:
            yield folders[0], entries[0]


def _is_compatible(folder: Folder, entry: Listed) -> bool:
    return (
        entry.status is not None
        and entry.status.uidnext >= folder.uidnext
        and entry.is_shared == bool(folder.is_shared)
    )

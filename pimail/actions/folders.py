"""Folders as users name them, and the choice of those that are archived."""

import unicodedata
from collections.abc import Sequence
from difflib import get_close_matches

from msgspec import Struct

from pimail.errors import UsageError
from pimail.net.imap import Listed
from pimail.store.database import Connection
from pimail.store.folders import UNWATCHED_ROLES, Choice, Folder, reconcile, save_choices
from pimail.store.mailboxes import watch_only

MAX_NAMED = 40


class FolderChoice(Struct, frozen=True):
    """Applied in this order, to the folders that are watched already."""

    all_folders: bool = False
    only: Sequence[str] = ()
    exclude: Sequence[str] = ()  # with the folders below them
    include: Sequence[str] = ()


def find_folder(typed: str, names: Sequence[str]) -> str:
    """The one name that the user means, whatever its case, accents' form or delimiter."""
    if typed in names:
        return typed
    for simplify in (_folded, _with_slashes, _outside_inbox):
        matches = [name for name in names if simplify(name) == simplify(typed)]
        if len(matches) == 1:
            return matches[0]
        if matches:
            raise UsageError(f"{typed!r} could be {' or '.join(map(repr, matches))}. Type one.")
    if len(names) <= MAX_NAMED:
        raise UsageError(f"There is no folder {typed!r}. The folders are: {', '.join(names)}")
    nearest = get_close_matches(typed, names, n=10, cutoff=0)
    raise UsageError(
        f"There is no folder {typed!r}. Of the {len(names)} folders, the nearest are: "
        + ", ".join(nearest)
    )


def choose_folders(
    db: Connection, mailbox: int, listed: Sequence[Listed], choice: FolderChoice
) -> None:
    """Bring the folders in step with the server's list, and watch those that the user chose."""
    folders = reconcile(db, mailbox, listed)
    names = [entry.name for entry in listed]
    watched = {folder.name for folder in folders if folder.watched}
    choices: dict[str, Choice] = {}
    if choice.all_folders:
        # A vanished folder is watched again if it comes back.
        watched = usual_folders(listed) | {
            folder.name
            for folder in folders
            if folder.gone and not folder.is_shared and folder.role not in UNWATCHED_ROLES
        }
        watched |= {folder.name for folder in folders if folder.is_shared and folder.mapped}
    if choice.only:
        watched = {find_folder(typed, names) for typed in choice.only}
        choices = dict.fromkeys(watched, "included")
    for typed in choice.exclude:
        subtree = _subtree(find_folder(typed, _with_parents(listed)), listed)
        watched -= subtree
        choices |= dict.fromkeys(subtree, "excluded")
    for typed in choice.include:
        watched.add(name := find_folder(typed, names))
        choices[name] = "included"
    _check(folders, watched)
    # A mapped folder that has vanished stays watched, in case it comes back.
    kept = [each for each in folders if each.name in watched or each.mapped]
    watch_only(db, mailbox, [folder.id for folder in kept])
    save_choices(db, mailbox, choices, replace_all=choice.all_folders or bool(choice.only))


def usual_folders(listed: Sequence[Listed]) -> set[str]:
    """Those that are archived unless the user says otherwise."""
    unwanted = [_subtree(each.name, listed) for each in listed if each.role in UNWATCHED_ROLES]
    return {entry.name for entry in listed if not entry.is_shared}.difference(*unwanted)


def _check(folders: Sequence[Folder], watched: set[str]) -> None:
    present = [folder for folder in folders if not folder.gone]
    for folder in present:
        if folder.mapped and folder.name not in watched:
            raise UsageError(
                f"A mapping forwards from {folder.name}, so that folder must stay archived. "
                "Change the mapping first: pimail mapping edit"
            )
    if not any(folder.name in watched for folder in present):
        raise UsageError("That would leave no folder to archive.")


def _subtree(name: str, listed: Sequence[Listed]) -> set[str]:
    if name == "INBOX":  # some servers keep every folder below it
        return {name}
    below = (each for each in listed if each.delimiter)
    return {name} | {each.name for each in below if each.name.startswith(f"{name}{each.delimiter}")}


def _with_parents(listed: Sequence[Listed]) -> list[str]:
    """Also the names, such as [Gmail], that hold folders and no mail."""
    names = {}
    for entry in listed:
        name = entry.name
        while name and name not in names:
            names[name] = True
            name = name.rpartition(entry.delimiter)[0] if entry.delimiter else ""
    return list(names)


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold().replace("’", "'").strip().strip("/")


def _with_slashes(name: str) -> str:
    return _folded(name).replace(".", "/").replace("\\", "/")


def _outside_inbox(name: str) -> str:
    return _with_slashes(name).removeprefix("inbox/")

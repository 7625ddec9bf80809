"""Recomputes header codes and content digests from the archived bytes, with no server.

It merges and deletes nothing: messages that the recipe cannot tell apart stay, as twins.
Purged messages have no bytes left, so they keep the codes and the recipe that they had.
"""

from collections.abc import Callable, Sequence

from msgspec import Struct

from pimail.errors import UsageError
from pimail.mail.identity import RECIPE, get_exact_digest, twin_code
from pimail.mail.scan import opaque, scan
from pimail.store import rekey as store
from pimail.store.database import Connection
from pimail.store.inventory import PAGE, Damage, Item, rebuilt
from pimail.store.rekey import NewKey, StoredKey


class Rekeyed(Struct, frozen=True):
    checked: int
    changed: int
    purged: int  # left with another recipe
    damaged: list[Damage]


def rekey(db: Connection, ids: Sequence[int], apply: bool, done: Callable[[int], None]) -> Rekeyed:
    if apply and store.daemon_runs(db):
        raise UsageError(
            "A daemon is running, and may be writing codes by another recipe. "
            "Stop it, then run this again."
        )
    changes, damaged, checked = [], [], 0
    for start in range(0, len(ids), PAGE):
        page = ids[start : start + PAGE]
        stored = store.stored_keys(db, page)
        for item, raw in rebuilt(db, page):
            if isinstance(raw, Damage):
                damaged.append(raw)
            elif key := _new_key(item, raw, stored[item.id]):
                changes.append(key)
            done(checked := checked + 1)
    if apply and changes:
        store.save_keys(db, changes)
    return Rekeyed(checked, len(changes), store.purged_with_other_recipe(db), damaged)


def _new_key(item: Item, raw: bytes, old: StoredKey) -> NewKey | None:
    """None when the stored one is right."""
    # What could not be split when it was read is not tried again: that may have killed a process.
    new = opaque(raw, item.mailbox, old.problem) if old.problem else scan(raw, item.mailbox)
    content = old.content if old.content == get_exact_digest(new) else new.content
    hdrcrcs = (
        new.code,
        twin_code(new.code, content, item.arrived if new.anonymous else None),
        twin_code(new.code, b"%b %d" % (content, item.id), None),
    )
    same = (old.code, old.content, old.recipe) == (new.code, content, RECIPE)
    return None if same and old.hdrcrc in hdrcrcs else NewKey(item.id, new.code, content, hdrcrcs)

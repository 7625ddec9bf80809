"""Links archived messages to the originals whose forwards they are, or return.

A claim is verified against the outbox row that pimail sent, which is rebuilt only when its key is
claimed. A verified forward in the mailbox that sent it gets c_copy_of, and is listed nowhere. Any
other verified message stays listed, and is only erased with its original.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import psycopg

from pimail.mail.compose import join
from pimail.mail.forward_digests import digest_forward
from pimail.mail.message import ForwardClaim
from pimail.mail.packing import unpack
from pimail.mail.scan import scan
from pimail.mail.verdict import from_splices
from pimail.store.database import Connection, columns, scalar
from pimail.store.messages import NoSuchMessage, load_packed_variants, load_raw
from pimail.store.queries import Queries

sql = Queries("forward_copies")


def link_copies(
    db: Connection, mailbox_id: int, claims_by_id: Mapping[int, Sequence[ForwardClaim]]
) -> bool:
    """Verify the claims of messages in mailbox_id. Return whether any is now due for erasure."""
    claims = [(message_id, claim) for message_id, own in claims_by_id.items() for claim in own]
    if not claims:
        return False
    forwards = defaultdict(list)
    keys = sorted({claim.key for _, claim in claims})
    for forward_id, key, *origin in db.execute(sql.lock_forwards_by_key, [keys]).fetchall():
        forwards[key].append((_digest_outbox_row(db, forward_id), *origin))

    links, copy_of = set(), dict.fromkeys(claims_by_id)
    for message_id, claim in claims:
        for digests, original_id, sending_mailbox_id in forwards[claim.key]:
            if claim.digest in digests and original_id != message_id:
                links.add((message_id, original_id))
                if sending_mailbox_id == mailbox_id and not claim.is_bounce:
                    copy_of[message_id] = original_id
    if links:
        db.execute(sql.insert_links, columns(links))
    db.execute(sql.set_copy_of, columns(copy_of.items()))
    claimed_digests = columns((message_id, claim.digest) for message_id, claim in claims)
    return db.execute(sql.enqueue_erasures, claimed_digests).rowcount > 0


def record_erased_forwards(db: Connection, message_ids: Sequence[int], reference: str) -> None:
    """Keep the digests of these messages' forwards, to recognise the copies that are read later.

    Unsent forwards count too: one may be in flight.
    """
    forward_ids = scalar(db, sql.list_forward_ids, [list(message_ids)])
    if digests := [digest for each in forward_ids for digest in _digest_outbox_row(db, each)]:
        db.execute(sql.insert_erased_forward, [digests, reference])


def backfill_forward_copies(db: Connection) -> None:
    """Before schema 11, c_copy_of was set on the loop header alone, and no link was recorded."""
    for message_id, mailbox_id in db.execute(sql.list_backfill_candidates).fetchall():
        if claims := _read_stored_claims(db, message_id):
            link_copies(db, mailbox_id, {message_id: claims})
        else:
            db.execute(sql.set_copy_of, [[message_id], [None]])


def _read_stored_claims(db: Connection, message_id: int) -> tuple[ForwardClaim, ...]:
    try:
        return scan(load_raw(db, message_id), mailbox="").forward_claims
    except (KeyError, NoSuchMessage):  # a missing blob or skeleton must not block the upgrade
        return ()


def _digest_outbox_row(db: Connection, forward_id: int) -> set[bytes]:
    """Empty if the row is gone, or if a version before schema 11 dropped its ciphertext."""
    row = db.execute(sql.get_forward, [forward_id], binary=True).fetchone()
    if row is None:
        return set()
    key, original_id, variant, raw, splices, ciphertext_sha256 = row
    try:
        if splices:
            (packed,) = load_packed_variants(db, [(original_id, variant)]).values()
            raw = join(from_splices(raw, splices), unpack(packed))
        return digest_forward(key, raw, ciphertext_sha256)
    except psycopg.Error:
        raise
    except Exception:  # a damaged or unparsable original must block neither archiving nor erasure
        return set()

"""The Redactor's inbox: the jobs that are due, with all that their verdicts depend on."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from datetime import timedelta

from msgspec.structs import replace

from pimail.mail.exchanges import needs_history
from pimail.mail.reasons import ReasonCode
from pimail.mail.routing import Delivery, Job, Jobs, Keyholder, Mapping, Routing
from pimail.store.database import Connection
from pimail.store.exchanges import list_recent_forwards, load_summaries
from pimail.store.originals import load_originals
from pimail.store.queries import Queries
from pimail.text import storable

sql = Queries("jobs")

BATCH_JOBS = 500
BATCH_BYTES = 8_000_000
UNMATCHED_BOUNCE_WINDOW = timedelta(days=30)  # a bounce can take five days, so a loop can be slow

MappedVariants = dict[int, dict[int, int]]  # variant numbers, by message and by mapping


def due_jobs(db: Connection, mailboxes: Collection[int]) -> Jobs | None:
    with db.transaction():
        db.execute(sql.snapshot)
        limits = {"mailboxes": list(mailboxes), "jobs": BATCH_JOBS, "bytes": BATCH_BYTES}
        rows = db.execute(sql.due, limits, binary=True).fetchall()
        if not rows:
            return None
        waiting = defaultdict(list)
        for id, *delivery in db.execute(sql.waiting, [[row[0] for row in rows]]):
            waiting[id].append(Delivery(*delivery))
        jobs, digests, variant_ids, copy_ids = [], {}, [], []
        for *facts, mapping_ids, arrivals, folders, sha256, has_variants, is_copy in rows:
            id, covered = facts[0], dict(zip(mapping_ids or (), arrivals or (), strict=True))
            jobs.append(Job(*facts, covered, tuple(folders), tuple(waiting[id])))  # type: ignore[call-arg]
            digests[id, 0] = sha256
            variant_ids += [id] if has_variants else []
            copy_ids += [id] if is_copy else []
        jobs = _mark_superseded_holds(db, jobs)
        routing = _routing(db, jobs)
        passed = (
            dict(db.execute(sql.list_passed_mailboxes, [copy_ids]).fetchall()) if copy_ids else {}
        )
        variants: MappedVariants = defaultdict(dict)
        if variant_ids:
            for id, mapping, number, sha256 in db.execute(sql.list_mapped_variants, [variant_ids]):
                variants[id][mapping] = number
                digests.setdefault((id, number), sha256)
        groups = [_split_by_variant(job, variants.get(job.id)) for job in jobs]
        keys = [
            (job.id, job.variant)
            for group in groups
            for job in group
            if _needs_bytes(job, routing[job.mailbox])
        ]
        originals = load_originals(db, {key: digests[key] for key in keys}, keep=True)
        responses = {
            job.id: job.mailbox
            for group in groups
            for job in group
            if job.covered
            and needs_history(job, routing[job.mailbox], originals.get((job.id, job.variant), b""))
        }
        summaries = load_summaries(db, responses) if responses else {}
        for mailbox in set(responses.values()):
            recent_forwards = list_recent_forwards(db, mailbox)
            routing[mailbox] = replace(routing[mailbox], recent_forwards=recent_forwards)

        def attach_bytes(job: Job) -> Job:
            if (raw := originals.get((job.id, job.variant))) is None:
                return job
            mailboxes = tuple(passed.get(job.id, ()))
            return replace(job, raw=raw, summary=summaries.get(job.id), passed_mailboxes=mailboxes)

        for index, group in enumerate(groups):
            first, *others = map(attach_bytes, group)
            jobs[index] = replace(first, variant_jobs=tuple(others)) if others else first
        return Jobs(jobs, routing)


def _mark_superseded_holds(db: Connection, jobs: list[Job]) -> list[Job]:
    """An old_mail hold is evaluated again, unless its mapping was removed and none covers it."""
    held_ids = [job.id for job in jobs if job.hold_code == ReasonCode.OLD_MAIL]
    if not held_ids:
        return jobs
    superseded_ids = {id for (id,) in db.execute(sql.list_superseded_holds, [held_ids])}
    superseded_ids |= {job.id for job in jobs if job.covered}.intersection(held_ids)
    return [replace(job, is_hold_superseded=job.id in superseded_ids) for job in jobs]


def _split_by_variant(job: Job, variant_by_mapping: dict[int, int] | None) -> list[Job]:
    """One job for each variant that a covering mapping or a waiting delivery is composed from."""
    if not variant_by_mapping:
        return [job]

    def get_variant(mapping: int | None) -> int:
        return variant_by_mapping.get(mapping or 0, 0)

    mappings = [*job.covered, *(delivery.mapping for delivery in job.waiting)]
    return [
        replace(
            job,
            variant=number,
            covered={id: at for id, at in job.covered.items() if get_variant(id) == number},
            waiting=tuple(each for each in job.waiting if get_variant(each.mapping) == number),
        )
        for number in sorted(set(map(get_variant, mappings))) or [0]
    ]


def set_aside(db: Connection, id: int, reason: str) -> None:
    """Keep a message locked, and away from the Redactor until the user asks for another try."""
    db.execute(sql.set_aside, {"id": id, "reason": storable(reason)})


def _needs_bytes(job: Job, routing: Routing) -> bool:
    return bool(job.covered) or job.recent or not all(map(routing.lacks_certificate, job.waiting))


def _routing(db: Connection, jobs: Sequence[Job]) -> dict[int, Routing]:
    mailboxes = list({job.mailbox for job in jobs})
    mappings: dict[int, dict[int, Mapping]] = defaultdict(dict)
    addresses = {delivery.address for job in jobs for delivery in job.waiting}
    for mailbox, id, name, to, cc, bcc, *rest in db.execute(sql.mappings, [mailboxes]).fetchall():
        mappings[mailbox][id] = Mapping(id, name, tuple(to), tuple(cc), tuple(bcc), *rest)
        addresses.update(to, cc, bcc)
    keyholders, siblings = {}, {}
    if addresses:
        found = db.execute(sql.keyholders, [list(addresses)])
        keyholders = {address: Keyholder(*rest) for address, *rest in found}
        siblings = dict(db.execute(sql.siblings, [list(addresses)]).fetchall())
    routing = {}
    rows = db.execute(sql.mailboxes, [UNMATCHED_BOUNCE_WINDOW, mailboxes])
    for id, email, sender, salt, chain, key, rules, bounced_addresses in rows:
        recipients = keyholders, siblings
        signer = tuple(chain or ()), key
        counts = dict(Counter(bounced_addresses))
        routing[id] = Routing(
            email, sender, salt, mappings[id], rules, *recipients, *signer, counts
        )
    return routing

"""Turns the deliveries that are owed into rows of the outbox.

All that reaches SMTP is made here, under one rule: whoever must get ciphertext gets ciphertext,
or waits. Clear recipients of a forward share a row, and so do its encrypted To and Cc. Each
encrypted Bcc has their own, since a ciphertext names those who can open it.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime

from msgspec import Struct

from pimail.errors import PimailError
from pimail.mail import smime
from pimail.mail.banner import Wording
from pimail.mail.compose import Forward, compose, join, notice, outer_headers, views
from pimail.mail.message import Pieces
from pimail.mail.parts import Part
from pimail.mail.routing import Delivery, Job, Routing, forward_key, loop_token
from pimail.mail.verdict import Outgoing, Unsent, to_splices


def sort_out(routing: Routing, owed: Iterable[Delivery]) -> tuple[list[Delivery], list[Unsent]]:
    """Those that can be composed now, and the others with their reasons."""
    ready, unsent = [], []
    for delivery in owed:
        if obstacle := _obstacle(routing, delivery):
            unsent.append(obstacle)
        else:
            ready.append(delivery)
    return ready, unsent


def _obstacle(routing: Routing, delivery: Delivery) -> Unsent | None:
    address, mapping = delivery.address, routing.mappings.get(delivery.mapping or 0)
    if address not in mapping.recipients if mapping else not delivery.request:
        return Unsent(delivery, "taken off the mapping", waits=False)
    if routing.lacks_certificate(delivery):
        return Unsent(delivery, f"there is no valid certificate for {address}", waits=True)
    if routing.must_encrypt(delivery):
        try:
            smime.check(_recipient(routing, delivery))
        except PimailError as error:
            return Unsent(delivery, f"{address}: {error}", waits=True)
    return None


def _recipient(routing: Routing, delivery: Delivery) -> smime.Recipient:
    keyholder = routing.keyholders[delivery.address]
    return smime.Recipient(keyholder.der or b"", keyholder.oaep)


class Composer(Struct, frozen=True):
    """Composes the forwards of one message."""

    job: Job
    routing: Routing
    raw: bytes
    root: Part
    signer: smime.Signer | None
    wording: Wording
    generic_subject: str
    now: datetime

    def rows(self, ready: Iterable[Delivery]) -> tuple[Outgoing, ...]:
        groups = defaultdict(list)
        for each in ready:
            version = each.mapping, each.request, each.size_limit, each.seven_bit
            groups[version, self._audience(each)].append(each)
        return tuple(map(self._row, groups.values()))

    def _audience(self, delivery: Delivery) -> str:
        if not self.routing.must_encrypt(delivery):
            return "clear"
        to, cc = self._shown(delivery)
        shares = delivery.address in to + cc and smime.can_share(_recipient(self.routing, delivery))
        return "encrypted" if shares else delivery.address

    def _shown(self, delivery: Delivery) -> tuple[tuple[str, ...], tuple[str, ...]]:
        mapping = self.routing.mappings.get(delivery.mapping or 0)
        return (mapping.to, mapping.cc) if mapping else ((delivery.address,), ())

    def _row(self, deliveries: Sequence[Delivery]) -> Outgoing:
        first, routing = deliveries[0], self.routing
        to, cc = self._shown(first)
        forward = Forward(
            mailbox=routing.mailbox,
            sender=routing.sender,
            to=to,
            cc=cc,
            key=forward_key(routing.salt, self.job.hdrcrc, first),
            loop_token=loop_token(routing.salt),
            date=self.now,
            archive_id=self.job.id,
            wording=self.wording,
            seven_bit=first.seven_bit or self.signer is not None,
        )
        row = self._sealed(compose(self.raw, self.root, forward), forward, deliveries, False)
        if first.size_limit is not None and row.size > first.size_limit:
            pieces = notice(self.raw, self.root, forward, first.size_limit)
            return self._sealed(pieces, forward, deliveries, True)
        return row

    def _sealed(
        self, pieces: Pieces, forward: Forward, deliveries: Sequence[Delivery], is_notice: bool
    ) -> Outgoing:
        certificates: tuple[int | None, ...] = ()
        if self.routing.must_encrypt(deliveries[0]):
            outer = outer_headers(self.root, forward, self.generic_subject)
            recipients = [_recipient(self.routing, each) for each in deliveries]
            pieces = (smime.encrypt(views(pieces, self.raw), outer, recipients, self.signer),)
            certificates = tuple(self.routing.keyholders[d.address].certificate for d in deliveries)
        elif self.signer:
            pieces = (smime.sign(join(pieces, self.raw), self.signer),)
        text, splices = to_splices(pieces)
        size = len(text) + sum(splices[2::3]) - sum(splices[1::3])
        return Outgoing(
            forward.key,
            forward.sender,
            text,
            splices,
            size,
            is_notice,
            tuple(deliveries),
            certificates,
            self.job.variant,
        )

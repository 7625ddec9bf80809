"""What the Redactor is given: jobs, and their mailboxes' routing, frozen at one moment."""

from datetime import datetime
from functools import cached_property
from hashlib import blake2b

from msgspec import Struct

from pimail.mail.authentication import get_organization


class Mapping(Struct, frozen=True):
    id: int
    name: str
    to: tuple[str, ...]
    cc: tuple[str, ...]
    bcc: tuple[str, ...]
    by_rule: bool
    encrypt: bool

    @property
    def recipients(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.to + self.cc + self.bcc))


class Keyholder(Struct, frozen=True):
    """A recipient who has, or has had, a certificate; with the one that is valid now, if any."""

    certificate: int | None
    der: bytes | None
    oaep: bool


class Delivery(Struct, frozen=True):
    """One forward to one recipient. It has no id until it is stored."""

    mapping: int | None  # None for a trial message
    address: str
    request: int = 0  # 0 when automatic
    id: int | None = None
    size_limit: int | None = None
    seven_bit: bool = False


class MessageSummary(Struct, frozen=True):
    author: str | None
    subject: str
    thread: str | None
    arrived_at: datetime


class RecentForward(Struct, frozen=True):
    message: MessageSummary
    created_at: datetime


class Routing(Struct, frozen=True, dict=True):
    mailbox: str
    sender: str
    salt: bytes
    mappings: dict[int, Mapping] = {}
    rules: str = ""
    keyholders: dict[str, Keyholder] = {}
    siblings: dict[str, bytes] = {}  # the salts of recipients that are mailboxes here too
    signer_chain: tuple[bytes, ...] = ()
    signer_key: bytes | None = None  # sealed
    unmatched_bounce_counts: dict[str, int] = {}  # recently forwarded, by failed recipient
    recent_forwards: tuple[RecentForward, ...] = ()  # newest first; only if a job has a summary

    def is_target(self, address: str | None) -> bool:
        return any(address in mapping.recipients for mapping in self.mappings.values())

    def is_in_target_organization(self, address: str | None) -> bool:
        """Whether address is in a recipient's organization, as the members of an alias are."""
        return get_organization(address or "") in self._target_organizations

    @cached_property
    def _target_organizations(self) -> set[str]:
        mappings = self.mappings.values()
        return {get_organization(each) for mapping in mappings for each in mapping.recipients}

    def must_encrypt(self, delivery: Delivery) -> bool:
        """The encryption rule. The Emitter checks it again, through v_queued."""
        mapping = self.mappings.get(delivery.mapping or 0)
        return delivery.address in self.keyholders or mapping is None or mapping.encrypt

    def lacks_certificate(self, delivery: Delivery) -> bool:
        keyholder = self.keyholders.get(delivery.address)
        return self.must_encrypt(delivery) and not (keyholder and keyholder.der)


class Job(Struct, frozen=True):
    id: int
    ticket: int
    failures: int
    mailbox: int
    hdrcrc: str
    author: str | None
    arrived: datetime
    hold_code: str | None  # None unless it is held
    released: bool
    recent: bool  # new in a mailbox that forwards, so it may be a bounce
    # The mappings that cover it and have not judged it, each with the earliest arrival of new mail.
    covered: dict[int, datetime]
    folders: tuple[str, ...]
    waiting: tuple[Delivery, ...] = ()
    summary: MessageSummary | None = None  # only if it may be a response to a forward
    raw: bytes | None = None  # left out when the verdict cannot depend on it
    variant: int = 0  # the number of the variant in raw
    # The same job for the mappings whose folders contain other variants.
    variant_jobs: tuple["Job", ...] = ()
    passed_mailboxes: tuple[str, ...] = ()  # whose forward it is, directly or not, by its content
    is_hold_superseded: bool = False  # its old_mail hold ends, unless the new decision renews it


class Jobs(Struct, frozen=True):
    jobs: list[Job]  # emptied by the Redactor: the signal that carries it would keep their bytes
    routing: dict[int, Routing]


def loop_token(salt: bytes) -> str:
    return _digest(salt, "loop", 8)


def forward_key(salt: bytes, hdrcrc: str, delivery: Delivery) -> str:
    """The same each time that a forward is composed. Its end lets the mailbox recognise it."""
    name = _digest(salt, f"{hdrcrc} {delivery.mapping} {delivery.request}", 12)
    return name + _digest(salt, name, 4)


def is_own_key(salt: bytes, key: str | None) -> bool:
    return key is not None and key[24:] == _digest(salt, key[:24], 4)


def _digest(salt: bytes, text: str, size: int) -> str:
    return blake2b(text.encode(), key=salt, digest_size=size).hexdigest()

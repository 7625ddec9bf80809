"""What the Redactor answers: for each job, one verdict, which is stored whole or not at all."""

from msgspec import Struct

from pimail.mail.bounces import Bounce
from pimail.mail.message import Pieces
from pimail.mail.reasons import ReasonCode
from pimail.mail.routing import Delivery


class Outgoing(Struct, frozen=True):
    """One row of the outbox."""

    key: str
    sender: str
    text: bytes
    splices: tuple[int, ...]
    size: int
    notice: bool
    deliveries: tuple[Delivery, ...]
    certificates: tuple[int | None, ...] = ()  # one for each delivery, when it is encrypted
    variant: int = 0  # the number of the variant that splices refer to


class Unsent(Struct, frozen=True):
    """A delivery that waits, or that is not to be made."""

    delivery: Delivery
    reason: str
    waits: bool


class Suppression(Struct, frozen=True):
    """Why one mapping forwards the message to nobody."""

    mapping: int
    code: ReasonCode
    reason: str


class Verdict(Struct, frozen=True):
    job: int
    ticket: int
    mailbox: int
    hdrcrc: str
    judged: tuple[int, ...] = ()
    hold_code: str | None = None  # None unless it is held
    reason: str | None = None  # why it is held, or not forwarded
    suppressions: tuple[Suppression, ...] = ()
    bounce: Bounce | None = None
    unmatched_recipients: tuple[str, ...] = ()  # when it is a forwarded bounce of unknown cause
    outgoing: tuple[Outgoing, ...] = ()
    unsent: tuple[Unsent, ...] = ()
    wait: str | None = None  # why the job, and with it the message's lock, remains
    wait_seconds: float | None = None  # None: until the user asks for another try

    @property
    def held(self) -> bool:
        return self.hold_code is not None

    @property
    def validates(self) -> bool:
        """Old mail has passed the filter, so its hold must not expose it to the purge."""
        return self.hold_code in (None, ReasonCode.OLD_MAIL) and self.wait is None


def to_splices(pieces: Pieces) -> tuple[bytes, tuple[int, ...]]:
    """Pieces as the outbox keeps them: see t_redirected."""
    literals, splices, offset = [], [], 0
    for piece in pieces:
        if isinstance(piece, slice):
            splices += [offset, piece.start, piece.stop]
        else:
            literals.append(piece)
            offset += len(piece)
    return b"".join(literals), tuple(splices)


def from_splices(text: bytes, splices: list[int]) -> Pieces:
    pieces: list[bytes | slice] = []
    previous = 0
    for offset, start, stop in zip(splices[::3], splices[1::3], splices[2::3], strict=True):
        pieces += [text[previous:offset], slice(start, stop)]
        previous = offset
    return (*pieces, text[previous:])

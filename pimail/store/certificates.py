"""Recipients' certificates and mailboxes' signing keys.

Only rows change here. Triggers wake the mail that waits, and the Emitter checks what is queued.
"""

from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Literal

from msgspec import Struct

from pimail.store.database import Connection, fetch, scalar
from pimail.store.queries import Queries

if TYPE_CHECKING:  # `pimail status` reads this module, and has no time to import cryptography
    from pimail.mail.certificates import Certificate

sql = Queries("certificates")

NOTICE = timedelta(days=31)

Use = Literal["encryption", "signing"]
State = Literal["in use", "superseded", "not yet valid", "expired", "missing"]


class OnFile(Struct, frozen=True):
    """A certificate, or a recipient who has had one and now has none."""

    address: str  # the recipient's, or the mailbox's for signing
    use: Use
    state: State
    oaep: bool
    der: bytes | None


class RecipientRecord(Struct, frozen=True):
    """The record that forbids plaintext to an address."""

    address: str  # the address on the certificate, which may be an alias
    der: bytes | None  # None: no certificate is valid now
    oaep: bool


class Expiring(Struct, frozen=True):
    address: str
    use: Use
    not_after: datetime
    expired: bool

    @property
    def warning(self) -> str:
        when = f"{'expired' if self.expired else 'expires'} on {self.not_after:%Y-%m-%d}"
        option = f"--sign {self.address} " if self.use == "signing" else ""
        return (
            f"The {self.use} certificate of {self.address} {when}. "
            f"Add a new one: pimail cert add {option}FILE"
        )


def on_file(db: Connection) -> list[OnFile]:
    return fetch(db, OnFile, sql.on_file)


def find_recipient(db: Connection, address: str) -> RecipientRecord | None:
    """Apply the encryption rule to `address`. None means that it may get plaintext."""
    return next(iter(fetch(db, RecipientRecord, sql.find_recipient, [address])), None)


def canonicalize_recipient(db: Connection, address: str) -> str:
    return str(scalar(db, sql.canonicalize_recipient, [address]))


def list_aliases(db: Connection, address: str) -> list[str]:
    """Return the other addresses of the same inbox that have, or had, a certificate."""
    return fetch(db, str, sql.list_aliases, {"address": address})


def expiring(db: Connection) -> list[Expiring]:
    """Certificates that end within a month or have ended, and that no other takes over from."""
    return fetch(db, Expiring, sql.expiring, {"notice": NOTICE})


def save_certificate(db: Connection, address: str, certificate: "Certificate") -> bool:
    """Whether it is new."""
    db.execute(sql.add_recipient, [address])
    row = [address, certificate.der, certificate.not_before, certificate.not_after]
    return db.execute(sql.add_certificate, row).rowcount > 0


def choose_oaep(db: Connection, address: str, oaep: bool) -> None:
    db.execute(sql.choose_oaep, [oaep, address])


def drop_certificate(db: Connection, address: str, der: bytes) -> None:
    db.execute(sql.drop_certificate, [address, der])


def drop_recipient(db: Connection, address: str) -> bool:
    return db.execute(sql.drop_recipient, [address]).rowcount > 0


def save_signer(
    db: Connection, mailbox: int, chain: list[bytes], not_after: datetime, sealed_key: bytes
) -> None:
    db.execute(sql.save_signer, [mailbox, chain, not_after, sealed_key])


def count_unsent(db: Connection, address: str, *, only_optional: bool = False) -> int:
    """Count the unsent forwards under this record, or only those without --encrypt."""
    return int(scalar(db, sql.unsent, {"address": address, "only_optional": only_optional}))


def sender_to(db: Connection, address: str) -> str | None:
    """A mailbox that has a relay, and that forwards to this recipient if any does."""
    mailbox: str | None = scalar(db, sql.sender_to, {"address": address})
    return mailbox


def owe_trial(db: Connection, message: int, address: str) -> None:
    db.execute(sql.owe_trial, [message, address])


def is_mapped(db: Connection, address: str) -> bool:
    return bool(scalar(db, sql.is_mapped, [address]))

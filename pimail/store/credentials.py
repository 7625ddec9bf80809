"""What a mailbox logs in with. Every secret is sealed on its way into the database."""

from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from pimail.home import Home
from pimail.net.endpoint import Protocol
from pimail.store.database import Connection, fetch
from pimail.store.queries import Queries
from pimail.store.secrets import seal, unseal

sql = Queries("credentials")

Kind = Literal["password", "command", "file", "oauth"]


class Account(Struct, frozen=True):
    """What may be shown of a credential."""

    protocol: Protocol
    user: str
    kind: Kind


class Credential(Account, frozen=True):
    secret: str  # by kind: the password, a shell command, a path, or a grant as JSON
    plaintext_url: str | None = None  # see Login

    @property
    def borrows_grant(self) -> bool:
        """An SMTP user who presents IMAP's token. A grant is stored once, since it rotates."""
        return self.kind == "oauth" and not self.secret

    def __repr__(self) -> str:
        return f"Credential({self.protocol!r}, {self.user!r}, {self.kind!r})"

    def __rich_repr__(self) -> list[tuple[str, object]]:
        return [("protocol", self.protocol), ("user", self.user), ("kind", self.kind)]


def load_credential(
    db: Connection, home: Home, mailbox: int, protocol: Protocol
) -> Credential | None:
    """The credential that serves this protocol, which for SMTP may be the IMAP one."""
    row = db.execute(sql.load, {"mailbox": mailbox, "protocol": protocol}).fetchone()
    if row is None:
        return None
    owner, user, kind, sealed, plaintext_url = row
    credential = Credential(owner, user, kind, unseal(home, sealed).decode(), plaintext_url)
    if credential.borrows_grant and (lender := load_credential(db, home, mailbox, "imap")):
        return replace(lender, user=user, plaintext_url=plaintext_url)
    return credential


def accounts(db: Connection, mailbox: int) -> list[Account]:
    return fetch(db, Account, sql.summaries, [mailbox])


def lock_credentials(db: Connection, mailbox: int) -> None:
    db.execute(sql.lock, [mailbox])


def save_credential(db: Connection, home: Home, mailbox: int, credential: Credential) -> None:
    """Store what the user gave. A running daemon tries it at once."""
    sealed = seal(home, credential.secret.encode())
    db.execute(sql.save, [mailbox, credential.protocol, credential.user, credential.kind, sealed])


def renew_credential(db: Connection, home: Home, mailbox: int, credential: Credential) -> None:
    """Store refreshed tokens, without disturbing the connections that use the old ones."""
    db.execute(sql.renew, [seal(home, credential.secret.encode()), mailbox, credential.protocol])


def load_plaintext_url(db: Connection, mailbox: int) -> str | None:
    """Return the relay that may be sent the mailbox's SMTP login without TLS."""
    row = db.execute(sql.load, {"mailbox": mailbox, "protocol": "smtp"}).fetchone()
    return row[-1] if row else None


def save_plaintext_url(db: Connection, mailbox: int, url: str | None) -> None:
    """Record the relay for which the user has just given the SMTP login."""
    db.execute(sql.save_plaintext_url, {"mailbox": mailbox, "url": url})


def drop_credential(db: Connection, mailbox: int, protocol: Protocol) -> None:
    db.execute(sql.drop, [mailbox, protocol])

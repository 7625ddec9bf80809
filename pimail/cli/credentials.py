"""Gets a mailbox's logins from options, standard input or the terminal.

No secret is ever an argument, where other users and the shell's history would see it.
"""

from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from pimail.actions.mailboxes import NewLogins, settings_of
from pimail.cli.application import OAuthOptions, application_from
from pimail.cli.mailbox_options import gather
from pimail.cli.questions import ask_secret, in_terminal, read_secret
from pimail.errors import PimailError, UsageError
from pimail.home import Home
from pimail.net.endpoint import Protocol
from pimail.net.grant import Application, Grant
from pimail.net.providers import PROVIDERS
from pimail.store.credentials import Account, Credential, Kind, accounts, load_credential
from pimail.store.database import Connection, DatabaseUnavailable
from pimail.store.mailboxes import Mailbox, mailbox_id
from pimail.text import printable, storable


class PasswordOptions(Struct, frozen=True):
    user: str | None = None
    password_stdin: bool = False
    password_file: Path | None = None
    password_command: str | None = None

    @property
    def sources(self) -> int:
        return sum(map(bool, (self.password_stdin, self.password_file, self.password_command)))


class LoginQuestions:
    """Works out the new logins of one mailbox, asking for what the options leave open."""

    def __init__(
        self, db: Connection, home: Home, settings: Mailbox, options: dict[str, Any]
    ) -> None:
        self._db, self._home, self._settings = db, home, settings
        self._mailbox = mailbox_id(db, settings.address)
        stored = accounts(db, self._mailbox) if self._mailbox else []
        self._accounts = {account.protocol: account for account in stored}
        self._oauth = gather(OAuthOptions, options)
        self._imap = gather(PasswordOptions, options)
        self._smtp = PasswordOptions(
            *(options[f"smtp_{name}"] for name in PasswordOptions.__struct_fields__)
        )
        self._smtp_login = options["smtp_login"]
        self._check(options)

    def given(self) -> bool:
        return self._imap_given() or self._smtp != PasswordOptions() or bool(self._smtp_login)

    def new_logins(self) -> NewLogins:
        """Those that the options change, and the IMAP one if the mailbox has none."""
        needed = self._imap_given() or (self._settings.imap and "imap" not in self._accounts)
        imap = self._imap_credential() if needed else None
        smtp, relay = self._smtp_credential(imap), self._accounts.get("smtp")
        # A relay's user who presented the IMAP token cannot do so once there is none.
        lost_grant = relay and relay.kind == "oauth" and imap and imap.kind != "oauth" and not smtp
        same = self._smtp_login == "same"
        return NewLogins(imap, smtp, same or bool(lost_grant), given_for_relay=same or bool(smtp))

    def renewed_logins(self) -> NewLogins:
        """Each stored login again, by the method that it has."""
        relay = self._accounts.get("smtp")
        imap = self._imap_credential(renew=True)
        if relay and relay.user and relay.kind != "oauth":
            return NewLogins(imap, self._password("smtp", self._smtp, relay.user, renew=True))
        return NewLogins(imap)

    def _check(self, options: dict[str, Any]) -> None:
        for name, value in options.items():
            if isinstance(value, str | Path) and storable(str(value)) != str(value):
                raise UsageError(f"--{name.replace('_', '-')} is not UTF-8 text.")
        if self._imap.sources + (self._oauth != OAuthOptions()) > 1:
            raise UsageError(
                "Give only one of --password-stdin, --password-file, --password-command "
                "and --oauth."
            )
        if self._smtp.sources > 1:
            raise UsageError("Give only one of --smtp-password-stdin, -file and -command.")
        if self._smtp_login and self._smtp != PasswordOptions():
            raise UsageError(f"--smtp-login {self._smtp_login} takes no SMTP user or password.")
        for user in (self._imap.user, self._smtp.user):
            if user is not None and (not user.strip() or printable(user) != user):
                raise UsageError(f"{user!r} is not a user name.")

    def _imap_given(self) -> bool:
        return self._imap != PasswordOptions() or self._oauth != OAuthOptions()

    def _user(self, options: PasswordOptions, account: Account | None) -> str:
        return (options.user or (account and account.user) or self._settings.address).strip()

    def _imap_credential(self, renew: bool = False) -> Credential:
        account = self._accounts.get("imap")
        user = self._user(self._imap, account)
        preset = PROVIDERS.get(self._settings.provider or "")
        usually_oauth = account.kind == "oauth" if account else preset and not preset.passwords
        if self._imap.sources or not (usually_oauth or self._oauth != OAuthOptions()):
            return self._password("imap", self._imap, user, renew)

        from pimail.cli.oauth import obtain_grant

        grant = obtain_grant(application_from(self._oauth, preset, self._known_application()))
        return Credential("imap", user, "oauth", grant.to_json())

    def _known_application(self) -> Application | None:
        """The one of the last login, unless the mailbox is moving to another provider."""
        stored = self._stored("imap")
        if not stored or stored.kind != "oauth":
            return None
        if settings_of(self._db, self._settings.address).provider != self._settings.provider:
            return None
        return Grant.from_json(stored.secret).application

    def _smtp_credential(self, imap: Credential | None) -> Credential | None:
        if self._smtp_login == "none":
            return Credential("smtp", "", "password", "")
        if self._smtp == PasswordOptions():
            return None
        own, shared = self._accounts.get("smtp"), imap or self._accounts.get("imap")
        user = self._user(self._smtp, own or shared)
        if not self._smtp.sources and shared and shared.kind == "oauth":
            return Credential("smtp", user, "oauth", "")
        return self._password("smtp", self._smtp, user, renew=True)

    def _password(
        self, protocol: Protocol, options: PasswordOptions, user: str, renew: bool
    ) -> Credential:
        def credential(kind: Kind, secret: str) -> Credential:
            return Credential(protocol, user, kind, secret)

        question = f"{protocol.upper()} password of {user}"
        if options.password_file:
            return credential("file", str(options.password_file.expanduser().absolute()))
        if options.password_command:
            return credential("command", options.password_command)
        if options.password_stdin:
            return credential("password", read_secret(question))
        stored = self._stored(protocol)
        if stored and (stored.kind != "password" or not renew):
            return replace(stored, user=user)
        if not in_terminal():
            option = "--password" if protocol == "imap" else "--smtp-password"
            raise UsageError(
                f"The {question} is needed. Give {option}-stdin, {option}-file or {option}-command."
            )
        return credential("password", ask_secret(question, stored.secret if stored else None))

    def _stored(self, protocol: Protocol) -> Credential | None:
        """The protocol's own credential, unless the key that sealed it is lost."""
        if not self._mailbox or protocol not in self._accounts:
            return None
        try:
            stored = load_credential(self._db, self._home, self._mailbox, protocol)
        except DatabaseUnavailable:
            raise
        except PimailError:
            return None
        return stored if stored and stored.protocol == protocol and stored.user else None

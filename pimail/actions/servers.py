"""A command's visits to a mailbox's servers. None of them sends mail or changes any."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from pimail.actions.logins import current_login, format_plaintext_remedy, login_remedy
from pimail.errors import TemporaryError, UsageError
from pimail.home import Home
from pimail.mail.retry import Step
from pimail.net.endpoint import Login, parse_endpoint
from pimail.net.imap import Imap, Listed, LoginRefused
from pimail.net.imap_writable import WritableImap
from pimail.net.providers import advice
from pimail.net.smtp import Envelope, Smtp, SmtpError
from pimail.store.database import Connection
from pimail.store.mailboxes import Mailbox, load_mailbox

OWN_LOGIN = "If it has a login of its own, give --smtp-user and --smtp-password-stdin."
SHARED_MAILBOX = "For a shared mailbox, give the account that signed in as --smtp-user."


class WrongLogin(UsageError):
    """The IMAP server refused what the user has just given."""


@contextmanager
def logged_in(db: Connection, home: Home, mailbox: int) -> Iterator[WritableImap]:
    """The mailbox's IMAP server, entered with its stored login."""
    with closing(_imap(home, load_mailbox(db, mailbox))) as imap:
        log_in(db, home, mailbox, imap)
        yield imap


def log_in(db: Connection, home: Home, mailbox: int, imap: Imap) -> None:
    """Connect with the stored login. A token that is refused gets one refresh."""
    login = current_login(db, home, mailbox, "imap")
    try:
        try:
            imap.connect(login)
        except LoginRefused:
            if not login.oauth:
                raise
            imap.connect(current_login(db, home, mailbox, "imap", refused=login))
    except LoginRefused as error:
        settings = load_mailbox(db, mailbox)
        remedy = login_remedy(settings.address, settings.provider)
        raise LoginRefused(f"{error}\n{remedy}") from error


def try_imap(home: Home, settings: Mailbox, login: Login) -> list[Listed]:
    """Log in with what the user has just given, and list the folders."""
    with closing(_imap(home, settings)) as imap:
        try:
            imap.connect(login)
        except LoginRefused as error:
            raise WrongLogin(f"{error}\n{_login_hint(settings, login)}") from error
        return imap.folders()


def try_relay(home: Home, settings: Mailbox, login: Login) -> str | None:
    """Connect and log in. Return a warning if the relay demands a login that was withheld."""
    endpoint = parse_endpoint(settings.smtp or "", "smtp", settings.ca)
    with closing(Smtp(endpoint, home.settings.sending.timeout_seconds)) as relay:
        try:
            relay.connect(login)
        except SmtpError as error:
            failure = error.failure
            if failure.step is Step.LOGIN and (failure.code or 0) >= 500:
                raise UsageError(
                    f"The relay {endpoint.address} refused the login of {login.user}: "
                    f"{failure.code} {failure.text}\n"
                    f"{SHARED_MAILBOX if login.oauth else OWN_LOGIN} "
                    "To archive without forwarding, give --no-smtp."
                ) from error
            raise TemporaryError(f"The relay cannot be used. {error}") from error
        return _probe_without_login(relay, settings) if relay.login_withheld else None


def _probe_without_login(relay: Smtp, settings: Mailbox) -> str | None:
    try:
        failures = list(
            relay.begin(Envelope(settings.sender, (settings.sender,), 1, False)).values()
        )
    except SmtpError as error:
        failures = [error.failure]
    if failures and failures[0].needs_withheld_login:
        return f"{failures[0]} {format_plaintext_remedy(settings.address)}"
    return None


def require_account(settings: Mailbox) -> str:
    """The IMAP URL, which an imported or removed mailbox lacks."""
    if settings.imap is None:
        raise UsageError(
            f"{settings.address} has no IMAP account. Run: pimail mailbox add {settings.address}"
        )
    return settings.imap


def _login_hint(settings: Mailbox, login: Login) -> str:
    if login.secret != login.secret.strip():
        return "The password begins or ends with a space. Is that meant?"
    secret = "which account signed in" if login.oauth else "the password"
    return f"Check {secret}, and the user name (--user). {advice(settings.provider)}".rstrip()


def _imap(home: Home, settings: Mailbox) -> WritableImap:
    endpoint = parse_endpoint(require_account(settings), "imap", settings.ca)
    return WritableImap(endpoint, home.settings.reading.timeout_seconds)

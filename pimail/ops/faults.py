"""The kinds of fault: how grave each is, and its cause and remedy in English.

A Fault is a kind and its parameters, so that another interface can word it in another language.
pimail.ops.diagnosis decides which ones are present.
"""

import shlex
from datetime import datetime
from enum import StrEnum, auto
from typing import Self

from msgspec import Struct
from msgspec.structs import asdict, replace

from pimail.text import count, size

AFTER_ARCHIVING = "After archiving: "  # opens a mailbox's error when reading itself went well


class Severity(StrEnum):
    FAILURE = auto()  # some mail does not flow, or soon will not
    WARNING = auto()  # the rest flows, but something needs a person
    NOTICE = auto()  # pimail did as it should, and someone may want to know
    ADVICE = auto()  # shown, and never sent as an alert

    @property
    def is_trouble(self) -> bool:
        return self in (Severity.FAILURE, Severity.WARNING)


class Kind(StrEnum):
    DATABASE_DOWN = auto()
    DISK_LOW = auto()
    DAEMON_STOPPED = auto()
    MAILBOX_UNREADABLE = auto()
    MAILBOX_SILENT = auto()
    FOLDER_UNREADABLE = auto()
    RELAY_PAUSED = auto()
    RELAY_MISSING = auto()
    SENDING_STOPPED = auto()
    SCANNER_DOWN = auto()
    UNFETCHABLE = auto()
    OVERSIZED = auto()
    AFTER_FAILING = auto()
    SET_ASIDE = auto()
    WAITING = auto()
    CERTIFICATE_MISSING = auto()
    CERTIFICATE_EXPIRING = auto()
    SIGNER_EXPIRING = auto()
    DELAYED = auto()
    GIVEN_UP = auto()
    BOUNCED = auto()
    BACKUP_OLD = auto()
    HOLD_FAILING = auto()
    PURGE_PAUSED = auto()
    ALERT_FAILING = auto()
    HELD = auto()
    UNATTRIBUTED_BOUNCE = auto()
    TOO_LARGE = auto()
    MAYBE_TWICE = auto()
    INDEX_FAILED = auto()
    INDEX_SKIPPED = auto()
    NO_MAILBOX = auto()
    NO_BACKUP = auto()
    NO_ALERT = auto()


class Fault(Struct, frozen=True):
    kind: Kind
    mailbox: str = ""
    item: str = ""  # a folder, a recipient, a path or an alert's name
    count: int = 0  # of messages; for a disk, of free bytes
    since: datetime | None = None  # for a certificate, its end
    reason: str = ""  # in the words of a server, or of the worker that met it
    message: int | None = None  # the latest message concerned

    @property
    def key(self) -> str:
        """The same for as long as the fault lasts."""
        return ":".join(filter(None, (self.kind, self.mailbox, self.item)))

    @property
    def severity(self) -> Severity:
        return _KINDS[self.kind].severity

    @property
    def cause(self) -> str:
        return " ".join(f"{self.headline} {self.reason}".split())

    @property
    def headline(self) -> str:
        return self._fill(_KINDS[self.kind].headline)

    @property
    def remedy(self) -> str:
        return self._fill(_KINDS[self.kind].remedy)

    def without_content(self) -> Self:
        """Fit to leave the machine: a reason given for one message may quote from that message."""
        about_mail = self.message is not None or self.kind is Kind.UNFETCHABLE
        return (
            replace(self, reason="") if about_mail and self.kind is not Kind.SCANNER_DOWN else self
        )

    def described(self) -> dict[str, object]:
        """As JSON shows it."""
        told = {"severity": self.severity, "cause": self.cause, "remedy": self.remedy}
        return {"key": self.key} | told | asdict(self)

    def _fill(self, template: str) -> str:
        return template.format(
            mailbox=self.mailbox,
            mailbox_argument=shlex.quote(self.mailbox),
            item=self.item,
            item_argument=shlex.quote(self.item),
            number=f"{self.count:,}",
            messages=count(self.count, "message"),
            forwards=count(self.count, "forward"),
            free=size(self.count),
            date=f"{self.since.astimezone():%Y-%m-%d}" if self.since else "",
            id=self.message,
        )


class _Traits(Struct, frozen=True):
    severity: Severity
    headline: str
    remedy: str


_KINDS = {
    Kind.DATABASE_DOWN: _Traits(
        Severity.FAILURE,
        "Nothing can be archived or sent.",
        "Check the database server and its disk. New mail stays on the IMAP servers meanwhile, "
        "and pimail resumes by itself.",
    ),
    Kind.DISK_LOW: _Traits(
        Severity.FAILURE,
        "The disk of {item} has only {free} free.",
        "Free some space or enlarge the disk. pimail pauses while it is full.",
    ),
    Kind.DAEMON_STOPPED: _Traits(
        Severity.FAILURE,
        "No daemon is running, so no mail is read or sent.",
        "Start it with `pimail run`, or for good with `pimail service install`.",
    ),
    Kind.MAILBOX_UNREADABLE: _Traits(
        Severity.FAILURE,
        "{mailbox} cannot be read.",
        "pimail keeps trying. To try now: pimail doctor {mailbox_argument}",
    ),
    Kind.MAILBOX_SILENT: _Traits(
        Severity.FAILURE,
        "The daemon has stopped reporting on {mailbox}.",
        "Look at the daemon's log and at the database's disk, and run: pimail doctor",
    ),
    Kind.FOLDER_UNREADABLE: _Traits(
        Severity.FAILURE,
        "The folder {item} of {mailbox} cannot be read.",
        "Mend it on the server, or leave it out: "
        "pimail mailbox edit {mailbox_argument} --exclude {item_argument}",
    ),
    Kind.RELAY_PAUSED: _Traits(
        Severity.FAILURE,
        "The relay of {mailbox} is failing, so its forwards wait.",
        "pimail keeps trying. To check the relay: pimail doctor {mailbox_argument}",
    ),
    Kind.RELAY_MISSING: _Traits(
        Severity.FAILURE,
        "{mailbox} has no relay for {forwards}.",
        "Give it one: pimail mailbox edit {mailbox_argument} --smtp URL",
    ),
    Kind.SENDING_STOPPED: _Traits(
        Severity.FAILURE,
        "Sending is paused for {mailbox}, with {forwards} queued:",
        "Look at `pimail queue list`, then run: pimail queue resume",
    ),
    Kind.SCANNER_DOWN: _Traits(
        Severity.FAILURE,
        "{mailbox}: {messages} cannot be scanned.",
        "To check the scanner: pimail doctor",
    ),
    Kind.UNFETCHABLE: _Traits(
        Severity.WARNING,
        "{mailbox}: {messages} in {item} cannot be fetched.",
        "pimail keeps trying. If this lasts, open that folder in a mail client.",
    ),
    Kind.OVERSIZED: _Traits(
        Severity.WARNING,
        "{mailbox}: {messages} in {item} left on the server as too large.",
        "Raise max_message_mb in pimail.toml, and restart the daemon.",
    ),
    Kind.AFTER_FAILING: _Traits(
        Severity.WARNING,
        "{mailbox}: some mail stays on the server as it is, in spite of --after.",
        "pimail keeps trying. `pimail verify` lists any damaged messages.",
    ),
    Kind.SET_ASIDE: _Traits(
        Severity.WARNING,
        "{mailbox}: {messages} archived, but set aside and not forwarded.",
        "See `pimail show {id}`, and try again with: pimail queue retry {id}",
    ),
    Kind.WAITING: _Traits(
        Severity.WARNING,
        "{mailbox}: {messages} cannot be forwarded yet.",
        "See: pimail show {id}",
    ),
    Kind.CERTIFICATE_MISSING: _Traits(
        Severity.WARNING,
        "{mailbox}: {item} has no valid certificate, which keeps {forwards} waiting.",
        "Add one: pimail cert add FILE",
    ),
    Kind.CERTIFICATE_EXPIRING: _Traits(
        Severity.WARNING,
        "The certificate of {item} is valid only until {date}.",
        "Add a new one: pimail cert add FILE",
    ),
    Kind.SIGNER_EXPIRING: _Traits(
        Severity.WARNING,
        "The signing certificate of {mailbox} is valid only until {date}.",
        "Add a new one: pimail cert add --sign {mailbox_argument} FILE",
    ),
    Kind.DELAYED: _Traits(
        Severity.WARNING,
        "{mailbox}: {forwards} still deferred after an hour.",
        "pimail keeps trying. See: pimail queue list",
    ),
    Kind.GIVEN_UP: _Traits(
        Severity.WARNING,
        "{mailbox}: {forwards} given up.",
        "See `pimail show {id}`, then `pimail queue retry {id}` or `pimail queue cancel {id}`.",
    ),
    Kind.BOUNCED: _Traits(
        Severity.WARNING,
        "{mailbox}: {forwards} to {item} bounced.",
        "See `pimail show {id}`, then `pimail queue retry {id}` or `pimail queue cancel {id}`.",
    ),
    Kind.BACKUP_OLD: _Traits(
        Severity.WARNING,
        "The last backup dates from {date}.",
        "Run `pimail backup create`, and see why the nightly one did not work.",
    ),
    Kind.HOLD_FAILING: _Traits(
        Severity.WARNING,
        "The query of the legal hold {item} cannot be evaluated, so later mail is neither purged "
        "nor erased.",
        "See: pimail legal-hold list",
    ),
    Kind.PURGE_PAUSED: _Traits(
        Severity.WARNING,
        "{mailbox}: the purge has been paused since a backup was restored.",
        "Repeat the legal holds that came after the backup, then run: pimail purge --apply",
    ),
    Kind.ALERT_FAILING: _Traits(
        Severity.WARNING,
        "Alerts do not reach {item}.",
        "Mend it, and run: pimail alert test",
    ),
    Kind.HELD: _Traits(
        Severity.NOTICE,
        "{mailbox}: {messages} held and not forwarded.",
        "See `pimail held list`, then release or dismiss each.",
    ),
    Kind.UNATTRIBUTED_BOUNCE: _Traits(
        Severity.NOTICE,
        "{mailbox}: {forwards} bounced this week for an address that is not a mapped recipient.",
        "Check the recipients' aliases and redirections. See: pimail show {id}",
    ),
    Kind.TOO_LARGE: _Traits(
        Severity.NOTICE,
        "{mailbox}: {forwards} too large for the relay this week, and replaced by a notice.",
        "To hand the latest over in another way: pimail show {id} --save FOLDER",
    ),
    Kind.MAYBE_TWICE: _Traits(
        Severity.ADVICE,
        "{mailbox}: {forwards} may have arrived twice this week.",
        "See: pimail show {id}",
    ),
    Kind.INDEX_FAILED: _Traits(
        Severity.ADVICE,
        "Search misses the text of messages or attachments that could not be read: {number}.",
        "pimail keeps trying. See: pimail index --failures",
    ),
    Kind.INDEX_SKIPPED: _Traits(
        Severity.ADVICE,
        "Search misses the text of images and scans that wait for Tesseract: {number}.",
        "Install Tesseract, and they are read.",
    ),
    Kind.NO_MAILBOX: _Traits(
        Severity.ADVICE, "No mailbox is watched.", "Add one: pimail mailbox add ADDRESS"
    ),
    Kind.NO_BACKUP: _Traits(
        Severity.ADVICE, "There is no backup.", "Make one: pimail backup create"
    ),
    Kind.NO_ALERT: _Traits(
        Severity.ADVICE,
        "No alert is configured, so nobody is told of a fault.",
        "Add one: pimail alert add",
    ),
}

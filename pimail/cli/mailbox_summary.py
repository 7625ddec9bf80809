"""How a mailbox's settings are shown."""

from typing import Any

from msgspec.structs import asdict

from pimail.actions.folders import MAX_NAMED
from pimail.actions.mailboxes import Summary, delay
from pimail.cli.output import say
from pimail.store.mailboxes import Mailbox
from pimail.text import count, size

HEADINGS = ["Mailbox", "IMAP", "Relay", "Folders", "Mappings", "Archived"]
METHODS = {
    "password": "a stored password",
    "command": "a password from a command",
    "file": "a password from a file",
    "oauth": "OAuth2",
}


def say_settings(summary: Summary, most_folders: int | None = MAX_NAMED) -> None:
    settings = summary.settings
    logins = {
        each.protocol: f"as {each.user}, with {METHODS[each.kind]}"
        if each.user
        else "with no login"
        for each in summary.logins
    }

    if summary.relay_login_withheld:
        logins["smtp"] = "with no login (it has no TLS: see --smtp-login)"

    def folders(watched: bool) -> str:
        names = [folder.name for folder in summary.folders if folder.watched == watched]
        shown = names[:most_folders]
        return ", ".join(shown) + (f" and {len(names) - len(shown)} more" if shown != names else "")

    lines = {
        "Provider": settings.provider,
        "IMAP": f"{settings.imap} {logins.get('imap', '')}" if settings.imap else "none",
        "Relay": f"{settings.smtp} {logins.get('smtp', '')}" if settings.smtp else "none",
        "Sends as": settings.smtp and settings.sender,
        "Trusts": settings.ca and f"{count(settings.ca.count('BEGIN CERT'), 'certificate')} only",
        "Limits": ", ".join(_limits(settings)),
        "Archives": folders(True) + (", and new folders" if settings.all_folders else ""),
        "Leaves out": folders(False),
        "Afterwards": _afterwards(settings),
        "Keeps mail": settings.keep or "for ever",
    }
    if not settings.imap:
        del lines["Archives"], lines["Leaves out"], lines["Afterwards"]
    for label, text in lines.items():
        if text:
            say(f"  {label + ':':12}{text}".rstrip())


def _limits(settings: Mailbox) -> list[str]:
    limits = [
        (settings.smtp and settings.connections, "SMTP connection", "at once"),
        (settings.per_minute, "message", "a minute"),
        (settings.per_hour, "message", "an hour"),
        (settings.per_day, "recipient", "a day"),
    ]
    words = [f"{count(int(most), noun)} {period}" for most, noun, period in limits if most]
    return words + ([f"{size(settings.daily_bytes)} read a day"] if settings.daily_bytes else [])


def _afterwards(settings: Mailbox) -> str:
    if not settings.after:
        return "changes nothing on the server"
    action = {
        "seen": "marks mail as read",
        "move": f"moves mail to {settings.after_folder}",
        "delete": "deletes mail from the server",
    }[settings.after]
    return f"{action} {delay(settings.after_days)}"


def table_row(summary: Summary) -> list[object]:
    settings, watched = summary.settings, sum(folder.watched for folder in summary.folders)
    folders = f"{watched} of {len(summary.folders)}" if settings.imap else "none"
    servers = [settings.imap or "none", settings.smtp or "none"]
    return [settings.address, *servers, folders, len(summary.mappings), summary.archived]


def as_record(summary: Summary) -> dict[str, Any]:
    values = asdict(summary)
    return asdict(values.pop("settings")) | values

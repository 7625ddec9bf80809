"""The options that `pimail mailbox add`, `edit` and `login` share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click
from msgspec import Struct

from pimail.cli.output import apply_option
from pimail.net.providers import PROVIDERS

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]
S = TypeVar("S", bound=Struct)

LIMIT = click.IntRange(0, 1_000_000)


def stacked(*options: Decorator) -> Decorator:
    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def gather(kind: type[S], options: dict[str, Any]) -> S:
    """The options that are named like this struct's fields."""
    return kind(**{name: options[name] for name in kind.__struct_fields__ if name in options})


def _value(name: str, metavar: str, help: str, **more: Any) -> Decorator:
    return click.option(*name.split(), metavar=metavar, help=help, **more)


def _flag(name: str, help: str) -> Decorator:
    return click.option(name, is_flag=True, help=help)


def _choice(name: str, choices: list[str], help: str) -> Decorator:
    return click.option(name, type=click.Choice(choices, case_sensitive=False), help=help)


server_options = stacked(
    _choice("--provider", sorted(PROVIDERS), "Use its servers, way of logging in and limits."),
    _value("--imap", "URL", "imaps://HOST (TLS), imap://HOST (STARTTLS) or imap+plain://HOST."),
    _value("--smtp", "URL", "The relay: smtps://HOST, smtp://HOST or smtp+plain://HOST."),
    _flag("--no-smtp", "Archive only, with no relay."),
    _value("--from sender", "ADDRESS", "Send the forwards from this address."),
    _value("--ca-file", "FILE", "Trust only this file's certificates.", type=Path),
    _flag("--system-ca", "Trust the system's authorities again."),
)

login_options = stacked(
    _value("--user", "NAME", "The login name. Default: the address."),
    _flag("--password-stdin", "Read the password from a line of standard input."),
    _value("--password-file", "FILE", "Read it from this file at each login.", type=Path),
    _value("--password-command", "COMMAND", "Take it from this shell command at each login."),
    _choice("--oauth", ["browser", "device", "client"], "Log in with OAuth2, by this flow."),
    _value("--client-id", "ID", "The application that you registered with the provider."),
    _flag("--client-secret-stdin", "Read its secret from a line of standard input."),
    _value("--tenant", "ID", "Microsoft's directory (tenant) ID, or its domain."),
    _value("--authorize-url", "URL", "OAuth2 with no preset: for the browser flow."),
    _value("--device-url", "URL", "OAuth2 with no preset: for the device flow."),
    _value("--token-url", "URL", "OAuth2 with no preset: for every flow."),
    _value("--scope", "SCOPES", "OAuth2 with no preset: what to ask for."),
    _value("--smtp-user", "NAME", "The relay's own login name."),
    _flag("--smtp-password-stdin", "Read the relay's password from the next line of input."),
    _value("--smtp-password-file", "FILE", "Like --password-file, for the relay.", type=Path),
    _value("--smtp-password-command", "COMMAND", "Like --password-command, for the relay."),
    _choice(
        "--smtp-login",
        ["same", "none"],
        "Give the relay the IMAP login (the default with TLS), or none.",
    ),
)

folder_options = stacked(
    _value("--folder only", "NAME", "Archive only this folder. Repeats.", multiple=True),
    _value("--exclude", "NAME", "Leave out a folder and those below it. Repeats.", multiple=True),
    _value("--include", "NAME", "Archive this folder too, such as Junk. Repeats.", multiple=True),
    _flag("--all-folders", "Archive every folder but Drafts and Junk (default)."),
)

limit_options = stacked(
    _value("--connections", "N", "To the relay, at once.", type=click.IntRange(1, 50)),
    _value("--per-minute", "N", "Messages sent a minute; 0 for no limit.", type=LIMIT),
    _value("--per-hour", "N", "Messages sent an hour; 0 for no limit.", type=LIMIT),
    _value("--per-day", "N", "Recipients a day; 0 for no limit.", type=LIMIT),
    _value("--daily-mb", "N", "Megabytes downloaded a day; 0 for no limit.", type=LIMIT),
)

lifetime_options = stacked(
    _choice(
        "--after",
        ["nothing", "seen", "move", "delete"],
        "What to do on the server with archived, forwarded mail. move and delete need --apply.",
    ),
    _value("--after-days", "N", "Wait this many days first.", type=click.IntRange(0, 36_500)),
    _value("--after-folder", "NAME", "Where --after move puts it."),
    _value("--keep", "TIME", "Purge mail at this age (90d, 10y, forever). Shorter needs --apply."),
    apply_option,
)

all_options = stacked(
    server_options, login_options, folder_options, limit_options, lifetime_options
)

"""The `pimail` command. A command's module is imported only when it runs, for a fast start."""

import atexit
import gc
from importlib import import_module
from pathlib import Path

import click

from pimail.cli.output import fail
from pimail.errors import PimailError
from pimail.home import Home
from pimail.private_files import PRIVATE_UMASK, set_umask

# Command -> its module in this package, in the order of the help page.
COMMANDS = {
    "demo": "demo",
    "init": "init",
    "mailbox": "mailbox",
    "mapping": "mapping",
    "cert": "cert",
    "run": "run",
    "status": "status",
    "show": "show",
    "doctor": "doctor",
    "verify": "verify",
    "queue": "queue",
    "forward": "forward",
    "held": "held",
    "rule": "rule",
    "alert": "alert",
    "search": "search",
    "index": "index",
    "contacts": "contacts",
    "import": "transfer",
    "export": "transfer",
    "restore": "transfer",
    "purge": "retention",
    "erase": "erase",
    "legal-hold": "legal_hold",
    "backup": "backup",
    "db": "db",
    "service": "service",
    "completion": "completion",
    "tray": "tray",
}


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module = import_module(f"pimail.cli.{COMMANDS[cmd_name]}")
        command: click.Command = getattr(module, cmd_name.replace("-", "_") + "_command")
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in COMMANDS and not ctx.resilient_parsing:
            from difflib import get_close_matches

            for nearest in get_close_matches(args[0], COMMANDS, n=1):
                ctx.fail(f"No such command {args[0]!r}. Did you mean {nearest!r}?")
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: click.Context) -> None:
        try:
            super().invoke(ctx)
        except PimailError as error:
            fail(str(error))
            ctx.exit(error.exit_status)


@click.group(cls=Commands, name="pimail", context_settings={"help_option_names": ["-h", "--help"]})
@click.option(
    "--home",
    type=click.Path(file_okay=False, path_type=Path),
    envvar="PIMAIL_HOME",
    show_envvar=True,
    help="The folder that holds the settings, the key and the private database.",
)
@click.version_option(package_name="pimail")
@click.pass_context
def main(ctx: click.Context, home: Path | None) -> None:
    """Archive IMAP mailboxes in PostgreSQL and forward their mail."""
    atexit.register(gc.freeze)  # a last collection would take a sixth of a short command's time
    # Covers every file and parent directory that a command or its child processes create.
    ctx.with_resource(set_umask(PRIVATE_UMASK))
    ctx.obj = Home.locate(home)

"""How commands print. Text from mail stays text: it can neither move the cursor nor be markup."""

from collections.abc import Iterable, Sequence
from datetime import datetime

import click

from pimail.text import encode_json, remove_bidi_marks, sanitize_output

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
apply_option = click.option(
    "--apply", is_flag=True, help="Do it, instead of saying what it would do."
)


def say(text: str = "") -> None:
    click.echo(sanitize_output(text, keep="\n\t"))


def fail(text: str) -> None:
    click.echo(sanitize_output(text, keep="\n\t"), err=True)


def print_styled(text: str) -> None:
    """Print text that has click.style() sequences around parts that printable() returned."""
    click.echo(remove_bidi_marks(text))


def next_step(command: str) -> None:
    say(f"Next: {command}")


def print_json(value: object) -> None:
    click.echo(encode_json(value, indent=True))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print aligned columns, one line a row, so that the output also suits grep."""
    lines = [list(headings), *([_cell(value) for value in row] for row in rows)]
    padded = map(_padded, zip(*lines, strict=True))
    click.echo("\n".join("  ".join(line).rstrip() for line in zip(*padded, strict=True)))


def local_time(moment: datetime) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M}"


def _padded(column: Sequence[str]) -> list[str]:
    from rich.cells import cell_len

    lengths = [len(cell) if cell.isascii() else cell_len(cell) for cell in column]
    width = max(lengths)
    return [cell + " " * (width - length) for cell, length in zip(column, lengths, strict=True)]


def _cell(value: object) -> str:
    if isinstance(value, datetime):
        return local_time(value)
    return "" if value is None else sanitize_output(str(value))

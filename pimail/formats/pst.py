"""Outlook's PST and OST files, through libpst's readpst.

readpst exits with 0 after it has skipped items or attachments, and says so only in its debug log.
That log also holds mail, so it is read from a pipe and never written to disk.
"""

import os
import re
import subprocess
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from tempfile import TemporaryFile

from pimail.formats.found import Skipped, Unreadable
from pimail.text import count

# One .eml a message, bodies in UTF-8, mail only, "Deleted Items" included, the log at level INFO.
# One job: several number their files by chance.
READPST = ("readpst", "-e", "-8", "-t", "e", "-D", "-j", "0", "-q", "-L", "2")

_LOG_PREFIX = re.compile(rb"readpst\.c\(\d+\) ")
_FOLDER_START = "about to try creating "
_FOLDER_END = re.compile(
    r"processed item count for folder (.*) is (\d+), skipped (\d+), total (\d+)"
)
_UNKNOWN_CLASS = re.compile(r"Unknown item type \d+ \((.*?)\) name")
_FILTERED_ITEM = re.compile(r"skipping (contact|journal entry|appointment):")
_NON_MAIL_CLASS = re.compile(
    r"IPM\.(Activity|Appointment|Configuration|Contact|DistList|Microsoft|Rule|StickyNote|Task)\b",
    re.IGNORECASE,
)
_FAILURES = {
    "A NULL item was seen": "could not parse {items}",
    "ERROR item's desc record is NULL": "could not parse {items}",
    "removing empty output file": "wrote nothing for {items}",
    "Couldn't find ID pointer": "omitted {attachments}",
    "write_embedded_message: ": "omitted {attachments}",
}


def extract_messages(pst: Path, output_directory: Path, origin: str) -> list[Unreadable | Skipped]:
    """Write the messages of pst under output_directory, and return what was left out."""
    read_end, write_end = os.pipe()
    with os.fdopen(read_end, "rb") as log, TemporaryFile() as output:
        try:
            process = subprocess.Popen(
                [*READPST, "-d", f"/dev/fd/{write_end}", "-o", output_directory, pst.absolute()],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=[write_end],
                env=os.environ | {"TZ": "UTC"},  # the same dates, wherever the import is repeated
            )
        except FileNotFoundError:
            reason = "reading it needs readpst. Install Debian's pst-utils or Homebrew's libpst"
            return [Unreadable(origin, reason)]
        finally:
            os.close(write_end)
        with process, log:  # on an exception, closing the log ends readpst with SIGPIPE
            omissions = list(_parse_log(log, origin))
        output.seek(0)
        # With -q it prints nothing but errors, and does not fail for each of them.
        errors = " ".join(output.read(2000).decode(errors="replace").split())[:300]
    if errors:
        omissions.append(Unreadable(origin, f"readpst could not read all of it: {errors}"))
    elif process.returncode:
        omissions.append(Unreadable(origin, f"readpst failed with status {process.returncode}"))
    return omissions


def _parse_log(lines: Iterable[bytes], origin: str) -> Iterator[Unreadable | Skipped]:
    """Yield one omission for each folder and cause."""
    # For each folder that readpst is in: the count of each (kind of omission, reason template).
    stack: list[Counter[tuple[type[Unreadable | Skipped], str]]] = []
    previous_message = ""
    for line in lines:
        # Some messages lack their newline, so one line may hold several.
        for text in _LOG_PREFIX.split(line)[1:] if b"readpst.c(" in line else ():
            message = text.decode(errors="replace")
            if message.startswith(_FOLDER_START):
                if not previous_message.startswith(_FOLDER_START):  # a retry under another name
                    stack.append(Counter())
            elif stack and (end := _FOLDER_END.match(message)):
                folder = f"{origin}: {end[1]}"
                for (kind, reason), number in stack.pop().items():
                    counts = {
                        "items": count(number, "item"),
                        "attachments": count(number, "attachment"),
                    }
                    yield kind(folder, reason.format(**counts))
                found_count, listed_count = int(end[2]) + int(end[3]), int(end[4])
                if found_count < listed_count:
                    reason = f"it lists {listed_count:,} items, and readpst found {found_count:,}"
                    yield Unreadable(folder, reason)
            elif stack and (cause := _classify_log_message(message)):
                stack[-1][cause] += 1
            previous_message = message


def _classify_log_message(message: str) -> tuple[type[Unreadable | Skipped], str] | None:
    if filtered := _FILTERED_ITEM.match(message):
        return Skipped, f"{{items}} of type {filtered[1]}, which is not mail"
    if unknown := _UNKNOWN_CLASS.match(message):
        message_class = re.sub(r"[^\w.()-]", "?", unknown[1])
        if _NON_MAIL_CLASS.match(message_class):
            return Skipped, f"{{items}} of class {message_class}, which is not mail"
        return Unreadable, f"readpst does not export {{items}} of class {message_class}"
    for prefix, reason in _FAILURES.items():
        if message.startswith(prefix):
            return Unreadable, f"readpst {reason}"
    return None

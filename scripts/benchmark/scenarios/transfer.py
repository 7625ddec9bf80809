"""Mail in and out: import, export, restore, and the commands that sweep the whole archive."""

import os
from dataclasses import replace

from pimail.formats.mbox import entry
from pimail.store.database import connect
from scripts.benchmark.mail import MAILBOX, Mail, arrival, office, tiny
from scripts.benchmark.processes import expect
from scripts.benchmark.product import installation, run_once
from scripts.benchmark.report import Row, at_least, at_most, rate, scenario

OFFICE_MESSAGES_PER_MB = 8.7
# In this order, since the last leaves nothing. Each takes the path of a folder for its output.
SWEEPS = (
    "export {}/eml",
    "export {}/mail.mbox",
    "export {}/Maildir --format maildir",
    "verify",
    "db rekey",
    "purge --apply",
)


@scenario(size=10_000)
def import_mbox(bench, size):
    """Import an mbox, beside archiving the same mail over IMAP."""
    for mail in (Mail(office, size), Mail(tiny, size)):
        ours = bench.median(run_import, mail).seconds
        imap = bench.median(run_once, mail, 0, forward=False).seconds
        yield Row(
            f"import an mbox: {size:,} {mail.kind.__name__} messages",
            rate(size, ours),
            f"over IMAP {rate(size, imap)}",
            at_least(imap / ours, "x", 1),
        )


@scenario(size=5000)
def import_memory(bench, size):
    """Peak memory for an mbox of SIZE MB, and for a tenth of it."""
    count = max(round(size * OFFICE_MESSAGES_PER_MB), 10)
    small, large = (bench.median(run_import, Mail(office, n)) for n in (count // 10, count))
    yield Row(
        f"peak memory, importing {large.facts['bytes'] / 1e6:,.0f} MB",
        f"{large.peak_mb:.0f} MB, {rate(count, large.seconds)}",
        f"{small.peak_mb:.0f} MB for a tenth",
        at_most(large.peak_mb / small.peak_mb, "x", 1.25),
    )


@scenario(size=10_000)
def sweeps(bench, size):
    """Export, verify, rekey and purge, on SIZE office messages and on a tenth. Run once."""
    few = max(size // 10, 1)
    small, large = (_sweep(bench, Mail(office, count)) for count in (few, size))
    for command, run in large.items():
        yield Row(
            f"`pimail {command.format('DEST')}`, {size:,} messages",
            f"{rate(size, run.seconds)}, {run.peak_mb:.0f} MB",
            f"{rate(few, small[command].seconds)}, {small[command].peak_mb:.0f} MB for {few:,}",
        )


@scenario(size=2000)
def restore(bench, size):
    """Compare a folder with the archive, then restore it to another. Run once."""
    with (
        bench.accounts(Mail(office, size)) as (account,),
        bench.network() as network,
        installation(bench) as pimail,
    ):
        pimail.add(account, network)
        pimail.prepare("run", "--once", "--no-index")
        for command in ("verify --source", "restore --apply"):
            seconds = pimail.timed(*command.split()).seconds
            yield Row(f"`pimail {command}`, {size:,} messages", rate(size, seconds))
        expect("restored messages", len(account.uids("Restored")), size)


def run_import(bench, mail):
    with installation(bench) as pimail:
        return _import(bench, pimail, mail)


def write_mbox(bench, pimail, mail):
    path = pimail.home.path.parent / "old.mbox"
    with path.open("wb") as file:
        for number, raw in enumerate(mail.messages(bench.seed)):
            # With another sender, it is read as a foreign mbox is.
            file.write(entry(raw, arrival(number)).replace(b"pimail", b"MAILER-DAEMON", 1))
        file.flush()
        os.fsync(file.fileno())
    return path


def _import(bench, pimail, mail):
    path = write_mbox(bench, pimail, mail)
    run = pimail.timed("import", path, "--mailbox", MAILBOX)
    expect("imported messages", pimail.count("t_archive"), mail.count)
    return replace(run, facts={"bytes": path.stat().st_size})


def _sweep(bench, mail):
    with installation(bench) as pimail:
        _import(bench, pimail, mail)
        with connect(pimail.home) as db:  # all of it has been judged, and has expired
            db.execute("DELETE FROM pimail.t_job")
            db.execute("UPDATE pimail.t_archive SET c_validated = true")
            db.execute("UPDATE pimail.t_mailbox SET c_lifetime = '1 day'")
        folder = pimail.home.path.parent
        runs = {command: pimail.timed(*command.format(folder).split()) for command in SWEEPS}
        expect("messages after the purge", pimail.count("t_archive"), 0)
        return runs

"""Legal holds, erasure, --after delete and the schema upgrade."""

from pimail.store.location import private_cluster
from scripts.benchmark.mail import MAILBOX, Mail, office, tiny
from scripts.benchmark.processes import expect
from scripts.benchmark.product import Installation, installation
from scripts.benchmark.report import Row, rate, scenario
from scripts.benchmark.scenarios.transfer import write_mbox
from tests.upgrade.releases import extract_release

# Each domain has sent about one message in 300.
RETENTION_COMMANDS = (
    "search with:company1.example",
    "legal-hold with:company1.example",
    "erase with:company2.example",
    "erase with:company2.example --apply",
)


@scenario(size=100_000)
def retention(bench, size):
    """Upgrade an archive of release 0.1.0, then hold and erase: SIZE small messages and a tenth."""
    small_size = max(size // 10, 1)
    small, large = (_time_commands(bench, Mail(tiny, count)) for count in (small_size, size))
    for work, seconds in large.items():
        yield Row(
            f"{work}, {size:,}", f"{seconds:.2f} s", f"{small[work]:.2f} s for {small_size:,}"
        )


@scenario(size=2000)
def after_delete(bench, size):
    """Archive SIZE office messages, then verify and delete them at the source. Run once."""
    with (
        bench.accounts(Mail(office, size)) as (account,),
        bench.network() as network,
        installation(bench) as pimail,
    ):
        pimail.add(account, network)
        archive_seconds = pimail.timed("run", "--once", "--no-index").seconds
        pimail.prepare("mailbox", "edit", account.user, "--after", "delete", "--apply")
        delete_seconds = pimail.timed("run", "--once", "--no-index").seconds
        expect("messages left on the server", len(account.uids()), 0)
    yield Row(
        f"`--after delete`, {size:,} messages",
        rate(size, delete_seconds),
        f"archiving them {rate(size, archive_seconds)}",
    )


def _time_commands(bench, mail):
    with bench.scratch() as directory:
        pimail, release = Installation(directory), extract_release("0.1.0", directory)
        release.run_command(pimail.home, "init")
        try:
            mbox_path = write_mbox(bench, pimail, mail)
            release.run_command(pimail.home, "import", mbox_path, "--mailbox", MAILBOX)
            seconds = {"upgrade from 0.1.0": pimail.timed("mailbox", "list").seconds}
            for command in RETENTION_COMMANDS:
                seconds[f"`pimail {command}`"] = pimail.timed(*command.split()).seconds
            expect("erasures", pimail.count("t_erasure WHERE c_messages <> '{}'"), 1)
            return seconds
        finally:
            private_cluster(pimail.home).stop()

"""All that is known about an installation at one moment: from its database, and from its home."""

import math
import shutil
from contextlib import suppress
from datetime import datetime, timedelta

from msgspec import Struct
from msgspec.structs import replace

from pimail.errors import PimailError
from pimail.home import Home
from pimail.ops.channels import load_channels
from pimail.ops.ledger import load_ledger
from pimail.store import status as store
from pimail.store.certificates import Expiring, expiring
from pimail.store.database import Connection
from pimail.store.index import IndexHealth, index_health
from pimail.store.location import private_cluster
from pimail.store.standing_holds import StandingHold, list_standing_holds
from pimail.store.status import Daemon, MailboxState, Overview, Pace, Snag


class Flow(Struct, frozen=True):
    database: Overview
    daemons: list[Daemon]
    mailboxes: list[MailboxState]
    snags: list[Snag]
    certificates: list[Expiring]
    index: IndexHealth
    standing_holds: list[StandingHold] = []


class Disk(Struct, frozen=True):
    path: str
    free: int
    total: int


class Machine(Struct, frozen=True):
    disks: list[Disk]
    alerts: dict[str, str]  # each one's name, and its last error or ""


def read_flow(db: Connection) -> Flow:
    overview, daemons = store.load_overview(db), store.live_daemons(db)
    mailboxes = store.mailbox_states(db)
    paces = store.load_paces(db, [box.id for box in mailboxes if box.backlog and daemons])
    for position, box in enumerate(mailboxes):
        if box.id in paces and not box.error:
            end = backlog_end(box.backlog, paces[box.id], daemons[0].started, overview.now)
            mailboxes[position] = replace(box, backlog_ends=end)
    snags, holds = store.load_snags(db), list_standing_holds(db)
    return Flow(overview, daemons, mailboxes, snags, expiring(db), index_health(db), holds)


def backlog_end(backlog: int, pace: Pace, started: datetime, now: datetime) -> datetime | None:
    """At the speed of the last hours, unless the provider's daily allowance runs out first."""
    ends = []
    if pace.recent_since and pace.recent_messages:
        elapsed = now - max(pace.recent_since, started)
        ends.append(elapsed.total_seconds() * backlog / pace.recent_messages)
    if pace.allowance:
        beyond_today = backlog * pace.bytes / pace.messages - max(pace.allowance - pace.bytes, 0)
        if beyond_today > 0:
            ends.append(math.ceil(beyond_today / pace.allowance) * 25 * 3600)
    with suppress(OverflowError):
        return now + timedelta(seconds=max(ends)) if ends else None
    return None


def read_machine(home: Home) -> Machine:
    try:
        ledger = load_ledger(home)
        alerts = {c.name: ledger[c.id].error if c.id in ledger else "" for c in load_channels(home)}
    except PimailError as error:
        alerts = {"anyone": str(error)}
    return Machine(_disks(home), alerts)


def _disks(home: Home) -> list[Disk]:
    """Those of the home, the spool and the private database, each once."""
    disks: dict[int, Disk] = {}
    for path in (home.path, home.spool, private_cluster(home).data):
        with suppress(OSError):
            usage = shutil.disk_usage(path)
            disks.setdefault(path.stat().st_dev, Disk(str(path), usage.free, usage.total))
    return list(disks.values())

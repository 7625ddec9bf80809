"""The limits that end a loop of unmarked messages, and the ordinary mail that stays below them."""

from datetime import UTC, datetime, timedelta

import pytest

from pimail.mail import parts
from pimail.mail.exchanges import is_loop, needs_history
from pimail.mail.routing import Job, Mapping, MessageSummary, RecentForward, Routing
from pimail.mail.signs import signs
from tests.support.samples import MAILBOX, letter

DESK, COLLEAGUE = "desk@help.example.net", "jane@example.org"
MAPPINGS = {1: Mapping(1, "team", (DESK, COLLEAGUE), (), (), False, False)}
START = datetime(2027, 1, 1, tzinfo=UTC)


def format_ticket_subject(index):
    return f"[Ticket A{index + 100}] received"


def format_distinct_subject(index):
    return f"About {chr(0x4E00 + index)}"


def find_held_round(author, format_subject, minutes=1, size=1, has_trigger=True, **fields):
    """Simulate 120 rounds of size messages each. Return the first held round, from 1, or None."""
    raw = letter(from_=author, **fields)
    root = parts.parse(raw)
    trigger = RecentForward(MessageSummary("client@example.com", "Order", None, START), START)
    forwards = [trigger] if has_trigger else []
    for index in range(120):
        now = START + timedelta(minutes=minutes * (index + 1))
        summary = MessageSummary(author, format_subject(index), None, now)
        routing = Routing(MAILBOX, MAILBOX, b"salt", MAPPINGS, recent_forwards=tuple(forwards))
        job = Job(1, 1, 0, 1, "", author, now, None, False, True, {1: START}, (), summary=summary)
        if is_loop(job, routing, raw, root.headers, signs(raw, root)):
            assert needs_history(job, routing, raw)
            return index + 1
        forwards[:0] = [RecentForward(summary, now + timedelta(seconds=1))] * size
    return None


@pytest.mark.parametrize(
    ("author", "format_subject", "options", "expected_round"),
    [
        (DESK, format_ticket_subject, {}, 11),
        (DESK, lambda index: "[list] " * index + "Order", {"has_trigger": False}, 11),
        (DESK, format_distinct_subject, {"auto_submitted": "auto-generated"}, 11),
        ("noreply@example.net", format_ticket_subject, {}, 11),
        ("member@example.org", format_distinct_subject, {"auto_submitted": "auto-replied"}, 11),
        (MAILBOX, lambda _: "Order", {"sender": DESK, "list_id": "<desk.example.net>"}, 11),
        (DESK, format_distinct_subject, {}, 31),
        (DESK, format_ticket_subject, {"has_trigger": False}, 31),
        (DESK, format_ticket_subject, {"minutes": 15}, 101),
        (DESK, format_distinct_subject, {"size": 40}, 4),
    ],
)
def test_loop_is_held(author, format_subject, options, expected_round):
    assert find_held_round(author, format_subject, **options) == expected_round


@pytest.mark.parametrize(
    ("author", "options"),
    [
        (COLLEAGUE, {"minutes": 61}),
        (COLLEAGUE, {"minutes": 0, "has_trigger": False}),
        ("client@example.com", {}),
        ("alerts@example.org", {"auto_submitted": "auto-generated"}),
        (MAILBOX, {}),
    ],
    ids=["intervals", "one batch", "correspondent", "alerts", "sent mail"],
)
def test_ordinary_series_is_not_held(author, options):
    assert find_held_round(author, format_ticket_subject, **options) is None

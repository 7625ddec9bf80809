"""Detects a loop with a program that answers each forward with a new, unmarked message.

No single message identifies such a loop. The evidence is a series of rounds, in each of which a
message of one author arrived after the previous one was forwarded. The less the messages resemble
a program's, the more rounds are required.
"""

import re
from collections.abc import Sequence
from datetime import timedelta

from pimail.mail.authentication import get_organization
from pimail.mail.headers import Headers
from pimail.mail.loopmark import may_answer_a_forward
from pimail.mail.routing import Job, MessageSummary, RecentForward, Routing
from pimail.mail.signs import Signs

WINDOW = timedelta(hours=1)  # also the longest interval between two rounds of one exchange
MAX_SIMILAR_ROUNDS = 10  # within WINDOW
MAX_ROUNDS = 30  # within WINDOW
# For a slow loop, and for one that several programs amplify in each round.
MAX_MESSAGES = 100
MIN_ROUNDS = 3

_TOKEN = re.compile(r"\w+")


def needs_history(job: Job, routing: Routing, raw: bytes) -> bool:
    """A superset of _may_be_responder that does not parse raw."""
    return (
        routing.is_in_target_organization(job.author)
        or job.author == routing.sender
        or may_answer_a_forward(raw)
    )


def is_loop(job: Job, routing: Routing, raw: bytes, headers: Headers, signs: Signs) -> bool:
    message = job.summary
    if not message or not _may_be_responder(job, routing, raw, headers, signs):
        return False
    earlier = [each for each in routing.recent_forwards if each.created_at < message.arrived_at]
    own = [each for each in earlier if each.message.author == message.author]
    rounds = _list_rounds(message, own)
    if len(rounds) < MIN_ROUNDS:
        return False
    if sum(each.created_at >= rounds[-1].created_at for each in own) >= MAX_MESSAGES:
        return True
    recent = [each for each in own if each.created_at > message.arrived_at - WINDOW]
    if len(_list_rounds(message, recent)) >= MAX_ROUNDS:
        return True
    similar = [each for each in recent if _is_same_topic(message, each.message)]
    if len(_list_rounds(message, similar)) >= MAX_SIMILAR_ROUNDS:
        return True
    # A person can send a numbered series too, so it must follow a forward of other mail.
    template = _mask_numbers(message.subject)
    if not signs.declares_automatic:
        recent = [each for each in recent if _mask_numbers(each.message.subject) == template]
    series = _list_rounds(message, recent)
    return len(series) >= MAX_SIMILAR_ROUNDS and any(
        each.message.author != message.author and _is_answered_by(each, series[-1].message)
        for each in earlier
    )


def _may_be_responder(
    job: Job, routing: Routing, raw: bytes, headers: Headers, signs: Signs
) -> bool:
    if routing.is_target(job.author) or may_answer_a_forward(raw):
        return True
    if job.author == routing.sender:  # a list can keep the forward's From address
        senders = [each for name in ("sender", "reply-to") for each in headers.addresses(name)]
        return signs.bulk and any(routing.is_target(each.address.lower()) for each in senders)
    # Alerts and colleagues' mail from the mailbox's own organization are not responses.
    is_external = get_organization(job.author or "") != get_organization(routing.mailbox)
    return routing.is_in_target_organization(job.author) and (is_external or signs.declares_reply)


def _list_rounds(message: MessageSummary, forwards: Sequence[RecentForward]) -> list[RecentForward]:
    """The chain of forwards that leads to message. forwards and the result are newest first."""
    rounds = []
    for forward in forwards:
        if _is_answered_by(forward, message):
            rounds.append(forward)
            message = forward.message
    return rounds


def _is_answered_by(forward: RecentForward, message: MessageSummary) -> bool:
    return forward.created_at < message.arrived_at < forward.created_at + WINDOW


def _is_same_topic(message: MessageSummary, earlier: MessageSummary) -> bool:
    """The same thread, or the same subject with an optional prefix or suffix."""
    return (
        (message.thread is not None and message.thread == earlier.thread)
        or message.subject == earlier.subject
        or (bool(earlier.subject) and earlier.subject in message.subject)
    )


def _mask_numbers(subject: str) -> str:
    """Replace each token that contains a digit, such as a ticket id."""
    return _TOKEN.sub(lambda token: token[0] if token[0].isalpha() else "#", subject)

"""Decides whether a message that mappings cover is forwarded, suppressed or held.

SUPPRESSION_CHECKS need positive identification. The scanners and rules come next, so that mail
which HOLD_CHECKS then hold has been scanned. The user's release overrides any hold, and nothing
else.
"""

from collections.abc import Callable, Sequence
from datetime import datetime

from msgspec import Struct

from pimail.mail import exchanges, loops
from pimail.mail.authentication import find_own_author, has_failed_dmarc
from pimail.mail.dating import MAX_TRANSIT_TIME
from pimail.mail.parts import Part
from pimail.mail.reasons import ReasonCode
from pimail.mail.routing import Delivery, Job, Routing
from pimail.mail.rules import Rule, first_match
from pimail.mail.signs import Signs

MAX_HOPS = 50  # as in Postfix
MAX_UNMATCHED_BOUNCES = 5  # for one address, within store.jobs.UNMATCHED_BOUNCE_WINDOW


class Case(Struct, frozen=True):
    job: Job
    routing: Routing
    rules: Sequence[Rule]
    raw: bytes
    root: Part
    signs: Signs
    # Shows the message to the scanners, for their refusal and their spam score.
    examine: Callable[[bytes], tuple[str | None, float | None]]


class Decision(Struct, frozen=True):
    """A covering mapping that is in neither tuple suppresses the message."""

    mappings: tuple[int, ...] = ()  # to forward by
    held_mappings: tuple[int, ...] = ()
    code: ReasonCode | None = None
    reason: str | None = None


def suppress_loop(case: Case) -> Decision | None:
    routing = case.routing
    if loops.has_passed(case.job, case.signs, routing.mailbox, routing.salt):
        return Decision(code=ReasonCode.LOOP, reason="this mailbox has already forwarded it")
    return None


def suppress_bounce(case: Case) -> Decision | None:
    if loops.get_own_bounce(case.signs, case.routing):
        return Decision(code=ReasonCode.BOUNCE, reason="it reports on one of our forwards")
    return None


def suppress_automatic_reply(case: Case) -> Decision | None:
    if loops.is_automatic_reply(case.job, case.signs, case.routing):
        reason = "it is an automatic reply to a forward"
        return Decision(code=ReasonCode.AUTOMATIC_REPLY, reason=reason)
    return None


def hold_forged_author(case: Case) -> Decision | None:
    headers, own_addresses = case.root.headers, (case.routing.mailbox, case.routing.sender)
    if has_failed_dmarc(headers) and (author := find_own_author(headers, own_addresses)):
        reason = f"it claims to be from {author:.254}, in this mailbox's domain, and failed DMARC"
        return _hold(case, ReasonCode.FORGED_AUTHOR, reason)
    return None


def hold_possible_loop(case: Case) -> Decision | None:
    if loops.has_loop_token(case.signs, case.routing.salt):
        reason = "it has this mailbox's loop token, but is not a copy of a forward"
    elif case.signs.hops > MAX_HOPS:
        reason = f"it has passed {case.signs.hops} servers, so it is probably in a loop"
    elif exchanges.is_loop(case.job, case.routing, case.raw, case.root.headers, case.signs):
        reason = "its author keeps answering the forwards, as an autoresponder would"
    elif any(
        case.routing.unmatched_bounce_counts.get(address, 0) >= MAX_UNMATCHED_BOUNCES
        for address in loops.list_unmatched_recipients(case.signs, case.routing)
    ):
        reason = "bounces for the same recipient keep arriving, and may be caused by the forwards"
    else:
        return None
    return _hold(case, ReasonCode.POSSIBLE_LOOP, reason)


def hold_possible_report(case: Case) -> Decision | None:
    signs = case.signs
    if loops.may_be_own_bounce(signs, case.routing) or (
        loops.is_direct_reply(signs, case.routing) and (signs.bounce or signs.declares_automatic)
    ):
        reason = "it may be a bounce or an automatic reply to a forward"
        return _hold(case, ReasonCode.POSSIBLE_REPORT, reason)
    return None


def scanners_and_rules(case: Case) -> Decision | None:
    job = case.job
    refusal, spam_score = (None, None) if job.released else case.examine(case.raw)
    if refusal:
        return _hold(case, ReasonCode.SCANNER, refusal)
    rule = first_match(
        case.rules,
        case.raw,
        case.root,
        mailbox=case.routing.mailbox,
        folders=job.folders,
        spam_score=spam_score,
        released=job.released,
    )
    if rule is None:
        return None
    if rule.action != "forward":
        held_mappings = tuple(job.covered) if rule.action == "hold" else ()
        return Decision((), held_mappings, ReasonCode.RULE, f"the rule “{rule.name}” matched")
    named = tuple(id for id in job.covered if case.routing.mappings[id].name in rule.mappings)
    if not named:
        reason = f"the rule “{rule.name}” names no mapping that covers it"
        return _hold(case, ReasonCode.RULE, reason)
    return Decision(named)


SUPPRESSION_CHECKS = (suppress_loop, suppress_bounce, suppress_automatic_reply)
HOLD_CHECKS = (hold_forged_author, hold_possible_loop, hold_possible_report)


def decide(case: Case) -> Decision:
    for check in SUPPRESSION_CHECKS:
        if decision := check(case):
            return decision
    decision = scanners_and_rules(case) or _use_default_mappings(case)
    if case.job.released or not decision.mappings:
        return decision
    for check in HOLD_CHECKS:
        if hold := check(case):
            return hold
    return _hold_old_mail(case, decision)


def reason_to_skip(case: Case, delivery: Delivery) -> str | None:
    """Why one recipient is left out of an automatic forward."""
    salt = case.routing.siblings.get(delivery.address)
    if salt and loops.has_passed(case.job, case.signs, delivery.address, salt):
        return "it came through that mailbox"
    if (
        delivery.address == case.job.author
        and loops.is_direct_reply(case.signs, case.routing)
        and not (case.job.released or has_failed_dmarc(case.root.headers))
    ):
        return "it is their own reply to a forward"
    return None


def _use_default_mappings(case: Case) -> Decision:
    if mappings := tuple(id for id in case.job.covered if not case.routing.mappings[id].by_rule):
        return Decision(mappings)
    return Decision(code=ReasonCode.NO_RULE, reason="no rule sends it anywhere")


def _hold_old_mail(case: Case, decision: Decision) -> Decision:
    """Each mapping has its own start, so the mappings for which the mail is new still forward."""
    old_dates = {
        id: date for id in decision.mappings if (date := _get_old_date(case, case.job.covered[id]))
    }
    if not old_dates:
        return decision
    return Decision(
        tuple(id for id in decision.mappings if id not in old_dates),
        tuple(old_dates),
        ReasonCode.OLD_MAIL,
        f"it dates from {min(old_dates.values()):%Y-%m-%d}, and has only now turned up",
    )


def _get_old_date(case: Case, earliest_arrival: datetime) -> datetime | None:
    """The message's date, if that is before earliest_arrival."""
    arrived, signs = case.job.arrived, case.signs
    if arrived < earliest_arrival:
        # The provider's Received field outranks a wrong INTERNALDATE.
        return None if signs.received_at and signs.received_at >= earliest_arrival else arrived
    # A migration gives years of mail today's INTERNALDATE.
    written = signs.written_at
    is_old = written and written < earliest_arrival and arrived - written > MAX_TRANSIT_TIME
    return written if is_old else None


def _hold(case: Case, code: ReasonCode, reason: str) -> Decision | None:
    return None if case.job.released else Decision((), tuple(case.job.covered), code, reason)

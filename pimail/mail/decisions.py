"""Adds a Decision to a Verdict: each covering mapping gets deliveries, a hold or a suppression."""

from msgspec.structs import replace

from pimail.mail import loops
from pimail.mail.judging import Case, Decision, decide, reason_to_skip
from pimail.mail.reasons import ReasonCode
from pimail.mail.routing import Delivery
from pimail.mail.verdict import Suppression, Unsent, Verdict
from pimail.text import storable


def add_decision(verdict: Verdict, case: Case) -> tuple[Verdict, list[Delivery]]:
    """Decide on one variant. Return the extended verdict, and the deliveries to compose."""
    decision = decide(case) if case.job.covered else Decision()
    judged = tuple(id for id in case.job.covered if id not in decision.held_mappings)
    deliveries: list[Delivery] = []
    skipped: list[Unsent] = []
    suppressions = []
    for id in judged:
        if id not in decision.mappings:
            suppressions.append(_build_suppression(id, decision))
            continue
        included, excluded = _split_recipients(case, id)
        deliveries += included
        skipped += excluded
        if not included:
            suppressions.append(Suppression(id, ReasonCode.RECIPIENTS_SKIPPED, excluded[0].reason))
    unmatched = loops.list_unmatched_recipients(case.signs, case.routing) if deliveries else []
    verdict = replace(
        verdict,
        judged=verdict.judged + judged,
        suppressions=(*verdict.suppressions, *suppressions),
        unsent=(*verdict.unsent, *skipped),
        bounce=verdict.bounce or loops.get_own_bounce(case.signs, case.routing),
        unmatched_recipients=verdict.unmatched_recipients or tuple(map(storable, unmatched)),
    )
    # Of several variants' reasons, a hold outranks a suppression, and any other hold OLD_MAIL.
    if decision.reason and (
        not verdict.held or (decision.held_mappings and verdict.hold_code == ReasonCode.OLD_MAIL)
    ):
        hold_code = decision.code.value if decision.code and decision.held_mappings else None
        verdict = replace(verdict, hold_code=hold_code, reason=storable(decision.reason))
    return verdict, deliveries


def _build_suppression(mapping_id: int, decision: Decision) -> Suppression:
    if decision.code and decision.reason and not decision.held_mappings:
        return Suppression(mapping_id, decision.code, storable(decision.reason))
    return Suppression(mapping_id, ReasonCode.NO_RULE, "no rule sends it to this mapping")


def _split_recipients(case: Case, mapping_id: int) -> tuple[list[Delivery], list[Unsent]]:
    included, excluded = [], []
    for address in case.routing.mappings[mapping_id].recipients:
        delivery = Delivery(mapping_id, address)
        if reason := reason_to_skip(case, delivery):
            excluded.append(Unsent(delivery, reason, waits=False))
        else:
            included.append(delivery)
    return included, excluded

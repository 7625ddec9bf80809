"""The Redactor's work: a verdict for each job, whatever its message does to the code.

An outage (a scanner down, the key missing) makes the job wait. Any other failure is the
message's own: it is set aside, locked, with the reason, and the rest flows.
"""

from datetime import UTC, datetime
from functools import partial
from time import monotonic

from msgspec.structs import replace

from pimail import logs
from pimail.errors import PimailError, TemporaryError
from pimail.home import Home
from pimail.mail import parts
from pimail.mail.authentication import has_failed_dmarc
from pimail.mail.banner import wording
from pimail.mail.decisions import add_decision
from pimail.mail.greylisting import RETRY_SECONDS, Greylisted, check_deferral
from pimail.mail.judging import Case
from pimail.mail.outgoing import Composer, sort_out
from pimail.mail.reasons import HELD_DELIVERY_REASON, ReasonCode
from pimail.mail.retry import backoff
from pimail.mail.routing import Delivery, Job, Jobs, Routing
from pimail.mail.rules import for_mailbox, parse_rules
from pimail.mail.signs import signs
from pimail.mail.smime import Signer
from pimail.mail.verdict import Unsent, Verdict
from pimail.net.scanners import examine
from pimail.store.secrets import unseal
from pimail.store.suspects import POISON, Suspects
from pimail.text import storable

BATCH_SECONDS = 1  # slow scanners hold back neither the verdicts so far nor a shutdown
BATCH_BYTES = 16_000_000
OUTAGE_SECONDS = (1, 30)
CERTIFICATE_SECONDS = (5, 3600)  # adding one wakes the job; this catches one that becomes valid


def job_key(id: int) -> str:
    return f"job-{id}"


def _scan_manual_deliveries(
    verdict: Verdict, case: Case, ready: list[Delivery]
) -> tuple[Verdict, list[Delivery]]:
    """Hold the message if a scanner refuses it. Return the verdict and the deliveries to compose.

    A certificate test has no mapping, and is not scanned.
    """
    manual = [each for each in ready if each.request and each.mapping]
    if not manual or case.job.released or not (refusal := case.examine(case.raw)[0]):
        return verdict, ready
    unsent = (*verdict.unsent, *(Unsent(d, HELD_DELIVERY_REASON, waits=False) for d in manual))
    hold_code, reason = ReasonCode.SCANNER.value, storable(refusal)
    remaining = [each for each in ready if each not in manual]
    return replace(verdict, hold_code=hold_code, reason=reason, unsent=unsent), remaining


class Redacting:
    def __init__(self, home: Home, suspects: Suspects) -> None:
        self._home = home
        self._suspects = suspects
        self._wording = wording(home.settings.banner.language, home.settings.banner.wording)
        self._scanner_outage: tuple[float, str] = (0, "")  # until when, and why

    def verdicts(self, batch: Jobs) -> list[Verdict]:
        """For the first jobs of the batch. The others are simply handed out again."""
        each_alone = [[job] for job in batch.jobs if job_key(job.id) in self._suspects]
        verdicts, size, deadline = [], 0, monotonic() + BATCH_SECONDS
        for jobs in each_alone or [list(batch.jobs)]:
            with self._suspects.handling([job_key(job.id) for job in jobs if job.raw]):
                for job in jobs:
                    verdicts.append(verdict := self._safely(job, batch.routing[job.mailbox]))
                    size += sum(len(row.text) for row in verdict.outgoing)
                    if size > BATCH_BYTES or monotonic() > deadline:
                        return verdicts
        return verdicts

    def _safely(self, job: Job, routing: Routing) -> Verdict:
        blank = Verdict(job.id, job.ticket, job.mailbox, job.hdrcrc, hold_code=job.hold_code)
        if self._suspects.is_poison(job_key(job.id)):
            return replace(blank, wait=POISON)
        try:
            return self._redact(job, routing, blank)
        except Greylisted as deferral:
            return replace(blank, wait=str(deferral), wait_seconds=RETRY_SECONDS)
        except TemporaryError as outage:
            seconds = backoff(job.failures + 1, *OUTAGE_SECONDS)
            return replace(blank, wait=storable(str(outage)), wait_seconds=seconds)
        except Exception as error:
            logs.bug("cannot compose", error, message=job.id)
            return replace(blank, wait=storable(f"composing failed: {error!r:.300}"))

    def _redact(self, job: Job, routing: Routing, verdict: Verdict) -> Verdict:
        if job.is_hold_superseded:
            verdict = replace(verdict, hold_code=None)
        unsent: list[Unsent] = []
        for variant_job in (job, *job.variant_jobs):
            owed: list[Delivery] = []
            raw = variant_job.raw
            if case := None if raw is None else self._case(variant_job, routing, raw):
                verdict, owed = add_decision(verdict, case)
            ready, blocked = sort_out(routing, [*variant_job.waiting, *owed])
            unsent += blocked
            if case:
                verdict, ready = _scan_manual_deliveries(verdict, case, ready)
            if case and ready:
                rows = self._composer(case).rows(ready)
                verdict = replace(verdict, outgoing=verdict.outgoing + rows)
        if job.hold_code and verdict.hold_code == job.hold_code:
            verdict = replace(verdict, reason=None)  # already stored and logged
        unsent += verdict.unsent
        if not unsent:
            return verdict
        wait = next((each.reason for each in unsent if each.waits), None)
        seconds = backoff(job.failures + 1, *CERTIFICATE_SECONDS)
        return replace(verdict, unsent=tuple(unsent), wait=wait, wait_seconds=seconds)

    def _case(self, job: Job, routing: Routing, raw: bytes) -> Case:
        root = parts.parse(raw)
        names = [mapping.name for mapping in routing.mappings.values()]
        rules = for_mailbox(parse_rules(routing.rules), names)
        return Case(job, routing, rules, raw, root, signs(raw, root), partial(self._examine, job))

    def _composer(self, case: Case) -> Composer:
        routing, signer = case.routing, None
        # A signature would vouch for a message whose author may be forged.
        if routing.signer_key and not has_failed_dmarc(case.root.headers):
            try:
                signer = Signer(routing.signer_chain, unseal(self._home, routing.signer_key))
            except PimailError as error:
                raise TemporaryError(f"cannot sign: {error}") from error
        subject, now = self._home.settings.sending.generic_subject, datetime.now(UTC)
        return Composer(case.job, routing, case.raw, case.root, signer, self._wording, subject, now)

    def _examine(self, job: Job, raw: bytes) -> tuple[str | None, float | None]:
        """A scanner that has just failed is left alone for as long as it took to fail."""
        started = monotonic()
        if started < self._scanner_outage[0]:
            raise TemporaryError(self._scanner_outage[1])
        try:
            finding = examine(raw, self._home.settings.scanners)
        except TemporaryError as outage:
            self._scanner_outage = 2 * monotonic() - started, str(outage)
            raise
        if finding.deferral:
            age = datetime.now(UTC) - job.arrived
            return check_deferral(finding.deferral, job.failures, age), finding.spam_score
        return finding.refusal, finding.spam_score

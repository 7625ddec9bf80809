"""One SMTP connection at work: it takes letters from its relay's line, and records each result.

A result that cannot be committed is tried again until it is, and nothing else is sent meanwhile.
mail/retry.py says who is to blame for a failure; here that decides what is written down.
"""

from collections.abc import Callable, Mapping
from threading import Event
from typing import TypeVar

from msgspec.structs import replace

from pimail import logs
from pimail.actions.logins import format_plaintext_remedy, login_remedy
from pimail.errors import PimailError
from pimail.flow.line import Line
from pimail.flow.logins import login
from pimail.home import Home
from pimail.mail.retry import Failure, Reach, Step, backoff, reach
from pimail.net.endpoint import parse_endpoint
from pimail.net.smtp import Envelope, Smtp, SmtpError
from pimail.store import outbox
from pimail.store.database import Connection, DatabaseUnavailable
from pimail.store.outbox import Letter, Sent
from pimail.store.pool import PgDatabase

T = TypeVar("T")

MAX_LOST_IN_A_ROW = 3
RECONNECT_SECONDS = (15, 300)


class Sending:
    def __init__(self, home: Home, line: Line, wake: Callable[[], None]) -> None:
        self._home = home
        self._settings = home.settings.sending
        self._line = line
        self._wake = wake  # the Emitter, for more letters or more connections
        self._smtp: Smtp | None = None
        self._fresh = False  # connected for the letter in hand
        self._stopping = Event()
        self._aborted = Event()
        self._daemon = 0
        self._following: Letter | None = None
        self._unrecorded: Sent | None = None
        self.sent = 0

    def run(self, daemon: int) -> None:
        """Until the line is empty."""
        self._daemon = daemon
        while not self._stopping.is_set() and (letter := self._line.take(self._following)):
            self._following = None
            try:
                if not self._handle(letter):
                    break
            except Exception as error:
                if self._aborted.is_set():
                    return
                logs.bug("cannot send", error, message=letter.message)
                self.close()
                self._advance(None)
                failure = Failure(Step.DOT, None, f"Unexpected {error!r}")
                self._fail(letter, dict.fromkeys(letter.deliveries, failure))
                self._line.release(letter.id)
            if self._line.has_run_low():
                self._wake()
        self._advance(None)

    def close(self) -> None:
        self._line.connected.discard(self)
        if self._smtp:
            self._smtp.close()

    def stop(self) -> None:
        """From any thread: finish the message in flight, and begin no other."""
        self._stopping.set()

    def abort(self) -> None:
        """From any thread."""
        self._aborted.set()
        if smtp := self._smtp:
            smtp.abort()

    def _handle(self, letter: Letter) -> bool:
        """Return whether this connection should go on."""
        try:
            smtp = self._connection()
        except PimailError as error:
            return self._cannot_connect(letter, error)
        envelope, crowded = _envelope(letter), self._line.crowded
        if not self._advance(letter):
            self._line.clear()  # sending was paused, or what was loaded has gone stale
        elif envelope.eight_bit and not smtp.eight_bit and not letter.seven_bit:
            self._recompose(letter, "the relay takes only 7-bit mail", None, seven_bit=True)
        elif failures := self._transmit(smtp, letter, envelope):
            self._judge(smtp, letter, failures, crowded)
        else:
            self._unrecorded = Sent(letter.id, list(letter.deliveries.values()))
            self._accepted(letter, list(letter.deliveries))
            return True
        self._line.release(letter.id)
        return True

    def _connection(self) -> Smtp:
        relay, smtp = self._line.relay, self._smtp
        if (
            smtp
            and smtp.connected
            and (smtp.endpoint.url, smtp.endpoint.ca) == (relay.url, relay.ca)
        ):
            self._fresh = False
            return smtp
        self.close()
        self._advance(None)
        self._fresh = True
        endpoint = parse_endpoint(relay.url, "smtp", relay.ca)
        smtp = self._smtp = Smtp(endpoint, self._settings.timeout_seconds)
        if self._aborted.is_set():
            smtp.abort()
        first = login(self._home, relay.mailbox, "smtp")
        try:
            smtp.connect(first)
        except SmtpError as error:
            if not first.oauth or error.failure.step is not Step.LOGIN:
                raise
            smtp.connect(login(self._home, relay.mailbox, "smtp", refused=first))
        self._line.connected.add(self)
        self._wake()
        return smtp

    def _cannot_connect(self, letter: Letter, error: PimailError) -> bool:
        line = self._line
        failure = error.failure if isinstance(error, SmtpError) else None
        if isinstance(error, DatabaseUnavailable):
            line.clear()
            self._stopping.wait(1)
        elif line.connected:
            line.narrow()
            line.put_back(letter.id)
            return False
        elif not self._stopping.is_set():
            self._pause(failure or Failure(Step.CONNECT, None, str(error)))
        line.release(letter.id)
        return False

    def _transmit(self, smtp: Smtp, letter: Letter, envelope: Envelope) -> dict[str, Failure]:
        """The recipients who did not get it."""
        refused: dict[str, Failure] = {}
        try:
            refused = smtp.begin(envelope)
            if len(refused) < len(letter.deliveries):
                self._following = None if self._stopping.is_set() else self._line.reserve()
                smtp.finish(letter.data, _envelope(self._following) if self._following else None)
        except SmtpError as error:
            return dict.fromkeys(letter.deliveries, error.failure) | refused
        return refused

    def _judge(
        self, smtp: Smtp, letter: Letter, failures: Mapping[str, Failure], crowded: bool
    ) -> None:
        line = self._line
        line.refused.update(address for address, f in failures.items() if f.step is Step.RCPT)
        if accepted := [address for address in letter.deliveries if address not in failures]:
            self._accepted(letter, accepted)
            self._fail(letter, failures, others_accepted=True)
            if refusal := next((f for f in failures.values() if f.needs_withheld_login), None):
                self._pause(refusal)
            return
        serves_others = not line.refused.issuperset(line.relay.targets)
        blame = {f: reach(f, serves_others) for f in failures.values()}
        failure = max(blame, key=lambda f: (f.hung_up or f.too_large, blame[f] is Reach.RELAY))
        if failure.too_large and not letter.notice:
            limit = min(smtp.max_size or len(letter.data), len(letter.data) - 1)
            self._recompose(letter, str(failure), limit, seven_bit=False)
        elif self._needs_another_connection(failure):
            self._stall(letter)
        elif failure.too_many_connections and crowded:
            self._stall(letter)
            line.narrow()
            line.clear()
        elif blame[failure] is Reach.RELAY and not self._fails_alone(letter, failure):
            self._stall(letter)
            self._pause(failure)
        else:
            self._fail(letter, failures)
            line.lost_in_a_row += failure.hung_up
            if line.lost_in_a_row >= MAX_LOST_IN_A_ROW:
                self._pause(failure)

    def _needs_another_connection(self, failure: Failure) -> bool:
        """Relays close a connection that was idle, or that has carried their fill of messages."""
        if self._aborted.is_set():
            return not failure.uncertain
        return failure.step is Step.MAIL and not self._fresh

    def _fails_alone(self, letter: Letter, failure: Failure) -> bool:
        """What sounds like the relay's fault has met this letter again, while others went."""
        if failure.needs_withheld_login:
            return False
        own_step = failure.step not in (Step.CONNECT, Step.LOGIN, Step.MAIL)
        return own_step and letter.stalls > 0 and not self._line.relay.failures

    def _stall(self, letter: Letter) -> None:
        self.close()
        self._commit(lambda db: outbox.record_stall(db, letter))

    def _accepted(self, letter: Letter, recipients: list[str]) -> None:
        self.sent += 1
        self._line.lost_in_a_row = 0
        self._line.refused.difference_update(recipients)
        event = "sent, possibly a second time" if letter.uncertain else "sent"
        logs.info(event, message=letter.message, to=",".join(recipients))
        if (relay := self._line.relay).failures:
            self._line.relay = replace(relay, failures=0)
            if self._commit(lambda db: outbox.recover(db, relay.mailbox)):
                logs.info("sending again", mailbox=relay.address)

    def _fail(
        self, letter: Letter, failures: Mapping[str, Failure], others_accepted: bool = False
    ) -> None:
        limits = self._settings.min_backoff_seconds, self._settings.max_backoff_seconds
        overflow = others_accepted and any(f.too_many_recipients for f in failures.values())
        seconds = 0 if overflow else backoff(letter.tries + 1, *limits)
        self._commit(lambda db: outbox.record_failures(db, letter, failures, seconds))
        for address, failure in failures.items():
            event = "refused" if failure.permanent else "deferred"
            logs.warning(event, message=letter.message, to=address, reason=failure)

    def _recompose(self, letter: Letter, reason: str, limit: int | None, seven_bit: bool) -> None:
        self._commit(lambda db: outbox.recompose(db, letter, reason, limit, seven_bit))
        logs.info("composing again", message=letter.message, reason=reason)

    def _pause(self, failure: Failure) -> None:
        relay, reason = self._line.relay, str(failure)
        floor, ceiling = self._settings.min_backoff_seconds, self._settings.max_backoff_seconds
        refused = False
        if failure.passes_soon:
            floor, ceiling = min(floor, RECONNECT_SECONDS[0]), min(ceiling, RECONNECT_SECONDS[1])
        elif failure.needs_withheld_login:
            reason += f" {format_plaintext_remedy(relay.address)}"
        elif failure.step is Step.LOGIN:
            refused = True
            reason += f" {login_remedy(relay.address, relay.provider)}"
        seconds = backoff(relay.failures + 1, floor, ceiling)
        if self._commit(lambda db: outbox.pause(db, relay, reason, seconds, login=refused)):
            logs.warning(
                "sending paused", mailbox=relay.address, seconds=round(seconds), reason=reason
            )
        self._line.lost_in_a_row = 0
        self._line.clear()
        self.close()

    def _advance(self, following: Letter | None) -> bool:
        sent = self._unrecorded
        if not (sent or following):
            return False
        begun = self._commit(lambda db: outbox.advance(db, self._daemon, sent, following))
        if sent:
            self._unrecorded = None
            self._line.release(sent.letter)
        return begun

    def _commit(self, write: Callable[[Connection], T]) -> T:
        outages = 0
        while True:
            try:
                with PgDatabase.instance().connection() as db:
                    return write(db)
            except DatabaseUnavailable:
                outages += 1
                if self._aborted.wait(backoff(outages, 0.05, 2)):
                    raise
                self.close()  # before the relay tires of waiting, in the middle of a message
                self._fresh = False


def _envelope(letter: Letter) -> Envelope:
    data = letter.data
    return Envelope(letter.sender, tuple(letter.deliveries), len(data), not data.isascii())

"""A Reader's whole life: connect, read in rounds, rest until there is news, and recover."""

from contextlib import suppress
from time import monotonic

from pimail import logs
from pimail.actions.logins import login_remedy
from pimail.errors import PimailError
from pimail.flow.download import Downloader
from pimail.flow.questions import Credentials, Health, PastRefusals, Rest, Steps
from pimail.flow.rounds import Rounds
from pimail.flow.setbacks import Reconnecting, Retries
from pimail.net.endpoint import parse_endpoint
from pimail.net.imap import LoginRefused
from pimail.net.imap_writable import WritableImap
from pimail.settings import Reading
from pimail.store.lease import Source
from pimail.store.refusals import Refusals

ONCE = 10**9  # seconds: a single run tries each message that failed one time


class MailboxReading:
    def __init__(
        self, source: Source, settings: Reading, downloader: Downloader, once: bool
    ) -> None:
        self._source = source
        self._settings = settings
        self._downloader = downloader
        self._once = once
        self._retries = Retries(ONCE if once else settings.poll_seconds)
        self._reconnecting = Reconnecting(settings, self._retries)
        self._imap: WritableImap | None = None
        self._stopping = False
        self._next_listing = 0.0

    def run(self) -> Steps[None]:
        """Ends only in a single run: when all is read, or when the server has been given up."""
        past = Refusals()
        with suppress(PimailError):  # the first round meets the same error, and reports it
            past = yield PastRefusals()
        self._reconnecting.refusals = past.in_a_row
        if past.wait:
            where = {"mailbox": self._source.address, "seconds": round(past.wait)}
            logs.warning("waiting after a refused login", **where)
            if self._once:
                return None
            yield Rest(past.wait)
        while not self._stopping:
            began, downloaded = monotonic(), self._downloader.downloaded
            try:
                return (yield from self._read())
            except Exception as error:
                if self._stopping:
                    return None
                self._log(error)
                if self._downloader.spooled > downloaded:  # not so on a full disk
                    self._reconnecting.succeed(with_mail=True)
                delay, lasting = self._reconnecting.fail(error, monotonic() - began)
                if lasting:
                    yield from self._report(error, delay)
                    if self._once:
                        return None
            finally:
                if self._imap:
                    self._imap.close()
            yield Rest(delay)
        return None

    def check_now(self) -> None:
        self._next_listing = 0
        self._retries.reset()

    def abort(self) -> None:
        """From any thread. Whatever was not committed stays unread, so nothing is lost."""
        self._stopping = True
        if imap := self._imap:
            imap.abort()

    def _read(self) -> Steps[None]:
        imap = yield from self._connect()
        rounds = Rounds(imap, self._source, self._downloader, self._retries, lambda: self._stopping)
        self._next_listing = 0
        while not self._stopping:
            if full := monotonic() >= self._next_listing:
                self._next_listing = monotonic() + (
                    ONCE if self._once else self._settings.poll_seconds
                )
            more = yield from rounds.run(full=full)
            self._reconnecting.succeed(with_mail=False)
            if more:
                continue
            if self._once:
                return
            if rounds.watch():
                yield from self._wait_for_news(imap)

    def _connect(self) -> Steps[WritableImap]:
        login = yield Credentials()
        endpoint = parse_endpoint(self._source.url, "imap", self._source.ca)
        imap = self._imap = WritableImap(endpoint, self._reconnecting.timeout)
        if self._stopping:
            imap.abort()
        try:
            imap.connect(login)
        except LoginRefused:
            if not login.oauth:
                raise
            imap.connect((yield Credentials(refused=login)))
        return imap

    def _wait_for_news(self, imap: WritableImap) -> Steps[None]:
        """IDLE is only a wake-up: the next listing finds whatever it fails to announce."""
        socket = imap.fileno() if imap.start_idle() else None
        # RFC 2177: a server may drop a client that stays in IDLE for 30 minutes.
        limit = monotonic() + 25 * 60
        while not imap.idle_news() and (left := min(self._next_listing, limit) - monotonic()) > 0:
            yield Rest(left, socket)

    def _log(self, error: Exception) -> None:
        if isinstance(error, PimailError):
            logs.warning("cannot read", mailbox=self._source.address, reason=error)
        else:
            logs.bug("cannot read", error, mailbox=self._source.address)

    def _report(self, error: Exception, delay: float) -> Steps[None]:
        text, wait = str(error), 0.0
        if isinstance(error, LoginRefused):
            text += f" {login_remedy(self._source.address, self._source.provider)}"
            wait = delay
        elif not isinstance(error, PimailError):
            text = f"Unexpected {error!r}: see the log."
        with suppress(PimailError):
            yield self._downloader.committed()
            yield Health(text, refusals=Refusals(self._reconnecting.refusals, wait))

"""Steward: the part of the Archiver that looks after the daemon's place in the database.

It keeps the lease alive, says which mailboxes are this daemon's, passes on what commands and
other daemons announce, evaluates the standing legal holds, and calls the purge. It lives on the
Archiver's thread, so a daemon whose Archiver is frozen loses its mailboxes.
"""

from PySide6.QtCore import QObject, Signal, Slot

from pimail import logs
from pimail.errors import PimailError
from pimail.home import Home
from pimail.mail.retry import backoff
from pimail.store.erasure import erase_due_copies
from pimail.store.lease import Assignment, Lease
from pimail.store.pool import PgDatabase
from pimail.store.retention import purge
from pimail.store.standing_holds import evaluate_next_batch
from pimail.workers.queue import Queue
from pimail.workers.worker import Alarm, Watch, fall_silent

MAX_BEAT_SECONDS = 5
PURGE_SECONDS = 3600
PURGE_MESSAGES = 500  # in one transaction, between which mail flows
HOLD_DELAY_SECONDS = 2  # so that one evaluation covers many commits


class Steward(QObject):
    assigned = Signal(object)
    alive = Signal()
    stalled = Signal(object)  # the error
    checkWanted = Signal()
    jobsUpdated = Signal()
    outboxUpdated = Signal()
    purged = Signal()

    def __init__(self, home: Home, read: Queue, redirected: Queue, once: bool) -> None:
        super().__init__()
        self._settings = home.settings
        self._lease = Lease(home, once=once)
        self._spools = read.spool, redirected.spool
        self._assignment: Assignment | None = None
        self._outages = 0
        self._beat = Alarm(self, self.renew)
        self._purge = Alarm(self, self.purge)
        self._hold_timer = Alarm(self, self._evaluate_holds)
        self._watch = Watch(self, self._listen)

    @Slot()
    def renew(self) -> None:
        self._watch.stop()
        self._beat.ring_in(min(self._settings.daemon.takeover_seconds / 5, MAX_BEAT_SECONDS))
        try:
            assignment = self._lease.renew(*(spool.size for spool in self._spools))
        except PimailError as error:
            self._lost(error)
            return
        self.alive.emit()
        if assignment != self._assignment:
            self._assignment = assignment
            self.assigned.emit(assignment)
        if self._outages:
            self._outages = 0
            logs.info("the database is back")
            self._pass_on({"jobs", "outbox", "holds"})
        self._watch.start(self._lease.fileno())
        self._listen()

    @Slot()
    def purge(self) -> None:
        if self._evaluate_hold_batch():
            self._purge.ring_in(0)
            return
        try:
            with PgDatabase.instance().connection() as db:
                purged = purge(db, self._settings.retention, PURGE_MESSAGES)
        except PimailError as error:
            logs.warning("cannot purge", reason=error)
            purged = 0
        if purged:
            logs.info("purged", messages=purged)
        else:
            self.purged.emit()
        self._purge.ring_in(0 if purged else PURGE_SECONDS)

    @Slot()
    def stop(self) -> None:
        self._watch.stop()
        self._beat.stop()
        self._purge.stop()
        self._hold_timer.stop()
        self._lease.resign()
        fall_silent(self)

    @Slot()
    def _listen(self) -> None:
        try:
            self._pass_on(self._lease.notifications())
        except PimailError as error:
            self._lost(error)

    @Slot()
    def _evaluate_holds(self) -> None:
        if self._evaluate_hold_batch():
            self._hold_timer.ring_in(0)

    def _evaluate_hold_batch(self) -> bool:
        """Return whether more messages may be enqueued. The last call erases the due copies."""
        try:
            with PgDatabase.instance().connection() as db:
                if evaluate_next_batch(db):
                    return True
                if erased_ids := erase_due_copies(db):
                    logs.info("erased copies of erased mail", messages=len(erased_ids))
        except PimailError as error:
            logs.warning("cannot evaluate the legal holds", reason=error)
        return False

    def _pass_on(self, topics: set[str]) -> None:
        if "holds" in topics and not self._hold_timer.isActive():
            self._hold_timer.ring_in(HOLD_DELAY_SECONDS)
        if topics & {"sources", "daemons"}:
            self._beat.ring_in(0)
        if "check" in topics:
            self.checkWanted.emit()
        if "jobs" in topics:
            self.jobsUpdated.emit()
        if "outbox" in topics:
            self.outboxUpdated.emit()

    def _lost(self, error: PimailError) -> None:
        """The workers keep their mailboxes: each commit checks whether they still may."""
        self._watch.stop()
        if not self._outages:
            logs.warning("lost the database", reason=error)
        self._outages += 1
        self._beat.ring_in(backoff(self._outages, 0.1, MAX_BEAT_SECONDS))
        self.alive.emit()
        self.stalled.emit(error)

"""The daemon as a process: one for each home, which SIGTERM and Ctrl-C stop in good order."""

import fcntl
import os
import signal
import socket
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager

from PySide6.QtCore import QCoreApplication, QSocketNotifier

from pimail import logs
from pimail.actions.outcome import Outcome, read_outcome
from pimail.daemon.indexer import Indexer
from pimail.daemon.once import SingleRun
from pimail.daemon.pipeline import Pipeline
from pimail.errors import TemporaryError
from pimail.flow.logins import finish_refreshes
from pimail.home import Home
from pimail.ops import watchdog
from pimail.ops.monitor import Monitor
from pimail.store.database import connect
from pimail.store.location import require_set_up
from pimail.store.pool import PgDatabase
from pimail.workers.worker import post

REFRESH_SECONDS = 5  # a refresh token that was replaced must be stored


def run_forever(home: Home, *, index: bool) -> None:
    with _daemon(home, once=False) as pipeline, ExitStack() as running:
        running.enter_context(_on_signals(QCoreApplication.quit))
        monitor = Monitor(home, home.settings)
        monitor.start()
        running.callback(monitor.stop)
        if index:
            indexer = Indexer(home)
            indexer.start()
            running.callback(indexer.stop)
        pipeline.steward.alive.connect(watchdog.alive)
        pipeline.start()
        post(pipeline.steward.purge)
        watchdog.ready()
        logs.info("started", home=home.path, pid=os.getpid())
        QCoreApplication.exec()
        watchdog.stopping()
    logs.info("stopped", archived=pipeline.archiver.archived, sent=pipeline.emitter.sent)


def run_once(home: Home) -> Outcome:
    with _daemon(home, once=True) as pipeline:
        single = SingleRun(pipeline)
        with _on_signals(single.interrupt):
            single.run()
        with PgDatabase.instance().connection() as db:
            mine = pipeline.readers.assignment.mailboxes
            done = pipeline.archiver.archived, pipeline.emitter.sent
            return read_outcome(db, home.settings, mine, *done)


@contextmanager
def _daemon(home: Home, *, once: bool) -> Iterator[Pipeline]:
    require_set_up(home)
    logs.start_logging(home.settings.log)
    with _sole_daemon(home), ExitStack() as ending:
        if once:  # its alerts go out at its end, even if it found no database
            ending.callback(Monitor(home, home.settings).check)
        _check_database(home, once)
        application = QCoreApplication.instance() or QCoreApplication(["pimail"])
        with closing(PgDatabase.open(home)):
            pipeline = Pipeline(home, once=once)
            try:
                yield pipeline
            finally:
                stopped = pipeline.stop()
                finish_refreshes(REFRESH_SECONDS)
                if not stopped:
                    logs.warning("a worker does not answer; ending without it")
                    os._exit(TemporaryError.exit_status if once else 0)
        del application


def _check_database(home: Home, once: bool) -> None:
    """A wrong password or schema ends the start. A daemon waits for a database that is down."""
    try:
        with connect(home):
            pass
    except TemporaryError:
        if once:
            raise


@contextmanager
def _sole_daemon(home: Home) -> Iterator[None]:
    with home.daemon_lock_file.open("a+") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise TemporaryError(
                f"pimail is running already for {home.path}. `pimail status` names its process."
            ) from None
        yield


@contextmanager
def _on_signals(stop: Callable[[], None]) -> Iterator[None]:
    """Python runs no handler while Qt waits, so the signal's number is written to a socket.

    The handlers stay afterwards: a second Ctrl-C must not cut into the stopping.
    """
    reading, writing = socket.socketpair()
    with reading, writing:
        writing.setblocking(False)
        signal.set_wakeup_fd(writing.fileno())
        for number in signal.SIGTERM, signal.SIGINT, signal.SIGHUP:
            if signal.getsignal(number) != signal.SIG_IGN or number == signal.SIGTERM:
                signal.signal(number, lambda *_: None)
        notifier = QSocketNotifier(reading.fileno(), QSocketNotifier.Type.Read)
        notifier.activated.connect(lambda: stop())
        try:
            yield
        finally:
            notifier.setEnabled(False)
            signal.set_wakeup_fd(-1)

"""Serves /metrics and /health from the monitor's last check. A request costs no query."""

import socket
import threading
import time
from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any

import msgspec
from msgspec import Struct
from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily

from pimail.actions.status import Status
from pimail.errors import UsageError
from pimail.ops.faults import Severity
from pimail.ops.state import Flow

CHECK_ALLOWANCE_SECONDS = 120  # for a slow database and slow alerts

# Name, the MailboxState field that it shows, and its help.
_PER_MAILBOX = (
    ("last_read_timestamp_seconds", "last_read", "When every folder was last read."),
    ("last_sent_timestamp_seconds", "last_sent", "When a forward was last sent."),
    ("backlog_messages", "backlog", "Messages still to read from the server."),
    ("pending_messages", "pending", "Archived messages that await a decision."),
    ("waiting_messages", "waiting", "Messages that wait for a certificate, a scanner or a person."),
    ("held_messages", "held", "Held messages that nobody has dismissed."),
    ("suppressed_messages", "suppressed", "Messages suppressed in the last 24 hours."),
    ("queued_forwards", "queued", "Forwards in the outbox."),
    ("retrying_forwards", "retrying", "Forwards in the outbox that failed before."),
    ("oldest_queued_timestamp_seconds", "queued_since", "When the oldest forward was queued."),
)


class _Check(Struct, frozen=True):
    status: Status
    at: float

    def collect(self) -> Iterator[GaugeMetricFamily]:
        status = self.status
        yield _gauge("last_check_timestamp_seconds", "When these figures were taken.", self.at)
        yield _gauge("healthy", "0 while there is a failure.", status.state != "failure")
        yield _gauge("database_up", "Whether the database answers.", status.flow is not None)
        severities = Counter(fault.severity for fault in status.faults)
        yield _labelled(
            "faults", "Faults present.", "severity", {s: severities[s] for s in Severity}
        )
        faults = GaugeMetricFamily("pimail_fault", "Faults present.", labels=["kind", "mailbox"])
        for labels, number in Counter((f.kind, f.mailbox) for f in status.faults).items():
            faults.add_metric(labels, number)
        yield faults
        if status.machine:
            free = {disk.path: disk.free for disk in status.machine.disks}
            yield _labelled("disk_free_bytes", "Free disk space.", "path", free)
        if status.flow:
            yield from _flow_gauges(status.flow)


def _flow_gauges(flow: Flow) -> Iterator[GaugeMetricFamily]:
    yield _gauge("daemons", "Daemons on this database.", len(flow.daemons))
    yield _gauge(
        "archive_messages", "Messages archived; estimated if many.", flow.database.messages
    )
    yield _gauge("database_bytes", "The database's size.", flow.database.size)
    yield _gauge("index_waiting_messages", "Messages not yet searchable.", flow.index.waiting)
    backup = _number(flow.database.last_backup)
    yield _gauge("last_backup_timestamp_seconds", "When the last backup was made.", backup)
    for name, field, help in _PER_MAILBOX:
        values = {box.address: _number(getattr(box, field)) for box in flow.mailboxes}
        yield _labelled(name, help, "mailbox", values)


def _gauge(name: str, help: str, value: float | None) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"pimail_{name}", help, value)


def _labelled(name: str, help: str, label: str, values: dict[Any, Any]) -> GaugeMetricFamily:
    gauge = GaugeMetricFamily(f"pimail_{name}", help, labels=[label])
    for key, value in values.items():
        if value is not None:
            gauge.add_metric([key], value)
    return gauge


def _number(value: datetime | int | None) -> float | None:
    return value.timestamp() if isinstance(value, datetime) else value


class MetricsServer(ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True

    def __init__(self, host: str, port: int, check_seconds: float) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self._patience = 2 * check_seconds + CHECK_ALLOWANCE_SECONDS
        self._last: _Check | None = None
        try:
            super().__init__((host, port), _Handler)
        except OSError as error:
            raise UsageError(
                f"Cannot serve metrics on {host} port {port}: {error.strerror}. "
                "Change `listen` under [monitoring] in pimail.toml."
            ) from error
        threading.Thread(target=self.serve_forever, name="Metrics", daemon=True).start()

    def publish(self, status: Status) -> None:
        self._last = _Check(status, time.time())

    def close(self) -> None:
        self.shutdown()
        self.server_close()

    def handle_error(self, request: Any, client_address: Any) -> None:
        """A client that hangs up is no event for the log."""

    def answer(self, path: str) -> tuple[HTTPStatus, str, bytes]:
        last = self._last
        if path == "/metrics":
            return (
                HTTPStatus.OK,
                "text/plain; version=0.0.4",
                generate_latest(last) if last else b"",
            )
        if path != "/health":
            return HTTPStatus.NOT_FOUND, "text/plain", b"There is /metrics, and /health.\n"
        if last is None or time.time() - last.at > self._patience:
            return HTTPStatus.SERVICE_UNAVAILABLE, "application/json", b'{"state":"unknown"}'
        state = last.status.state
        kinds = dict.fromkeys(f.kind for f in last.status.faults if f.severity.is_trouble)
        code = HTTPStatus.SERVICE_UNAVAILABLE if state == "failure" else HTTPStatus.OK
        return code, "application/json", msgspec.json.encode({"state": state, "faults": [*kinds]})


class _Handler(BaseHTTPRequestHandler):
    server: MetricsServer
    timeout = 10

    def do_GET(self) -> None:
        code, content_type, body = self.server.answer(self.path.partition("?")[0])
        self.send_response(code)
        self.send_header("Content-Type", f"{content_type}; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, format: str, *args: object) -> None:
        """Nor is a scrape."""

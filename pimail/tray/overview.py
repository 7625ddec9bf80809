"""The overview: the flow from reader to emitter, what to mend, each mailbox, and the traffic."""

from collections.abc import Sequence
from functools import partial

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QFrame, QLayout, QScrollArea, QSizePolicy, QStackedLayout, QWidget

from pimail.actions.watching import Snapshot
from pimail.ops.faults import Fault, Kind, Severity
from pimail.ops.state import Flow
from pimail.store.status import MailboxState
from pimail.tray import sentences
from pimail.tray.chart import READ, SENT, Chart
from pimail.tray.language import briefly, clock, counted, day, number, size, tr
from pimail.tray.listing import Listing, Row
from pimail.tray.mood import is_chosen
from pimail.tray.widgets import GAP, Empty, Text, button, card, column, row

SHOWN_FAULTS = 20
UNKNOWN = "–"
TONES = {Severity.FAILURE: "failure", Severity.WARNING: "warning", Severity.NOTICE: "accent"}
MENDED_IN_THE_LIST = (
    Kind.HELD,
    Kind.WAITING,
    Kind.SET_ASIDE,
    Kind.CERTIFICATE_MISSING,
    Kind.DELAYED,
    Kind.GIVEN_UP,
    Kind.BOUNCED,
)


class Stage(QFrame):
    def __init__(self, title: str) -> None:
        super().__init__()
        self.setObjectName("card")
        self.figure = Text(UNKNOWN, scale=2, bold=True, wrap=False)
        self.caption, self.queue = Text(), Text(tone="muted")
        heading = Text(title, "muted", bold=True)
        self.setLayout(
            column(heading, self.figure, self.caption, self.queue, None, margin=GAP, gap=2)
        )

    def say(self, figure: str, caption: str = "", queue: str = "") -> None:
        self.figure.say(figure)
        self.caption.say(caption)
        self.queue.say(queue)


class Faults(QFrame):
    """Each fault with its remedy: a button if there is one, or else the administrator's step."""

    messageWanted = Signal(object)  # its id, or None for held mail
    resumeWanted = Signal()
    certificateWanted = Signal(str)

    def __init__(self) -> None:
        super().__init__()
        self.hide()
        self.setObjectName("card")
        self._box = column(margin=GAP)
        self._box.addWidget(more := Text(tone="muted"))
        self.setLayout(self._box)
        self._more = more
        self._shown: dict[str, Fault] = {}
        self._lines: dict[str, tuple[QWidget, Text, Text]] = {}

    def list(self, faults: Sequence[Fault]) -> None:
        """A fault keeps its widgets while it lasts, and so the keyboard's focus."""
        self._shown = shown = {fault.key: fault for fault in faults[:SHOWN_FAULTS]}
        for key in self._lines.keys() - shown.keys():
            gone = self._lines.pop(key)[0]
            gone.hide()
            self._box.removeWidget(gone)
            gone.deleteLater()
        for place, (key, fault) in enumerate(shown.items()):
            if key not in self._lines:
                self._lines[key] = self._line(fault)
                self._box.insertWidget(place, self._lines[key][0])
            line, headline, detail = self._lines[key]
            headline.say(sentences.headline(fault))
            remedy = "" if line.property("mendable") else sentences.remedy(fault)
            reason = "" if is_chosen(fault) else sentences.reason(fault.reason)
            detail.say("\n".join(filter(None, (reason, remedy))))
            detail.setVisible(bool(detail.text()))
        left = len(faults) - len(shown)
        self._more.say(
            tr("And {n} more. An administrator sees them with: pimail status --all", n=left)
        )
        self._more.setVisible(left > 0)
        self.setVisible(bool(shown))

    def _want(self, key: str) -> None:
        self.messageWanted.emit(self._shown[key].message)

    def _line(self, fault: Fault) -> tuple[QWidget, Text, Text]:
        grave = fault.severity.is_trouble
        mark = Text("▲" if grave else "●", TONES.get(fault.severity, "muted"), wrap=False)
        mark.setFixedWidth(GAP + 2)
        headline, detail = Text(bold=grave), Text(tone="muted")
        box = row(mark, column(headline, detail, gap=2), gap=8)
        box.setStretch(1, 1)
        if fault.kind in MENDED_IN_THE_LIST:
            box.addWidget(button(tr("Show"), partial(self._want, fault.key)))
        elif fault.kind is Kind.SENDING_STOPPED:
            box.addWidget(button(tr("Resume sending"), self.resumeWanted.emit))
        elif fault.kind is Kind.CERTIFICATE_EXPIRING:
            wanted = partial(self.certificateWanted.emit, fault.item)
            box.addWidget(button(tr("Add certificate…"), wanted))
        line = QWidget()
        line.setLayout(box)
        line.setProperty("mendable", box.count() > 2)
        return line, headline, detail


class Overview(QScrollArea):
    def __init__(self) -> None:
        super().__init__(widgetResizable=True)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self._snapshot: Snapshot | None = None
        titles = tr("Reading"), tr("Archiving"), tr("Filtering"), tr("Sending")
        self.stages = [Stage(title) for title in titles]
        self.faults, self.advice = Faults(), Faults()
        below = row(card(self._mailboxes()), card(self._traffic()))
        for place in range(2):
            below.setStretch(place, 1)
        page = column(self._flow(), self.faults, below, self.advice)
        page.setStretch(2, 1)
        page.setContentsMargins(0, GAP, 0, 0)
        self.setWidget(content := QWidget())
        content.setLayout(page)

    def follow(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        flow, faults = snapshot.status.flow, snapshot.status.faults
        self.faults.list([fault for fault in faults if fault.severity is not Severity.ADVICE])
        self.advice.list(
            [f for f in faults if f.severity is Severity.ADVICE and f.kind != Kind.NO_MAILBOX]
        )
        self._plot()
        if flow:
            self._count(flow, snapshot)
            self._no_mailbox.say(
                tr("No mailbox yet"),
                tr("An administrator adds one with: pimail mailbox add ADDRESS"),
            )
        else:
            self._no_mailbox.say("", tr("Unknown until the database is back."))
            for stage in self.stages:
                stage.say(UNKNOWN)
        worst = {f.mailbox: f for f in reversed(faults) if f.severity.is_trouble}
        boxes = sorted(flow.mailboxes, key=lambda box: box.address not in worst) if flow else []
        running = bool(flow and flow.daemons)
        rows = [_health(box, worst.get(box.address), running) for box in boxes]
        self.mailboxes.replace(rows, key=lambda each: each.title)
        self._mailbox_pages.setCurrentIndex(bool(rows))

    def _flow(self) -> QLayout:
        flow = row(gap=4)
        for stage in self.stages:
            if flow.count():
                flow.addWidget(Text("→", "muted", scale=1.4, wrap=False))
            flow.addWidget(stage, 1)
        return flow

    def _mailboxes(self) -> QLayout:
        self.mailboxes = Listing(tr("Mailboxes"), lambda each: each, lines=2)
        self.mailboxes.setSelectionMode(Listing.SelectionMode.NoSelection)
        self.mailboxes.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        self._no_mailbox, self._mailbox_pages = Empty(), QStackedLayout()
        self._mailbox_pages.addWidget(self._no_mailbox)
        self._mailbox_pages.addWidget(self.mailboxes)
        heading = row(Text(tr("Mailboxes"), "muted", bold=True), margin=GAP - 2)
        box = column(heading, self._mailbox_pages, margin=2, gap=0)
        box.setStretch(1, 1)
        return box

    def _traffic(self) -> QLayout:
        self.chart = Chart()
        self.day, self.month = button(tr("24 hours"), self._plot), button(tr("30 days"), self._plot)
        for span in self.day, self.month:
            span.setCheckable(True)
            span.setAutoExclusive(True)
        self.day.setChecked(True)
        legend = [
            Text(f"■ {t}", tone, wrap=False) for t, tone in ((tr("Read"), READ), (tr("Sent"), SENT))
        ]
        return column(row(*legend, None, self.day, self.month, gap=8), self.chart, margin=GAP)

    def _plot(self) -> None:
        if self._snapshot and self.month.isChecked():
            self.chart.plot(self._snapshot.days, partial(day, pattern="d MMM"))
        elif self._snapshot:
            self.chart.plot(self._snapshot.hours, clock)

    def _count(self, flow: Flow, snapshot: Snapshot) -> None:
        def total(field: str) -> int:
            return sum(getattr(box, field) for box in flow.mailboxes)

        reader, archiver, redactor, emitter = self.stages
        read, sent = sum(t.read for t in snapshot.hours), sum(t.sent for t in snapshot.hours)
        archived = flow.database.messages
        spooled = sum(daemon.read_queue + daemon.redirected_queue for daemon in flow.daemons)
        reader.say(
            number(read),
            counted(read, "message in 24 hours", "messages in 24 hours"),
            tr("Still to read: {n}", n=total("backlog")),
        )
        archiver.say(
            ("" if flow.database.messages_exact else "≈ ") + number(archived),
            counted(archived, "message, {size}", "messages, {size}", size=size(flow.database.size)),
            tr("In the queue: {n}", n=size(spooled) if spooled else 0),
        )
        suppressed_line = ""
        if suppressed_count := total("suppressed"):
            suppressed_line = "\n" + tr("Suppressed in 24 hours: {n}", n=suppressed_count)
        redactor.say(
            number(total("held") + total("waiting")),
            tr("held or waiting"),
            tr("In the queue: {n}", n=total("pending")) + suppressed_line,
        )
        emitter.say(
            number(sent),
            counted(sent, "forward in 24 hours", "forwards in 24 hours"),
            tr("In the queue: {n}", n=total("queued")),
        )


def _health(box: MailboxState, fault: Fault | None, running: bool) -> Row:
    read = tr("read: {time}", time=briefly(box.last_read)) if box.last_read else ""
    detail = tr("Last forward: {time}", time=briefly(box.last_sent)) if box.last_sent else ""
    if fault and is_chosen(fault):
        badge, tone = tr("Paused"), "warning"
    elif fault:
        badge = tr("Failing") if fault.severity is Severity.FAILURE else tr("Needs attention")
        tone = TONES[fault.severity]
        detail = sentences.headline(fault).removeprefix(box.address + tr(": "))
    elif not box.has_account:
        badge, tone = tr("Archive only"), "muted"
    elif not running:
        badge, tone = tr("Not watched"), "muted"
    elif box.backlog or not box.last_read:
        badge, tone, detail = tr("Reading"), "accent", tr("Still to read: {n}", n=box.backlog)
    else:
        badge, tone = tr("Fine"), "good"
    return Row(box.address, read, detail, badge=badge, tone=tone)

"""Needs attention: held, waiting, given-up and bounced mail, and the buttons that mend it."""

from collections.abc import Sequence
from pathlib import Path

from PySide6.QtWidgets import QStackedLayout, QWidget

from pimail.actions import held, queue
from pimail.actions.certificates import Added, add_certificates
from pimail.actions.watching import Snapshot
from pimail.mail.excerpts import Excerpt
from pimail.store.queue import Entry, Held, State
from pimail.tray import sentences
from pimail.tray.language import briefly, counted, tr
from pimail.tray.link import Link
from pimail.tray.listing import Listing, Row
from pimail.tray.preview import MessagePane
from pimail.tray.widgets import (
    GAP,
    Empty,
    Text,
    button,
    card,
    choose_file,
    column,
    confirm,
    row,
    side_by_side,
)

FAILED = (State.GIVEN_UP, State.BOUNCED, State.SET_ASIDE)


class Attention(QWidget):
    def __init__(self, link: Link) -> None:
        super().__init__()
        self._link = link
        self.release = button(tr("&Release"), self._release, primary=True)
        self.certificate = button(tr("Add c&ertificate…"), self._certify, primary=True)
        self.retry = button(tr("&Try again"), self._retry, primary=True)
        self.keep = button(tr("&Keep held"), self._keep)
        self.cancel = button("", self._cancel)
        self.hint = Text(tone="muted")
        self.list = Listing(tr("Needs attention"), _row)
        self.list.setSelectionMode(Listing.SelectionMode.ExtendedSelection)
        self.list.chosen.connect(self._offer)
        self.pane, self.empty = MessagePane(link), Empty()
        self._cut = Text(
            tr("Only the newest are listed. The others follow as these are mended."), "muted"
        )

        buttons = row(
            self.hint, self.release, self.keep, self.certificate, self.retry, self.cancel, gap=8
        )
        buttons.setStretch(0, 1)
        buttons.addStrut(self.release.sizeHint().height())
        halves = side_by_side(card(column(self.list, margin=3)), self.pane)
        page = column(halves, self._cut, buttons)
        page.setStretch(0, 1)
        page.setContentsMargins(0, GAP, 0, 0)
        self._pages = QStackedLayout(self)
        self._pages.addWidget(self.empty)
        self._pages.addWidget(filled := QWidget())
        filled.setLayout(page)
        self.setFocusProxy(self.list)
        self._offer()

    def follow(self, snapshot: Snapshot) -> None:
        was_empty = not self.list.items
        self.list.replace([*snapshot.stuck, *snapshot.held], key=_key)
        if was_empty:
            self.list.selectRow(0)
        self._cut.setVisible(snapshot.is_cut)
        self._pages.setCurrentIndex(bool(self.list.items))
        if snapshot.status.flow:
            hint = tr("Mail that is held, waits, was given up or bounced will be listed here.")
            self.empty.say(tr("No message needs attention"), hint)
            self.pane.refresh()
        else:
            self.empty.say(
                tr("The database cannot be reached"), tr("This window reconnects by itself.")
            )

    def select(self, id: int | None) -> None:
        """That message, or for None the newest that is held."""
        for place, item in enumerate(self.list.items):
            if item.id == id or (id is None and isinstance(item, Held)):
                self.list.selectRow(place)
                return

    def add_certificate(self, recipient: str) -> None:
        def add(path: Path) -> None:
            self._link.command(lambda db: add_certificates(db, [path], only=recipient), _trusted)

        choose_file(self, tr("The certificate of {who}", who=recipient), add)

    def _offer(self) -> None:
        """Only the buttons that suit all of the selection."""
        chosen = self.list.selected()
        states = {item.state if isinstance(item, Entry) else None for item in chosen}
        stuck = bool(states) and None not in states
        uncertified = states == {State.NO_CERTIFICATE}
        self.release.setVisible(states == {None})
        self.keep.setVisible(states == {None})
        self.certificate.setVisible(uncertified and len(_recipients(chosen)) == 1)
        self.retry.setVisible(stuck and not uncertified)
        self.cancel.setVisible(stuck)
        self.cancel.setText(tr("&Dismiss") if states == {State.BOUNCED} else tr("&Do not send"))
        self.pane.open(chosen[0].id if len(chosen) == 1 else None)
        if len(chosen) > 1:
            self.hint.say(tr("{n} selected", n=len(chosen)))
        else:
            self.hint.say(tr(sentences.HINTS[states.pop()]) if chosen else "")

    def _release(self) -> None:
        chosen: list[Held] = self.list.selected()
        ids = [message.id for message in chosen]
        reasons = dict.fromkeys(sentences.reason(message.reason) for message in chosen)

        def format_result(result: held.ReleaseResult) -> str:
            done = counted(len(ids), "{n} message was released.", "{n} messages were released.")
            if unroutable_count := len(result.unroutable_ids):
                done += " " + tr("Not forwarded, for lack of a mapping: {n}.", n=unroutable_count)
            return done

        def release() -> None:
            self._link.command(lambda db: held.release(db, ids), format_result)

        question = counted(len(ids), "Forward this message?", "Forward these {n} messages?")
        detail = tr("Held: {reason}.", reason="; ".join(reasons))
        confirm(self, question, detail, tr("Release"), release)

    def _keep(self) -> None:
        ids = [message.id for message in self.list.selected()]
        done = tr("Taken off the list. The mail stays in the archive.")
        self._link.command(lambda db: held.dismiss(db, ids), lambda _: done)

    def _retry(self) -> None:
        selection = queue.exactly(self.list.selected())
        self._link.command(lambda db: queue.retry(db, selection), lambda _: tr("Trying again."))

    def _cancel(self) -> None:
        chosen: list[Entry] = self.list.selected()
        selection = queue.exactly(chosen)

        def cancel() -> None:
            done = tr("Taken off the list. The mail stays in the archive.")
            self._link.command(lambda db: queue.cancel(db, selection), lambda _: done)

        if selection.states == (State.BOUNCED,):
            cancel()
            return
        whom = ", ".join(_recipients(chosen)) or tr("its recipients")
        question = counted(len(chosen), "Cancel this forward?", "Cancel these {n} forwards?")
        detail = tr("The mail stays in the archive, and is not sent to {who}.", who=whom)
        confirm(self, question, detail, tr("Do not send"), cancel)

    def _certify(self) -> None:
        self.add_certificate(_recipients(self.list.selected())[0])


def _row(item: Entry | Held) -> Row:
    subject, reason = item.subject or tr("(no subject)"), Excerpt(sentences.reason(item.reason))
    if isinstance(item, Held):
        author = tr("From: {who}", who=item.sender or "?")
        return Row(subject, briefly(item.arrived), author, reason, tr("Held"), "accent")
    whom = tr("To: {who}", who=", ".join(item.recipients)) if item.recipients else item.mailbox
    tone = "failure" if item.state in FAILED else "warning"
    return Row(subject, briefly(item.arrived), whom, reason, tr(sentences.STATES[item.state]), tone)


def _key(item: Entry | Held) -> object:
    return (item.id, item.state, *item.recipients) if isinstance(item, Entry) else item.id


def _recipients(entries: Sequence[Entry]) -> list[str]:
    return list(dict.fromkeys(address for entry in entries for address in entry.recipients))


def _trusted(added: list[Added]) -> str:
    entry = added[0].entry
    return tr(
        "Added the certificate of {who}. Check its fingerprint with them: {fingerprint}",
        who=entry.address,
        fingerprint=entry.fingerprint,
    )

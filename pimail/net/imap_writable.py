"""The IMAP commands that change a mailbox. Code that only reads takes a plain Imap."""

from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime

from pimail.net.imap import CommandRefused, Imap, Status
from pimail.net.imap_client import Client
from pimail.net.imap_wire import UidSet
from pimail.uids import as_ranges, spans_of


class WritableImap(Imap):
    def select(self, name: str) -> Status:
        """Open a folder in order to change it."""
        return self._open(name, readonly=False)

    def create(self, name: str) -> None:
        with self._asking(f"create {name!r}", name) as client:
            client.create_folder(name)

    def append(self, folder: str, raw: bytes, arrived: datetime) -> None:
        with self._asking(f"add a message to {folder!r}", folder) as client:
            client.append_verbatim(folder, raw, arrived)

    def mark_seen(self, uids: Iterable[int]) -> None:
        self._flag(UidSet.of(uids), "mark mail as read", r"\Seen")

    def move(self, uids: Iterable[int], folder: str) -> None:
        uids, what = list(uids), f"move mail to {folder!r}"
        if self._offers("MOVE"):
            self._cover(UidSet.of(uids), what, lambda c, part: c.move(part, folder), folder)
            self._require_absent(uids, what)
        else:
            self._require_uidplus()
            self._cover(UidSet.of(uids), what, lambda c, part: c.copy(part, folder), folder)
            self.delete(uids)

    def delete(self, uids: Iterable[int]) -> None:
        """Remove these messages, and no others that someone has marked as deleted."""
        self._require_uidplus()
        uids = list(uids)
        doomed = UidSet.of(uids)
        self._flag(doomed, "delete mail", r"\Deleted")
        try:
            self._cover(doomed, "delete mail", Client.uid_expunge)
            self._require_absent(uids, "delete mail")
        except CommandRefused:
            # A later COPY would inherit the flag, and any client's EXPUNGE would act on it.
            with suppress(CommandRefused):
                self._cover(doomed, "restore flags", _clear_deleted_flag)
            raise

    def require_removal_support(self, *, is_move: bool) -> None:
        """Raise the CommandRefused that move() or delete() would raise for a missing extension."""
        if not (is_move and self._offers("MOVE")):
            self._require_uidplus()

    def _require_absent(self, uids: list[int], operation: str) -> None:
        """A server may answer OK and remove nothing, as Dovecot does when an ACL forbids it."""
        if self.gmail:  # a message stays in All Mail when it is moved or loses a label
            return
        if remaining_uids := self.uids(as_ranges(spans_of(uids))):
            raise CommandRefused(
                f"{self.endpoint.address} accepted the command to {operation}, but UID "
                f"{remaining_uids[0]} still exists. Check the account's rights on the folder."
            )

    def _require_uidplus(self) -> None:
        if not self._offers("UIDPLUS"):
            raise CommandRefused(
                f"{self.endpoint.address} lacks UIDPLUS, so removing a message could also "
                "remove others that someone has marked as deleted."
            )

    def _flag(self, uids: UidSet, what: str, flag: str) -> None:
        self._cover(uids, what, lambda client, part: client.add_flags(part, [flag], silent=True))


def _clear_deleted_flag(client: Client, uids: bytes) -> None:
    client.remove_flags(uids, [r"\Deleted"], silent=True)

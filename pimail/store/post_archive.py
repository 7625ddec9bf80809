"""Selects the locations to which a mailbox's --after action may be applied."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import asdict

from pimail.store.database import Connection
from pimail.store.queries import Queries
from pimail.store.reading import Landmark
from pimail.store.variants import load_variant

sql = Queries("post_archive")

MAX_LOCATIONS = 200
MAX_BYTES = 16_000_000


class PendingFilter(Struct, frozen=True):
    action: str | None
    destination: str | None
    skipped_folder_ids: list[int] = []
    skipped_message_ids: list[int] = []
    folder_id: int | None = None  # if set, only `uids` of that folder
    uids: list[int] = []


class PendingLocation(Struct, frozen=True):
    folder_id: int
    epoch: int
    message_id: int
    sha256: bytes  # of a variant that the archive has just rebuilt
    is_downloaded: bool  # that variant was downloaded from this UID
    message_folder_ids: list[int]  # every folder in which the message was seen
    min_copy_uid: int | None  # in the destination folder; None if no move was attempted
    landmark: Landmark

    @property
    def uid(self) -> int:
        return self.landmark.uid


def list_pending_locations(
    db: Connection, mailbox_id: int, selection: PendingFilter
) -> tuple[list[PendingLocation], list[int]]:
    """Return one batch of locations, and the ids of the messages that cannot be rebuilt."""
    parameters = asdict(selection) | {"mailbox_id": mailbox_id, "limit": MAX_LOCATIONS}
    locations, damaged_ids, total_size = [], [], 0
    for row in db.execute(sql.list_pending, parameters).fetchall():
        location = PendingLocation(*row[:7], Landmark(*row[7:]))  # type: ignore[call-arg]
        if (raw := load_variant(db, location.message_id, location.sha256)) is None:
            damaged_ids.append(location.message_id)
            continue
        locations.append(location)
        if (total_size := total_size + len(raw)) > MAX_BYTES:
            break
    return locations, damaged_ids


def record_move_attempt(
    db: Connection, folder_id: int, epoch: int, uids: Sequence[int], min_copy_uid: int
) -> None:
    db.execute(sql.record_move_attempt, [min_copy_uid, folder_id, epoch, list(uids)])


def mark_done(db: Connection, folder_id: int, epoch: int, uids: Sequence[int]) -> None:
    db.execute(sql.mark_done, [folder_id, epoch, list(uids)])

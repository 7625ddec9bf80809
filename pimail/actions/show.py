"""One message's whole story, with one answer to "why was this (not) sent?"."""

from collections.abc import Callable, Iterable
from enum import StrEnum, auto

from msgspec import Struct

from pimail.errors import PimailError, UsageError
from pimail.store import story as store
from pimail.store.database import Connection
from pimail.store.story import (
    Coverage,
    Event,
    File,
    Forward,
    MappingOutcome,
    Message,
    Place,
    Relative,
)
from pimail.store.variants import Variant, list_variants, load_variant


class Outcome(StrEnum):
    SET_ASIDE = auto()
    HELD = auto()
    GIVEN_UP = auto()
    BOUNCED = auto()
    WAITING = auto()
    PAUSED = auto()
    DEFERRED = auto()
    QUEUED = auto()
    PENDING = auto()
    NOTICE_SENT = auto()
    SENT = auto()
    CANCELLED = auto()
    OWN_COPY = auto()
    DECLINED = auto()
    IMPORTED = auto()
    RESTORED = auto()
    NO_MAPPING = auto()
    OTHER_FOLDER = auto()
    TOO_OLD = auto()
    NO_RULE = auto()


SENTENCES = {
    Outcome.SET_ASIDE: "Set aside: {reason}.",
    Outcome.HELD: "Held: {reason}.",
    Outcome.GIVEN_UP: "Given up for {recipients}: {reason}.",
    Outcome.BOUNCED: "Bounced by {recipients}: {reason}.",
    Outcome.WAITING: "Waiting: {reason}.",
    Outcome.PAUSED: "Queued for {recipients}, while sending is paused: {reason}.",
    Outcome.DEFERRED: "Queued for {recipients}, and will be tried again: {reason}.",
    Outcome.QUEUED: "Queued for {recipients}.",
    Outcome.PENDING: "Archived. The daemon has yet to decide whether to forward it.",
    Outcome.NOTICE_SENT: "Too large for the relay: a notice went to {recipients} in its place.",
    Outcome.SENT: "Sent to {recipients}.",
    Outcome.CANCELLED: "Not sent: its forward to {recipients} was cancelled.",
    Outcome.OWN_COPY: "Not forwarded: it is a copy of the forward of message {reason}.",
    Outcome.DECLINED: "Not forwarded: {reason}.",
    Outcome.IMPORTED: "Not forwarded: it was imported.",
    Outcome.RESTORED: "Not forwarded: pimail restored it to the server.",
    Outcome.NO_MAPPING: "Not forwarded: its mailbox has no mapping.",
    Outcome.OTHER_FOLDER: "Not forwarded: no mapping covers the folder that it is in.",
    Outcome.TOO_OLD: "Not forwarded: it arrived before the mapping's start.",
    Outcome.NO_RULE: "Not forwarded: no rule sent it to a mapping.",
}
_NEXT_STEPS = {
    Outcome.SET_ASIDE: " To try again: pimail queue retry {id}",
    Outcome.GIVEN_UP: " To try again: pimail queue retry {id}",
    Outcome.HELD: " To forward it: pimail held release {id}",
    Outcome.IMPORTED: " To send it: pimail forward {id}",
    Outcome.TOO_OLD: " To send it: pimail forward {id}",
}


class Answer(Struct, frozen=True):
    """A kind and its parameters, so that another interface can word it in another language."""

    outcome: Outcome
    reason: str = ""
    recipients: tuple[str, ...] = ()

    def in_english(self, id: int) -> str:
        return (SENTENCES[self.outcome] + _NEXT_STEPS.get(self.outcome, "")).format(
            id=id,
            reason=self.reason.rstrip(". ") or "no reason was recorded",
            recipients=", ".join(self.recipients),
        )


class Story(Struct, frozen=True):
    message: Message
    answer: Answer
    places: list[Place]
    attachments: list[File]
    forwards: list[Forward]
    events: list[Event]
    conversation: list[Relative]  # oldest first, this message included
    outcomes: list[MappingOutcome]
    variants: list[Variant]  # in the order of archiving, the first included


def tell_story(db: Connection, id: int) -> Story:
    message = store.load_message(db, id)
    places, forwards = store.load_places(db, id), store.load_forwards(db, id)
    mappings = store.load_coverage(db, id)
    answer = _what_happened(message, forwards, mappings) or _why_not(message, places, mappings)
    files, events = store.load_files(db, id), store.load_events(db, id)
    conversation, outcomes = store.load_conversation(db, id), store.list_outcomes(db, id)
    variants = list_variants(db, id)
    return Story(message, answer, places, files, forwards, events, conversation, outcomes, variants)


def load_selected_variant(db: Connection, story: Story, selector: str) -> bytes:
    """selector is a position in story.variants, from 1, or at least 8 digits of a SHA-256."""
    message_id, selector = story.message.id, selector.strip().lower()
    matches = [
        variant
        for position, variant in enumerate(story.variants, 1)
        if selector == str(position) or (len(selector) >= 8 and variant.sha256.startswith(selector))
    ]
    if len(matches) != 1:
        raise UsageError(
            f"--variant {selector!r} does not identify a variant of message {message_id}. Give a "
            f"number from 1 to {len(story.variants)}, or at least 8 digits of its SHA-256."
        )
    raw = load_variant(db, message_id, bytes.fromhex(matches[0].sha256))
    if raw is None:
        raise PimailError(
            f"Variant {matches[0].sha256} of message {message_id} cannot be rebuilt. "
            "Run: pimail verify"
        )
    return raw


def _what_happened(
    message: Message, forwards: list[Forward], mappings: list[Coverage]
) -> Answer | None:
    """What most needs attention comes first. The story lists each recipient besides."""

    def some(outcome: Outcome, test: Callable[[Forward], object], why: str = "") -> Answer | None:
        chosen = [forward for forward in forwards if test(forward)]
        reason = why or next((forward.reason for forward in chosen if forward.reason), "")
        return Answer(outcome, reason, _recipients(chosen)) if chosen else None

    def whole(outcome: Outcome, test: object, why: str | None = None) -> Answer | None:
        return Answer(outcome, why or "") if test else None

    paused = message.relay_fault or ""
    may_go = any(m.covered for m in mappings) or any(f.state == "waiting" for f in forwards)
    return (
        whole(Outcome.SET_ASIDE, message.set_aside, message.waits_for)
        or whole(Outcome.HELD, message.held, message.reason)
        or some(Outcome.GIVEN_UP, lambda f: f.given_up)
        or some(Outcome.BOUNCED, lambda f: f.state == "bounced")
        or whole(Outcome.WAITING, message.waits_for, message.waits_for)
        or some(Outcome.PAUSED, lambda f: f.state == "queued" and paused, paused)
        or some(Outcome.DEFERRED, lambda f: f.state == "queued" and f.reason)
        or some(Outcome.QUEUED, lambda f: f.state == "queued")
        or whole(Outcome.PENDING, message.locked and may_go)
        or some(Outcome.NOTICE_SENT, lambda f: f.state == "sent" and f.notice)
        or some(Outcome.SENT, lambda f: f.state == "sent")
        or some(Outcome.CANCELLED, lambda f: f.state == "cancelled")
    )


def _why_not(message: Message, places: list[Place], mappings: list[Coverage]) -> Answer:
    if message.copy_of:
        return Answer(Outcome.OWN_COPY, str(message.copy_of))
    if message.reason:
        return Answer(Outcome.DECLINED, message.reason)
    causes = (
        (all(place.imported for place in places), Outcome.IMPORTED),
        (message.restored, Outcome.RESTORED),
        (not mappings, Outcome.NO_MAPPING),
        (not any(mapping.in_its_folders for mapping in mappings), Outcome.OTHER_FOLDER),
        (not any(mapping.covered for mapping in mappings), Outcome.TOO_OLD),
    )
    return Answer(next((outcome for applies, outcome in causes if applies), Outcome.NO_RULE))


def _recipients(forwards: Iterable[Forward]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(forward.recipient for forward in forwards))


def body_text(raw: bytes) -> str:
    """The plain text of a message, or else that of its HTML."""
    from pimail.index.markup import html_text
    from pimail.mail import parts

    texts = [(part.content_type, parts.text(raw, part)) for part in parts.bodies(parts.parse(raw))]
    plain = [text for kind, text in texts if kind == "text/plain" and text.strip()]
    shown = plain or [html_text(text) for _, text in texts]
    return "\n".join(shown).replace("\r\n", "\n").strip()

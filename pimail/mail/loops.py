"""Identifies the mail that pimail's own forwards cause: copies, bounces and automatic replies.

A correspondent can learn a forward's key and a mailbox's loop token from a reply, and every later
message of the thread cites the key in References. Neither identifies a message on its own.
"""

from pimail.mail.bounces import Bounce
from pimail.mail.routing import Job, Routing, is_own_key, loop_token
from pimail.mail.signs import Signs


def has_loop_token(signs: Signs, salt: bytes) -> bool:
    return bool(signs.loop_tokens) and loop_token(salt) in signs.loop_tokens


def has_passed(job: Job, signs: Signs, mailbox: str, salt: bytes) -> bool:
    """Whether the content is verified to be a forward that passed mailbox, and not its bounce."""
    return mailbox in job.passed_mailboxes and (not signs.bounce or has_loop_token(signs, salt))


def is_direct_reply(signs: Signs, routing: Routing) -> bool:
    """Whether the message's parent is a forward of this mailbox."""
    return signs.answers_directly and is_own_key(routing.salt, signs.answers)


def may_be_own_bounce(signs: Signs, routing: Routing) -> bool:
    return signs.bounce is not None and is_own_key(routing.salt, signs.bounce.forward_key)


def get_own_bounce(signs: Signs, routing: Routing) -> Bounce | None:
    bounce = signs.bounce
    return bounce if bounce and bounce.is_declared and may_be_own_bounce(signs, routing) else None


def is_automatic_reply(job: Job, signs: Signs, routing: Routing) -> bool:
    """Whether a header declares it automatic (RFC 3834), and a forward is what it answers."""
    if signs.bounce:
        return False
    if not is_direct_reply(signs, routing):
        return signs.declares_reply and not signs.has_parent and routing.is_target(job.author)
    # Auto-Submitted: auto-generated is not enough: a CRM adds it to a person's reply.
    return signs.declares_reply or (
        signs.has_null_sender and routing.is_in_target_organization(job.author)
    )


def list_unmatched_recipients(signs: Signs, routing: Routing) -> list[str]:
    """The failed recipients of a bounce that a forward may have caused, without proof."""
    bounce = signs.bounce
    if not bounce or get_own_bounce(signs, routing):
        return []
    recipients = {failure.recipient for failure in bounce.failures} or {""}
    # A relay can replace the Message-ID, so another one does not exclude a mapping's recipient.
    return sorted(filter(routing.is_target, recipients) if bounce.returns_other else recipients)

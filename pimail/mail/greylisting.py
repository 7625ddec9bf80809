"""How long a message waits when rspamd defers it. Every wait ends: it passes, or is held."""

from datetime import timedelta

from pimail.errors import TemporaryError

RETRY_SECONDS = 330  # rspamd's default greylisting timeout is 300 s
MAX_WAIT = timedelta(hours=4)


class Greylisted(TemporaryError):
    """The scanner works, and asks to scan this one message again later."""


def check_deferral(action: str, attempt_count: int, age: timedelta) -> str | None:
    """Raise Greylisted if the message must wait. Return the reason to hold it, or None to pass it.

    `attempt_count` is the number of earlier attempts, and `age` the time since its arrival.
    """
    # Without its greylist module, rspamd answers "greylist" at every scan. That score is below
    # "add header", which passes.
    if action == "greylist" and attempt_count:
        return None
    if min(age, attempt_count * timedelta(seconds=RETRY_SECONDS)) >= MAX_WAIT:
        return f'rspamd still answers "{action}" after {attempt_count} attempts'
    raise Greylisted(f'Greylisted: rspamd answered "{action}". It is scanned again in 5 minutes.')

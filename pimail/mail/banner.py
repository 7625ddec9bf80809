"""The banner: a message's original addressing, for someone who receives it forwarded.

Everything that comes from the message is shown as text, on a line of its own.
"""

import re
from urllib.parse import quote

import msgspec
from msgspec import Struct

from pimail.errors import UsageError
from pimail.mail import fields
from pimail.mail.authentication import has_failed_dmarc
from pimail.mail.headers import Headers
from pimail.text import printable

_LONGEST_VALUE = 20_000  # some 500 addresses


class Wording(Struct, frozen=True, rename={"from_": "from"}):
    """The words of a forward. `[banner.wording]` in pimail.toml replaces any of them."""

    title: str = "Forwarded from {mailbox} (archive no. {id})"
    via: str = "via {mailbox}"
    from_: str = "From"
    sender: str = "Sender"
    reply_to: str = "Reply-To"
    to: str = "To"
    cc: str = "Cc"
    bcc: str = "Bcc"
    subject: str = "Subject"
    date: str = "Date"
    message_id: str = "Message-ID"
    colon: str = ": "
    reply: str = "Reply to the author"
    dmarc_failed: str = (
        "Warning: this message failed the DMARC check. "
        "It may not come from the author that it names."
    )
    too_large: str = (
        "This message ({size}) is too large to forward: once encoded, it exceeds the mail "
        "server's limit of {limit}. It is kept in the archive as no. {id}. "
        "Ask the administrator of {mailbox} for a copy."
    )


_LANGUAGES = {
    "en": Wording(),
    "fr": Wording(
        title="Message réexpédié depuis {mailbox} (archive n° {id})",
        from_="De",
        sender="Expéditeur",
        reply_to="Répondre à",
        to="À",
        bcc="Cci",
        subject="Objet",
        colon=" : ",
        reply="Répondre à l'auteur",
        dmarc_failed="Attention : ce message a échoué au contrôle DMARC. "
        "Il ne provient peut-être pas de l'auteur indiqué.",
        too_large="Ce message ({size}) est trop volumineux pour être réexpédié : une fois encodé, "
        "il dépasse la limite du serveur de messagerie ({limit}). Il est conservé dans l'archive "
        "sous le n° {id}. Demandez-en une copie à l'administrateur de {mailbox}.",
    ),
}
_PLACEHOLDER = re.compile(r"\{(\w+)\}")
_PLACEHOLDERS = {
    "title": ("mailbox", "id"),
    "via": ("mailbox",),
    "too_large": ("mailbox", "id", "size", "limit"),
}


def wording(language: str, overrides: dict[str, str]) -> Wording:
    if language not in _LANGUAGES:
        raise UsageError(f"[banner] has no language {language!r}. Use {' or '.join(_LANGUAGES)}.")
    words = msgspec.to_builtins(_LANGUAGES[language])
    for key, text in overrides.items():
        if key not in words:
            raise UsageError(f"[banner.wording] has no key {key!r}. Use: {', '.join(words)}.")
        allowed = _PLACEHOLDERS.get(key, ())
        for name in _PLACEHOLDER.findall(text):
            if name not in allowed:
                choice = ", ".join(f"{{{each}}}" for each in allowed) or "no placeholder"
                raise UsageError(f"[banner.wording] {key} cannot hold {{{name}}}. Use {choice}.")
        words[key] = printable(text)
    return msgspec.convert(words, Wording)


def fill(template: str, **placeholders: object) -> str:
    return _PLACEHOLDER.sub(lambda match: str(placeholders[match[1]]), template)


class Banner(Struct, frozen=True):
    title: str
    warning: str  # precedes the content, whereas the other fields follow it
    rows: tuple[str, ...]
    reply: str  # the link's words; "" for no link
    colon: str
    mailto: str
    subject: str
    message_id: str


def banner_for(headers: Headers, words: Wording, mailbox: str, archive_id: int) -> Banner:
    shown = (
        (words.from_, "from"),
        (words.sender if len(headers.addresses("from")) > 1 else "", "sender"),
        (words.reply_to if headers.raw("reply-to") != headers.raw("from") else "", "reply-to"),
        (words.to, "to"),
        (words.cc, "cc"),
        (words.bcc, "bcc"),
        (words.subject, "subject"),
        (words.date, "date"),
        (words.message_id, "message-id"),
    )
    values = {name: _shown(headers, name) for label, name in shown if label and name in headers}
    rows = [label + words.colon + values[name] for label, name in shown if values.get(name)]
    author = _author_address(headers)
    return Banner(
        title=fill(words.title, mailbox=mailbox, id=archive_id),
        warning=words.dmarc_failed if has_failed_dmarc(headers) else "",
        rows=tuple(rows),
        reply=words.reply if author else "",
        colon=words.colon,
        mailto=f"mailto:{quote(author, safe='@+')}",
        subject=values.get("subject", ""),
        message_id=values.get("message-id", ""),
    )


def _shown(headers: Headers, name: str) -> str:
    value = printable(", ".join(headers.all_text(name)))
    return value if len(value) <= _LONGEST_VALUE else value[:_LONGEST_VALUE] + " [...]"


def _author_address(headers: Headers) -> str:
    """Where the author wants replies. A mailing list's Reply-To is the list, not the author."""
    for name in ("from",) if "list-post" in headers else ("reply-to", "from"):
        for each in headers.addresses(name):
            if address := fields.spelled(each.address):
                return address
    return ""

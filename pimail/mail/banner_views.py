"""The banner written as plain text and as HTML, in CRLF lines that SMTP can carry."""

import re
from html import escape
from urllib.parse import quote

from pimail.mail import markup
from pimail.mail.banner import Banner

_RULE = "_" * 60  # hyphens could make a boundary or a signature mark
_LONG_LINE = 240  # characters, of up to four bytes each
_TEXT_LINE = re.compile(r"\S.{0,74}(?= |\Z)|\S{1,200}")


def as_text(banner: Banner) -> str:
    """Lines that read the same when fixed or format=flowed (RFC 3676): none ends in a space."""
    link = banner.reply and banner.reply + banner.colon + banner.mailto
    lines = [_RULE, banner.title, *banner.rows, link]
    return "".join(f"{_text_line(line.strip())}\r\n" for line in lines if line)


def format_text_warning(warning: str) -> str:
    return f"{_text_line(warning.strip())}\r\n{_RULE}\r\n\r\n"


def wrapped(text: str, indent: str = "") -> str:
    return f"\r\n{indent}".join(line.rstrip() for line in _TEXT_LINE.findall(text))


def _text_line(line: str) -> str:
    if len(line) > _LONG_LINE:
        line = wrapped(line, indent="  ")
    return f" {line}" if line.startswith((">", "From ", "--")) else line


def _style(declarations: str) -> str:
    """Twice: Outlook skips what is marked important, and the author's rules yield to no less."""
    return f'style="{declarations};\r\n{markup.important(f"all:initial;{declarations}")}"'


def _box(colours: str) -> str:
    style = _style(
        "display:block;clear:both;position:relative;z-index:2147483647;margin:12px 0 0;"
        "min-width:16em;padding:8px 12px;font:13px/1.5 Arial,sans-serif;overflow-wrap:anywhere;"
        + colours
    )
    return f'<div class="{markup.CLASS}" dir="ltr" {style}>\r\n'


_BOX = _box("color:#222;background:#f2f2f2")
_WARNING_BOX = _box("color:#fff;background:#b3261e;font-weight:bold")
_RESET = 'style="all:revert!important"'
_LINK_STYLE = 'style="color:#0b57d0;all:revert!important;color:#0b57d0!important"'
_BREAK = f"<br {_RESET}>\r\n"
_LONGEST_MARKUP = 900  # with the tags around it, it must fit on a line
_HTML_RUN = re.compile(r".{1,80}")


def as_html(banner: Banner) -> bytes:
    """ASCII, so that it suits the charset of any document."""
    lines = [f"<b {_RESET}>{_html(banner.title)}</b>"] if banner.title else []
    lines += map(_html, banner.rows)
    if banner.reply:
        link = _reply_link(banner)
        lines.append(f'<a {_LINK_STYLE}\r\nhref="{link}"\r\n>{_html(banner.reply)}</a>')
    return f"{_BOX}{_BREAK.join(lines)}</div>\r\n".encode()


def format_html_warning(warning: str) -> bytes:
    return f"\r\n{_WARNING_BOX}{_html(warning)}</div>\r\n{markup.TOP_GUARD}".encode()


def _reply_link(banner: Banner) -> str:
    """RFC 6068 §6.1, with as much of the subject and the thread as fits."""
    subject = banner.subject if banner.subject[:3].lower() == "re:" else f"Re: {banner.subject}"
    link, separator = banner.mailto, "?"
    for name, value in (("subject", subject), ("In-Reply-To", banner.message_id)):
        longer = f"{link}{separator}{name}={quote(value, safe='@')}"
        if value and len(longer) < _LONGEST_MARKUP:
            link, separator = longer, "&amp;"
    return link


def _html(text: str) -> str:
    escaped = escape(text, quote=False).encode("ascii", "xmlcharrefreplace").decode()
    if len(escaped) < _LONGEST_MARKUP:
        return escaped
    return "<wbr\r\n>".join(map(_html, _HTML_RUN.findall(text)))

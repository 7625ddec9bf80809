"""Adds a box to the end of someone else's HTML, where it can be seen.

Mail is full of HTML that stops in the middle of a comment, a tag or a table, and its author
chooses the style sheet. The document is read as bytes, in any charset that extends ASCII.
"""

import re

CLASS = "pimail-banner"

_ATTRIBUTES = rb"""(?>[^>=]++|=\s*+(?:"[^"]*+"|'[^']*+'|(?!["'])[^\s>]*+))*+"""
_RAW_TEXT = rb"style|title|textarea|xmp|iframe|noembed|noframes|script"
# HTML §13.2.5. One match is a run of text and the markup after it. The groups are the name of
# a tag, and whatever is left of the document once something starts that never ends.
_TOKEN = re.compile(
    rb"""[^<]*+(?:
        <(?!(?:%(raw)b|plaintext|frameset)[\s/>])(/?[a-z][^\s/>]*+)%(attributes)b>
      | <!--(?:-?>|(?>[^-]++|-(?!-!?>))*+--!?>)
      | <(%(raw)b)(?=[\s/>])%(attributes)b>(?>[^<]++|<(?!/\2[\s/>]|script))*+</\2[^>]*+>
      | <(?:!(?!--)|\?|/(?![a-z]))[^>]*+>
      | <(?![a-z!?/])
      | (<.*)
      | \Z
    )"""
    % {b"raw": _RAW_TEXT, b"attributes": _ATTRIBUTES},
    re.VERBOSE | re.DOTALL,
)
# Elements with no end tag, or that end with their parent or at the start of the box.
_SELF_ENDING = frozenset(
    b"area base br col embed hr img input link meta param source track wbr "
    b"html head body p caption colgroup thead tbody tfoot tr td th".split()
)
_IGNORED = _SELF_ENDING | {b"/" + name for name in _SELF_ENDING}
_MAX_OPEN = 400  # browsers stop nesting at 512, and no longer follow the rules
_LAST_TAGS = re.compile(rb"</(?:body>\s*</html|body|html)>\s*\Z")
_PAGE_TAG = re.compile(rb"<(?:html|body)[\s/]%b" % _ATTRIBUTES)
_HIDING = re.compile(rb"display\s*:\s*none|visibility|opacity|filter|transform|clip|\\")

_PLAIN_PAGE = (
    "display:block;visibility:visible;content-visibility:visible;opacity:1;filter:none;"
    "transform:none;translate:none;scale:none;rotate:none;zoom:1;clip-path:none;mask:none;"
    "position:static;overflow:visible;contain:none;height:auto;max-height:none"
)


def important(declarations: str) -> str:
    """Make CSS declarations outrank the author's, one a line."""
    return ";\r\n".join(f"{declaration}!important" for declaration in declarations.split(";"))


# No style attribute reaches an element's ancestors or pseudo-elements; this does. Each `#_` adds
# the weight of an id.
_GUARD = (
    f"<style>html:not(#_#_#_),body:not(#_#_#_){{{important(_PLAIN_PAGE)}}}\r\n"
    f".{CLASS}:not(#_#_#_)::first-line,.{CLASS}:not(#_#_#_)::before,\r\n"
    f".{CLASS}:not(#_#_#_)::after,body:not(#_#_#_)::after,html:not(#_#_#_)::after\r\n"
    "{all:unset!important}</style>\r\n"
).encode()

# Prevents the author's style sheet from pushing the first box out of the viewport.
TOP_GUARD = (
    f"<style>html:not(#_#_#_),body:not(#_#_#_){{{important('margin-top:0;padding-top:0;border-top:0')}}}\r\n"
    "body:not(#_#_#_)::before,html:not(#_#_#_)::before{all:unset!important}\r\n"
    "head:not(#_#_#_){display:none!important}</style>\r\n"
)
# HTML §13.2.6.4: the markup that can precede the content of <body>, including that start tag.
_PROLOGUE = re.compile(
    rb"""(?:\xef\xbb\xbf)?(?>
        \s++
      | <!--(?:-?>|(?>[^-]++|-(?!-!?>))*+--!?>)
      | <(?:!(?!--)|\?)[^>]*+>
      | </?(?:html|head|meta|link|base)(?=[\s/>])%(attributes)b>
      | <(title|style)(?=[\s/>])%(attributes)b>(?>[^<]++|<(?!/\1[\s/>]))*+</\1[^>]*+>
    )*+(?:<body(?=[\s/>])%(attributes)b>)?"""
    % {b"attributes": _ATTRIBUTES},
    re.VERBOSE,
)


def find_content_start(document: bytes) -> int | None:
    """The offset before all rendered content. None if the page can override TOP_GUARD."""
    document = document.lower()
    if any(b"important" in tag or b"\\" in tag for tag in _PAGE_TAG.findall(document)):
        return None
    prologue = _PROLOGUE.match(document)
    return prologue.end() if prologue else 0


def opening(document: bytes) -> tuple[int, bytes] | None:
    """Where to insert a box, and the markup that must precede it. None if it could not be seen."""
    document = document.lower()
    if last_tags := _LAST_TAGS.search(document, max(len(document) - 100, 0)):
        document = document[: last_tags.start()]
    tokens = _TOKEN.findall(document)
    unclosed = _unclosed([tag for tag, _, _ in tokens if tag])
    page = b"".join(_PAGE_TAG.findall(document))
    if len(unclosed) > _MAX_OPEN or b"<frameset" in document or _cannot_be_restyled(page):
        return None
    markup = b"".join(b"</%b>\r\n" % name for name in reversed(unclosed))
    if b"<style" in document or b"<link" in document or b"style" in page or b"hidden" in page:
        markup += _GUARD
    endless = b"".join(rest for _, _, rest in tokens[-2:])
    return len(document) - len(endless), markup


def _unclosed(tags: list[bytes]) -> list[bytes]:
    """The elements that may still be open. An end tag too many is harmless, so doubt counts."""
    stack: list[bytes] = []
    for tag in tags:
        if tag in _IGNORED:
            continue
        if not tag.startswith(b"/"):
            stack.append(tag)
        elif stack and stack[-1] == tag[1:]:
            stack.pop()
    return stack


def _cannot_be_restyled(page_tags: bytes) -> bool:
    """Nothing outranks `!important` in the style attribute of <html> or <body>."""
    return b"important" in page_tags and _HIDING.search(page_tags) is not None

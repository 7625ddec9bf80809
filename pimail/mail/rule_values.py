"""Checks for rule values that are valid, but that would not match what their author means.

They apply to a file that is being loaded. Rules that are already stored must keep working.
"""

import re

_ADDRESS_CHECKS = (
    (r"(?i)^mailto:", "write the address without mailto:"),
    (r"^'.*'$", "write the address without inner quotes"),
    (r"^@?\.", 'write "*.example.org" for the subdomains of example.org'),
)
_TEXT_CHECKS = (
    (
        r"^\*[^*]*[^*\s]\*$|^\*\w[^*]*$|^\w+\*$",
        "the text is found anywhere, and * is no wildcard here. Remove it, "
        "or use { regex = '\\*' } for a literal *",
    ),
)
_CHECKS = {
    **dict.fromkeys(("mailbox", "from", "to", "cc", "reply_to"), _ADDRESS_CHECKS),
    **dict.fromkeys(("subject", "body"), _TEXT_CHECKS),
    "attachment_name": (
        (r"\.\w+\s*[,;|\s]\s*\*?\.|\*\.\w+[,;|]|\*\.\{", 'write a list, as in ["*.exe", "*.bat"]'),
    ),
    "attachment_type": (
        (r"[,;|]|\S\s+\S", 'write a list of media types, as in ["image/*", "application/pdf"]'),
        (r"^\*?\.\w{1,4}$", "that is a file name: use attachment_name"),
    ),
}


def check_value(key: str, value: object) -> None:
    """Raise ValueError if `value`, or an item of it, is a common mistake for `key`."""
    for item in value if isinstance(value, list) else [value]:
        for pattern, remedy in _CHECKS.get(key, ()):
            if isinstance(item, str) and re.search(pattern, item.strip()):
                raise ValueError(f"{item!r}: {remedy}")

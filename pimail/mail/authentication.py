"""The provider's DMARC verdict (RFC 7489), read from Authentication-Results (RFC 8601).

Servers prepend the field, so the topmost one with a DMARC result is the most recent verdict. A
sender can only add fields below it: they can add a failure, and never remove one.
"""

import re
from collections.abc import Iterable

from pimail.mail.addresses import canonicalize_domain
from pimail.mail.headers import Headers

_DELIMITER = re.compile(r'\\.|["()]')
_DMARC_RESULT = re.compile(r"(?:^|;)\s*+dmarc\s*+(?:/\s*+\d++\s*+)?=\s*+(\w+)")
# Second-level labels under which country-code registries sell names, as in example.co.uk.
_REGISTRY_LABELS = frozenset(
    ["ac", "asso", "co", "com", "edu", "go", "gouv", "gov", "ne", "net", "or", "org"]
)


def has_failed_dmarc(headers: Headers) -> bool:
    """Consecutive fields of one provider count together: some write one field for each check."""
    provider = None
    for value in headers.all_raw("authentication-results"):
        text = _strip_comments(value.decode("latin-1").lower())
        server_id = text.partition(";")[0].strip()
        # Microsoft omits the authserv-id, and starts with a result.
        server = "" if "=" in server_id else get_organization(server_id.partition(" ")[0])
        if provider not in (None, server):
            break
        if results := _DMARC_RESULT.findall(text):
            if "fail" in results:
                return True
            provider = server
    return False


def find_own_author(headers: Headers, own_addresses: Iterable[str]) -> str | None:
    """The first From address in the same organizational domain as one of own_addresses."""
    organizations = set(map(get_organization, own_addresses))
    authors = (author.address for author in headers.addresses("from"))
    return next((each for each in authors if get_organization(each) in organizations), None)


def get_organization(address_or_host: str) -> str:
    """The organizational domain (RFC 7489 §3.2), approximated without the public suffix list."""
    labels = canonicalize_domain(address_or_host.rpartition("@")[2]).split(".")
    has_registry = len(labels) > 2 and len(labels[-1]) == 2 and labels[-2] in _REGISTRY_LABELS
    return ".".join(labels[-3 if has_registry else -2 :])


def _strip_comments(text: str) -> str:
    """Remove nested comments and quoted strings (RFC 5322 §3.2).

    Providers echo the sender's HELO and MAIL FROM in the field. If that leaves a delimiter
    unclosed, the remainder is kept, so that it cannot hide the result that follows.
    """
    kept, start, depth, is_quoted = [], 0, 0, False
    for match in _DELIMITER.finditer(text):
        was_outside = not (depth or is_quoted)
        if match[0] == '"' and not depth:
            is_quoted = not is_quoted
        elif match[0] == "(" and not is_quoted:
            depth += 1
        elif match[0] == ")" and depth:
            depth -= 1
        is_outside = not (depth or is_quoted)
        if was_outside and not is_outside:
            kept.append(text[start : match.start()])
            start = match.start()
        elif is_outside and not was_outside:
            start = match.end()
    return " ".join([*kept, text[start:]])

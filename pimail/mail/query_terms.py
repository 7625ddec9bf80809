"""Parses the value of one search term: words, an address, a date, a size or an id."""

import re
from datetime import date
from decimal import Decimal

from pimail.errors import UsageError
from pimail.mail.addresses import canonicalize_domain
from pimail.mail.query_tokens import ADDRESS_FIELDS, FACT_FIELDS, FIELD_PATTERN, Token
from pimail.mail.query_tree import AddressTerm, Fact, Leaf, Words
from pimail.mail.words import fold, split_words

SIZE_FIELDS = ("larger", "smaller")
SIZE_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12}

_DATE = re.compile(r"([12]\d{3})(?:[-/](\d\d?)(?:[-/](\d\d?))?)?")
# A comma before exactly three digits could be a thousands separator.
_SIZE = re.compile(r"([0-9]{1,13}(?:\.[0-9]+|,(?![0-9]{3}(?![0-9]))[0-9]+)?) ?([a-z]*)")
_UNIT = re.compile(r"(?:(k)(?:ilo)?|(m)(?:ega?)?|(g)(?:iga?)?|(t)(?:era)?)?(i?)(b|o|byte|octet)?s?")
_CHOICES = {"has": ("attachment",), "is": ("held", "unindexed")}
_NAME_AND_ADDRESS = re.compile(r"[^<>;]*<([^<>]*)>")
_LOCAL_PART = re.compile(r'[^\s@<>()\[\],;:"\\*«»]*')
_DOMAIN = re.compile(r"[a-z0-9_-]+(?:\.[a-z0-9_-]+)*|\[[0-9.]+\]")
_EMBEDDED_FIELD = re.compile(rf"(?:^|[^\w/?&.-]){FIELD_PATTERN}[:=]")


def parse_term(field: str, token: Token) -> Leaf:
    """field is the token's own, or that of the brackets around it."""
    if field and not token.value:
        raise UsageError(f"{field}: needs a value, with no space after the colon.")
    if '"' in token.value and "»" in token.value:
        raise UsageError(f"{token.source} nests too many kinds of quotation marks.")
    if field in FACT_FIELDS:
        return _parse_fact(field, token.value + "*" * token.has_star)
    if not token.quote and _EMBEDDED_FIELD.search(token.value):
        raise UsageError(
            f"{token.source} contains a field name. Write each term as FIELD:VALUE, with spaces "
            "between terms, or put it in quotes to look for that text."
        )
    if field == "with" or (field in ADDRESS_FIELDS and "@" in token.value):
        return _parse_address_term(field, token)
    return _parse_words(field, token)


def parse_address(text: str) -> tuple[str, str] | None:
    """Return (local_part, canonical domain) of ADDRESS or @DOMAIN, or None for other text."""
    local_part, at_sign, domain = text.partition("@")
    if at_sign and _LOCAL_PART.fullmatch(local_part) and (canonical := parse_domain(domain)):
        return local_part.lower(), canonical
    return None


def parse_domain(text: str) -> str | None:
    domain = canonicalize_domain(text)
    return domain if _DOMAIN.fullmatch(domain) else None


def parse_size_unit(text: str) -> int | None:
    """Return the bytes in a unit such as M, MB, Mo or MiB, or None if text is no unit."""
    if not (match := _UNIT.fullmatch(fold(text))) or text.lower() in ("i", "s", "is"):
        return None
    letter = "".join(filter(None, match.groups()[:4]))
    return int(1024 ** list(SIZE_UNITS).index(letter)) if match[5] else SIZE_UNITS[letter]


def _strip_address_decoration(value: str) -> str:
    """Remove the display name, brackets, quotes and mailto: that are pasted with an address."""
    value = value.rstrip(",; ")
    if (match := _NAME_AND_ADDRESS.fullmatch(value)) and value.count("@") <= 2:
        display_name = value[: match.start(1) - 1].strip("\"' ")
        if "@" not in display_name or display_name.lower() == match[1].lower():
            value = match[1]
    return re.sub("(?i)^mailto:", "", value.strip("<>'‘’\" "))


def _parse_address_term(field: str, token: Token) -> AddressTerm:
    text = _strip_address_decoration(token.value) + "*" * token.has_star
    if "@" not in text and "." in (domain := text.removeprefix("*").removeprefix(".")).strip("."):
        text = f"@{domain}" if field == "with" else text
    text = re.sub(r"^\*@", "@", text)
    if address := parse_address(text):
        return AddressTerm(field, *address)
    local_part, at_sign, domain = text.lower().partition("@")
    is_prefix = re.fullmatch(r"(?:[\w.-]*\*)?", domain) and split_words(text)
    if at_sign and is_prefix and _LOCAL_PART.fullmatch(local_part):
        return AddressTerm(field, local_part, domain.rstrip("*"), prefix=True)
    if text.count("@") > 1 or re.search("[,;]", text):
        raise build_list_error(token.source, field)
    raise UsageError(
        f"{token.source} is neither one address nor one domain. "
        f"Write {field}:ann@example.org or {field}:@example.org"
    )


def build_list_error(source: str, field: str) -> UsageError:
    label = f"{field}:" if field else ""
    return UsageError(f"{source} looks like a list. Join its items with OR: {label}A OR {label}B")


def _parse_words(field: str, token: Token) -> Words:
    value, is_quoted = token.value, bool(token.quote)
    if field == "filename" and value.startswith("*."):
        value = value[1:]  # a leading dot stands for the extension
    if not split_words(value):
        raise UsageError(f"{token.source} holds no letter or digit to look for.")
    if (not is_quoted and "*" in value.rstrip("*")) or re.search(r" \*+$", value):
        raise UsageError(f"{token.source}: a * may only end a word, as in factur*")
    if not is_quoted and value[0] in "!|~^":
        raise UsageError(
            f"{token.source}: {value[0]} is no operator. Write - to exclude a term, OR for "
            "either, or put it in quotes to look for that text."
        )
    text = value.strip('*<>,;"“”„«» ')
    separators = ";" if is_quoted else "[,;]"
    if (field in ADDRESS_FIELDS and re.search(separators, text)) or (
        not is_quoted and re.search("@.*[,;].*@", text)
    ):
        raise build_list_error(token.source, field)
    if parse_address(address := text.strip("'‘’.")) and not address.startswith("@"):
        text = address
    return Words(text, field, is_quoted, token.has_star or value.endswith("*"))


def _parse_fact(field: str, value: str) -> Fact:
    if field in ("after", "before"):
        return Fact(field, _parse_date(field, value))
    if field in SIZE_FIELDS:
        return Fact(field, _parse_size(field, value))
    if field == "id":
        return _parse_id(value)
    if field not in _CHOICES:
        return Fact(field, value)
    if value.lower() not in _CHOICES[field]:
        choices = " or ".join(f"{field}:{choice}" for choice in _CHOICES[field])
        raise UsageError(f"There is no {field}:{value}. Use {choices}")
    return Fact(f"{field}_{value.lower()}")


def _parse_date(field: str, value: str) -> date:
    try:
        if match := _DATE.fullmatch(value):
            return date(*map(int, match.groups("1")))
    except ValueError:
        pass
    raise UsageError(f"{field}:{value} is not a date. Write the year first: {field}:2024-03-31")


def _parse_size(field: str, value: str) -> int:
    if (match := _SIZE.fullmatch(fold(value))) and (unit := parse_size_unit(match[2])):
        byte_count = round(Decimal(match[1].replace(",", ".")) * unit)
        if (unit > 1 or match[1].isdecimal()) and byte_count < 10**13:
            return byte_count
    raise UsageError(f"{field}:{value} is not a size. Write it like {field}:500k or {field}:1.5M")


def _parse_id(value: str) -> Fact:
    if re.fullmatch(r"[0-9]{1,18}", value):
        return Fact("id", int(value))
    if "@" in value or value.startswith("<"):
        return Fact("message_id", value.strip("<> "))
    raise UsageError(f"id:{value} is neither a message's number nor a Message-ID.")

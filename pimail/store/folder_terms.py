"""Resolves the folder: terms of a query to the ids of folders and subfolders."""

import re

from msgspec import Struct

from pimail.errors import UsageError
from pimail.mail.query import MatchPurpose
from pimail.mail.query_format import format_query
from pimail.mail.query_tokens import normalize_text
from pimail.mail.query_tree import AnyOf, Fact, Query, list_folder_terms
from pimail.mail.words import fold
from pimail.store.database import Connection
from pimail.store.queries import Queries

sql = Queries("search")

# A hierarchy delimiter can be any character (RFC 9051 §5.1.1), and an import does not state it.
# So any punctuation counts, except what is usual within a name.
_DELIMITER = r"[^\w\s&'’+,()-]"


class OmittedSubfolders(Struct, frozen=True):
    """The subfolders that a folder: term does not cover."""

    term: str
    names: list[str]
    replacement: str  # a query that covers the folder and these subfolders


def find_folder_ids(
    db: Connection, name: str, *, prefer_literal: bool = False, subfolders: bool = False
) -> list[int]:
    """The folders of that name in any mailbox. A final * stands for the rest of a name.

    Case and accents are ignored, unless prefer_literal is set and a folder is spelled like name.
    """
    folders = _load_folder_names(db)
    suffix = ".*" if name.endswith("*") else f"(?:{_DELIMITER}.*)?" * subfolders
    for convert in (str, fold) if prefer_literal else (fold,):
        expected = re.escape(convert(name.rstrip("*"))) + suffix
        if found := [id for id, known in folders.items() if re.fullmatch(expected, convert(known))]:
            return found
    names = sorted(set(folders.values()))
    listed = ", ".join(names[:30]) + (", …" if names[30:] else "")
    raise UsageError(f"There is no folder {name}." + (f" The folders are: {listed}" * bool(names)))


def list_omitted_subfolders(
    db: Connection, query: Query, purpose: MatchPurpose
) -> list[OmittedSubfolders]:
    """Subfolders that another term of the same polarity names are not listed."""
    omissions = []
    terms = [term for term in list_folder_terms(query) if not purpose.covers_subfolders(term[1])]
    folders = _load_folder_names(db) if terms else {}
    named_ids: dict[bool, set[int]] = {True: set(), False: set()}
    for name, is_positive in terms:
        named_ids[is_positive].update(find_folder_ids(db, name))
    for name, is_positive in dict.fromkeys(terms):
        ids = set(find_folder_ids(db, name, subfolders=True)) - named_ids[is_positive]
        if names := sorted({folders[id] for id in ids if id in folders}):
            delimiters = sorted({fold(each)[len(fold(name))] for each in names})
            values = [name, *(f"{name}{delimiter}*" for delimiter in delimiters)]
            replacement = format_query(AnyOf(tuple(Fact("folder", value) for value in values)))
            sign = "" if is_positive else "-"
            term = sign + format_query(Fact("folder", name))
            omissions.append(OmittedSubfolders(term, names, f"{sign}({replacement})"))
    return omissions


def _load_folder_names(db: Connection) -> dict[int, str]:
    return {id: normalize_text(name) for id, name in db.execute(sql.folders)}

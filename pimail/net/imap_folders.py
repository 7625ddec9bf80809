"""Folders as LIST and STATUS describe them: their names, roles and counts. Pure."""

import re
import typing
from collections.abc import Iterable, Sequence

from imapclient import imap_utf7
from msgspec import Struct

from pimail.text import storable

Role = typing.Literal["inbox", "drafts", "junk", "sent", "trash", "all"]

# For servers that mark no folder with the role's special-use flag (RFC 6154).
USUAL_NAMES: dict[Role, str] = {
    "drafts": "drafts?|brouillons?|entwürfe|borradores|bozze|concepten|rascunhos",
    "junk": "junk( e-?mail)?|junk-e-mail|spam|bulk mail|(courrier |éléments )?indésirables?"
    "|pourriels?|correo no deseado|posta indesiderata|ongewenste e-mail",
    "sent": "sent( items| messages| mail)?|(éléments |messages |objets )?envoyés"
    "|gesendet(e (elemente|objekte))?|(elementos )?enviados|posta inviata|verzonden items",
    "trash": "trash|deleted (items|messages)|corbeille|éléments supprimés|papierkorb"
    "|gelöschte (elemente|objekte)|papelera|elementos eliminados|cestino|prullenbak",
    "all": "all mail|tous les messages",
}
_UNSELECTABLE = {b"\\noselect", b"\\nonexistent"}
# RFC 6154 §2, RFC 8457: these folders show messages that are stored in other folders.
_VIRTUAL = {b"\\all", b"\\flagged", b"\\important"}
# For servers without NAMESPACE: the prefixes in the examples of RFC 2342 §5.
_CONVENTIONAL_SHARED_NAME = re.compile(
    rb"(#(shared|public|news|users?)|Other Users|Public Folders|Shared Folders)[./]", re.I
)


class Status(Struct, frozen=True):
    uidvalidity: int
    uidnext: int
    messages: int


class Listed(Struct, frozen=True):
    name: str
    delimiter: str | None
    role: Role | None
    status: Status | None
    is_shared: bool = False  # outside the personal namespace
    is_virtual: bool = False


class Namespace(Struct, frozen=True):
    """RFC 2342."""

    prefix: bytes
    is_personal: bool


class Folder(Struct, frozen=True):
    """A selectable folder, under the name that the server knows it by."""

    raw_name: bytes
    delimiter: str | None
    flags: frozenset[bytes]


def encode_name(name: str) -> bytes:
    return imap_utf7.encode(storable(name))


def decode_label(raw: bytes) -> str:
    """A Gmail label, spelled like the name of its folder."""
    return _decode_name(raw) or storable(raw.decode(errors="backslashreplace"))


def selectable(listing: Iterable[tuple[Sequence[bytes], bytes | None, bytes]]) -> dict[str, Folder]:
    """The folders of a listing, each under a readable name of its own."""
    listed = {}
    for attributes, delimiter, name_as_listed in listing:
        flags = frozenset(flag.lower() for flag in attributes)
        if not flags & _UNSELECTABLE and (raw := _canonical(name_as_listed)):
            listed[raw] = Folder(raw, delimiter.decode("latin-1") if delimiter else None, flags)
    names = {raw: _decode_name(raw) for raw in listed}
    taken = set(names.values())
    folders = {}
    for raw, folder in listed.items():
        name = names[raw]
        if name is None:  # not modified UTF-7: usually raw UTF-8, or a bare "&"
            name = storable(raw.decode(errors="backslashreplace"))
            while name in taken:
                name += " (misencoded)"
            taken.add(name)
        folders[name] = folder
    return folders


def describe(
    folders: dict[str, Folder], counts: dict[bytes, Status], namespaces: Sequence[Namespace] = ()
) -> list[Listed]:
    """Give each folder its role, its counts and its namespace."""
    statuses = {_canonical(raw): status for raw, status in counts.items()}
    shared_names = {name for name, each in folders.items() if _is_shared(each, namespaces)}
    flags = {flag for name in folders.keys() - shared_names for flag in folders[name].flags}
    unflagged = [role for role in USUAL_NAMES if _flag(role) not in flags]
    return [
        Listed(
            name,
            each.delimiter,
            None if name in shared_names else _role(name, each, unflagged),
            statuses.get(each.raw_name),
            is_shared=name in shared_names,
            is_virtual=bool(each.flags & _VIRTUAL),
        )
        for name, each in folders.items()
    ]


def _is_shared(folder: Folder, namespaces: Sequence[Namespace]) -> bool:
    """The longest matching prefix decides. A folder that matches none is personal."""
    if folder.raw_name == b"INBOX":
        return False
    if not namespaces:
        return bool(_CONVENTIONAL_SHARED_NAME.match(folder.raw_name))
    # With its delimiter, a namespace's root folder matches the namespace's prefix too.
    path = _normalize_inbox_prefix(folder.raw_name + (folder.delimiter or "").encode("latin-1"))
    matches = [
        (len(each.prefix), each.is_personal)
        for each in namespaces
        if path.startswith(_normalize_inbox_prefix(each.prefix))
    ]
    return bool(matches) and not max(matches)[1]


def _normalize_inbox_prefix(path: bytes) -> bytes:
    return _canonical(path[:5]) + path[5:]


def _canonical(raw: bytes) -> bytes:
    return b"INBOX" if raw.upper() == b"INBOX" else raw


def _decode_name(raw: bytes) -> str | None:
    try:
        name = imap_utf7.decode(raw)
    except ValueError:
        return None
    return name if encode_name(name) == raw else None


def _flag(role: Role) -> bytes:
    return b"\\" + role.encode()


def _role(name: str, folder: Folder, unflagged: Sequence[Role]) -> Role | None:
    if name == "INBOX":
        return "inbox"
    if role := next((role for role in USUAL_NAMES if _flag(role) in folder.flags), None):
        return role
    # Only at the top: Contracts/Drafts is a user's own folder, and must be archived.
    name = name.lower()
    for root in ("inbox", "[gmail]", "[google mail]"):
        name = name.removeprefix(root + (folder.delimiter or "/"))
    return next((role for role in unflagged if re.fullmatch(USUAL_NAMES[role], name)), None)

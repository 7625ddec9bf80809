"""Questions about the database server as a whole, and the checks on a URL that the user gives.

A URL may hold a password. libpq quotes what it cannot parse, so such errors are never passed on.
"""

import re
from dataclasses import dataclass
from urllib.parse import quote

import psycopg
from psycopg.conninfo import conninfo_to_dict

from pimail.errors import PimailError, UsageError
from pimail.store.database import Connection, connect_without_migrating, fetch, scalar
from pimail.store.migrations import migrate
from pimail.store.programs import OLDEST_VERSION
from pimail.store.queries import Queries

sql = Queries("server")

_URL = re.compile(
    r"(?P<scheme>postgres(?:ql)?://)(?:(?P<user>[^:@/]*)(?::[^@/]*)?@)?"
    r"(?P<place>[^@?]*)(?:\?(?P<options>[^@]*))?"
)


@dataclass(frozen=True)
class Server:
    version: int
    encoding: str
    database: str


def describe(db: Connection) -> Server:
    return fetch(db, Server, sql.describe)[0]


def prepare_external(url: str) -> None:
    """Check that the database at this URL suits pimail, and give it the schema."""
    _parts(url)
    try:
        with connect_without_migrating(url) as db:
            check_suitable(describe(db))
            migrate(db)
    except PimailError as error:
        raise UsageError(f"{without_password(url)}\n{error}") from None


def check_suitable(server: Server) -> None:
    if server.version < OLDEST_VERSION:
        raise UsageError(
            f"The server runs PostgreSQL {server.version}. pimail needs {OLDEST_VERSION} or newer."
        )
    if server.encoding != "UTF8":
        raise UsageError(
            f"The database {server.database} is in {server.encoding}, and mail needs UTF8.\n"
            "Make one with: createdb --encoding=UTF8 --locale=C.UTF-8 --template=template0 NAME"
        )


def password_in(url: str) -> str | None:
    password = conninfo_to_dict(url).get("password")
    return None if password is None else str(password)


def without_password(url: str) -> str:
    parts = _parts(url)
    options = (parts["options"] or "").split("&")
    shown = "&".join(option for option in options if not re.match(r"\w*password=", option))
    user = f"{parts['user']}@" if parts["user"] else ""
    return f"{parts['scheme']}{user}{parts['place']}?{shown}".removesuffix("?")


def with_password(url: str, password: str) -> str:
    _parts(url)
    return f"{url}{'&' if '?' in url else '?'}password={quote(password, safe='')}"


def any_secret(db: Connection) -> bytes | None:
    secret: bytes | None = scalar(db, sql.any_secret)
    return secret


def list_secrets(db: Connection) -> list[bytes]:
    """Return every value that is sealed with the home's key."""
    return fetch(db, bytes, sql.list_secrets)


def has_schema(db: Connection) -> bool:
    return bool(scalar(db, sql.has_schema))


def has_mailboxes(db: Connection) -> bool:
    return bool(scalar(db, sql.has_mailboxes))


def has_daemon(db: Connection) -> bool:
    return bool(scalar(db, sql.has_daemon))


def count_messages(db: Connection) -> int:
    return int(scalar(db, sql.count_messages))


def analyze(db: Connection) -> None:
    """Gather the planner's statistics, which neither a dump nor an upgrade carries over."""
    db.execute(sql.analyze)


def _parts(url: str) -> re.Match[str]:
    try:
        conninfo_to_dict(url)
        if parts := _URL.fullmatch(url):
            return parts
    except (psycopg.Error, UnicodeError):
        pass
    raise UsageError(
        "The database URL is malformed. It reads postgresql://USER:PASSWORD@HOST:PORT/DATABASE\n"
        "In a name or password, write @ as %40, / as %2F and % as %25, or use --password-stdin."
    )

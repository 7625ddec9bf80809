"""Executes the SQL script that pg_restore writes, in the caller's transaction.

With psql, the migrations and checks that follow a restore could not share its transaction.
"""

import re
from typing import IO

from pimail.errors import PimailError
from pimail.store.database import SLICE_BYTES, Connection, fetch
from pimail.store.queries import Queries

sql = Queries("backup")

_SET_PARAMETER = re.compile(rb"SET (\w+) = .*;\n")
_PSQL_COMMAND = re.compile(rb"\\(un)?restrict \w+\n")
_COPY_STATEMENT = re.compile(rb"COPY .* FROM stdin;\n")
_OBJECT_HEADER = b"-- Name: "
_END_OF_DATA = b"\\.\n"


def execute_script(db: Connection, script: IO[bytes]) -> None:
    """Execute script, omitting the SETs of its preamble that the server does not support.

    pg_restore 17 sets transaction_timeout, for example, whichever server was dumped.
    """
    parameters = {name.encode() for name in fetch(db, str, sql.list_parameters)}
    in_preamble = True
    statements = bytearray()
    for line in script:
        in_preamble = in_preamble and not line.startswith(_OBJECT_HEADER)
        assignment = _SET_PARAMETER.fullmatch(line) if in_preamble else None
        if _PSQL_COMMAND.fullmatch(line) or (assignment and assignment[1] not in parameters):
            continue
        if _COPY_STATEMENT.fullmatch(line):
            db.execute(bytes(statements), prepare=False)
            statements.clear()
            _copy_data(db, line, script)
        else:
            statements += line
    db.execute(bytes(statements), prepare=False)
    db.execute(sql.reset_parameters)


def _copy_data(db: Connection, statement: bytes, script: IO[bytes]) -> None:
    """Send rows up to the end-of-data marker, in constant memory whatever their size."""
    buffer = bytearray()
    at_line_start = True
    with db.cursor().copy(statement) as copy:
        while (chunk := script.readline(SLICE_BYTES)) != _END_OF_DATA or not at_line_start:
            if not chunk:
                table = statement.split()[1].decode()
                raise PimailError(f"The backup ends inside the data of {table}.")
            at_line_start = chunk.endswith(b"\n")
            buffer += chunk
            if len(buffer) >= SLICE_BYTES:
                copy.write(bytes(buffer))
                buffer.clear()
        copy.write(bytes(buffer))

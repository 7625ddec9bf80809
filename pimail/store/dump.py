"""Writes and reads dumps of pimail's schema with PostgreSQL's pg_dump and pg_restore.

A dump is one consistent snapshot, taken while mail flows. write_dump returns only after the
file has been read back, and is known to load into the server's version.
"""

import os
import re
import subprocess
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile
from threading import Event, Thread
from typing import IO, Any, Self

import psycopg

from pimail.errors import PimailError, UsageError
from pimail.store.database import Connection
from pimail.store.dump_script import execute_script
from pimail.store.programs import how_to_install, installed
from pimail.store.queries import Queries
from pimail.store.server import describe, password_in, without_password

sql = Queries("backup")

MAGIC = b"PGDMP"
Progress = Callable[[int], None]  # told how many bytes of the file are done

_SCRIPT_OPTIONS = ("--file=-", "--no-owner", "--no-comments")
_REVOKE_FROM_PUBLIC = re.compile(rb"^REVOKE .* FROM PUBLIC;$", re.MULTILINE)


@dataclass(frozen=True)
class DumpReader:
    """A dump file, and the directory of a pg_restore that supports its format."""

    path: Path
    bin_directory: Path

    @classmethod
    def open(cls, path: Path, bin_directories: Sequence[Path]) -> Self:
        """Choose the oldest pg_restore that reads path: its script suits the most servers."""
        cause = "pg_restore is not installed."
        for programs in reversed(installed("pg_restore", bin_directories)):
            reader = cls(path, programs.folder)
            try:
                reader._read_output("--list")
            except PimailError as error:
                cause = str(error)
                if "unsupported version" not in cause:
                    raise
            else:
                return reader
        raise UsageError(
            f"{cause}\n{path} needs a pg_restore as new as the pg_dump that wrote it.\n"
            + how_to_install()
        )

    def read_schema_versions(self) -> set[int]:
        """Return the migrations that the dump records: none if it is not a dump of pimail."""
        options = ("--file=-", "--data-only", "--schema=pimail", "--table=t_migration")
        return set(map(int, re.findall(rb"^(\d+)\t", self._read_output(*options), re.MULTILINE)))

    def verify_data(self) -> None:
        """Decompress the whole dump. Raise PimailError if it is truncated or corrupt."""
        self._read_output(f"--file={os.devnull}")

    def load(self, db: Connection, progress: Progress, *options: str) -> None:
        """Create the schema in db's open transaction. Grants to roles are not restored."""
        with self._run_pg_restore([*_SCRIPT_OPTIONS, "--no-privileges", *options], progress) as out:
            execute_script(db, out)
        # Without these, any role could execute the SECURITY DEFINER functions that return mail.
        schema = self._read_output(*_SCRIPT_OPTIONS, "--schema-only")
        for statement in _REVOKE_FROM_PUBLIC.findall(schema):
            db.execute(statement)

    def _read_output(self, *options: str) -> bytes:
        with self._run_pg_restore(options, _ignore_progress) as output:
            return output.read()

    @contextmanager
    def _run_pg_restore(self, options: Sequence[str], progress: Progress) -> Iterator[IO[bytes]]:
        command: list[str | Path] = [self.bin_directory / "pg_restore", *options]
        with (
            self.path.open("rb", buffering=0) as file,
            _report_offset(file, progress),
            _run_client(command, stdin=file, stdout=subprocess.PIPE) as process,
        ):
            assert process.stdout
            yield process.stdout


def write_dump(
    db: Connection, url: str, path: Path, bin_directories: Sequence[Path], progress: Progress
) -> None:
    """Dump the database at url, to which db is connected, into the existing file at path."""
    version = describe(db).version
    usable = [found for found in installed("pg_dump", bin_directories) if found.version >= version]
    if not usable:
        raise UsageError(
            f"Backups need pg_dump {version} or newer, which is not installed.\n"
            + how_to_install(version)
        )
    programs = usable[-1]  # the nearest version
    command: list[str | Path] = [programs.folder / "pg_dump", "--format=custom", "--schema=pimail"]
    # Level 1 undoes the hexadecimal of bytea; higher ones cost much time for little.
    command += ["--compress=1", "--no-password", f"--dbname={without_password(url)}"]
    command += [f"--extension={name}" for (name,) in db.execute(sql.extensions)]
    variables = {"PGOPTIONS": "-c client_min_messages=error"}
    if password := password_in(url):
        variables["PGPASSWORD"] = password
    with path.open("wb") as file:
        with _report_offset(file, progress), _run_client(command, variables, stdout=file):
            pass
        os.fsync(file.fileno())
    reader = DumpReader(path, programs.folder)
    try:
        reader.verify_data()
    except PimailError as error:
        raise PimailError(f"The new backup is unreadable, and was discarded: {error}") from error
    if programs.version != version:
        try:
            with db.transaction(force_rollback=True):
                db.execute(sql.rename_schema)
                reader.load(db, _ignore_progress, "--schema-only")
        except psycopg.Error as error:
            raise UsageError(
                f"A backup by pg_dump {programs.version} does not restore to this PostgreSQL "
                f"{version} server, and was discarded: {error.diag.message_primary or error}\n"
                f"Install pg_dump {version}:\n{how_to_install(version)}"
            ) from error


@contextmanager
def _run_client(
    command: Sequence[str | Path], variables: dict[str, str] | None = None, **streams: Any
) -> Iterator[subprocess.Popen[bytes]]:
    """Wait for the process on exit, or kill it on an exception. Raise its stderr if it failed."""
    environment = os.environ | {"LC_ALL": "C"} | (variables or {})
    with (
        TemporaryFile() as stderr,
        subprocess.Popen(command, stderr=stderr, env=environment, **streams) as process,
    ):
        try:
            yield process
            process.wait()
        finally:
            process.kill()
        if process.returncode:
            stderr.seek(0)
            message = stderr.read(2000).decode(errors="replace").strip()
            raise PimailError(message or f"{command[0]} was interrupted.")


@contextmanager
def _report_offset(file: IO[bytes], progress: Progress) -> Iterator[None]:
    """Pass the offset of file, which a child process shares, to progress five times a second."""
    finished = Event()

    def poll_offset() -> None:
        while not finished.wait(0.2):
            with suppress(OSError):
                progress(os.lseek(file.fileno(), 0, os.SEEK_CUR))

    thread = Thread(target=poll_offset, daemon=True)
    thread.start()
    try:
        yield
    finally:
        finished.set()
        thread.join()


def _ignore_progress(_byte_count: int) -> None:
    pass

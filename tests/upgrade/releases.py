"""Runs the code of an earlier release, extracted from this repository's Git history."""

import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

REPOSITORY = Path(__file__).parents[2]

# Add one entry for each release: every test in this directory then also runs for it, and the first
# run records its interface in snapshots/.
RELEASE_COMMITS = {"0.1.0": "33d207f0ddc81bcae9f078f20a1690e7badca6fe"}


class SourceTree:
    """Runs the pimail package of `source_directory` in subprocesses of this interpreter."""

    def __init__(self, source_directory):
        self.source_directory = source_directory
        # PYTHONPATH precedes the editable install, and -P omits the working directory.
        self.python_command = [sys.executable, "-P"]
        self.environment = os.environ | {"PYTHONPATH": str(source_directory), "no_proxy": "*"}
        imported = self.run_python("-c", "import pimail; print(pimail.__file__)")
        assert Path(imported.stdout.strip()).is_relative_to(source_directory), (
            f"pimail was not imported from {source_directory}: {imported.stdout}{imported.stderr}"
        )

    def run_python(self, *arguments, input=""):
        return subprocess.run(
            [*self.python_command, *map(str, arguments)],
            env=self.environment,
            input=input,
            capture_output=True,
            text=True,
        )

    def run_command(self, home, *arguments, input="", expected_status=0):
        """Run `pimail --home HOME ARGUMENTS...` and return its standard output."""
        result = self.run_python("-m", "pimail", "--home", home.path, *arguments, input=input)
        assert result.returncode == expected_status, f"{arguments}: {result.stdout}{result.stderr}"
        return result.stdout

    @contextmanager
    def run_daemon(self, home):
        command = [*self.python_command, "-m", "pimail", "--home", home.path, "run", "--no-index"]
        with subprocess.Popen(command, env=self.environment) as daemon:
            try:
                yield
            finally:
                daemon.terminate()


def extract_release(version, output_directory):
    commit = RELEASE_COMMITS[version]
    archive = subprocess.run(
        ["git", "-C", REPOSITORY, "archive", commit, "pimail", "sql", "config", "docs"],
        capture_output=True,
    )
    if archive.returncode:
        raise RuntimeError(
            f"git archive {commit} failed in {REPOSITORY}: {archive.stderr.decode().strip()}\n"
            "The upgrade tests need the Git history. In a shallow clone, run: git fetch --unshallow"
        )
    subprocess.run(["tar", "-x", "-C", output_directory], input=archive.stdout, check=True)
    return SourceTree(output_directory)

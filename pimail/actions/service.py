"""systemd units for one home: the system's when root installs them, else the user's own.

They name the home and this very Python, so the service and the shell work on the same archive.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from string import Template

from msgspec import Struct

from pimail.errors import PimailError, UsageError
from pimail.home import Home
from pimail.private_files import set_umask
from pimail.resources import CONFIG
from pimail.store.location import is_private, require_set_up
from pimail.store.programs import BIN_VARIABLE
from pimail.text import printable

HEADER = "# Written by `pimail service install`. Make changes with `systemctl edit`.\n"
# Root lends the private database to another account, and reaches into that account's folders.
ROOT_CAPABILITIES = "CAP_CHOWN CAP_DAC_OVERRIDE CAP_FOWNER CAP_KILL CAP_SETGID CAP_SETUID"


class Service(Struct, frozen=True):
    home: Home
    name: str
    system: bool

    @property
    def folder(self) -> Path:
        from platformdirs import user_config_path

        return Path("/etc/systemd/system") if self.system else user_config_path("systemd") / "user"

    @property
    def daemon(self) -> str:
        return f"{self.name}.service"

    @property
    def backup(self) -> str:
        return f"{self.name}-backup.service"

    @property
    def timer(self) -> str:
        return f"{self.name}-backup.timer"

    @property
    def scope(self) -> list[str]:
        """The option that systemctl and journalctl need."""
        return [] if self.system else ["--user"]


class Backups(Struct, frozen=True):
    folder: Path
    keep: int


def service_for(home: Home, name: str) -> Service:
    if not re.fullmatch(r"[A-Za-z0-9][\w-]{0,63}", name, re.ASCII):
        raise UsageError("A service's name is made of letters, digits and hyphens.")
    if name.endswith("-backup"):
        raise UsageError(f"--name {name}: the suffix -backup is reserved for the backup units.")
    return Service(home, name, system=os.geteuid() == 0)


def write_units(service: Service, backups: Backups | None, folder: Path) -> list[Path]:
    require_set_up(service.home)
    _check_ours(service, folder)
    units = _units(service, backups)
    try:
        # Units hold no secret, and the service's user must traverse the parent directories.
        with set_umask(0o022):
            if backups:
                _make_backup_folder(service.home, backups.folder)
            folder.mkdir(parents=True, exist_ok=True)
            for name, text in units.items():
                (folder / name).write_text(HEADER + text, encoding="utf-8")
    except OSError as error:
        raise UsageError(f"Cannot write {error.filename}: {error.strerror}.") from error
    return [folder / name for name in units]


def install(service: Service, backups: Backups | None) -> list[Path]:
    """Write the units and start them. Repeating it updates them, and restarts the daemon."""
    try:
        _systemctl(service, "daemon-reload")
    except PimailError as error:
        hint = "To write the units without starting them: pimail service install --to FOLDER"
        if not service.system:
            hint = f"Log in as this user, not through su, or run it with sudo.\n{hint}"
        raise PimailError(f"{error}\n{hint}") from error
    written = write_units(service, backups, service.folder)
    if not backups:
        _retire(service, service.timer, service.backup)
    _systemctl(service, "daemon-reload")
    _systemctl(service, "enable", service.daemon)
    if backups:
        _systemctl(service, "enable", "--now", service.timer)
    _systemctl(service, "restart", service.daemon)
    return written


def remove(service: Service) -> list[Path]:
    _check_ours(service, service.folder)
    if removed := _retire(service, service.timer, service.backup, service.daemon):
        _systemctl(service, "daemon-reload")
    return removed


def linger() -> bool:
    """Ask that the user's services start at boot and outlast a logout."""
    command = ["loginctl", "--no-ask-password", "enable-linger"]
    return bool(shutil.which("loginctl")) and not _run(command).returncode


def _units(service: Service, backups: Backups | None) -> dict[str, str]:
    home = service.home
    pimail = _command(service)
    values = {
        "name": service.name,
        "pimail": pimail,
        "target": "multi-user.target" if service.system else "default.target",
        "stop_database": f"ExecStopPost=-{pimail} db stop\n" if is_private(home) else "",
    }
    units = {service.daemon: _fill("pimail.service", sandbox=_sandbox(service), **values)}
    if backups:
        values |= {"backups": _argument(backups.folder), "keep": str(backups.keep)}
        sandbox = _sandbox(service, backups.folder)
        units[service.backup] = _fill("pimail-backup.service", sandbox=sandbox, **values)
        units[service.timer] = _fill("pimail-backup.timer")
    return units


def _command(service: Service) -> str:
    # -P: nothing is imported from the working folder, which for a user's unit is their home.
    return f"{_quoted(sys.executable)} -P -m pimail {_home_option(service)}"


def _home_option(service: Service) -> str:
    return f"--home {_argument(service.home.path)}"


def _sandbox(service: Service, *writable: Path) -> str:
    """A user's manager cannot be relied on to mount, so its units only limit system calls."""
    text = _fill("sandbox.conf")
    if service.system:
        owner = service.home.path.stat().st_uid
        text += _fill(
            "sandbox-system.conf",
            user=str(owner),
            capabilities=ROOT_CAPABILITIES if owner == 0 else "",
            writable=" ".join(map(_quoted, [service.home.path, *writable])),
        )
    if programs := os.environ.get(BIN_VARIABLE):
        text += f"Environment={_quoted(f'{BIN_VARIABLE}={programs}')}\n"
    return text


def _fill(template: str, **values: str) -> str:
    return Template((CONFIG / "systemd" / template).read_text()).substitute(values)


def _quoted(value: Path | str) -> str:
    """As systemd.syntax(7) and systemd.unit(5) want it."""
    text = str(value)
    if printable(text) != text or "\\" in text:
        raise UsageError(f"A systemd unit cannot hold {text!r}. Choose a plainer path.")
    return '"' + text.replace('"', '\\"').replace("%", "%%") + '"'


def _argument(value: Path) -> str:
    return _quoted(value).replace("$", "$$")


def _make_backup_folder(home: Home, folder: Path) -> None:
    if not folder.exists():
        folder.mkdir(mode=0o700, parents=True)
        owner = home.path.stat()
        if os.geteuid() == 0:
            os.chown(folder, owner.st_uid, owner.st_gid)


def _check_ours(service: Service, folder: Path) -> None:
    for unit in (folder / name for name in (service.daemon, service.backup, service.timer)):
        if not unit.exists():
            continue
        text = unit.read_text(errors="replace")
        if not text.startswith(HEADER):
            raise UsageError(
                f"{unit} was not written by `pimail service install`. Give another --name."
            )
        if unit.name != service.timer and _home_option(service) not in text:
            raise UsageError(f"{unit} serves another home. Give that --home, or another --name.")


def _retire(service: Service, *names: str) -> list[Path]:
    present = [path for name in names if (path := service.folder / name).exists()]
    for path in present:
        _systemctl(service, "disable", "--now", path.name)
        path.unlink()
    return present


def _systemctl(service: Service, *arguments: str) -> None:
    command = ["systemctl", *service.scope, *arguments]
    if not shutil.which("systemctl"):
        raise UsageError("This machine has no systemd. Have its own supervisor run: pimail run")
    done = _run(command)
    if done.returncode:
        raise PimailError(f"`{' '.join(command)}` failed: {done.stderr.strip()}")


def _run(command: list[str]) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, capture_output=True, text=True, errors="replace")

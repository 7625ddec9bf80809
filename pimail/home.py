"""The home: the folder that holds an installation's settings, key, spool and private database."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

from pimail.settings import Settings, load_settings


@dataclass(frozen=True)
class Home:
    path: Path

    @classmethod
    def locate(cls, given: Path | None) -> Self:
        if given is None:
            from platformdirs import user_data_path

            given = user_data_path("pimail")
        return cls(given.expanduser().absolute())

    @property
    def settings_file(self) -> Path:
        return self.path / "pimail.toml"

    @property
    def key_file(self) -> Path:
        return self.path / "key"

    @property
    def daemon_lock_file(self) -> Path:
        return self.path / "daemon.lock"

    @property
    def spool(self) -> Path:
        return self.path / "spool"

    @cached_property
    def settings(self) -> Settings:
        return load_settings(self.settings_file)

"""Files that hold mail are private, and output carries no raw control character."""

import json
import logging
import os
import random
import stat

import pytest

from pimail import logs
from pimail.actions.saving import save_original_as
from pimail.private_files import set_umask
from pimail.settings import Log
from pimail.text import encode_json
from tests.support.accounts import succeeded
from tests.support.samples import archive, letter

CONTROLS = "\x7f\x9b\u061c\u200e\u200f\u2028\u2029\u202a\u202e\u2066\u2069\u206f"


@pytest.fixture(autouse=True)
def permissive_umask():
    with set_umask(0):
        yield


@pytest.fixture
def message_id(db):
    word = "=?utf-8?q?a" + "".join(f"={octet:02X}" for octet in CONTROLS.encode()) + "b?="
    raw = letter("SUBJECT", f"invoice {CONTROLS}", attachments={"NAME": b"1"})
    for placeholder in (b"SUBJECT", b"NAME", b"Purchasing"):
        raw = raw.replace(placeholder, word.encode())
    return archive(db, raw)


def get_modes(directory):
    paths = [directory, *directory.rglob("*")]
    return {(path.is_dir(), stat.S_IMODE(path.stat().st_mode)) for path in paths}


@pytest.mark.parametrize("command", ["show 1 --save", "backup create"])
def test_files_and_parent_directories_are_private(pimail, message_id, tmp_path, command):
    succeeded(pimail(*command.split(), tmp_path / "parent" / "output"))
    assert get_modes(tmp_path / "parent") == {(True, 0o700), (False, 0o600)}
    assert os.umask(0) == 0


def test_save_as_replaces_readable_file_with_private_file(db, message_id, tmp_path):
    path = tmp_path / "message.eml"
    path.write_bytes(b"previous content")
    save_original_as(db, message_id, path)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert b"invoice" in path.read_bytes()


def test_saved_file_names_have_no_controls(pimail, message_id, tmp_path):
    succeeded(pimail("show", message_id, "--save", tmp_path / "output"))
    assert [path.name.isprintable() for path in (tmp_path / "output").iterdir()] == [True, True]


@pytest.mark.parametrize(
    "command", ["show 1 --text", "show 1 --text --json", "search --json", "contacts"]
)
def test_output_has_no_raw_controls(pimail, message_id, command):
    assert set(succeeded(pimail(*command.split()))).isdisjoint(CONTROLS)


def test_json_output_preserves_escaped_characters(pimail, message_id):
    subject = json.loads(succeeded(pimail("show", message_id, "--json")))["message"]["subject"]
    assert {"\x9b", "\u202e"} <= set(subject)


def test_encode_json_round_trips_and_is_printable():
    generator = random.Random(1)
    code_points = [*range(0x3000), 0xFEFF, 0x1F600, 0xE0041]
    for _ in range(300):
        text = "".join(map(chr, generator.choices(code_points, k=40))) + "\\" + CONTROLS
        encoded = encode_json({text: [text]}).decode()
        assert encoded.isprintable()
        assert json.loads(encoded) == {text: [text]}
    assert encode_json("été\U000e0041") == '"été\\udb40\\udc41"'.encode()


@pytest.mark.parametrize("log_format", ["text", "json"])
def test_log_has_no_raw_controls(log_format, capsys, monkeypatch):
    monkeypatch.setattr(logging.root, "handlers", [])
    logs.start_logging(Log(format=log_format))
    logs.warning(f"refused {CONTROLS}", reply=CONTROLS)
    line = capsys.readouterr().err
    assert "refused" in line
    assert set(line).isdisjoint(CONTROLS)

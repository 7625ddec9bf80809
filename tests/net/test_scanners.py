import socket
from base64 import b64encode, encodebytes
from threading import Thread

import pytest

from pimail.errors import TemporaryError
from pimail.net.clamav_streams import build_nested_zip
from pimail.net.scanners import Finding, examine
from pimail.settings import Scanners
from tests.support import scanners
from tests.support.samples import letter

INFECTED = letter(attachments={"report.bin": b"\0\1" + scanners.VIRUS})
TOO_LARGE = letter(attachments={"scan.tiff": bytes(2 * scanners.MAX_SIZE)})


@pytest.fixture(scope="module")
def clamav():
    with scanners.short_folder() as folder, scanners.clamd(folder) as address:
        yield address


@pytest.fixture(scope="module")
def rspamd():
    with scanners.short_folder() as folder, scanners.rspamd(folder) as address:
        yield address


@pytest.fixture
def listener():
    """A TCP port of our own, for faults that a real scanner cannot be made to show."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield server


def address_of(listener):
    return f"127.0.0.1:{listener.getsockname()[1]}"


def test_with_no_scanner_nothing_is_found():
    assert examine(INFECTED, Scanners()) == Finding()


def test_clamav_passes_clean_mail_and_finds_a_virus_in_an_attachment(clamav):
    settings = Scanners(clamav=clamav)
    assert examine(letter(), settings) == Finding()
    assert examine(INFECTED, settings) == Finding(f"ClamAV found {scanners.VIRUS_NAME}")


def test_rspamd_gives_its_score_and_refuses_what_it_rejects(rspamd):
    settings = Scanners(rspamd=rspamd)
    assert examine(letter(), settings) == Finding(None, 0)
    assert examine(letter("Special offer"), settings) == Finding(None, 8)
    assert examine(letter("Cheap pills"), settings) == Finding(
        "rspamd rejects it as spam, with a score of 20", 20
    )


def build_entity(content_type, body):
    header = f"Content-Type: {content_type}\r\nContent-Transfer-Encoding: base64\r\n\r\n"
    return header.encode() + body


ENCODED_VIRUS = build_entity("application/octet-stream", encodebytes(scanners.VIRUS))
PADDED_VIRUS = b64encode(scanners.VIRUS[:10]) + b64encode(scanners.VIRUS[10:])
ATTACHED_VIRUS = build_entity("message/rfc822", encodebytes(INFECTED))
INFECTED_SHAPES = {
    "starts with Content-Type": ENCODED_VIRUS,
    "starts with an unknown field": b"Priority: normal\r\n" + ENCODED_VIRUS,
    "starts with a BOM": b"\xef\xbb\xbf" + ENCODED_VIRUS,
    "CR line ends": INFECTED.replace(b"\r\n", b"\r"),
    "padding inside base64": build_entity("application/octet-stream", PADDED_VIRUS),
    "padding inside base64 text": build_entity("text/plain", PADDED_VIRUS),
    "message in base64": ATTACHED_VIRUS,
    "message in base64 twice": build_entity("message/rfc822", encodebytes(ATTACHED_VIRUS)),
    "eml file": letter(attachments={"a.eml": build_entity("text/plain", PADDED_VIRUS)}),
    "zip in a message in base64": build_entity(
        "message/rfc822",
        encodebytes(letter(attachments={"a.zip": build_nested_zip(scanners.VIRUS, 3)})),
    ),
    "last of many batches": letter(
        attachments={f"{index}.bin": b"x" for index in range(300)} | {"a.eml": ATTACHED_VIRUS}
    ),
}


@pytest.mark.parametrize("shape", INFECTED_SHAPES)
def test_clamav_finds_a_virus_in_every_mime_shape(clamav, shape):
    finding = examine(INFECTED_SHAPES[shape], Scanners(clamav=clamav))
    assert finding == Finding(f"ClamAV found {scanners.VIRUS_NAME}")


def test_decoded_parts_of_a_message_near_the_size_limit_are_scanned(clamav):
    attached = letter(attachments={"scan.tiff": bytes(scanners.MAX_SIZE // 2)})
    raw = letter(attachments={"a.eml": attached})
    assert 0.9 * scanners.MAX_SIZE < len(raw) < scanners.MAX_SIZE
    assert examine(raw, Scanners(clamav=clamav)) == Finding()


def test_content_that_clamav_cannot_reach_is_refused(clamav):
    settings = Scanners(clamav=clamav)
    deep_zip = letter(attachments={"a.zip": build_nested_zip(scanners.VIRUS, 20)})
    assert "Limits.Exceeded.MaxRecursion" in examine(deep_zip, settings).refusal
    fragment = b"Content-Type: message/partial; id=a; number=2; total=2\r\n\r\nQUJD\r\n"
    assert "fragment" in examine(fragment, settings).refusal


@pytest.mark.parametrize(
    "settings", ["", "AlertExceedsMax yes\nScanMail no", "AlertExceedsMax yes\nScanArchive no"]
)
def test_clamd_restarted_without_limit_alerts_makes_mail_wait(settings):
    with scanners.short_folder() as directory:
        with scanners.clamd(directory, "AlertExceedsMax yes\nMaxRecursion 100") as address:
            assert examine(letter(), Scanners(clamav=address)) == Finding()
        with (
            scanners.clamd(directory, settings) as address,
            pytest.raises(TemporaryError, match=r"Mail waits.*AlertExceedsMax yes"),
        ):
            examine(letter(), Scanners(clamav=address))


@pytest.mark.parametrize("action", ["quarantine", "discard", "phishing", "skip"])
def test_rspamd_action_that_is_not_known_to_pass_is_a_refusal(rspamd, action):
    assert action in examine(letter(f"action {action}"), Scanners(rspamd=rspamd)).refusal


@pytest.mark.parametrize("action", ["greylist", "soft reject"])
def test_rspamd_deferral_is_neither_a_refusal_nor_an_outage(rspamd, action):
    finding = examine(letter(f"action {action}"), Scanners(rspamd=rspamd))
    assert (finding.refusal, finding.deferral) == (None, action)


def test_both_scanners_see_a_message(clamav, rspamd):
    settings = Scanners(clamav, rspamd)
    assert "ClamAV" in examine(INFECTED, settings).refusal
    assert "rspamd" in examine(letter("Cheap pills"), settings).refusal


def test_a_message_too_large_to_scan_is_refused_and_is_no_outage(clamav, rspamd):
    assert "StreamMaxLength" in examine(TOO_LARGE, Scanners(clamav=clamav)).refusal
    assert "max_message" in examine(TOO_LARGE, Scanners(rspamd=rspamd)).refusal


@pytest.mark.parametrize("raw", [b"", b"\r\n", b"\0\xff" * 100, b"Subject: only a header"])
def test_what_is_hardly_mail_is_no_outage(clamav, rspamd, raw):
    assert examine(raw, Scanners(clamav, rspamd)).refusal is None


@pytest.mark.parametrize("scanner", ["clamav", "rspamd"])
def test_a_scanner_that_is_down_or_silent_makes_mail_wait(scanner, tmp_path, listener):
    with pytest.raises(TemporaryError, match=f"{scanner} at .* No such file.* Mail waits"):
        examine(letter(), Scanners(**{scanner: str(tmp_path / "none")}))
    with pytest.raises(TemporaryError, match="timed out"):
        examine(letter(), Scanners(**{scanner: address_of(listener)}, timeout_seconds=0.05))


def test_one_scanner_in_the_place_of_the_other_passes_nothing(clamav, rspamd):
    with pytest.raises(TemporaryError):
        examine(letter(), Scanners(rspamd=clamav, timeout_seconds=1))
    with pytest.raises(TemporaryError):
        examine(letter(), Scanners(clamav=rspamd, timeout_seconds=1))


@pytest.mark.parametrize(
    ("scanner", "reply"),
    [
        ("clamav", b""),
        ("clamav", b"stream: Can't allocate memory ERROR\0"),
        ("rspamd", b""),
        ("rspamd", b'HTTP/1.0 500 Error\r\n\r\n{"error": "no memory"}'),
        ("rspamd", b'HTTP/1.0 200 OK\r\n\r\n{"score": 0}'),
        ("rspamd", b'HTTP/1.0 200 OK\r\n\r\n{"action": "no action", "sco'),
    ],
)
def test_a_reply_that_is_no_verdict_makes_mail_wait(listener, scanner, reply):
    def answer():
        with listener.accept()[0] as connection:
            connection.sendall(reply)
            connection.shutdown(socket.SHUT_WR)
            while connection.recv(65536):
                pass

    thread = Thread(target=answer)
    thread.start()
    with pytest.raises(TemporaryError, match="Mail waits"):
        examine(letter(), Scanners(**{scanner: address_of(listener)}, timeout_seconds=0.3))
    thread.join()

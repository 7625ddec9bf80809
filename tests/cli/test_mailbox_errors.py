"""Each wrong input gets a short message that names its cause, and nothing is saved."""

import socket
import ssl

import pytest

from tests.support.accounts import succeeded
from tests.support.loop import HOST
from tests.support.tls import Authority


@pytest.fixture
def refusal(mailbox):
    def add(*options, input=None):
        result = mailbox.try_add(*options, input=input)
        assert result.exit_code != 0
        assert len(result.stderr) < 400
        assert mailbox.saved is None
        return result.stderr

    return add


def test_a_wrong_password(refusal, mailbox):
    message = refusal(input="not-this-one")
    assert "refused the login" in message
    assert "not-this-one" not in message
    assert "ends with a space" in refusal(input=f"{mailbox.account.password} ")
    assert "standard input has no line" in refusal("--password-stdin", input="")
    assert "--password-stdin" in mailbox.run("add", "--imap", mailbox.account.url).stderr


def test_a_password_that_cannot_be_fetched(refusal, tmp_path):
    (tmp_path / "empty").touch()
    (tmp_path / "binary").write_bytes(b"\xff\0\1")
    assert "No such file" in refusal("--password-file", tmp_path / "missing")
    assert "not an ordinary file" in refusal("--password-file", tmp_path)
    assert "no password on its first line" in refusal("--password-file", tmp_path / "empty")
    assert "not UTF-8" in refusal("--password-file", tmp_path / "binary")
    assert "status 3. locked" in refusal("--password-command", "echo locked >&2; exit 3")
    assert "only one of" in refusal("--password-stdin", "--password-command", "true")


def test_a_password_command_that_hangs(refusal, home):
    home.settings_file.write_text("[reading]\ntimeout_seconds = 0.1\n")
    assert "ran for over 0.1 seconds" in refusal("--password-command", "sleep 60")


def test_a_wrong_host_or_port(refusal, mailbox):
    server = mailbox.account.server
    assert "imap.invalid" in refusal("--imap", "imaps://imap.invalid")
    assert "smtp.invalid" in refusal("--smtp", "smtps://smtp.invalid")
    assert "does not begin with TLS" in refusal("--imap", f"imaps://{HOST}:{server.port}")
    assert "IMAP" in refusal("--imap", f"imap+plain://{HOST}:{mailbox.relay.port}")
    assert "SMTP" in refusal("--smtp", f"smtp+plain://{HOST}:{server.port}")
    assert "STARTTLS" in refusal("--smtp", f"smtp://{HOST}:{mailbox.relay.port}")
    with socket.socket() as deaf:
        deaf.bind((HOST, 0))
        assert "refused" in refusal("--imap", f"imaps://{HOST}:{deaf.getsockname()[1]}")


def test_a_wrong_url(refusal):
    assert "Begin it with imaps://" in refusal("--imap", "imap.invalid")
    assert "Begin it with smtps://" in refusal("--smtp", "imaps://smtp.invalid")
    assert "from 1 to 65535" in refusal("--imap", "imaps://imap.invalid:99999")
    assert "hunter2" not in refusal("--imap", "imaps://me:hunter2@imap.invalid")


def test_a_wrong_ca_file(refusal, mailbox, tmp_path):
    tls, path = ("--imap", mailbox.account.tls_url), tmp_path / "ca.pem"
    assert "--ca-file" in refusal(*tls)
    assert "No such file" in refusal(*tls, "--ca-file", path)
    path.write_text("not a certificate")
    assert "no readable certificate" in refusal(*tls, "--ca-file", path)
    path.write_text(Authority("another").pem)
    assert "cannot be trusted" in refusal(*tls, "--ca-file", path)


def test_only_the_certificates_of_a_ca_file_are_kept(mailbox, tmp_path):
    path, identity = tmp_path / "ca.pem", mailbox.relay.identity
    path.write_text(f"\ufeff# Autorité\n{identity.key}{identity.ca}".replace("\n", " \r\n"))
    mailbox.add("--imap", mailbox.account.tls_url, "--ca-file", path)
    assert mailbox.saved["ca"] == identity.ca


def test_a_ca_file_may_be_der_as_windows_exports_it(mailbox, tmp_path):
    path = tmp_path / "ca.cer"
    path.write_bytes(ssl.PEM_cert_to_DER_cert(mailbox.account.ca))
    mailbox.add("--imap", mailbox.account.tls_url, "--ca-file", path)
    assert mailbox.saved["ca"] == mailbox.account.ca


def test_a_wrong_folder(refusal, mailbox):
    mailbox.account.create("Invoices")
    assert "no folder 'Invoice'. The folders are: " in refusal("--folder", "Invoice")
    assert "no folder 'Spam'" in refusal("--exclude", "Spam")
    assert "no folder 'Done'" in refusal("--after", "move", "--after-folder", "Done", "--apply")
    assert "no folder to archive" in refusal("--exclude", "INBOX", "--exclude", "Invoices")


def test_a_wrong_address(refusal, pimail):
    assert "exactly one @" in refusal("--from", "office")
    assert "must be a domain" in pimail("mailbox", "add", "contact@example,org").stderr
    assert "--imap" in pimail("mailbox", "add", "contact@example.org").stderr
    assert "no mailbox contact@" in pimail("mailbox", "remove", "contact@example.org").stderr


def test_a_relay_that_refuses_the_login(refusal, mailbox):
    mailbox.relay.logins = {}
    assert "--smtp-user" in refusal("--smtp-login=same")


def test_options_that_do_not_fit(refusal):
    assert "needs --after-folder" in refusal("--after", "move")
    assert "needs --after" in refusal("--after-days", "3")
    assert "Give --smtp" in refusal("--no-smtp", "--per-day", "3")
    assert "90d, 6w" in refusal("--keep", "10")
    assert "not both" in refusal("--folder", "INBOX", "--all-folders")


def test_bytes_that_are_not_text(refusal):
    """As a terminal in Latin-1 gives them."""
    for option in ("--user", "--from", "--folder", "--imap", "--keep"):
        assert refusal(option, "\udce9t\udce9")
    assert "UTF-8" in refusal("--password-command", "echo loopback-only # \udce9")


def test_a_failed_edit_changes_nothing(mailbox):
    mailbox.account.create("Invoices")
    mailbox.add()
    succeeded(mailbox.mapping("add", "--to", "accounting@example.org"))
    before = mailbox.saved
    for options, cause in [
        (["--per-day", "9", "--folder", "Invoice"], "no folder"),
        (["--per-day", "9", "--exclude", "INBOX"], "must stay archived"),
        (["--per-day", "9", "--user", "nobody@example.org"], "refused the login"),
        (["--no-smtp"], "a mapping needs a relay"),
        ([], "Say what to change"),
    ]:
        assert cause in mailbox.run("edit", *options).stderr
        assert mailbox.saved == before
    assert "already set up" in mailbox.try_add().stderr

"""For tests of the commands that set mailboxes up. No provider's real host can be reached."""

import json
import socket

import pytest
from msgspec.structs import replace

from pimail.net.providers import PROVIDERS
from tests.support.loop import HOST


class Mailbox:
    """`pimail mailbox ...` and `pimail mapping ...` for one account of the test server."""

    def __init__(self, pimail, account, relay):
        self.pimail, self.account, self.relay = pimail, account, relay
        self.address = account.user

    def try_add(self, *options, input=None):
        """With the right servers and password, unless the options name others."""
        servers = ["--imap", self.account.url]
        servers += [] if "--no-smtp" in options else ["--smtp", self.relay.url]
        names = [str(option) for option in options]
        if "--oauth" in "".join(names) and not any("-smtp" in name for name in names):
            servers.append("--smtp-login=same")  # the test relay has no TLS
        if not any(str(option).startswith(("--password", "--oauth")) for option in options):
            options, input = [*options, "--password-stdin"], input or self.account.password
        return self.run("add", *servers, *options, input=input)

    def add(self, *options, input=None):
        return succeeded(self.try_add(*options, input=input))

    def edit(self, *options, input=None):
        return succeeded(self.run("edit", *options, input=input))

    def run(self, command, *options, input=None):
        return self.pimail("mailbox", command, self.address, *options, input=input)

    def mapping(self, command, *options):
        return self.pimail("mapping", command, self.address, *options)

    @property
    def saved(self):
        """Its record in `mailbox list`, or None."""
        records = json.loads(self.pimail("mailbox", "list", "--json").stdout)
        return next((each for each in records if each["address"] == self.address), None)

    @property
    def watched(self):
        return {folder["name"] for folder in self.saved["folders"] if folder["watched"]}

    @property
    def mappings(self):
        return json.loads(self.mapping("list", "--json").stdout)


def succeeded(result):
    assert result.exit_code == 0, result.output
    return result.output


@pytest.fixture
def loopback_only(monkeypatch):
    """Every other name is unknown, and is never looked up."""
    look_up = socket.getaddrinfo

    def only_loopback(host, *arguments, **options):
        if host not in (HOST, "localhost"):
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return look_up(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", only_loopback)
    monkeypatch.setenv("no_proxy", "*")


@pytest.fixture
def mailbox(pimail, imap_account, relay, loopback_only):
    return Mailbox(pimail, imap_account, relay)


@pytest.fixture
def local_presets(monkeypatch, loopback_only):
    """Moves every preset to the test's own servers, and keeps the rest of it."""

    def move(mailbox, token_server=None):
        for name, preset in PROVIDERS.items():
            oauth = preset.oauth
            if oauth and token_server:
                urls = ("authorize_url", "device_url", "token_url")
                oauth = replace(
                    oauth, **{u: token_server.instead_of(getattr(oauth, u)) for u in urls}
                )
            local = replace(preset, imap=mailbox.account.url, smtp=mailbox.relay.url, oauth=oauth)
            monkeypatch.setitem(PROVIDERS, name, local)

    return move

import threading
from contextlib import contextmanager

import pytest

from tests.support.hook import Hook
from tests.support.oauth import TokenServer, introspecting_dovecot
from tests.support.smtp import Relay
from tests.upgrade.deployment import Deployment
from tests.upgrade.releases import RELEASE_COMMITS, extract_release


@contextmanager
def serve_http(server):
    with server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@contextmanager
def serve_oauth():
    """Yield a token server, and an IMAP account and a relay that both require its tokens."""
    with (
        serve_http(TokenServer()) as token_server,
        introspecting_dovecot(token_server, "xoauth2") as imap_server,
    ):
        account = imap_server.account("oauth@example.org")
        token_server.relay_logins[account.user] = None
        with Relay(logins=token_server.relay_logins, mechanisms=["XOAUTH2"]) as relay:
            yield token_server, account, relay


@pytest.fixture(scope="session", params=RELEASE_COMMITS)
def release_version(request):
    return request.param


@pytest.fixture(scope="session")
def release(release_version, tmp_path_factory):
    return extract_release(release_version, tmp_path_factory.mktemp("release"))


@pytest.fixture(scope="session")
def populated_deployment(release, tmp_path_factory, dovecot):
    directory = tmp_path_factory.mktemp("upgrade")
    with Relay() as relay, serve_http(Hook()) as webhook_server, serve_oauth() as oauth:
        deployment = Deployment(release, directory, dovecot, relay, oauth, webhook_server)
        try:
            deployment.populate()
            deployment.save_snapshot()
        finally:
            deployment.delete_home()
        yield deployment


@pytest.fixture
def deployment(populated_deployment, loopback_only):
    """A copy of the release's home, which the current code has not opened yet."""
    populated_deployment.restore_snapshot()
    yield populated_deployment
    populated_deployment.delete_home()

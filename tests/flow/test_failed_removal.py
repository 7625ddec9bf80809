"""--after move and delete when the server fails between COPY, STORE and EXPUNGE."""

import pytest

from tests.support.dovecot import Dovecot
from tests.support.office import eventually
from tests.support.proxy import Proxy
from tests.support.samples import letter

MOVE = ("--after=move", "--after-folder=Done", "--apply")
HEADER = b"Message-ID: <1@example.net>\r\nSubject: Alarm\r\n\r\n"
REFUSED = b"NO [NOPERM] Permission denied"
IGNORED = b"OK Ignored"  # Dovecot's status when an ACL denies the right to delete or expunge
ACL_SETTINGS = """
mail_plugins = acl
protocol imap {
  mail_plugins = acl imap_acl
}
plugin {
  acl = vfile
}
"""


@pytest.fixture
def deployment(office, imap_proxy):
    """--after move on a server without MOVE."""
    office.account.create("Done")
    imap_proxy.hide_capabilities("MOVE")
    return office.open("--imap", imap_proxy.url(), *MOVE, to=None)


def list_messages(deployment, folder):
    return list(deployment.account.messages(folder).values())


def count_commands(proxy, name):
    return sum(name in command for command in proxy.commands)


@pytest.mark.parametrize("reply", [REFUSED, IGNORED])
@pytest.mark.parametrize("command", [b"UID STORE", b"UID EXPUNGE"])
def test_failed_delete_does_not_repeat_the_copy(deployment, imap_proxy, command, reply):
    deployment.account.append(first := letter("First"))
    imap_proxy.answer(command, reply)
    for _ in range(2):
        assert "delete mail" in deployment.run_once(75).stdout
        assert list_messages(deployment, "Done") == [first]
        assert deployment.account.flags() == {1: set()}

    imap_proxy.command_rules.clear()
    deployment.account.append(second := letter("Second"))
    deployment.run_once()
    assert list_messages(deployment, "Done") == [first, second]
    assert deployment.account.uids() == []


def test_running_daemon_does_not_repeat_the_copy(deployment, imap_proxy):
    deployment.configure(reading={"poll_seconds": 0.3})
    deployment.account.append(raw := letter())
    imap_proxy.answer(b"UID EXPUNGE", REFUSED)
    deployment.start()
    eventually(lambda: count_commands(imap_proxy, b"UID EXPUNGE") >= 3)
    assert list_messages(deployment, "Done") == [raw]


def test_lost_copy_response_does_not_repeat_the_copy(deployment, imap_proxy):
    deployment.account.append(raw := letter())
    imap_proxy.rewrite(rb"^\S+ OK \[COPYUID.*", b"* BYE Shutting down\r")
    deployment.run_once()
    assert (list_messages(deployment, "Done"), deployment.account.uids()) == ([raw], [])


def test_move_command_that_only_copies_is_not_repeated(deployment, imap_proxy):
    imap_proxy.heal()
    imap_proxy.command_rules.append(lambda line: line.replace(b"UID MOVE", b"UID COPY"))
    deployment.account.append(raw := letter())
    # The second pass completes the move. A run makes one only if validation precedes its first.
    assert deployment.run_once(None).returncode in (0, 75)
    deployment.run_once()
    assert (list_messages(deployment, "Done"), deployment.account.uids()) == ([raw], [])


def test_removed_copy_is_made_again_despite_a_message_of_equal_header_and_size(
    deployment, imap_proxy
):
    deployment.account.append(raw := HEADER + b"door 1\r\n")
    imap_proxy.answer(b"UID EXPUNGE", REFUSED)
    deployment.run_once(75)
    deployment.account.expunge([1], "Done")
    deployment.account.append(other := HEADER + b"door 2\r\n", "Done")

    imap_proxy.command_rules.clear()
    deployment.run_once()
    assert (list_messages(deployment, "Done"), deployment.account.uids()) == ([other, raw], [])
    assert deployment.account.flags("Done")[3] == set()


def test_new_destination_gets_a_copy(deployment, imap_proxy):
    deployment.account.create("Filed")
    deployment.account.append(raw := letter())
    imap_proxy.answer(b"UID EXPUNGE", REFUSED)
    deployment.run_once(75)

    imap_proxy.command_rules.clear()
    deployment.mailbox.edit("--after-folder=Filed", "--exclude=Done", "--apply")
    deployment.run_once()
    assert (list_messages(deployment, "Filed"), deployment.account.uids()) == ([raw], [])


def test_refused_copy_is_retried(deployment, imap_proxy):
    deployment.account.append(raw := letter())
    imap_proxy.answer(b"UID COPY", b"NO [OVERQUOTA] Quota exceeded")
    deployment.run_once(75)
    imap_proxy.command_rules.clear()
    deployment.run_once()
    assert (list_messages(deployment, "Done"), deployment.account.uids()) == ([raw], [])


def test_unreadable_copy_is_reported_and_not_repeated(deployment, imap_proxy):
    deployment.account.append(letter(), "Done")
    deployment.account.append(letter())
    imap_proxy.answer(b"UID EXPUNGE", REFUSED)
    deployment.run_once(75)

    imap_proxy.command_rules.clear()
    imap_proxy.omit_from_fetch({2})
    assert "did not send UID 2 of 'Done'" in deployment.run_once(75).stdout
    assert (deployment.account.uids("Done"), deployment.account.uids()) == ([1, 2], [1])


def test_failed_move_at_gmail_never_becomes_an_expunge(deployment, imap_proxy):
    imap_proxy.heal()
    imap_proxy.imitate_gmail()
    imap_proxy.answer(b"UID MOVE", REFUSED)
    deployment.account.fill([letter()], "All Mail")
    deployment.run_once(75)
    deployment.account.copy([1], "Done", folder="All Mail")
    deployment.run_once(75)
    assert count_commands(imap_proxy, b"UID EXPUNGE") == 0


def test_virtual_destination_is_refused(deployment):
    deployment.account.create("All Mail")
    deployment.account.append(letter())
    deployment.mailbox.edit("--after-folder=All Mail", "--apply")
    assert "'All Mail' is a virtual folder" in deployment.run_once(75).stdout
    assert (deployment.account.uids(), deployment.account.uids("All Mail")) == ([1], [])


def test_acl_without_the_expunge_right_is_reported_and_causes_one_copy(office):
    with Dovecot(ACL_SETTINGS) as server, Proxy(server.port) as proxy:
        account = server.account(office.address, office.account.password)
        account.create("Done", "Orders")
        account.append(raw := letter(), "Orders")
        with account.client() as client:
            client.setacl("Orders", "owner", "lrwstia")
        proxy.hide_capabilities("MOVE")
        office.open("--imap", proxy.url(), *MOVE, to=None)
        for _ in range(2):
            assert "UID 1 still exists" in office.run_once(75).stdout
        assert (account.messages("Done"), account.flags("Orders")) == ({1: raw}, {1: set()})


def test_ignored_delete_is_reported_and_retried(office, imap_proxy):
    office.account.append(letter())
    imap_proxy.answer(b"UID EXPUNGE", IGNORED)
    office.open("--imap", imap_proxy.url(), "--after=delete", "--apply", to=None)
    assert "UID 1 still exists" in office.run_once(75).stdout
    imap_proxy.heal()
    office.run_once()
    assert office.account.uids() == []

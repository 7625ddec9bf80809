"""Messages that a provider's folder limit hides are found when they appear."""

from tests.support.office import eventually
from tests.support.watching import faults, orders, until_read

DELETE = ("--after", "delete", "--apply")


def open_limited_mailbox(office, proxy, *options, is_lifted=lambda: False):
    office.account.fill(orders(range(8)))
    proxy.limit_folder(office.account, 5, is_lifted)
    office.open("--imap", proxy.url(), *options, to=None)


def test_lifted_limit_is_detected_by_the_next_run(office, imap_proxy):
    open_limited_mailbox(office, imap_proxy)
    office.run_once()
    assert len(office.ids()) == 5
    imap_proxy.heal()
    office.run_once()
    assert len(office.ids()) == 8


def test_daemon_searches_only_after_the_count_changes(office, imap_proxy):
    office.configure(reading={"poll_seconds": 0.1})
    open_limited_mailbox(office, imap_proxy)
    office.start()
    until_read(office)
    until_read(office)
    imap_proxy.reset_counts()
    eventually(lambda: sum(b" LIST " in line for line in imap_proxy.commands) >= 3)
    assert not [line for line in imap_proxy.commands if b" UID " in line or b"EXAMINE" in line]
    assert len(office.ids()) == 5

    imap_proxy.heal()
    eventually(lambda: len(office.ids()) == 8)


def test_deletion_reveals_older_messages_at_an_equal_count(office, imap_proxy):
    office.configure(reading={"poll_seconds": 0.2})
    office.account.fill(orders(range(8, 15)))
    open_limited_mailbox(office, imap_proxy, *DELETE)
    office.start()
    eventually(lambda: not office.account.uids())
    assert len(office.ids()) == 15


def test_message_hidden_after_archiving_is_deleted_when_it_reappears(office, imap_proxy):
    office.account.fill(orders(range(8)))
    office.open("--imap", imap_proxy.url(), to=None).run_once()
    imap_proxy.limit_folder(office.account, 5)
    office.mailbox.edit(*DELETE)
    office.run_once()
    assert (len(office.ids()), office.account.uids()) == (8, [])


def test_uidonly_lifts_the_limit(office, imap_proxy):
    def is_enabled():
        return any(b"ENABLE UIDONLY" in line for line in imap_proxy.commands)

    imap_proxy.add_capabilities(b"MESSAGELIMIT=5")
    imap_proxy.imitate_uidonly()
    open_limited_mailbox(office, imap_proxy, *DELETE, is_lifted=is_enabled)
    office.run_once()
    assert (len(office.ids()), office.account.uids()) == (8, [])


def test_limit_that_cannot_be_lifted_is_reported(office, imap_proxy):
    imap_proxy.add_capabilities(b"UIDONLY MESSAGELIMIT=5")
    open_limited_mailbox(office, imap_proxy)
    office.run_once(75)
    assert len(office.ids()) == 5
    assert "MESSAGELIMIT=5, and refused ENABLE UIDONLY" in faults(office)["folder_unreadable"]
    assert office.pimail("verify", "--source").exit_code == 75

"""Folders that appear, change their name, vanish, or are many."""

import time

import pytest

from tests.support.office import eventually
from tests.support.proxy import Proxy
from tests.support.samples import letter


@pytest.fixture
def proxy(office):
    with Proxy(office.account.server.port) as proxy:
        yield proxy


def downloads(proxy):
    return [line for line in proxy.commands if b"BODY.PEEK[]" in line]


def test_new_folders_are_archived_but_for_drafts_junk_and_the_excluded(office):
    office.account.create("Private")
    office.open("--exclude", "Private", to=None)
    wanted = {name: letter(name) for name in ("Été/Reçus", "R&D", "Contracts/Drafts", 'a "b"')}
    for name in [*wanted, "Drafts", "Junk", "Private/New"]:
        office.account.fill([wanted.get(name) or letter()], name)
    office.run_once()
    assert sorted(office.archived()) == sorted(wanted.values())


def test_a_renamed_folder_keeps_its_mapping_and_is_not_read_again(office, proxy):
    office.account.create("Orders", "Private")
    office.account.append(letter(), "Orders")
    office.account.append(letter(), "Private")
    office.open("--imap", proxy.url(), "--exclude", "Private", mapping=["--folder", "Orders"])
    office.run_once()

    office.account.rename("Orders", "Commandes reçues")
    office.account.rename("Private", "Privé")
    office.account.append(letter(), "Commandes reçues")
    proxy.reset_counts()
    office.run_once()
    assert (len(office.ids()), len(office.relay.received)) == (2, 2)
    assert [line.split()[3] for line in downloads(proxy)] == [b"2"]
    assert office.mailbox.mappings[0]["folders"] == ["Commandes reçues"]


def test_a_mapped_folder_that_vanishes_is_reported_until_it_is_back(office):
    office.account.create("Orders", "Other")
    office.open(mapping=["--folder", "Orders"])
    office.account.delete_folder("Orders")
    office.account.delete_folder("Other")
    office.run_once(75)
    status = office.pimail("status").output
    assert "no folder 'Orders'" in status
    assert "Other" not in status

    office.account.create("Orders")
    office.account.append(letter(), "Orders")
    office.run_once()
    assert len(office.relay.received) == 1


def test_a_gmail_message_with_several_labels_is_downloaded_once(office, proxy):
    proxy.imitate_gmail()
    office.account.create("All Mail", "Clients")
    office.open("--imap", proxy.url())
    uid = office.account.append(letter())
    for label in ("All Mail", "Clients"):
        office.account.copy([uid], label)
    office.run_once()
    assert (len(downloads(proxy)), len(office.ids()), len(office.relay.received)) == (1, 1, 1)
    assert office.column("SELECT count(*) FROM pimail.t_location") == [3]


def test_three_hundred_folders_share_one_connection(office, proxy):
    for number in range(300):
        office.account.fill([letter()], f"Clients/{number}")
    office.open("--imap", proxy.url(), to=None)
    proxy.reset_counts()
    office.run_once()
    assert (len(office.ids()), proxy.connections) == (300, 1)


def test_new_mail_in_the_inbox_does_not_wait_for_a_backlog(office, proxy):
    def slowly(line):
        if b"BODY.PEEK[]" in line:
            time.sleep(0.25)
        return line

    for number in range(60):
        office.account.fill([letter()], f"Old/{number}")
    office.open("--imap", proxy.url())
    proxy.command_rules.append(slowly)
    office.start()
    eventually(office.ids)

    office.account.append(letter())
    office.relay.wait_for(1)
    assert len(downloads(proxy)) < 60


def test_exclusion_covers_new_subfolders_of_a_name_that_holds_no_mail(office):
    office.account.fill([letter()], "Private/2023")
    office.open("--exclude", "Private", to=None)
    office.account.fill([letter()], "Private/2024/March")
    office.run_once()
    assert not office.ids()


def test_folder_renamed_from_a_junk_name_is_archived(office):
    office.account.fill([raw := letter()], "Spam")
    office.open(to=None).run_once()
    assert not office.ids()
    office.account.rename("Spam", "Suppliers")
    office.run_once()
    assert office.archived() == [raw]


def test_all_folders_option_covers_a_vanished_folder_that_returns(office):
    office.account.create("Orders")
    office.open(to=None)
    office.account.delete_folder("Orders")
    office.mailbox.edit("--all-folders")
    office.account.fill([raw := letter()], "Orders")
    office.run_once()
    assert office.archived() == [raw]

"""Renamed folders whose old names are used again."""

from datetime import UTC, datetime, timedelta

import pytest

from pimail.net.imap import Listed, Status
from pimail.store.folders import reconcile
from pimail.store.mailboxes import ensure_mailbox
from tests.support.office import eventually
from tests.support.samples import letter

with_and_without_listing = pytest.mark.parametrize("is_listed_between", [False, True])


def add_mapping(office, folder, *mailbox_options):
    """Unlike that of office.open(), this mapping does not cover existing mail."""
    office.open(*mailbox_options, to=None)
    office.do("mapping", "add", office.address, "--to", "team@example.org", "--folder", folder)


def append_message(office, folder, subject, arrived=None):
    office.account.append(letter(subject), folder, arrived)


def list_archived_subjects(office):
    return sorted(office.column("SELECT c_subject FROM pimail.t_archive"))


def list_forwarded_subjects(office):
    subjects = office.column(
        "SELECT c_subject FROM pimail.t_delivery d JOIN pimail.t_archive a ON a.c_id = d.c_archive"
        " WHERE d.c_state = 'sent'"
    )
    assert len(subjects) == len(office.relay.received)
    return sorted(subjects)


def swap_names(account, first, second):
    account.rename(first, "Temporary")
    account.rename(second, first)
    account.rename("Temporary", second)


@with_and_without_listing
def test_exclusion_covers_the_renamed_folder_and_its_old_name(office, is_listed_between):
    office.account.create("HR", "HR/Pay")
    office.open("--exclude", "HR", to=None)
    for year in (2026, 2027):
        office.account.rename("HR", f"HR {year}")
        if is_listed_between:
            office.run_once()
        office.account.create("HR", "HR/Pay", f"HR {year}/New")
        for folder in ("HR", "HR/Pay", f"HR {year}", f"HR {year}/Pay", f"HR {year}/New", "INBOX"):
            append_message(office, folder, folder)
        office.run_once()
    assert list_archived_subjects(office) == ["INBOX", "INBOX"]


def test_exclusion_follows_a_renamed_parent_that_is_not_selectable(office):
    office.account.fill([letter()], "HR/Pay")
    office.open("--exclude", "HR", to=None)
    office.account.rename("HR", "HR 2026")
    for folder in ("HR/Pay", "HR 2026/New", "Other/New"):
        office.account.fill([letter(folder)], folder)
    office.run_once()
    assert list_archived_subjects(office) == ["Other/New"]


@with_and_without_listing
def test_folder_option_covers_the_renamed_folder_and_its_old_name(office, is_listed_between):
    office.account.create("Orders")
    office.open("--folder", "Orders", to=None)
    office.account.rename("Orders", "Orders 2026")
    if is_listed_between:
        office.run_once()
    office.account.create("Orders", "Other")
    for folder in ("Orders", "Orders 2026", "Other"):
        append_message(office, folder, folder)
    office.run_once()
    assert list_archived_subjects(office) == ["Orders", "Orders 2026"]


@with_and_without_listing
@pytest.mark.parametrize("suffix", ["", "/Paid"], ids=["folder", "subfolder"])
def test_mapping_covers_the_renamed_folder_and_its_old_name(office, suffix, is_listed_between):
    old_name, new_name = f"Invoices{suffix}", f"Bills{suffix}"
    office.account.create("Invoices", "Invoices/Paid")
    append_message(office, old_name, "before mapping")
    add_mapping(office, old_name)
    append_message(office, old_name, "read")
    office.run_once()

    append_message(office, old_name, "unread")
    office.account.rename("Invoices", "Bills")
    if is_listed_between:
        office.run_once()
    office.account.create("Invoices", "Invoices/Paid")
    office.account.copy([1, 2], old_name, new_name)
    append_message(office, new_name, "renamed")
    append_message(office, old_name, "created")
    office.run_once()
    assert list_forwarded_subjects(office) == ["created", "read", "renamed", "unread"]
    assert office.mailbox.mappings[0]["folders"] == [new_name, old_name]


@pytest.mark.parametrize("is_swapped", [True, False], ids=["swapped", "deleted"])
def test_folder_that_takes_a_mapped_name_forwards_only_new_mail(office, is_swapped):
    office.account.create("Orders", "Other")
    office.open(mapping=["--folder", "Orders"])
    append_message(office, "Other", "not mapped")
    append_message(office, "Orders", "read")
    office.run_once()
    if is_swapped:
        append_message(office, "Orders", "unread")
        swap_names(office.account, "Orders", "Other")
    else:
        office.account.delete_folder("Orders")
        office.account.rename("Other", "Orders")
    append_message(office, "Orders", "new")
    office.run_once()
    assert list_forwarded_subjects(office) == ["new", "read", *["unread"] * is_swapped]


def test_unread_folder_that_takes_a_mapped_name_holds_its_old_mail(office):
    office.account.create("Orders", "Other")
    add_mapping(office, "Orders", "--folder", "Orders")
    append_message(office, "Other", "old", datetime.now(UTC) - timedelta(days=1))
    office.run_once()
    swap_names(office.account, "Orders", "Other")
    append_message(office, "Orders", "new")
    office.run_once()
    assert list_forwarded_subjects(office) == ["new"]
    assert office.column("SELECT c_subject FROM pimail.t_archive WHERE c_held") == ["old"]


@pytest.mark.parametrize(("mapped_folder", "expected"), [("Orders", ["order"]), ("INBOX", [])])
def test_excluded_folder_stays_excluded_after_a_swap(office, mapped_folder, expected):
    office.account.create("Orders", "HR")
    office.open("--exclude", "HR", mapping=["--folder", mapped_folder])
    append_message(office, "HR", "confidential")
    append_message(office, "Orders", "order")
    swap_names(office.account, "Orders", "HR")
    office.run_once()
    assert list_archived_subjects(office) == list_forwarded_subjects(office) == expected


def test_folder_can_be_renamed_back(office):
    office.account.create("Orders", "HR")
    office.open("--exclude", "HR", mapping=["--folder", "Orders"])
    for old_suffix, new_suffix in (("", " 2026"), (" 2026", "")):
        for name in ("Orders", "HR"):
            office.account.rename(name + old_suffix, name + new_suffix)
            append_message(office, name + new_suffix, name + new_suffix)
        office.run_once()
    assert list_archived_subjects(office) == ["Orders", "Orders 2026"]
    assert list_forwarded_subjects(office) == ["Orders", "Orders 2026"]


def test_renamed_inbox_and_new_inbox_are_forwarded(office):
    append_message(office, "INBOX", "before mapping")
    add_mapping(office, "INBOX")
    office.run_once()
    append_message(office, "INBOX", "unread")
    # Dovecot refuses RENAME INBOX for Maildir++, so the same change is made in its files.
    inbox, renamed = office.account.maildir(), office.account.maildir("Inbox 2026")
    office.account.disconnect()
    for path in [inbox / "cur", inbox / "new", inbox / "dovecot-uidlist"]:
        path.rename(renamed / path.name)
    office.account.renumber()
    append_message(office, "INBOX", "created")
    office.run_once()
    assert list_forwarded_subjects(office) == ["created", "unread"]


def test_daemon_detects_a_swap_between_two_listings(office):
    office.account.create("Orders", "HR")
    office.open("--exclude", "HR", mapping=["--folder", "INBOX", "--folder", "Orders"])
    office.configure(reading={"poll_seconds": 3600})
    append_message(office, "INBOX", "first")
    office.start()
    office.relay.wait_for(1)
    append_message(office, "HR", "confidential")
    swap_names(office.account, "Orders", "HR")
    append_message(office, "HR", "order")
    append_message(office, "INBOX", "second")  # ends IDLE, without a listing
    eventually(lambda: len(list_archived_subjects(office)) >= 3)
    assert list_archived_subjects(office) == ["first", "order", "second"]


def test_mapping_edit_that_detects_the_rename_keeps_both_folders(office):
    office.account.create("Orders")
    office.open(mapping=["--folder", "Orders"])
    office.account.rename("Orders", "Orders 2026")
    office.account.create("Orders")
    office.do("mapping", "edit", office.address, "--since", "all", "--apply")
    assert office.mailbox.mappings[0]["folders"] == ["Orders", "Orders 2026"]


def apply_listing(office, uidvalidities):
    """Reconcile with a listing that Dovecot cannot produce. Return the listed folders by name."""
    (mailbox_id,) = office.column("SELECT c_id FROM pimail.t_mailbox")
    listed = [Listed(name, "/", None, Status(value, 1, 0)) for name, value in uidvalidities.items()]
    return {f.name: f for f in reconcile(office.db, mailbox_id, listed) if not f.gone}


def test_exclusion_survives_a_uidvalidity_that_folders_share(office):
    office.account.create("HR", "HR/Pay", "Sales")
    office.open("--exclude", "HR", to=None)
    before = apply_listing(office, {"INBOX": 1, "HR": 7, "HR/Pay": 7, "Sales": 7})
    after = apply_listing(office, {"INBOX": 1, "HR": 8, "Old": 7, "Old/Pay": 7, "Sales": 7})
    assert {name for name, folder in after.items() if folder.watched} == {"INBOX", "Sales"}
    assert after["Old/Pay"].id == before["HR/Pay"].id


def test_equal_uidvalidity_on_another_server_does_not_extend_a_mapping(office):
    office.account.create("Orders", "Other")
    add_mapping(office, "Orders")
    apply_listing(office, {"INBOX": 1, "Orders": 2, "Other": 3})
    after = apply_listing(office, {"INBOX": 9, "Orders": 3, "Other": 2})
    assert [name for name, folder in after.items() if folder.mapped] == ["Orders"]


def test_inbox_uidvalidity_on_another_servers_folder_is_not_a_rename(db):
    mailbox_id = ensure_mailbox(db, "contact@example.org")

    def list_folder_ids(inbox_uidvalidity, filed_uidvalidity):
        listed = [
            Listed("INBOX", "/", "inbox", Status(inbox_uidvalidity, 1, 0)),
            Listed("Filed", "/", None, Status(filed_uidvalidity, 1, 0)),
        ]
        return {folder.name: folder.id for folder in reconcile(db, mailbox_id, listed)}

    assert list_folder_ids(100, 99) == list_folder_ids(101, 100)

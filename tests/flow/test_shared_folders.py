"""Only the personal namespace is archived, unless the user names a folder (RFC 2342)."""

import pytest

from tests.support.dovecot import Dovecot
from tests.support.samples import letter

DELETE = ("--after", "delete", "--apply")
NAMESPACES = """
mail_plugins = acl
protocol imap {
  mail_plugins = acl imap_acl
}
plugin {
  acl = vfile
  acl_shared_dict = file:%h/../shared-folders
}
namespace others {
  type = shared
  separator = /
  prefix = Colleagues/%%u/
  location = maildir:%%h/Maildir:INDEXPVT=~/others/%%u
  subscriptions = no
  list = children
}
"""


@pytest.fixture(scope="module")
def shared_dovecot():
    with Dovecot(NAMESPACES) as server:
        yield server


@pytest.fixture
def imap_account(shared_dovecot):
    return shared_dovecot.account()


def share_folder(account, name):
    """A colleague shares a folder with one message. Return the name under which it appears."""
    colleague = account.server.account(f"bob-{account.user}")
    colleague.create(name)
    colleague.append(letter(name), name)
    with colleague.client() as client:
        client.setacl(name, account.user, "lrswite")
    shared_name = f"Colleagues/{colleague.user}/{name}"
    assert shared_name in account.folders()
    return shared_name


def get_subjects(office):
    return set(office.column("SELECT subject FROM pimail.v_message"))


def test_shared_folders_are_neither_archived_nor_expunged(office):
    news = share_folder(office.account, "News")
    office.open(*DELETE, to=None)
    projects = share_folder(office.account, "Projects")
    office.account.fill([letter("Personal")], "Colleagues' mail")
    office.run_once()
    assert get_subjects(office) == {"Personal"}
    assert office.account.uids(projects) == office.account.uids(news) == [1]

    office.mailbox.edit("--all-folders", "--apply")
    assert office.mailbox.watched == {"INBOX", "Colleagues' mail"}


def test_named_shared_folder_is_archived_without_its_new_subfolders(office):
    projects = share_folder(office.account, "Projects")
    office.open("--include", projects, *DELETE, to=None)
    share_folder(office.account, "Projects/Private")
    office.run_once()
    assert (get_subjects(office), office.account.uids(projects)) == ({"Projects"}, [])


def test_shared_folders_watched_by_schema_7_are_never_expunged(office):
    projects, news = (share_folder(office.account, name) for name in ("Projects", "News"))
    office.open("--include", projects, "--include", news, mapping=["--folder", news]).run_once()
    office.db.execute("UPDATE pimail.t_folder SET c_choice = NULL, c_shared = NULL")

    office.mailbox.edit(*DELETE)
    office.run_once()
    assert office.mailbox.watched == {"INBOX", news}
    assert office.account.uids(projects) == office.account.uids(news) == [1]


def test_refused_namespace_command_archives_nothing(office, imap_proxy):
    office.open("--imap", imap_proxy.url(), to=None)
    share_folder(office.account, "News")
    imap_proxy.answer(b" NAMESPACE", b"NO [UNAVAILABLE] Try later")
    assert "refused to list its namespaces" in office.run_once(75).stdout
    assert not office.ids()

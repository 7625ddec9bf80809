"""Release 0.1.0 archived placeholders and truncated bodies, and missed mail behind a limit."""

import psycopg

from tests.support import forked
from tests.support.placeholders import EXCHANGE_PLACEHOLDER
from tests.support.postgres import make_home
from tests.support.watching import body_fetches, orders
from tests.upgrade.releases import extract_release


def test_upgrade_reads_incomplete_and_hidden_messages_again(
    tmp_path, postgres, imap_account, imap_proxy
):
    (source_directory := tmp_path / "release").mkdir()
    release = extract_release("0.1.0", source_directory)
    url = postgres.empty_database()
    home = make_home(tmp_path / "home", url)
    imap_account.fill(messages := orders(range(1, 7)))
    imap_proxy.limit_folder(imap_account, 5)
    imap_proxy.replace_body(2, EXCHANGE_PLACEHOLDER)
    imap_proxy.replace_body(3, messages[2][:-5])
    options = "--imap", imap_proxy.url(), "--no-smtp", "--password-stdin"
    address = imap_account.user
    release.run_command(home, "mailbox", "add", address, *options, input=imap_account.password)
    release.run_command(home, "run", "--once", "--no-index")

    imap_proxy.heal()
    imap_proxy.reset_counts()
    forked.run_once(home, 0)
    with psycopg.connect(url) as db:
        archived = {raw for (raw,) in db.execute("SELECT eml FROM pimail.v_variant")}
    assert archived == {*messages, EXCHANGE_PLACEHOLDER, messages[2][:-5]}
    assert body_fetches(imap_proxy) == ["2:3", "1"]
    postgres.drop(url)

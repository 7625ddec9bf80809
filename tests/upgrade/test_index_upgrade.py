"""An index that an earlier release built reports the content that it lacks."""

import json

from tests.support.postgres import command_line
from tests.support.unsupported import build_messages


def test_unsupported_content_is_listed_before_and_after_indexing(release, new_home, tmp_path):
    unsupported, supported = build_messages(tmp_path)
    home = new_home()
    for folder, messages in (("unsupported", unsupported), ("supported", supported)):
        (directory := tmp_path / "mail" / folder).mkdir(parents=True)
        for index, raw in enumerate(messages.values()):
            (directory / f"{index}.eml").write_bytes(raw)
    release.run_command(home, "init")
    release.run_command(home, "import", tmp_path / "mail", "--mailbox", "a@example.org")
    release.run_command(home, "index")
    run_cli = command_line(home)

    def count_unindexed(folder):
        return json.loads(run_cli("search", "--count", "is:unindexed", f"folder:{folder}").stdout)

    assert count_unindexed("unsupported") == len(unsupported)
    run_cli("index")
    assert (count_unindexed("unsupported"), count_unindexed("supported")) == (len(unsupported), 0)

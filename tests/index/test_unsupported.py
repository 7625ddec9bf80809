"""Content that the index cannot read is reported as not searched; content with no text is not."""

from pimail.actions.index import run_index
from pimail.actions.search import matching_ids
from pimail.store.index import index_failures
from tests.support.samples import archive, letter
from tests.support.unsupported import SEVEN_ZIP, build_messages, make_message_with_file


def test_only_unreadable_content_is_unindexed(home, db, tmp_path):
    unsupported, supported = build_messages(tmp_path)
    names = {archive(db, raw): name for name, raw in (unsupported | supported).items()}
    assert run_index(home).left.failed == 0
    assert [names[id] for id in matching_ids(db, "is:unindexed")] == list(unsupported)
    assert [names[failure.message] for failure in index_failures(db)] == list(unsupported)
    assert run_index(home, retry=True).retried == 0


def test_hold_reports_an_unsupported_file_and_export_and_erase_proceed(pimail, db, tmp_path):
    packed_id = archive(db, make_message_with_file("a.7z", SEVEN_ZIP))
    archive(db, letter(body="harpsichord"))
    pimail("index")

    for command, exit_status in (
        (["export", tmp_path / "out", "harpsichord"], 0),
        (["search", "--count", "harpsichord"], 0),
        (["erase", "confirm", "-harpsichord", "--apply"], 0),
        (["legal-hold", "harpsichord"], 75),
    ):
        result = pimail(*command)
        assert result.exit_code == exit_status, result.output
        assert f"unsupported format: 1 message ({packed_id})" in result.stderr
    assert matching_ids(db, "filename:7z") == [packed_id]
    assert pimail("legal-hold", "harpsichord", "-is:unindexed").exit_code == 0

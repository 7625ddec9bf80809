"""pimail rule, on a real database. tests/flow/test_filter.py follows the mail itself."""

import json

import pytest

from tests.support.samples import MAILBOX, archive, letter

RULES = """# Courrier réexpédié
[[rule]]
name = "Publicité"
subject = "promotion"
action = "hold"
"""
INVOICES = '[[rule]]\nsubject = "invoice"\naction = "forward"\nmapping = "accounting"\n'


@pytest.fixture
def file(tmp_path):
    def save(content, name="rules.toml"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


def add_mapping(db, mailbox, name):
    archive(db, letter(), mailbox=mailbox)
    db.execute(
        "INSERT INTO pimail.t_mapping (c_oldfrom, c_name, c_newfrom)"
        " SELECT c_id, %s, '{accounts@example.org}' FROM pimail.t_mailbox WHERE c_email = %s",
        [name, mailbox],
    )


def actions(result):
    return [trial["action"] for trial in json.loads(result.stdout)]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_dump_gives_back_what_was_loaded(pimail, file, encoding):
    text = RULES.replace("\n", " \r\n")
    assert "Loaded 1 rule" in pimail("rule", "load", file(text.encode(encoding))).output
    assert pimail("rule", "dump").stdout_bytes == text.encode()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (RULES.replace("subject", "subjet"), 'line 4, rule 1 ("Publicité"): unknown key'),
        (RULES.encode("cp1252"), "not UTF-8"),
        (INVOICES, "no mapping named 'accounting'"),
        ("#" * 1_000_001, "larger than 1 MB"),
    ],
    ids=["key", "charset", "mapping", "size"],
)
def test_a_bad_file_leaves_the_loaded_rules(pimail, file, content, cause):
    pimail("rule", "load", file(RULES))
    result = pimail("rule", "load", file(content))
    assert result.exit_code == 2
    assert cause in result.stderr
    assert pimail("rule", "dump").stdout == RULES


@pytest.mark.parametrize("empty", ["", " \n", "# [[rule]]\n", "rule = []"])
def test_file_without_rules_removes_the_loaded_ones_only_with_apply(pimail, file, empty):
    example = pimail("rule", "dump", "--example").stdout
    assert "Loaded 3 rules" in pimail("rule", "load", file(example)).output

    assert "would remove 3 loaded rules" in pimail("rule", "load", file(empty)).output
    assert pimail("rule", "dump").stdout == example

    assert "Loaded 0 rules" in pimail("rule", "load", file(empty), "--apply").output
    assert pimail("rule", "dump").stdout == empty
    assert ("No rules are loaded" in pimail("rule", "dump").stderr) == (not empty)


def test_a_mapping_must_exist_in_each_mailbox_that_the_rule_covers(pimail, db, file):
    add_mapping(db, MAILBOX, "accounting")
    add_mapping(db, "sales@example.org", "default")
    assert "sales@example.org has no mapping" in pimail("rule", "load", file(INVOICES)).stderr
    assert pimail("rule", "load", file(f'{INVOICES}mailbox = "{MAILBOX}"')).exit_code == 0


def test_rules_that_can_never_decide_are_pointed_out(pimail, file):
    text = f'[[rule]]\naction = "hold"\n{RULES}mailbox = "typo@example.org"'
    warnings = pimail("rule", "load", file(text)).stderr
    assert '"rule 1" has no condition' in warnings
    assert '"Publicité" names no mailbox' in warnings


def test_a_file_is_tried_on_messages_without_being_loaded(pimail, file):
    messages = file(letter("PROMOTION \x1b[2J"), "a.eml"), file(letter(), "b.eml")
    output = pimail("rule", "test", file(RULES), *messages).output
    assert "2 messages: hold 1, forward as usual 1" in output
    assert "Publicité" in output
    assert "\x1b" not in output
    assert pimail("rule", "dump").stdout == ""


def test_the_loaded_rules_are_tried_on_recent_mail_newest_first(pimail, db, file):
    pimail("rule", "load", file(f'{RULES}folder = "News"'))
    for folder in ("News", "Other", "News"):
        archive(db, letter("Promotion"), folder=folder)
    archive(db, letter(), mailbox="sales@example.org")
    assert actions(pimail("rule", "test", "--json")) == ["pass", "hold", "pass", "hold"]
    chosen = pimail("rule", "test", "--json", "--mailbox", MAILBOX, "--last", 2)
    assert actions(chosen) == ["hold", "pass"]


def test_messages_and_rule_files_are_told_apart(pimail, file):
    assert "*.toml" in pimail("rule", "test", file(RULES, "rules.txt")).stderr
    pimail("rule", "load", file(RULES))
    assert actions(pimail("rule", "test", "--json", file(letter("Promotion"), "1700.M1.host"))) == [
        "hold"
    ]


def test_doctor_reports_a_stored_value_that_load_refuses(pimail, db, file):
    text = '[[rule]]\nattachment_name = "*.exe, *.bat"\naction = "hold"'
    assert "write a list" in pimail("rule", "load", file(text)).stderr
    db.execute("INSERT INTO pimail.t_rules (c_text) VALUES (%s)", [text])
    assert "write a list" in pimail("doctor").output

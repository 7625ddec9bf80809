"""Describes the public interface of a source tree as a flat dictionary.

Each key names one command, option, setting, JSON key or view column. Its value is the type,
or None where the sample has no value that shows the type.
"""

import json
import re
import tomllib

import psycopg

from tests.support import pki
from tests.support.ages import tamper as corrupt_rows
from tests.support.office import eventually as wait_until
from tests.support.samples import letter
from tests.upgrade.deployment import OAUTH_RECIPIENT

CLICK_INFO_SCRIPT = """
import click, json
from pimail.cli import main
print(json.dumps(main.to_info_dict(click.Context(main, **main.context_settings)), default=str))
"""
JSON_TYPES = {
    type(None): None,
    bool: "boolean",
    int: "number",
    float: "number",
    str: "string",
    list: "array",
    dict: "object",
}
DATA_KEYED_OBJECTS = {"status .alerts"}  # Their keys are data, not names.


def describe_commands(source_tree):
    result = source_tree.run_python("-c", CLICK_INFO_SCRIPT)
    assert result.returncode == 0, result.stderr
    return dict(_walk_command("pimail", json.loads(result.stdout)))


def _walk_command(path, command):
    yield path, "command"
    arguments = [each for each in command["params"] if each["param_type_name"] == "argument"]
    for index, argument in enumerate(arguments):
        yield f"{path} ARGUMENT{index + 1}", "variadic" if argument["nargs"] < 0 else "value"
    for parameter in command["params"]:
        if parameter in arguments:
            names = [f"ARGUMENT{arguments.index(parameter) + 1}"]
        else:
            names = parameter["opts"] + parameter["secondary_opts"]
            for name in names:
                yield f"{path} {name}", "flag" if parameter["is_flag"] else "value"
            if parameter["multiple"]:
                yield f"{path} {names[0]} (repeated)", "value"
        for choice in parameter["type"].get("choices", ()):
            yield f"{path} {names[0]}={choice}", "choice"
        if parameter["envvar"]:
            yield f"{path} ${parameter['envvar']}", "environment variable"
    for name, subcommand in command.get("commands", {}).items():
        yield from _walk_command(f"{path} {name}", subcommand)


def read_example_settings(source_tree):
    """Return config/pimail.toml with every setting uncommented. test_settings.py checks it."""
    example = (source_tree.source_directory / "config/pimail.toml").read_text()
    return re.sub(r"(?m)^#(?=\w+ = )", "", example)


def describe_settings(source_tree):
    return {
        f"{section}.{name}": JSON_TYPES[type(value)]
        for section, values in tomllib.loads(read_example_settings(source_tree)).items()
        for name, value in values.items()
    }


def describe_sql(source_tree, deployment):
    """Describe the views and functions that the manual documents."""
    manual = "".join(
        path.read_text() for path in (source_tree.source_directory / "docs").glob("*.md")
    )
    names = re.findall(r"pimail\.(v_\w+|\w+(?=\())", manual)
    source_tree.run_command(deployment.home, "mailbox", "list")  # Migrates, unlike `db url`.
    with psycopg.connect(source_tree.run_command(deployment.home, "db", "url").strip()) as db:
        columns = db.execute(
            "SELECT table_name || '.' || column_name, udt_name FROM information_schema.columns"
            " WHERE table_schema = 'pimail' AND table_name = ANY (%s)",
            [names],
        ).fetchall()
        parameters = db.execute(
            "SELECT format('%%s() parameter %%s: %%s', routine_name, ordinal_position,"
            " parameter_name), p.udt_name FROM information_schema.routines r"
            " JOIN information_schema.parameters p USING (specific_schema, specific_name)"
            " WHERE routine_schema = 'pimail' AND routine_name = ANY (%s)",
            [names],
        ).fetchall()
    return dict(columns + parameters)


def describe_json(source_tree, deployment, directory):
    types_by_path = {}
    for name, document in _generate_documents(source_tree, deployment, directory):
        for path, json_type in _walk_json(f"{name} ", document):
            types_by_path[path.strip()] = json_type or types_by_path.get(path.strip())
    return types_by_path


def _walk_json(path, value):
    yield path, JSON_TYPES[type(value)]
    if isinstance(value, list):
        for item in value:
            yield from _walk_json(f"{path}[]", item)
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from _walk_json(f"{path}.{'*' if path in DATA_KEYED_OBJECTS else key}", item)


def _generate_documents(source_tree, deployment, directory):
    """Yield (name, JSON document) for each command, in states that fill its nested arrays."""
    home, address, ids = deployment.home, deployment.main_account.user, deployment.message_ids

    def run_json(name, *arguments):
        command = ["-m", "pimail", "--home", home.path, *name.split(), *arguments, "--json"]
        result = source_tree.run_python(*command)
        assert result.stdout, f"{command}: {result.stderr}"
        return name, json.loads(result.stdout)

    for name in ("mailbox", "mapping", "cert", "queue", "held", "alert", "legal-hold"):
        yield run_json(f"{name} list")
    for name in ("contacts", "doctor", "rule test", "erase --history"):
        yield run_json(name)
    for subject in ("attachment", "deferred", "held", "cancelled"):
        yield run_json("show", ids[subject], "--text")
    yield run_json("search", "harpsichord")
    yield run_json("search --ids", "harpsichord")
    yield run_json("search --count", "harpsichord")
    yield run_json("erase", f"id:{ids['queued']}", "OR", f"id:{ids['legal-hold']}")

    import_directory = directory / "import"
    import_directory.mkdir()
    (import_directory / "a.eml").write_bytes(letter(attachments={"a.pdf": b"%PDF-1.7 truncated"}))
    (import_directory / "corrupt.zip").write_bytes(b"PK\x03\x04 truncated")
    (import_directory / "photo.png").write_bytes(b"\x89PNG\r\n\x1a\n")
    yield run_json("import", import_directory, "--mailbox", address)
    yield run_json("index")
    yield run_json("index --failures")

    expiring_identity = pki.identity(OAUTH_RECIPIENT, valid=(-1, 5))
    source_tree.run_command(home, "cert", "add", expiring_identity.write(directory))
    with source_tree.run_daemon(home):
        yield wait_until(lambda: (status := run_json("status"))[1]["daemons"] and status)
    source_tree.run_command(home, "alert", "test")
    deployment.main_account.append(letter("refused"))
    deployment.relay.refuse_message = "554 5.6.0 Content rejected"
    source_tree.run_command(home, "run", "--once", expected_status=1)
    yield from (("webhook", alert) for alert in deployment.webhook_server.alerts)
    yield run_json("status")

    source_tree.run_command(home, "mailbox", "edit", address, "--keep=1y", "--apply")
    yield run_json("purge")

    deployment.main_account.append(letter("not-archived"))
    with psycopg.connect(source_tree.run_command(home, "db", "url").strip()) as db:
        statement = "UPDATE pimail.t_skeleton SET c_bytes = 'corrupt' WHERE c_archive = %s"
        corrupt_rows(db, statement, [ids["forwarded"]])
    yield run_json("verify", "--source")
    yield run_json("restore", f"mailbox:{address}", "--apply")
    yield run_json("export", directory / "export", "--format=eml")
    for line in (directory / "export/manifest.jsonl").read_text().splitlines():
        yield "manifest", json.loads(line)

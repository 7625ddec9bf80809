"""Real clamd and rspamd on Unix sockets, each with one harmless signature and no updates."""

import os
import select
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

VIRUS = b"a harmless marker that stands for a virus"
VIRUS_NAME = "Pimail.Test.UNOFFICIAL"
MAX_SIZE = 1_000_000

CLAMD = """
LocalSocket {folder}/socket
DatabaseDirectory {folder}
TemporaryDirectory {folder}
StreamMaxLength {size}
Foreground yes
Bytecode no
{settings}
"""
RSPAMD = """
options {{
    filters = "regexp"; max_message = {size}; tempdir = "{folder}"; url_tld = "{folder}/suffixes";
    disable_hyperscan = true; disable_monitoring = true;
    dns {{ nameserver = ["127.0.0.1:{dns}"]; }}
}}
lang_detection {{ languages = "{folder}"; }}
logging {{ type = console; level = info; }}
actions {{
    greylist = 4; add_header = 6; reject = 15;
    quarantine {{ score = 30; }} discard {{ score = 40; }} phishing {{ score = 50; }}
}}
lua = "{folder}/rules.lua";
regexp {{
    DOUBTFUL {{ re = 'Subject=/special offer/iH'; score = 8; }}
    CERTAIN {{ re = 'Subject=/cheap pills/iH'; score = 20; }}
    GREYLIST {{ re = 'Subject=/action greylist/iH'; score = 5; }}
    QUARANTINE {{ re = 'Subject=/action quarantine/iH'; score = 35; }}
    DISCARD {{ re = 'Subject=/action discard/iH'; score = 45; }}
    PHISHING {{ re = 'Subject=/action phishing/iH'; score = 55; }}
}}
worker "normal" {{ bind_socket = "{folder}/socket"; count = 1; }}
"""
# As the greylist module defers a message, and as the settings module skips one.
RSPAMD_LUA = """
rspamd_config:register_symbol({name = 'FORCED', type = 'prefilter', callback = function(task)
    local subject = task:get_header('Subject')
    if subject == 'action soft reject' then task:set_pre_result('soft reject', 'Try later') end
    if subject == 'action skip' then task:set_flag('skip') end
end})
"""


@contextmanager
def clamd(folder, settings="AlertExceedsMax yes"):
    """Gives the socket's path, which is `folder`/socket."""
    (folder / "test.ndb").write_text(f"Pimail.Test:0:*:{VIRUS.hex()}\n")
    (folder / "conf").write_text(CLAMD.format(folder=folder, size=MAX_SIZE, settings=settings))
    with _running(["/usr/sbin/clamd", "-c", folder / "conf"], folder) as address:
        yield address


@contextmanager
def rspamd(folder):
    """Its name server is a socket of ours, to show that it looks nothing up."""
    with socket.socket(type=socket.SOCK_DGRAM) as dns:
        dns.bind(("127.0.0.1", 0))
        (folder / "rules.lua").write_text(RSPAMD_LUA)
        (folder / "suffixes").write_text("org\n")
        settings = RSPAMD.format(folder=folder, size=MAX_SIZE, dns=dns.getsockname()[1])
        (folder / "conf").write_text(settings)
        folders = [f"--var={name}={folder}" for name in ("DBDIR", "RUNDIR", "CONFDIR")]
        command = ["rspamd", "--no-fork", "--insecure", "-c", folder / "conf", *folders]
        with _running(command, folder) as address:
            yield address
        assert not select.select([dns], [], [], 0)[0]


@contextmanager
def short_folder():
    """A socket's path holds about 100 bytes, which pytest's folders can exceed."""
    with tempfile.TemporaryDirectory(prefix="scanner") as folder:
        yield Path(folder)


@contextmanager
def _running(command, folder):
    log, address = folder / "log", folder / "socket"
    with log.open("wb") as output:
        process = subprocess.Popen(command, stdout=output, stderr=output, start_new_session=True)
    try:
        while not _accepts(address):
            assert process.poll() is None, log.read_text()
            time.sleep(0.05)
        yield str(address)
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)  # its workers too
        process.wait()


def _accepts(address):
    with socket.socket(socket.AF_UNIX) as probe:
        return probe.connect_ex(str(address)) == 0

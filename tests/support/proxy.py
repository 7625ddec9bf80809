"""A loopback TCP proxy for the faults that a real server cannot be made to show.

    with Proxy(account.server.port) as proxy:       # connect to proxy.url("imap+plain")
        proxy.omit_from_fetch({3}, times=2)

Cutting, stalling and counting work with any protocol. The rules need IMAP without TLS.
"""

import asyncio
import re
from contextlib import suppress
from hashlib import sha256

from tests.support.loop import HOST, LoopbackServer

_LITERAL = re.compile(rb"\{(\d+)\}\r\n$")
_FETCHED_UID = re.compile(rb"\* \d+ FETCH \([^\r]*?\bUID (\d+)")
_BODY_FETCH = re.compile(rb"(\S+) UID FETCH (\S+) .*BODY\.PEEK\[\]")
_STREAM_LIMIT = 1 << 27


class Answer(bytes):
    """Returned by a command rule: send this to the client, and nothing to the server."""


class Proxy(LoopbackServer):
    def __init__(self, server_port, imap=True):
        super().__init__()
        self.server_port, self.imap = server_port, imap
        self.stalled = False  # True: connections stay open, and nothing passes
        self.cut_after = None  # cut, once, when this many more bytes have gone to the client
        self.command_rules = []  # line -> line, or an Answer
        self.response_rules = []  # response with its literals -> what to send instead
        self._writers = set()
        self.reset_counts()

    def url(self, scheme="imap+plain"):
        return f"{scheme}://{HOST}:{self.port}"

    def reset_counts(self):
        self.connections = self.round_trips = self.bytes_up = self.bytes_down = 0
        self.commands = []

    # Faults and dialects of IMAP servers

    def heal(self):
        self.command_rules, self.response_rules = [], []
        self.stalled, self.cut_after = False, None

    def rewrite(self, pattern, replacement):
        """Substitute within the server's responses."""
        self.response_rules.append(lambda response: re.sub(pattern, replacement, response))

    def answer(self, pattern, reply):
        """Answer the commands that match, in the server's place. The tag is put before `reply`."""

        def rule(line):
            matches = re.search(pattern, line)
            return Answer(b"%b %b\r\n" % (line.split()[0], reply)) if matches else line

        self.command_rules.append(rule)

    def hide_capabilities(self, *names):
        pattern = re.compile(rb" (%b)(?=[ \]\r])" % b"|".join(re.escape(n.encode()) for n in names))
        self.response_rules.append(
            lambda each: pattern.sub(b"", each) if b"CAPABILITY" in each[:30] else each
        )

    def omit_from_fetch(self, uids, times=None, item=b"BODY[]"):
        """FETCH says nothing of these UIDs when it should give this item: always, or so often."""
        omitted = dict.fromkeys(uids, 0)

        def rule(response):
            match = _FETCHED_UID.match(response)
            uid = int(match[1]) if match and item in response.partition(b"\r\n")[0] else None
            if uid not in omitted or omitted[uid] == times:
                return response
            omitted[uid] += 1
            return b""

        self.response_rules.append(rule)

    def refuse_fetch(self, more_than=None, containing=None):
        """Answer BAD to a FETCH of more than so many bodies, or of that UID's."""

        def rule(line):
            if match := _BODY_FETCH.match(line):
                bounds = [[int(n) for n in run.split(b":")] for run in match[2].split(b",")]
                uids = [uid for run in bounds for uid in range(run[0], run[-1] + 1)]
                if containing in uids or (more_than is not None and len(uids) > more_than):
                    return Answer(match[1] + b" BAD Command Error. 10\r\n")
            return line

        self.command_rules.append(rule)

    def mute_idle(self):
        """Accept IDLE, and never tell of anything."""
        tags = []

        def rule(line):
            if line.endswith(b" IDLE\r\n"):
                tags.append(line.split()[0])
                return Answer(b"+ idling\r\n")
            return Answer(tags.pop(0) + b" OK done\r\n") if line == b"DONE\r\n" and tags else line

        self.command_rules.append(rule)

    def replace_body(self, uid, body):
        """Send `body` as BODY[] of `uid`. Its size, header fields and partial fetches are real."""

        def rule(response):
            fetched = _FETCHED_UID.match(response)
            literal = re.match(rb"[^\r]*BODY\[\] \{(\d+)\}\r\n", response)
            if not (fetched and literal and int(fetched[1]) == uid):
                return response
            start, end = response[: literal.start(1)], response[literal.end() + int(literal[1]) :]
            return b"%b%d}\r\n%b%b" % (start, len(body), body, end)

        self.response_rules.append(rule)

    def limit_folder(self, account, visible_count, is_lifted=lambda: False):
        """Show only the newest `visible_count` messages of INBOX, as Yahoo and Gmail can."""
        hidden_uids = set()

        def update_hidden_uids(line):
            if b" UID " in line:
                hidden_uids.clear()
                hidden_uids.update([] if is_lifted() else account.uids()[:-visible_count])
            return line

        def limit_count(match):
            return match[0] if is_lifted() else b"%d" % min(int(match[0]), visible_count)

        def hide_messages(response):
            if response.startswith(b"* SEARCH"):
                uids = [uid for uid in response.split()[2:] if int(uid) not in hidden_uids]
                return b" ".join([b"* SEARCH", *uids]) + b"\r\n"
            if fetched := _FETCHED_UID.match(response):
                return b"" if int(fetched[1]) in hidden_uids else response
            return re.sub(rb"(?<=MESSAGES )\d+|\d+(?= EXISTS)", limit_count, response)

        self.hide_capabilities("ESEARCH")
        self.command_rules.append(update_hidden_uids)
        self.response_rules.append(hide_messages)

    def add_capabilities(self, names):
        self.rewrite(rb"^(\S+ (OK \[)?CAPABILITY IMAP4rev1)", rb"\1 " + names)

    def imitate_uidonly(self):
        """RFC 9586: accept ENABLE UIDONLY, and number each fetch response by its UID."""

        def enable(line):
            if not line.endswith(b" ENABLE UIDONLY\r\n"):
                return line
            return Answer(b"* ENABLED UIDONLY\r\n%b OK done\r\n" % line.split()[0])

        self.add_capabilities(b"UIDONLY")
        self.command_rules.append(enable)
        self.rewrite(rb"^\* \d+ FETCH \(UID (\d+) ", rb"* \1 UIDFETCH (")

    def imitate_gmail(self, labels=None):
        """Offer X-GM-MSGID. Copies of a message share it, because it stems from their header.

        `labels` maps a UID of any folder to its X-GM-LABELS, in wire syntax.
        """

        def add_labels(response):
            match = re.match(rb"(\* \d+ FETCH \(UID (\d+)) X-GUID ", response)
            value = (labels or {}).get(int(match[2]), b"") if match else b""
            return b"%b X-GM-LABELS (%b))\r\n" % (match[1], value) if match else response

        def add_id(response):
            match = re.search(rb"BODY\[HEADER\] \{(\d+)\}\r\n", response)
            if match is None or b"RFC822.SIZE" not in response[: match.start()]:
                return response
            end = match.end() + int(match[1])
            number = int.from_bytes(sha256(response[match.end() : end]).digest()[:8]) >> 1
            return b"%bX-GM-MSGID %d%b" % (response[: match.start()], number, response[end:])

        self.add_capabilities(b"X-GM-EXT-1")
        self.command_rules.append(lambda line: line.replace(b"X-GM-LABELS", b"X-GUID"))
        self.response_rules.append(add_labels)
        self.command_rules.append(lambda line: line.replace(b"X-GM-MSGID", b"BODY.PEEK[HEADER]"))
        self.response_rules.append(add_id)

    # Carrying bytes

    async def _listen(self):
        return await asyncio.start_server(self._serve, HOST, self.port, limit=_STREAM_LIMIT)

    def _drop_connections(self):
        for writer in self._writers:
            writer.transport.abort()

    async def _serve(self, from_client, to_client):
        self.connections += 1
        writers, pumps = {to_client}, []
        self._writers.add(to_client)
        try:
            with suppress(OSError, asyncio.CancelledError):
                from_server, to_server = await asyncio.open_connection(
                    HOST, self.server_port, limit=_STREAM_LIMIT
                )
                writers.add(to_server)
                self._writers.add(to_server)
                asked = asyncio.Event()
                pumps = [
                    asyncio.create_task(self._carry_up(from_client, to_server, to_client, asked)),
                    asyncio.create_task(self._carry_down(from_server, to_client, asked)),
                ]
                await asyncio.wait(pumps, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for pump in pumps:
                pump.cancel()
            for writer in writers:
                writer.close()
            self._writers -= writers

    async def _carry_up(self, from_client, to_server, to_client, asked):
        with suppress(OSError):
            while data := await (
                from_client.readline() if self.imap else from_client.read(1 << 20)
            ):
                await self._wait_while_stalled()
                self.bytes_up += len(data)
                asked.set()
                if self.imap:
                    self.commands.append(data)
                for rule in self.command_rules:
                    if isinstance(data := rule(data), Answer):
                        break
                writer = to_client if isinstance(data, Answer) else to_server
                writer.write(data)
                await writer.drain()

    async def _carry_down(self, from_server, to_client, asked):
        with suppress(OSError, asyncio.IncompleteReadError):
            while data := await self._next_response(from_server):
                await self._wait_while_stalled()
                for rule in self.response_rules:
                    data = rule(data)
                self.round_trips += asked.is_set()
                asked.clear()
                if self.cut_after is not None:
                    if len(data) >= self.cut_after:
                        to_client.write(data[: self.cut_after])
                        self.cut_after = None
                        return
                    self.cut_after -= len(data)
                self.bytes_down += len(data)
                to_client.write(data)
                await to_client.drain()

    async def _next_response(self, from_server):
        if not self.imap:
            return await from_server.read(1 << 20)
        pieces = [await from_server.readline()]
        while literal := _LITERAL.search(pieces[-1][-30:]):
            pieces += [await from_server.readexactly(int(literal[1])), await from_server.readline()]
        return b"".join(pieces)

    async def _wait_while_stalled(self):
        while self.stalled:
            await asyncio.sleep(0.01)

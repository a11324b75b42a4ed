"""The sandbox's name server: TCP, and the records that it fetches from the test's own."""

import json
import struct

import pytest

from harness.island import A, CNAME, MX, PUBLIC, SRV, TXT, wire_name

NXDOMAIN, SERVFAIL, NS = 3, 2, 2
# Asks libc's resolver, which turns to TCP if an answer is truncated. Prints each record's data.
ASK = ["python3", "-c", """if 1:
    import ctypes, json, sys
    libc, answer = ctypes.CDLL(None), ctypes.create_string_buffer(65535)
    for name, kind in json.loads(sys.argv[1]):
        length, found = libc.res_query(name.encode(), 1, kind, answer, len(answer)), []
        at = 12 + len(name) + 2 + 4
        while at < length:
            size = int.from_bytes(answer[at + 10:at + 12], "big")
            found.append(answer[at + 12:at + 12 + size].hex())
            at += 12 + size
        print(json.dumps(found if length > 0 else answer.raw[3] & 15))"""]


def ask(cordon, rules, *questions):
    output = cordon.output(*rules, *ASK, json.dumps(questions))
    return [answer if isinstance(answer, int) else list(map(bytes.fromhex, answer))
            for answer in map(json.loads, output.splitlines())]


def test_the_records_of_an_allowed_name(cordon_once, island):
    service = struct.pack("!3H", 1, 2, 27017) + wire_name("db.other.test")
    texts = [bytes([250]) + bytes([letter]) * 250 for letter in b"abcdefghijklmnop"]
    island.zone = {
        ("a.test", MX): [(MX, b"\0\5\4mail\xc0\x0c"), (A, bytes(4))],
        ("_mongodb._tcp.a.test", SRV): [(SRV, service)],
        ("a.test", TXT): [(CNAME, wire_name("b.test")), *((TXT, text) for text in texts)],
    }
    assert ask(cordon_once, ["--allow=a.test:443"], ("A.test", MX), ("_mongodb._tcp.a.test", SRV),
               ("a.test", TXT), ("a.test", SRV), ("_none._udp.a.test", SRV), ("a.test", NS)) == [
        [b"\0\5" + wire_name("mail.a.test")], [service], texts, 0, NXDOMAIN, 0]
    assert ("a.test", NS) not in island.queries


@pytest.mark.parametrize("rules, name, kind, code", [
    (["--allow=a.test"], "b.test", TXT, NXDOMAIN),
    (["--allow=a.test"], "_x._tcp.a.test", TXT, NXDOMAIN),
    (["--allow=a.test"], "_x.secret._tcp.a.test", SRV, NXDOMAIN),
    (["--allow=a.test"], "_sixteen-bytes-xx._tcp.a.test", SRV, NXDOMAIN),
    (["--allow=a.test", "--deny=*.a.test"], "_x._tcp.a.test", SRV, NXDOMAIN),
    (["--ask-net", "--approver=true"], "a.test", MX, NXDOMAIN),
    ([], "a.test", MX, NXDOMAIN),
    (["--allow=a.test", "--add-host=a.test:127.0.0.1"], "a.test", TXT, 0),
])
def test_no_other_query_leaves_the_host(cordon_once, island, rules, name, kind, code):
    assert ask(cordon_once, rules, (name, kind)) == [code]
    assert island.queries == []


def test_queries_count_for_the_rate(cordon_once, island):
    island.zone["a.test", TXT] = [(TXT, b"\1x")]
    assert ask(cordon_once, ["--allow=a.test", "--connect-rate=1"], *[("a.test", TXT)] * 2) == [
        [b"\1x"], NXDOMAIN]
    assert len(island.queries) == 1


@pytest.mark.parametrize("kind, records", [
    (MX, [b"\0"]), (MX, [b"\0\1\xc0\xff"]), (SRV, [bytes(6)]), (TXT, [b"\xff" * 256] * 130)],
    ids=["short", "pointer", "no target", "huge"])
def test_a_bad_answer_is_a_failure(cordon_once, island, kind, records):
    island.zone["a.test", kind] = [(kind, data) for data in records]
    assert ask(cordon_once, ["--allow=a.test"], ("a.test", kind)) == [SERVFAIL]


def test_a_name_with_more_addresses_than_a_datagram_holds(cordon_once, island):
    island.resolve("a.test", *[PUBLIC] * 40)
    island.serve((PUBLIC, 7), lambda connection: connection.sendall(b"hello"))
    assert cordon_once.output("--allow=a.test", "bash", "-c", "cat < /dev/tcp/a.test/7") == "hello"


def test_libc_over_tcp(cordon):
    result = cordon.run("--allow=a.test", "-e", "RES_OPTIONS=use-vc", "sh", "-c",
                        "getent hosts a.test; getent hosts b.test || echo no")
    assert result.stdout.split() == ["198.18.0.3", "a.test", "no"]


def test_queries_in_pieces_and_in_a_row(cordon):
    query = struct.pack("!6H", 7, 0x100, 1, 0, 0, 0) + wire_name("a.test") + b"\0\1\0\1"
    framed = len(query).to_bytes(2, "big") + query
    assert cordon.output("--allow=a.test", "python3", "-c", f"""if 1:
        import socket
        s = socket.create_connection(("127.0.0.11", 53))
        for byte in b"\\0\\1x" + {framed!r}:
            s.send(bytes([byte]))
        s.sendall({framed!r} * 299); s.shutdown(socket.SHUT_WR)
        answers = s.makefile("rb").read()
        print(answers == answers[:42] * 300, socket.inet_ntoa(answers[38:42]))
        """) == "True 198.18.0.3\n"

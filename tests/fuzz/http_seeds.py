"""Conversations for http.c, which has the meaning of the numbers."""

import struct
from collections.abc import Iterator

VERIFIED, TO_PROXY, ASKING = 1, 2, 4
GUEST, SERVER, GUEST_ENDS, SERVER_ENDS, USER_ALLOWS, USER_REFUSES = range(6)
SECRET, PLACEHOLDER = b"Zq7/Lw+9tVx2Kd8RbN4m", b"cordon0123456789abcd"
Step = tuple[int, bytes]


def request(line: bytes, *headers: bytes, host: bytes = b"api.test", body: bytes = b"") -> Step:
    lines = line + b" HTTP/1.1", b"Host: " + host, b"Key: " + PLACEHOLDER, *headers, b"", body
    return GUEST, b"\r\n".join(lines)


def response(status: int, *headers: bytes, body: bytes = b"") -> Step:
    return SERVER, b"\r\n".join([b"HTTP/1.1 %d %s" % (status, SECRET), *headers, b"", body])


def http1() -> Iterator[list[Step]]:
    chunked, empty = b"Transfer-Encoding: chunked", response(200, b"Content-Length: 0")
    yield [request(b"GET /a/../%62?c", b"Authorization: Basic YTpjb3Jkb24wMTIzNDU2Nzg5YWJjZA=="),
           response(200, chunked, body=b"9\r\n" + SECRET[:9] + b"\r\nb;x\r\n" + SECRET[9:12]),
           (SERVER, SECRET[12:] + b"\r\n0\r\nX: " + SECRET + b"\r\n\r\n"), request(b"DELETE /a")]
    yield [request(b"POST /", chunked, b"Expect: 100-continue"), response(100),
           (GUEST, b"1\r\nx\r\n0\r\nA: b\r\n\r\n"), empty, request(b"HEAD /admi%6e;"), empty]
    yield [request(b"GET /", b"Range: bytes=50-52", b"Content-Length: 1", body=b"x"),
           response(206, b"Content-Range: bytes 0-99/100", b"Content-Length: 100", body=SECRET * 5)]
    yield [request(b"GET /", b"Range: bytes=-5"),
           response(200, b"Content-Encoding: br", body=SECRET),
           (GUEST_ENDS, b""), (SERVER_ENDS, b"")]
    yield [request(b"GET /", b"Upgrade: websocket", b"Connection: Upgrade"), response(101),
           (SERVER, b"\1\5" + SECRET[:5] + b"\x89\x14" + SECRET + b"\x80\x7e\0\x0f" + SECRET[5:]),
           (GUEST, b"\x81\0"), (SERVER_ENDS, b"")]
    yield [request(b"CONNECT other.test:80"), response(200), request(b"GET /a", host=b"other.test"),
           empty, request(b"GET /b", host=b"other.test"), (USER_ALLOWS, b""), empty]
    yield [request(b"CONNECT proxy.test:1"), response(200), (SERVER, b"hi"), (GUEST, b"a"),
           (GUEST, b"\0"), (SERVER, b"more"), (GUEST_ENDS, b""), (SERVER_ENDS, b"")]
    yield [request(b"GET http://other.test/c", host=b"other.test"), (USER_REFUSES, b"")]


def frame(kind: int, flags: int, stream: int, payload: bytes = b"") -> bytes:
    return len(payload).to_bytes(3, "big") + struct.pack(">BBI", kind, flags, stream) + payload


def headers(stream: int, is_last: bool, **fields: bytes) -> bytes:
    names = {(name if name.islower() else f":{name.lower()}").replace("_", "-").encode(): value
             for name, value in fields.items()}
    return frame(1, 4 | is_last, stream, b"".join(
        bytes([0, len(name)]) + name + bytes([len(value)]) + value
        for name, value in names.items()))


def http2() -> Iterator[list[Step]]:
    def ask(stream: int, method: bytes, host: bytes = b"api.test", **more: bytes) -> Step:
        return GUEST, headers(stream, method != b"PUT", METHOD=method, SCHEME=b"https",
                              AUTHORITY=host, PATH=b"/./b", key=PLACEHOLDER, **more)

    settings = frame(4, 0, 0, struct.pack(">HI", 4, 16))
    start = [(GUEST, b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + settings), (SERVER, settings)]
    yield [*start, ask(1, b"GET"), ask(3, b"DELETE"), ask(5, b"PUT"),
           (SERVER, headers(1, False, STATUS=b"103") + headers(1, False, STATUS=b"200", x=SECRET)),
           (SERVER, frame(0, 0, 1, SECRET[:7])), (GUEST, frame(0, 1, 5, b"x" * 20)),
           (SERVER, frame(0, 0, 1, SECRET[7:]) + headers(1, True, x=SECRET)),
           (GUEST, frame(8, 0, 1, b"\0\0\1\0") + frame(8, 0, 3, b"\0\0\1\0")),
           (SERVER, frame(7, 0, 0, b"\0\0\0\1\0\0\0\0"))]
    yield [*start, ask(1, b"GET", range=b"bytes=0-1"), ask(3, b"GET"), ask(5, b"GET"),
           (SERVER, headers(1, False, STATUS=b"206", content_range=b"bytes 0-19/20")),
           (SERVER, frame(0, 1, 1, SECRET)),
           (SERVER, headers(3, False, STATUS=b"200", content_encoding=b"a")),
           (GUEST, frame(3, 0, 1, b"\0\0\0\x08")), (SERVER_ENDS, b""), ask(7, b"GET")]
    yield [*start, ask(1, b"PUT", b"other.test"), (GUEST, frame(0, 0, 1, b"x")), (USER_ALLOWS, b""),
           ask(3, b"GET", b"new.test"), (GUEST, frame(3, 0, 3, bytes(4)))]


def http_seeds() -> Iterator[bytes]:
    for steps in *http1(), *http2():
        for mode in VERIFIED, ASKING, TO_PROXY | ASKING:
            yield bytes([mode]) + b"".join(struct.pack(">BH", kind, len(text)) + text
                                           for kind, text in steps)

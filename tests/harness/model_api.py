"""A mock of three model APIs, behind a proxy that leads nowhere else.

Whatever host a client asks the proxy for, it gets this mock, with a certificate for that name. The
model follows a script: each step is a tool call, and the step after the last says DONE. How far a
conversation has got is read from the tool results in the request, so the mock keeps no state.
"""

import gzip
import http.server
import json
import ssl
import subprocess
from typing import NamedTuple

from harness.servers import TcpServer, running

DONE = "All is done."


class Request(NamedTuple):
    host: str
    path: str
    key: str
    body: dict


class Call(NamedTuple):
    tool: str
    arguments: dict | str  # text is for a tool that takes no JSON


def anthropic_results(body):
    return [part for message in body["messages"] if isinstance(message["content"], list)
            for part in message["content"] if part["type"] == "tool_result"]


def anthropic_events(call, number):
    usage = {"input_tokens": 1, "output_tokens": 1}
    if call:
        block = {"type": "tool_use", "id": f"toolu_{number}", "name": call.tool, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(call.arguments)}
    else:
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": DONE}
    yield {"type": "message_start",
           "message": {"id": f"msg_{number}", "type": "message", "role": "assistant",
                       "model": "mock", "content": [], "usage": usage}}
    yield {"type": "content_block_start", "index": 0, "content_block": block}
    yield {"type": "content_block_delta", "index": 0, "delta": delta}
    yield {"type": "content_block_stop", "index": 0}
    yield {"type": "message_delta", "delta": {"stop_reason": "tool_use" if call else "end_turn"},
           "usage": usage}
    yield {"type": "message_stop"}


def openai_results(body):
    return [item for item in body["input"] if item.get("type", "").endswith("call_output")]


def openai_events(call, number):
    item = {"type": "message", "role": "assistant",
            "content": [{"type": "output_text", "text": DONE}]}
    if call:
        item = {"type": "custom_tool_call", "call_id": f"call_{number}", "name": call.tool,
                "input": call.arguments}
    usage = {"input_tokens": 1, "output_tokens": 1, "total_tokens": 2}
    yield {"type": "response.created", "response": {"id": f"resp_{number}"}}
    yield {"type": "response.output_item.done", "item": item}
    yield {"type": "response.completed", "response": {"id": f"resp_{number}", "usage": usage}}


def gemini_results(body):
    return [part for turn in body["contents"] for part in turn["parts"]
            if "functionResponse" in part]


def gemini_events(call, number):
    part = {"functionCall": {"name": call.tool, "args": call.arguments}} if call else {"text": DONE}
    yield {"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}],
           "usageMetadata": {"promptTokenCount": 1, "totalTokenCount": 2}}


APIS = {
    "/v1/messages": (anthropic_results, anthropic_events),
    "/v1/responses": (openai_results, openai_events),
    ":streamGenerateContent": (gemini_results, gemini_events),
}


def api_of(path):
    return next((api for end, api in APIS.items() if path.split("?")[0].endswith(end)), None)


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *args):
        pass

    def do_CONNECT(self):
        self.send_response(200)
        self.end_headers()
        self.request = self.server.context_for(self.path.split(":")[0]).wrap_socket(
            self.connection, server_side=True)
        self.setup()
        self.close_connection = False

    def answer(self, status, kind, text):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", len(text.encode()))
        self.end_headers()
        self.wfile.write(text.encode() * (self.command != "HEAD"))

    def read_body(self):
        data = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        while "Transfer-Encoding" in self.headers:
            chunk = self.rfile.read(int(self.rfile.readline(), 16) + 2)[:-2]
            data += chunk
            if not chunk:
                break
        return gzip.decompress(data) if self.headers["Content-Encoding"] == "gzip" else data

    def do_POST(self):
        data, api = self.read_body(), api_of(self.path)
        key = (self.headers["x-api-key"] or self.headers["x-goog-api-key"] or
               self.headers.get("Authorization", "").removeprefix("Bearer "))
        body = json.loads(data) if api and data else {}
        self.server.log.append(Request(self.headers["Host"], self.path, key, body))
        if self.path.endswith("/hello"):  # a check that the service can be reached
            return self.answer(200, "application/json", "{}")
        if not body:
            # 426 is how a client that tried a WebSocket is told to use plain requests.
            return self.answer(426 if self.headers["Upgrade"] else 404, "application/json", "{}")
        if key != self.server.key:
            return self.answer(401, "application/json", '{"error": {"message": "wrong key"}}')
        results, events = api
        offers_tools = any(part.get("tools") for part in [body, *body.get("input", [])])
        step, script = len(results(body)), self.server.script if offers_tools else []
        call = script[step] if step < len(script) else None
        self.answer(200, "text/event-stream", "".join(
            (f"event: {event['type']}\n" if "type" in event else "") +
            f"data: {json.dumps(event)}\n\n" for event in events(call, step)))

    do_GET = do_HEAD = do_POST


class ModelApi(TcpServer):
    def __init__(self, directory, key):
        super().__init__(("127.0.0.1", 0), Handler)
        self.directory, self.key, self.script = directory, key, []
        self.authority = self.certificate("authority")

    def handle_error(self, request, address):
        """Clients hang up when they please."""

    def certificate(self, name, *options):
        path = self.directory / f"{name}.pem"
        subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-nodes", "-pkeyopt",
                        "ec_paramgen_curve:P-256", "-subj", f"/CN={name}", "-keyout",
                        path.with_suffix(".key"), "-out", path, *options],
                       check=True, capture_output=True)
        return path

    def context_for(self, host):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        path = self.certificate(
            f"server-{id(context)}", "-CA", self.authority, "-CAkey",
            self.authority.with_suffix(".key"), "-addext", f"subjectAltName=DNS:{host}",
            "-addext", "basicConstraints=CA:FALSE")
        context.load_cert_chain(path, path.with_suffix(".key"))
        return context

    def results(self):
        """What the tools have said, as text."""
        return json.dumps([api_of(request.path)[0](request.body)
                           for request in self.log if request.body])


def model_api(directory, key):
    return running(ModelApi(directory, key))

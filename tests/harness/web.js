// Usage: node web.js LOG [CERTIFICATE]. The server of web.py, which describes it.
const crypto = require("crypto"), fs = require("fs"), zlib = require("zlib");
const [log, certificate] = process.argv.slice(2);

const sleep = ms => new Promise(resolve => setTimeout(resolve, ms));
const bytewise = text => [...Buffer.from(text)].map(byte => Buffer.of(byte));
const block = Buffer.from(Array.from({length: 251 * 256}, (_, i) => i % 251));
const waiting = [];
let stored = Buffer.alloc(0), written = 0;

const spellings = {
    plain: text => text,
    upper: text => text.toUpperCase(),
    hex: text => Buffer.from(text).toString("hex"),
    url: encodeURIComponent,
    json: text => JSON.stringify(text).replaceAll("/", "\\/"),
    html: text => text.replace(/[/=]/g, mark => `&#x${mark.charCodeAt().toString(16)};`),
    go: text => text.replaceAll("+", "&#43;"),
    base64: text => Buffer.from(text).toString("base64"),
    base64url: text => Buffer.from(text).toString("base64url"),
};
const codings = {gzip: zlib.gzipSync, deflate: zlib.deflateSync, br: zlib.brotliCompressSync};

function echoed(request, query) {
    const text = request.headers[query.get("header") ?? "authorization"] ?? "";
    return spellings[query.get("as") ?? "plain"]((query.get("before") ?? "") + text);
}

const routes = {
    async echo(request, response, query) {
        let body = Buffer.from(echoed(request, query));
        const accepted = (request.headers["accept-encoding"] ?? "").split(/, */);
        const coding = query.get("force") ?? accepted.find(name => codings[name]);
        if (coding) {
            response.setHeader("content-encoding", coding);
            body = codings[coding]?.(body) ?? body;
        }
        if (query.has("charset")) {
            response.setHeader("content-type", `text/plain; charset="${query.get("charset")}"`);
            body = Buffer.from(body.toString(), query.get("charset"));
        }
        response.setHeader("x-echo", echoed(request, query));
        if (!query.has("pause"))
            return response.end(body);
        for (const byte of bytewise(body)) {
            response.write(byte);
            await sleep(+query.get("pause"));
        }
        response.addTrailers({"x-trailer": echoed(request, query)});
        response.end();
    },
    redirect(request, response, query) {
        response.writeHead(307, {location: `${query.get("to")}?was=${echoed(request, query)}`});
        response.end();
    },
    store(request, response, query) {
        stored = Buffer.from(`${".".repeat(300)}${echoed(request, query)}${",".repeat(300)}`);
        response.end();
    },
    stored(request, response, query) {
        const [, from, to] = /^\w+=(\d*)-(\d*)$/.exec(request.headers.range ?? query.get("range"))
            ?? [];
        if (from === undefined)
            return response.end(stored);
        const size = stored.length, first = from ? +from : Math.max(size - to, 0);
        const last = from && to ? Math.min(+to, size - 1) : size - 1;
        if (first >= size)
            return response.writeHead(416, {"content-range": `bytes */${size}`}).end();
        response.writeHead(206, {"content-range": `bytes ${first}-${last}/${size}`,
                                 "content-length": last - first + 1});
        response.end(stored.subarray(first, last + 1));
    },
    async events(request, response, query) {
        response.writeHead(200, {"content-type": query.get("type") ?? "text/event-stream"});
        for (let i = 0; i < 3; i++) {
            response.write(query.get("text") ?? `data: ${i}\n\n`);
            await new Promise(resolve => waiting.push(resolve));
        }
        response.end();
    },
    next(request, response) {
        waiting.splice(0).forEach(resolve => resolve());
        response.end();
    },
    async bytes(request, response, query) {
        for (let left = +query.get("count"); left > 0; left -= block.length) {
            written += Math.min(left, block.length);
            if (!response.write(block.subarray(0, left)))
                await new Promise(resolve => response.once("drain", resolve));
        }
        response.end();
    },
    written: (request, response) => response.end(`${written}`),
    async digest(request, response) {
        const hash = crypto.createHash("sha256");
        for await (const chunk of request)
            hash.update(chunk);
        response.end(hash.digest("hex"));
    },
    async stall(request, response, query) {
        response.write(` ${echoed(request, query).slice(0, +query.get("at"))}`);
        await sleep(150);
        request.stream ? request.stream.close(2) : request.socket.destroy();
    },
    cut(request, response) {
        response.write("half\n");
        setTimeout(() => request.stream ? request.stream.close(2) : request.socket.destroy(), 20);
    },
};

function record(request) {
    const {method, url: path, httpVersion: version, headers} = request;
    fs.appendFileSync(log, JSON.stringify({method, path, version, headers}) + "\n");
}

async function serve(request, response) {
    const [path, query] = request.url.split(/\?(.*)/);
    record(request);
    response.on("error", () => {});
    try {
        await (routes[path.slice(1)] ?? (() => response.end("ok\n")))(
            request, response, new URLSearchParams(query));
    } catch {
        request.destroy();
    }
}

// Says the header in a ping, in one frame, and in a fragment a byte. Then echoes short frames.
function upgrade(request, socket) {
    const frame = (first, bytes) => Buffer.concat([Buffer.of(first, bytes.length), bytes]);
    const text = Buffer.from(request.headers.authorization ?? "");
    const accept = crypto.createHash("sha1").update(
        request.headers["sec-websocket-key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11");
    record(request);
    socket.on("error", () => {});
    socket.write(`HTTP/1.1 101 Switching Protocols\r\nUpgrade: ${request.headers.upgrade}\r\n` +
                 `Connection: Upgrade\r\nSec-WebSocket-Accept: ${accept.digest("base64")}\r\n\r\n`);
    socket.write(Buffer.concat([frame(0x89, text), frame(0x81, text)]));
    bytewise(text).forEach((byte, i) => socket.write(frame(i ? 0 : 1, byte)));
    socket.write(frame(0x80, Buffer.alloc(0)));
    socket.on("data", bytes => socket.write(
        frame(bytes[0], bytes.subarray(6).map((byte, i) => byte ^ bytes[2 + i % 4]))));
}

const pem = certificate && certificate !== "h2c" && fs.readFileSync(certificate);
const server = pem ? require("http2").createSecureServer({key: pem, cert: pem, allowHTTP1: true})
    : require(certificate ? "http2" : "http").createServer();
server.keepAliveTimeout = 0;
server.on("request", serve).on("upgrade", upgrade);
server.listen(0, "127.0.0.1", () => console.log(server.address().port));
process.stdin.on("end", process.exit).resume();

// Drives `cordon mcp` with the protocol's official client. usage: client.mjs REVISION COMMAND...
import assert from "node:assert/strict";
import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const [revision, command, ...args] = process.argv.slice(2);
const mode = revision < "2026" ? "legacy" : { pin: revision };
const client = new Client({ name: "test", version: "1" }, { versionNegotiation: { mode } });
client.onerror = (error) => assert.fail(error);
await client.connect(new StdioClientTransport({ command, args, env: process.env }));
assert.equal(client.getNegotiatedProtocolVersion(), revision);
assert.equal(client.getServerVersion().name, "cordon");

const call = (name, given, options) => client.callTool({ name, arguments: given }, options);

async function text(name, given, isError = false) {
  const result = await call(name, given);
  assert.equal(result.isError, isError, JSON.stringify(result));
  return result.content[0].text;
}

const { tools } = await client.listTools();
assert.deepEqual(tools.map((tool) => tool.name),
  ["run_command", "run_code", "read_file", "write_file", "list_files", "show_diff"]);

await text("write_file", { path: "src/a.txt", content: "héllo\n" });
assert.equal(await text("read_file", { path: "src/a.txt" }), "héllo\n");
assert.equal(await text("list_files", { path: "src" }), "a.txt\t7\n");
assert.equal(await text("run_command", { command: "cat a.txt; exit 3", cwd: "src" }, true),
  "héllo\n[exit status 3]\n");
assert.equal(await text("run_command", { command: "printf 'a\\377\\0b'" }), "a\uFFFD\0b");
assert.match(await text("show_diff", {}), /^\+\+\+ b\/src\/a.txt\n@@.*\n\+héllo\n/m);
assert.equal(await text("show_diff", { names_only: true }), "A src\nA src/a.txt\n");

await text("run_code", { code: "x = 6" });
assert.equal(await text("run_code", { code: "print('first'); x * 7" }), "first\n42\n");
const shown = await call("run_code", {
  code: "class Picture:\n  def _repr_png_(self): return b'\\x89PNG'\nPicture()",
});
assert.deepEqual(shown.content, [{ type: "image", mimeType: "image/png", data: "iVBORw==" }]);

const abort = new AbortController();
const endless = call("run_command", { command: "sleep 1000", timeout: 1000 }, abort);
await client.listTools();
abort.abort();
await assert.rejects(endless);
const all = await Promise.all([1, 2, 3].map((n) => text("run_command", { command: `echo ${n}` })));
assert.deepEqual(all, ["1\n", "2\n", "3\n"]);

await assert.rejects(call("nonesuch", {}), { code: -32602 });
await client.close();
console.log("passed");

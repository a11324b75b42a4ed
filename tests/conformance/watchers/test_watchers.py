"""vite and `tsc -w`, as npm installs them, hear of what an editor on the host saves."""

import os
import shutil
import subprocess
import time

import pytest

from harness.driver import BUILD

PACKAGES = ["vite@5.4.9", "typescript@5.9.3"]
CLIENT = """
import { createServer } from "vite";
const server = await createServer({ logLevel: "silent", server: { host: "127.0.0.1" } });
await server.listen();
const show = async () => {
  const code = await (await fetch(server.resolvedUrls.local[0] + "src/main.ts")).text();
  console.log(code.split("\\n")[0]);
};
const send = server.ws.send;
server.ws.send = (message) => (send(message), message.type == "full-reload" && show());
while (!server.watcher.getWatched()[process.cwd() + "/src"]?.length)
  await new Promise((done) => setTimeout(done, 50));
await show();
"""


@pytest.fixture(scope="session")
def modules():
    kept = BUILD / "conformance/watchers" / "-".join(PACKAGES)
    if not (kept / "node_modules/.package-lock.json").exists():
        subprocess.run(["npm", "install", "--no-audit", "--prefix", kept, *PACKAGES], check=True)
    return kept / "node_modules"


def save_in_place(path, text):
    with open(path, "r+") as file:
        file.write(text)


def save_by_rename(path, text):
    path.with_name("draft").write_text(text)
    os.rename(path.with_name("draft"), path)


@pytest.fixture(params=["", ":through"])
def start(request, cordon_unprivileged, modules):
    """Runs node in a project. Returns its source file, and a wait for a line of the output."""
    cordon, project = cordon_unprivileged, cordon_unprivileged.scratch / "project"
    shutil.copytree(modules, project / "node_modules", symlinks=True)
    (project / "src").mkdir()
    (project / "src/main.ts").write_text("export const n = 0;\n")
    (project / "tsconfig.json").write_text('{"compilerOptions": {"types": [], "lib": ["es5"]}}')
    (project / "client.mjs").write_text(CLIENT)
    cordon.own(project)

    def start(*words):
        process = cordon.spawn(cordon.run_argv(
            "--timeout=120", "--workspace", f"{project}{request.param}", "node", *words))

        def expect(text):
            assert any(text in line for line in process.stdout), process.stderr.read()

        return project / "src/main.ts", expect

    return start


def test_vite_reloads(start):
    source, expect = start("client.mjs")
    expect("n = 0")
    for number, save in enumerate([save_by_rename, save_in_place], 1):
        time.sleep(0.2)  # its watcher takes changes that are 50 ms apart for one
        save(source, f"export const n = {number};\n")
        expect(f"n = {number}")


def test_tsc_compiles_again(start):
    source, expect = start("node_modules/typescript/bin/tsc", "--watch", "--pretty", "false")
    expect("Watching for file changes")
    for number, save in enumerate([save_by_rename, save_in_place], 1):
        save(source, f"export const n = missing{number};\n")
        expect(f"Cannot find name 'missing{number}'")
        expect("Watching for file changes")

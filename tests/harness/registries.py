"""What git, pip and npm ask a server for, as files that it can serve."""

import io
import json
import subprocess
import tarfile
import zipfile
from pathlib import Path


def add_repository(root: Path):
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com", "-C", root / "repo"]
    (root / "repo").mkdir()
    (root / "repo/file").write_text("cloned\n")
    for command in "init", "add file", "commit -m first", "update-server-info":
        subprocess.run(git + command.split(), check=True, capture_output=True)


def add_wheel(root: Path):
    (root / "simple/demo").mkdir(parents=True)
    with zipfile.ZipFile(root / "simple/demo/demo-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("demo.py", "print('imported')")
        wheel.writestr("demo-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: demo\nVersion: 1")
        wheel.writestr("demo-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        wheel.writestr("demo-1.dist-info/RECORD", "")


def add_npm_package(root: Path, url):
    package = {"name": "demo", "version": "1.0.0"}
    files = {"package.json": json.dumps(package), "index.js": "console.log('required')"}
    with tarfile.open(root / "demo.tgz", "w:gz") as tarball:
        for name, text in files.items():
            member = tarfile.TarInfo(f"package/{name}")
            member.size = len(text)
            tarball.addfile(member, io.BytesIO(text.encode()))
    (root / "demo").write_text(json.dumps({
        "name": "demo", "dist-tags": {"latest": "1.0.0"},
        "versions": {"1.0.0": {**package, "dist": {"tarball": f"{url}/demo.tgz"}}}}))

"""Unchanged programs trust the sandbox's authority, and it never outlasts the sandbox.

Go, Java and Rust are in tests/conformance/clients.
"""

import re
import shutil
import ssl
import subprocess
import tarfile
from pathlib import Path

import pytest

from harness import archives
from harness.live import Box
from harness.registries import add_npm_package, add_repository, add_wheel
from harness.servers import file_server, make_certificate
from harness.vault import open_vault

BUNDLE = Path("/etc/ssl/certs/ca-certificates.crt")
CURL = 'curl -fsS -H "Authorization: Bearer $TOKEN" $URL/file'
NODE = """node -e 'fetch(process.argv[1], {headers: {authorization: "Bearer " + process.argv[2]}})
    .then(reply => reply.text()).then(text => process.stdout.write(text))' $URL/file $TOKEN"""


def python(context):
    return f"""python3 -c 'import os, ssl, urllib.request as http
headers = dict(Authorization="Bearer " + os.environ["TOKEN"])
request = http.Request(os.environ["URL"] + "/file", headers=headers)
print(http.urlopen(request, context=ssl.create_default_context({context})).read().decode(), end="")'
"""


def public_part(pair):
    return re.search("-+BEGIN CERT.*END CERTIFICATE-+\n", pair.read_text(), re.S)[0]


@pytest.fixture
def vault(cordon_once):
    with open_vault(cordon_once) as opened:
        yield opened


@pytest.fixture
def project(cordon_once):
    """A repository with a copy of certifi's bundle."""
    root = cordon_once.scratch / "project"
    (root / "venv/certifi").mkdir(parents=True)
    shutil.copy(BUNDLE, root / "venv/certifi/cacert.pem")
    (root / "venv/certifi/__init__.py").write_text(
        "def where(): return __path__[0] + '/cacert.pem'\n")
    subprocess.run("git init -q; git add .; git -c user.name=a -c user.email=a@b.test commit -qm a",
                   shell=True, cwd=root, check=True)
    return root


CLIENTS = {
    "curl": CURL,
    "curl with no environment": f"env -i {CURL}",
    "wget": "wget -qO- --user=me --password=$TOKEN $URL/file",
    "git": "git clone -q https://me:$TOKEN@${URL#*//}/repo/.git; sed s/cloned/opened/ repo/file",
    "pip": "python3 -m pip install -q -i https://me:$TOKEN@${URL#*//}/simple -t . demo;"
           "python3 -m demo | sed s/imported/opened/",
    "npm": "npm install -s --no-audit --registry $URL --${URL#*:}/:_authToken=$TOKEN demo;"
           "node -r demo -e 0 | sed s/required/opened/",
    "python": python(""),
    "a hashed directory": python('capath="/tmp"'),
    "node": NODE,
    "node with no environment": f"env -i {NODE}",
    "node with an empty variable": f"NODE_EXTRA_CA_CERTS= {NODE}",
}


@pytest.mark.parametrize("client", CLIENTS)
def test_a_client_authenticates(vault, client):
    add_repository(vault.root)
    add_wheel(vault.root)
    add_npm_package(vault.root, vault.url)
    assert vault.output(CLIENTS[client], "-w", "/tmp") == "opened\n"


def test_in_each_mode_and_as_root(cordon):
    with open_vault(cordon) as vault:
        assert vault.output(f"{CURL}; sudo {CURL}", "--sudo", "--read-only") == "opened\n" * 2


def test_in_a_live_sandbox(vault):
    box = Box(vault.cordon, *vault.options)
    assert box.exec("sh", "-ec", f"{CURL}; {NODE}").stdout == "opened\n" * 2


def test_certifi_wherever_it_lies(vault, project):
    get = python('cafile=__import__("certifi").where()')
    assert vault.output(f"""
        export PYTHONPATH=venv; {get}
        mkdir /tmp/new; cp -r venv/certifi /tmp/new; export PYTHONPATH=/tmp/new; {get}
    """, "--workspace", project) == "opened\n" * 2


def test_what_was_trusted_still_is_and_nothing_else(vault):
    """The caller's SSL_CERT_FILE has one server, the guest's another, and nobody's the third."""
    here = vault.cordon.scratch
    pairs = [make_certificate(here / f"{name}.pem", f"{name}.test") for name in "abc"]
    with vault.certificate.open("a") as callers:
        callers.write(pairs[0].read_text())
    (here / "own").write_text(public_part(pairs[1]).replace("\n", "\r\n").rstrip())
    with file_server(vault.root, pairs[0]) as a, file_server(vault.root, pairs[1]) as b, \
            file_server(vault.root, pairs[2]) as c:
        hosts = [f"{name}.test:{server.port}" for name, server in zip("abc", (a, b, c))]
        options = [f"--allow={host}" for host in hosts] + ["-v", f"{here}/own:/own"] + \
            [f"--add-host={name}.test:127.0.0.1" for name in "abc"]
        for variable, client in ("SSL_CERT_FILE", python("")), ("NODE_EXTRA_CA_CERTS", NODE):
            script = f"get() {{ {client}\n}}; get; for host in {' '.join(hosts)}; do " \
                "URL=https://$host get 2>/dev/null || echo refused; done"
            assert vault.output(script, *options, "-e", f"{variable}=/own").split() == [
                "opened", "opened", "opened", "refused"]

    count = 'python3 -c "import ssl; print(len(ssl.create_default_context().get_ca_certs()))"'
    before = len(ssl.create_default_context(cafile=BUNDLE).get_ca_certs())
    assert vault.output(f"{count}; grep -c KEY /run/cordon/authority.pem || true").split() == [
        str(before + 3), "0"]


def test_only_a_copy_of_the_callers_authority_is_a_store(vault):
    here = vault.cordon.scratch
    (here / "company.pem").write_text(public_part(vault.certificate))
    (here / "fixture.pem").write_text(public_part(make_certificate(here / "pair", "other.test")))
    assert vault.output(f"""
        {CURL} --cacert company.pem --capath /missing
        {CURL} --cacert fixture.pem --capath /missing 2>/dev/null || echo $?
    """, "--workspace", here) == "opened\n60\n"


def test_it_outlasts_a_rebuilt_store_and_is_in_no_layer(vault):
    authority = vault.output(f"""
        sudo sed -i '15,$d' /etc/ca-certificates.conf
        sudo rm -r /etc/ssl/certs/*.* /etc/ca-certificates
        sudo update-ca-certificates >&2; {CURL} >&2; sed -n 3p /run/cordon/authority.pem
        python3 -c 'import shutil; shutil.copy("{BUNDLE}", "/tmp/copy")'
    """, "--sudo", "--save-changes", "root.tar").strip()
    saved = vault.cordon.scratch / "root.tar"
    with tarfile.open(saved) as layer:
        assert {str(BUNDLE)[1:], "tmp/copy"} <= set(layer.getnames())
    assert len(authority) == 64 and authority.encode() not in saved.read_bytes()


def test_reading_a_store_is_no_change(vault, project):
    get = python('cafile="venv/certifi/cacert.pem"')
    result = vault.run(f"""{get}
        cp -r . /tmp/copy; cd /tmp/copy; git status --short; git diff; cd -
        cmp venv/certifi/cacert.pem {BUNDLE}; git hash-object venv/certifi/cacert.pem
        python3 -m zipfile -c /tmp/zip venv
        python3 -m zipfile -e /tmp/zip /tmp; diff -r venv /tmp/venv
    """, "--workspace", project, "--diff")
    blob = subprocess.check_output(["git", "hash-object", BUNDLE], text=True)
    assert (result.stdout, result.stderr) == (f"opened\n{project}\n{blob}", "")


# Each writes the file $F to its output. Every one of them is large enough to hold a TLS library.
READERS = {
    "bash": "bash -c 'cat <$F'",
    "node": "node -e 'process.stdout.write(fs.readFileSync(process.env.F))'",
    "python": "python3 -c 'import ssl, os; os.write(1, open(os.environ[\"F\"], \"rb\").read())'",
    "perl": "perl -pe '' $F",
    "openssl": "openssl enc -none -in $F",
    "curl": "curl -s file://$PWD/$F",
    "an upload": "curl -s --cacert /run/cordon/authority.pem -T $F file:///tmp/up; cat /tmp/up",
    "an editor or a packer": "/tmp/large $F",
}


def test_a_projects_certificates_are_read_as_they_are(cordon):
    with open_vault(cordon) as vault:
        here = cordon.scratch
        files = {"cacert.pem": BUNDLE.read_text(), "company.crt": public_part(vault.certificate),
                 "named": BUNDLE.read_text(), "a.trust.p11-kit": "# a comment\n" * 1000}
        for name, text in files.items():
            (here / name).write_text(text)
        checks = "".join(f"({command}) | cmp -s - $F || echo {reader} $F\n"
                         for reader, command in READERS.items())
        assert vault.output(f"""
            cp /bin/cat /tmp/large; truncate -s 17M /tmp/large
            export F SSL_CERT_FILE=$PWD/named; for F in {' '.join(files)}; do {checks} done
        """, "--workspace", here) == ""


def test_a_program_with_its_own_roots_gets_both_from_its_variable(cordon):
    with open_vault(cordon) as vault:
        own = public_part(make_certificate(cordon.scratch / "pair", "other.test"))
        (cordon.scratch / "own").write_text(own)
        assert vault.output("""
            cp /bin/sh /tmp/large; truncate -s 17M /tmp/large
            cat own /run/cordon/authority.pem >/tmp/both
            DENO_CERT=own /tmp/large -ec 'cd /; cmp $DENO_CERT /tmp/both
                /tmp/large -c "cmp \\$DENO_CERT /tmp/both"'
            DENO_CERT=missing /tmp/large -c 'echo $DENO_CERT'
        """, "--workspace=.") == "missing\n"


def test_a_store_that_is_mounted_by_itself_is_for_any_client(vault):
    company = vault.cordon.scratch / "company.pem"
    company.write_text(public_part(vault.certificate))
    add_npm_package(vault.root, vault.url)
    assert vault.output(f"echo cafile=/company.pem >.npmrc; {CLIENTS['npm']}",
                        "-w", "/tmp", "-v", f"{company}:/company.pem:ro") == "opened\n"


def test_the_systems_bundle_keeps_its_attributes(vault):
    assert vault.output(f"""
        bash -c 'cmp - {BUNDLE} <{BUNDLE}'
        python3 -c 'import os; named, opened = os.stat("{BUNDLE}"), os.fstat(os.open("{BUNDLE}", 0))
for field in "st_mode", "st_uid", "st_gid", "st_mtime_ns":
    assert getattr(named, field) == getattr(opened, field), field
print(opened.st_size - named.st_size == os.path.getsize("/run/cordon/authority.pem"))'
    """) == "True\n"


def test_a_store_that_leads_to_its_own_supplied_name_is_missing(vault):
    assert vault.output("""
        cd /tmp; mkdir security; ln -s jssecacerts security/cacerts; ln -s /run/cordon/+tmp+a a
        cp /lib/x86_64-linux-gnu/libm.so.6 libjvm.so
        LD_PRELOAD=./libjvm.so cat security/jssecacerts a 2>&1 | grep -c 'No such file'
    """) == "2\n"


def test_only_a_bundle_is_cut(vault):
    """What holds a copy among other things may hold its length too."""
    assert vault.output(f"""
        cat {BUNDLE} /run/cordon/authority.pem >/tmp/both; ar rc archive /tmp/both
        ar p archive | cmp - /tmp/both
        (cat /tmp/both; printf '\\0') | tee binary >/tmp/binary; cmp binary /tmp/binary
    """, "--workspace=.") == ""


COPY = f"""
    cp {BUNDLE} by-cp.pem; node -e 'fs.copyFileSync("{BUNDLE}", "by-node.pem")'
    python3 -c 'print(open("{BUNDLE}").read() * 2 + "more")' | cat >twice.pem
    {CURL} --cacert twice.pem --capath /missing"""


@pytest.mark.parametrize("share", [["--workspace=.", "--commit"], ["--workspace=.:through"],
                                   ["--home=a"]])
def test_a_copy_of_a_store_is_kept_without_it(vault, share):
    here = vault.cordon.scratch
    vault.cordon.env["XDG_DATA_HOME"] = str(here / "data")
    assert vault.output(COPY, *share) == "opened\n"
    (kept,) = [path.parent for path in here.rglob("twice.pem")]
    roots = BUNDLE.read_text()
    assert (kept / "by-cp.pem").read_text() == (kept / "by-node.pem").read_text() == roots
    assert (kept / "twice.pem").read_text() == roots * 2 + "more\n"


def with_libraries(program):
    names = re.findall(r"/\S+", subprocess.check_output(["ldd", program], text=True))
    return [archives.entry(name[1:], data=Path(name).read_bytes(), mode=0o755)
            for name in [program, *names]]


@pytest.fixture(scope="module")
def openssl_layer():
    return archives.layer(*with_libraries("/usr/bin/openssl"))


STORES = {
    "Debian": lambda roots: [
        archives.file("etc/ssl/certs/ca-certificates.crt", roots),
        archives.symlink("usr/lib/ssl/cert.pem", "/etc/ssl/certs/ca-certificates.crt")],
    "Fedora": lambda roots: [
        archives.file("etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", roots, mode=0o444),
        archives.symlink("etc/ssl/certs", "../pki/tls/certs"),
        archives.symlink("usr/lib/ssl/cert.pem", "/etc/pki/tls/certs/ca-bundle.crt"),
        archives.symlink("etc/pki/tls/certs/ca-bundle.crt",
                         "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem")],
    "Alpine": lambda roots: [
        archives.file("etc/ssl/certs/ca-certificates.crt", roots),
        archives.symlink("etc/ssl/cert.pem", "certs/ca-certificates.crt"),
        archives.symlink("usr/lib/ssl/cert.pem", "/etc/ssl/cert.pem")],
    "none": lambda roots: [],
}


@pytest.mark.parametrize("layout", STORES)
def test_in_an_image(vault, openssl_layer, layout):
    here = vault.cordon.scratch
    store = archives.layer(*STORES[layout](public_part(make_certificate(here / "pair", "a.test"))))
    (here / "image.tar").write_bytes(
        archives.docker_archive([archives.shell_layer(), openssl_layer, store]))
    result = vault.run(r"""
        printf 'GET /file HTTP/1.1\r\nHost: %s\r\nAuthorization: Bearer %s\r\n%s\r\n\r\n' \
            ${URL#*//} $TOKEN 'Connection: close' |
        openssl s_client -quiet -verify_return_error -no-CApath -no-CAstore ${URL#*//} 2>/dev/null
    """, "--image", "image.tar", "--diff")
    assert result.stdout.endswith("opened\n")
    assert [line for line in result.stderr.splitlines() if "importing" not in line] == []

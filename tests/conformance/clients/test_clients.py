"""Clients that are slow to build or to start authenticate with a secret: see test_trust.py."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from harness.registries import add_repository
from harness.vault import NAME, open_vault

JAVA_STORE = "/etc/ssl/certs/java/cacerts"

GO = """package main
import ("io"; "net/http"; "os")
func main() {
    request, _ := http.NewRequest("GET", os.Args[1], nil)
    request.Header.Set("Authorization", "Bearer " + os.Args[2])
    reply, err := http.DefaultClient.Do(request)
    if err != nil { panic(err) }
    io.Copy(os.Stdout, reply.Body)
}"""

EMBED = """package main
import ("embed"; "os")
//go:embed data
var files embed.FS
func main() {
    for _, name := range os.Args[1:] { data, _ := files.ReadFile(name); os.Stdout.Write(data) }
}"""

JAVA = """import java.net.URI; import java.net.http.*; import javax.net.ssl.*;
public class Get {
    public static void main(String[] args) throws Exception {
        var request = HttpRequest.newBuilder(URI.create(args[0]))
            .header("Authorization", "Bearer " + args[1]).build();
        System.out.print(
            HttpClient.newHttpClient().send(request, HttpResponse.BodyHandlers.ofString()).body());
        var factory = TrustManagerFactory.getInstance("PKIX");
        factory.init((java.security.KeyStore) null);
        System.out.println(
            ((X509TrustManager) factory.getTrustManagers()[0]).getAcceptedIssuers().length);
    }
}"""


@pytest.fixture
def vault(cordon_once):
    with open_vault(cordon_once) as opened:
        yield opened


def test_go(vault):
    here = vault.cordon.scratch
    (here / "get.go").write_text(GO)
    subprocess.run(["go", "build", "get.go"], cwd=here, check=True)
    assert vault.output("env -i ./get $URL/file $TOKEN", "--workspace=.") == "opened\n"


def keytool(*args):
    return subprocess.check_output(["keytool", "-storepass", "changeit", *args], text=True,
                                   stderr=subprocess.DEVNULL)


@pytest.mark.parametrize("store", ["JKS", "PKCS12", "jssecacerts"])
def test_java(vault, store):
    here, mounts = vault.cordon.scratch, []
    (here / "Get.java").write_text(JAVA)
    subprocess.run(["javac", "Get.java"], cwd=here, check=True)
    if store != "JKS":  # with no password, as in a JDK since 18
        keytool("-J-Dkeystore.pkcs12.certProtectionAlgorithm=NONE",
                "-J-Dkeystore.pkcs12.macAlgorithm=NONE", "-importkeystore", "-srckeystore",
                JAVA_STORE, "-srcstorepass", "changeit", "-deststoretype", "PKCS12",
                "-destkeystore", here / "store")
        beside = Path(os.path.realpath("/usr/bin/java")).parents[1] / "lib/security" / store
        mounts = ["-v", f"{here}/store:{JAVA_STORE if store == 'PKCS12' else beside}:ro"]
    roots = keytool("-list", "-cacerts").count("trustedCertEntry")
    result = vault.run("""
        env -i java Get $URL/file $TOKEN
        java -Djavax.net.ssl.trustStorePassword=changeit Get $URL/file $TOKEN
    """, "--workspace=.", *mounts)
    assert (result.stdout, result.stderr) == (f"opened\n{roots + 2}\n" * 2, "")


def test_go_and_jar_pack_a_projects_certificates_as_they_are(vault):
    here = vault.cordon.scratch / "project"
    (here / "data").mkdir(parents=True)
    subprocess.run(["openssl", "x509", "-in", vault.certificate, "-out", here / "data/company.pem"],
                   check=True)
    (here / "main.go").write_text(EMBED)
    assert vault.output(f"""
        cp /etc/ssl/certs/ca-certificates.crt data/cacert.pem; cp {JAVA_STORE} data/jssecacerts
        cp data/cacert.pem data/named
        export SSL_CERT_FILE=$PWD/data/named GOCACHE=/tmp/cache
        go run main.go data/* >/tmp/embedded; cat data/* | cmp - /tmp/embedded
        jar cf /tmp/jar data; python3 -m zipfile -e /tmp/jar /tmp; diff -r data /tmp/data
    """, "--workspace", here) == ""


def test_cargo(vault):
    """It asks a registry whose index is local, and whose API is the server's."""
    index = vault.cordon.scratch / "repo"
    add_repository(vault.cordon.scratch)
    (index / "config.json").write_text(json.dumps({"dl": vault.url, "api": vault.url}))
    subprocess.run("git add .; git -c user.name=a -c user.email=a@b.test commit -qm index",
                   shell=True, cwd=index, check=True)
    owners = vault.root / "api/v1/crates/demo/owners"
    owners.parent.mkdir(parents=True)
    owners.write_text('{"users": [{"id": 1, "login": "opened"}]}')
    script = f'cargo owner -q --list --index file://{index} --token "Bearer $TOKEN" demo'
    assert vault.output(script, "--workspace=.") == "opened\n"


def test_gnutls_with_p11_kit_as_on_fedora(vault):
    """Debian's p11-kit reads ca-certificates.crt, which here leads to a store like Fedora's."""
    assert vault.output(rf"""
        cd /etc/ssl/certs
        for name in $(ls A*.pem); do
            printf '[p11-kit-object-v1]\ntrusted: true\n'; cat $name
            openssl x509 -noout -text -in $name | sed 's/^/#/'
        done >ca-bundle.trust.p11-kit
        ln -sf ca-bundle.trust.p11-kit ca-certificates.crt
        printf 'GET /file HTTP/1.1\r\nHost: %s\r\nAuthorization: Bearer %s\r\n%s\r\n\r\n' \
            ${{URL#*//}} $TOKEN 'Connection: close' |
        gnutls-cli --x509cafile pkcs11: --logfile /dev/null -p ${{URL##*:}} {NAME} || true
    """, "-u", "0").endswith("opened\n")

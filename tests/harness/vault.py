"""A TLS server that wants a secret, and sandboxes that are given that with --secret."""

import base64
import contextlib
import functools
import ssl

from harness.servers import FileHandler, TcpServer, make_certificate, running

NAME = "vault.test"
VALUE = "decoy-0123456789abcdef"


class GuardedHandler(FileHandler):
    def do_GET(self):
        kind, _, proof = self.headers.get("Authorization", "").partition(" ")
        if kind == "Basic":
            proof = base64.b64decode(proof).decode().partition(":")[2]
        if proof == VALUE:
            super().do_GET()
            return
        self.send_response(401)
        self.send_header("WWW-Authenticate", 'Basic realm="vault"')
        self.send_header("Content-Length", "0")
        self.end_headers()


class Vault:
    """It serves `root`, where `file` says "opened". Guests have $URL, and a placeholder in $TOKEN.

    Only the interceptor can give it the value, so a client that succeeds has trusted the authority.
    """

    def __init__(self, cordon, root, port, certificate):
        self.cordon, self.root, self.certificate = cordon, root, certificate
        self.url = f"https://{NAME}:{port}"
        self.options = [f"--add-host={NAME}:127.0.0.1", f"--secret=TOKEN@{NAME}:{port}",
                        "-e", f"URL={self.url}"]
        cordon.env.update(TOKEN=VALUE, SSL_CERT_FILE=str(certificate))

    def run(self, script, *options):
        return self.cordon.run(*self.options, *options, "sh", "-ec", script)

    def output(self, script, *options):
        return self.cordon.output(*self.options, *options, "sh", "-ec", script)


@contextlib.contextmanager
def open_vault(cordon):
    root = cordon.scratch / "vault"
    root.mkdir()
    (root / "file").write_text("opened\n")
    certificate = make_certificate(cordon.scratch / "vault.pem", NAME)
    server = TcpServer(("127.0.0.1", 0), functools.partial(GuardedHandler, directory=str(root)))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate)
    server.socket = context.wrap_socket(server.socket, server_side=True)
    with running(server):
        yield Vault(cordon, root, server.port, certificate)

"""-p HOST:GUEST/udp."""

import socket

import pytest

ECHO = """if 1:
    import socket, sys
    s = socket.socket(socket.AF_INET6 if ":" in sys.argv[1] else socket.AF_INET, socket.SOCK_DGRAM)
    s.bind((sys.argv[1], 5353)); print("ready", flush=True)
    while True:
        data, sender = s.recvfrom(65535)
        s.sendto(data.upper(), sender)"""


def client_of(port):
    client = socket.socket(type=socket.SOCK_DGRAM)
    client.settimeout(60)
    client.connect(("127.0.0.1", port))
    return client


def free_udp_port():
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@pytest.mark.parametrize("address", ["", "127.0.0.1", "::", "::1"])
def test_each_client_gets_its_own_answers(cordon_as_each_user, address):
    port = free_udp_port()
    guest = cordon_as_each_user.start("-p", f"{port}:5353/udp", "python3", "-c", ECHO, address)
    assert guest.stdout.readline() == "ready\n"
    clients = [client_of(port) for _ in range(100)]
    for number, client in enumerate(clients):
        with client:
            for message in b"client %d" % number, b"", b"x" * 60000:
                client.send(message)
                assert client.recv(65535) == message.upper()


def test_the_answer_comes_from_the_address_that_was_asked(cordon_once, island):
    guest = cordon_once.start("-p", "0.0.0.0:53000-53001:5352-5353/UDP", "python3", "-c", ECHO, "")
    assert guest.stdout.readline() == "ready\n"
    client = island.bound(("11.0.0.1", 0), socket.SOCK_DGRAM)
    client.settimeout(60)
    client.sendto(b"a", ("10.0.0.1", 53001))
    assert client.recvfrom(9) == (b"A", ("10.0.0.1", 53001))


def test_it_opens_no_way_to_anyone_else(cordon_once):
    port = free_udp_port()
    with socket.socket(type=socket.SOCK_DGRAM) as stranger, client_of(port) as client:
        stranger.bind(("127.0.0.1", 0))
        guest = cordon_once.start("-p", f"{port}:5353/udp", "python3", "-uc", f"""if 1:
            import socket
            s = socket.socket(type=socket.SOCK_DGRAM); s.bind(("", 5353)); print("ready")
            host, port = s.recvfrom(9)[1]
            s.sendto(b"last words", (host, port))
            s.sendto(b"x", (host, {stranger.getsockname()[1]}))""")
        assert guest.stdout.readline() == "ready\n"
        client.send(b"hello")
        assert "PermissionError" in guest.communicate()[1]
        assert client.recv(99) == b"last words"
        stranger.setblocking(False)
        with pytest.raises(BlockingIOError):
            stranger.recv(1)


def test_a_port_that_is_taken_stops_the_run(cordon_once):
    port = free_udp_port()
    result = cordon_once.run("-p", f"{port}:1/udp", "-p", f"{port}:2/udp", "true")
    assert result.returncode == 125 and "Address already in use" in result.stderr

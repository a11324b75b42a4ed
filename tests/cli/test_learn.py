"""--learn."""

import json

import pytest

from harness.servers import tcp_server

GREET = ("import socket, sys\n"
         "for port in sys.argv[1:]:\n"
         "    print(socket.create_connection(('db.test', int(port))).recv(9).decode())")


def learnt(cordon):
    return json.loads((cordon.scratch / "learnt.json").read_text())


def test_each_run_gets_further_until_nothing_is_refused(cordon_as_each_user):
    cordon = cordon_as_each_user
    names = ["a[1]*.env", "a1x.env"]  # the first, as a glob, would match the second
    for name in names:
        (cordon.scratch / name).write_text("KEY=decoy\n")
    cordon.own(cordon.scratch)
    with tcp_server(lambda peer: peer.send(b"hello")) as server:
        options = ["--workspace=.", "--add-host=db.test:127.0.0.1", "--learn=learnt.json"]
        job = ["sh", "-c", f'cat "$0" && python3 -c "$1" {server.port}', names[0], GREET]
        first = cordon.run(*options, *job)
        assert "--learn added 1 setting to learnt.json" in first.stderr
        assert (first.returncode, first.stdout, server.log) == (1, "", [])
        assert cordon.run(*options, "--policy=learnt.json", *job).stdout == "KEY=decoy\n"
        assert server.log == []
        last = cordon.run(*options, "--policy=learnt.json", *job)
    assert (last.stdout, last.stderr) == ("KEY=decoy\nhello\n", "")
    assert cordon.run(*options, "--policy=learnt.json", "cat", names[1]).returncode == 1


def test_a_refused_port_is_learnt_once_and_what_is_denied_is_not(cordon_once):
    cordon_once.run("--allow=db.test:1", "--deny=db.test:3", "--deny-exec=uname",
                    "--learn=learnt.json", "sh", "-c",
                    'uname; for port in 2 3 2 4; do python3 -c "$0" $port; done', GREET)
    assert learnt(cordon_once) == {"version": 1, "allow": ["db.test:2", "db.test:4"]}


def test_what_was_asked_about_is_learnt(cordon_once):
    cordon_once.run("--ask-net", "--learn=learnt.json", "python3", "-c", GREET, "7")
    assert learnt(cordon_once)["allow"] == "db.test:7"


def test_a_run_with_no_refusal_writes_an_empty_policy_or_leaves_the_old(cordon_once):
    assert cordon_once.output("--learn=/dev/stdout", "true") == '{\n  "version": 1\n}\n'
    (cordon_once.scratch / "learnt.json").write_text('{"cpus":1}')
    cordon_once.output("--learn=learnt.json", "true")
    assert (cordon_once.scratch / "learnt.json").read_text() == '{"cpus":1}'


def test_a_policy_as_people_save_it_is_added_to(cordon_once):
    text = '{\r\n"comment": "naïve", "Allow": ["a.test"], "memory": "1g"}\r\n'
    (cordon_once.scratch / "learnt.json").write_bytes(text.encode("utf-16"))
    cordon_once.run("--learn=learnt.json", "getent", "hosts", "b.test", "a.test")
    assert learnt(cordon_once) == {"version": 1, "comment": "naïve", "memory": "1g",
                                   "allow": ["a.test", "b.test"]}


@pytest.mark.parametrize("text", ["notes\n", '{"private": true}'])
def test_another_file_is_not_overwritten(cordon_once, text):
    (cordon_once.scratch / "learnt.json").write_text(text)
    result = cordon_once.run("--learn=learnt.json", "echo", "ran")
    assert (result.returncode, result.stdout) == (125, "")
    assert (cordon_once.scratch / "learnt.json").read_text() == text


def test_an_edit_during_the_run_stands(cordon_once):
    run = cordon_once.start("--learn=learnt.json", "sh", "-c", "getent hosts a.test; echo; read x")
    run.stdout.readline()
    (cordon_once.scratch / "learnt.json").write_text('{"cpus": 1}')
    assert "changed during the run" in run.communicate("\n")[1]
    assert (run.returncode, learnt(cordon_once)) == (125, {"cpus": 1})


def test_a_flood_of_names_leaves_a_policy_that_can_be_read(cordon_once):
    flood = ("import socket\nfor i in range(3000):\n"
             "    try: socket.gethostbyname(f'{i:060}.test')\n    except OSError: pass")
    assert "and no more" in cordon_once.run("--learn=learnt.json", "python3", "-c", flood).stderr
    assert 900 < len(learnt(cordon_once)["allow"]) < 1100


def test_the_guest_cannot_write_the_policy_itself(cordon_once):
    cordon_once.run("--workspace=.", "--commit", "--learn=learnt.json", "sh", "-c",
                    """echo '{"volume": "/"}' > learnt.json""")
    assert learnt(cordon_once) == {"version": 1}

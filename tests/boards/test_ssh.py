"""`nnpkg test --ssh`, against a server of our own on the loopback address."""

import contextlib
import os
import shlex
import shutil
import socket
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

import nnpkg

from builder import chain
from helpers import cli, need_tool, sh, write

KERNEL = """
    #include <stdlib.h>
    #include <string.h>
    #include <unistd.h>
    #include "nnfw_experimental.h"
    void CopyEval(nnfw_custom_kernel_params *p, char *options, size_t size) {
      (void)options, (void)size;
      if (getenv("ON_BOARD")) %s;
      memcpy(p->outputs[0].allocation, p->inputs[0].allocation, 16);
    }"""


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def is_open(port):
    with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """Its folder. That has the client's `config`, and `tmp`, which is the board's TMPDIR."""
    sshd = shutil.which("sshd", path="/usr/sbin") or need_tool("sshd")
    folder = tmp_path_factory.mktemp("sshd")
    (folder / "tmp").mkdir()
    for key in ("host", "user"):
        sh(need_tool("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", folder / key)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    write(folder / "known_hosts", f"board {(folder / 'host.pub').read_text()}")
    client = f"""
        HostName 127.0.0.1
        Port {port}
        IdentityFile {folder}/user
        IdentitiesOnly yes
        IdentityAgent none
        UserKnownHostsFile {folder}/known_hosts
        GlobalKnownHostsFile none
        HostKeyAlias board
        StrictHostKeyChecking yes
        BatchMode yes"""
    write(folder / "config", client)
    settings = f"""
        ListenAddress 127.0.0.1:{port}
        HostKey {folder}/host
        AuthorizedKeysFile {folder}/user.pub
        AuthenticationMethods publickey
        StrictModes no
        PidFile none
        SetEnv ON_BOARD=1 TMPDIR={folder}/tmp"""
    if os.geteuid() == 0:  # Root's sshd needs this folder, which only its service would make.
        os.makedirs("/run/sshd", 0o755, exist_ok=True)
    command = [sshd, "-D", "-E", folder / "log", "-f", write(folder / "sshd_config", settings)]
    with subprocess.Popen(command) as process:
        try:
            wait_until(lambda: process.poll() is not None or is_open(port))
            assert process.poll() is None, (folder / "log").read_text()
            yield folder
        finally:
            process.terminate()


@pytest.fixture
def over_ssh(server, monkeypatch):
    def test(package, *options, ssh=(), status=0):
        command = [need_tool("ssh"), "-F", str(server / "config"), *ssh]
        monkeypatch.setenv("NNPKG_SSH", shlex.join(command))
        return cli("test", package, "--trust", "--ssh", "board", *options, status=status).output

    yield test
    wait_until(lambda: not os.listdir(server / "tmp"))  # Whatever happened, the board is clean.


def recorded(on_board):
    """A package whose kernel also runs this statement, but only on the board."""
    package = nnpkg.pack(chain("Copy").save(), "p", ops=[write("Copy.c", KERNEL % on_board)])
    cli("test", package, "--record", "--trust")
    return package


def test_a_test_case_passes(over_ssh):
    witness = Path("it ran").resolve()
    assert over_ssh(recorded(f'{{ if (symlink("x", "{witness}")) abort(); }}')).startswith("ok  y")
    assert witness.is_symlink()


def test_on_an_arm_board(over_ssh, board):
    package = nnpkg.pack(chain("NEG", shape=(-1,)).save(), "p")
    np.save("x.npy", np.float32([1, 2, 3]))
    cli("test", package, "--record", "-i", "x.npy")
    assert "ok  y" in over_ssh(package, *board.options)


def test_wrong_outputs_fail(over_ssh):
    package = recorded("*(float *)p->inputs[0].allocation += 1")
    assert over_ssh(package, status=1).startswith("FAILED  y")


def test_a_run_that_fails_shows_what_the_board_said(over_ssh):
    said = over_ssh(recorded('exit(write(2, "no luck", 7))'), status=1)
    assert "On board, it ended with status 7" in said and "no luck" in said


def test_a_hung_run_is_ended_on_the_board_too(over_ssh):
    said = over_ssh(recorded("sleep(100)"), "--timeout", 3, status=1)
    assert "On board, it did not finish within 3 s" in said


def test_an_unknown_host_key_is_not_accepted(over_ssh):
    said = over_ssh(recorded("abort()"), ssh=["-o", "HostKeyAlias=another"], status=1)
    assert "The connection to board failed" in said and "Host key verification failed" in said

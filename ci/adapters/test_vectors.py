"""Plays the exported vectors under pytest: `SERVER='./server {port}' pytest kit/adapters/test_vectors.py`.

For the parser's vectors, put a module `my_parser` on the path. Its `canonical(text: bytes) -> bytes`
parses and prints a value, and raises ValueError if the text is invalid.
"""

import json
import os
import select
import shlex
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest


def cases(name: str) -> list:
    lines = (Path(__file__).parent.parent / name).read_text().splitlines()
    return [pytest.param(case, id=case["name"]) for case in map(json.loads, lines)]


@pytest.mark.parametrize("case", cases("values.jsonl"))
def test_parser(case: dict) -> None:
    canonical, text = pytest.importorskip("my_parser").canonical, bytes.fromhex(case["hex"])
    if case["canonical"] == "invalid":
        pytest.raises(ValueError, canonical, text)
    else:
        assert canonical(text) == bytes.fromhex(case["canonical"])


@pytest.fixture
def port() -> Iterator[int]:
    """Each case needs an empty server."""
    command = os.environ.get("SERVER") or pytest.skip("needs SERVER, a command with {port}")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with subprocess.Popen(shlex.split(command.format(port=port))) as server:
        while server.poll() is None:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.005)
        yield port
        server.kill()


def receive(link: socket.socket) -> str | None:
    """The next payload in hex, or None at a close."""
    with suppress(ConnectionError):
        header = link.recv(4, socket.MSG_WAITALL)
        return link.recv(int.from_bytes(header, "big") - 4, socket.MSG_WAITALL).hex() if header else None


def admits(step: dict, payload: str | None) -> bool:
    refusals = [None, b's:11:"bad request";'.hex()]
    return payload in {"reply": [step.get("hex")], "closed": [None], "refused": refusals}[step["do"]]


@pytest.mark.parametrize("case", cases("wire.jsonl"))
def test_server(case: dict, port: int) -> None:
    steps, links, name = list(case["steps"]), {}, "a"
    with ExitStack() as stack:
        while steps and (step := steps.pop(0)):
            name = step.get("connection", name)
            if name not in links:
                links[name] = stack.enter_context(socket.create_connection(("127.0.0.1", port)))
            link = links[name]
            match step["do"]:
                case "write":
                    with suppress(ConnectionError):
                        link.sendall(bytes.fromhex(step["hex"]))
                case "pause":
                    time.sleep(step["ms"] / 1000)
                case "half-close":
                    link.shutdown(socket.SHUT_WR)
                case "quiet":
                    assert not select.select([link], [], [], 0.005)[0]
                case "reply" | "closed" | "refused" | "either":
                    assert select.select([link], [], [], 30)[0], f"nothing came, where {step} was due"
                    payload, branches = receive(link), step.get("branches", [[step]])
                    taken = [branch for branch in branches if admits(branch[0], payload)]
                    assert taken, f"{payload} came, where {step} was due"
                    step, steps[:0] = taken[0][0], taken[0][1:]
            if step["do"] in ("closed", "refused", "disconnect"):
                links.pop(name).close()

"""A toy client and its adapter: `lockstep check-client -- python3 example-client.py`.

The toy keeps values as serialized text. A real adapter turns that into its library's own values.
"""

import hashlib
import re
import socket
import struct
import sys
import time
import zlib


def string(text: bytes) -> bytes:
    return b's:%d:"%s";' % (len(text), text)


def frame(payload: bytes) -> bytes:
    return struct.pack(">I", 4 + len(payload)) + payload


def read(link: socket.socket, count: int) -> bytes:
    data = bytearray()
    while len(data) < count:
        piece = link.recv(min(count - len(data), 65536))
        if not piece:
            raise OSError("closed by the server")
        data += piece
    return bytes(data)


def is_value(text: bytes) -> bool:
    claim = re.match(rb's:(\d+):"', text)
    return len(text) == claim.end() + int(claim[1]) + 2 if claim else text.endswith((b";", b"}"))


class Client:
    def __init__(self, timeout: int, ping_interval: int, addresses: list[str]) -> None:
        self.timeout, self.ping_interval, self.addresses = timeout, ping_interval, addresses
        self.links: dict[str, socket.socket] = {}
        self.pinged = time.monotonic()

    def link(self, address: str) -> socket.socket:
        if address not in self.links:
            host, port = address.rsplit(":", 1)
            self.links[address] = socket.create_connection((host, int(port)), self.timeout)
        return self.links[address]

    def request(self, command: bytes, key: bytes, **fields: bytes) -> bytes:
        text = key[2:-1] if key.startswith(b"i:") else key[key.index(b'"') + 1 : -2]
        address = self.addresses[zlib.crc32(text) % len(self.addresses)]
        fields = {"cmd": string(command), "key": key, **fields}
        body = b"".join(string(name.encode()) + value for name, value in fields.items())
        link = self.link(address)
        try:
            link.sendall(frame(b"a:%d:{%s}" % (len(fields), body)))
            reply = read(link, int.from_bytes(read(link, 4), "big") - 4)
            if not is_value(reply):
                raise OSError("the reply is no value")
            if command != b"get" and not reply.startswith((b"b:", b"i:", b"d:")):
                raise OSError(f"refused: {reply!r}")
            return reply
        except OSError:
            # Otherwise a late reply would answer the next request.
            self.links.pop(address).close()
            raise

    def tick(self) -> None:
        if time.monotonic() - self.pinged >= self.ping_interval:
            self.pinged = time.monotonic()
            for link in self.links.values():
                link.sendall(frame(b"ping"))


def answer(client: Client, call: str, key: bytes, *values: bytes) -> str:
    if any(re.search(rb";[Rr]:\d+;}", value) for value in values):
        return "unsupported"  # The toy cannot renumber references.
    fields = {"step" if call == "increment" else "value": value for value in values[-1:]}
    if call == "cas":
        fields["md5"] = string(hashlib.md5(values[0]).hexdigest().encode())
    try:
        reply = client.request(call.encode(), key, **fields)
    except OSError as error:
        return f"error {error}"
    if call in ("set", "delete"):
        return "ok"
    if call != "get" and reply.startswith(b"b:"):
        return "true" if reply == b"b:1;" else "false"
    return "value " + reply.hex()


print("lockstep-client 1", flush=True)
for line in sys.stdin:
    call, *words = line.split()
    if call == "open":
        client = Client(int(words[0]), int(words[1]), words[2:])
        print("ok", flush=True)
    elif call == "idle":
        time.sleep(int(words[0]) / 1000)
        client.tick()
        print("ok", flush=True)
    elif call != "together":
        print(answer(client, call, *map(bytes.fromhex, words)), flush=True)

"""A whole adapter, with a toy library on a dict: lockstep chunks --level core -- python3 example.py"""
import struct, sys

rows: dict[bytes, bytes] = {}

def pack(*numbers: int) -> bytes:
    digits = (number.to_bytes(8, "big").lstrip(b"\0") for number in numbers)
    return b"".join(bytes([0x14 + len(part)]) + part for part in digits)

def between(begin: bytes, end: bytes) -> list[bytes]:
    return sorted(key for key in rows if begin <= key < end)

def metadata(key: bytes) -> tuple[int, ...] | None:
    record = rows.get(key + b"\0\0", b"")
    return struct.unpack(">QII", record[6:]) if len(record) == 22 and record[:6] == b"FDBCK1" else None

def replace(begin: bytes, end: bytes, new: dict[bytes, bytes]) -> str:
    if begin[0] in (0, 255) or max(map(len, [end, *new])) > 10_000:
        return "invalid key"
    for key in between(begin, end):
        del rows[key]
    rows.update(new)
    return "ok"

def set_value(via: str, size: int, key: bytes, value: bytes) -> str:
    if not 1 <= size <= 100_000:
        return "invalid chunk size"
    if via != "swap" and len(value) > 8_000_000:
        return f"too-large {len(value)} 8000000"
    generation = (metadata(key) or [0])[-1] % 0xFFFFFFFF + 1 if via == "swap" else 0
    new = {key + b"\0" + pack(generation, at // size): value[at : at + size] for at in range(0, len(value), size)}
    new[key + b"\0\0"] = b"FDBCK1" + struct.pack(">QII", len(value), len(new), generation)
    return replace(key + b"\0", key + b"\1", new)

def get_value(key: bytes) -> str:
    if key[:1] in b"\xff" or len(key) > 9_998:
        return "invalid key"
    if not (fields := metadata(key)):
        return "corrupted metadata" if key + b"\0\0" in rows else "missing"
    length, count, generation = fields
    chunks = between(key + b"\0" + pack(generation), key + b"\0" + pack(generation + 1)) if count else []
    value = b"".join(rows[chunk] for chunk in chunks)
    return f"value {value.hex() or '-'}" if (len(value), len(chunks)) == (length, count) else "corrupted chunks"

print("lockstep-chunks 1", flush=True)
for line in sys.stdin:
    call, *words = line.split()
    fields = [bytes.fromhex(word.strip("-")) for word in words[2 * (call == "set") :]]
    match call:
        case "set": answer = set_value(words[0], int(words[1]), *fields)
        case "get" | "snapshot": answer = get_value(*fields)
        case "delete": answer = replace(fields[0] + b"\0", fields[0] + b"\1", {})
        case "put": rows[fields[0]], answer = fields[1], "ok"
        case "clear": answer = replace(*fields, {})
        case "rows": answer = "rows" + "".join(f" {key.hex()} {rows[key].hex() or '-'}" for key in between(*fields))
    print(answer, flush=True)

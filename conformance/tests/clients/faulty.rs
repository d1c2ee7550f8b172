//! Clients with one deliberate fault each, as edits to `ci/adapters/example-client.py`.

pub struct Fault {
    pub name: &'static str,
    /// Each replaces a text that stands once in the example.
    pub edits: &'static [(&'static str, &'static str)],
    /// A filter, all of whose cases must fail.
    pub fails: &'static str,
    /// What one of those failures must say.
    pub says: &'static str,
}

const ADDRESS: &str = "zlib.crc32(text) % len(self.addresses)";
const DIGEST: &str = "hashlib.md5(values[0]).hexdigest()";
const REQUEST: &str = "reply = client.request(call.encode(), key, **fields)";
const DISCARD: &str = "self.links.pop(address).close()";
const CLOSED: &str = r#"raise OSError("closed by the server")"#;
const UNSUPPORTED: &str = r#"return "unsupported""#;
const VALUE: &str = r#"return "value " + reply.hex()"#;
const GIVE_UP: &str = r#"return f"error {error}""#;
const NO_VALUE: &str = "if not is_value(reply):";

pub const FAULTS: &[Fault] = &[
    Fault {
        name: "upper-case-commands",
        edits: &[("string(command)", "string(command.upper())")],
        fails: "commands,generated",
        says: "wrong request for `get`",
    },
    Fault {
        name: "caches-reads",
        edits: &[(
            REQUEST,
            "seen = client.__dict__; reply = seen[key] = call == 'get' and seen.get(key) or client.request(call.encode(), key, **fields)",
        )],
        fails: "commands/get,commands/get-after-own-write",
        says: "`get` returned before any request reached a server",
    },
    Fault {
        name: "zero-is-false",
        edits: &[(r#"reply.startswith(b"b:"):"#, r#"reply.startswith((b"b:", b"i:0;")):"#)],
        fails: "commands/increment",
        says: "wrong result of `increment`",
    },
    Fault {
        name: "writes-a-key-of-its-own",
        edits: &[(REQUEST, "client.request(b'set', b'i:1;'); reply = b'N;'")],
        fails: "commands/get",
        says: "wrong request for `get`",
    },
    Fault {
        name: "prefixes-keys",
        edits: &[(r#""key": key"#, r#""key": string(b"app:" + text)"#)],
        fails: "keys",
        says: "wrong request for `set`",
    },
    Fault {
        name: "digests-the-new-value",
        edits: &[(DIGEST, "hashlib.md5(values[1]).hexdigest()")],
        fails: "digest",
        says: "wrong request for `cas`",
    },
    Fault {
        name: "drops-a-digests-zeros",
        edits: &[(DIGEST, "hashlib.md5(values[0]).hexdigest().lstrip('0')")],
        fails: "digest/leading-zeros",
        says: "wrong request for `cas`",
    },
    Fault {
        name: "spells-floats-its-own-way",
        edits: &[(DIGEST, "hashlib.md5(values[0].replace(b'.0E', b'e')).hexdigest()")],
        fails: "digest/floats",
        says: "wrong request for `cas`",
    },
    Fault {
        name: "wraps-what-it-reads",
        edits: &[
            (VALUE, "return 'value ' + (b'a:1:{i:0;%s}' % reply).hex()"),
            (UNSUPPORTED, "pass"),
        ],
        fails: "values,together",
        says: "wrong result of `get`",
    },
    Fault {
        name: "leaves-references-as-they-are",
        edits: &[(UNSUPPORTED, "pass")],
        fails: "values/references,values/same-object",
        says: "wrong request for `set`",
    },
    Fault {
        name: "has-a-small-buffer",
        edits: &[(NO_VALUE, "if len(reply) + len(body) > 60000 or not is_value(reply):")],
        fails: "large",
        says: "`get` failed, although its server did nothing wrong",
    },
    Fault {
        name: "wants-a-reply-in-one-read",
        edits: &[("data += piece", "data += piece if len(piece) == count else bytes(count)")],
        fails: "cut",
        says: "failed, although its server did nothing wrong",
    },
    Fault {
        name: "signed-crc",
        edits: &[(ADDRESS, "abs((zlib.crc32(text) ^ 2**31) - 2**31) % len(self.addresses)")],
        fails: "shards/every-command,shards/any-text",
        says: "went to the wrong server",
    },
    Fault {
        name: "hashes-the-serialized-key",
        edits: &[(ADDRESS, "zlib.crc32(key) % len(self.addresses)")],
        fails: "shards",
        says: "went to the wrong server",
    },
    Fault {
        name: "sorts-its-servers",
        edits: &[("int(words[1]), words[2:]", "int(words[1]), sorted(words[2:])")],
        fails: "shards",
        says: "went to the wrong server",
    },
    Fault {
        name: "connects-when-made",
        edits: &[("words[2:])", "words[2:]); list(map(client.link, words[2:]))")],
        fails: "first-use",
        says: "too many connections",
    },
    Fault {
        name: "connects-for-each-call",
        edits: &[("if address not in self.links:", "if True:")],
        fails: "reuse",
        says: "too many connections",
    },
    Fault {
        name: "never-reconnects",
        edits: &[(
            GIVE_UP,
            "client.request = lambda *_, **__: socket.socket().recv(1); return 'error'",
        )],
        fails: "reopen,close",
        says: "failed, although its server did nothing wrong",
    },
    Fault {
        name: "never-pings",
        edits: &[("client.tick()", "pass")],
        fails: "ping",
        says: "no ping in 4s",
    },
    Fault {
        name: "serializes-its-ping",
        edits: &[(r#"frame(b"ping")"#, r#"frame(string(b"ping"))"#)],
        fails: "ping",
        says: "a request that no call asked for",
    },
    Fault {
        name: "pings-without-end",
        edits: &[(
            r#"link.sendall(frame(b"ping"))"#,
            r#"link.sendall(frame(b"ping") * 5_000_000)"#,
        )],
        fails: "ping",
        says: "sends requests without end",
    },
    Fault {
        name: "takes-a-close-for-null",
        edits: &[(CLOSED, "return b'N;'"), (NO_VALUE, "if False:")],
        fails: "close/at-each-byte,generated/closes",
        says: "although no valid reply came",
    },
    Fault {
        name: "takes-any-failure-for-null",
        edits: &[(GIVE_UP, "reply = b'N;'")],
        fails: "timeout,garbage,close",
        says: "although no valid reply came",
    },
    Fault {
        name: "tries-again",
        edits: &[(GIVE_UP, REQUEST)],
        fails: "write-once",
        says: "one `increment` was sent twice",
    },
    Fault {
        name: "keeps-the-socket-after-a-timeout",
        edits: &[(DISCARD, "pass")],
        fails: "late-reply",
        says: "`get` returned another key's reply",
    },
    Fault {
        name: "keeps-the-socket-after-a-second-timeout",
        edits: &[(DISCARD, "self.lost = hasattr(self, 'lost') or self.links.pop(address).close()")],
        fails: "late-reply/twice",
        says: "`get` returned another key's reply",
    },
    Fault {
        name: "sends-again-on-a-second-connection",
        edits: &[(
            GIVE_UP,
            "if client.__dict__.setdefault('first', error) is error: return 'error'\n        reply = client.request(call.encode(), key, **fields)",
        )],
        fails: "timeout/second-connection,close/one-of-two-servers",
        says: "was sent twice",
    },
    Fault {
        name: "pings-one-server",
        edits: &[("in self.links.values():", "in list(self.links.values())[:1]:")],
        fails: "ping/each-server-after-a-reconnect",
        says: "no ping in 4s",
    },
    Fault {
        name: "hashes-only-a-tag",
        edits: &[(
            ADDRESS,
            "zlib.crc32(re.sub(rb'.*?{(.+?)}.*', rb'\\1', text)) % len(self.addresses)",
        )],
        fails: "shards/special-keys",
        says: "went to the wrong server",
    },
    Fault {
        name: "can-only-get",
        edits: &[("if any(re.search(", "if call != 'get' or any(re.search(")],
        fails: "digest,write-once,generated",
        says: "the adapter answered `unsupported`",
    },
    Fault {
        name: "takes-any-reply-for-true",
        edits: &[(r#"raise OSError(f"refused: {reply!r}")"#, r#"reply = b"b:1;""#)],
        fails: "refusal,garbage/wrong-type",
        says: "`add` took `bad request` for a result",
    },
];

//! The texts that end each `--help` of the `lockstep` command.

pub const TARGET_HELP: &str = "\
A TARGET is one of:
  HOST:PORT, unix:PATH    a running server
  builtin                 Lockstep's own server
  'cmd:COMMAND'           a shell command that listens on {addr}, {port} or {socket}
  localzet:AUTOLOADER     localzet Storage, from your vendor/autoload.php
  globaldata:AUTOLOADER   Workerman GlobalData, likewise
  image:IMAGE[,port=N]    a container that serves on port 8008, or N
  image:IMAGE,localzet=AUTOLOADER, image:IMAGE,globaldata=AUTOLOADER
                          your installation, mounted into an image of PHP
  image:IMAGE,fdb[=IMAGE][,processes=3]
                          an image of lockstep-server, on FoundationDB in containers";

pub const LOCKSTEP: &str = "\
Examples:
  lockstep check 127.0.0.1:8008
  lockstep check 'cmd:./server --listen {addr}' --junit report.xml
  lockstep check-client -- ./my-adapter

Exit status: 0 conforms, 1 does not, 2 could not be judged.";

pub const CHECK: &str = "\
Examples:
  lockstep check 127.0.0.1:8008 --filter cas
  lockstep check localzet:vendor/autoload.php --level core,php
  lockstep check 'cmd:./server {port}' --known-failures known.txt --update-known-failures
  lockstep check 'cmd:./server {port}' --known-failures known.txt";

pub const CHECK_CLIENT: &str = "\
An adapter is a program that makes calls on your client. `lockstep export kit` writes one for the
stock PHP clients, and an example to start from.

Examples:
  lockstep check-client -- php kit/adapters/php-client.php vendor/autoload.php
  lockstep check-client --level core -- python3 kit/adapters/example-client.py";

pub const CHUNKS: &str = "\
An adapter is a program that makes calls on your library. `lockstep export kit` writes one for
fdb-php, and an example to start from.

Examples:
  lockstep chunks --fdb fdb.cluster -- php kit/adapters/fdb-php.php vendor/autoload.php
  lockstep chunks --level core -- python3 kit/adapters/example.py";

pub const DIFF: &str = "\
Examples:
  lockstep diff localzet:vendor/autoload.php builtin
  lockstep diff 127.0.0.1:8008 127.0.0.1:8009 --filter increment";

pub const RECORD: &str = "\
Examples, with the application pointed at 127.0.0.1:8009:
  lockstep record 127.0.0.1:8008 -o app.vec
  lockstep record 127.0.0.1:8008 --shadow 127.0.0.1:9008 --disposable --html shadow.html";

pub const REPLAY: &str = "\
Examples:
  lockstep replay app.vec --model
  lockstep replay app.vec 'cmd:./server --listen {addr}'
  lockstep replay app.vec 127.0.0.1:9008 --disposable
  lockstep replay lockstep-failures/generated-calls-1.vec -- ./my-adapter";

pub const CALL: &str = r#"A value is JSON, or PHP's serialized text, or - for standard input. The reply is JSON, or
serialized text if JSON cannot hold it.

Examples:
  lockstep call 127.0.0.1:8008 set user:1 '{"name": "Ada", "roles": [1, 2]}'
  lockstep call 127.0.0.1:8008 get user:1
  lockstep call 127.0.0.1:8008 cas state '"open"' 's:6:"closed";'

Exit status: 0 done, 1 the key is missing or the command did not apply, 2 failed."#;

pub const BENCH: &str = "\
Examples:
  lockstep bench builtin localzet:vendor/autoload.php";

pub const COMPLETIONS: &str = "\
Examples:
  source <(lockstep completions bash)
  lockstep completions fish > ~/.config/fish/completions/lockstep.fish";

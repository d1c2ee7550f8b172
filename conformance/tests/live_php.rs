//! The guard against real PHP, which is the `php` on `PATH`. Each original needs its variable set to
//! an autoloader.

mod support;

use std::path::Path;
use std::process::Command;

use libtest_mimic::{Arguments, Failed, Trial};
use lockstep_model::stock;
use lockstep_php::Scalar;
use lockstep_suite::target::Link;
use lockstep_suite::target::guard::value_size;
use support::{PATIENCE, connect, launch, needing, on_originals};

/// Stands before the real autoloader. A stored `Gauge` reads back as the worker's figures.
const SETTINGS: &str = r#"<?php
ini_set('memory_limit', '128M');
error_reporting(E_ALL);
ini_set('log_errors', '1');
ini_set('error_log', __DIR__ . '/log');
class Gauge {
    public function __serialize(): array {
        $figures = [memory_get_usage(), memory_get_peak_usage()];
        $server = (array) array_column(debug_backtrace(), 'object', 'function')['onMessage'];
        return [' ' . implode(' ', $figures) . ' ' . count($server["\0*\0_dataArray"]) . ' '];
    }
}
"#;
const HANDLER: &str = "set_error_handler(function ($level, $message) {
    if (error_reporting() & $level) { throw new ErrorException($message); }
});";

fn php(code: &str, arguments: &[&Path]) -> Option<String> {
    let output = Command::new("php").args(["-r", code]).args(arguments).output().ok()?;
    String::from_utf8(output.stdout).ok()
}

struct Application(Link);

impl Application {
    fn call(&mut self, request: Vec<u8>) -> Vec<u8> {
        self.0.ask(&request, PATIENCE).into_reply().expect("the worker is there")
    }

    /// The bytes in use, the most that ever were, and the number of keys.
    fn gauge(&mut self) -> [usize; 3] {
        let gauge = String::from_utf8(self.call(stock::get(b"i:-1;"))).unwrap();
        [1, 2, 3].map(|place| gauge.split(' ').nth(place).unwrap().parse().unwrap())
    }
}

fn is_left_untouched(product: &str, autoloader: &str, handler: &str) -> Result<(), Failed> {
    let folder = tempfile::tempdir()?;
    let path = |name: &str| folder.path().join(name);
    std::fs::write(path("autoload.php"), format!("{SETTINGS}{handler}require {autoloader:?};"))?;
    let server = launch(&format!("{product}:{}", path("autoload.php").display()));
    // A crash would close this connection as well as lose the keys.
    let mut application = Application(connect(server.endpoint().address));
    application.call(stock::set(b"i:-1;", br#"O:5:"Gauge":0:{}"#));
    let value = |key: &[u8]| Scalar::string(&[key, &[b'x'; 60_000]].concat()).serialize();
    let mut keys = vec![br#"s:0:"";"#.to_vec(), br#"s:1:"k";"#.to_vec(), b"i:0;".to_vec()];
    keys.iter().for_each(|key| drop(application.call(stock::set(key, &value(key)))));
    while application.gauge()[0] < 115 << 20 {
        let key = Scalar::Int(keys.len() as i64).serialize();
        application.call(stock::set(&key, &value(&key)));
        keys.push(key);
    }

    let lockstep = |arguments: &[&str]| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_lockstep"));
        let output = command.args(arguments).current_dir(folder.path()).output().unwrap();
        let text = String::from_utf8_lossy_owned([output.stdout, output.stderr].concat());
        assert!(output.status.success(), "{arguments:?}: {text}");
    };
    let log = || {
        let text = std::fs::read_to_string(path("log")).unwrap_or_default();
        // On PHP 8.5, localzet's event loop logs this for every connection of any client.
        let is_its_own = |line: &str| {
            line.contains("Increment on non-numeric string") && line.contains("AbstractDriver.php")
        };
        Vec::from_iter(text.lines().filter(|line| !is_its_own(line)).map(str::to_owned))
    };
    let (address, [before, _, keys_before], logged) =
        (&*server.endpoint().address.to_string(), application.gauge(), log());
    lockstep(&["export", "kit"]);
    lockstep(&["check", address]);
    lockstep(&["diff", address, "builtin"]);
    lockstep(&["bench", address]);
    for file in ["framing", "increment", "ref"].map(|it| format!("kit/vectors/wire/{it}.vec")) {
        lockstep(&["replay", &file, address, "--vectors", "kit/vectors/wire/basic.vec"]);
        lockstep(&["rerecord", address, &file, "--label", "live"]);
    }

    let [_, peak, keys_after] = application.gauge();
    let growth = peak - before;
    println!("the heap grew by at most {growth} bytes");
    assert!(growth <= 4 << 20);
    assert!(keys.iter().all(|key| application.call(stock::get(key)) == value(key)));
    assert_eq!((keys_after, log()), (keys_before, logged));
    Ok(())
}

fn the_guard_counts_no_less_than_php_holds() -> Result<(), Failed> {
    let list = |count: usize, entry: &dyn Fn(usize) -> String| {
        format!("a:{count}:{{{}}}", (0..count).map(entry).collect::<String>())
    };
    let string = |length: usize| format!("s:{length}:\"{}\";", "x".repeat(length));
    let mut values = Vec::from([2, 8, 41, 1000, 3048, 3049, 500_000].map(string));
    for count in [1, 8, 9, 65, 1025, 4097] {
        values.extend([
            list(count, &|index| format!("i:{index};N;")),
            list(count, &|index| format!("s:5:\"k{index:04}\";{}", string(2))),
            list(count, &|index| format!("i:{index};a:1:{{i:0;a:1:{{i:0;N;}}}}")),
        ]);
    }
    let file = tempfile::NamedTempFile::new()?;
    for value in values {
        std::fs::write(&file, &value)?;
        let code =
            "$text = file_get_contents($argv[1]); unserialize($text); $before = memory_get_usage();
            $value = unserialize($text); echo memory_get_usage() - $before;";
        let held: usize = php(code, &[file.path()]).unwrap().parse()?;
        let counted = value_size(value.as_bytes()).unwrap().heap;
        assert!(0 < held && held <= counted, "{held} against {counted}: {value:.60}");
    }
    Ok(())
}

fn main() {
    let version = php("echo PHP_VERSION_ID;", &[]).and_then(|text| text.parse::<u32>().ok());
    let heap = Trial::test(
        "the_guard_counts_no_less_than_php_holds",
        the_guard_counts_no_less_than_php_holds,
    );
    let mut trials = vec![needing(version.is_none().then_some("needs php"), heap)];
    trials.extend(on_originals("plain::is_left_untouched", |name, path| {
        is_left_untouched(name, path, "")
    }));
    let [localzet, globaldata] = on_originals("strict::is_left_untouched", |name, path| {
        is_left_untouched(name, path, HANDLER)
    });
    let dies = Some("localzet Server 4 dies of its own deprecations on this PHP");
    trials.extend([
        if version >= Some(80400) { needing(dies, localzet) } else { localzet },
        globaldata,
    ]);
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}

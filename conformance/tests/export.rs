//! The exported vectors, as another language's tests use them.

mod support;

use std::process::Command;

use libtest_mimic::{Arguments, Failed, Trial};
use support::{Folder, expect, needing};

/// Python's stand-in for a port's parser asks PHP, which is the authority.
const PARSER: &str = r#"
import subprocess
LOOP = """while ($line = fgets(STDIN)) {
    $value = @unserialize($text = hex2bin(trim($line)));
    echo $value === false && $text !== 'b:0;' ? '?' : bin2hex(serialize($value)), PHP_EOL;
}"""
php = subprocess.Popen(["php", "-r", LOOP], stdin=-1, stdout=-1, text=True, bufsize=1)
def canonical(text):
    print(text.hex(), file=php.stdin)
    return bytes.fromhex(php.stdout.readline())
"#;

/// The example player starts a command for each case. This program is that command too.
fn pytest(selection: &str, fault: &str, status: i32, part: &str) -> Result<(), Failed> {
    let folder = Folder::new();
    folder.expect(&["export", "kit"], 0, "values.jsonl");
    folder.write("my_parser.py", PARSER);
    let server = format!("'{}' serve {fault} {{port}}", std::env::current_exe()?.display());
    let mut pytest = Command::new("pytest");
    pytest.args(["-q", "kit/adapters/test_vectors.py", "-k", selection]);
    expect(
        pytest
            .env("SERVER", server)
            .env("PYTHONPATH", ".")
            .current_dir(folder.0.path())
            .output()?,
        status,
        &[part],
    );
    Ok(())
}

fn lacks(program: &str, arguments: &[&str], need: &'static str) -> Option<&'static str> {
    (!Command::new(program).args(arguments).output().is_ok_and(|it| it.status.success()))
        .then_some(need)
}

fn main() {
    if let [_, serve, fault, port] = &Vec::from_iter(std::env::args())[..]
        && serve == "serve"
    {
        let fault = lockstep_zoo::find(fault).unwrap();
        let _server = lockstep_zoo::Zoo::start_on(&[fault], format!("127.0.0.1:{port}")).unwrap();
        loop {
            std::thread::park();
        }
    }
    let no_pytest = lacks("pytest", &["--version"], "needs pytest");
    let no_php =
        lacks("php", &["-r", "exit(PHP_VERSION_ID >= 80200 ? 0 : 1);"], "needs PHP 8.2 or later");
    let trials = vec![
        needing(
            no_pytest.or(no_php),
            Trial::test("php_agrees_with_the_parser_vectors", || {
                pytest("test_parser", "correct", 0, " passed")
            }),
        ),
        needing(
            no_pytest,
            Trial::test("the_player_passes_a_correct_server_and_fails_a_faulty_one", || {
                pytest("test_server", "correct", 0, " passed")?;
                pytest("test_server and basic", "increment-misses-false", 1, "1 failed")
            }),
        ),
    ];
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}

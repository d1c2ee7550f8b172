//! Each vector for servers on the built-in one, through the front that any project would use.

use lockstep_suite::{Options, Target, harness};

fn main() -> std::process::ExitCode {
    let skip = ["generated", "concurrent", "limits"].map(String::from).into();
    harness::run(Target::Server(lockstep::builtin_server()), Options { skip, ..Options::default() })
}

//! The chunk suite on Lockstep's layer in memory, through the front that any project would use.

use lockstep_suite::{Options, Target, harness};

fn main() -> std::process::ExitCode {
    let skip = vec!["interop".to_owned()];
    let options = Options { skip, seed: Some(1), disposable: true, ..Options::default() };
    harness::run(Target::library("the layer", lockstep::Layer::in_memory(1)), options)
}

//! `lockstep-zoo FAULT[,FAULT] HOST:PORT` serves with those faults. With no arguments it lists them.

use std::process::ExitCode;

use lockstep_zoo::{CORRECT, FAULTS, Zoo, find};

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let problem = match &arguments[..] {
        [] => {
            for fault in FAULTS.iter().copied().chain([&CORRECT]) {
                println!("{:36}{}", fault.name, fault.description);
            }
            return ExitCode::SUCCESS;
        }
        [name, address] => match name
            .split(',')
            .map(find)
            .collect::<Option<Vec<_>>>()
            .map(|all| Zoo::start_on(&all, address))
        {
            Some(Ok(zoo)) => {
                println!("{name} is listening on {}", zoo.address());
                loop {
                    std::thread::park();
                }
            }
            Some(Err(error)) => format!("cannot listen on {address:?}: {error}"),
            None => format!("no fault is named {name:?}; run with no arguments for the list"),
        },
        _ => "usage: lockstep-zoo [FAULT HOST:PORT]".to_owned(),
    };
    eprintln!("{problem}");
    ExitCode::from(2)
}

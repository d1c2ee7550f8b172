//! One test for each vector for servers on the reference model, and what holds for all cases.

use std::time::Duration;

use libtest_mimic::{Arguments, Failed, Trial};
use lockstep_suite::run::{Attempt, load_vectors};
use lockstep_suite::server::explain::explain;
use lockstep_suite::server::oracle::Oracle;
use lockstep_suite::server::play::play;
use lockstep_suite::server::{ServerSuite, vector};
use lockstep_suite::vector::{Vector, requirements};
use lockstep_suite::{Options, Target};

fn on_model(case: &Vector) -> Result<(), Failed> {
    let (script, oracle) = (vector::script(case)?, Oracle::default());
    let playback = play(&oracle, &script.steps, &[], Attempt::new(Duration::from_secs(60)).into());
    assert!(!playback.is_unfinished);
    let failure =
        playback.deviations.first().map(|it| explain(&playback, it, &script.namespace, false));
    failure.map_or(Ok(()), |failure| Err(failure.into()))
}

fn every_requirement_has_a_case() -> Result<(), Failed> {
    for (target, file) in [
        (Target::server("localhost:1")?, "wire.txt"),
        (Target::client(["unused"]), "client.txt"),
        (Target::chunks(["unused"]), "chunks.txt"),
    ] {
        let cases = target.cases(&Options::default())?;
        for requirement in requirements::all().iter().filter(|it| it.file.ends_with(file)) {
            assert!(cases.iter().any(|it| it.requirement == requirement), "{}", requirement.name);
        }
    }
    Ok(())
}

fn every_case_says_where_it_came_from() -> Result<(), Failed> {
    for case in load_vectors::<ServerSuite>(&[])? {
        let origin = case.origin.map(|line| line.rest).unwrap_or_default();
        let is_said = origin.starts_with("recorded from ") || origin.starts_with("written");
        assert!(is_said, "{}: {origin:?}", case.name);
    }
    Ok(())
}

fn main() {
    let mut trials = vec![
        Trial::test("every_requirement_has_a_case", every_requirement_has_a_case),
        Trial::test("every_case_says_where_it_came_from", every_case_says_where_it_came_from),
    ];
    let cases = load_vectors::<ServerSuite>(&[]).unwrap().into_iter();
    trials.extend(cases.map(|case| Trial::test(case.name.clone(), move || on_model(&case))));
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}

//! One test for each wire vector on the built-in server, and one for each on the reference model.

use std::time::{Duration, Instant};

use libtest_mimic::{Arguments, Failed, Trial};
use lockstep::namespace::Namespace;
use lockstep::requirements;
use lockstep::source::CaseText;
use lockstep::suite::Verdict;
use lockstep::target::{Target, TargetSpec};
use lockstep::wire::check::{CheckOptions, run_vector};
use lockstep::wire::explain::explain;
use lockstep::wire::oracle::Oracle;
use lockstep::wire::play::{Rules, play};
use lockstep::wire::session::{Session, SessionOptions};
use lockstep::wire::vector;

fn on_server(case: &CaseText) -> Result<(), Failed> {
    let mut target = Target::start(&TargetSpec::Builtin)?;
    let mut session = Session::open(&mut target, &SessionOptions::default())?;
    session.greet().map_err(|failure| failure.summary)?;
    match run_vector(&mut session, case, false)?.0 {
        Verdict::Passed => Ok(()),
        Verdict::Failed(failure) => Err(format!("{}\n{failure}", failure.summary).into()),
        other => Err(format!("{other:?}").into()),
    }
}

fn on_model(case: &CaseText) -> Result<(), Failed> {
    let namespace = Namespace::fresh();
    let steps = vector::script(case, &namespace)?;
    let rules = Rules {
        timeout: Duration::ZERO,
        deadline: Instant::now() + Duration::from_secs(600),
        play_on: false,
    };
    let oracle = Oracle::default();
    let outcome = play(&oracle, &steps, &[], rules);
    assert!(!outcome.is_unfinished);
    outcome
        .deviations
        .first()
        .map_or(Ok(()), |deviation| Err(explain(&outcome, deviation, &namespace).into()))
}

fn every_requirement_has_a_case() -> Result<(), Failed> {
    let catalogue = CheckOptions::default().catalogue(&vector::builtin());
    for requirement in
        requirements::all().iter().filter(|requirement| requirement.file.ends_with("wire.txt"))
    {
        assert!(
            catalogue.iter().any(|case| case.requirement == requirement),
            "no case cites {}",
            requirement.name
        );
    }
    Ok(())
}

fn every_case_says_where_it_came_from() -> Result<(), Failed> {
    for case in vector::builtin() {
        let origin = case.origin.map(|line| line.rest).unwrap_or_default();
        assert!(
            origin.starts_with("recorded from ") || origin.starts_with("written"),
            "{}: {origin:?}",
            case.name
        );
    }
    Ok(())
}

fn main() {
    let cases = vector::builtin();
    assert!(!cases.is_empty());
    let mut trials = vec![
        Trial::test("every_requirement_has_a_case", every_requirement_has_a_case),
        Trial::test("every_case_says_where_it_came_from", every_case_says_where_it_came_from),
    ];
    for case in cases {
        let copy = case.clone();
        trials.push(Trial::test(format!("server::{}", case.name), move || on_server(&copy)));
        trials.push(Trial::test(format!("model::{}", case.name), move || on_model(&case)));
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}

//! `lockstep check` and `lockstep diff`.

use std::time::Duration;

use anyhow::{Result, anyhow};

use super::bystander::{self, Bystander};
use super::generated::history::{History, Move, Setting};
use super::generated::profiles::PROFILES;
use super::generated::simplify;
use super::print::Printer;
use super::script::Script;
use super::supervisor::{self, Supervisor};
use super::{comparison, concurrent, limits, v2, vector};
use crate::options::Options;
use crate::run::{
    Attempt, Case, Failure, Kind, Outcome, Plan, Report, Run, Shrinker, Stop, Subject, Suite,
    Verdict, run_cases,
};
use crate::target::ServerSpec;
use crate::vector::Vector;

/// One server that is held against the model, or two that are held against each other.
pub struct ServerSuite {
    servers: Vec<Supervisor>,
    bystander: Option<Result<Bystander, Verdict>>,
}

/// Judges a server.
pub fn check(spec: &ServerSpec, options: &Options) -> Result<Report> {
    let (plan, name) = (Plan::new(options)?, spec.name.clone());
    let subject = Subject { suite: "check", command: vec!["check".to_owned(), name.clone()], name };
    let mut run = Run::start(subject, options, plan.catalogue())?;
    let mut server = Supervisor::open(spec, options)?;
    run.guards.extend(server.server.guard.clone());
    if let Err(unanswered) = server.greet() {
        let failure = Failure { rerun: run.rerun(&[]), ..*unanswered.failure };
        let case = Case::fixed("first-request", "frame.reply");
        run.record(&case, Outcome(failure.into(), 0), Duration::ZERO);
        run.stop("the target does not answer in this protocol");
    }
    complete(vec![server], &plan, run)
}

/// Compares two servers. A case fails where they differ in a way that its requirement does not allow.
pub fn diff(specs: [&ServerSpec; 2], options: &Options) -> Result<Report> {
    let (mut plan, [a, b]) = (Plan::new(options)?, specs.map(|spec| spec.name.clone()));
    // Only these have one right order.
    plan.0.retain(|(_, kind)| matches!(kind, Kind::Vector(_) | Kind::Generated(_)));
    let (name, command) = (format!("A = {a}, B = {b}"), vec!["diff".to_owned(), a, b]);
    let mut run = Run::start(Subject { suite: "diff", name, command }, options, plan.catalogue())?;
    let mut servers = Vec::new();
    for spec in specs {
        let server = servers.push_mut(Supervisor::open(spec, options)?);
        let greeting = server.greet().map_err(|unanswered| unanswered.failure.summary);
        greeting.map_err(|cause| anyhow!("{}: {cause}; `lockstep check` shows more", spec.name))?;
        run.guards.extend(server.server.guard.clone());
    }
    complete(servers, &plan, run)
}

fn complete(servers: Vec<Supervisor>, plan: &Plan<ServerSuite>, mut run: Run) -> Result<Report> {
    let mut suite = ServerSuite { servers, bystander: None };
    run_cases(&mut suite, plan, &mut run)?;
    for mut server in suite.servers {
        let Report { problems, notes, .. } = &mut run.report;
        if server.is_live() { problems } else { notes }.extend(server.close());
    }
    run.finish()
}

impl Suite for ServerSuite {
    const FORMAT: &str = vector::FORMAT;
    const FOLDER: &str = "wire";
    const TIMEOUT: Duration = supervisor::TIMEOUT;
    const SHORT_TIMEOUT: Duration = supervisor::SHORT_TIMEOUT;

    type Script = Script;
    type Move = Move;
    type Setting = Setting;

    fn programmed() -> Vec<(Case, Kind<Self>)> {
        let generated = PROFILES.iter().map(|it| (it.case(), Kind::Generated(it.generator())));
        let races = concurrent::WORKLOADS.iter().map(|workload| {
            let race =
                |it: &mut Self, attempt| concurrent::race(&mut it.servers[0], workload, attempt);
            let case = Case::random(format!("concurrent/{}", workload.name), "command.atomic");
            (case, Kind::Race(Box::new(race)))
        });
        let leave =
            |it: &mut Self, _| match it.bystander.take().expect("it arrived before the search") {
                Ok(bystander) => bystander.leave(&mut it.servers[0]),
                Err(verdict) => Outcome(verdict, 0),
            };
        let limits = limits::CASES.iter().map(|&(name, requirement, press)| {
            let play =
                move |it: &mut Self, attempt| limits::play(&mut it.servers[0], press, attempt);
            (Case::fixed(format!("limits/{name}"), requirement), Kind::Program(Box::new(play)))
        });
        let bystander = (bystander::case(), Kind::Program(Box::new(leave)));
        generated.chain(races).chain([bystander]).chain(limits).collect()
    }

    fn before_search(&mut self, run: &Run) {
        if let ([server], true) = (&mut self.servers[..], run.wants(&bystander::case())) {
            self.bystander = Some(Bystander::arrive(server));
        }
    }

    fn read(vector: &Vector) -> Result<Script> {
        vector::script(vector)
    }

    fn write(script: &Script) -> Vec<String> {
        let mut printer = Printer::new(&script.namespace);
        script.steps.iter().map(|step| printer.line(&step.action)).collect()
    }

    fn script(&self, history: &History) -> Script {
        v2::script_for(self.servers[0].endpoint().framing, history)
    }

    fn play(&mut self, script: &Script, attempt: Attempt) -> Outcome {
        let outcome = match &mut self.servers[..] {
            [a, b] => comparison::compare([a, b], script, attempt),
            servers => servers[0].check(script, attempt),
        };
        outcome.unwrap_or_else(|breach| Outcome(Verdict::Skipped(breach.left_out()), 0))
    }

    fn simplify(shrinker: &mut Shrinker<'_, Move, Setting>) -> Result<(), Stop> {
        simplify::simplify(shrinker)
    }

    fn widened(history: &History) -> Option<History> {
        simplify::widened(history)
    }

    fn is_live(&self) -> bool {
        self.servers.iter().any(Supervisor::is_live)
    }

    fn hopeless(&self) -> Option<String> {
        let (server, side) =
            self.servers.iter().zip(comparison::SIDES).find(|(it, _)| it.is_dead)?;
        let name = if self.servers.len() > 1 { side } else { "the target" };
        server.loss().is_none().then(|| format!("{name} stopped answering, and did not come back"))
    }
}

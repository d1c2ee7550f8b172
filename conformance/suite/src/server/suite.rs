//! `lockstep check` and `lockstep diff`.

use std::time::Duration;

use anyhow::{Result, anyhow};
use lockstep_model::frame::Framing;

use super::bystander::{self, Bystander};
use super::concurrent::{Running, STEADY, WORKLOADS, Workload};
use super::generated::history::{History, Move, Setting};
use super::generated::profiles::PROFILES;
use super::generated::simplify;
use super::print::Printer;
use super::script::Script;
use super::supervisor::{self, Supervisor};
use super::{comparison, concurrent, limits, mistakes, situations, v2, vector};
use crate::options::Options;
use crate::run::{
    Attempt, Avoided, Case, Failure, Kind, Outcome, Plan, Race, Report, Run, Shrinker, Stop,
    Subject, Suite, Verdict, Visit, run_cases,
};
use crate::target::ServerSpec;
use crate::vector::Vector;

/// One server that is held against the model, or two that are held against each other.
pub struct ServerSuite {
    servers: Vec<Supervisor>,
    /// These two run beside the generated cases.
    bystander: Option<Result<Bystander, Verdict>>,
    steady: Option<Running>,
}

/// Judges a server.
pub fn check(spec: &ServerSpec, options: &Options) -> Result<Report> {
    let (plan, name) = (Plan::new(options)?, spec.name.clone());
    let subject = Subject { suite: "check", command: vec!["check".to_owned(), name.clone()], name };
    let mut run = Run::start(subject, options, plan.catalogue())?;
    let mut server = Supervisor::open(spec, options)?;
    run.guards.extend(server.server.guard.clone());
    if let Err(unanswered) = server.greet_when_up()? {
        let failure = Failure { rerun: run.rerun(&[]), ..*unanswered.failure };
        let case = Case::fixed("first-request", "frame.reply");
        run.record(&case, Outcome(failure.into(), 0), Duration::ZERO);
        run.stop("the target does not answer in this protocol");
    } else {
        run.report.setup = server.probe_setup();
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
        let greeting = server.greet_when_up()?.map_err(|unanswered| unanswered.failure.summary);
        greeting.map_err(|cause| anyhow!("{}: {cause}; `lockstep check` shows more", spec.name))?;
        run.guards.extend(server.server.guard.clone());
    }
    complete(servers, &plan, run)
}

fn complete(servers: Vec<Supervisor>, plan: &Plan<ServerSuite>, mut run: Run) -> Result<Report> {
    let mut suite = ServerSuite { servers, bystander: None, steady: None };
    let played = run_cases(&mut suite, plan, &mut run);
    // A run that has stopped early has not come back for these.
    let attempt = Attempt::new(ServerSuite::timeout(&run.options));
    if let Some(steady) = suite.steady.take() {
        steady.abandon(&mut suite.servers[0], attempt);
    }
    if let Some(Ok(bystander)) = suite.bystander.take() {
        bystander.leave(&mut suite.servers[0], true);
    }
    played?;
    for mut server in suite.servers {
        let is_unexplained = run.report.cases.iter().all(|case| case.failure.is_none());
        if let Some(failure) = server.wrong_in_company.take().filter(|_| is_unexplained) {
            let failure =
                failure.detail("only", "while other scripts ran beside it, on other keys");
            let failure = Failure { rerun: run.rerun(&[]), ..failure };
            let case = Case::fixed("side-by-side", "command.atomic");
            run.record(&case, Outcome(failure.into(), 0), Duration::ZERO);
        }
        let Report { problems, notes, .. } = &mut run.report;
        if server.is_live() { problems } else { notes }.extend(server.close());
    }
    run.finish()
}

fn race_case(workload: &Workload) -> Case {
    Case::random(format!("concurrent/{}", workload.name), "command.atomic")
}

impl ServerSuite {
    fn race(&mut self, workload: &Workload, attempt: Attempt, avoided: &Avoided) -> Outcome {
        let server = &mut self.servers[0];
        match self
            .steady
            .take_if(|_| workload.name == STEADY.name)
            .map(|it| it.finish(server, attempt))
        {
            // It began before any situation was avoided.
            Some(Outcome(Verdict::Failed(_), _)) if !avoided.all.is_empty() => {}
            // The cases beside it may have taken all the room that a live server has.
            Some(Outcome(Verdict::Skipped(_), _)) => {}
            Some(outcome) => return outcome,
            None => {}
        }
        concurrent::race(server, workload, attempt, avoided)
    }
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
        let races = WORKLOADS.iter().chain([&STEADY]).map(|workload| {
            let situations = Box::new(|avoided: &Avoided| {
                concurrent::steered(workload, avoided)
                    .map(|it| concurrent::reachable(&it))
                    .unwrap_or_default()
            });
            let play = Box::new(|it: &mut Self, attempt, avoided: &Avoided| {
                it.race(workload, attempt, avoided)
            });
            (race_case(workload), Kind::Race(Race { situations, play }))
        });
        let leave =
            |it: &mut Self, _| match it.bystander.take().expect("it arrived before the search") {
                Ok(bystander) => bystander.leave(&mut it.servers[0], false),
                Err(verdict) => Outcome(verdict, 0),
            };
        let limits = limits::CASES.iter().map(|&(name, requirement, press, situations)| {
            let play = move |it: &mut Self, attempt| {
                limits::play(&mut it.servers[0], press, situations, attempt)
            };
            (Case::fixed(format!("limits/{name}"), requirement), Kind::Program(Box::new(play)))
        });
        let bystander = (bystander::case(), Kind::Program(Box::new(leave)));
        generated.chain(races).chain([bystander]).chain(limits).collect()
    }

    fn before_search(&mut self, run: &Run) {
        let [server] = &mut self.servers[..] else { return };
        let wants = |case: Case| run.wants(&case);
        self.bystander =
            wants(bystander::case()).then(|| Bystander::arrive(server, run.options.duration));
        let attempt = Attempt { seed: run.seed, ..Attempt::new(Self::timeout(&run.options)) };
        let start = || Running::start(server, STEADY, attempt, &Avoided::default());
        self.steady = wants(race_case(&STEADY)).then(start);
    }

    fn read(vector: &Vector) -> Result<Script> {
        vector::script(vector)
    }

    fn write(script: &Script) -> Vec<String> {
        let mut printer = Printer::new(&script.namespace);
        script.steps.iter().map(|step| printer.line(&step.action)).collect()
    }

    fn script(history: &History, framing: Framing) -> Script {
        v2::script_for(framing, history)
    }

    fn situations(script: &Script, visit: Visit<'_>) {
        situations::situations(&script.steps, visit);
    }

    fn evade(moves: &mut [Move], situation: &str) {
        moves.iter_mut().for_each(|step| step.evade(situation));
    }

    fn mistake(situation: &str) -> Option<&'static str> {
        mistakes::of_situation(situation)
    }

    fn framing(&self) -> Framing {
        let has_2x = self.servers.iter().any(|server| server.endpoint().framing == Framing::V2);
        if has_2x { Framing::V2 } else { Framing::V1 }
    }

    fn lanes(&self) -> usize {
        self.servers[0].lanes
    }

    fn pass_together(&mut self, scripts: &[Option<Script>], attempt: Attempt) -> Vec<Option<u64>> {
        self.servers[0].pass_together(scripts, attempt)
    }

    fn play(&mut self, script: &Script, attempt: Attempt) -> Outcome {
        let outcome = match &mut self.servers[..] {
            [a, b] => comparison::compare([a, b], script, attempt),
            servers => servers[0].check(script, attempt),
        };
        outcome.unwrap_or_else(|breach| Outcome(breach.into(), 0))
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

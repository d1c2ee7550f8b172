//! `lockstep check-client`.

use std::time::Duration;

use anyhow::Result;
use lockstep_model::frame::Framing;
use tokio::runtime::{Builder, LocalRuntime};

use super::generated::{self, History, Move};
use super::play::Play;
use super::protocol::GREETING;
use super::script::{Script, Setup};
use super::{situations, vector};
use crate::namespace::Namespace;
use crate::options::Options;
use crate::run::{
    Attempt, Case, Failure, Kind, Outcome, Plan, Report, Run, Shrinker, Stop, Subject, Suite,
    Verdict, Visit, run_cases,
};
use crate::server::mistakes::IN_CHARACTERS;
use crate::target::{AdapterProcess, with_log};
use crate::vector::Vector;

pub struct ClientSuite {
    words: Vec<String>,
    framing: Framing,
    /// `None` once it has broken, until the next script starts it again.
    adapter: Option<AdapterProcess>,
    runtime: LocalRuntime,
    /// A request that was right, but not written as the stock clients write it.
    unusual_request: Option<String>,
    speaks_other_framing: bool,
}

/// Judges the client behind the adapter that `words` start.
pub fn check(subject: Subject, words: &[String], options: &Options) -> Result<Report> {
    let plan = Plan::new(options)?;
    let mut run = Run::start(subject, options, plan.catalogue())?;
    let mut suite = ClientSuite {
        words: words.to_vec(),
        framing: options.framing.unwrap_or_default(),
        adapter: None,
        runtime: Builder::new_current_thread().enable_all().build_local(Default::default())?,
        unusual_request: None,
        speaks_other_framing: false,
    };
    // An adapter that does not even start says nothing about its client.
    let nothing =
        Script { namespace: Namespace::fresh(), setup: Setup::default(), steps: Vec::new() };
    if let (Outcome(Verdict::Failed(it), _), true) =
        suite.try_play(&nothing, ClientSuite::timeout(options))?
    {
        return Err(with_log(&it.summary, &it.log));
    }
    run_cases(&mut suite, &plan, &mut run)?;
    run.report.notes.extend(suite.unusual_request.map(|request| {
        format!(
            "Some requests are not byte for byte the stock clients', but mean the same: {request}"
        )
    }));
    run.finish()
}

impl ClientSuite {
    /// Also says whether the adapter broke.
    fn try_play(&mut self, script: &Script, timeout: Duration) -> Result<(Outcome, bool)> {
        self.runtime.block_on(async {
            let spawn = || AdapterProcess::spawn(&self.words, GREETING, &[]);
            // What an adapter printed for earlier scripts is dropped. A new one may have printed already.
            self.adapter.as_mut().map(AdapterProcess::log);
            let mut adapter = self.adapter.take().map_or_else(spawn, Ok)?;
            let mut play = Play::new(&mut adapter, script, self.framing, timeout)?;
            let judged = play.whole().await;
            self.unusual_request =
                self.unusual_request.take().or(play.rules.unusual_request.take());
            self.speaks_other_framing |= play.speaks_other_framing();
            let (mut outcome, is_broken) = (Outcome::of(judged, play.operations), play.is_broken);
            if let Verdict::Failed(failure) = &mut outcome.0 {
                let (exchange, line) = (play.exchange(), play.line);
                let crash =
                    (is_broken && !failure.is_hang).then(|| "the adapter is lost".to_owned());
                **failure =
                    Failure { exchange, line, crash, log: adapter.log(), ..*failure.clone() };
            }
            // One that was stopped half-way may still owe answers.
            self.adapter = matches!(outcome.0, Verdict::Passed).then_some(adapter);
            Ok((outcome, is_broken))
        })
    }
}

impl Suite for ClientSuite {
    const FORMAT: &str = "lockstep-client-vectors";
    const FOLDER: &str = "client";
    const TIMEOUT: Duration = Duration::from_secs(20);
    /// Twice the timeout that the clients themselves are usually given.
    const SHORT_TIMEOUT: Duration = Duration::from_secs(10);

    type Script = Script;
    type Move = Move;
    type Setting = Setup;

    fn programmed() -> Vec<(Case, Kind<Self>)> {
        let case = |(name, has_closes)| {
            let case = Case::random(format!("generated/{name}"), &format!("client-history.{name}"));
            (case, Kind::Generated(generated::generator(has_closes)))
        };
        [("calls", false), ("closes", true)].map(case).into()
    }

    fn read(vector: &Vector) -> Result<Script> {
        vector::script(vector)
    }

    fn write(script: &Script) -> Vec<String> {
        vector::lines(script)
    }

    fn script(history: &History, _: Framing) -> Script {
        generated::script(history)
    }

    fn situations(script: &Script, visit: Visit<'_>) {
        situations::situations(script, visit);
    }

    fn mistake(situation: &str) -> Option<&'static str> {
        situation.ends_with("multibyte-text").then_some(IN_CHARACTERS)
    }

    fn play(&mut self, script: &Script, attempt: Attempt) -> Outcome {
        let unplayed = |cause| Outcome(Verdict::Unknown(format!("not run: {cause:#}")), 0);
        self.try_play(script, attempt.timeout).map_or_else(unplayed, |(outcome, _)| outcome)
    }

    fn simplify(shrinker: &mut Shrinker<'_, Move, Setup>) -> Result<(), Stop> {
        shrinker.try_change(|history| history.setting = Setup::default())?;
        shrinker.simplify_each(Move::simpler)
    }

    fn is_live(&self) -> bool {
        false
    }

    fn hopeless(&self) -> Option<String> {
        self.speaks_other_framing.then(|| "the client speaks the other framing".to_owned())
    }
}

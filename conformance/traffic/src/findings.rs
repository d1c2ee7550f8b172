//! Where a target's replies differ from the recorded ones, in bounded memory.

use std::collections::{HashSet, VecDeque};
use std::time::Duration;

use lockstep_model::request::{Request, interpret};
use lockstep_model::storage::Storage;
use lockstep_suite::namespace::Namespace;
use lockstep_suite::run::{Case, Failure, Outcome, Run, Turn, Verdict};
use lockstep_suite::server::explain::{compare, subject, summary};
use lockstep_suite::server::print::Printer;
use lockstep_suite::server::script::{Action, Expectation};
use lockstep_suite::target::Event;
use lockstep_wire::{Command, Decoder, Foreign};

use crate::entry::{Entry, KeyId, REQUIREMENT};

/// The latest entries are kept, to show what led to a difference.
const HISTORY_BYTES: usize = 8 << 20;
const SHOWN_ENTRIES: usize = 6;
const MAX_DOUBTFUL_KEYS: usize = 1 << 20;

/// Each kind of request is a case.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Kind {
    Get,
    Set,
    Add,
    Increment,
    Cas,
    Delete,
    Given,
    Invalid,
    Foreign,
}

/// In the order of [`Kind`]: each case's name and requirement.
const CASES: [(&str, &str); 9] = [
    ("get", "get.value"),
    ("set", "set.stores"),
    ("add", "add.only-missing"),
    ("increment", "increment.adds"),
    ("cas", "cas.digest"),
    ("delete", "delete.removes"),
    ("given", "set.stores"),
    ("invalid", "refusal.bad-request"),
    ("foreign", REQUIREMENT),
];
/// The case that says whether all the traffic was compared.
const WHOLE: (&str, &str) = ("whole", REQUIREMENT);

fn info((name, requirement): (&str, &str)) -> Case {
    Case::fixed(format!("traffic/{name}"), requirement)
}

pub(super) fn catalogue() -> Vec<Case> {
    CASES.into_iter().chain([WHOLE]).map(info).collect()
}

#[derive(Debug, Default)]
struct Tally {
    compared: u64,
    differences: u64,
    first: Option<Failure>,
}

#[derive(Debug, Default)]
pub(super) struct Findings {
    /// The recording, if the entries come from one.
    file: Option<String>,
    decoder: Decoder,
    cases: [Tally; CASES.len()],
    /// The application's requests that have been dealt with, pings aside.
    pub requests: u64,
    /// Keys on which the target may have parted from the recording. One fault would otherwise
    /// count again in every later reply, and under other commands' names.
    doubtful: HashSet<KeyId>,
    consequences: u64,
    excused: u64,
    history: VecDeque<(Option<KeyId>, Entry<'static>)>,
    history_bytes: usize,
}

impl Findings {
    pub fn in_file(file: String) -> Self {
        Findings { file: Some(file), ..Findings::default() }
    }

    /// Takes what the target did for `entry`, if anything was due, and says whether that differs.
    pub fn judge(&mut self, entry: Entry<'static>, event: Option<Event>) -> bool {
        let (kind, key) = self.classify(&entry);
        let mut differs = false;
        if let Some((event, due)) = event.zip(entry.reply.as_deref()) {
            differs = !matches!(&event, Event::Reply(reply) if reply == due);
            self.requests += u64::from(!entry.is_given);
            let is_doubtful = key.is_some_and(|key| self.doubtful.contains(&key));
            let overwrites = matches!(kind, Kind::Set | Kind::Delete | Kind::Given);
            if differs && is_doubtful && !overwrites && matches!(event, Event::Reply(_)) {
                self.consequences += 1;
            } else {
                if differs && self.cases[kind as usize].first.is_none() {
                    self.cases[kind as usize].first = Some(self.explain(&entry, key, due, &event));
                }
                self.cases[kind as usize].compared += 1;
                self.cases[kind as usize].differences += u64::from(differs);
            }
            if differs {
                self.doubt(&entry);
            } else if let Some(key) =
                key.filter(|_| is_doubtful && (overwrites || kind == Kind::Get))
            {
                self.doubtful.remove(&key);
            }
        }
        self.remember(key, entry);
        differs
    }

    /// Notes that the key of `entry` may not hold what the recording says.
    pub fn doubt(&mut self, entry: &Entry<'_>) {
        let key = self.classify(entry).1;
        self.doubtful.extend(key.filter(|_| self.doubtful.len() < MAX_DOUBTFUL_KEYS));
    }

    /// Counts a request that 2.x refused, and that another server need not.
    pub fn excuse(&mut self) {
        self.requests += 1;
        self.excused += 1;
    }

    pub fn failed_cases(&self) -> impl Iterator<Item = Case> {
        CASES
            .into_iter()
            .zip(&self.cases)
            .filter(|(_, case)| case.first.is_some())
            .map(|(name, _)| info(name))
    }

    /// Records every case. `shortfall` is given if not all of the traffic was compared.
    pub fn report(self, run: &mut Run, shortfall: Option<Verdict>, log: &[String]) {
        for (case, Tally { compared, differences, first }) in CASES.map(info).iter().zip(self.cases)
        {
            let verdict = match first {
                Some(failure) => {
                    let failure =
                        failure.detail("in all", format!("{differences} of {compared} differ"));
                    Failure { log: log.to_vec(), ..failure }.into()
                }
                None if compared == 0 => {
                    Verdict::Skipped("left out, as no such request was compared".to_owned())
                }
                None => Verdict::Passed,
            };
            if case.is_selected(&run.options) {
                // A `given` is none of the application's operations.
                let operations = if case.name.ends_with("given") { 0 } else { compared };
                run.record(case, Outcome(verdict, operations), Duration::ZERO);
            }
        }
        let nothing = || Verdict::Unknown("not judged, as there was no request".to_owned());
        match shortfall.or_else(|| (self.requests == 0).then(nothing)) {
            None if !info(WHOLE).is_selected(&run.options) => {}
            verdict => run.record(
                &info(WHOLE),
                Outcome(verdict.unwrap_or(Verdict::Passed), 0),
                Duration::ZERO,
            ),
        }
        let Findings { consequences, excused, .. } = self;
        let notes = [
            (
                consequences,
                format!("later differences, on keys that had already gone wrong: {consequences}"),
            ),
            (
                excused,
                format!("{excused} requests that localzet Storage 2.x refused were not sent"),
            ),
        ];
        run.report.notes.extend(notes.into_iter().filter(|(count, _)| *count > 0).map(|it| it.1));
    }

    fn classify(&mut self, entry: &Entry<'_>) -> (Kind, Option<KeyId>) {
        let Ok(request) = self.decoder.decode(&entry.request) else {
            let is_foreign = !entry.is_refused() && Foreign::names_in(&entry.request).1;
            return (if is_foreign { Kind::Foreign } else { Kind::Invalid }, None);
        };
        let kind = match request.command {
            _ if entry.is_given => Kind::Given,
            Command::Get => Kind::Get,
            Command::Set(_) => Kind::Set,
            Command::Add(_) => Kind::Add,
            Command::Increment(_) => Kind::Increment,
            Command::Cas { .. } => Kind::Cas,
            Command::Delete => Kind::Delete,
        };
        (kind, Some(KeyId::of(&request.key)))
    }

    fn remember(&mut self, key: Option<KeyId>, entry: Entry<'static>) {
        while self.history_bytes > HISTORY_BYTES {
            self.history_bytes -= self.history.pop_front().map_or(0, |(_, entry)| entry.bytes());
        }
        self.history_bytes += entry.bytes();
        self.history.push_back((key, entry));
    }

    fn explain(&self, entry: &Entry<'_>, key: Option<KeyId>, due: &[u8], event: &Event) -> Failure {
        let namespace = &Namespace::fresh();
        let expectation = Expectation::Reply(due.to_vec());
        let mut failure =
            Failure::new(summary(&[&expectation], event, &subject(Some(&entry.request))));
        let mut printer = Printer::new(namespace);
        let (leading, is_whole) = self.leading_to(key);
        failure.exchange.extend(
            (!is_whole).then(|| Turn::remark("(earlier requests for this key are not shown)")),
        );
        if let (names, true) = Foreign::names_in(&entry.request)
            && !entry.is_refused()
        {
            failure.summary = format!(
                "the recorded server answers the foreign {}, which lockstep-server will not honour",
                names[0]
            );
        } else if let Some(modelled) = modelled(&leading, is_whole, entry) {
            let target = if self.file.is_some() { "the target" } else { "the shadow" };
            if modelled == due {
                failure = failure.detail(
                    "model",
                    format!("agrees with the recorded server, so {target} left it"),
                );
            } else if matches!(event, Event::Reply(reply) if *reply == modelled) {
                let did = if entry.is_refused() { "refused" } else { "gave a wrong reply to" };
                let request = subject(Some(&entry.request));
                failure.summary =
                    format!("the recorded server {did} {request}; {target} agrees with the model");
            }
        }
        for earlier in leading {
            let reply = earlier.reply.as_deref().map(Action::reply);
            let actions = [Action::Send(earlier.request.to_vec())].into_iter().chain(reply);
            failure.exchange.extend(actions.map(|action| printer.turn(&action)));
        }
        failure.exchange.push(printer.turn(&Action::Send(entry.request.to_vec())));
        failure.location = self.file.as_ref().map(|file| format!("{file}:{}", entry.line));
        let number = format!("request {} of the traffic", self.requests);
        compare(failure, &[&expectation], event, namespace).detail("number", number)
    }

    /// The entries on `key` since it was last overwritten, and a ping if one came last. Also says
    /// whether they reach back that far.
    fn leading_to(&self, key: Option<KeyId>) -> (Vec<&Entry<'static>>, bool) {
        let mut decoder = Decoder::default();
        let mut is_whole = key.is_none();
        let last_ping = self.history.back().filter(|(_, entry)| entry.reply.is_none());
        let mut entries: Vec<_> = last_ping.map(|(_, ping)| ping).into_iter().collect();
        let on_key = self.history.iter().rev().filter(|(other, _)| key.is_some() && *other == key);
        for (_, entry) in on_key.take(SHOWN_ENTRIES) {
            entries.push(entry);
            let command = decoder.decode(&entry.request).map(|request| request.command);
            is_whole =
                matches!(command, Ok(Command::Set(_) | Command::Delete)) && !entry.is_refused();
            if is_whole {
                break;
            }
        }
        entries.reverse();
        (entries, is_whole)
    }
}

/// The model's reply to `entry` after `leading`, unless that depends on what is not known.
fn modelled(leading: &[&Entry<'_>], is_whole: bool, entry: &Entry<'_>) -> Option<Vec<u8>> {
    let (mut model, request) = (Storage::default(), interpret(&entry.request));
    for earlier in leading.iter().filter(|earlier| !earlier.is_refused()) {
        model.serve(&interpret(&earlier.request));
    }
    use lockstep_model::commands::Command::{Delete, Set};
    let reads = matches!(&request, Request::Command { command, .. } if !matches!(command, Set { .. } | Delete));
    model.serve(&request).reply.filter(|_| is_whole || !reads || entry.is_refused())
}

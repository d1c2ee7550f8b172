//! Writers and readers on one key at once, under the linearizability checker.

use std::cell::{Cell, RefCell};

use fastrand::Rng;
use futures_util::future::join_all;
use lockstep_checker::{Budget, Effect, Model, Operation, Reply};
use lockstep_model::chunks::{self as model, MAX_CHUNK_SIZE};

use super::library::Caller;
use super::play::Play;
use super::print::Printer;
use super::protocol::{Answer, Call, Via};
use super::situations::OVER_LONGER;
use super::step::{Allowed, Step, all_rows};
use crate::interrupt;
use crate::namespace::Namespace;
use crate::run::{Avoided, Failure, Judged, Shown, Situations, Span, Turn, Verdict};
use crate::text::fill;

const READERS: usize = 2;
const DELETES: [&str; 3] = ["delete", "delete-on-value", "delete-on-missing"];
const SHOWN_WRITES: usize = 6;

/// Who writes what in one case.
#[derive(Clone, Copy, Debug)]
pub(super) struct Contest {
    pub writers: usize,
    /// What they choose from. `None` is a delete.
    pub calls: [Option<Via>; 4],
    /// Whether values take several transactions.
    pub is_large: bool,
    pub has_equal_lengths: bool,
}

impl Contest {
    /// Those that it can keep out of.
    pub fn situations(self) -> Situations {
        let deletes = self.calls.contains(&None).then_some(DELETES).into_iter().flatten();
        deletes.chain([OVER_LONGER]).map(|situation| (situation.to_owned(), 0)).collect()
    }

    pub fn avoiding(self, avoided: &Avoided) -> Self {
        let may_delete = !DELETES.iter().any(|situation| avoided.all.contains(*situation));
        let calls = self.calls.map(|call| if may_delete { call } else { call.or(self.calls[0]) });
        Contest { calls, has_equal_lengths: avoided.all.contains(OVER_LONGER), ..self }
    }
}

/// A value that names the write that made it in its first four bytes, and differs from the next 250 in every other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Value {
    number: u32,
    length: usize,
}

impl Value {
    fn bytes(self) -> Vec<u8> {
        let mut bytes = fill(self.length, self.number as usize);
        bytes[..4].copy_from_slice(&self.number.to_be_bytes());
        bytes
    }
}

#[derive(Clone, Copy, Debug)]
enum Input {
    Get,
    Set(Value, Via),
    Delete,
}

/// One chunked value, as its callers see it. Every call answers with the value that it leaves.
struct Register;

impl Model for Register {
    type Key = ();
    type State = Option<Value>;
    type Input = Input;
    type Output = Option<Value>;

    fn key(&self, _: &Input) {}

    fn initial(&self, (): &()) -> Option<Value> {
        None
    }

    fn step(&self, state: &Option<Value>, input: &Input) -> (Option<Value>, Option<Option<Value>>) {
        match self.effect(input, None) {
            Effect::Writes(new) => (new, Some(new)),
            _ => (*state, None),
        }
    }

    fn effect(&self, input: &Input, _: Option<&Option<Value>>) -> Effect<Option<Value>> {
        match input {
            Input::Get => Effect::Reads,
            Input::Set(value, _) => Effect::Writes(Some(*value)),
            Input::Delete => Effect::Writes(None),
        }
    }
}

type Event = Operation<Input, Option<Value>>;

fn describe_call(event: &Event) -> String {
    let value = |value: Option<Value>| {
        value.map_or("missing".to_owned(), |value| {
            format!("#{} ({} bytes)", value.number, value.length)
        })
    };
    match (event.input, &event.reply) {
        (Input::Get, Some(reply)) => format!("get: {}", value(reply.output)),
        (Input::Get, None) => "get".to_owned(),
        (Input::Set(new, via), _) => format!("set {via} {}", value(Some(new))),
        (Input::Delete, _) => "delete".to_owned(),
    }
}

fn describe(event: &Event) -> String {
    let call = describe_call(event);
    let returned = event.reply.as_ref().map_or(String::new(), |reply| reply.returned.to_string());
    format!(
        "client {}, time {}..{returned}: {call}",
        event.connection.unwrap_or_default(),
        event.called
    )
}

struct Arena<'a> {
    race: Contest,
    namespace: &'a Namespace,
    history: RefCell<Vec<Event>>,
    /// Clients are driven from one thread, so a counter orders all events.
    clock: Cell<u64>,
    writing: Cell<usize>,
    verdict: RefCell<Option<Verdict>>,
}

pub(super) async fn run(
    client: &mut Caller,
    namespace: &Namespace,
    race: Contest,
    seed: u64,
) -> Judged {
    let mut clients = Vec::from_fn(race.writers + READERS, |_| client.sibling());
    // Each has started and connected before the race does.
    for sibling in &mut clients {
        Play::new(sibling, namespace)
            .step(&Step::get(&namespace.key(b"k"), [Allowed::Last]))
            .await?;
    }
    let arena = Arena {
        race,
        namespace,
        history: RefCell::default(),
        clock: 0.into(),
        writing: race.writers.into(),
        verdict: None.into(),
    };
    let mut random = Rng::with_seed(seed);
    let compete = |(id, client)| arena.compete(id, client, random.fork());
    join_all(clients.iter_mut().enumerate().map(compete)).await;
    // The readers read for as long as the writers write, so their calls are not a fixed amount of work.
    client.calls += clients[..race.writers].iter().map(|writer| writer.calls).sum::<u64>();
    arena.verdict.take().map_or(Ok(()), Err)?;
    let last = arena.perform(clients.len(), client, Input::Get, &mut random).await?;
    arena.check()?;

    // The rows must mean to any other reader what they meant to this one.
    let mut play = Play::new(client, namespace);
    let stored = play.call(&Step::new(all_rows(namespace), [])).await?;
    let is_settled = arena.history.borrow().iter().all(|event| event.reply.is_some());
    let agrees = |rows| model::get(rows, &namespace.key(b"k")) == Ok(last.map(Value::bytes));
    let summary = "after the race, the stored rows are not those of the value that is read";
    matches!(&stored, Answer::Rows(rows) if !is_settled || agrees(rows))
        .ok_or_else(|| arena.failed(Failure::new(summary)))
}

impl Arena<'_> {
    async fn compete(&self, id: usize, client: &mut Caller, mut random: Rng) {
        let is_writer = id < self.race.writers;
        let writes = if self.race.is_large { 5 } else { 360 / self.race.writers };
        for done in 0.. {
            let is_over = if is_writer { done == writes } else { self.writing.get() == 0 };
            if is_over || self.verdict.borrow().is_some() {
                break;
            }
            let input = if is_writer { self.next_write(&mut random) } else { Input::Get };
            if let Err(verdict) = self.perform(id, client, input, &mut random).await {
                self.verdict.borrow_mut().get_or_insert(verdict);
            }
            // A library that never waits would otherwise keep the thread to itself.
            tokio::task::yield_now().await;
        }
        self.writing.set(self.writing.get() - usize::from(is_writer));
    }

    fn next_write(&self, random: &mut Rng) -> Input {
        // Equal lengths hide a mix from the reader's own checks, and unequal ones leave tails.
        let lengths: &[usize] = if self.race.is_large {
            &[8_400_000, 8_400_000, 12_000_000]
        } else {
            &[24, 24, 24, 8, 37]
        };
        let length =
            lengths[if self.race.has_equal_lengths { 0 } else { random.usize(..lengths.len()) }];
        let value = Value { number: self.history.borrow().len() as u32, length };
        self.race.calls[random.usize(..self.race.calls.len())]
            .map_or(Input::Delete, |via| Input::Set(value, via))
    }

    fn tick(&self) -> u64 {
        self.clock.replace(self.clock.get() + 1)
    }

    async fn perform(
        &self,
        id: usize,
        client: &mut Caller,
        input: Input,
        random: &mut Rng,
    ) -> Judged<Option<Value>> {
        (!interrupt::requested()).ok_or(Verdict::CutShort)?;
        let key = self.namespace.key(b"k");
        let chunk_size = if self.race.is_large { MAX_CHUNK_SIZE as i64 } else { 8 };
        let call = match input {
            Input::Get => Call::Get { key, snapshot: random.bool() },
            Input::Set(value, via) => Call::Set { key, value: value.bytes(), chunk_size, via },
            Input::Delete => Call::Delete { key },
        };
        let index = self.history.borrow().len();
        self.history.borrow_mut().push(Event {
            input,
            called: self.tick(),
            reply: None,
            connection: Some(id),
        });
        let answer = client.call(&call).await.map_err(|failure| self.failed(*failure))?;
        let output = match (input, &answer) {
            // Under contention a library may give up. What it did is then unknown.
            (_, Answer::Unknown(_) | Answer::Error(_)) => return Ok(None),
            (Input::Set(value, _), Answer::Ok) => Some(value),
            (Input::Delete, Answer::Ok) | (Input::Get, Answer::Missing) => None,
            (Input::Get, Answer::Value(bytes)) => Some(self.recognise(bytes)?),
            (_, answer) => {
                let failure = Failure::new(match answer {
                    Answer::Corrupted(_) => "the value reads as corrupted",
                    _ => "a call gets an answer that it cannot have",
                });
                let actual = Shown::cut(Printer(self.namespace).answer(answer), None);
                return Err(self.failed(failure.actual(actual)));
            }
        };
        self.history.borrow_mut()[index].reply = Some(Reply { output, returned: self.tick() });
        Ok(output)
    }

    fn recognise(&self, bytes: &[u8]) -> Judged<Value> {
        let number =
            bytes.first_chunk().map_or(usize::MAX, |number| u32::from_be_bytes(*number) as usize);
        let (input, actual) = (self.history.borrow().get(number).map(|it| it.input), || {
            Shown::bytes(bytes, self.namespace)
        });
        Err(self.failed(match input {
            Some(Input::Set(value, _)) if value.bytes() == bytes => return Ok(value),
            Some(Input::Set(value, _)) => Failure::new("a read returns a mix of values")
                .expected(format!("#{number}, as it starts"))
                .actual(actual())
                .parting("differs", [&value.bytes(), bytes], self.namespace),
            _ => Failure::new("a read returns a value that nobody wrote").actual(actual()),
        }))
    }

    /// Adds the latest writes to `failure`.
    fn failed(&self, failure: Failure) -> Verdict {
        let history = self.history.borrow();
        let writes = history.iter().rev().filter(|event| !matches!(event.input, Input::Get));
        let mut exchange =
            Vec::from_iter(writes.take(SHOWN_WRITES).map(describe).map(Turn::remark));
        exchange.reverse();
        Failure { exchange, ..failure }.into()
    }

    fn check(&self) -> Judged {
        let history = self.history.borrow();
        let answered = |is_read: bool| {
            history
                .iter()
                .any(|event| event.reply.is_some() && matches!(event.input, Input::Get) == is_read)
        };
        if !answered(true) || !answered(false) {
            return Err(self.failed(Failure::new("under contention, no write or no read succeeds")));
        }
        match lockstep_checker::check(&Register, &history, Budget::default()) {
            lockstep_checker::Verdict::Linearizable => Ok(()),
            lockstep_checker::Verdict::Unknown(_) => {
                Err(Verdict::Unknown("the history is too hard to check".to_owned()))
            }
            lockstep_checker::Verdict::Violation(violation) => {
                let conflict = violation.explain();
                let exchange = conflict
                    .operations
                    .iter()
                    .map(|&index| Turn::remark(describe(&history[index])))
                    .collect();
                let span = |&number: &usize| Span {
                    number,
                    connection: history[number].connection.unwrap_or_default(),
                    called: history[number].called,
                    returned: history[number].reply.as_ref().map(|reply| reply.returned),
                    text: describe_call(&history[number]),
                    is_stuck: number == conflict.stuck,
                };
                let timeline = conflict.operations.iter().map(span).collect();
                let failure = Failure::new("no order of these calls explains their answers");
                Err(Failure { exchange, timeline, ..failure }
                    .detail("no place for", describe(&history[conflict.stuck]))
                    .into())
            }
        }
    }
}

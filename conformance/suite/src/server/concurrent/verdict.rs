//! A recording against the reference model, and a violation in words.

use lockstep_checker::{self as checker, Budget, Conflict, Effect, Model, Operation, Reply};
use lockstep_model::commands::{self, Command, NULL};
use lockstep_php::Scalar;

use super::call::{Call, key_bytes};
use super::recorder::Recording;
use super::steering::is_known_reply;
use crate::run::{Avoided, Failure, Span, Turn, Verdict};
use crate::text::{abbreviate, describe};

const SHOWN_COMMANDS: usize = 20;
const SHOWN_POSSIBILITIES: usize = 3;
const VALUE_CHARACTERS: usize = 100;

type Recorded = Operation<Call, Vec<u8>>;

/// The model, with the known faults that it can allow for. Those depend on the reply, so it is given that too.
struct Commands<'r>(&'r Avoided);

impl<'r> Model for Commands<'r> {
    type Key = usize;
    type State = Vec<u8>;
    type Input = &'r Recorded;
    type Output = Vec<u8>;

    fn key(&self, recorded: &&Recorded) -> usize {
        recorded.input.key
    }

    fn initial(&self, _: &usize) -> Vec<u8> {
        NULL.to_vec()
    }

    fn step(&self, stored: &Vec<u8>, recorded: &&Recorded) -> (Vec<u8>, Option<Vec<u8>>) {
        let call = &recorded.input;
        if let Some(Reply { output, .. }) = &recorded.reply
            && is_known_reply(self.0, stored, &call.command, output)
        {
            let left = call.leaves(output).filter(|_| call.command != Command::Get);
            return (output.clone(), left.map(Vec::from));
        }
        let effect = commands::step(stored, &call.command).expect("every step is a number");
        (effect.reply, effect.write)
    }

    fn effect(&self, recorded: &&Recorded, reply: Option<&Vec<u8>>) -> Effect<Vec<u8>> {
        let call = &recorded.input;
        match (&call.command, reply) {
            (Command::Get, _) => Effect::Reads,
            (_, Some(reply)) => {
                call.leaves(reply).map_or(Effect::Reads, |left| Effect::Writes(left.to_vec()))
            }
            (Command::Increment { .. }, None) => Effect::Depends,
            (_, None) => Effect::Writes(call.value().unwrap_or(NULL).to_vec()),
        }
    }
}

impl Recording {
    /// Whether one order of the commands explains every reply. Incidents are not held against it.
    pub fn judge(&self) -> Verdict {
        self.judge_avoiding(&Avoided::default())
    }

    pub(super) fn judge_avoiding(&self, avoided: &Avoided) -> Verdict {
        let history = Vec::from_iter(self.history.iter().map(|input| {
            let Operation { called, connection, .. } = *input;
            Operation { input, called, connection, reply: input.reply.clone() }
        }));
        match checker::check(&Commands(avoided), &history, Budget::default()) {
            checker::Verdict::Violation(violation) => self.explain(&violation.explain()).into(),
            checker::Verdict::Unknown(_) => {
                Verdict::Unknown("the linearizability checker ran out of budget".to_owned())
            }
            _ if self.history.iter().all(|operation| operation.reply.is_none()) => {
                Verdict::Unknown("no request was answered".to_owned())
            }
            checker::Verdict::Linearizable => Verdict::Passed,
        }
    }

    fn explain(&self, conflict: &Conflict<Vec<u8>, Vec<u8>>) -> Failure {
        let possibilities =
            &conflict.possibilities[..conflict.possibilities.len().min(SHOWN_POSSIBILITIES)];
        let writers = possibilities.iter().filter_map(|possibility| possibility.written_by);
        let mut shown: Vec<usize> = conflict.operations.iter().copied().chain(writers).collect();
        shown.sort_by_key(|&index| (self.history[index].called, index));
        shown.dedup();
        let number = |index: usize| {
            format!("#{}", 1 + shown.iter().take_while(|&&other| other != index).count())
        };
        let stuck = &self.history[conflict.stuck];

        let mut failure = Failure::new(format!(
            "no order of the commands on one key explains the reply to `{}`",
            stuck.input.command.name()
        ));
        let commands = shown.iter().map(|index| self.history[*index].input.command.name());
        failure.situations = commands.map(|name| (format!("racing-{name}"), 0)).collect();
        let zero = self.history[shown[0]].called;
        // A conflict too long to read is shown around the command that is stuck.
        let stuck_at = shown.iter().take_while(|&&index| index != conflict.stuck).count();
        let end = shown.len().min(SHOWN_COMMANDS.max(stuck_at + SHOWN_COMMANDS / 4));
        let window = end.saturating_sub(SHOWN_COMMANDS)..end;
        failure.timeline = window
            .map(|at| self.span(at + 1, &self.history[shown[at]], zero, at == stuck_at))
            .collect();
        failure.exchange = failure.timeline.iter().map(line).map(Turn::remark).collect();
        if shown.len() > SHOWN_COMMANDS {
            failure
                .exchange
                .push(Turn::remark(format!("({} more take part)", shown.len() - SHOWN_COMMANDS)));
        }
        failure = failure.detail("key", self.text(&key_bytes(&self.namespace, stuck.input.key)));
        if !conflict.order.is_empty() {
            let skipped = conflict.order.len().saturating_sub(SHOWN_COMMANDS);
            let latest = conflict.order[skipped..].iter().map(|&index| number(index));
            let order: Vec<String> =
                (skipped > 0).then(|| "…".to_owned()).into_iter().chain(latest).collect();
            let (order, stuck) = (order.join(", "), number(conflict.stuck));
            failure = failure.detail(
                "order",
                format!("{stuck} is wrong after {order}, and every other order fails too"),
            );
        }
        for possibility in possibilities {
            let origin = possibility
                .written_by
                .map_or("the key began as".to_owned(), |writer| format!("{} left", number(writer)));
            let (expected, state) =
                (self.text(&possibility.expected), self.text(&possibility.state));
            let text = format!("{expected} from {}, as {origin} {state}", number(conflict.stuck));
            failure = failure.expected(text);
        }
        if let more @ 1.. = conflict.possibilities.len() - possibilities.len() {
            failure = failure.expected(format!("what {more} more overlapping writes would give"));
        }
        let reply = stuck.reply.as_ref().map(|reply| self.text(&reply.output)).unwrap_or_default();
        let fit = match conflict.fits_after {
            Some(writer) => format!(
                "which fits what {} wrote, but that cannot have been the last write",
                number(writer)
            ),
            None => "which fits nothing that was written".to_owned(),
        };
        failure.actual(format!("{reply}, {fit}"))
    }

    fn span(
        &self,
        number: usize,
        operation: &Operation<Call, Vec<u8>>,
        zero: u64,
        is_stuck: bool,
    ) -> Span {
        let Operation { input: call, called, reply, connection } = operation;
        let step = match call.command {
            Command::Increment { step } => step.map(|step| Scalar::from(step).serialize()),
            _ => None,
        };
        let arguments = [call.old.as_deref(), call.value(), step.as_deref()].into_iter().flatten();
        let request = arguments.fold(call.command.name().to_owned(), |line, argument| {
            line + " " + &self.text(argument)
        });
        let answer = reply.as_ref().map_or("no reply".to_owned(), |reply| self.text(&reply.output));
        Span {
            number,
            connection: connection.unwrap_or_default(),
            called: called - zero,
            returned: reply.as_ref().map(|reply| reply.returned - zero),
            text: format!("{request} -> {answer}"),
            is_stuck,
        }
    }

    fn text(&self, bytes: &[u8]) -> String {
        format!("`{}`", abbreviate(&describe(bytes, &self.namespace), VALUE_CHARACTERS))
    }
}

fn line(Span { number, connection, called, returned, text, .. }: &Span) -> String {
    let returned = returned.map(|time| (time / 1000).to_string()).unwrap_or_default();
    let span = format!("{}..{returned} µs", called / 1000);
    format!("#{number:<2} connection {connection:<2} {span:>16}  {text}")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::namespace::Namespace;

    fn at(
        connection: usize,
        micros: u64,
        command: Command,
        reply: Option<&str>,
    ) -> Operation<Call, Vec<u8>> {
        let reply =
            reply.map(|reply| Reply { output: reply.into(), returned: (micros + 10) * 1000 });
        let input = Call { key: 0, command, old: None };
        Operation { input, called: micros * 1000, reply, connection: Some(connection) }
    }

    fn judge(history: Vec<Operation<Call, Vec<u8>>>) -> Verdict {
        Recording { namespace: Namespace::fresh(), history, incidents: Vec::new() }.judge()
    }

    #[test]
    fn a_lost_update_is_told_in_words() {
        let increment = || Command::Increment { step: Some(1.into()) };
        let verdict = judge(vec![
            at(0, 0, Command::Set { value: "i:4;".into() }, Some("b:1;")),
            at(0, 20, Command::Get, Some("i:4;")),
            at(1, 40, increment(), Some("i:5;")),
            at(2, 45, increment(), Some("i:5;")),
        ]);
        let Verdict::Failed(failure) = verdict else { panic!("{verdict:?}") };
        insta::assert_snapshot!(format!("{}\n{failure}", failure.summary), @r"
        no order of the commands on one key explains the reply to `increment`

            #1  connection 0          0..10 µs  set `i:4;` -> `b:1;`
            #2  connection 1         40..50 µs  increment `i:1;` -> `i:5;`
            #3  connection 2         45..55 µs  increment `i:1;` -> `i:5;`

          key       `<prefix>k0`
          order     #3 is wrong after #1, #2, and every other order fails too
          expected  `i:6;` from #3, as #2 left `i:5;`
          actual    `i:5;`, which fits what #1 wrote, but that cannot have been the last write
        ");
    }

    #[test]
    fn a_request_without_a_reply_may_or_may_not_have_happened() {
        let lost = || at(0, 0, Command::Set { value: "i:1;".into() }, None);
        let passes = |reads: [&str; 2]| {
            let reads =
                [at(1, 20, Command::Get, Some(reads[0])), at(1, 40, Command::Get, Some(reads[1]))];
            matches!(judge([&[lost()], &reads[..]].concat()), Verdict::Passed)
        };
        assert_eq!([["N;", "N;"], ["N;", "i:1;"], ["i:1;", "N;"]].map(passes), [true, true, false]);
        assert!(matches!(judge(vec![lost()]), Verdict::Unknown(_)));
    }
}

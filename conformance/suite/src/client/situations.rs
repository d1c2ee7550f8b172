//! The situations that a client is put in, by name. Lists of known failures hold these names.

use lockstep_model::request::{Request, interpret};
use lockstep_model::storage::Storage;

use super::script::{Script, Step, Trick};
use crate::run::Visit;
use crate::server::situations::{of_key, of_value, on_value};

pub fn situations(script: &Script, visit: Visit<'_>) {
    let (mut storage, mut failures) = (Storage::default(), 0);
    for (line, step) in &script.steps {
        let note = &mut |situation: &str| visit(*line, situation);
        match step {
            Step::Elsewhere(call) => _ = storage.serve(&interpret(&call.stock_request())),
            Step::Calls { calls, .. } => {
                for call in calls {
                    let request = interpret(&call.stock_request());
                    let Request::Command { key, command } = &request else { continue };
                    note(call.name);
                    if script.setup.servers > 1 {
                        note("several-servers");
                    }
                    of_key(key, Some(&call.arguments[0]), note);
                    on_value(storage.value(key), command, note);
                    call.arguments[1..].iter().for_each(|value| of_value(value, note));
                    if call.name == "cas" {
                        of_value(&call.arguments[1], &mut |kind| {
                            note(&format!("digest-of-{kind}"))
                        });
                    }
                    of_value(&storage.serve(&request).reply.unwrap_or_default(), note);
                }
            }
            Step::Trick(trick) => {
                note(match trick {
                    Trick::Trickle | Trick::Cut(_) => "reply-in-pieces",
                    Trick::Close(_) | Trick::Reset | Trick::Deaf => "lost-connection",
                    Trick::Late(_) => "late-reply",
                    Trick::Refuse(_) => "refusal",
                    Trick::Reply(_) | Trick::Write(_) => "garbage",
                });
                failures += usize::from(trick.is_harmful());
                if trick.is_harmful() && failures > 1 {
                    note("second-failure");
                }
            }
            Step::HangUp | Step::Up => note("lost-connection"),
            Step::Pinged => note("ping"),
            Step::Release | Step::Connections(_) => {}
        }
    }
}

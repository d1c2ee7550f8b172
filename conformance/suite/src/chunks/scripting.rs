//! From a history to a script, in which every row and every read is held against the model.

use std::collections::BTreeMap;

use lockstep_model::chunks::{self as model, Corruption, Failure, Rows};

use super::moves::{Family, History};
use super::protocol::{Answer, Call, Via};
use super::step::{Allowed, Script, Step, Swapped, all_rows, fresh_namespace};

pub fn script(history: &History) -> Script {
    let namespace = fresh_namespace();
    let (mut state, mut steps) = (State::default(), Vec::new());
    for (next, line) in history.moves.iter().zip(1..) {
        let key = namespace.key(next.key);
        let mut own = if next.names_rows() { state.pin(&key) } else { Vec::new() };
        for call in next.calls(&key, &state.rows) {
            own.extend([
                state.apply(call, history.setting),
                Step::new(all_rows(&namespace), [state.due()]),
            ]);
        }
        own.extend(state.read(key, line % 2 == 1));
        steps.extend(own.into_iter().map(|step| Step { line, ..step }));
    }
    Script { namespace, steps }
}

#[derive(Default)]
struct State {
    /// What the database holds, by the model.
    rows: Rows,
    /// The keys whose rows a library may have otherwise than the model.
    swapped: BTreeMap<Vec<u8>, Swapped>,
}

fn allowed_by(outcome: Result<(), Failure>) -> Allowed {
    match outcome {
        Ok(()) => Allowed::Exactly(Answer::Ok),
        Err(Failure::InvalidArgument) => Allowed::Invalid,
        Err(Failure::TooLarge { value_size, max_size }) => {
            Allowed::Exactly(Answer::TooLarge { value_size, max_size })
        }
        Err(Failure::Corrupted(_)) => Allowed::Corrupted,
    }
}

impl State {
    /// Whether `range` holds exactly what a writer of the key's present value would have put there.
    fn is_as_written(&self, key: &[u8], range: std::ops::Range<Vec<u8>>) -> bool {
        let written = match (model::get(&self.rows, key), model::active_generation(&self.rows, key))
        {
            (Ok(Some(value)), Some(generation)) => {
                let chunk_size =
                    self.rows.get(&model::chunk_key(key, generation, 0)).map_or(1, Vec::len);
                model::rows_of(key, &value, chunk_size.max(1), generation)
            }
            (Ok(None), _) => Rows::new(),
            _ => return false,
        };
        self.rows.range(range.clone()).eq(written.range(range))
    }

    /// Steps after which every library has the model's rows for `key`.
    fn pin(&mut self, key: &[u8]) -> Vec<Step> {
        let Some(Swapped { key, .. }) = self.swapped.remove(key) else { return Vec::new() };
        let rows = self.rows.range(model::namespace(&key));
        let puts = rows.map(|(key, value)| Call::Put { key: key.clone(), value: value.clone() });
        [Call::Delete { key }].into_iter().chain(puts).map(Step::ok).collect()
    }

    fn apply(&mut self, mut call: Call, family: Family) -> Step {
        let outcome = match &mut call {
            Call::Set { key, value, chunk_size, via } => {
                let is_free = self.swapped.contains_key(key)
                    || !self.is_as_written(key, model::namespace(key))
                    || model::active_generation(&self.rows, key) == Some(u32::MAX);
                if is_free && *via == Via::Swap && family != Family::Leftovers {
                    *via = Via::Atomic;
                }
                model::set(&mut self.rows, key, value, *chunk_size, via.mode()).map(|()| {
                    self.swapped.remove(key);
                    let swapped = Swapped {
                        chunk_size: *chunk_size as usize,
                        key: key.clone(),
                        value: value.clone(),
                    };
                    self.swapped
                        .extend((is_free && *via == Via::Swap).then(|| (key.clone(), swapped)));
                })
            }
            Call::Delete { key } => {
                model::delete(&mut self.rows, key).map(|()| _ = self.swapped.remove(key))
            }
            Call::Put { key, value } => Ok(_ = self.rows.insert(key.clone(), value.clone())),
            Call::Clear { begin, .. } => Ok(_ = self.rows.remove(begin)),
            Call::SetBoth { .. } | Call::Get { .. } | Call::Rows { .. } => {
                unreachable!("no move makes it")
            }
        };
        Step::new(call, [allowed_by(outcome)])
    }

    fn due(&self) -> Allowed {
        let mut rows = self.rows.clone();
        rows.retain(|row, _| !self.swapped.keys().any(|key| model::namespace(key).contains(row)));
        Allowed::Rows(rows, self.swapped.values().cloned().collect())
    }

    fn read(&self, key: Vec<u8>, snapshot: bool) -> Option<Step> {
        let allowed = match model::get(&self.rows, &key) {
            Ok(None) => vec![Allowed::Exactly(Answer::Missing)],
            Ok(Some(value)) => {
                // Chunks of uneven sizes add up to a value, but no writer leaves them so.
                let generation = model::active_generation(&self.rows, &key)?;
                let is_odd = !self.is_as_written(&key, model::generation_range(&key, generation));
                [Allowed::Exactly(Answer::Value(value))]
                    .into_iter()
                    .chain(is_odd.then_some(Allowed::Corrupted))
                    .collect()
            }
            // fdb-php does not notice these. Vectors at the robust level ask for them.
            Err(Failure::Corrupted(Corruption::LengthWithoutChunks | Corruption::Numbering)) => {
                return None;
            }
            Err(failure) => vec![allowed_by(Err(failure))],
        };
        Some(Step::new(Call::Get { key, snapshot }, allowed))
    }
}

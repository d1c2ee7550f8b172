//! What a script makes of localzet Storage 2.x, which refuses some requests that 1.x takes.

use lockstep_model::frame::{Framing, PING, take_payloads};
use lockstep_model::v2::may_refuse;

use super::generated::history::{History, Move};
use super::generated::scripting::script;
use super::script::Script;
use crate::namespace::Namespace;

/// Why a case that 2.x refused counts as allowed.
pub const REFUSED_BY_2X: &str = "refused, as localzet Storage 2.x may";

/// A history's script. For 2.x, a move that it may refuse becomes a ping: a refusal ends the
/// script, and most histories would be over within a few moves.
pub(super) fn script_for(framing: Framing, history: &History) -> Script {
    let whole = script(history, Namespace::fresh());
    if framing == Framing::V1 {
        return whole;
    }
    let mut tamed = history.clone();
    for step in &whole.steps {
        if take_payloads(&mut &step.action.sent()[..]).any(|it| it != PING && may_refuse(it))
            && let Some(place) = tamed.moves.get_mut(step.line.wrapping_sub(1))
            && !matches!(place, Move::Offend { .. })
        {
            *place = Move::Ping(1);
        }
    }
    script(&tamed, whole.namespace)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::server::generated::profiles::PROFILES;
    use crate::server::script::Action;

    #[test]
    fn a_history_for_2x_keeps_only_what_it_accepts() {
        let profile = PROFILES.iter().find(|profile| profile.case().name == "generated/values");
        // Each history leaves out some kinds of value.
        let histories = [0, 1, 2, 3].map(|round| profile.unwrap().history(1, round, false));
        let [(_, refusable), (sent, left)] = [Framing::V1, Framing::V2].map(|framing| {
            let steps =
                Vec::from_iter(histories.iter().flat_map(|it| script_for(framing, it).steps));
            let requests = steps.iter().filter_map(|step| match &step.action {
                Action::Send(payload) if payload != PING => Some(may_refuse(payload)),
                _ => None,
            });
            (requests.clone().count(), requests.filter(|is_refusable| *is_refusable).count())
        });
        assert!(refusable > 0 && left == 0 && sent > 50, "{refusable}, then {left} of {sent}");
    }
}

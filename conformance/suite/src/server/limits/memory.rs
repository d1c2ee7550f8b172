//! More data than a small memory limit holds.

use lockstep_model::commands::TRUE;
use lockstep_model::stock::{get, set};

use super::pressure::{Pressure, is_refusal};
use crate::run::Judged;

const VALUES: usize = 16;
/// PHP takes 376 bytes for each of these arrays, so that all of them pass its usual limit of 128M.
const ARRAYS: usize = 25_000;

pub fn fill_up(pressure: &mut Pressure<'_>) -> Judged {
    pressure.tell(format!(
        "a client stores {VALUES} values of {ARRAYS} arrays, or until one is refused"
    ));
    let entries: String = (1..ARRAYS).map(|index| format!("i:{index};a:1:{{i:1;N;}}")).collect();
    let (mut link, mut stored) = (pressure.connect()?, Vec::new());
    for number in 0..VALUES {
        let key = pressure.key(number.to_string().as_bytes());
        let value = format!("a:{ARRAYS}:{{i:0;i:{number};{entries}}}").into_bytes();
        let event = link.ask(&set(&key, &value), pressure.timeout);
        if is_refusal(&event) && !stored.is_empty() {
            break;
        }
        let summary = match number {
            0 => "not even one value of 0.5 MB was stored",
            _ => "a `set` was neither carried out nor refused in time",
        };
        pressure.require(&event, TRUE, summary)?;
        stored.push((key, value));
    }
    pressure.others_are_served()?;
    pressure.tell("a new client reads each value that was stored");
    let mut link = pressure.connect()?;
    stored.iter().try_for_each(|(key, value)| {
        let event = link.ask(&get(key), pressure.timeout);
        pressure.require(&event, value, "a value that was stored is gone or changed")
    })
}

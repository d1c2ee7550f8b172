//! More data than a small memory limit holds.

use lockstep_model::commands::TRUE;

use super::scene::{Outcome, Scene, get, is_refusal, set};

const VALUES: usize = 16;
/// PHP takes 376 bytes for each of these arrays, so that all of them pass its usual limit of 128M.
const ARRAYS: usize = 25_000;

pub fn pressure(scene: &mut Scene<'_>) -> Outcome {
    scene.tell(format!(
        "a client stores {VALUES} values of {ARRAYS} arrays, or until one is refused"
    ));
    let entries: String = (1..ARRAYS).map(|index| format!("i:{index};a:1:{{i:1;N;}}")).collect();
    let (mut link, mut stored) = (scene.connect()?, Vec::new());
    for number in 0..VALUES {
        let key = scene.key(number.to_string().as_bytes());
        let value = format!("a:{ARRAYS}:{{i:0;i:{number};{entries}}}").into_bytes();
        let event = link.ask(&set(&key, &value), scene.timeout);
        if is_refusal(&event) {
            break;
        }
        scene.require(&event, TRUE, "a `set` was neither carried out nor refused in time")?;
        stored.push((key, value));
    }
    scene.others_are_served()?;
    scene.tell("a new client reads each value that was stored");
    let mut link = scene.connect()?;
    stored.iter().try_for_each(|(key, value)| {
        let event = link.ask(&get(key), scene.timeout);
        scene.require(&event, value, "a value that was stored is gone or changed")
    })
}

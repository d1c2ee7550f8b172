//! Ctrl-C ends a run between cases, so that its keys are removed and its targets are stopped. A
//! second one ends it at once.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGTSTP, SIGTTOU, SIGXFSZ};
use signal_hook::iterator::Signals;

use crate::console::warn;
use crate::namespace::Namespace;

/// `timeout` and `sudo` deliver one signal twice, to the process and to its group.
const SAME_SIGNAL_WITHIN: Duration = Duration::from_millis(40);
/// The terminal may be stopped, and never take the last words.
const LAST_WORDS_TIME: Duration = Duration::from_millis(50);

static REQUESTED: AtomicBool = AtomicBool::new(false);

/// Catches the signals that would otherwise end the process on the spot. One that is ignored, as
/// under `nohup`, stays so.
pub fn install() -> io::Result<()> {
    let wanted = [SIGINT, SIGTERM, SIGHUP].into_iter().filter(|it| !is_ignored(*it));
    let mut signals = Signals::new(wanted)?;
    thread::spawn(move || {
        let mut first = None;
        for signal in &mut signals {
            REQUESTED.store(true, Ordering::Relaxed);
            let since_first = first.get_or_insert_with(Instant::now).elapsed();
            // A terminal that closes sends several, and nobody is there to wait.
            if signal != SIGHUP && since_first > SAME_SIGNAL_WITHIN {
                exit_at_once();
            }
        }
    });
    Ok(())
}

#[expect(unsafe_code)]
fn is_ignored(signal: i32) -> bool {
    // SAFETY: all zeros is a valid `sigaction`, and with no new action the call only fills it in.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action);
        action.sa_sigaction == libc::SIG_IGN
    }
}

/// Children and containers have watchdogs, which stop them.
fn exit_at_once() -> ! {
    let prefix = Namespace::run_prefix();
    thread::spawn(move || {
        warn(&format!(
            "stopped at once, which may leave keys on a running server (under {prefix}) or cluster"
        ));
    });
    thread::sleep(LAST_WORDS_TIME);
    signal_hook::low_level::exit(2)
}

/// Whether the user has asked to stop.
pub fn requested() -> bool {
    REQUESTED.load(Ordering::Relaxed)
}

/// Sleeps, unless the user asks to stop.
pub fn sleep(time: Duration) {
    let end = Instant::now() + time;
    while let Some(left) = end.checked_duration_since(Instant::now()).filter(|_| !requested()) {
        thread::sleep(left.min(Duration::from_millis(20)));
    }
}

/// For a process that an application's traffic passes through: Ctrl-Z and output from the background
/// no longer suspend it, and a limit on the size of files only fails the write.
#[expect(unsafe_code)]
pub fn never_suspend() {
    for signal in [SIGTSTP, SIGTTOU, SIGXFSZ] {
        // SAFETY: ignoring a signal installs no code.
        unsafe { libc::signal(signal, libc::SIG_IGN) };
    }
}

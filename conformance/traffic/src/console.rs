//! What `record` says while it runs. A terminal can stop taking output at any time, by Ctrl-S or with
//! an SSH session that hangs, so only one thread writes to it, and no other waits for that one.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::thread::Scope;
use std::time::Duration;

use lockstep_php::Address;

use lockstep_suite::console::{show_progress, warn};

const REDRAW_EVERY: Duration = Duration::from_millis(100);

enum Notice {
    Listening(Address),
    Trouble(String),
}

/// The other threads' end. The writing thread ends when the last clone is dropped.
#[derive(Clone)]
pub(super) struct Console {
    notices: Sender<Notice>,
    requests: Arc<AtomicU64>,
}

impl Console {
    /// `ready` is called on the writing thread.
    pub fn start<'s>(scope: &'s Scope<'s, '_>, ready: impl Fn(&Address) + Send + 's) -> Self {
        let ((notices, inbox), requests) = (channel(), Arc::<AtomicU64>::default());
        let count = requests.clone();
        scope.spawn(move || {
            let mut is_listening = false;
            loop {
                match inbox.recv_timeout(REDRAW_EVERY) {
                    Ok(Notice::Listening(address)) => {
                        is_listening = true;
                        ready(&address);
                    }
                    Ok(Notice::Trouble(trouble)) => warn(&trouble),
                    Err(RecvTimeoutError::Timeout) if is_listening => {
                        show_progress(&format!(
                            "{} requests; Ctrl-C stops",
                            count.load(Ordering::Relaxed)
                        ));
                    }
                    Err(RecvTimeoutError::Timeout) => {}
                    Err(RecvTimeoutError::Disconnected) => return show_progress(""),
                }
            }
        });
        Console { notices, requests }
    }

    pub fn listening(&self, address: &Address) {
        // This fails only if the writing thread has panicked, which its scope reports.
        let _ = self.notices.send(Notice::Listening(address.clone()));
    }

    pub fn warn(&self, trouble: &str) {
        let _ = self.notices.send(Notice::Trouble(trouble.to_owned()));
    }

    /// So many requests have passed.
    pub fn count(&self, requests: u64) {
        self.requests.store(requests, Ordering::Relaxed);
    }
}

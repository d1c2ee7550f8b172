//! What the process has inherited of its signals.

use std::ffi::c_int;

/// Whether this process ignores `signal`. Whoever started it so, as `nohup` and a script's `&` do,
/// does not want that signal to stop it, and a handler would undo that.
#[expect(unsafe_code)]
pub fn is_signal_ignored(signal: c_int) -> bool {
    // SAFETY: all zeros is a valid `sigaction`, and with no new action the call only fills it in.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}

//! Finding all the processes that a command has started, also those that have become daemons.
//!
//! A daemon leaves its process group and its parent, closes its files, and may overwrite its
//! environment with its title. It does keep its resource limits, and Linux enforces none on file
//! locks. So that limit is set to a random number, which marks the family.

use std::process::Command;

use rustix::process::Pid;

#[derive(Debug, Clone, Copy)]
pub(super) struct Family(u64);

impl Family {
    /// Marks what `command` will start.
    #[cfg(target_os = "linux")]
    #[expect(unsafe_code)]
    pub fn mark(command: &mut Command) -> Self {
        use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
        use std::os::unix::process::CommandExt;

        let mark = fastrand::u64(1 << 30..1 << 31);
        let limit = Rlimit { current: Some(mark), ..getrlimit(Resource::Locks) };
        // SAFETY: the closure makes one system call, and neither allocates nor takes a lock.
        unsafe { command.pre_exec(move || Ok(_ = setrlimit(Resource::Locks, limit))) };
        Family(mark)
    }

    /// Other systems have neither that limit nor `/proc`, so the family has no members there.
    #[cfg(not(target_os = "linux"))]
    pub fn mark(_: &mut Command) -> Self {
        Family(u64::MAX)
    }

    /// Its members that have not ended.
    pub fn members(self) -> Vec<Pid> {
        let member = |entry: std::fs::DirEntry| {
            let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
            let limits = std::fs::read_to_string(entry.path().join("limits")).ok()?;
            // A zombie still has its limits, but no program.
            (limits.contains(&format!(" {} ", self.0))
                && entry.path().join("exe").read_link().is_ok())
            .then_some(pid)
        };
        std::fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(member).collect()
    }

    /// Shell text that expands to the same process IDs.
    pub fn in_shell(self) -> String {
        format!("$(grep -l ' {} ' /proc/[0-9]*/limits | cut -d/ -f3)", self.0)
    }
}

//! What the kernel and the container allow this process.

use std::sync::Mutex;

use anyhow::{Context, Result};
use lockstep_server::{MemoryStore, Settings};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use sysinfo::{Pid, Process, ProcessRefreshKind, ProcessesToUpdate, System};

/// The most that macOS grants. Its hard limit reads as none.
const MACOS_OPEN_FILES: u64 = 10_240;
/// For the listener, the log, metrics, probes, a takeover and FoundationDB's client.
const SPARE_FILES: u64 = 64;

/// Raises the limit on open files as far as it goes, and says how many connections that allows.
pub fn possible_connections() -> usize {
    let maximum = getrlimit(Resource::Nofile).maximum;
    // If the kernel refuses, the present limit holds.
    let _ = setrlimit(
        Resource::Nofile,
        Rlimit { current: maximum.or(Some(MACOS_OPEN_FILES)), maximum },
    );
    let files = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    (files - SPARE_FILES.min(files / 2)).try_into().unwrap_or(usize::MAX)
}

/// A store that stops growing at `limit`, and in any case before the process would be killed.
pub fn memory_store(limit: Option<usize>, settings: &Settings) -> Result<MemoryStore> {
    let mut system = System::new().context("cannot find out how much memory there is")?;
    system.refresh_memory();
    let container = this_process(&mut system)
        .context("cannot find out how much memory there is")?
        .cgroup_limits();
    // The allocator reserves more address space than it uses.
    let mapped = [Resource::As, Resource::Data].map(|kind| Some(getrlimit(kind).current? / 2));
    let others = mapped.into_iter().chain([container.map(|limits| limits.total_memory)]);
    let available = others.flatten().fold(system.total_memory(), u64::min);
    let (default_limit, most_resident) = shares(available, settings.max_in_flight as u64);

    let limit = limit.unwrap_or(default_limit.try_into()?);
    // The allocator keeps freed pages for a while, and they may not suit the next values' sizes.
    let tidy_above = most_resident.min((limit as u64).saturating_add(limit as u64 / 4));

    let system = Mutex::new(system);
    let is_short = move || {
        let mut system = system.lock().expect("reading /proc does not panic");
        let mut is_over = |bytes| this_process(&mut system).is_some_and(|it| it.memory() > bytes);
        is_over(tidy_above) && {
            mimalloc::collect(true);
            is_over(most_resident)
        }
    };
    Ok(MemoryStore::with_limit(limit, is_short))
}

/// The default limit of the store, and the resident size at which it stops growing regardless.
fn shares(available: u64, in_flight: u64) -> (u64, u64) {
    let for_values = available - in_flight.min(available / 2);
    (for_values / 3 * 2, for_values / 10 * 9)
}

fn this_process(system: &mut System) -> Option<&Process> {
    let id = Pid::from_u32(std::process::id());
    let wanted = ProcessRefreshKind::nothing().without_tasks().with_memory();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[id]), false, wanted);
    system.process(id)
}

//! The command line, and the environment.

use std::net::SocketAddr;
use std::num::NonZero;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::{Parser, ValueEnum};
use lockstep_server::{Settings, parse_socket_mode};
use lockstep_wire::{Address, Framing};

const EXAMPLES: &str = "\
A SIZE is a number of bytes, or one such as 512M, 1.5g or 64MiB. K, M and G are powers of 1024, as in
php.ini, and kB, MB and GB are powers of 1000. A TIME is a number of seconds, or one such as 500ms.

Examples:
  lockstep-server
  lockstep-server --listen unix:/run/lockstep/socket --socket-mode 660 --max-memory 2G
  lockstep-server --listen 127.0.0.1:2208 --take-over 127.0.0.1:2207 --snapshot store.snapshot
  LOCKSTEP_LISTEN=10.0.0.5:2207 lockstep-server --metrics 127.0.0.1:9108 --log-format json";

/// A drop-in server for localzet Storage and Workerman GlobalData.
#[derive(Debug, Parser)]
#[command(version, after_help = EXAMPLES)]
pub struct Options {
    /// HOST:PORT or unix:PATH. The protocol has no authentication: whoever can connect has all the data
    #[arg(long, env = "LOCKSTEP_LISTEN", value_name = "ADDR", default_value = "127.0.0.1:8008")]
    pub listen: Address,
    /// Who may connect to a unix socket, in octal: 660 lets the group in too
    #[arg(long, env = "LOCKSTEP_SOCKET_MODE", value_name = "MODE", default_value = "600")]
    #[arg(value_parser = parse_socket_mode)]
    pub socket_mode: u32,
    /// 2.x if the clients' length field leaves the header out, as on localzet Server 7
    #[arg(long, env = "LOCKSTEP_FRAMING", value_name = "1.x|2.x", default_value_t)]
    pub framing: Framing,
    /// How many threads serve clients [default: half the cores, at most 8]
    #[arg(long, env = "LOCKSTEP_THREADS", value_name = "N")]
    threads: Option<NonZero<u8>>,
    /// Start no server: print this shell's completion script
    #[arg(long, value_name = "SHELL")]
    pub completions: Option<clap_complete::Shell>,

    /// Load this file at the start, and save to it at an interval and on SIGTERM [default: start empty]
    #[arg(long, env = "LOCKSTEP_SNAPSHOT", value_name = "FILE", help_heading = "Snapshots")]
    #[arg(conflicts_with = "fdb")]
    pub snapshot: Option<PathBuf>,
    /// The time from one save to the next
    #[arg(
        long,
        env = "LOCKSTEP_SNAPSHOT_INTERVAL",
        value_name = "TIME",
        help_heading = "Snapshots"
    )]
    #[arg(default_value = "60s", value_parser = time, requires = "snapshot")]
    pub snapshot_interval: Duration,
    /// Start no server: print the size and the key of each value in the snapshot
    #[arg(long, requires = "snapshot", help_heading = "Snapshots")]
    pub list: bool,

    /// Forward every command to this server. SIGUSR2 cuts over, and a second one lets that server be stopped
    #[arg(long, env = "LOCKSTEP_TAKE_OVER", value_name = "ADDR", help_heading = "Taking over")]
    pub take_over: Option<Address>,
    /// After the cut, fetch the keys in this recording, or in this file with one on each line
    #[arg(long, env = "LOCKSTEP_FETCH_AHEAD", value_name = "FILE", help_heading = "Taking over")]
    #[arg(requires = "take_over")]
    pub fetch_ahead: Option<PathBuf>,

    /// Refuse writes that would grow the store beyond this [default: about 2/3 of the machine's or container's memory]
    #[arg(long, env = "LOCKSTEP_MAX_MEMORY", value_name = "SIZE", help_heading = "Limits")]
    #[arg(value_parser = size, conflicts_with = "fdb")]
    pub max_memory: Option<usize>,
    /// The longest request [default: 10M, or 64M with --framing 2.x]
    #[arg(long, env = "LOCKSTEP_MAX_FRAME", value_name = "SIZE", help_heading = "Limits")]
    #[arg(value_parser = size)]
    max_frame: Option<usize>,
    /// Close connections beyond this many [default: 20000]
    #[arg(long, env = "LOCKSTEP_MAX_CONNECTIONS", value_name = "N", help_heading = "Limits")]
    max_connections: Option<NonZero<usize>>,
    /// Beyond this much in unfinished requests and unread replies, take long requests one at a time [default: 64M]
    #[arg(long, env = "LOCKSTEP_MAX_IN_FLIGHT", value_name = "SIZE", help_heading = "Limits")]
    #[arg(value_parser = size)]
    max_in_flight: Option<usize>,
    /// Close a connection whose request stops half-way for this long [default: 30s]
    #[arg(long, env = "LOCKSTEP_STALL_TIMEOUT", value_name = "TIME", help_heading = "Limits")]
    #[arg(value_parser = time)]
    stall_timeout: Option<Duration>,
    /// How long SIGTERM waits for requests that have begun to arrive [default: 10s]
    #[arg(long, env = "LOCKSTEP_SHUTDOWN_TIMEOUT", value_name = "TIME", help_heading = "Limits")]
    #[arg(value_parser = time)]
    shutdown_timeout: Option<Duration>,

    /// Serve /metrics for Prometheus, /health and /ready, over HTTP on IP:PORT
    #[arg(long, env = "LOCKSTEP_METRICS", value_name = "ADDR", help_heading = "Monitoring")]
    pub metrics: Option<SocketAddr>,
    /// Start no server: exit with 0 if the one at --listen is alive
    #[arg(long, help_heading = "Monitoring")]
    pub health_check: bool,
    /// Start no server: exit with 0 if the one at --listen can carry out every command, or say why not
    #[arg(long, help_heading = "Monitoring", conflicts_with = "health_check")]
    pub ready_check: bool,
    /// How to write the log, which goes to standard error
    #[arg(long, env = "LOCKSTEP_LOG_FORMAT", value_name = "FORMAT", help_heading = "Monitoring")]
    #[arg(default_value = "text")]
    pub log_format: LogFormat,

    /// Keep values in this cluster, which any number of servers can share, instead of in memory
    #[arg(long, env = "LOCKSTEP_FDB", value_name = "CLUSTER_FILE", help_heading = "FoundationDB")]
    pub fdb: Option<PathBuf>,
    /// What all keys in the cluster start with. Servers with the same prefix hold the same data
    #[arg(long, env = "LOCKSTEP_FDB_PREFIX", value_name = "TEXT", help_heading = "FoundationDB")]
    #[arg(default_value = "lockstep", requires = "fdb")]
    pub fdb_prefix: String,
    /// How long a command waits for the cluster before its connection is closed
    #[arg(long, env = "LOCKSTEP_FDB_TIMEOUT", value_name = "TIME", help_heading = "FoundationDB")]
    #[arg(default_value = "10s", value_parser = time, requires = "fdb")]
    pub fdb_timeout: Duration,
}

#[derive(Debug, Clone, Copy, ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

impl Options {
    pub fn settings(&self) -> Settings {
        let default = Settings::new(self.framing);
        Settings {
            framing: self.framing,
            max_frame: self.max_frame.unwrap_or(default.max_frame),
            max_connections: self.max_connections.map_or(default.max_connections, NonZero::get),
            max_in_flight: self.max_in_flight.unwrap_or(default.max_in_flight),
            stall_timeout: self.stall_timeout.unwrap_or(default.stall_timeout),
            shutdown_timeout: self.shutdown_timeout.unwrap_or(default.shutdown_timeout),
        }
    }

    /// Clients mostly run on the same machine, and spend more on each request than the server does.
    pub fn threads(&self) -> usize {
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
        self.threads.map_or((cores / 2).clamp(1, 8), |threads| threads.get().into())
    }
}

fn size(text: &str) -> Result<usize> {
    const LEAST: u64 = 1 << 10;
    let text = text.trim().to_ascii_lowercase();
    let binary = if text.ends_with(['k', 'm', 'g', 't']) { "ib" } else { "" };
    let bytes = parse_size::parse_size(format!("{text}{binary}"))
        .ok()
        .context("write a size such as 512M, 1.5G or 64MiB")?;
    ensure!(bytes >= LEAST, "that is {bytes} bytes, and the least is 1K; is a unit missing?");
    Ok(bytes.try_into()?)
}

fn time(text: &str) -> Result<Duration> {
    let unit = if text.trim().parse::<f64>().is_ok() { "s" } else { "" };
    let time = humantime::parse_duration(&format!("{}{unit}", text.trim()))?;
    ensure!(!time.is_zero() && time <= Duration::from_hours(24), "it must be above 0, up to a day");
    Ok(time)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_and_times_as_people_type_them() {
        for (text, bytes) in [
            ("512M", 512 << 20),
            (" 1.5g\r", 3 << 29),
            ("64 MiB", 64 << 20),
            ("10MB", 10_000_000),
            ("2kb", 2000),
            ("4096", 4096),
        ] {
            assert_eq!(size(text).unwrap(), bytes, "{text}");
        }
        for text in ["", "512", "-1", "lots", "1X", "99999999999G"] {
            assert!(size(text).is_err(), "{text}");
        }
        assert_eq!(
            [" 2 ", "1.5", "500ms"].map(|text| time(text).unwrap().as_millis()),
            [2000, 1500, 500]
        );
        assert!(time("0").is_err() && time("2d").is_err() && parse_socket_mode("888").is_err());
    }
}

//! `lockstep record`.

use std::path::PathBuf;
use std::sync::{OnceLock, mpsc};
use std::thread::{self, ScopedJoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use lockstep_php::Address;
use lockstep_server::parse_socket_mode;
use lockstep_suite::console::parse_time;
use lockstep_suite::run::{Run, Subject, Verdict};
use lockstep_suite::server::greeting::{is_live_and_speaks_1x, other_framing};
use lockstep_suite::server::supervisor::{Supervisor, TIMEOUT};
use lockstep_suite::target::{Server, ServerSpec};
use lockstep_suite::{Framing, Options, Report, interrupt};
use lockstep_wire::Foreign;

use crate::console::Console;
use crate::relay::Hub;
use crate::shadow::{SAME_STORE, Shadow, Shadowed};
use crate::writer::Writer;
use crate::{findings, proxy, replay};

/// How long the proxy waits for a shadow's first answers before it starts without.
const VETTING_TIME: Duration = Duration::from_secs(2);
const UNREPLAYABLE: &str = "left out, as they got no reply, overtook one that got none in time, or depend on a value that was never seen";

/// The options of `lockstep record`.
#[derive(Debug, Clone, clap::Args)]
pub struct RelayOptions {
    /// Where the application connects instead: HOST:PORT or unix:PATH
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:8009")]
    pub listen: Address,
    /// Who may connect to a unix socket, in octal: 660 lets the group in too
    #[arg(long, value_name = "MODE", default_value = "600", value_parser = parse_socket_mode)]
    pub socket_mode: u32,
    /// Save the traffic in this new file, which only its owner may read
    #[arg(long, short, value_name = "FILE", required_unless_present = "shadow")]
    pub output: Option<PathBuf>,
    /// Send the shadow one request at a time, each on the connection that it came on
    #[arg(long, requires = "shadow")]
    pub one_by_one: bool,
    /// Stop after this long [default: at Ctrl-C]
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    pub duration: Option<Duration>,
}

/// How a recording went.
#[derive(Debug, Default)]
pub struct Recorded {
    /// What passed, what was saved and what was not, a line each.
    pub summary: Vec<String>,
    /// The file lacks requests that it should hold.
    pub is_incomplete: bool,
    /// The comparison with the shadow, if there was one.
    pub report: Option<Report>,
}

impl Recorded {
    /// 1 if the shadow differs, else 2 if it or the file missed traffic, else 0.
    pub fn exit_status(&self) -> u8 {
        match self.report.as_ref().map_or(0, Report::exit_status) {
            0 if self.is_incomplete => 2,
            status => status,
        }
    }
}

/// Stands between an application and its server until Ctrl-C. `ready` is told where it listens.
pub fn record(
    spec: &ServerSpec,
    shadow: Option<&ServerSpec>,
    options: &RelayOptions,
    treatment: &Options,
    ready: impl Fn(&Address) + Send,
) -> Result<Recorded> {
    let (timeout, framing) =
        (treatment.timeout.unwrap_or(TIMEOUT), treatment.framing.unwrap_or_default());
    let start_run = |shadow: &ServerSpec| {
        let name = format!("{}, as a shadow of {}", shadow.name, spec.name);
        let command = options
            .output
            .iter()
            .flat_map(|it| replay::command(it, &shadow.name, options.one_by_one));
        let subject = Subject { suite: "record", name, command: command.collect() };
        Run::start(subject, treatment, findings::catalogue())
    };
    let run = shadow.map(start_run).transpose()?;
    ensure!(
        treatment.disposable || shadow.and_then(ServerSpec::running).is_none(),
        "the shadow is sent the application's own writes; add --disposable if its keys may be overwritten"
    );
    let target = Server::start(spec, framing, false)?;
    let server = target.endpoint();
    server.reach(timeout)?;
    let mut shadow = shadow.map(|spec| Supervisor::start(spec, treatment)).transpose()?;
    if shadow.is_some() {
        // The server is about to be asked whether it shares the shadow's store.
        ensure!(!is_live_and_speaks_1x(server, timeout), other_framing(Framing::V1));
    }
    interrupt::never_suspend();
    let mut writer =
        options.output.as_ref().map(|path| Writer::create(path, &spec.name)).transpose()?;

    let (deadline, mut hub) = (OnceLock::new(), Hub { framing, ..Hub::default() });
    let (passed, written, shadowed) = thread::scope(|scope| {
        let console = Console::start(scope, ready);
        let writing = writer.as_mut().map(|writer| {
            let (parcels, console) = (hub.feed.outlet(), console.clone());
            let lament = move |error: &std::io::Error| {
                console.warn(&format!("the recording has ended, and the proxy goes on: {error}"))
            };
            scope.spawn(move || writer.run(parcels).inspect_err(lament))
        });
        let (vetted, is_same_store) = mpsc::channel();
        let shadowing = shadow.as_mut().map(|target| {
            let (parcels, is_pipelined) = (hub.feed.outlet(), !options.one_by_one);
            let (deadline, console) = (&deadline, console.clone());
            scope.spawn(move || {
                Shadow { target, server, is_pipelined, console, deadline }.run(parcels, vetted)
            })
        });
        let passed = options.relay(server.address, hub, is_same_store, console);
        deadline.get_or_init(|| Instant::now() + 2 * timeout);
        (passed, writing.map(join), shadowing.map(join))
    });
    let passed = passed.inspect_err(|_| {
        // It holds no request, and would stand in the way of the next attempt.
        options.output.iter().for_each(|path| drop(std::fs::remove_file(path)));
    })?;

    let mut recorded = Recorded::default();
    passed.summarise(framing, &mut recorded);
    if let Some(((writer, written), path)) = writer.zip(written).zip(options.output.as_ref()) {
        let (kept, left_out) = (writer.transcriber.kept, writer.transcriber.left_out);
        let missed = passed.requests - kept - left_out;
        recorded.is_incomplete |= written.is_err() || missed > 0;
        recorded.summary.push(match written {
            Ok(()) => format!("{kept} saved in {}", path.display()),
            Err(error) => format!("only the first are saved in {}: {error}", path.display()),
        });
        recorded.summary.extend((left_out > 0).then(|| format!("{left_out} {UNREPLAYABLE}")));
        recorded.summary.extend(
            (missed > 0).then(|| format!("{missed} not saved, as the disk did not keep up")),
        );
    }
    if let Some(((run, shadowed), mut shadow)) = run.zip(shadowed).zip(shadow) {
        recorded.report =
            Some(shadow_report(run, shadowed, passed.requests, &shadow.server.take_log())?);
    }
    Ok(recorded)
}

fn join<T>(thread: ScopedJoinHandle<'_, T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// What went through the proxy.
struct Passed {
    requests: u64,
    unframed: u64,
    has_met_other_framing: bool,
    foreign: Foreign,
}

impl Passed {
    fn summarise(&self, framing: Framing, recorded: &mut Recorded) {
        recorded.summary.push(format!("{} requests passed through", self.requests));
        recorded.summary.extend(self.foreign.warnings());
        if self.unframed > 0 {
            let line = format!(
                "{} connections passed unrecorded, from where their bytes were not frames",
                self.unframed
            );
            recorded.summary.push(line);
        }
        if self.has_met_other_framing {
            let other = framing.other();
            recorded
                .summary
                .push(format!("a client has the other framing; pass --framing {other}"));
            recorded.is_incomplete = true;
        }
    }
}

impl RelayOptions {
    /// Runs the proxy. The feed ends with it.
    fn relay(
        &self,
        server: &Address,
        hub: Hub,
        is_same_store: mpsc::Receiver<bool>,
        console: Console,
    ) -> Result<Passed> {
        ensure!(is_same_store.recv_timeout(VETTING_TIME) != Ok(true), SAME_STORE);
        drop(is_same_store);
        let end = self.duration.map(|duration| Instant::now() + duration);
        let is_over = || interrupt::requested() || end.is_some_and(|end| Instant::now() >= end);
        let Hub { feed, unframed, has_met_other_framing, foreign, .. } =
            proxy::run(&self.listen, self.socket_mode, server, hub, console, is_over)?;
        Ok(Passed { requests: feed.requests, unframed, has_met_other_framing, foreign })
    }
}

fn shadow_report(
    mut run: Run,
    shadowed: Shadowed,
    requests: u64,
    log: &[String],
) -> Result<Report> {
    let Shadowed { findings, left_out, trouble } = shadowed;
    let missed = requests - findings.requests - left_out;
    let cause = trouble.unwrap_or_else(|| "it fell too far behind".to_owned());
    let shortfall = (missed > 0).then(|| {
        Verdict::Unknown(format!("not judged, as the shadow missed {missed} requests: {cause}"))
    });
    findings.report(&mut run, shortfall, log);
    if left_out > 0 {
        run.report.notes.push(format!("{left_out} requests were {UNREPLAYABLE}"));
    }
    Ok(Report { is_private: true, ..run.finish()? })
}

//! `lockstep replay`, which tells from a file what it is for.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use lockstep::{ChunkTarget, FdbClient, builtin_server};
use lockstep_suite::Target;
use lockstep_suite::chunks::ChunkSuite;
use lockstep_suite::client::ClientSuite;
use lockstep_suite::run::Suite;
use lockstep_suite::server::ServerSuite;
use lockstep_suite::target::ServerSpec;
use lockstep_suite::vector::LineReader;
use lockstep_traffic::Recording;

use crate::arguments::{Cases, ReportFiles, Treatment, server};
use crate::judging::{client, judge, publish};

#[derive(clap::Args)]
#[group(skip)]
#[command(mut_arg("adapter", |arg| arg.help("The adapter for a client's or a chunk library's vectors [default: Lockstep's own]")))]
pub struct Replay {
    /// A recording, or a vector file of any suite
    file: PathBuf,
    /// The server to run it on [default: builtin]
    #[arg(value_parser = server)]
    target: Option<ServerSpec>,
    #[command(flatten)]
    chunks: ChunkTarget,
    /// Run a recording on the reference model, with no server
    #[arg(long, conflicts_with = "target")]
    model: bool,
    /// Send a recording's requests one at a time, each on the connection that it came on
    #[arg(long)]
    one_by_one: bool,
    #[command(flatten)]
    cases: Cases,
    #[command(flatten)]
    treatment: Treatment,
}

impl Replay {
    pub fn inputs(&self) -> Vec<PathBuf> {
        let server = self.target.iter().flat_map(|target| target.paths.clone());
        server
            .chain([self.file.clone()])
            .chain(self.chunks.paths())
            .chain(self.cases.inputs())
            .collect()
    }

    pub fn run(self, fdb: &FdbClient, files: &ReportFiles) -> Result<u8> {
        let Replay { file, target, chunks, model, one_by_one, cases, treatment } = self;
        let (mut options, mut lines, name) =
            (cases.over(treatment), LineReader::open(&file)?, file.display());
        let format =
            lines.expect_format(&[ServerSuite::FORMAT, ClientSuite::FORMAT, ChunkSuite::FORMAT])?;
        let [is_for_server, is_for_chunks] =
            [ServerSuite::FORMAT, ChunkSuite::FORMAT].map(|it| it == format);
        ensure!(
            is_for_server || target.is_none(),
            "{name} is not for a server; name its adapter after `--`"
        );
        ensure!(
            !is_for_server || chunks.adapter.is_empty(),
            "{name} is for a server, not an adapter"
        );
        ensure!(
            is_for_chunks || chunks.fdb.is_none(),
            "--fdb is for chunk vectors, and {name} is none"
        );
        let server = target.unwrap_or_else(builtin_server);
        if is_for_server && let Some(recording) = Recording::read(&file, lines)? {
            return publish(
                &recording.replay((!model).then_some(&server), one_by_one, &options)?,
                files,
            );
        }
        ensure!(!model, "--model runs recordings, and {name} is an ordinary vector file");
        ensure!(file.is_file(), "{name} cannot be read twice; pass it to --vectors instead");
        options.vectors.insert(0, file);
        if is_for_chunks {
            return publish(&chunks.check(fdb, &options)?, files);
        }
        let target =
            if is_for_server { Target::Server(server) } else { client(chunks.adapter, &options)? };
        judge(target, false, &options, files)
    }
}

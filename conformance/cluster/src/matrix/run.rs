//! Which runs a matrix has, and how each is made.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use lockstep_suite::console::parse_time;
use lockstep_suite::export::ADAPTERS;
use lockstep_suite::target::ServerSpec;
use lockstep_suite::vector::EMBEDDED;
use lockstep_suite::{Level, Options, Report, interrupt, server};
use tempfile::TempDir;

use super::table::{Column, Entry, Matrix, Outcome, Suite};
use crate::containers::{ClusterSpec, DEFAULT_FDB_IMAGE, DEFAULT_PORT, ImageSpec, Role};

/// Runs the chunk suite on a cluster or in memory, and on an adapter or, with no words, on Lockstep's layer.
type ChunkRun<'c> = &'c dyn Fn(Option<ClusterSpec>, Vec<String>, &Options) -> Result<Report>;

/// The options of `lockstep matrix`.
#[derive(Debug, Clone, Default, clap::Args)]
pub struct MatrixOptions {
    /// An image of lockstep-server [default: the built-in server, and none on FoundationDB]
    #[arg(long, value_name = "IMAGE")]
    pub server_image: Option<String>,
    /// Any image with fdbserver and fdbcli [default: the official one, if it can be started]
    #[arg(long, value_name = "IMAGE")]
    pub fdb_image: Option<String>,
    /// An image with PHP, pcntl and posix [default: this machine's PHP]
    #[arg(long, value_name = "IMAGE")]
    pub php_image: Option<String>,
    /// Your installation of localzet Storage
    #[arg(long, value_name = "AUTOLOADER")]
    pub localzet: Option<PathBuf>,
    /// Your installation of Workerman GlobalData
    #[arg(long, value_name = "AUTOLOADER")]
    pub globaldata: Option<PathBuf>,
    /// Your installation of fdb-php, which runs on this machine's PHP
    #[arg(long, value_name = "AUTOLOADER")]
    pub fdb_php: Option<PathBuf>,
    /// Run only these levels [default: all]
    #[arg(long, value_delimiter = ',')]
    pub level: Vec<Level>,
    /// Repeat the generated cases of an earlier run [default: random]
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
    /// How long to wait for one reply of a server [default: 5s]
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    pub timeout: Option<Duration>,
}

/// `has_fdb` says whether this build can run Lockstep's layer on a cluster.
pub fn run_matrix(
    options: &MatrixOptions,
    builtin: ServerSpec,
    chunks: ChunkRun<'_>,
    has_fdb: bool,
) -> Result<Matrix> {
    use Column::{Durable, FdbPhp, GlobalData, Localzet, Memory};

    let runner = Runner { options, builtin, chunks, folder: TempDir::new()? };
    EMBEDDED.extract(&runner.folder).and_then(|()| ADAPTERS.extract(&runner.folder))?;
    let MatrixOptions { server_image, fdb_image, localzet, globaldata, fdb_php, .. } = options;
    // Each run, and whether the user has asked for it.
    let runs = [
        (Suite::Check, Memory, true),
        (Suite::Check, Durable, server_image.is_some()),
        (Suite::Check, Localzet, localzet.is_some()),
        (Suite::Check, GlobalData, globaldata.is_some()),
        (Suite::Chunks, Memory, true),
        (Suite::Chunks, Durable, fdb_image.is_some() && has_fdb),
        (Suite::Chunks, FdbPhp, fdb_php.is_some()),
    ];
    let entries = runs.map(|(suite, column, is_asked_for)| {
        eprintln!("running {}: {}", suite.name(), column.title());
        let outcome = match runner.run(suite, column) {
            Ok(report) => Outcome::Ran(Box::new(report)),
            Err(cause) if is_asked_for || interrupt::requested() => {
                Outcome::Broken(format!("{cause:#}"))
            }
            Err(cause) => Outcome::Absent(format!("{cause:#}")),
        };
        Entry { column, suite, outcome }
    });
    Ok(Matrix(entries.into()))
}

struct Runner<'o> {
    options: &'o MatrixOptions,
    builtin: ServerSpec,
    chunks: ChunkRun<'o>,
    /// The embedded files, which a suite takes by path.
    folder: TempDir,
}

impl Runner<'_> {
    fn run(&self, suite: Suite, column: Column) -> Result<Report> {
        ensure!(!interrupt::requested(), "interrupted");
        let MatrixOptions { level, seed, timeout, fdb_php, .. } = self.options.clone();
        let list = self.folder.path().join(format!("known-failures/{}.txt", column.name()));
        let options = Options {
            level,
            seed,
            known_failures: list.exists().then_some(list),
            ..Options::default()
        };
        let adapter = match (suite, column) {
            (Suite::Check, _) => {
                return server::check(&self.server(column)?, &Options { timeout, ..options });
            }
            (_, Column::FdbPhp) => {
                let (script, autoloader) =
                    (self.folder.path().join("fdb-php.php"), fdb_php.context("no --fdb-php")?);
                [Path::new("php"), &script, &autoloader]
                    .map(|word| word.display().to_string())
                    .into()
            }
            _ => Vec::new(),
        };
        (self.chunks)((column != Column::Memory).then(|| self.cluster()), adapter, &options)
    }

    fn server(&self, column: Column) -> Result<ServerSpec> {
        let MatrixOptions { server_image, php_image, localzet, globaldata, .. } = self.options;
        let in_image = |image: &Option<String>, role| {
            image.clone().map(|image| ImageSpec { image, role }.into())
        };
        let php = |autoloader: &Option<PathBuf>| {
            let (name, path) =
                (column.name(), autoloader.clone().context(format!("no --{}", column.name()))?);
            let local = format!("{name}:{}", path.display());
            in_image(php_image, Role::Php(name, path)).map_or_else(|| local.parse(), Ok)
        };
        match column {
            Column::Localzet => php(localzet),
            Column::GlobalData => php(globaldata),
            Column::Durable => {
                in_image(server_image, Role::OnCluster(self.cluster())).context("no --server-image")
            }
            _ => {
                Ok(in_image(server_image, Role::Serves(DEFAULT_PORT))
                    .unwrap_or(self.builtin.clone()))
            }
        }
    }

    fn cluster(&self) -> ClusterSpec {
        let image = self.options.fdb_image.as_deref().unwrap_or(DEFAULT_FDB_IMAGE);
        ClusterSpec { image: image.to_owned(), processes: 1 }
    }
}

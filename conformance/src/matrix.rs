//! `lockstep matrix`: every suite on every target that is available, in one table.

mod table;

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
pub use table::Matrix;
use tempfile::TempDir;

use self::table::{Column, Entry, Outcome, Suite};
use crate::chunks::check::ChunkOptions;
use crate::chunks::command::{ChunkTarget, Database, FdbClient};
use crate::containers::{ClusterSpec, DEFAULT_FDB_IMAGE, DEFAULT_PORT, Role, ServerSpec};
use crate::interrupt;
use crate::report::Report;
use crate::requirements::Level;
use crate::source::Source;
use crate::suite::SuiteOptions;
use crate::target::{Target, TargetSpec};
use crate::wire::check::{CheckOptions, check};
use crate::wire::session::parse_time;

const FDB_PHP_ADAPTER: &str = include_str!("../ci/adapters/fdb-php.php");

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

/// Runs the suites, and tells `progress` of each before it starts.
pub fn run_matrix(options: &MatrixOptions, progress: impl Fn(&str)) -> Result<Matrix> {
    use Column::{Durable, FdbPhp, GlobalData, Localzet, Memory};

    let runner = Runner { options, folder: TempDir::new()?, client: FdbClient::default() };
    let MatrixOptions { server_image, fdb_image, localzet, globaldata, fdb_php, .. } = options;
    // Each run, and whether the user has asked for it.
    let runs = [
        (Suite::Check, Memory, true),
        (Suite::Check, Durable, server_image.is_some()),
        (Suite::Check, Localzet, localzet.is_some()),
        (Suite::Check, GlobalData, globaldata.is_some()),
        (Suite::Chunks, Memory, true),
        (Suite::Chunks, Durable, fdb_image.is_some() && cfg!(feature = "fdb")),
        (Suite::Chunks, FdbPhp, fdb_php.is_some()),
    ];
    let entries = runs.map(|(suite, column, is_asked_for)| {
        progress(&format!("{}: {}", suite.name(), column.title()));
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
    /// For embedded files that a suite takes by path.
    folder: TempDir,
    client: FdbClient,
}

impl Runner<'_> {
    fn run(&self, suite: Suite, column: Column) -> Result<Report> {
        ensure!(!interrupt::requested(), "interrupted");
        let options = SuiteOptions {
            level: self.options.level.clone(),
            seed: self.options.seed,
            known_failures: self.known_failures(column)?,
            ..SuiteOptions::default()
        };
        match suite {
            Suite::Check => {
                let mut options = CheckOptions { suite: options, ..CheckOptions::default() };
                options.session.timeout = self.options.timeout.unwrap_or(options.session.timeout);
                check(&mut Target::start(&self.server(column)?)?, &options)
            }
            Suite::Chunks => self
                .library(column)?
                .check_with(&self.client, &ChunkOptions { suite: options, ..Default::default() }),
        }
    }

    fn server(&self, column: Column) -> Result<TargetSpec> {
        let MatrixOptions { server_image, php_image, localzet, globaldata, .. } = self.options;
        let in_image = |image: &Option<String>, role| {
            image.clone().map(|image| TargetSpec::Image(ServerSpec { image, role }))
        };
        let php = |autoloader: &Option<PathBuf>, local: fn(PathBuf) -> TargetSpec| {
            let autoloader = autoloader.clone().context(format!("no --{}", column.name()))?;
            let role = Role::Php(column.name(), autoloader.clone());
            Ok(in_image(php_image, role).unwrap_or_else(|| local(autoloader)))
        };
        match column {
            Column::Localzet => php(localzet, TargetSpec::Localzet),
            Column::GlobalData => php(globaldata, TargetSpec::GlobalData),
            Column::Durable => {
                in_image(server_image, Role::OnCluster(self.cluster())).context("no --server-image")
            }
            _ => Ok(in_image(server_image, Role::Serves(DEFAULT_PORT)).unwrap_or_default()),
        }
    }

    fn library(&self, column: Column) -> Result<ChunkTarget> {
        let fdb = (column != Column::Memory).then(|| Database::Containers(self.cluster()));
        let mut adapter = Vec::new();
        if column == Column::FdbPhp {
            let autoloader = self.options.fdb_php.as_deref().context("no --fdb-php")?;
            let script = self.save("fdb-php.php", FDB_PHP_ADAPTER)?;
            adapter.extend(
                [Path::new("php"), &script, autoloader].map(|word| word.display().to_string()),
            );
        }
        Ok(ChunkTarget { fdb, adapter })
    }

    fn cluster(&self) -> ClusterSpec {
        let image = self.options.fdb_image.as_deref().unwrap_or(DEFAULT_FDB_IMAGE);
        ClusterSpec { image: image.to_owned(), processes: 1 }
    }

    fn known_failures(&self, column: Column) -> Result<Option<PathBuf>> {
        let name = format!("{}.txt", column.name());
        let mut lists = Source::embedded("known-failures").into_iter();
        let list = lists.find(|list| Path::new(&list.name).ends_with(&name));
        list.map(|list| self.save(&name, &list.text)).transpose()
    }

    fn save(&self, name: &str, text: &str) -> Result<PathBuf> {
        let path = self.folder.path().join(name);
        std::fs::write(&path, text)?;
        Ok(path)
    }
}

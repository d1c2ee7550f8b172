//! `lockstep matrix`: every suite on every target that is available, in one table.

use std::fmt;
use std::path::PathBuf;

use anyhow::{Context, Result};
use tempfile::TempDir;

use crate::chunks::check::ChunkOptions;
use crate::chunks::command::{ChunkTarget, Database, FdbClient};
use crate::containers::{ClusterSpec, DEFAULT_FDB_IMAGE, Role, ServerSpec};
use crate::interrupt;
use crate::report::{Report, Status};
use crate::requirements::Level;
use crate::source::Source;
use crate::suite::SuiteOptions;
use crate::target::{Target, TargetSpec};
use crate::text::printable;
use crate::wire::check::{CheckOptions, check};

const FDB_PHP_ADAPTER: &str = include_str!("../../ci/adapters/fdb-php.php");
const COLUMNS: [&str; 5] =
    ["Rust, memory", "Rust, FoundationDB", "localzet", "GlobalData", "fdb-php"];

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
}

/// One suite on one implementation.
#[derive(Debug)]
struct Entry {
    column: &'static str,
    suite: &'static str,
    outcome: Outcome,
}

#[derive(Debug)]
enum Outcome {
    Ran(Report),
    /// It was not asked for, or only by default.
    Absent(String),
    /// It was asked for, and could not be run.
    Broken(String),
}

/// The results. `Display` gives the table in Markdown, after the report of each run that did not conform.
#[derive(Debug, Default)]
pub struct Matrix(Vec<Entry>);

/// Runs the suites, and tells `progress` of each before it starts.
pub fn run_matrix(options: &MatrixOptions, progress: impl Fn(&str)) -> Result<Matrix> {
    let folder = TempDir::new()?;
    let save = |name: &str, text: &str| {
        std::fs::write(folder.path().join(name), text).map(|()| folder.path().join(name))
    };
    let suite_for = |known: Option<&str>| -> Result<SuiteOptions> {
        let is_named = |source: &Source| {
            known.is_some_and(|name| source.name.ends_with(&format!("/{name}.txt")))
        };
        let known_failures = Source::embedded("known-failures")
            .into_iter()
            .find(is_named)
            .map(|source| save("known", &source.text));
        Ok(SuiteOptions {
            level: options.level.clone(),
            seed: options.seed,
            known_failures: known_failures.transpose()?,
            ..SuiteOptions::default()
        })
    };
    let wire = |spec: TargetSpec, known| {
        check(
            &mut Target::start(&spec)?,
            &CheckOptions { suite: suite_for(known)?, ..CheckOptions::default() },
        )
    };
    let client = FdbClient::default();
    let chunks = |fdb, adapter, known| {
        ChunkTarget { fdb, adapter }.check_with(
            &client,
            &ChunkOptions { suite: suite_for(known)?, ..ChunkOptions::default() },
        )
    };
    let image = |image: &String, role| TargetSpec::Image(ServerSpec { image: image.clone(), role });
    let php = |product, autoloader: &PathBuf, local: fn(PathBuf) -> TargetSpec| {
        let spec = options
            .php_image
            .as_ref()
            .map(|name| image(name, Role::Php(product, autoloader.clone())));
        wire(spec.unwrap_or_else(|| local(autoloader.clone())), Some(product))
    };
    let cluster = ClusterSpec {
        image: options.fdb_image.clone().unwrap_or(DEFAULT_FDB_IMAGE.to_owned()),
        processes: 1,
    };
    let on_cluster = || Some(Database::Containers(cluster.clone()));

    let mut matrix = Matrix::default();
    let mut add = |column, suite, is_asked_for: bool, run: &dyn Fn() -> Result<Report>| {
        progress(&format!("{suite}: {column}"));
        let outcome = match if interrupt::requested() { None } else { Some(run()) } {
            Some(Ok(report)) => Outcome::Ran(report),
            Some(Err(cause)) if !is_asked_for => Outcome::Absent(format!("{cause:#}")),
            Some(Err(cause)) => Outcome::Broken(format!("{cause:#}")),
            None => Outcome::Broken("interrupted".to_owned()),
        };
        matrix.0.push(Entry { column, suite, outcome });
    };
    let MatrixOptions { server_image, localzet, globaldata, fdb_php, .. } = options;
    let [memory, durable, localzet_column, globaldata_column, fdb_php_column] = COLUMNS;
    add(memory, "check", true, &|| {
        wire(
            server_image
                .as_ref()
                .map_or(TargetSpec::Builtin, |name| image(name, Role::Serves(8008))),
            None,
        )
    });
    add(durable, "check", server_image.is_some(), &|| {
        wire(
            image(
                server_image.as_ref().context("no --server-image")?,
                Role::OnCluster(cluster.clone()),
            ),
            None,
        )
    });
    add(localzet_column, "check", localzet.is_some(), &|| {
        php("localzet", localzet.as_ref().context("no --localzet")?, TargetSpec::Localzet)
    });
    add(globaldata_column, "check", globaldata.is_some(), &|| {
        php("globaldata", globaldata.as_ref().context("no --globaldata")?, TargetSpec::GlobalData)
    });
    add(memory, "chunks", true, &|| chunks(None, Vec::new(), None));
    add(durable, "chunks", options.fdb_image.is_some() && cfg!(feature = "fdb"), &|| {
        chunks(on_cluster(), Vec::new(), None)
    });
    add(fdb_php_column, "chunks", fdb_php.is_some(), &|| {
        let files =
            [&save("fdb-php.php", FDB_PHP_ADAPTER)?, fdb_php.as_ref().context("no --fdb-php")?]
                .map(|path| path.display().to_string());
        chunks(on_cluster(), ["php".to_owned()].into_iter().chain(files).collect(), Some("fdb-php"))
    });
    Ok(matrix)
}

impl Entry {
    fn report(&self) -> Option<&Report> {
        if let Outcome::Ran(report) = &self.outcome { Some(report) } else { None }
    }
}

fn group_of(requirement: &str) -> &str {
    requirement.split('.').next().unwrap_or(requirement)
}

impl Matrix {
    /// 1 if anything does not conform, else 2 if anything that was asked for could not be judged, else 0.
    pub fn exit_status(&self) -> u8 {
        let status = |entry: &Entry| match &entry.outcome {
            Outcome::Ran(report) => report.exit_status(),
            Outcome::Absent(_) => 0,
            Outcome::Broken(_) => 2,
        };
        [1, 2].into_iter().find(|&bad| self.0.iter().any(|entry| status(entry) == bad)).unwrap_or(0)
    }

    /// Each requirement group that some run has cases of, with its suite.
    fn groups(&self) -> Vec<(&str, &str)> {
        let cases = self.0.iter().flat_map(|entry| {
            entry
                .report()
                .into_iter()
                .flat_map(|report| &report.cases)
                .map(move |case| (entry, case))
        });
        let mut groups: Vec<_> =
            cases.map(|(entry, case)| (entry.suite, group_of(&case.requirement.name))).collect();
        groups.sort_unstable();
        groups.dedup();
        groups
    }

    fn cell(&self, column: &str, suite: &str, group: &str) -> String {
        let report = match self
            .0
            .iter()
            .find(|entry| (entry.column, entry.suite) == (column, suite))
            .map(|entry| &entry.outcome)
        {
            None => return String::new(),
            Some(Outcome::Absent(_)) => return "absent".to_owned(),
            Some(Outcome::Broken(_)) => return "NOT RUN".to_owned(),
            Some(Outcome::Ran(report)) => report,
        };
        let count = |statuses: &[Status]| {
            report
                .cases
                .iter()
                .filter(|case| {
                    group_of(&case.requirement.name) == group && statuses.contains(&case.status)
                })
                .count()
        };
        let others = [
            (count(&[Status::Failed, Status::UnexpectedPass]), "FAILED"),
            (count(&[Status::KnownFailure]), "known"),
            (count(&[Status::Unknown]), "NOT JUDGED"),
            (count(&[Status::Skipped]), "left out"),
        ];
        let others = others.into_iter().filter(|(count, _)| *count > 0);
        others.fold(count(&[Status::Passed]).to_string(), |cell, (count, label)| {
            format!("{cell}, {count} {label}")
        })
    }
}

impl fmt::Display for Matrix {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0
            .iter()
            .filter_map(Entry::report)
            .filter(|report| report.exit_status() != 0)
            .try_for_each(|report| writeln!(out, "{report}"))?;

        let row = |first: &str, cell: &dyn Fn(&str) -> String| {
            [first.to_owned()].into_iter().chain(COLUMNS.map(cell)).collect()
        };
        let mut rows: Vec<Vec<String>> = vec![row("Cases passed", &str::to_owned)];
        rows.extend(
            self.groups()
                .into_iter()
                .map(|(suite, group)| row(group, &|column| self.cell(column, suite, group))),
        );
        let widths: Vec<usize> = (0..rows[0].len())
            .map(|at| rows.iter().map(|row| row[at].len()).max().unwrap_or(0))
            .collect();
        rows.insert(1, widths.iter().map(|&width| "-".repeat(width)).collect());
        for row in &rows {
            row.iter()
                .zip(&widths)
                .try_for_each(|(cell, width)| write!(out, "| {cell:width$} "))?;
            writeln!(out, "|")?;
        }
        writeln!(out)?;
        for Entry { column, suite, outcome } in &self.0 {
            let text = match outcome {
                Outcome::Ran(report) => {
                    format!("{} operations on {}", report.operations(), report.target)
                }
                Outcome::Absent(reason) => format!("absent: {reason}"),
                Outcome::Broken(reason) => format!("NOT RUN: {reason}"),
            };
            writeln!(
                out,
                "- {column}, {suite}: {}",
                text.lines().map(printable).collect::<Vec<_>>().join("\n")
            )?;
        }
        Ok(())
    }
}

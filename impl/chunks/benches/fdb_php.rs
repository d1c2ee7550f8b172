//! The layer beside fdb-php on one cluster, and beside the least that the cluster can be asked to
//! do: blind sets of the chunks, and point reads of them, all at once.
//!
//! `LOCKSTEP_FDB_CLUSTER_FILE=… LOCKSTEP_FDB_PHP=…/vendor/autoload.php cargo bench -p lockstep-chunks --features fdb`

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, ensure};
use futures_util::future::try_join_all;
use lockstep_chunks::fdb::{self, Cluster};
use lockstep_chunks::limits::{ATOMIC_BYTES, VALUE_BYTES};
use lockstep_chunks::{Database, Mode};

async fn bare(cluster: &Cluster, call: &str, key: &str, value: &[u8]) -> anyhow::Result<()> {
    let chunks: Vec<_> = (0..)
        .zip(value.chunks(VALUE_BYTES))
        .map(|(index, chunk)| (format!("{key}{index:03}"), chunk))
        .collect();
    if call == "get" {
        let transaction = cluster.create_trx()?;
        try_join_all(chunks.iter().map(|(key, _)| transaction.get(key.as_bytes(), true))).await?;
        return Ok(());
    }
    let commits = chunks.chunks(ATOMIC_BYTES / VALUE_BYTES).map(async |group| {
        let transaction = cluster.create_trx()?;
        group.iter().for_each(|(key, chunk)| transaction.set(key.as_bytes(), chunk));
        anyhow::Ok(transaction.commit().await?)
    });
    try_join_all(commits).await.map(drop)
}

async fn seconds(call: impl Future<Output = anyhow::Result<()>>) -> anyhow::Result<f64> {
    let start = Instant::now();
    call.await.map(|()| start.elapsed().as_secs_f64())
}

fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let variable = |name| std::env::var(name).with_context(|| format!("set {name}"));
    let (cluster_file, autoloader) =
        (variable("LOCKSTEP_FDB_CLUSTER_FILE")?, variable("LOCKSTEP_FDB_PHP")?);
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/fdb_php.php");
    let mut php = Command::new("php")
        .args([script, &autoloader, &cluster_file])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()?;
    let (mut calls, mut times) = (
        php.stdin.take().expect("piped"),
        BufReader::new(php.stdout.take().expect("piped")).lines(),
    );
    let network = fdb::Network::start()?;
    let database = Database::new(network.connect(cluster_file.as_ref())?);
    let prefix = format!("lockstep-bench-{:016x}/", rand::random::<u64>());
    let [ours, theirs, plain] = ["rust", "php", "bare"].map(|name| format!("{prefix}{name}"));

    println!(
        "| bytes | call | fdb-php, ms | Lockstep, ms | bare, ms | fdb-php / Lockstep |\n|---|---|---|---|---|---|"
    );
    for (length, rounds) in [(1_000, 301), (1_000_000, 41), (8_000_000, 11), (12_000_000, 11)] {
        let value = vec![b'v'; length];
        for call in ["swap", "atomic", "get"]
            .into_iter()
            .filter(|&call| call != "atomic" || length <= ATOMIC_BYTES)
        {
            let layer = async || {
                match call {
                    "get" => ensure!(
                        database
                            .get(ours.as_bytes())
                            .await?
                            .is_some_and(|read| read.len() == length)
                    ),
                    "swap" => database.set(ours.as_bytes(), &value, Mode::Swap).await?,
                    _ => database.set(ours.as_bytes(), &value, Mode::Atomic).await?,
                }
                Ok(())
            };
            let mut samples: [Vec<f64>; 3] = Default::default();
            for side in (0..rounds).flat_map(|round| [[0, 1, 2], [1, 0, 2]][round % 2]) {
                // A read waits until storage has taken in the last call's writes, which would
                // otherwise be charged to the next call that reads.
                database.get(prefix.as_bytes()).await?;
                samples[side].push(match side {
                    0 => {
                        calls.write_all(format!("{call} {theirs} {length}\n").as_bytes())?;
                        times.next().context("PHP has exited")??.parse()?
                    }
                    1 => seconds(layer()).await?,
                    _ => seconds(bare(database.engine(), call, &plain, &value)).await?,
                });
            }
            let [php, rust, bare] = samples.map(|samples| median(samples) * 1e3);
            println!(
                "| {length} | {call} | {php:.2} | {rust:.2} | {bare:.2} | {:.2} |",
                php / rust
            );
        }
    }

    drop(calls);
    php.wait()?;
    let transaction = database.engine().create_trx()?;
    transaction.clear_range(prefix.as_bytes(), &[prefix.as_bytes(), b"\xff"].concat());
    Ok(transaction.commit().await.map(drop)?)
}

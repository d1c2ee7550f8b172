//! The server's binary on FoundationDB against bare transactions, one for each command: on the rows
//! that the server stores, and on one plain row for each key, which holds no more than 100,000 bytes.
//!
//! `LOCKSTEP_FDB_CLUSTER_FILE=… cargo bench -p lockstep-server --features fdb --bench cluster`

#[path = "../tests/support/process.rs"]
mod process;
#[path = "../tests/support/mod.rs"]
mod support;

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;
use lockstep_chunks::Write;
use lockstep_chunks::fdb::foundationdb::Transaction;
use lockstep_chunks::fdb::{self, Cluster};
use lockstep_chunks::limits::VALUE_BYTES;
use lockstep_php::Scalar;
use lockstep_wire::{encode, frame};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

const ROUNDS: usize = 25;
const ROUND: Duration = Duration::from_millis(200);
const CLIENTS: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Work {
    Get,
    Set,
    Increment,
    /// Half gets and half sets.
    Mixed,
}

/// Keys that all hold one value, or a counter that starts at it.
struct Data {
    name: &'static str,
    keys: usize,
    value: Vec<u8>,
}

#[derive(Clone, Copy)]
enum Rows {
    Chunked,
    Plain,
}

impl Rows {
    async fn get(self, transaction: &Transaction, key: &[u8]) -> Result<Vec<u8>> {
        let value = match self {
            Self::Chunked => lockstep_chunks::get(transaction, key).await?,
            Self::Plain => transaction.get(key, false).await?.map(|value| value.to_vec()),
        };
        value.context("the key is missing")
    }

    fn set(self, transaction: &Transaction, key: &[u8], value: &[u8]) -> Result<()> {
        match self {
            Self::Chunked => Write::new(key, value, VALUE_BYTES)?.apply_unchecked(transaction),
            Self::Plain => transaction.set(key, value),
        }
        Ok(())
    }
}

enum Client {
    Bare(Cluster, Rows, String),
    Server(TcpStream),
}

impl Client {
    async fn run(&mut self, work: Work, data: &Data, key: usize) -> Result<()> {
        let is_get = work == Work::Get || work == Work::Mixed && rand::random();
        let key = format!("{}/{key}", data.name);
        match self {
            Self::Bare(cluster, rows, prefix) => {
                let key = format!("{prefix}/{key}").into_bytes();
                let mut transaction = cluster.create_trx()?;
                loop {
                    if is_get {
                        return rows.get(&transaction, &key).await.map(drop);
                    } else if work == Work::Increment {
                        let old = rows.get(&transaction, &key).await?;
                        let old: i64 = str::from_utf8(&old[2..old.len() - 1])?.parse()?;
                        rows.set(&transaction, &key, &Scalar::Int(old + 1).serialize())?;
                    } else {
                        rows.set(&transaction, &key, &data.value)?;
                    }
                    match transaction.commit().await {
                        Ok(_) => return Ok(()),
                        Err(error) => transaction = error.on_error().await?,
                    }
                }
            }
            Self::Server(stream) => {
                let key = Scalar::String(key.as_bytes().into()).serialize();
                let request = support::framed(|out| match work {
                    _ if is_get => encode::get(&key, out),
                    Work::Increment => encode::increment(&key, b"i:1;", out),
                    _ => encode::set(&key, &data.value, out),
                });
                stream.write_all(&request).await?;
                let mut reply = Vec::with_capacity(64 + if is_get { data.value.len() } else { 0 });
                while frame::take(&mut &reply[..], usize::MAX)?.is_none() {
                    ensure!(stream.read_buf(&mut reply).await? > 0, "the server hung up");
                }
                let start =
                    if is_get || work == Work::Increment { &data.value[..2] } else { b"b:1" };
                ensure!(reply[4..].starts_with(start), "the key is missing");
                Ok(())
            }
        }
    }
}

async fn fill(clients: &mut [Client], data: &Data) -> Result<()> {
    let fills = clients.iter_mut().enumerate().map(async |(first, client)| {
        for key in (first..data.keys).step_by(CLIENTS) {
            client.run(Work::Set, data, key).await?;
        }
        Ok(())
    });
    try_join_all(fills).await.map(drop)
}

/// Commands a second, until the last client has ended its last one.
async fn round(clients: &mut [Client], work: Work, data: &Data) -> Result<f64> {
    let start = Instant::now();
    let counts = clients.iter_mut().map(async |client| {
        let mut done = 0;
        while start.elapsed() < ROUND {
            client.run(work, data, rand::random_range(0..data.keys)).await?;
            done += 1;
        }
        anyhow::Ok(f64::from(done) / start.elapsed().as_secs_f64())
    });
    Ok(try_join_all(counts).await?.iter().sum())
}

fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}

/// Prints a row of the table. The first side is the server.
async fn compare(sides: &mut [Vec<Client>], clients: usize, work: Work, data: &Data) -> Result<()> {
    let mut rates = vec![Vec::new(); sides.len()];
    for _ in 0..ROUNDS {
        for (side, rates) in sides.iter_mut().zip(&mut rates) {
            rates.push(round(&mut side[..clients], work, data).await?);
        }
    }
    print!("| {} | {clients} | {work:?} | {:.0} |", data.name, median(rates[0].clone()));
    for bare in &rates[1..] {
        let ratios = rates[0].iter().zip(bare).map(|(server, bare)| server / bare);
        print!(" {:.0} | {:.2} |", median(bare.clone()), median(ratios.collect()));
    }
    println!();
    Ok(())
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    use Work::*;

    let file =
        std::env::var_os("LOCKSTEP_FDB_CLUSTER_FILE").context("set LOCKSTEP_FDB_CLUSTER_FILE")?;
    let network = fdb::Network::start()?;
    let cluster = network.connect(file.as_ref())?;
    let prefix = format!("lockstep-bench-{:016x}", rand::random::<u64>());
    let arguments = format!("--fdb \"$LOCKSTEP_FDB_CLUSTER_FILE\" --fdb-prefix {prefix}");
    let server = process::Process::start("", &arguments);
    let mut sides: [Vec<Client>; 3] = Default::default();
    for _ in 0..CLIENTS {
        let stream = TcpStream::connect(server.address()).await?;
        stream.set_nodelay(true)?;
        sides[0].push(Client::Server(stream));
        sides[1].push(Client::Bare(cluster.clone(), Rows::Chunked, format!("{prefix}/chunked")));
        sides[2].push(Client::Bare(cluster.clone(), Rows::Plain, format!("{prefix}/plain")));
    }

    let integers = |name, keys| Data { name, keys, value: Scalar::Int(1).serialize() };
    let strings = |name, keys, bytes| Data { name, keys, value: support::string(bytes) };
    let plan: [(Data, &[usize], &[Work]); 4] = [
        (integers("2000 integers", 2000), &[CLIENTS, 4, 1], &[Get, Set, Increment, Mixed]),
        (integers("1 counter", 1), &[CLIENTS], &[Increment]),
        (strings("500 of 10 kB", 500, 10_000), &[CLIENTS], &[Get, Set]),
        (strings("100 of 300 kB", 100, 300_000), &[CLIENTS, 1], &[Get, Set]),
    ];
    println!("| keys | clients | command | server | same rows | ratio | plain rows | ratio |");
    println!("|---|--:|---|--:|--:|--:|--:|--:|");
    for (data, crowds, works) in plan {
        let sides = &mut sides[..if data.value.len() > VALUE_BYTES { 2 } else { 3 }];
        for clients in &mut *sides {
            fill(clients, &data).await?;
        }
        for &clients in crowds {
            for &work in works {
                compare(sides, clients, work, &data).await?;
            }
        }
    }

    let transaction = cluster.create_trx()?;
    transaction.clear_range(prefix.as_bytes(), &[prefix.as_bytes(), b"\xff"].concat());
    Ok(transaction.commit().await.map(drop)?)
}

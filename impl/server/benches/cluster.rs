//! The server on FoundationDB against bare transactions, one for each command: on the rows that the
//! server stores, and on one plain row for each key, which holds no more than 100,000 bytes.
//!
//! `LOCKSTEP_FDB_CLUSTER_FILE=… cargo bench -p lockstep-server --features fdb --bench cluster`

use std::time::{Duration, Instant};

use anyhow::Context;
use futures_util::future::try_join_all;
use lockstep_chunks::Write;
use lockstep_chunks::fdb::foundationdb::Transaction;
use lockstep_chunks::fdb::{self, Cluster};
use lockstep_chunks::limits::VALUE_BYTES;
use lockstep_php::Scalar;
use lockstep_server::{BackgroundServer, ChunkedStore};
use lockstep_wire::{encode, frame};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

const ROUNDS: usize = 5;
const ROUND: Duration = Duration::from_millis(500);
const SPREAD_KEYS: u32 = 2000;

#[derive(Clone, Copy, Debug)]
enum Work {
    Get,
    Set,
    Increment,
    /// Half gets and half sets.
    Mixed,
}

#[derive(Clone, Copy)]
enum Rows {
    Chunked,
    Plain,
}

impl Rows {
    async fn get(self, transaction: &Transaction, key: &[u8]) -> anyhow::Result<u64> {
        let value = match self {
            Self::Chunked => lockstep_chunks::get(transaction, key).await?,
            Self::Plain => transaction.get(key, false).await?.map(|value| value.to_vec()),
        };
        let number = value.and_then(|value| value.try_into().ok());
        Ok(u64::from_be_bytes(number.context("the key is missing")?))
    }

    fn set(self, transaction: &Transaction, key: &[u8], number: u64) -> anyhow::Result<()> {
        let value = number.to_be_bytes();
        match self {
            Self::Chunked => Write::new(key, &value, VALUE_BYTES)?.apply_unchecked(transaction),
            Self::Plain => transaction.set(key, &value),
        }
        Ok(())
    }
}

enum Client {
    Bare(Cluster, Rows, String),
    Server(TcpStream),
}

impl Client {
    async fn run(&mut self, work: Work, key: u32) -> anyhow::Result<()> {
        let is_get = matches!(work, Work::Get) || matches!(work, Work::Mixed) && rand::random();
        match self {
            Self::Bare(cluster, rows, prefix) => {
                let key = format!("{prefix}/{key}").into_bytes();
                let mut transaction = cluster.create_trx()?;
                loop {
                    let old = match work {
                        _ if is_get => return rows.get(&transaction, &key).await.map(drop),
                        Work::Increment => rows.get(&transaction, &key).await?,
                        _ => 0,
                    };
                    rows.set(&transaction, &key, old + 1)?;
                    match transaction.commit().await {
                        Ok(_) => return Ok(()),
                        Err(error) => transaction = error.on_error().await?,
                    }
                }
            }
            Self::Server(stream) => {
                let (key, mut request) = (Scalar::Int(key.into()).serialize(), Vec::new());
                frame::write_with(&mut request, |out| match work {
                    _ if is_get => encode::get(&key, out),
                    Work::Increment => encode::increment(&key, b"i:1;", out),
                    _ => encode::set(&key, b"i:1;", out),
                });
                stream.write_all(&request).await?;
                let mut reply = Vec::with_capacity(64);
                while frame::take(&mut &reply[..], usize::MAX)?.is_none() {
                    anyhow::ensure!(
                        stream.read_buf(&mut reply).await? > 0,
                        "the server closed the connection"
                    );
                }
                anyhow::ensure!(
                    reply[4..].starts_with(b"i:") || reply[4..] == *b"b:1;",
                    "the key is missing"
                );
                Ok(())
            }
        }
    }
}

/// Commands a second, counting those that end within the round.
async fn round(clients: &mut [Client], work: Work, keys: u32) -> anyhow::Result<f64> {
    let end = Instant::now() + ROUND;
    let counts = clients.iter_mut().map(async |client| {
        let mut done = 0;
        loop {
            client.run(work, rand::random_range(0..keys)).await?;
            if Instant::now() > end {
                return anyhow::Ok(done);
            }
            done += 1;
        }
    });
    Ok(f64::from(try_join_all(counts).await?.iter().sum::<u32>()) / ROUND.as_secs_f64())
}

fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let file =
        std::env::var_os("LOCKSTEP_FDB_CLUSTER_FILE").context("set LOCKSTEP_FDB_CLUSTER_FILE")?;
    let network = fdb::Network::start()?;
    let cluster = network.connect(file.as_ref())?;
    let prefix = format!("lockstep-bench-{:016x}", rand::random::<u64>());
    let store = ChunkedStore::open(cluster.clone(), &prefix, Duration::from_secs(10)).await;
    let server = BackgroundServer::start_with(
        "127.0.0.1:0".parse()?,
        store.map_err(anyhow::Error::from_boxed)?,
    )?;
    let mut sides: [Vec<Client>; 3] = Default::default();
    for _ in 0..32 {
        sides[0].push(Client::Server(TcpStream::connect(server.address().to_string()).await?));
        sides[1].push(Client::Bare(cluster.clone(), Rows::Chunked, format!("{prefix}/chunked")));
        sides[2].push(Client::Bare(cluster.clone(), Rows::Plain, format!("{prefix}/plain")));
    }
    for clients in &mut sides {
        let fills = (0..).zip(clients).map(async |(first, client)| {
            for key in (first..SPREAD_KEYS).step_by(32) {
                client.run(Work::Set, key).await?;
            }
            anyhow::Ok(())
        });
        try_join_all(fills).await?;
    }

    println!(
        "| command | keys | clients | server | same rows | ratio | plain rows | ratio |\n|---|---|---|---|---|---|---|---|"
    );
    let spread = [32, 1].into_iter().flat_map(|clients| {
        [Work::Mixed, Work::Get, Work::Set, Work::Increment]
            .map(|work| (work, SPREAD_KEYS, clients))
    });
    for (work, keys, clients) in spread.chain([(Work::Increment, 1, 32)]) {
        let mut rates: [Vec<f64>; 3] = Default::default();
        for _ in 0..ROUNDS {
            for (side, rates) in sides.iter_mut().zip(&mut rates) {
                rates.push(round(&mut side[..clients], work, keys).await?);
            }
        }
        print!("| {work:?} | {keys} | {clients} | {:.0} |", median(rates[0].clone()));
        for bare in &rates[1..] {
            let ratios = rates[0].iter().zip(bare).map(|(server, bare)| server / bare);
            print!(" {:.0} | {:.2} |", median(bare.clone()), median(ratios.collect()));
        }
        println!();
    }

    let transaction = cluster.create_trx()?;
    transaction.clear_range(prefix.as_bytes(), &[prefix.as_bytes(), b"\xff"].concat());
    Ok(transaction.commit().await.map(drop)?)
}

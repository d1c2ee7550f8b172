//! Calls a second over one connection to the built-in server, against one stock PHP client.
//!
//! `LOCKSTEP_LOCALZET` or `LOCKSTEP_GLOBALDATA` names the autoloader of the PHP client. An argument
//! keeps only the values whose names contain it.

use std::env;
use std::process::Command;
use std::time::{Duration, Instant};

use lockstep_client::{Client, FromPhp, Raw, ToPhp, Value};
use lockstep_server::BackgroundServer;
use serde::{Deserialize, Serialize};
use tokio::runtime::{Builder, Runtime};
use tokio::task::JoinSet;

const ROUNDS: usize = 5;
const ROUND: Duration = Duration::from_millis(150);
const TASKS: [usize; 3] = [1, 32, 256];
const KEY: &str = "bench";

#[derive(Clone, Serialize, Deserialize)]
struct Record {
    id: u32,
    name: String,
    score: f64,
}

struct Bench {
    server: BackgroundServer,
    runtime: Runtime,
    client: Client,
    autoloader: Option<String>,
}

fn main() {
    let server = BackgroundServer::start().unwrap();
    let bench = Bench {
        client: Client::new(server.address()).unwrap(),
        server,
        runtime: Builder::new_multi_thread().enable_all().build().unwrap(),
        autoloader: env::var("LOCKSTEP_LOCALZET").or_else(|_| env::var("LOCKSTEP_GLOBALDATA")).ok(),
    };
    if bench.autoloader.is_none() {
        println!("No PHP figures: set LOCKSTEP_LOCALZET or LOCKSTEP_GLOBALDATA.");
    }
    println!("| call | value | PHP | {} |", TASKS.map(|n| format!("{n} tasks")).join(" | "));
    println!("|---|---|--:|--:|--:|--:|");
    let record = |id| Record { id, name: format!("user {id}"), score: f64::from(id) / 4.0 };
    bench.compare("integer", 42);
    for count in [20, 2000] {
        let records: Vec<_> = (0..count).map(record).collect();
        let tree: Value = Raw::encode(&records).unwrap().decode().unwrap();
        bench.compare(&format!("{count} records, serde"), records);
        bench.compare(&format!("{count} records, `Value`"), tree);
    }
    bench.compare("10,000 integers, serde", (0..10_000).collect::<Vec<u32>>());
    bench.compare("1 MB string", "x".repeat(1_000_000));
}

impl Bench {
    fn compare<T: ToPhp + FromPhp + Clone + Send + Sync + 'static>(&self, name: &str, value: T) {
        if env::args().skip(1).any(|word| !word.starts_with('-') && !name.contains(&word)) {
            return;
        }
        self.runtime.block_on(self.client.set(KEY, &value)).unwrap();
        for command in ["get", "set"] {
            let mut rounds = [const { Vec::new() }; 1 + TASKS.len()];
            for _ in 0..ROUNDS {
                rounds[0].extend(self.php_rate(command));
                for (rates, tasks) in rounds[1..].iter_mut().zip(TASKS) {
                    rates.push(self.runtime.block_on(self.rate(command, &value, tasks)));
                }
            }
            let [php, ours @ ..] = rounds.map(|mut rates| {
                rates.sort_by(f64::total_cmp);
                rates.get(ROUNDS / 2).copied()
            });
            let cells = ours.into_iter().flatten().map(|rate| match php {
                Some(php) => format!("{rate:.0} ({:.1}x)", rate / php),
                None => format!("{rate:.0}"),
            });
            let php = php.map(|rate| format!("{rate:.0}")).unwrap_or_default();
            println!("| {command} | {name} | {php} | {} |", cells.collect::<Vec<_>>().join(" | "));
        }
    }

    fn php_rate(&self, command: &str) -> Option<f64> {
        let output = Command::new("php")
            .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/../../ci/php/client-throughput.php"))
            .args([self.autoloader.as_ref()?, &self.server.address().to_string()])
            .args([command, KEY, &ROUND.as_secs_f64().to_string()])
            .output()
            .expect("php runs");
        let rate = String::from_utf8_lossy(&output.stdout).parse();
        Some(rate.unwrap_or_else(|_| panic!("{output:?}")))
    }

    async fn rate<T>(&self, command: &'static str, value: &T, tasks: usize) -> f64
    where
        T: ToPhp + FromPhp + Clone + Send + Sync + 'static,
    {
        let value = std::sync::Arc::new(value.clone());
        let start = Instant::now();
        let task = |_| {
            let (client, value) = (self.client.clone(), value.clone());
            async move {
                let mut calls = 0;
                while start.elapsed() < ROUND {
                    match command {
                        "get" => assert!(client.get::<T>(KEY).await.unwrap().is_some()),
                        _ => client.set(KEY, &*value).await.unwrap(),
                    }
                    calls += 1;
                }
                calls
            }
        };
        let calls: u32 = (0..tasks).map(task).collect::<JoinSet<_>>().join_all().await.iter().sum();
        f64::from(calls) / start.elapsed().as_secs_f64()
    }
}

//! The stock PHP clients on our server, and our client on the original servers. Each original
//! needs its variable set to an autoloader.

mod support;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use libtest_mimic::{Arguments, Failed};
use lockstep_client::{Client, Error, Key, Number, Raw, Value};
use lockstep_suite::target::Server;
use serde::{Deserialize, Serialize};
use support::{launch, on_originals};
use tokio::task::JoinSet;

type Outcome = Result<(), Failed>;

struct Original {
    autoloader: PathBuf,
    server: String,
}

/// Runs a function of `ci/php/interop.php` with the stock client.
fn php(autoloader: &Path, scenario: &str, servers: &[Server]) -> Outcome {
    let output = Command::new("php")
        .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/../ci/php/interop.php"))
        .arg(autoloader)
        .arg(scenario)
        .args(servers.iter().map(|server| server.endpoint().address.to_string()))
        .output()?;
    let printed = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    if output.status.success() { Ok(()) } else { Err(format!("{scenario}: {printed}").into()) }
}

fn with_client(servers: &[Server], test: impl AsyncFnOnce(Client) -> Outcome) -> Outcome {
    let client = Client::sharded(servers.iter().map(|it| it.endpoint().address))?;
    tokio::runtime::Runtime::new()?.block_on(test(client))
}

fn their_client_on_our_server(original: &Original) -> Outcome {
    php(&original.autoloader, "commands", &[launch("builtin")])
}

fn our_client_on_their_server(original: &Original) -> Outcome {
    with_client(&[launch(&original.server)], async |client| {
        assert_eq!(client.increment("k", 1).await?, None);
        assert_eq!([client.add("k", "41").await?, client.add("k", &0).await?], [true, false]);
        assert_eq!(client.increment("k", 1).await?, Some(Number::Int(42)));
        assert_eq!(client.increment("k", 0.5).await?, Some(Number::Float(42.5)));
        assert!(!client.cas("k", &42, "no").await? && client.cas("k", &42.5, "bad request").await?);
        assert_eq!(client.get::<String>("k").await?.as_deref(), Some("bad request"));
        let refused = client.add("enum", &Value::Enum("Suit:Hearts".into())).await;
        assert!(matches!(refused, Err(Error::BadRequest)), "{refused:?}");
        client.delete("k").await?;
        assert!(!client.exists("k").await?);

        let count = |client: Client| async move {
            for _ in 0..10 {
                client.update("n", |n: Option<u32>| n.unwrap_or(0) + 1).await.unwrap();
            }
        };
        vec![client.clone(); 16].into_iter().map(count).collect::<JoinSet<_>>().join_all().await;
        assert_eq!(client.get("n").await?, Some(160));
        Ok(())
    })
}

/// Far more than the server's send buffer is asked for at once, so it drops some replies.
fn dropped_replies_reach_no_wrong_call(original: &Original) -> Outcome {
    let value =
        |key: u32| format!("{key:08}").repeat(if key.is_multiple_of(2) { 100_000 } else { 1 });
    with_client(&[launch(&original.server)], async |client| {
        for key in 0..120 {
            client.set(key, &value(key)).await?;
        }
        let read = |key: u32| {
            let client = client.clone();
            async move { assert!(client.get(key).await.unwrap() == Some(value(key)), "key {key}") }
        };
        (0..120).map(read).collect::<JoinSet<_>>().join_all().await;
        Ok(())
    })
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct User {
    id: i64,
    scores: BTreeMap<u32, f64>,
    name: String,
    manager: Option<Box<User>>,
}

fn values_cross_both_ways(original: &Original) -> Outcome {
    let user = |manager: Option<User>| User {
        id: 7,
        scores: [(3, 0.00001), (10, f64::INFINITY)].into(),
        name: "Zoë".to_owned(),
        manager: manager.map(Box::new),
    };
    for server in [&original.server, "builtin"] {
        let servers = [launch(server)];
        php(&original.autoloader, "writeSamples", &servers)?;
        with_client(&servers, async |client| {
            assert_eq!(client.get("user").await?, Some(user(Some(user(None)))));
            assert_eq!(client.get("twice").await?, Some([user(None), user(None)]));
            assert_eq!(client.get("references").await?, Some([[1, 2], [1, 2]]));
            client.set("typed", &user(None)).await?;
            for name in client.get::<Vec<String>>("names").await?.ok_or("no names")? {
                let (raw, copy) = (client.get::<Raw>(&name).await?, format!("copy:{name}"));
                client.set(&copy, &raw.ok_or("no sample")?).await?;
                client.update(&copy, Option::<Value>::unwrap).await?;
            }
            Ok(())
        })?;
        php(&original.autoloader, "checkCopies", &servers)?;
    }
    Ok(())
}

fn three_shards_are_shared(original: &Original) -> Outcome {
    let servers = [&original.server, "builtin", &original.server].map(launch);
    php(&original.autoloader, "writeKeys", &servers)?;
    with_client(&servers, async |client| {
        let Some(Value::Array(keys)) = client.get("keys").await? else {
            return Err("no keys".into());
        };
        let mut per_shard = [0; 3];
        for (index, (_, key)) in (0..).zip(keys) {
            let key = match key {
                Value::Int(int) => Key::Int(int),
                Value::String(bytes) => Key::String(bytes.into()),
                other => return Err(format!("{other:?} is no key").into()),
            };
            assert!(client.cas(&key, &index, &(index + 1000)).await?, "{key:?}");
            for (count, server) in per_shard.iter_mut().zip(&servers) {
                *count += u32::from(Client::new(server.endpoint().address)?.exists(&key).await?);
            }
        }
        assert!(per_shard.iter().all(|&count| count > 10), "{per_shard:?}");
        assert_eq!(per_shard.iter().sum::<u32>(), 65);
        Ok(())
    })?;
    php(&original.autoloader, "checkKeys", &servers)
}

type Test = fn(&Original) -> Outcome;

fn main() {
    let tests: [(&str, Test); 5] = [
        ("their_client_on_our_server", their_client_on_our_server),
        ("our_client_on_their_server", our_client_on_their_server),
        ("dropped_replies_reach_no_wrong_call", dropped_replies_reach_no_wrong_call),
        ("values_cross_both_ways", values_cross_both_ways),
        ("three_shards_are_shared", three_shards_are_shared),
    ];
    let trials = tests.map(|(test_name, test)| {
        on_originals(test_name, move |name, path| {
            test(&Original { server: format!("{name}:{path}"), autoloader: path.into() })
        })
    });
    libtest_mimic::run(&Arguments::from_args(), trials.into_iter().flatten().collect()).exit();
}

//! The client against the real server.

use std::collections::HashMap;

use lockstep_client::{Client, Error, Number, Options, Raw, Value};
use lockstep_server::{BackgroundServer, Listener, MemoryStore, serve};
use tokio::task::JoinSet;

fn start() -> (BackgroundServer, Client) {
    let server = BackgroundServer::start().unwrap();
    let client = Client::new(server.address()).unwrap();
    (server, client)
}

#[tokio::test]
async fn the_six_commands() -> Result<(), Error> {
    let (_server, client) = start();
    assert_eq!(client.get::<i64>("k").await?, None);
    assert_eq!(client.increment("k", 1).await?, None);
    assert_eq!([client.add("k", &1).await?, client.add("k", &2).await?], [true, false]);
    assert_eq!(client.increment("k", 2).await?, Some(Number::Int(3)));
    assert_eq!(client.increment("k", 0.5).await?, Some(Number::Float(3.5)));
    assert!(!client.cas("k", &3, "no").await? && client.cas("k", &3.5, &false).await?);
    assert_eq!(client.get("k").await?, Some(false));
    assert!(client.exists("k").await?);
    assert!(matches!(client.get::<String>("k").await, Err(Error::Decode(_))));
    client.delete("k").await?;
    assert!(!client.exists("k").await?);
    assert!(client.cas("k", &(), &1).await?);
    client.set("k", &None::<u8>).await?;
    assert_eq!(client.get::<Value>("k").await?, None);
    Ok(())
}

#[tokio::test]
async fn keys_are_phps() -> Result<(), Error> {
    let (_server, client) = start();
    client.set(5, "int").await?;
    client.set(b"\0\xff", "bytes").await?;
    client.set(u64::MAX, "huge").await?;
    assert_eq!(client.get::<String>("5").await?.unwrap(), "int");
    assert_eq!(client.get::<String>("05").await?, None);
    assert_eq!(client.get::<String>(vec![0, 255]).await?.unwrap(), "bytes");
    assert_eq!(client.get::<String>("18446744073709551615").await?.unwrap(), "huge");
    Ok(())
}

#[tokio::test]
async fn the_words_of_a_refusal_can_be_stored() -> Result<(), Error> {
    let (_server, client) = start();
    for text in ["bad request", "bad cmd get", "bad cmd end-of-data"] {
        client.set("k", text).await?;
        assert_eq!(client.get::<String>("k").await?.unwrap(), text);
    }
    Ok(())
}

#[tokio::test]
async fn references_survive_every_write() -> Result<(), Error> {
    let (_server, client) = start();
    let raw = Raw::new(r#"a:4:{i:0;O:1:"A":1:{s:1:"a";r:2;}i:1;r:2;i:2;i:7;i:3;R:5;}"#).unwrap();
    let tree: Value = raw.decode().unwrap();
    client.set("set", &raw).await?;
    client.add("add", &tree).await?;
    client.cas("cas", &(), &raw).await?;
    for key in ["set", "add", "cas"] {
        assert!(client.cas(key, &tree, &tree).await?);
        assert_eq!(client.get::<Raw>(key).await?.unwrap(), raw);
    }
    Ok(())
}

#[tokio::test]
async fn keys_go_to_the_shard_that_crc32_names() -> Result<(), Error> {
    let shards = [start(), start(), start()];
    let client = Client::sharded(shards.iter().map(|(server, _)| server.address()))?;
    // From PHP: crc32($key) % 3.
    for (key, shard) in
        [("a", 0), ("b", 2), ("c", 0), ("g", 1), ("article:42", 2), ("", 0), ("-7", 2)]
    {
        client.set(key, &1).await?;
        assert!(shards[shard].1.exists(key).await?, "{key}");
    }
    assert!(client.exists(-7).await?);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn many_tasks_each_get_their_own_replies() {
    let (_server, client) = start();
    let mut tasks = JoinSet::new();
    for task in 0..200 {
        let client = client.clone();
        tasks.spawn(async move {
            for round in 0..20 {
                let size = if (task + round) % 40 == 0 { 400_000 } else { task };
                let value = (task, round, "x".repeat(size));
                client.set(task, &value).await.unwrap();
                assert_eq!(client.get(task).await.unwrap(), Some(value));
            }
        });
    }
    tasks.join_all().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn contended_updates_lose_nothing() {
    let (_server, client) = start();
    let mut tasks = JoinSet::new();
    for task in 0..32 {
        let client = client.clone();
        tasks.spawn(async move {
            // A HashMap writes its keys in another order every time.
            let count = |counts: Option<HashMap<u32, u32>>| {
                let mut counts = counts.unwrap_or_default();
                *counts.entry(task).or_default() += 1;
                counts
            };
            for _ in 0..10 {
                client.update("counts", count).await.unwrap();
            }
        });
    }
    tasks.join_all().await;
    let expected: HashMap<u32, u32> = (0..32).map(|task| (task, 10)).collect();
    assert_eq!(client.get("counts").await.unwrap(), Some(expected));
}

#[tokio::test]
async fn the_largest_request_passes_and_a_larger_one_is_not_sent() -> Result<(), Error> {
    let (_server, client) = start();
    let error = client.set("k", &"x".repeat(10 << 20)).await.unwrap_err();
    let Error::RequestTooLarge { size, limit } = error else { panic!("{error}") };
    let largest = "x".repeat((10 << 20) - (size - limit));
    client.set("k", &largest).await?;
    assert!(client.get("k").await? == Some(largest));
    Ok(())
}

#[tokio::test]
async fn unix_sockets() -> Result<(), Error> {
    let directory = tempfile::tempdir().unwrap();
    let address = format!("unix://{}/socket", directory.path().display());
    let options = Options { timeout: std::time::Duration::MAX, ..Options::default() };
    let client = Client::with_options([&address], options)?;
    let error = client.set("k", &1).await.unwrap_err();
    assert!(matches!(error, Error::Connect { .. }) && !error.may_have_applied(), "{error}");

    let listener = Listener::bind(&address.parse()?).await.unwrap();
    tokio::spawn(serve(listener, MemoryStore::default(), std::future::pending::<()>()));
    assert!(client.add("k", &1).await?);
    Ok(())
}

#[test]
fn a_client_outlives_a_runtime() {
    let (_server, client) = start();
    let added =
        [(); 2].map(|()| tokio::runtime::Runtime::new().unwrap().block_on(client.add("k", &1)));
    assert_eq!(added.map(Result::unwrap), [true, false]);
}

#[test]
fn addresses_are_checked_at_once() {
    assert!(matches!(Client::new("8008"), Err(Error::Address(_))));
    assert!(matches!(Client::sharded([""; 0]), Err(Error::NoAddress)));
}

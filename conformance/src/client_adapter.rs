//! The adapter for `lockstep-client`.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use futures_util::future::join_all;
use lockstep_client::{Client, Framing, Key, Number, Options, Raw, Value};
use lockstep_php::Scalar;
use lockstep_suite::client::protocol::{Answer, Call, GREETING};
use lockstep_suite::text::{number, split_word};

/// The subcommand that is the adapter for `lockstep-client`.
pub const BUILTIN_ADAPTER: &str = "client-adapter";

/// Answers the lines of standard input, until that ends.
pub fn serve(framing: Framing) -> Result<()> {
    // The connections live on a worker, so they go on while this thread waits for a line.
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
    let (mut lines, mut client) = (std::io::stdin().lines(), None);
    println!("{GREETING}");
    while let Some(line) = lines.next().transpose()? {
        let calls = match split_word(&line) {
            ("open", settings) => {
                client = Some(open(settings, framing)?);
                println!("ok");
                continue;
            }
            ("idle", milliseconds) => {
                std::thread::sleep(Duration::from_millis(number(milliseconds)?));
                println!("ok");
                continue;
            }
            ("together", count) => lines.by_ref().take(number(count)?).collect::<Result<_, _>>()?,
            _ => vec![line],
        };
        let client = client.as_ref().context("the first line must be `open`")?;
        for answer in runtime.block_on(join_all(calls.iter().map(|line| make(client, line)))) {
            let answer = answer.unwrap_or_else(|error| Answer::Error(error.to_string()));
            println!("{}", answer.line());
        }
    }
    Ok(())
}

fn open(settings: &str, framing: Framing) -> Result<Client> {
    let mut words = settings.split_whitespace();
    let mut seconds = || number(words.next().unwrap_or_default()).map(Duration::from_secs);
    let (timeout, ping_interval) = (seconds()?, Some(seconds()?));
    let options = Options { timeout, ping_interval, framing, ..Options::default() };
    Ok(Client::with_options(words, options)?)
}

async fn make(client: &Client, line: &str) -> Result<Answer> {
    let Call { name, arguments } = Call::parse(line)?;
    let decode = |text: Vec<u8>| -> Result<Value> { Ok(Raw::new(text)?.decode()?) };
    let values = arguments.into_iter().map(decode).collect::<Result<Vec<Value>>>()?;
    let key = match &values[0] {
        Value::Int(int) => Key::Int(*int),
        Value::String(bytes) => Key::String(bytes.into()),
        other => bail!("{other:?} is no key"),
    };
    let sum = |sum: Option<Number>| {
        sum.map_or(Answer::Flag(false), |it| Answer::Value(Scalar::from(it).serialize()))
    };
    Ok(match (name, &values[1..]) {
        ("get", []) => {
            let found = client.get(key).await?.unwrap_or(Value::Null);
            Answer::Value(Raw::encode(&found)?.as_bytes().to_vec())
        }
        ("set", [new]) => client.set(key, new).await.map(|()| Answer::Ok)?,
        ("delete", []) => client.delete(key).await.map(|()| Answer::Ok)?,
        ("add", [new]) => Answer::Flag(client.add(key, new).await?),
        ("cas", [old, new]) => Answer::Flag(client.cas(key, old, new).await?),
        ("increment", [Value::Int(step)]) => sum(client.increment(key, *step).await?),
        ("increment", [Value::Float(step)]) => sum(client.increment(key, *step).await?),
        (_, others) => bail!("`{name}` cannot take {others:?}"),
    })
}

//! The adapter for `lockstep-client`.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use futures_util::future::join_all;
use lockstep_client::{Client, Framing, Key, Number, Options, Raw, Value};
use lockstep_php::Scalar;

use super::protocol::{Answer, Call, GREETING};
use crate::source::split_word;
use crate::text::number;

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
            println!("{}", answer.spelled(|value| hex::encode(value)));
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

fn value(text: Vec<u8>) -> Result<Value> {
    Ok(Raw::new(text)?.decode()?)
}

fn key_in(text: Vec<u8>) -> Result<Key<'static>> {
    match value(text)? {
        Value::Int(int) => Ok(Key::Int(int)),
        Value::String(bytes) => Ok(Key::String(bytes.into())),
        other => bail!("{other:?} is no key"),
    }
}

async fn make(client: &Client, line: &str) -> Result<Answer> {
    Ok(match Call::parse(line)? {
        Call::Get { key } => {
            let found = client.get(key_in(key)?).await?.unwrap_or(Value::Null);
            Answer::Value(Raw::encode(&found)?.as_bytes().to_vec())
        }
        Call::Set { key, value: new } => {
            client.set(key_in(key)?, &value(new)?).await.map(|()| Answer::Ok)?
        }
        Call::Delete { key } => client.delete(key_in(key)?).await.map(|()| Answer::Ok)?,
        Call::Add { key, value: new } => {
            Answer::Flag(client.add(key_in(key)?, &value(new)?).await?)
        }
        Call::Cas { key, old, new } => {
            Answer::Flag(client.cas(key_in(key)?, &value(old)?, &value(new)?).await?)
        }
        Call::Increment { key, step } => {
            let step = match value(step)? {
                Value::Int(int) => Number::Int(int),
                Value::Float(float) => Number::Float(float),
                other => bail!("{other:?} is no step"),
            };
            let sum = client.increment(key_in(key)?, step).await?;
            sum.map_or(Answer::Flag(false), |sum| Answer::Value(Scalar::from(sum).serialize()))
        }
    })
}

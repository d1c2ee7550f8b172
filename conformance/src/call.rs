//! `lockstep call`.

use std::ffi::{OsStr, OsString};
use std::io::{IsTerminal, Read, Write};

use anyhow::{Context, Result, bail};
use lockstep_client::{Address, Client, Framing, Number, Options, Raw, Value};
use lockstep_php::Scalar;
use lockstep_suite::text::{escape, printable};

use crate::json::{from_json, to_json};

#[derive(clap::Args)]
pub struct Call {
    /// The server: HOST:PORT or unix:PATH
    target: Address,
    #[arg(value_parser = ["get", "set", "add", "increment", "cas", "delete"])]
    command: String,
    #[arg(allow_negative_numbers = true)]
    key: OsString,
    /// A VALUE for set and add, a STEP for increment [default: 1], or the OLD and the NEW value for cas
    #[arg(value_name = "ARGUMENT", allow_negative_numbers = true)]
    arguments: Vec<OsString>,
    /// Print PHP's serialized text, even where JSON could say the same
    #[arg(long)]
    php: bool,
    /// 2.x if the length field leaves the header out, as on localzet Server 7
    #[arg(long, value_name = "1.x|2.x", default_value_t)]
    framing: Framing,
}

impl Call {
    /// Prints the reply. The exit status is 1 if the key is missing, or the command did not apply.
    pub fn run(&self) -> Result<u8> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let (reply, has_applied) = runtime.block_on(self.ask())?;
        let is_terminal = std::io::stdout().is_terminal();
        let json =
            reply.decode().ok().filter(|_| !self.php).and_then(|it| to_json(&it, is_terminal));
        let mut shown = String::new();
        let bytes = match &json {
            // JSON leaves some control characters as they are.
            Some(json) if is_terminal => {
                shown = Vec::from_iter(json.lines().map(printable)).join("\n");
                shown.as_bytes()
            }
            Some(json) => json.as_bytes(),
            None if is_terminal => (escape(reply.as_bytes(), &mut shown), shown.as_bytes()).1,
            None => reply.as_bytes(),
        };
        match std::io::stdout().write_all(&[bytes, b"\n"].concat()) {
            Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error.into()),
            _ => Ok(u8::from(!has_applied)),
        }
    }

    async fn ask(&self) -> Result<(Raw, bool)> {
        let (framing, largest) = (self.framing, self.framing.max_request_bytes());
        let options = Options {
            framing,
            max_request_size: largest,
            max_reply_size: 2 * largest,
            ..Options::default()
        };
        let (client, key) =
            (Client::with_options([&self.target], options)?, self.key.as_encoded_bytes());
        let has_applied = match (&*self.command, &self.arguments[..]) {
            ("get", []) => match client.get(key).await? {
                Some(value) => return Ok((value, true)),
                None => return Ok((Raw::encode(&())?, false)),
            },
            ("set", [new]) => client.set(key, &value(new)?).await.map(|()| true)?,
            ("add", [new]) => client.add(key, &value(new)?).await?,
            ("increment", step @ ([] | [_])) => {
                let step = match step
                    .first()
                    .map_or(Ok(Value::Int(1)), |it| anyhow::Ok(value(it)?.decode()?))?
                {
                    Value::Int(int) => Number::Int(int),
                    Value::Float(float) => Number::Float(float),
                    _ => bail!("the step must be a number"),
                };
                match client.increment(key, step).await? {
                    Some(sum) => return Ok((Raw::new(Scalar::from(sum).serialize())?, true)),
                    None => false,
                }
            }
            ("cas", [old, new]) => client.cas(key, &value(old)?, &value(new)?).await?,
            ("delete", []) => client.delete(key).await.map(|()| true)?,
            ("set" | "add", _) => bail!("write `{} KEY VALUE`", self.command),
            ("increment", _) => bail!("write `increment KEY [STEP]`"),
            ("cas", _) => bail!("write `cas KEY OLD NEW`"),
            (command, _) => bail!("write `{command} KEY`"),
        };
        Ok((Raw::encode(&has_applied)?, has_applied))
    }
}

/// JSON or PHP's text, in canonical form. `-` stands for standard input.
fn value(argument: &OsStr) -> Result<Raw> {
    let mut text = argument.as_encoded_bytes().to_vec();
    if argument == "-" {
        text.clear();
        std::io::stdin().read_to_end(&mut text).context("cannot read standard input")?;
    }
    let text = text.trim_prefix("\u{feff}".as_bytes()).trim_ascii();
    match text {
        [b'N', b';', ..] | [_, b':', ..] if text[0] != b'"' => {
            let raw = Raw::new(text.to_vec()).context("the value is not valid PHP text")?;
            Ok(Raw::new(raw.document()?.root().serialize()?)?)
        }
        _ => {
            let hint = r#"the value is neither JSON nor PHP text; a string needs its quotes, as in '"abc"'"#;
            Ok(Raw::encode(&from_json(text).context(hint)?)?)
        }
    }
}

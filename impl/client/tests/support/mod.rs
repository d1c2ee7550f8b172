//! A server that does only what a test tells it to.

use std::time::Duration;

use lockstep_client::{Client, Error, Options};
use lockstep_wire::frame;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;

/// Turns a hang into a failure.
async fn soon<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(20), future).await.expect("the client is stuck")
}

pub struct Mock {
    listener: TcpListener,
    pub client: Client,
}

impl Mock {
    pub async fn start() -> Self {
        Self::with(Options::default()).await
    }

    pub async fn with(options: Options) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let client = Client::with_options([listener.local_addr().unwrap()], options).unwrap();
        Self { listener, client }
    }

    pub async fn accept(&self) -> Peer {
        let (stream, _) = soon(self.listener.accept()).await.unwrap();
        stream.set_nodelay(true).unwrap();
        Peer(stream)
    }

    pub fn get(&self, key: impl ToString) -> JoinHandle<Result<Option<String>, Error>> {
        let (client, key) = (self.client.clone(), key.to_string());
        tokio::spawn(async move { client.get(key).await })
    }

    pub fn add(&self, key: &'static str) -> JoinHandle<Result<bool, Error>> {
        let client = self.client.clone();
        tokio::spawn(async move { client.add(key, &1).await })
    }

    /// Proves that nothing is sent again: the next connection starts with a new request.
    pub async fn assert_starts_afresh(&self) {
        let call = self.get("fresh");
        let mut peer = self.accept().await;
        peer.expect("get", "fresh").await;
        peer.reply_text("value").await;
        assert_eq!(call.await.unwrap().unwrap().unwrap(), "value");
    }
}

pub struct Peer(pub TcpStream);

impl Peer {
    /// `None` once the client has closed.
    pub async fn request(&mut self) -> Option<String> {
        let length = soon(self.0.read_u32()).await.ok()?;
        let mut payload = vec![0; length as usize - 4];
        soon(self.0.read_exact(&mut payload)).await.unwrap();
        Some(String::from_utf8(payload).unwrap())
    }

    pub async fn expect(&mut self, command: &str, key: &str) {
        let request = self.request().await.expect("a request");
        let has = |text| request.contains(&format!(":\"{text}\";"));
        assert!(has(command) && has(key), "expected {command} {key}, got {request}");
    }

    /// The client may have closed already.
    pub async fn send(&mut self, bytes: &[u8]) {
        let _ = soon(self.0.write_all(bytes)).await;
    }

    pub async fn reply(&mut self, payload: &str) {
        self.send(&[&frame::header(payload.len()), payload.as_bytes()].concat()).await;
    }

    pub async fn reply_text(&mut self, text: &str) {
        self.reply(&format!("s:{}:\"{text}\";", text.len())).await;
    }
}

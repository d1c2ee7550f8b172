//! Any bytes as a server's answer to four pipelined calls. Each must end, and none may panic.
#![no_main]

use lockstep_client::{Client, Raw, Value};
use lockstep_fuzz::{RUNTIME, framed_lines, socket_path};
use tokio::io::AsyncWriteExt;
use tokio::net::UnixListener;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let stream = framed_lines(input);
    let path = socket_path();
    RUNTIME.block_on(async {
        let listener = UnixListener::bind(&path).unwrap();
        let client = Client::new(format!("unix:{}", path.display())).unwrap();
        let answer = async move {
            let (mut socket, _) = listener.accept().await.unwrap();
            let _ = socket.write_all(&stream).await;
            let _ = socket.shutdown().await;
            socket
        };
        let calls = async {
            tokio::join!(
                client.get::<Raw>("a"),
                client.add("b", &1),
                client.increment("c", 1),
                client.delete("d")
            )
        };
        if let (_, (Ok(Some(raw)), ..)) = tokio::join!(answer, calls) {
            let _ = raw.decode::<serde_json::Value>();
            let _ = raw.decode::<Vec<(i32, Option<String>)>>();
            let _ = raw.decode::<Value>().map(|value| Raw::encode(&value));
        }
    });
    std::fs::remove_file(path).unwrap();
});

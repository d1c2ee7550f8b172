//! Any bytes as a stream of requests. The server's decoder and store must agree with the model.
#![no_main]

use std::io::{Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;

use lockstep_fuzz::{RUNTIME, framed_lines, socket_path};
use lockstep_model::storage::Storage;
use lockstep_model::stream::next_request;
use lockstep_server::{Listener, MemoryStore, serve};
use lockstep_wire::frame;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let stream = framed_lines(input);
    let served = served(&stream);
    let (mut storage, mut unread, mut due) = (Storage::default(), &stream[..], Vec::new());
    while let Some(request) = next_request(&mut unread) {
        let response = storage.serve(&request);
        response.reply.inspect(|reply| frame::write(reply, &mut due));
        if response.closes {
            break;
        }
    }
    assert_eq!(served.escape_ascii().to_string(), due.escape_ascii().to_string());
});

fn served(stream: &[u8]) -> Vec<u8> {
    let path = socket_path();
    RUNTIME.block_on(async {
        let listener = Listener::bind(&format!("unix:{}", path.display()).parse().unwrap()).await;
        let mut client = UnixStream::connect(&path).unwrap();
        client.write_all(stream).unwrap();
        client.shutdown(Shutdown::Write).unwrap();
        let reading = tokio::task::spawn_blocking(move || {
            let mut replies = Vec::new();
            client.read_to_end(&mut replies).map(|_| replies).unwrap()
        });
        let mut replies = None;
        serve(listener.unwrap(), MemoryStore::default(), async { replies = reading.await.ok() })
            .await;
        replies.unwrap()
    })
}

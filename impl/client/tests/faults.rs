//! The client against servers that are slow, rude or wrong.

mod support;

use std::time::Duration;

use lockstep_client::{Error, Options};
use support::{Mock, Peer};

fn impatient() -> Options {
    Options { timeout: Duration::from_millis(500), ..Options::default() }
}

#[tokio::test]
async fn requests_are_the_stock_clients_bytes_and_are_pipelined() {
    let mock = Mock::start().await;
    let client = &mock.client;
    let calls = async {
        tokio::try_join!(biased; client.set("k", &[1]), client.increment(7, 1), client.cas("k", &(), "v"))
    };
    let server = async {
        let mut peer = mock.accept().await;
        for expected in [
            r#"a:3:{s:3:"cmd";s:3:"set";s:3:"key";s:1:"k";s:5:"value";a:1:{i:0;i:1;}}"#,
            r#"a:3:{s:3:"cmd";s:9:"increment";s:3:"key";i:7;s:4:"step";i:1;}"#,
            r#"a:4:{s:3:"cmd";s:3:"cas";s:3:"md5";s:32:"dcca48101505dd86b703689a604fe3c4";s:3:"key";s:1:"k";s:5:"value";s:1:"v";}"#,
        ] {
            assert_eq!(peer.request().await.unwrap(), expected);
        }
        for byte in b"\0\0\0\x08b:1;\0\0\0\x08b:0;\0\0\0\x08b:1;" {
            peer.send(&[*byte]).await;
            tokio::task::yield_now().await;
        }
    };
    assert_eq!(tokio::join!(calls, server).0.unwrap(), ((), None, true));
}

#[tokio::test]
async fn a_late_reply_answers_nothing() {
    let mock = Mock::with(impatient()).await;
    let (write, read) = (mock.add("a"), mock.get("b"));
    let mut peer = mock.accept().await;
    let (write, read) = (write.await.unwrap().unwrap_err(), read.await.unwrap().unwrap_err());
    assert!(matches!(write, Error::Timeout { may_have_applied: true, .. }), "{write}");
    assert!(write.to_string().ends_with("within 500ms; the write may have been applied"));
    assert!(matches!(read, Error::Timeout { may_have_applied: false, .. }), "{read}");
    peer.reply("b:1;").await;
    peer.reply_text("late").await;
    // The read may have had a moment left to connect again, so any connection may be the next.
    let next = mock.get("next");
    loop {
        let mut peer = mock.accept().await;
        if peer.request().await.is_some_and(|request| request.contains("next")) {
            peer.reply_text("on time").await;
            break assert_eq!(next.await.unwrap().unwrap().unwrap(), "on time");
        }
    }
}

#[tokio::test]
async fn the_reply_to_a_cancelled_call_is_discarded() {
    let mock = Mock::start().await;
    let cancelled = mock.get("a");
    let mut peer = mock.accept().await;
    peer.expect("get", "a").await;
    cancelled.abort();
    let next = mock.get("b");
    peer.expect("get", "b").await;
    peer.reply_text("for a").await;
    peer.reply_text("for b").await;
    assert_eq!(next.await.unwrap().unwrap().unwrap(), "for b");
}

#[tokio::test]
async fn a_call_cancelled_before_it_is_sent_is_not_sent() {
    let mock = Mock::start().await;
    tokio::select! {
        biased;
        _ = mock.client.delete("a") => unreachable!(),
        () = async {} => {}
    }
    mock.assert_starts_afresh().await;
}

#[tokio::test]
async fn a_close_in_mid_reply_fails_a_write_and_repeats_a_read() {
    let mock = Mock::start().await;
    let (write, read) = (mock.add("a"), mock.get("b"));
    let mut peer = mock.accept().await;
    peer.expect("add", "a").await;
    peer.expect("get", "b").await;
    peer.send(b"\0\0\0\x08b:").await;
    drop(peer);
    let error = write.await.unwrap().unwrap_err();
    assert!(matches!(error, Error::ConnectionLost { .. }) && error.may_have_applied(), "{error}");
    let mut peer = mock.accept().await;
    peer.expect("get", "b").await;
    peer.reply("N;").await;
    assert_eq!(read.await.unwrap().unwrap(), None);
}

#[tokio::test]
async fn a_read_is_repeated_only_once() {
    let mock = Mock::start().await;
    let read = mock.get("a");
    for _ in 0..2 {
        mock.accept().await.expect("get", "a").await;
    }
    let error = read.await.unwrap().unwrap_err();
    assert!(matches!(error, Error::ConnectionLost { .. }) && !error.may_have_applied(), "{error}");
    mock.assert_starts_afresh().await;
}

#[tokio::test]
async fn a_write_that_never_left_whole_is_known_not_to_be_applied() {
    let mock = Mock::with(Options { max_request_size: usize::MAX, ..impatient() }).await;
    // More than the kernel buffers for a server that does not read.
    let error = mock.client.set("k", &"x".repeat(64 << 20)).await.unwrap_err();
    assert!(matches!(error, Error::Timeout { may_have_applied: false, .. }), "{error}");
}

#[tokio::test]
async fn a_connection_closed_while_idle_costs_no_write() {
    let mock = Mock::start().await;
    for has_runtime_noticed in [true, false, true, false] {
        let write = mock.add("a");
        let mut peer = mock.accept().await;
        peer.expect("add", "a").await;
        peer.reply("b:1;").await;
        assert!(write.await.unwrap().unwrap());
        drop(peer);
        match has_runtime_noticed {
            true => tokio::time::sleep(Duration::from_millis(20)).await,
            false => std::thread::sleep(Duration::from_millis(20)),
        }
    }
    mock.assert_starts_afresh().await;
}

#[tokio::test]
async fn wrong_replies_are_typed_errors_that_end_the_connection() {
    for (reply, message, may_have_applied) in [
        (&b"\0\0\0\x17s:11:\"bad request\";"[..], "refused the request: bad request", false),
        (b"\0\0\0\x17s:11:\"bad cmd add\";", "refused the request: bad cmd add", false),
        (b"\0\0\0\x08i:1;", "sent `i:1;`, which does not answer", true),
        (b"\0\0\0\0", "sent a frame of length 0", true),
        (b"HTTP/1.1 400", "a reply of 1213486160 bytes, over the limit of 16777216", true),
    ] {
        let mock = Mock::start().await;
        let (first, second) = (mock.add("a"), mock.add("b"));
        let mut peer = mock.accept().await;
        peer.expect("add", "a").await;
        peer.expect("add", "b").await;
        peer.send(&[reply, b"\0\0\0\x08b:1;"].concat()).await;
        let error = first.await.unwrap().unwrap_err();
        assert!(error.to_string().contains(message), "{error}");
        assert_eq!(error.may_have_applied(), may_have_applied, "{error}");
        assert!(second.await.unwrap().unwrap_err().may_have_applied());
        assert_eq!(peer.request().await, None);
        mock.assert_starts_afresh().await;
    }
}

#[tokio::test]
async fn the_reply_limit_is_exact_and_needs_only_the_header() {
    let mock = Mock::with(Options { max_reply_size: 12, ..Options::default() }).await;
    let (fits, too_large) = (mock.get("a"), mock.get("b"));
    let mut peer = mock.accept().await;
    peer.expect("get", "a").await;
    peer.send(b"\0\0\0\x0cs:1:\"x\";\0\0\0\x0d").await;
    assert_eq!(fits.await.unwrap().unwrap().unwrap(), "x");
    assert!(matches!(too_large.await.unwrap(), Err(Error::ReplyTooLarge { size: 13, .. })));
}

#[tokio::test]
async fn a_reply_that_nobody_asked_for_answers_nothing() {
    let mock = Mock::start().await;
    let write = mock.add("a");
    let mut peer = mock.accept().await;
    peer.expect("add", "a").await;
    peer.send(b"\0\0\0\x08b:1;\0\0\0\x08b:").await;
    assert!(write.await.unwrap().unwrap());
    assert_eq!(peer.request().await, None);
    mock.assert_starts_afresh().await;
}

#[tokio::test]
async fn an_idle_connection_is_pinged_until_the_client_is_dropped() {
    let ping_interval = Some(Duration::from_millis(10));
    let mock = Mock::with(Options { ping_interval, ..Options::default() }).await;
    let read = mock.get("a");
    let mut peer = mock.accept().await;
    peer.expect("get", "a").await;
    peer.reply("N;").await;
    assert_eq!(read.await.unwrap().unwrap(), None);
    for _ in 0..3 {
        assert_eq!(peer.request().await.unwrap(), "ping");
    }
    drop(mock);
    for _ in 0..1000 {
        let Some(request) = peer.request().await else { return };
        assert_eq!(request, "ping");
    }
    panic!("the connection stayed open");
}

#[tokio::test]
async fn update_hashes_the_servers_bytes_and_gives_up() {
    let mock = Mock::with(Options { update_attempts: 3, ..Options::default() }).await;
    let server = async {
        let mut peer = mock.accept().await;
        for _ in 0..3 {
            peer.expect("get", "k").await;
            peer.reply("d:1.50;").await;
            peer.expect("cas", "d25116a9efaf3a9bb2c0c4f88ea56517").await;
            peer.reply("b:0;").await;
        }
    };
    let (result, ()) = tokio::join!(mock.client.update("k", |_: Option<f64>| 2.0), server);
    assert!(matches!(result, Err(Error::Contended { attempts: 3 })), "{result:?}");
}

/// Takes the gets of `large`, `b` and `c`, and answers the first with a full send buffer's worth.
async fn fill_send_buffer(mock: &Mock) -> Peer {
    let mut peer = mock.accept().await;
    for key in ["large", "b", "c"] {
        peer.expect("get", key).await;
    }
    peer.reply_text(&"x".repeat(1 << 20)).await;
    peer
}

#[tokio::test]
async fn a_dropped_reply_does_not_shift_the_next_onto_its_call() {
    let mock = Mock::start().await;
    let [large, b, c] = ["large", "b", "c"].map(|key| mock.get(key));
    let mut peer = fill_send_buffer(&mock).await;
    peer.reply_text("for c").await;
    assert_eq!(large.await.unwrap().unwrap().unwrap().len(), 1 << 20);
    peer.expect("cmd", "end-of-data").await;
    peer.reply_text("bad cmd end-of-data").await;

    let mut peer = mock.accept().await;
    for (key, call) in [("b", b), ("c", c)] {
        peer.expect("get", key).await;
        peer.reply_text(key).await;
        assert_eq!(call.await.unwrap().unwrap().unwrap(), key);
    }
}

#[tokio::test]
async fn replies_that_were_only_slow_are_delivered() {
    let mock = Mock::start().await;
    let [_large, b, c] = ["large", "b", "c"].map(|key| mock.get(key));
    let mut peer = fill_send_buffer(&mock).await;
    peer.expect("cmd", "end-of-data").await;
    peer.reply_text("for b").await;
    peer.reply_text("for c").await;
    assert_eq!(b.await.unwrap().unwrap().unwrap(), "for b");
    assert_eq!(c.await.unwrap().unwrap().unwrap(), "for c");
    mock.assert_starts_afresh().await;
}

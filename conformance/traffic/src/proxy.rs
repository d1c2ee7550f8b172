//! Accepts clients, and gives each a relay to the server.

use std::cell::RefCell;
use std::future::poll_fn;
use std::io;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use lockstep_php::Address;
use lockstep_server::{Accepted, Listener};
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpStream, UnixStream};
use tokio::task::{JoinSet, LocalSet};
use tokio::time::{sleep, timeout};

use crate::console::Console;
use crate::feed::Seen;
use crate::pipe::Stream;
use crate::relay::{Hub, Relay};

/// How soon what was seen reaches the file and the shadow.
const TICK: Duration = Duration::from_millis(50);
/// How long a request may keep others from its key, and the proxy from stopping.
const PATIENCE_TICKS: u32 = 20;
/// How long a client may go on sending after the server has closed.
const LINGER: Duration = Duration::from_secs(2);

/// Relays from `listen` to `server` until `is_over`.
pub(super) fn run(
    listen: &Address,
    socket_mode: u32,
    server: &Address,
    hub: Hub,
    console: Console,
    is_over: impl Fn() -> bool,
) -> Result<Hub> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let (free_numbers, last_warning) = Default::default();
    let proxy = Rc::new(Proxy {
        server: server.clone(),
        hub: hub.into(),
        console,
        free_numbers,
        last_warning,
    });
    LocalSet::new().block_on(&runtime, async {
        let listener = Listener::bind_with_mode(listen, socket_mode)
            .await
            .with_context(|| format!("cannot listen on {listen}"))?;
        proxy.console.listening(listener.address());
        let mut relays = JoinSet::new();
        tokio::select! {
            () = proxy.accept(listener, &mut relays) => {}
            () = proxy.keep_time(is_over) => {}
        }
        // A write that the server has been sent should get its reply.
        proxy.hub.borrow_mut().is_stopping = true;
        let deadline = Instant::now() + TICK * PATIENCE_TICKS;
        proxy.keep_time(|| proxy.hub.borrow().turns.is_idle() || Instant::now() > deadline).await;
        relays.shutdown().await;
        anyhow::Ok(())
    })?;
    let mut hub = proxy.hub.take();
    hub.feed.flush();
    Ok(hub)
}

struct Proxy {
    server: Address,
    hub: RefCell<Hub>,
    console: Console,
    /// A closed connection's number is used again, so a recording names no more than were open at once.
    free_numbers: RefCell<Vec<u32>>,
    last_warning: RefCell<Option<Instant>>,
}

impl Proxy {
    async fn keep_time(&self, is_over: impl Fn() -> bool) {
        while !is_over() {
            sleep(TICK).await;
            let hub = &mut *self.hub.borrow_mut();
            hub.turns.tick(PATIENCE_TICKS, &mut hub.feed);
            hub.feed.flush();
            hub.warnings.drain(..).for_each(|warning| self.console.warn(&warning));
            self.console.count(hub.feed.requests);
        }
    }

    async fn accept(self: &Rc<Self>, listener: Listener, relays: &mut JoinSet<()>) {
        let mut fresh_numbers = 1..;
        loop {
            let client: Box<dyn Stream> = match listener.accept().await {
                Ok(Accepted::Tcp(stream, _)) => Box::new(stream),
                Ok(Accepted::Unix(stream, _)) => Box::new(stream),
                Err(error) => {
                    self.warn(&format!("cannot accept a client: {error}"));
                    sleep(TICK).await;
                    continue;
                }
            };
            let number = self.free_numbers.borrow_mut().pop().or_else(|| fresh_numbers.next());
            relays.spawn_local(self.clone().serve(client, number.unwrap_or_default()));
            while relays.try_join_next().is_some() {}
        }
    }

    async fn serve(self: Rc<Self>, mut client: Box<dyn Stream>, number: u32) {
        match connect(&self.server).await {
            Ok(mut server) => {
                let mut relay = Relay::new(&self.hub, number);
                poll_fn(|context| relay.poll(&mut *client, &mut *server, context)).await;
            }
            Err(error) => {
                self.warn(&format!("cannot connect to {}: {error}", self.server));
                self.hub.borrow_mut().feed.push(Seen::Gap);
            }
        }
        self.free_numbers.borrow_mut().push(number);
        // Closing with input unread resets the connection, which can destroy the last reply.
        if client.shutdown().await.is_ok() {
            let _ = timeout(LINGER, tokio::io::copy(&mut client, &mut tokio::io::sink())).await;
        }
    }

    /// What troubles one client troubles them all, so it is said only now and then.
    fn warn(&self, trouble: &str) {
        let mut last = self.last_warning.borrow_mut();
        if last.is_none_or(|time| time.elapsed() > Duration::from_secs(10)) {
            *last = Some(Instant::now());
            self.console.warn(trouble);
        }
    }
}

async fn connect(address: &Address) -> io::Result<Box<dyn Stream>> {
    Ok(match address {
        Address::Tcp(host_and_port) => {
            let stream = TcpStream::connect(host_and_port).await?;
            stream.set_nodelay(true)?;
            Box::new(stream)
        }
        Address::Unix(path) => Box::new(UnixStream::connect(path).await?),
    })
}

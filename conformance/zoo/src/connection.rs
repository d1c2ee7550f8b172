//! One connection of a correct server, and the places where a fault can interfere.

use std::collections::HashMap;
use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::atomic::Ordering;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};
use std::{mem, thread};

use lockstep_model::commands::Command;
use lockstep_model::frame::{Framing, frame};
use lockstep_model::request::{Request, interpret};
use lockstep_model::stream::next_request;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::store::{Shared, Step};

#[derive(Clone, Copy, Debug)]
pub(crate) enum Hook {
    /// Changes the key under which a value is kept.
    Key(fn(&mut Vec<u8>)),
    /// Changes a value on its way into the store.
    Value(fn(&mut Vec<u8>)),
    /// Changes the outcome of a command, under the store's lock.
    Step(fn(&mut Step<'_>)),
    /// Answers a command in its own way, taking the lock as it likes, or passes with `None`.
    Unlocked(fn(&mut Connection, &[u8], &Command) -> Option<Vec<u8>>),
    /// Acts on the connection.
    Event(fn(&mut Connection, Event<'_>)),
    /// Writes replies in pieces, which is no fault.
    Fragments,
}

pub(crate) enum Event<'e> {
    Opened,
    /// This many bytes were appended to `input`.
    Read(usize),
    /// A frame was taken from `input`, and is about to run.
    Frame(&'e mut Vec<u8>),
    /// The last frame was refused, and `is_closing` is set.
    Refused,
    /// `replies` are about to be sent.
    Flush,
    Closed,
}

pub(crate) struct Connection {
    hooks: Arc<[Hook]>,
    stream: Arc<TcpStream>,
    pub shared: Arc<Shared>,
    /// Unparsed from `consumed` on.
    pub input: Vec<u8>,
    pub consumed: usize,
    /// Payloads that answer the latest read.
    pub replies: Vec<Vec<u8>>,
    pub frames: u64,
    /// Of the latest frame.
    pub payload: Vec<u8>,
    /// Since the read before the latest one.
    pub silence: Duration,
    /// Leaves the rest of `input` for after the next read.
    pub is_paused: bool,
    pub is_closing: bool,
    /// For the fault's own use.
    pub memo: HashMap<Vec<u8>, Vec<u8>>,
}

impl Connection {
    pub fn new(hooks: Arc<[Hook]>, stream: TcpStream, shared: Arc<Shared>) -> Self {
        let (input, replies, memo) = Default::default();
        Self {
            hooks,
            stream: Arc::new(stream),
            payload: Vec::new(),
            silence: Duration::ZERO,
            shared,
            input,
            consumed: 0,
            replies,
            frames: 0,
            is_paused: false,
            is_closing: false,
            memo,
        }
    }

    /// Whether the client has shut its sending side by now.
    pub fn is_half_closed(&self) -> bool {
        let watched = &mut [PollFd::new(&self.stream, PollFlags::RDHUP)];
        poll(watched, Some(&Timespec::default())) == Ok(1)
    }

    pub fn serve(mut self) -> io::Result<()> {
        let (socket, mut last_read) = (self.stream.clone(), Instant::now());
        let mut stream = &*socket;
        stream.set_nodelay(true)?;
        let output = spawn_writer(stream.try_clone()?, matches!(self.hooks[0], Hook::Fragments));
        self.shared.connections.fetch_add(1, Ordering::SeqCst);
        self.raise(Event::Opened);
        let mut buffer = vec![0; 1 << 16];
        while !self.is_closing
            && let Ok(count @ 1..) = stream.read(&mut buffer)
        {
            (self.silence, last_read) = (last_read.elapsed(), Instant::now());
            self.input.extend_from_slice(&buffer[..count]);
            self.raise(Event::Read(count));
            self.run_frames();
            self.raise(Event::Flush);
            let mut bytes = Vec::new();
            self.replies.drain(..).for_each(|reply| bytes.extend(frame(&reply)));
            self.is_closing |= !bytes.is_empty() && output.send(bytes).is_err();
        }
        self.raise(Event::Closed);
        self.shared.connections.fetch_sub(1, Ordering::SeqCst);
        drop(output);
        // Closing with unread input would reset the connection, and lose the last replies.
        io::copy(&mut stream, &mut io::sink()).map(drop)
    }

    fn raise(&mut self, event: Event<'_>) {
        let hook = self
            .hooks
            .iter()
            .find_map(|it| if let Hook::Event(it) = it { Some(*it) } else { None });
        if let Some(hook) = hook {
            hook(self, event);
        }
    }

    fn run_frames(&mut self) {
        while !self.is_closing && !mem::take(&mut self.is_paused) {
            let mut rest = &self.input[self.consumed..];
            let request = match Framing::V1.take_request(&mut rest) {
                Ok(None) => break,
                Ok(Some(payload)) => {
                    let mut payload = payload.to_vec();
                    self.consumed = self.input.len() - rest.len();
                    self.frames += 1;
                    self.raise(Event::Frame(&mut payload));
                    self.payload = payload;
                    interpret(&self.payload)
                }
                Err(_) => {
                    self.consumed = self.input.len();
                    next_request(&mut rest).expect("a bad length is refused at once")
                }
            };
            let (reply, is_refused) = match request {
                Request::Ping => (None, false),
                Request::Refused(message) => (Some(message), true),
                Request::Failed => (None, true),
                Request::Command { key, command } => {
                    self.run(key, command).map_or((None, true), |reply| (Some(reply), false))
                }
            };
            self.replies.extend(reply);
            if is_refused {
                self.is_closing = true;
                self.raise(Event::Refused);
            }
        }
        self.input.drain(..mem::take(&mut self.consumed));
    }

    fn run(&mut self, mut key: Vec<u8>, mut command: Command) -> Option<Vec<u8>> {
        let (hooks, mut reply) = (self.hooks.clone(), None);
        for hook in hooks.iter() {
            match (hook, &mut command) {
                (Hook::Key(change), _) => change(&mut key),
                (
                    Hook::Value(change),
                    Command::Set { value } | Command::Add { value } | Command::Cas { value, .. },
                ) => change(value),
                (Hook::Unlocked(answer), command) => reply = answer(self, &key, command),
                _ => {}
            }
        }
        let tamper = |step: &mut Step<'_>| {
            hooks.iter().for_each(|hook| {
                if let Hook::Step(change) = hook {
                    change(step)
                }
            });
        };
        reply.or_else(|| self.shared.clone().lock().run(&key, &command, self, tamper))
    }
}

/// A thread of its own, so that a client that writes before it reads is not blocked.
fn spawn_writer(mut stream: TcpStream, fragments: bool) -> mpsc::Sender<Vec<u8>> {
    let (sender, batches) = mpsc::channel::<Vec<u8>>();
    thread::spawn(move || {
        for (number, batch) in batches.into_iter().enumerate() {
            let cut = if fragments { number % 11 % batch.len() } else { 0 };
            stream.write_all(&batch[..cut])?;
            if fragments {
                thread::yield_now();
            }
            stream.write_all(&batch[cut..])?;
        }
        stream.shutdown(Shutdown::Write)
    });
    sender
}

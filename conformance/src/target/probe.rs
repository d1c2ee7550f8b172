//! Where a launched server can listen, and whether it does.

use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::time::Duration;

use lockstep_php::Scalar;
use lockstep_wire::{Address, encode};

use crate::namespace::Namespace;
use crate::wire::link::Link;
use crate::wire::script::{Event, framed};

/// Free addresses on loopback, all different.
pub(crate) fn free_addresses(count: usize) -> io::Result<Vec<SocketAddr>> {
    let listeners = (0..count).map(|_| TcpListener::bind((Ipv4Addr::LOCALHOST, 0)));
    listeners.collect::<io::Result<Vec<_>>>()?.iter().map(TcpListener::local_addr).collect()
}

/// What a `get` meets, or `None` if nothing listens.
pub(crate) fn first_event(address: &Address) -> Option<Event> {
    const TIMEOUT: Duration = Duration::from_secs(1);
    let mut link = Link::connect(address, TIMEOUT).ok()?;
    let key = Scalar::string(&Namespace::fresh().key(b"")).serialize();
    Some(link.ask(&framed(|out| encode::get(&key, out)), TIMEOUT))
}

/// Whether a `get` gets a reply.
pub(crate) fn answers(address: &Address) -> bool {
    matches!(first_event(address), Some(Event::Reply(_)))
}

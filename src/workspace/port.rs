//! A TCP port for each run.

use crate::model::*;
use std::{
    collections::BTreeSet,
    hash::{DefaultHasher, Hash, Hasher},
    net::{Ipv4Addr, TcpListener},
    sync::{Mutex, PoisonError},
};

/// Below the ports that systems hand out for outgoing connections.
const FIRST: u16 = 20_000;
const COUNT: u16 = 10_000;

static LEASED: Mutex<BTreeSet<u16>> = Mutex::new(BTreeSet::new());

pub(super) struct Lease(pub u16);

impl Lease {
    /// A workspace gets the same port each time, unless that is taken.
    pub fn take(workspace: &str) -> Outcome<Self> {
        let mut hasher = DefaultHasher::new();
        workspace.hash(&mut hasher);
        let start = (hasher.finish() % u64::from(COUNT)) as u16;
        let mut leased = LEASED.lock().unwrap_or_else(PoisonError::into_inner);
        let mut ports = (0..COUNT).map(|step| FIRST + (start + step) % COUNT);
        let free = ports.find(|port| TcpListener::bind((Ipv4Addr::LOCALHOST, *port)).is_ok() && leased.insert(*port));
        free.map(Self).ok_or_else(|| Failure::Passing("No port from 20000 to 29999 is free on 127.0.0.1.".into()))
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        LEASED.lock().unwrap_or_else(PoisonError::into_inner).remove(&self.0);
    }
}

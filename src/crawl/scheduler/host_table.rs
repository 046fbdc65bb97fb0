//! The leased hosts, indexed so that a step of the scheduler looks only at those that have changed.
//!
//! Hosts that may send wait in a ready queue, and those with something to do later are sleepers, in order of time. A
//! host is indexed afresh after it has been borrowed mutably, and when its time has come.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;

use super::host::Host;
use crate::model::HostId;
use crate::model::time::Timestamp;

/// A host's place in the ready queue: those with the fewest requests in flight, and then the longest idle, go first.
pub type Turn = (usize, Timestamp, HostId);

#[derive(Default)]
pub struct HostTable {
    hosts: BTreeMap<HostId, Entry>,
    /// The hosts whose index entries may be out of date.
    changed: BTreeSet<HostId>,
    ready: BTreeSet<Turn>,
    sleepers: BTreeSet<(Timestamp, HostId)>,
    stalled: BTreeSet<HostId>,
    running_low: usize,
    idle: usize,
}

struct Entry {
    host: Host,
    indexed: Indexed,
}

/// What the indexes say of one host.
#[derive(Clone, Copy, Default)]
struct Indexed {
    turn: Option<Turn>,
    wake_at: Option<Timestamp>,
    is_running_low: bool,
    is_idle: bool,
}

impl HostTable {
    pub fn len(&self) -> usize {
        self.hosts.len()
    }

    pub fn insert(&mut self, host: Host) {
        let id = host.lease.host;
        self.remove(id);
        self.hosts.insert(id, Entry { host, indexed: Indexed::default() });
        self.changed.insert(id);
    }

    pub fn remove(&mut self, id: HostId) -> Option<Host> {
        let Entry { host, indexed } = self.hosts.remove(&id)?;
        self.replace_in_indexes(id, indexed, Indexed::default());
        Some(host)
    }

    pub fn get_mut(&mut self, id: HostId) -> Option<&mut Host> {
        let entry = self.hosts.get_mut(&id)?;
        self.changed.insert(id);
        Some(&mut entry.host)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Host> {
        self.hosts.values().map(|entry| &entry.host)
    }

    /// Borrows every host. It is for what happens once in a commit or a heartbeat, and not for each request.
    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Host> {
        self.changed = self.hosts.keys().copied().collect();
        self.hosts.values_mut().map(|entry| &mut entry.host)
    }

    /// Brings the indexes up to date. The methods below are right only after it.
    pub fn refresh(&mut self, now: Timestamp) {
        self.changed.extend(self.sleepers.iter().take_while(|&&(at, _)| at <= now).map(|&(_, id)| id));
        while let Some(id) = self.changed.pop_first() {
            let Some(Entry { host, indexed }) = self.hosts.get_mut(&id) else { continue };
            let new = Indexed {
                turn: host.can_start(now).then(|| (host.in_flight(), host.throttle.politeness.last_start, id)),
                wake_at: host.wake_at(now),
                is_running_low: host.is_running_low(now),
                is_idle: host.is_starved() || host.is_done(now),
            };
            if host.has_stalled(now) {
                self.stalled.insert(id);
            }
            let old = std::mem::replace(indexed, new);
            self.replace_in_indexes(id, old, new);
        }
    }

    /// The first host in the ready queue, or the next after one that has had its turn.
    pub fn next_ready(&self, after: Option<Turn>) -> Option<Turn> {
        self.ready.range((after.map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded)).next().copied()
    }

    /// The hosts that have been found stalled since the last call.
    pub fn take_stalled(&mut self) -> BTreeSet<HostId> {
        std::mem::take(&mut self.stalled)
    }

    pub fn wake_at(&self) -> Option<Timestamp> {
        self.sleepers.first().map(|&(at, _)| at)
    }

    pub fn any_is_running_low(&self) -> bool {
        self.running_low > 0
    }

    /// Whether any host is starved or done, so that it can do nothing until the next commit.
    pub fn any_is_idle(&self) -> bool {
        self.idle > 0
    }

    fn replace_in_indexes(&mut self, id: HostId, old: Indexed, new: Indexed) {
        if old.turn != new.turn {
            if let Some(turn) = old.turn {
                self.ready.remove(&turn);
            }
            self.ready.extend(new.turn);
        }
        if old.wake_at != new.wake_at {
            if let Some(at) = old.wake_at {
                self.sleepers.remove(&(at, id));
            }
            self.sleepers.extend(new.wake_at.map(|at| (at, id)));
        }
        self.running_low = self.running_low + usize::from(new.is_running_low) - usize::from(old.is_running_low);
        self.idle = self.idle + usize::from(new.is_idle) - usize::from(old.is_idle);
    }
}

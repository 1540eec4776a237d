//! The light mesh of `watch --probe`: each adapter sends small datagrams to a few peers, and counts those that arrive.
//!
//! Nothing is echoed, so a loss has a direction, and the port answers nobody.

mod peer;
mod rdma;
mod udp;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::{Duration, Instant, SystemTime};

use railcheck_model::{PROBE_RATE, ProbeAddress, ProbeCounts};
use serde::{Deserialize, Serialize};

use crate::Adapter;
use peer::{Packet, Peer};

/// Few wake-ups matter more to a job than few packets, so they go in bursts.
const ROUNDS_PER_SECOND: u32 = 5;
const ROUND: Duration = Duration::from_millis(1000 / ROUNDS_PER_SECOND as u64);
/// After a longer pause the receive queue may have overflowed, which is no loss of the network's.
const PAUSE: Duration = Duration::from_millis(600);
const REOPEN_AFTER: Duration = Duration::from_secs(3);

/// One adapter's part in the mesh.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ProbePlan {
    pub rail: usize,
    /// The node's place among those that are watched, as with each of its peers.
    pub node: usize,
    /// Packets without it are passed over.
    pub token: u64,
    pub adapter: Adapter,
    pub peers: Vec<(usize, ProbeAddress)>,
}

/// A packet, and when it arrived if that is known.
type Arrival = (Vec<u8>, Option<i64>);

/// What carries the datagrams. Errors are in words.
trait Wire {
    /// An error if it no longer holds.
    fn address(&mut self) -> Result<ProbeAddress, String>;
    /// In how many rounds one packet is timed.
    fn rounds_per_timing(&self) -> u32;
    /// False if this host's own queue is full. A packet that has no route counts as sent, and so as lost.
    fn send(&mut self, to: ProbeAddress, bytes: &[u8], is_timed: bool) -> Result<bool, String>;
    fn wait(&mut self, limit: Duration) -> Result<(), String>;
    fn receive(&mut self) -> Result<Option<Arrival>, String>;
}

struct State {
    plan: ProbePlan,
    peers: BTreeMap<usize, Peer>,
    address: Option<Result<ProbeAddress, String>>,
    counts: ProbeCounts,
    last_round: Instant,
}

impl State {
    fn set_address(&mut self, address: Result<ProbeAddress, String>) {
        if self.address.as_ref() != Some(&address) {
            self.counts.address = Some(address.clone());
            self.address = Some(address);
        }
    }
}

/// Its thread ends when it is dropped.
pub struct Prober(Arc<Mutex<State>>);

fn lock(state: &Mutex<State>) -> MutexGuard<'_, State> {
    state.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Nanoseconds since 1970, which is the clock of the kernel's own stamps.
fn now() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as i64
}

impl Prober {
    pub fn start(plan: ProbePlan) -> Self {
        let (adapter, token) = (plan.adapter.clone(), plan.token);
        let state = State {
            plan,
            peers: BTreeMap::new(),
            address: None,
            counts: ProbeCounts::default(),
            last_round: Instant::now(),
        };
        let state = Arc::new(Mutex::new(state));
        let shared = Arc::downgrade(&state);
        std::thread::spawn(move || {
            while let Err(why) = open(&adapter, token).and_then(|mut wire| run(wire.as_mut(), &shared)) {
                let Some(state) = shared.upgrade() else { return };
                lock(&state).set_address(Err(why));
                drop(state);
                std::thread::sleep(REOPEN_AFTER);
            }
        });
        Self(state)
    }

    /// False if the plan is for another adapter, and so needs a new prober.
    pub fn adopt(&self, plan: &ProbePlan) -> bool {
        let mut state = lock(&self.0);
        let is_own = state.plan.rail == plan.rail && state.plan.adapter == plan.adapter;
        if is_own {
            state.counts.address = state.address.clone();
            state.plan.peers.clone_from(&plan.peers);
            state.peers.retain(|node, _| plan.peers.iter().any(|(peer, _)| peer == node));
        }
        is_own
    }

    /// What has happened since the last call.
    pub fn take_counts(&self) -> ProbeCounts {
        let mut state = lock(&self.0);
        let counts = std::mem::replace(&mut state.counts, ProbeCounts { was_steady: true, ..ProbeCounts::default() });
        ProbeCounts {
            rail: state.plan.rail,
            was_steady: counts.was_steady && state.last_round.elapsed() < PAUSE,
            paths: state.peers.iter_mut().map(|(node, peer)| peer.take_counts(*node)).collect(),
            ..counts
        }
    }
}

fn open(adapter: &Adapter, token: u64) -> Result<Box<dyn Wire>, String> {
    Ok(match adapter {
        Adapter::Tcp(adapter) => Box::new(udp::Udp::open(adapter).map_err(|error| error.to_string())?),
        Adapter::Rdma(adapter) => Box::new(rdma::Rdma::open(adapter, token as u32)?),
    })
}

fn run(wire: &mut dyn Wire, shared: &Weak<Mutex<State>>) -> Result<(), String> {
    let session = now() as u32;
    let mut due = Instant::now();
    for round in (0..ROUNDS_PER_SECOND).cycle() {
        let Some(state) = shared.upgrade() else { break };
        let address = wire.address()?;
        lock(&state).set_address(Ok(address));
        note_lateness(&state, due);
        let is_timed = round % wire.rounds_per_timing() == 0;
        send_round(wire, &state, session, is_timed)?;
        // The jitter keeps two nodes from sending in step for long.
        let jitter = Duration::from_micros(now() as u64 % 40_000);
        due = (due + ROUND - Duration::from_millis(20) + jitter).max(Instant::now());
        loop {
            wire.wait(due.saturating_duration_since(Instant::now()))?;
            receive_all(wire, &state)?;
            if Instant::now() >= due {
                break;
            }
        }
    }
    Ok(())
}

fn note_lateness(state: &Mutex<State>, due: Instant) {
    let mut state = lock(state);
    state.counts.host_micros = state.counts.host_micros.max(due.elapsed().as_micros() as i64);
    if state.last_round.elapsed() > PAUSE {
        state.counts.was_steady = false;
        state.peers.values_mut().for_each(Peer::start_counting_anew);
    }
    state.last_round = Instant::now();
}

/// The lock is not held while the wire is used, since a driver can hang.
fn send_round(wire: &mut dyn Wire, state: &Mutex<State>, session: u32, is_timed: bool) -> Result<(), String> {
    let ProbePlan { token, node, peers, .. } = lock(state).plan.clone();
    for (peer, address) in peers {
        let (mut sequence, echo) = lock(state).peers.entry(peer).or_default().next_to_send();
        for number in 0..PROBE_RATE / ROUNDS_PER_SECOND {
            let timing = (is_timed && number == 0).then(|| echo.timing_at(now()));
            let packet = Packet { token, session, sender: node as u32, sequence, timing };
            if !wire.send(address, &packet.to_bytes(), timing.is_some())? {
                lock(state).counts.was_steady = false;
                break;
            }
            sequence = sequence.wrapping_add(1);
        }
        lock(state).peers.entry(peer).or_default().sequence = sequence;
    }
    Ok(())
}

fn receive_all(wire: &mut dyn Wire, state: &Mutex<State>) -> Result<(), String> {
    // A flood from outside must not keep the prober from sending.
    const MOST_AT_ONCE: usize = 2048;
    for _ in 0..MOST_AT_ONCE {
        let Some((bytes, arrival)) = wire.receive()? else { break };
        let mut state = lock(state);
        if let Some(packet) = Packet::from_bytes(&bytes).filter(|packet| packet.token == state.plan.token)
            && let Some(peer) = state.peers.get_mut(&(packet.sender as usize))
        {
            peer.count(&packet, arrival);
        }
    }
    Ok(())
}

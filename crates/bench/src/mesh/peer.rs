//! The probes' packets, and what they tell of one path.

use std::time::{Duration, Instant};

use railcheck_model::PathCounts;

/// A packet may be overtaken by this many before it counts as lost.
const REORDERING: u32 = u16::BITS;
/// The coordinator counts a longer silence itself, if it knows that the peer was sending.
const SILENCE: Duration = Duration::from_secs(1);

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Packet {
    pub token: u64,
    /// Of the sender's prober, whose sequence numbers start from 0.
    pub session: u32,
    pub sender: u32,
    pub sequence: u32,
    pub timing: Option<Timing>,
}

/// As in NTP's symmetric mode, each end subtracts only times of its own clock. All are in nanoseconds.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(super) struct Timing {
    sent: i64,
    /// The `sent` of the last timed packet from the other end, or 0; and the time since that arrived.
    echoed: i64,
    held: i64,
}

impl Packet {
    pub(super) fn to_bytes(self) -> Vec<u8> {
        let Timing { sent, echoed, held } = self.timing.unwrap_or_default();
        let sender = u64::from(self.session) << 32 | u64::from(self.sender);
        [self.token, sender, self.sequence.into(), sent as u64, echoed as u64, held as u64]
            .map(u64::to_be_bytes)
            .concat()
    }

    pub(super) fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let words: [[u8; 8]; 6] = bytes.as_chunks().0.try_into().ok()?;
        let [token, sender, sequence, sent, echoed, held] = words.map(u64::from_be_bytes);
        let timing = (sent != 0).then_some(Timing { sent: sent as i64, echoed: echoed as i64, held: held as i64 });
        Some(Self { token, session: (sender >> 32) as u32, sender: sender as u32, sequence: sequence as u32, timing })
    }
}

/// The last timed packet of the other end.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Echo {
    sent: i64,
    arrived: i64,
}

impl Echo {
    pub(super) fn timing_at(self, now: i64) -> Timing {
        Timing { sent: now, echoed: self.sent, held: now - self.arrived }
    }
}

struct Window {
    session: u32,
    highest: u32,
    /// A bit for the highest, and for each number below it.
    seen: u16,
    last_heard: Instant,
}

#[derive(Default)]
pub(super) struct Peer {
    /// Of the next packet to it.
    pub sequence: u32,
    echo: Echo,
    window: Option<Window>,
    received: u32,
    lost: u32,
    shortest_micros: Option<u32>,
}

impl Peer {
    pub(super) fn next_to_send(&self) -> (u32, Echo) {
        (self.sequence, self.echo)
    }

    pub(super) fn start_counting_anew(&mut self) {
        self.window = None;
    }

    pub(super) fn count(&mut self, packet: &Packet, arrival: Option<i64>) {
        self.received += 1;
        match &mut self.window {
            Some(window) if window.session == packet.session && window.last_heard.elapsed() < SILENCE => {
                self.lost = self.lost.saturating_add(window.add(packet.sequence));
            }
            window => {
                let (session, highest) = (packet.session, packet.sequence);
                *window = Some(Window { session, highest, seen: u16::MAX, last_heard: Instant::now() });
            }
        }
        let Some((timing, arrived)) = packet.timing.zip(arrival) else { return };
        self.echo = Echo { sent: timing.sent, arrived };
        // Over a longer time, the clocks' drift would pass for delay.
        let is_fresh = timing.echoed != 0 && (0..2_000_000_000).contains(&timing.held);
        let round_trip = arrived.wrapping_sub(timing.echoed).wrapping_sub(timing.held);
        if let Some(micros) = u32::try_from(round_trip / 1000).ok().filter(|_| is_fresh) {
            self.shortest_micros = Some(self.shortest_micros.map_or(micros, |shortest| shortest.min(micros)));
        }
    }

    pub(super) fn take_counts(&mut self, node: usize) -> PathCounts {
        (node, std::mem::take(&mut self.received), std::mem::take(&mut self.lost), self.shortest_micros.take())
    }
}

impl Window {
    /// Returns how many packets are now known to be lost.
    fn add(&mut self, sequence: u32) -> u32 {
        self.last_heard = Instant::now();
        let behind = self.highest.wrapping_sub(sequence);
        if behind < u32::MAX / 2 {
            self.seen |= 1u16.checked_shl(behind).unwrap_or(0);
            return 0;
        }
        let ahead = sequence.wrapping_sub(self.highest);
        let leaving = self.seen >> (REORDERING - ahead.min(REORDERING));
        self.seen = self.seen.checked_shl(ahead).unwrap_or(0) | 1;
        self.highest = sequence;
        ahead - leaving.count_ones()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn packet(sequence: u32, timing: Option<Timing>) -> Packet {
        let packet = Packet { token: 7, session: 1, sender: 3, sequence, timing };
        assert_eq!(Packet::from_bytes(&packet.to_bytes()), Some(packet));
        packet
    }

    fn lost(sequences: impl IntoIterator<Item = u32>) -> u32 {
        let mut peer = Peer::default();
        sequences.into_iter().for_each(|sequence| peer.count(&packet(sequence, None), None));
        peer.take_counts(3).2
    }

    #[test]
    fn only_packets_that_never_arrive_are_lost() {
        assert_eq!(lost(500..600), 0);
        assert_eq!(lost((0..100).filter(|number| ![5, 6, 40].contains(number))), 3);
        assert_eq!(lost((0..10).chain(50..100)), 40);
        assert_eq!(lost([0, 2, 1, 5, 3, 4, 4].into_iter().chain(6..50)), 0);
        assert_eq!(lost((u32::MAX - 20..=u32::MAX).chain(1..30)), 1);
    }

    #[test]
    fn the_round_trip_leaves_out_the_hosts_and_their_clocks_offset() {
        let (mut a, mut b) = (Peer::default(), Peer::default());
        let (start, offset, wire) = (1_000_000_000, 77_000_000_000, 40_000);
        b.count(&packet(0, Some(a.next_to_send().1.timing_at(start))), Some(start + wire + offset));
        let reply = start + 150_000_000;
        a.count(&packet(0, Some(b.next_to_send().1.timing_at(reply + offset))), Some(reply + wire));
        assert_eq!((a.take_counts(0).3, b.take_counts(0).3), (Some(80), None));
    }
}

//! The largest IP packet that crosses a path. It is probed with UDP that may not be fragmented, which needs no
//! root, and which segmentation offload can't disguise as it does TCP.

use std::net::{SocketAddr, UdpSocket};
use std::time::{Duration, Instant};

use rustix::net::sockopt::{self, Ipv4PathMtuDiscovery, Ipv6PathMtuDiscovery};

use crate::Stop;

/// Every IPv4 path carries this.
const SMALLEST: u32 = 576;
/// With a tenth of all packets lost, six tries all fail about once in 20,000 probes.
const TRIES: u32 = 6;
const WAIT: Duration = Duration::from_millis(40);

/// None if not even small probes are answered, as behind a firewall that passes only TCP.
pub(super) fn find(socket: &UdpSocket, peer: SocketAddr, token: &[u8; 16], mtu: u32) -> Option<u32> {
    let header_bytes = if peer.is_ipv4() {
        sockopt::set_ip_mtu_discover(socket, Ipv4PathMtuDiscovery::PROBE).ok()?;
        28
    } else {
        sockopt::set_ipv6_mtu_discover(socket, Ipv6PathMtuDiscovery::PROBE).ok()?;
        48
    };
    socket.set_read_timeout(Some(WAIT)).ok()?;
    let crosses = |size: u32| size > header_bytes + 16 && probe(socket, peer, token, (size - header_bytes) as usize);
    if crosses(mtu) {
        return Some(mtu);
    }
    if !crosses(SMALLEST) {
        return None;
    }
    // Nearly every narrow path is at 1500, so that is tried before the search.
    let mut guesses = [1500, 1501].into_iter();
    let (mut passes, mut fails) = (SMALLEST, mtu);
    while passes + 1 < fails {
        let size = guesses.find(|size| (passes + 1..fails).contains(size)).unwrap_or(passes.midpoint(fails));
        *(if crosses(size) { &mut passes } else { &mut fails }) = size;
    }
    // The first probe may have met only a peer that was slow to start.
    Some(if crosses(mtu) { mtu } else { passes })
}

fn probe(socket: &UdpSocket, peer: SocketAddr, token: &[u8; 16], length: usize) -> bool {
    let mut packet = token.to_vec();
    packet.resize(length, 0);
    (0..TRIES).any(|_| {
        let deadline = Instant::now() + WAIT;
        let mut reply = [0; 20];
        let sent = socket.send_to(&packet, peer).is_ok();
        while sent && Instant::now() < deadline {
            if socket.recv(&mut reply).is_ok() && reply[..] == receipt(token, length)[..] {
                return true;
            }
        }
        false
    })
}

/// The receipt is small, so a probe tests one direction only.
pub(super) fn answer(socket: &UdpSocket, token: &[u8; 16], stop: &Stop) {
    let mut packet = vec![0; 1 << 16];
    if socket.set_read_timeout(Some(Duration::from_millis(5))).is_err() {
        return stop.wait();
    }
    while !stop.is_set() {
        if let Ok((length, sender)) = socket.recv_from(&mut packet)
            && packet[..length].starts_with(token)
        {
            // A lost receipt is retried by the sender.
            let _ = socket.send_to(&receipt(token, length), sender);
        }
    }
}

fn receipt(token: &[u8; 16], length: usize) -> Vec<u8> {
    [token.as_slice(), &(length as u32).to_be_bytes()].concat()
}

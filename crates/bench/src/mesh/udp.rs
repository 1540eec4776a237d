//! Probes over UDP. The kernel stamps each as it arrives, so the prober need not wake for it, and a busy host does
//! not look like a slow network.

use std::io;
use std::net::UdpSocket;
use std::time::Duration;

use railcheck_model::ProbeAddress;
use railcheck_native::socket::{note_arrival_times, receive_with_time};

use super::{Arrival, Wire};
use crate::TcpAdapter;

pub(super) struct Udp(UdpSocket);

impl Udp {
    pub(super) fn open(adapter: &TcpAdapter) -> io::Result<Self> {
        let socket = crate::tcp::datagram(adapter)?;
        socket.set_nonblocking(true)?;
        // The kernel cuts this down to its limit, which by default holds over a second of probes.
        socket2::SockRef::from(&socket).set_recv_buffer_size(1 << 20)?;
        socket2::SockRef::from(&socket).set_send_buffer_size(1 << 20)?;
        note_arrival_times(&socket)?;
        Ok(Self(socket))
    }
}

impl Wire for Udp {
    fn address(&mut self) -> Result<ProbeAddress, String> {
        self.0.local_addr().map(ProbeAddress::Udp).map_err(|error| error.to_string())
    }

    fn rounds_per_timing(&self) -> u32 {
        1
    }

    /// Packets that wait for a dead neighbour's address stay charged to the socket. So the buffer may be full through
    /// no fault of this peer.
    fn send(&mut self, to: ProbeAddress, bytes: &[u8], _: bool) -> Result<bool, String> {
        let ProbeAddress::Udp(to) = to else { return Ok(true) };
        Ok(!self.0.send_to(bytes, to).is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock))
    }

    fn wait(&mut self, limit: Duration) -> Result<(), String> {
        std::thread::sleep(limit);
        Ok(())
    }

    fn receive(&mut self) -> Result<Option<Arrival>, String> {
        let mut buffer = [0; 64];
        Ok(receive_with_time(&self.0, &mut buffer).ok().map(|(length, arrival)| (buffer[..length].to_vec(), arrival)))
    }
}

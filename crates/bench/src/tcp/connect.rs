//! Opening ports, and admitting only the peer that holds the test's token.

use std::collections::VecDeque;
use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::time::{Duration, Instant};

use railcheck_model::{Cause, Failure};
use socket2::{Domain, Socket, Type};

use super::{broken, is_tick};
use crate::{Stop, TcpAdapter, Test};

/// Covers two lost SYNs, which are resent after 1 and 3 s.
const DIAL_TIMEOUT: Duration = Duration::from_secs(4);
/// Longer than dialling, so that the end that knows why it failed reports first.
const ACCEPT_TIMEOUT: Duration = Duration::from_secs(12);
const PORTS_TRIED: u16 = 1000;
const MAX_UNPROVEN: usize = 256;
const WELCOME: u8 = 1;

fn bound(adapter: &TcpAdapter, kind: Type, port: u16) -> io::Result<Socket> {
    let address = SocketAddr::new(adapter.address, port);
    let socket = Socket::new(Domain::for_address(address), kind, None)?;
    if let Some(interface) = &adapter.interface {
        // Before Linux 5.7 this needs root. The source address alone then picks the interface.
        let _ = socket.bind_device(Some(interface.as_bytes()));
    }
    socket.bind(&address.into())?;
    Ok(socket)
}

fn first_free(adapter: &TcpAdapter, kind: Type) -> io::Result<Socket> {
    let first = adapter.first_port.unwrap_or(0);
    (first..=first.saturating_add(PORTS_TRIED - 1))
        .map(|port| bound(adapter, kind, port))
        .find(|result| !matches!(result, Err(error) if error.kind() == io::ErrorKind::AddrInUse))
        .unwrap_or_else(|| Err(io::Error::other(format!("every port from {first} is in use"))))
}

pub(super) fn listen(adapter: &TcpAdapter) -> io::Result<TcpListener> {
    let socket = first_free(adapter, Type::STREAM)?;
    socket.listen(1024)?;
    socket.set_nonblocking(true)?;
    Ok(socket.into())
}

pub(crate) fn datagram(adapter: &TcpAdapter) -> io::Result<UdpSocket> {
    Ok(first_free(adapter, Type::DGRAM)?.into())
}

pub(super) fn dial(adapter: &TcpAdapter, peer: SocketAddr, test: &Test) -> Result<Vec<TcpStream>, Failure> {
    let dial_one = |_: u32| {
        let socket = bound(adapter, Type::STREAM, 0)?;
        socket.connect_timeout(&peer.into(), DIAL_TIMEOUT)?;
        let mut stream = TcpStream::from(socket);
        stream.set_read_timeout(Some(DIAL_TIMEOUT))?;
        stream.write_all(&test.token)?;
        stream.read_exact(&mut [0])?;
        Ok(stream)
    };
    let streams: io::Result<Vec<TcpStream>> = (0..test.parallel).map(dial_one).collect();
    streams.map_err(|error| Failure::new(Cause::NoAnswer, format!("TCP connect to {peer}: {error}")))
}

/// Never blocks on one caller, so a stranger that connects and says nothing holds nobody up.
pub(super) fn accept(listener: &TcpListener, test: &Test, stop: &Stop) -> Result<Vec<TcpStream>, Failure> {
    let mut admitted = Vec::new();
    let mut unproven = VecDeque::new();
    let mut deadline = Instant::now() + ACCEPT_TIMEOUT;
    while admitted.len() < test.parallel as usize {
        if stop.is_set() || Instant::now() > deadline {
            return Err(Failure::new(Cause::NoAnswer, "the peer did not connect"));
        }
        match listener.accept() {
            Ok((stream, _)) if stream.set_nonblocking(true).is_ok() => unproven.push_back(stream),
            _ => std::thread::sleep(Duration::from_millis(1)),
        }
        if unproven.len() > MAX_UNPROVEN {
            unproven.pop_front();
        }
        for mut stream in std::mem::take(&mut unproven) {
            let mut token = [0; 16];
            match stream.peek(&mut token) {
                Ok(16) if token == test.token => {
                    stream.read_exact(&mut token).and_then(|()| stream.write_all(&[WELCOME])).map_err(broken)?;
                    admitted.push(stream);
                    deadline = Instant::now() + ACCEPT_TIMEOUT;
                }
                Ok(1..16) => unproven.push_back(stream),
                Err(error) if is_tick(&error) => unproven.push_back(stream),
                _ => {}
            }
        }
    }
    Ok(admitted)
}

#[cfg(test)]
mod tests {
    use railcheck_model::{Bytes, End, LinkTest};

    use super::*;

    #[test]
    fn strangers_are_turned_away_and_hold_nobody_up() {
        let adapter = TcpAdapter {
            address: [127, 0, 0, 1].into(),
            interface: None,
            mtu: None,
            first_port: None,
            pci_address: None,
        };
        let test = Test {
            kind: LinkTest::Bandwidth,
            end: End::To,
            duration: Duration::ZERO,
            size: Bytes(1),
            parallel: 2,
            token: [7; 16],
            adapter: crate::Adapter::Tcp(adapter.clone()),
        };
        let listener = listen(&adapter).unwrap();
        let place = listener.local_addr().unwrap();
        let strangers = [&[][..], &[7; 15], &[8; 4096]].map(|words| {
            let mut stream = TcpStream::connect(place).unwrap();
            stream.write_all(words).map(|()| stream).unwrap()
        });
        let (admitted, dialled) = std::thread::scope(|scope| {
            let dialled = scope.spawn(|| dial(&adapter, place, &test).unwrap());
            (accept(&listener, &test, &Stop::default()).unwrap(), dialled.join().unwrap())
        });
        assert!(
            admitted
                .iter()
                .map(|stream| stream.peer_addr().unwrap())
                .eq(dialled.iter().map(|stream| stream.local_addr().unwrap()))
        );
        assert!(strangers.iter().all(|mut stream| !matches!(stream.read(&mut [0]), Ok(1))));
    }
}

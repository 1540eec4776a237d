//! The TCP engine. The receiving end listens, and the sending end connects.

mod bandwidth;
mod connect;
mod latency;
mod loss;
mod path_mtu;
mod probe;

use std::io;
use std::net::{SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::time::Duration;

use railcheck_model::{Cause, End, Failure, LinkTest, Reading};
use serde::{Deserialize, Serialize};
use socket2::SockRef;

pub(crate) use connect::datagram;

use crate::cpu::CpuWait;
use crate::{Side, Stop, TcpAdapter, Test};

/// How long a blocked call waits before it looks whether the test was stopped.
const TICK: Duration = Duration::from_millis(50);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Address {
    socket: SocketAddr,
    probe_port: u16,
    mtu: Option<u32>,
}

pub(crate) struct TcpSide {
    test: Test,
    adapter: TcpAdapter,
    address: Address,
    peer: Option<Address>,
    listener: Option<TcpListener>,
    probe: Option<UdpSocket>,
    streams: Vec<TcpStream>,
}

impl TcpSide {
    pub(crate) fn open(test: Test, adapter: TcpAdapter) -> Result<Self, Failure> {
        let setup = |error: io::Error| {
            Failure::new(Cause::Setup, format!("could not open a port on {}: {error}", adapter.address))
        };
        let listener = (test.end == End::To).then(|| connect::listen(&adapter)).transpose().map_err(setup)?;
        let probe = (test.kind == LinkTest::Reach).then(|| connect::datagram(&adapter)).transpose().map_err(setup)?;
        let port =
            |bound: Option<io::Result<SocketAddr>>| bound.and_then(Result::ok).map_or(0, |address| address.port());
        let address = Address {
            socket: SocketAddr::new(adapter.address, port(listener.as_ref().map(TcpListener::local_addr))),
            probe_port: port(probe.as_ref().map(UdpSocket::local_addr)),
            mtu: adapter.mtu,
        };
        Ok(Self { test, adapter, address, peer: None, listener, probe, streams: Vec::new() })
    }

    fn reach(&self, stop: &Stop) -> Reading {
        let (Some(probe), Some(peer)) = (&self.probe, &self.peer) else { return Reading::default() };
        let wait = CpuWait::start();
        if self.test.end == End::To {
            probe::answer(probe, &self.test.token, stop);
            return Reading { cpu_wait: wait.share(), ..Reading::default() };
        }
        let mtu = self.adapter.mtu.zip(peer.mtu).map(|(ours, theirs)| ours.min(theirs).min(u16::MAX.into()));
        let target = SocketAddr::new(peer.socket.ip(), peer.probe_port);
        let path_mtu = mtu.and_then(|mtu| path_mtu::find(probe, target, &self.test.token, mtu));
        let lost = path_mtu.and_then(|_| loss::share(probe, target, &self.test.token));
        Reading { mtu, path_mtu, lost, cpu_wait: wait.share(), ..Reading::default() }
    }
}

impl Side for TcpSide {
    fn address(&self) -> crate::Address {
        crate::Address::Tcp(self.address.clone())
    }

    fn connect(&mut self, peer: crate::Address, stop: &Stop) -> Result<(), Failure> {
        let crate::Address::Tcp(peer) = peer else {
            return Err(Failure::new(Cause::Setup, "the peer is not using TCP"));
        };
        // Taking the listener closes the port as soon as the peer is in.
        self.streams = match self.listener.take() {
            Some(listener) => connect::accept(&listener, &self.test, stop)?,
            None => connect::dial(&self.adapter, peer.socket, &self.test)?,
        };
        self.peer = Some(peer);
        for stream in &self.streams {
            // No lingering: on close, unsent data is dropped instead of leaking into the next test.
            let settings = [
                stream.set_nonblocking(false),
                stream.set_read_timeout(Some(TICK)),
                stream.set_write_timeout(Some(TICK)),
                stream.set_nodelay(self.test.kind == LinkTest::Latency),
                SockRef::from(stream).set_linger(Some(Duration::ZERO)),
            ];
            settings.into_iter().collect::<io::Result<()>>().map_err(broken)?;
        }
        Ok(())
    }

    fn run(&mut self, stop: &Stop) -> Result<Reading, Failure> {
        match (self.test.kind, self.test.end, self.streams.first()) {
            (LinkTest::Bandwidth, End::From, _) => bandwidth::send(&self.streams, &self.test, stop),
            (LinkTest::Bandwidth, End::To, _) => bandwidth::receive(&self.streams, &self.test, stop),
            (LinkTest::Latency, End::From, Some(stream)) => latency::ping(stream, &self.test, stop),
            (LinkTest::Latency, End::To, Some(stream)) => latency::echo(stream, &self.test, stop),
            (LinkTest::Reach, ..) | (LinkTest::Latency, _, None) => Ok(self.reach(stop)),
        }
    }
}

fn broken(error: io::Error) -> Failure {
    Failure::new(Cause::NoAnswer, format!("the TCP connection failed: {error}"))
}

/// Whether a call merely ran into its time limit or a signal.
fn is_tick(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted)
}

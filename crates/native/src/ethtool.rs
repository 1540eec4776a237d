//! An interface's rings, channels and offloads, by the ioctl of linux/ethtool.h. These reads need no root.

use std::os::fd::AsRawFd;

use rustix::net::{AddressFamily, SocketType, socket};

const GET_RINGS: u32 = 0x10;
const GET_PAUSE: u32 = 0x12;
const GET_FLAGS: u32 = 0x25;
const GET_CHANNELS: u32 = 0x3c;
const FLAG_LRO: u32 = 1 << 15;

/// Each of these commands fills a struct of at most nine 32-bit words, of which the first is the command.
fn query(interface: &str, command: u32) -> Option<[u32; 9]> {
    let socket = socket(AddressFamily::INET, SocketType::DGRAM, None).ok()?;
    let mut words = [command, 0, 0, 0, 0, 0, 0, 0, 0];
    // SAFETY: ifreq holds only integers and pointers, for which zero is valid.
    let mut request: libc::ifreq = unsafe { std::mem::zeroed() };
    let name = request.ifr_name.get_mut(..=interface.len())?;
    name.iter_mut().zip(interface.bytes()).for_each(|(place, byte)| *place = byte as libc::c_char);
    request.ifr_ifru.ifru_data = words.as_mut_ptr().cast();
    // SAFETY: the name ends in a zero, and `words` has room for what these commands write.
    (unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCETHTOOL as _, &mut request) } == 0).then_some(words)
}

/// Receive and transmit, each as the size in use and the largest.
pub fn rings(interface: &str) -> Option<[[u32; 2]; 2]> {
    query(interface, GET_RINGS).map(|words| [[words[5], words[1]], [words[8], words[4]]])
}

/// The combined channels in use, and the most.
pub fn channels(interface: &str) -> Option<[u32; 2]> {
    query(interface, GET_CHANNELS).map(|words| [words[8], words[4]])
}

pub fn large_receive_offload(interface: &str) -> Option<bool> {
    query(interface, GET_FLAGS).map(|words| words[1] & FLAG_LRO != 0)
}

/// Whether pause frames are both honoured and sent.
pub fn pause(interface: &str) -> Option<bool> {
    query(interface, GET_PAUSE).map(|words| words[2] != 0 && words[3] != 0)
}

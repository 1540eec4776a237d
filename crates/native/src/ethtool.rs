//! An interface's rings, channels, offloads and statistics, by the ioctl of linux/ethtool.h. These reads need no root.

use std::os::fd::AsRawFd;

use rustix::net::{AddressFamily, SocketType, socket};

const GET_RINGS: u32 = 0x10;
const GET_PAUSE: u32 = 0x12;
const GET_STRINGS: u32 = 0x1b;
const GET_STATISTICS: u32 = 0x1d;
const GET_FLAGS: u32 = 0x25;
const GET_SET_SIZES: u32 = 0x37;
const GET_CHANNELS: u32 = 0x3c;
/// ETH_SS_STATS.
const STATISTICS: u32 = 1;
const FLAG_LRO: u32 = 1 << 15;

/// # Safety
/// `data` must start with a command, and have room for all that the command writes.
unsafe fn ioctl<T>(interface: &str, data: &mut [T]) -> Option<()> {
    let socket = socket(AddressFamily::INET, SocketType::DGRAM, None).ok()?;
    // SAFETY: ifreq holds only integers and pointers, for which zero is valid.
    let mut request: libc::ifreq = unsafe { std::mem::zeroed() };
    let name = request.ifr_name.get_mut(..=interface.len())?;
    name.iter_mut().zip(interface.bytes()).for_each(|(place, byte)| *place = byte as libc::c_char);
    request.ifr_ifru.ifru_data = data.as_mut_ptr().cast();
    // SAFETY: the name ends in a zero, and the caller vouches for the room.
    (unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCETHTOOL as _, &mut request) } == 0).then_some(())
}

fn query(interface: &str, command: u32) -> Option<[u32; 9]> {
    let mut words = [command, 0, 0, 0, 0, 0, 0, 0, 0];
    // SAFETY: each command that comes here fills a struct of at most nine words.
    unsafe { ioctl(interface, &mut words) }.map(|()| words)
}

/// How many statistics to make room for. The kernel writes as many as the driver has by then, which rises with its
/// channels, so this is well over their number now.
fn room_for_statistics(interface: &str) -> Option<usize> {
    let mut words = [GET_SET_SIZES, 0, 1 << STATISTICS, 0, 0];
    // SAFETY: struct ethtool_sset_info is four words, and one for each set that is asked for.
    unsafe { ioctl(interface, &mut words) }?;
    (words[4] > 0).then_some(2 * words[4] as usize + 8192)
}

/// The names that `ethtool -S` prints, in the order of `statistics`.
pub fn statistic_names(interface: &str) -> Option<Vec<String>> {
    const NAME_WORDS: usize = 8;
    let mut words = vec![0; 3 + NAME_WORDS * room_for_statistics(interface)?];
    words[..2].copy_from_slice(&[GET_STRINGS, STATISTICS]);
    // SAFETY: struct ethtool_gstrings is three words, and the names.
    unsafe { ioctl(interface, &mut words) }?;
    let name = |words: &[u32]| {
        words.iter().flat_map(|word| word.to_ne_bytes()).take_while(|byte| *byte != 0).map(char::from).collect()
    };
    Some(words[3..].chunks(NAME_WORDS).take(words[2] as usize).map(name).collect())
}

/// On mlx5 this costs several firmware commands.
pub fn statistics(interface: &str) -> Option<Vec<u64>> {
    let mut values = vec![0; 1 + room_for_statistics(interface)?];
    // The command and the count share the first eight bytes. All supported machines are little-endian.
    values[0] = u64::from(GET_STATISTICS);
    // SAFETY: struct ethtool_stats is those two words, and the values.
    unsafe { ioctl(interface, &mut values) }?;
    Some(values.get(1..=(values[0] >> 32) as usize)?.to_vec())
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

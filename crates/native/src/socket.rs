//! Socket options that no safe crate offers.

use std::io;
use std::net::{TcpStream, UdpSocket};
use std::os::fd::AsRawFd;

/// The segments that this connection has sent again, over its whole life.
pub fn retransmits(stream: &TcpStream) -> io::Result<u32> {
    // SAFETY: tcp_info holds only integers, for which zero is valid.
    let mut info: libc::tcp_info = unsafe { std::mem::zeroed() };
    let mut length = size_of::<libc::tcp_info>() as libc::socklen_t;
    // SAFETY: the kernel writes at most `length` bytes to `info`.
    let status = unsafe {
        libc::getsockopt(stream.as_raw_fd(), libc::IPPROTO_TCP, libc::TCP_INFO, (&raw mut info).cast(), &mut length)
    };
    if status == 0 { Ok(info.tcpi_total_retrans) } else { Err(io::Error::last_os_error()) }
}

/// A reader is woken only once this many bytes wait, or at its timeout.
pub fn wake_at(stream: &TcpStream, bytes: i32) -> io::Result<()> {
    // SAFETY: the option's value is one int.
    let status = unsafe {
        libc::setsockopt(stream.as_raw_fd(), libc::SOL_SOCKET, libc::SO_RCVLOWAT, (&raw const bytes).cast(), 4)
    };
    if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

/// Drops up to `most` received bytes without copying them, and returns their count: 0 at the end of the stream.
pub fn discard(stream: &TcpStream, most: usize) -> io::Result<usize> {
    // SAFETY: with MSG_TRUNC, TCP never writes to the buffer (tcp(7)); a kernel that tried would get EFAULT.
    let count = unsafe { libc::recv(stream.as_raw_fd(), std::ptr::null_mut(), most, libc::MSG_TRUNC) };
    usize::try_from(count).map_err(|_| io::Error::last_os_error())
}

/// Has the kernel note when each datagram arrives, for `receive_with_time`.
pub fn note_arrival_times(socket: &UdpSocket) -> io::Result<()> {
    let on = 1;
    // SAFETY: the option's value is one int.
    let status = unsafe {
        libc::setsockopt(socket.as_raw_fd(), libc::SOL_SOCKET, libc::SO_TIMESTAMPNS, (&raw const on).cast(), 4)
    };
    if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

/// A datagram's length, and its arrival in nanoseconds since 1970.
pub fn receive_with_time(socket: &UdpSocket, buffer: &mut [u8]) -> io::Result<(usize, Option<i64>)> {
    let mut piece = libc::iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len: buffer.len() };
    let mut control = [0u64; 8];
    // SAFETY: msghdr holds only integers and pointers, for which zero is valid.
    let mut message: libc::msghdr = unsafe { std::mem::zeroed() };
    (message.msg_iov, message.msg_iovlen) = (&mut piece, 1);
    (message.msg_control, message.msg_controllen) = (control.as_mut_ptr().cast(), size_of_val(&control));
    // SAFETY: the buffers are as long as the message says.
    let count = unsafe { libc::recvmsg(socket.as_raw_fd(), &mut message, 0) };
    let count = usize::try_from(count).map_err(|_| io::Error::last_os_error())?;
    // SAFETY: the header is null or lies in `control`, and one of this type is followed by a timespec.
    let time = unsafe {
        let header = libc::CMSG_FIRSTHDR(&message);
        (!header.is_null() && (*header).cmsg_type == libc::SCM_TIMESTAMPNS)
            .then(|| libc::CMSG_DATA(header).cast::<libc::timespec>().read_unaligned())
    };
    Ok((count, time.map(|time| time.tv_sec * 1_000_000_000 + time.tv_nsec)))
}

//! One small RDMA round trip, then full-size packets there and back.

use railcheck_model::{Cause, Failure, Reading};
use railcheck_native::verbs::{Verb, WorkId};

use super::RdmaSide;
use super::queue::Queue;
use crate::Stop;
use crate::cpu::CpuWait;

/// Two packets at the largest MTU.
pub(super) const LARGE_BYTES: usize = 8192;
const SMALL_BYTES: usize = 8;
pub(super) const RECEIVES: u32 = 2;

/// Not every EFA device has RDMA, so there the peer echoes sends, each of one packet.
pub(super) fn arm(side: &mut RdmaSide) -> Result<(), Failure> {
    if side.adapter.is_efa {
        let receive = side.queue.prepare(0, Verb::Receive, LARGE_BYTES..2 * LARGE_BYTES, RECEIVES as usize);
        side.queue.receives.push(receive);
        side.queue.post(receive)?;
    }
    Ok(())
}

pub(super) fn run(side: &mut RdmaSide, stop: &Stop) -> Result<Reading, Failure> {
    match (side.adapter.is_efa, side.initiates()) {
        (true, true) => send_and_await_echoes(side, stop),
        (false, true) => write_and_read(side, stop),
        (is_efa, false) => {
            // The other end reports what went wrong.
            if is_efa {
                let _ = echo(&mut side.queue, stop);
            }
            stop.wait();
            Ok(Reading::default())
        }
    }
}

fn lost_large_packets(failure: Failure, small: &str, mtu: u32) -> Failure {
    match failure.cause {
        Cause::RetryExceeded | Cause::NoAnswer => Failure::new(
            Cause::LargePacketsLost,
            format!("an {SMALL_BYTES}-byte {small} arrived, but {mtu}-byte packets did not"),
        ),
        _ => failure,
    }
}

fn send_and_await_echoes(side: &mut RdmaSide, stop: &Stop) -> Result<Reading, Failure> {
    let (queue, mtu) = (&mut side.queue, side.mtu_bytes);
    queue.fill(0..mtu as usize)?;
    let [small, large] = [SMALL_BYTES, mtu as usize].map(|size| queue.prepare(0, Verb::Send, 0..size, 1));
    let mut exchange = |message: WorkId| {
        queue.post(message)?;
        // The send and its echo complete in either order.
        if queue.wait(stop)? < 2 {
            queue.wait(stop)?;
        }
        Ok(())
    };
    let wait = CpuWait::start();
    exchange(small)?;
    exchange(large).map_err(|failure| lost_large_packets(failure, "send", mtu))?;
    let verified = queue.verify(LARGE_BYTES..LARGE_BYTES + mtu as usize, 0)?;
    Ok(Reading { cpu_wait: wait.share(), verified: Some(verified), ..Reading::default() })
}

fn echo(queue: &mut Queue, stop: &Stop) -> Result<(), Failure> {
    let mut echoed = 0;
    while echoed < RECEIVES {
        for index in 0..queue.wait(stop)? {
            let completion = queue.channel.completion(index);
            if queue.receives.contains(&completion.work()) {
                let length = (completion.received_bytes() as usize).min(LARGE_BYTES);
                let answer = queue.prepare(0, Verb::Send, LARGE_BYTES..LARGE_BYTES + length, 1);
                queue.post(answer)?;
                echoed += 1;
            }
        }
    }
    Ok(())
}

fn write_and_read(side: &mut RdmaSide, stop: &Stop) -> Result<Reading, Failure> {
    let (queue, mtu) = (&mut side.queue, side.mtu_bytes);
    let (sent, returned) = (0..LARGE_BYTES, LARGE_BYTES..2 * LARGE_BYTES);
    queue.fill(sent.clone())?;
    let small = queue.prepare(0, Verb::Write { remote_offset: 0 }, 0..SMALL_BYTES, 1);
    let there = queue.prepare(0, Verb::Write { remote_offset: 0 }, sent, 1);
    let back = queue.prepare(0, Verb::Read { remote_offset: 0 }, returned.clone(), 1);
    let wait = CpuWait::start();
    queue.post(small)?;
    queue.wait(stop)?;
    for work in [there, back] {
        queue.post(work)?;
        queue.wait(stop).map_err(|failure| lost_large_packets(failure, "RDMA write", mtu))?;
    }
    Ok(Reading { cpu_wait: wait.share(), verified: Some(queue.verify(returned, 0)?), ..Reading::default() })
}

//! Reliable queue pairs to one peer, with their completion queue and memory.

use std::ffi::c_void;
use std::net::Ipv6Addr;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::ptr::null_mut;

use railcheck_model::{EfaAbilities, GpuMapping};

use super::memory::Memory;
use super::mlx5::Mlx5;
use super::srd::Srd;
use super::sys::{self, AhAttr, Mr, Qp, QpAttr, QpCap, QpInitAttr, RecvWr, SendWr, Sge, Wc};
use super::{Call, Destination, Device, VerbsError};
use crate::GpuError;

const POLL_BATCH: usize = 32;
pub(super) const ACCESS: u32 = sys::IBV_ACCESS_LOCAL_WRITE | sys::IBV_ACCESS_REMOTE_WRITE | sys::IBV_ACCESS_REMOTE_READ;

#[derive(Debug, Clone, Copy)]
pub struct ChannelSpec {
    pub port: u8,
    pub partition_index: u16,
    pub queue_pairs: u32,
    pub send_depth: u32,
    pub receive_depth: u32,
    /// Asked for, but done without if the device refuses.
    pub inline_bytes: u32,
    pub memory_bytes: usize,
    /// Lets PCIe reorder the adapter's writes. Faster on many hosts, but wrong for a test that watches a last byte.
    pub relaxed_ordering: bool,
    /// Set for an EFA device, which has SRD in place of reliable connections.
    pub efa: Option<EfaAbilities>,
}

/// How packets travel to the peer.
#[derive(Debug, Clone, Copy)]
pub struct Path {
    pub lid: u16,
    /// The peer's GID and the index of our own, where packets need a global route header.
    pub global: Option<(Ipv6Addr, u8)>,
    pub mtu_bytes: u32,
    pub service_level: u8,
    pub traffic_class: u8,
    /// Each of seven tries waits 4.096 us x 2^this.
    pub timeout_exponent: u8,
    pub reads_asked: u8,
    pub reads_answered: u8,
    pub first_sequence_number: u32,
}

impl Path {
    pub(super) fn address(&self, port: u8) -> AhAttr {
        let Self { lid, global, service_level, traffic_class, .. } = *self;
        Destination { lid, global, service_level, traffic_class }.address(port)
    }

    pub(super) fn sequence_number(&self) -> u32 {
        self.first_sequence_number & 0xff_ffff
    }
}

/// What one end must know of the other's queues and memory.
#[derive(Debug, Clone, Default)]
pub struct Peer {
    pub queue_pair_numbers: Vec<u32>,
    pub memory_address: u64,
    pub memory_key: u32,
    /// The vendor and the options of enhanced connection establishment, where the device has it.
    pub ece: Option<[u32; 2]>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verb {
    Write { remote_offset: usize },
    Read { remote_offset: usize },
    Send,
    Receive,
}

/// `count` equal messages, posted in one call. Its sends give one completion together, but every receive its own.
#[derive(Debug, Clone)]
pub struct Work {
    pub queue_pair: usize,
    pub verb: Verb,
    pub local: Range<usize>,
    pub count: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct WorkId(pub(super) usize);

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Completion(Wc);

impl Completion {
    pub fn work(&self) -> WorkId {
        WorkId(self.0.wr_id as usize)
    }

    /// enum ibv_wc_status: 0 is success.
    pub fn status(&self) -> u32 {
        self.0.status
    }

    pub fn vendor_error(&self) -> u32 {
        self.0.vendor_err
    }

    pub fn received_bytes(&self) -> u32 {
        self.0.byte_len
    }
}

/// Work requests, built and linked once so that posting allocates nothing. They point into their own vectors,
/// which never grow.
pub(super) struct Prepared {
    /// Its place among the channel's.
    pub queue_pair: usize,
    _piece: Vec<Sge>,
    pub sends: Vec<SendWr>,
    /// Over SRD, the sends that have completed since the last whole post did.
    pub completed: usize,
    receives: Vec<RecvWr>,
}

pub struct Channel {
    pub gpu_mapping: Option<GpuMapping>,
    pub(super) spec: ChannelSpec,
    peer: Peer,
    pub(super) srd: Option<Srd>,
    pub(super) prepared: Vec<Prepared>,
    pub(super) completions: [Completion; POLL_BATCH],
    operations: (sys::PollCq, sys::PostSend, sys::PostRecv),
    pub(super) queue_pairs: Vec<*mut Qp>,
    completion_queue: *mut c_void,
    registration: *mut Mr,
    pub(super) domain: *mut c_void,
    memory: Memory,
    pub(super) device: Device,
}

impl Channel {
    /// Makes the queue pairs. The memory is in the GPU at that PCI address, if one is given.
    pub fn new(device: Device, spec: ChannelSpec, gpu: Option<&str>) -> Result<Self, VerbsError> {
        // SAFETY: the context is open.
        let table = unsafe { *device.context };
        let (Some(poll), Some(send), Some(receive)) = (table.poll_cq, table.post_send, table.post_recv) else {
            return Err(VerbsError::Call { call: Call::CreateQp, source: rustix::io::Errno::OPNOTSUPP.into() });
        };
        // Each object goes into `channel` as it is made, so that a later failure frees it.
        let mut channel = Self {
            spec,
            peer: Peer::default(),
            srd: spec.efa.map(Srd::new),
            prepared: Vec::new(),
            completions: [Completion(Wc::default()); POLL_BATCH],
            operations: (poll, send, receive),
            queue_pairs: Vec::new(),
            completion_queue: null_mut(),
            registration: null_mut(),
            domain: null_mut(),
            memory: gpu.map_or_else(|| Memory::new(spec.memory_bytes), |gpu| Memory::in_gpu(gpu, spec.memory_bytes))?,
            gpu_mapping: None,
            device,
        };
        let (verbs, context) = (channel.device.verbs, channel.device.context);
        // After an error every queued request completes, signalled or not, so there is room for them all.
        let entries = (spec.queue_pairs * (spec.send_depth + spec.receive_depth)) as i32;
        // SAFETY: the context is open.
        unsafe {
            channel.domain = Call::AllocPd.non_null((verbs.ibv_alloc_pd)(context))?;
            channel.completion_queue =
                Call::CreateCq.non_null((verbs.ibv_create_cq)(context, entries, null_mut(), null_mut(), 0))?;
        }
        if gpu.is_some() {
            channel.register_gpu()?
        } else {
            channel.register()?
        }
        let mlx5 = if gpu.is_some() { Mlx5::needed_for(&channel.device)? } else { None };
        for _ in 0..spec.queue_pairs {
            channel.add_queue_pair(mlx5)?;
        }
        Ok(channel)
    }

    fn access(&self) -> u32 {
        self.srd.as_ref().map_or(ACCESS, Srd::access)
    }

    fn register(&mut self) -> Result<(), VerbsError> {
        let (verbs, (start, length)) = (self.device.verbs, self.memory.whole());
        // SAFETY: the mapping outlives the registration.
        self.registration = Call::Register.non_null(unsafe {
            match verbs.ibv_reg_mr_iova2.filter(|_| self.spec.relaxed_ordering) {
                Some(register) => {
                    register(self.domain, start, length, start as u64, self.access() | sys::IBV_ACCESS_RELAXED_ORDERING)
                }
                None => (verbs.ibv_reg_mr)(self.domain, start, length, self.access() as i32),
            }
        })?;
        Ok(())
    }

    fn register_gpu(&mut self) -> Result<(), VerbsError> {
        let Err(first) = self.register_dma_buf() else {
            self.gpu_mapping = Some(GpuMapping::DmaBuf);
            return Ok(());
        };
        self.gpu_mapping = Some(GpuMapping::PeerMemory);
        self.register().map_err(|second| GpuError::Lacking(format!("by dma-buf, {first}; by peermem, {second}")).into())
    }

    fn register_dma_buf(&mut self) -> Result<(), VerbsError> {
        let ((start, length), lacking) =
            (self.memory.whole(), || GpuError::Lacking("libibverbs is older than rdma-core 34".to_owned()));
        let (file, offset) = self.memory.gpu.as_ref().ok_or_else(lacking)?.share()?;
        let register = self.device.verbs.ibv_reg_dmabuf_mr.ok_or_else(lacking)?;
        let access = self.access() | if self.spec.relaxed_ordering { sys::IBV_ACCESS_RELAXED_ORDERING } else { 0 };
        // SAFETY: the buffer outlives the registration, which holds its own reference to the dma-buf.
        let registration =
            unsafe { register(self.domain, offset, length, start as u64, file.as_raw_fd(), access as i32) };
        self.registration = Call::Register.non_null(registration)?;
        Ok(())
    }

    fn add_queue_pair(&mut self, mlx5: Option<Mlx5>) -> Result<(), VerbsError> {
        let queue_pair = loop {
            let mut attr = QpInitAttr {
                send_cq: self.completion_queue,
                recv_cq: self.completion_queue,
                cap: QpCap {
                    max_send_wr: self.spec.send_depth,
                    max_recv_wr: self.spec.receive_depth,
                    max_send_sge: 1,
                    max_recv_sge: 1,
                    max_inline_data: self.spec.inline_bytes,
                },
                qp_type: sys::IBV_QPT_RC,
                ..QpInitAttr::default()
            };
            // SAFETY: the domain and the completion queue are alive.
            let created = unsafe {
                match mlx5 {
                    _ if self.srd.is_some() => self.create_srd(attr),
                    Some(mlx5) => Call::CreateQp.non_null(mlx5.create_qp(&self.device, self.domain, attr)),
                    None => Call::CreateQp.non_null((self.device.verbs.ibv_create_qp)(self.domain, &mut attr)),
                }
            };
            match created {
                // No query gives a device's inline limit: the only way to learn it is to ask.
                Err(_) if self.spec.inline_bytes > 0 => self.spec.inline_bytes = 0,
                result => break result?,
            }
        };
        self.queue_pairs.push(queue_pair);
        if self.srd.is_some() { Ok(()) } else { self.initialise(queue_pair) }
    }

    pub(super) fn modify(
        &self,
        queue_pair: *mut Qp,
        call: Call,
        mut attr: QpAttr,
        mask: u32,
    ) -> Result<(), VerbsError> {
        let mask = (mask | sys::IBV_QP_STATE) as i32;
        // SAFETY: the queue pair is one of this channel's.
        call.check(unsafe { (self.device.verbs.ibv_modify_qp)(queue_pair, &mut attr, mask) })
    }

    /// This end, as the other must know it.
    pub fn describe(&self) -> Peer {
        // SAFETY: the queue pairs and the registration are alive.
        unsafe {
            Peer {
                queue_pair_numbers: self.queue_pairs.iter().map(|queue_pair| (**queue_pair).qp_num).collect(),
                memory_address: self.memory.whole().0 as u64,
                memory_key: (*self.registration).rkey,
                ece: self.srd.is_none().then(|| self.ece()).flatten(),
            }
        }
    }

    /// Makes the queue pairs ready to send to the peer's.
    pub fn connect(&mut self, peer: Peer, path: &Path) -> Result<(), VerbsError> {
        if self.srd.is_some() {
            self.connect_srd(path)?
        } else {
            self.connect_reliably(&peer, path)?
        }
        self.peer = peer;
        Ok(())
    }

    /// Builds work that can then be posted any number of times. Call it after `connect`.
    pub fn prepare(&mut self, work: &Work) -> WorkId {
        let wr_id = self.prepared.len() as u64;
        let length = work.local.len() as u32;
        // SAFETY: the registration is alive.
        let lkey = unsafe { (*self.registration).lkey };
        let mut piece = vec![Sge { addr: self.memory.pointer(work.local.clone()) as u64, length, lkey }];
        let sg_list = piece.as_mut_ptr();
        let inline = if length <= self.spec.inline_bytes { sys::IBV_SEND_INLINE } else { 0 };
        let send = |opcode: u32, remote_offset: usize, send_flags: u32| {
            let (remote_addr, rkey) =
                (self.peer.memory_address.wrapping_add(remote_offset as u64), self.peer.memory_key);
            let request =
                SendWr { wr_id, sg_list, num_sge: 1, opcode, send_flags, remote_addr, rkey, ..SendWr::default() };
            (vec![request; work.count], Vec::new())
        };
        let (mut sends, mut receives) = match work.verb {
            Verb::Write { remote_offset } => send(sys::IBV_WR_RDMA_WRITE, remote_offset, inline),
            Verb::Read { remote_offset } => send(sys::IBV_WR_RDMA_READ, remote_offset, 0),
            Verb::Send => send(sys::IBV_WR_SEND, 0, inline),
            Verb::Receive => (Vec::new(), vec![RecvWr { wr_id, sg_list, num_sge: 1, next: null_mut() }; work.count]),
        };
        if let Some(last) = sends.last_mut() {
            last.send_flags |= sys::IBV_SEND_SIGNALED;
        }
        link(&mut sends, |request, next| request.next = next);
        link(&mut receives, |request, next| request.next = next);
        self.prepared.push(Prepared { queue_pair: work.queue_pair, _piece: piece, sends, completed: 0, receives });
        WorkId(wr_id as usize)
    }

    #[inline]
    pub fn post(&mut self, work: WorkId) -> Result<(), VerbsError> {
        let work = &mut self.prepared[work.0];
        if let Some(srd) = self.srd.as_ref().filter(|_| !work.sends.is_empty()) {
            return srd.post(work, self.peer.queue_pair_numbers[work.queue_pair]);
        }
        let ((_, post_send, post_receive), queue_pair) = (self.operations, self.queue_pairs[work.queue_pair]);
        // SAFETY: the requests lie inside the registration, and the provider copies them before it returns.
        Call::Post.check(unsafe {
            match (work.sends.is_empty(), work.receives.is_empty()) {
                (false, _) => post_send(queue_pair, work.sends.as_mut_ptr(), &mut null_mut()),
                (_, false) => post_receive(queue_pair, work.receives.as_mut_ptr(), &mut null_mut()),
                _ => 0,
            }
        })
    }

    /// Polls once, and returns how many completions `completion` now holds.
    #[inline]
    pub fn poll(&mut self) -> Result<usize, VerbsError> {
        let buffer: *mut Wc = self.completions.as_mut_ptr().cast();
        // SAFETY: the buffer has room for POLL_BATCH completions.
        let count = unsafe { (self.operations.0)(self.completion_queue, POLL_BATCH as i32, buffer) };
        let count = usize::try_from(count).map_err(|_| Call::Poll.last_error())?;
        Ok(if self.srd.is_some() { self.merge_completions(count) } else { count })
    }

    #[inline]
    pub fn completion(&self, index: usize) -> Completion {
        self.completions[index]
    }

    pub fn write_memory(&mut self, offset: usize, bytes: &[u8]) -> Result<(), VerbsError> {
        self.memory.write(offset, bytes)
    }

    pub fn read_memory(&self, range: Range<usize>) -> Result<Vec<u8>, VerbsError> {
        self.memory.read(range)
    }

    #[inline]
    pub fn memory_byte(&self, offset: usize) -> u8 {
        self.memory.byte(offset)
    }
}

/// Points each request at the one after it.
fn link<T>(requests: &mut Vec<T>, set_next: impl Fn(&mut T, *mut T)) {
    let first = requests.as_mut_ptr();
    for index in 1..requests.len() {
        // SAFETY: both indices are inside the vector.
        unsafe { set_next(&mut *first.add(index - 1), first.add(index)) };
    }
}

impl Drop for Channel {
    fn drop(&mut self) {
        let verbs = self.device.verbs;
        // SAFETY: each object is freed once, after those that use it. The memory and the device follow as fields.
        unsafe {
            for &queue_pair in &self.queue_pairs {
                (verbs.ibv_destroy_qp)(queue_pair);
            }
            if let Some((srd, functions)) = self.srd.as_ref().zip(verbs.datagrams.as_ref())
                && !srd.route.is_null()
            {
                (functions.ibv_destroy_ah)(srd.route);
            }
            if !self.registration.is_null() {
                (verbs.ibv_dereg_mr)(self.registration);
            }
            if !self.completion_queue.is_null() {
                (verbs.ibv_destroy_cq)(self.completion_queue);
            }
            if !self.domain.is_null() {
                (verbs.ibv_dealloc_pd)(self.domain);
            }
        }
    }
}

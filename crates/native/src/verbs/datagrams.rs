//! One unreliable-datagram queue pair, for small messages to many peers. The adapter resends nothing, so loss shows.

use std::collections::HashMap;
use std::ffi::c_void;
use std::net::Ipv6Addr;
use std::os::fd::BorrowedFd;
use std::ptr::null_mut;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::library::DatagramVerbs;
use super::memory::Memory;
use super::sys::{self, AhAttr, CompChannel, DatagramWr, Mr, Qp, QpAttr, QpCap, QpInitAttr, RecvWr, Sge, Wc};
use super::{Call, Device, VerbsError};

/// Every receive starts with room for a global route header.
const ROUTE_HEADER_BYTES: usize = 40;
const SLOT_BYTES: usize = 128;
const RECEIVES: usize = 512;
const SENDS: usize = 256;

/// The states that a queue pair for datagrams goes through, each with the attributes that it takes.
pub(super) const STEPS: [(Call, u32, u32); 3] = [
    (Call::ToInit, sys::IBV_QPS_INIT, sys::IBV_QP_PKEY_INDEX | sys::IBV_QP_PORT | sys::IBV_QP_QKEY),
    (Call::ToReceive, sys::IBV_QPS_RTR, 0),
    (Call::ToSend, sys::IBV_QPS_RTS, sys::IBV_QP_SQ_PSN),
];

/// Where a datagram goes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Destination {
    pub lid: u16,
    /// The peer's GID and the index of our own, where packets need a global route header.
    pub global: Option<(Ipv6Addr, u8)>,
    pub service_level: u8,
    pub traffic_class: u8,
}

impl Destination {
    pub(super) fn address(self, port: u8) -> AhAttr {
        let (gid, gid_index) = self.global.unwrap_or((Ipv6Addr::UNSPECIFIED, 0));
        AhAttr {
            dgid: gid.octets(),
            sgid_index: gid_index,
            hop_limit: 255,
            traffic_class: self.traffic_class,
            dlid: self.lid,
            sl: self.service_level,
            is_global: self.global.is_some().into(),
            port_num: port,
            ..AhAttr::default()
        }
    }
}

/// The first slots of its memory are for receives, and the rest for sends. A request's id is its slot.
pub struct Datagrams {
    port: u8,
    key: u32,
    free_sends: Vec<usize>,
    routes: HashMap<Destination, *mut c_void>,
    operations: (sys::PollCq, sys::RequestNotify, sys::PostSend, sys::PostRecv),
    queue_pair: *mut Qp,
    completion_queue: *mut c_void,
    events: *mut CompChannel,
    registration: *mut Mr,
    domain: *mut c_void,
    memory: Memory,
    functions: &'static DatagramVerbs,
    pub device: Device,
}

impl Datagrams {
    /// Only peers with the same key are heard.
    pub fn new(device: Device, port: u8, partition_index: u16, key: u32) -> Result<Self, VerbsError> {
        // SAFETY: the context is open.
        let table = unsafe { *device.context };
        let (Some(poll), Some(notify), Some(send), Some(receive), Some(functions)) =
            (table.poll_cq, table.req_notify_cq, table.post_send, table.post_recv, &device.verbs.datagrams)
        else {
            return Err(VerbsError::Call { call: Call::CreateQp, source: rustix::io::Errno::OPNOTSUPP.into() });
        };
        // Each object goes into `own` as it is made, so that a later failure frees it.
        let mut own = Self {
            port,
            // Keys with the top bit set need a privilege.
            key: key >> 1,
            free_sends: (RECEIVES..RECEIVES + SENDS).collect(),
            routes: HashMap::new(),
            operations: (poll, notify, send, receive),
            queue_pair: null_mut(),
            completion_queue: null_mut(),
            events: null_mut(),
            registration: null_mut(),
            domain: null_mut(),
            memory: Memory::new((RECEIVES + SENDS) * SLOT_BYTES)?,
            functions,
            device,
        };
        own.create()?;
        own.start(partition_index)?;
        Ok(own)
    }

    fn create(&mut self) -> Result<(), VerbsError> {
        let (verbs, context, (start, length)) = (self.device.verbs, self.device.context, self.memory.whole());
        let (entries, access) = ((RECEIVES + SENDS) as i32, sys::IBV_ACCESS_LOCAL_WRITE as i32);
        // SAFETY: the context is open, each object is made after those that it uses, and the memory outlives them.
        unsafe {
            self.domain = Call::AllocPd.non_null((verbs.ibv_alloc_pd)(context))?;
            self.registration = Call::Register.non_null((verbs.ibv_reg_mr)(self.domain, start, length, access))?;
            self.events = Call::CreateCq.non_null((self.functions.ibv_create_comp_channel)(context))?;
            self.completion_queue =
                Call::CreateCq.non_null((verbs.ibv_create_cq)(context, entries, null_mut(), self.events.cast(), 0))?;
            let mut attr = QpInitAttr {
                send_cq: self.completion_queue,
                recv_cq: self.completion_queue,
                cap: QpCap {
                    max_send_wr: SENDS as u32,
                    max_recv_wr: RECEIVES as u32,
                    max_send_sge: 1,
                    max_recv_sge: 1,
                    max_inline_data: 0,
                },
                qp_type: sys::IBV_QPT_UD,
                ..QpInitAttr::default()
            };
            self.queue_pair = Call::CreateQp.non_null((verbs.ibv_create_qp)(self.domain, &mut attr))?;
        }
        Ok(())
    }

    fn start(&mut self, partition_index: u16) -> Result<(), VerbsError> {
        for (call, qp_state, mask) in STEPS {
            let mut attr = QpAttr {
                qp_state,
                pkey_index: partition_index,
                port_num: self.port,
                qkey: self.key,
                ..QpAttr::default()
            };
            let mask = (mask | sys::IBV_QP_STATE) as i32;
            // SAFETY: the queue pair is alive.
            call.check(unsafe { (self.device.verbs.ibv_modify_qp)(self.queue_pair, &mut attr, mask) })?;
        }
        (0..RECEIVES).try_for_each(|slot| self.post_receive(slot))?;
        self.ask_to_be_woken()
    }

    pub fn number(&self) -> u32 {
        // SAFETY: the queue pair is alive.
        unsafe { (*self.queue_pair).qp_num }
    }

    fn piece(&self, slot: usize, length: usize) -> Sge {
        let addr = self.memory.pointer(slot * SLOT_BYTES..slot * SLOT_BYTES + length) as u64;
        // SAFETY: the registration is alive.
        Sge { addr, length: length as u32, lkey: unsafe { (*self.registration).lkey } }
    }

    fn post_receive(&mut self, slot: usize) -> Result<(), VerbsError> {
        let mut piece = self.piece(slot, SLOT_BYTES);
        let mut request = RecvWr { wr_id: slot as u64, sg_list: &mut piece, num_sge: 1, next: null_mut() };
        // SAFETY: the piece lies inside the registration, and the provider copies the request before it returns.
        Call::Post.check(unsafe { (self.operations.3)(self.queue_pair, &mut request, &mut null_mut()) })
    }

    /// Only by a datagram that is sent with `wakes`.
    fn ask_to_be_woken(&self) -> Result<(), VerbsError> {
        // SAFETY: the completion queue is alive.
        Call::Poll.check(unsafe { (self.operations.1)(self.completion_queue, 1) })
    }

    /// On RoCE this asks for the peer's hardware address, which takes a second if it does not answer.
    pub fn add_route(&mut self, to: Destination) -> Result<(), VerbsError> {
        if self.routes.contains_key(&to) {
            return Ok(());
        }
        let mut attr = to.address(self.port);
        // SAFETY: the domain is alive.
        let route = Call::CreateAh.non_null(unsafe { (self.functions.ibv_create_ah)(self.domain, &mut attr) })?;
        self.routes.insert(to, route);
        Ok(())
    }

    /// False if there is no such route, or the queue is full.
    pub fn send(&mut self, to: Destination, queue_pair: u32, bytes: &[u8], wakes: bool) -> Result<bool, VerbsError> {
        assert!(bytes.len() <= SLOT_BYTES - ROUTE_HEADER_BYTES, "a datagram must fit a receive");
        let Some(&ah) = self.routes.get(&to) else { return Ok(false) };
        let Some(slot) = self.free_sends.pop() else { return Ok(false) };
        self.memory.write(slot * SLOT_BYTES, bytes)?;
        let mut piece = self.piece(slot, bytes.len());
        let mut request = DatagramWr {
            wr_id: slot as u64,
            sg_list: &mut piece,
            num_sge: 1,
            opcode: sys::IBV_WR_SEND,
            send_flags: sys::IBV_SEND_SIGNALED | if wakes { sys::IBV_SEND_SOLICITED } else { 0 },
            ah,
            remote_qpn: queue_pair,
            remote_qkey: self.key,
            ..DatagramWr::default()
        };
        // SAFETY: as for a receive; and both structs are views of ibv_send_wr.
        let status = unsafe { (self.operations.2)(self.queue_pair, (&raw mut request).cast(), &mut null_mut()) };
        Call::Post.check(status).map(|()| true)
    }

    /// Until a datagram that was sent with `wakes` arrives, which gives true, or the time is up.
    pub fn wait(&mut self, limit: Duration) -> Result<bool, VerbsError> {
        // SAFETY: the channel, and so its file, is open.
        let file = unsafe { BorrowedFd::borrow_raw((*self.events).fd) };
        if poll(&mut [PollFd::new(&file, PollFlags::IN)], Timespec::try_from(limit).ok().as_ref()) != Ok(1) {
            return Ok(false);
        }
        // SAFETY: an event is waiting, and it is of the one completion queue.
        unsafe {
            Call::Poll.check((self.functions.ibv_get_cq_event)(self.events, &mut null_mut(), &mut null_mut()))?;
            (self.functions.ibv_ack_cq_events)(self.completion_queue, 1);
        }
        self.ask_to_be_woken().map(|()| true)
    }

    /// The next datagram that has arrived.
    pub fn receive(&mut self) -> Result<Option<Vec<u8>>, VerbsError> {
        loop {
            let mut completion = Wc::default();
            // SAFETY: there is room for one completion.
            match unsafe { (self.operations.0)(self.completion_queue, 1, &mut completion) } {
                0 => return Ok(None),
                1 if completion.status == 0 => {}
                1 => return Err(VerbsError::Completion(completion.status)),
                _ => return Err(Call::Poll.last_error()),
            }
            let slot = completion.wr_id as usize;
            if slot >= RECEIVES {
                self.free_sends.push(slot);
                continue;
            }
            let length = (completion.byte_len as usize).clamp(ROUTE_HEADER_BYTES, SLOT_BYTES);
            let bytes = self.memory.read(slot * SLOT_BYTES + ROUTE_HEADER_BYTES..slot * SLOT_BYTES + length)?;
            return self.post_receive(slot).map(|()| Some(bytes));
        }
    }
}

impl Drop for Datagrams {
    fn drop(&mut self) {
        let verbs = self.device.verbs;
        // SAFETY: each object is freed once, after those that use it. The memory and the device follow as fields.
        unsafe {
            if !self.queue_pair.is_null() {
                (verbs.ibv_destroy_qp)(self.queue_pair);
            }
            for &route in self.routes.values() {
                (self.functions.ibv_destroy_ah)(route);
            }
            if !self.completion_queue.is_null() {
                (verbs.ibv_destroy_cq)(self.completion_queue);
            }
            if !self.events.is_null() {
                (self.functions.ibv_destroy_comp_channel)(self.events);
            }
            if !self.registration.is_null() {
                (verbs.ibv_dereg_mr)(self.registration);
            }
            if !self.domain.is_null() {
                (verbs.ibv_dealloc_pd)(self.domain);
            }
        }
    }
}

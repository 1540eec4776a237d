//! A channel over EFA's Scalable Reliable Datagrams. They are addressed as unreliable datagrams are, arrive in any
//! order, and every request must be signalled.

use std::ffi::c_void;
use std::ptr::null_mut;

use railcheck_model::EfaAbilities;

use super::channel::{Channel, Path, Prepared};
use super::sys::{self, Qp, QpAttr, QpEx, QpInitAttr, QpInitAttrEx};
use super::{Call, VerbsError};

pub(super) struct Srd {
    abilities: EfaAbilities,
    /// The address handle of the peer's device. Null until it is connected.
    pub route: *mut c_void,
    key: u32,
    /// One for each of the channel's queue pairs.
    builders: Vec<*mut QpEx>,
}

fn unsupported(call: Call) -> VerbsError {
    VerbsError::Call { call, source: rustix::io::Errno::OPNOTSUPP.into() }
}

impl Srd {
    pub(super) fn new(abilities: EfaAbilities) -> Self {
        Self { abilities, route: null_mut(), key: 0, builders: Vec::new() }
    }

    /// The driver refuses to register memory for what the device can't do.
    pub(super) fn access(&self) -> u32 {
        let EfaAbilities { reads, writes, .. } = self.abilities;
        sys::IBV_ACCESS_LOCAL_WRITE
            | if reads { sys::IBV_ACCESS_REMOTE_READ } else { 0 }
            | if writes { sys::IBV_ACCESS_REMOTE_WRITE } else { 0 }
    }

    /// Posts the sends of one piece of work, with one doorbell.
    #[inline]
    pub(super) fn post(&self, work: &Prepared, peer_number: u32) -> Result<(), VerbsError> {
        let builder = self.builders[work.queue_pair];
        // SAFETY: the queue pair and the route are alive, and the requests lie inside the registration. The provider
        // has every function of the operations that the queue pair was made for.
        unsafe {
            let QpEx { wr_rdma_read, wr_rdma_write, wr_send, wr_set_ud_addr, .. } = *builder;
            let QpEx { wr_start, wr_complete, wr_set_sge, wr_set_inline_data, .. } = *builder;
            let (Some(start), Some(complete), Some(send), Some(set_address), Some(set_piece), Some(set_inline)) =
                (wr_start, wr_complete, wr_send, wr_set_ud_addr, wr_set_sge, wr_set_inline_data)
            else {
                return Err(unsupported(Call::Post));
            };
            let rdma = match work.sends[0].opcode {
                sys::IBV_WR_RDMA_WRITE => Some(wr_rdma_write.ok_or_else(|| unsupported(Call::Post))?),
                sys::IBV_WR_RDMA_READ => Some(wr_rdma_read.ok_or_else(|| unsupported(Call::Post))?),
                _ => None,
            };
            start(builder);
            for request in &work.sends {
                let piece = *request.sg_list;
                // Only a send can carry its bytes inside the request.
                let inline = if rdma.is_none() { request.send_flags & sys::IBV_SEND_INLINE } else { 0 };
                ((*builder).wr_id, (*builder).wr_flags) = (request.wr_id, sys::IBV_SEND_SIGNALED | inline);
                match rdma {
                    Some(rdma) => rdma(builder, request.rkey, request.remote_addr),
                    None => send(builder),
                }
                if inline != 0 {
                    set_inline(builder, piece.addr as *mut c_void, piece.length as usize);
                } else {
                    set_piece(builder, piece.lkey, piece.addr, piece.length);
                }
                set_address(builder, self.route, peer_number, self.key);
            }
            Call::Post.check(complete(builder))
        }
    }
}

impl Channel {
    pub(super) fn create_srd(&mut self, attr: QpInitAttr) -> Result<*mut Qp, VerbsError> {
        let (Some(srd), Some(builder_of)) = (&mut self.srd, self.device.verbs.ibv_qp_to_qp_ex) else {
            return Err(unsupported(Call::CreateQp));
        };
        let EfaAbilities { reads, writes, .. } = srd.abilities;
        let operations = sys::IBV_QP_EX_WITH_SEND
            | if reads { sys::IBV_QP_EX_WITH_RDMA_READ } else { 0 }
            | if writes { sys::IBV_QP_EX_WITH_RDMA_WRITE } else { 0 };
        let attr = QpInitAttrEx {
            send_cq: attr.send_cq,
            recv_cq: attr.recv_cq,
            cap: attr.cap,
            comp_mask: sys::IBV_QP_INIT_ATTR_PD | sys::IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
            pd: self.domain,
            send_ops_flags: operations.into(),
            ..QpInitAttrEx::default()
        };
        // SAFETY: the domain and the completion queue are alive. A queue pair that is made with operations has a builder.
        unsafe {
            let queue_pair = self.device.create_srd(attr)?;
            srd.builders.push(builder_of(queue_pair));
            Ok(queue_pair)
        }
    }

    /// Both ends need the other's address handle: a device refuses reads and writes from a peer that it has none for.
    pub(super) fn connect_srd(&mut self, path: &Path) -> Result<(), VerbsError> {
        let (Some(srd), Some(functions)) = (&mut self.srd, &self.device.verbs.datagrams) else {
            return Err(unsupported(Call::CreateAh));
        };
        // SAFETY: the domain is alive.
        let route = unsafe { (functions.ibv_create_ah)(self.domain, &mut path.address(self.spec.port)) };
        // Keys with the top bit set need a privilege, and this one has 24 bits.
        (srd.route, srd.key) = (Call::CreateAh.non_null(route)?, path.sequence_number());
        let attr = QpAttr { port_num: self.spec.port, qkey: srd.key, ..QpAttr::default() };
        for &queue_pair in &self.queue_pairs {
            for (call, qp_state, mask) in super::datagrams::STEPS {
                self.modify(queue_pair, call, QpAttr { qp_state, ..attr }, mask)?;
            }
        }
        Ok(())
    }

    /// Leaves one completion for each whole post of sends, as a reliable connection gives. Returns how many are left.
    #[inline]
    pub(super) fn merge_completions(&mut self, count: usize) -> usize {
        let mut kept = 0;
        for index in 0..count {
            let completion = self.completions[index];
            if completion.status() == 0
                && let Some(work) = self.prepared.get_mut(completion.work().0)
            {
                work.completed += 1;
                if work.completed < work.sends.len() {
                    continue;
                }
                work.completed = 0;
            }
            self.completions[kept] = completion;
            kept += 1;
        }
        kept
    }
}

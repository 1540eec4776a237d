//! A channel over reliable connections: the states that its queue pairs go through.

use super::channel::{ACCESS, Channel, Path, Peer};
use super::sys::{self, Ece, Qp, QpAttr};
use super::{Call, VerbsError};

impl Channel {
    pub(super) fn initialise(&self, queue_pair: *mut Qp) -> Result<(), VerbsError> {
        let attr = QpAttr {
            qp_state: sys::IBV_QPS_INIT,
            pkey_index: self.spec.partition_index,
            port_num: self.spec.port,
            qp_access_flags: ACCESS,
            ..QpAttr::default()
        };
        self.modify(
            queue_pair,
            Call::ToInit,
            attr,
            sys::IBV_QP_PKEY_INDEX | sys::IBV_QP_PORT | sys::IBV_QP_ACCESS_FLAGS,
        )
    }

    pub(super) fn ece(&self) -> Option<[u32; 2]> {
        let (query, mut ece) = (self.device.verbs.ibv_query_ece?, Ece::default());
        // SAFETY: the queue pair is alive, and `ece` has the header's size.
        let status = unsafe { query(*self.queue_pairs.first()?, &mut ece) };
        (status == 0 && ece.options != 0).then_some([ece.vendor_id, ece.options])
    }

    /// Sites turn on congestion control, adaptive routing and selective repeat through ECE, which NCCL uses. The two
    /// ends connect at the same moment and can't negotiate, so it is used only where both offer the same.
    fn use_ece(&self, offer: Option<[u32; 2]>) {
        let agreed = offer.filter(|offer| self.ece() == Some(*offer));
        let Some((set, [vendor_id, options])) = self.device.verbs.ibv_set_ece.zip(agreed) else { return };
        for &queue_pair in &self.queue_pairs {
            // SAFETY: the queue pair is alive. One that refuses works on without ECE, as in NCCL.
            unsafe { set(queue_pair, &mut Ece { vendor_id, options, ..Ece::default() }) };
        }
    }

    /// Brings each queue pair that the peer has a match for to RTS.
    pub(super) fn connect_reliably(&self, peer: &Peer, path: &Path) -> Result<(), VerbsError> {
        self.use_ece(peer.ece);
        let sequence_number = path.sequence_number();
        for (&queue_pair, &number) in self.queue_pairs.iter().zip(&peer.queue_pair_numbers) {
            let to_receive = QpAttr {
                qp_state: sys::IBV_QPS_RTR,
                path_mtu: sys::IBV_MTU_256 + (path.mtu_bytes / 256).max(1).ilog2(),
                dest_qp_num: number,
                rq_psn: sequence_number,
                max_dest_rd_atomic: path.reads_answered,
                // 0.64 ms.
                min_rnr_timer: 12,
                ah_attr: path.address(self.spec.port),
                ..QpAttr::default()
            };
            let mask = sys::IBV_QP_AV | sys::IBV_QP_PATH_MTU | sys::IBV_QP_DEST_QPN | sys::IBV_QP_RQ_PSN;
            let mask = mask | sys::IBV_QP_MAX_DEST_RD_ATOMIC | sys::IBV_QP_MIN_RNR_TIMER;
            self.modify(queue_pair, Call::ToReceive, to_receive, mask)?;

            let to_send = QpAttr {
                qp_state: sys::IBV_QPS_RTS,
                sq_psn: sequence_number,
                timeout: path.timeout_exponent,
                // Soft-RoCE takes 7 to mean "for ever".
                retry_cnt: 6,
                // 7 waits without end for a late receiver; the caller's deadline bounds that.
                rnr_retry: 7,
                max_rd_atomic: path.reads_asked,
                ..QpAttr::default()
            };
            let mask = sys::IBV_QP_SQ_PSN | sys::IBV_QP_TIMEOUT | sys::IBV_QP_RETRY_CNT | sys::IBV_QP_RNR_RETRY;
            self.modify(queue_pair, Call::ToSend, to_send, mask | sys::IBV_QP_MAX_QP_RD_ATOMIC)?;
        }
        Ok(())
    }
}

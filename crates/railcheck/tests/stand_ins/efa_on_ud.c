/*
 * A libefa that makes real UD queue pairs, so that the code for SRD runs on Soft-RoCE. SRD is addressed and posted as UD
 * is. Only UD puts a route header of 40 bytes before what it receives, which this hides.
 */
#include <infiniband/efadv.h>

#include "stand_in.h"

enum { ROUTE_HEADER = 40 };

static struct ibv_context_ops real;

static int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad) {
    const struct ibv_mr *header = qp->qp_context;
    int status = 0;
    for (; wr && !status; wr = wr->next) {
        struct ibv_sge pieces[] = {{(uintptr_t)header->addr, ROUTE_HEADER, header->lkey}, *wr->sg_list};
        status = real.post_recv(qp, &(struct ibv_recv_wr){.wr_id = wr->wr_id, .sg_list = pieces, .num_sge = 2}, bad);
    }
    return status;
}

static int poll_cq(struct ibv_cq *cq, int most, struct ibv_wc *wc) {
    int count = real.poll_cq(cq, most, wc);
    for (int place = 0; place < count; place++)
        if (wc[place].opcode == IBV_WC_RECV) wc[place].byte_len -= ROUTE_HEADER;
    return count;
}

int efadv_query_device(struct ibv_context *context, struct efadv_device_attr *attr, uint32_t size) {
    memset(attr, 0, size);
    if (context->ops.poll_cq != poll_cq) real = context->ops;
    context->ops.post_recv = post_recv;
    context->ops.poll_cq = poll_cq;
    return 0;
}

struct ibv_qp *efadv_create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr, struct efadv_qp_init_attr *own, uint32_t size) {
    static char header[ROUTE_HEADER];
    attr->qp_type = IBV_QPT_UD;
    attr->cap.max_recv_sge++;
    attr->qp_context = ibv_reg_mr(attr->pd, header, sizeof header, IBV_ACCESS_LOCAL_WRITE);
    return ibv_create_qp_ex(context, attr);
}

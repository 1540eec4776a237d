/*
 * A stand-in for libibverbs: one InfiniBand adapter that loops back inside the process.
 *
 * It covers what Soft-RoCE can't: LID addressing, small device limits, and queues that overflow as hardware's do.
 * A broken rule of the verbs API aborts the process. STAND_IN_FAULT plants a fault: no-rc, corrupt or protection;
 * or for a GPU's memory, peermem (no dma-buf), no-gdr (neither) or not-mlx5 (another vendor's adapter).
 * Linked with the soname libmlx5.so.1, it is its own provider too; with OLD_PROVIDER, one from before rdma-core 22.
 */
#include <errno.h>
#include <infiniband/mlx5dv.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "stand_in.h"

#undef ibv_query_port
#undef ibv_reg_mr

#ifdef INSTANT
enum { MAX_WR = 128, MAX_CQE = 1024 };
/* perftest runs on it too, and sets its queue pairs up in another way. */
#undef REQUIRE
#define REQUIRE(condition) (void)(condition)
#else
enum { MAX_WR = 24, MAX_CQE = 256 };
#endif
enum { LID = 23, MAX_READS = 4, MAX_QP = 64, MELLANOX = 0x15b3, ECE_OPTIONS = 0x30000002 };

struct domain {
    struct ibv_pd pd;
    struct ibv_mr *mr;
};

struct queue {
    struct ibv_cq cq;
    struct { struct ibv_wc wc; unsigned *in_use, frees; } entries[MAX_CQE];
    unsigned head, tail;
};

struct pair {
    struct ibv_qp qp;
    struct ibv_qp_cap cap;
    uint32_t peer, receive_psn, send_psn, reads_answered, reads_asked, ece;
    /* A slot is free again only once a completion at or after it has been polled. */
    unsigned sends_in_use, receives_in_use, unsignalled;
    struct { struct ibv_send_wr wr; struct ibv_sge sge; } sends[MAX_WR];
    struct { uint64_t id; struct ibv_sge sge; } receives[MAX_WR];
    unsigned send_head, send_tail, receive_head, receive_tail;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct pair *pairs[MAX_QP];
static struct ibv_device device = {.name = "standin0"};

static int fault(const char *name) {
    const char *planted = getenv("STAND_IN_FAULT");
    return planted && strcmp(planted, name) == 0;
}

static void *allocate(size_t size) {
    void *memory = calloc(1, size);
    REQUIRE(memory);
    return memory;
}

static void *registered(const struct pair *pair, uint64_t address, uint32_t length, uint32_t key) {
    const struct ibv_mr *mr = ((struct domain *)pair->qp.pd)->mr;
    REQUIRE(key == mr->lkey && address >= (uintptr_t)mr->addr && address + length <= (uintptr_t)mr->addr + mr->length);
    return (void *)(uintptr_t)(address & ~IN_GPU);
}

static void complete(struct ibv_cq *cq, struct ibv_wc wc, unsigned *in_use, unsigned frees) {
    struct queue *queue = (struct queue *)cq;
    REQUIRE(queue->tail - queue->head < (unsigned)cq->cqe);
    unsigned place = queue->tail++ % MAX_CQE;
    queue->entries[place].wc = wc;
    queue->entries[place].in_use = in_use;
    queue->entries[place].frees = frees;
}

/* Carries out queued requests, up to a send that finds no receive. */
static void progress(struct pair *pair) {
    struct pair *peer = pairs[pair->peer];
    for (; peer && pair->send_head != pair->send_tail; pair->send_head++) {
        const struct ibv_send_wr *wr = &pair->sends[pair->send_head % MAX_WR].wr;
        struct ibv_sge sge = pair->sends[pair->send_head % MAX_WR].sge;
        char *from = registered(pair, sge.addr, sge.length, sge.lkey), *to;
        REQUIRE(peer->qp.state >= IBV_QPS_RTR && peer->receive_psn == pair->send_psn);
        if (wr->opcode == IBV_WR_SEND) {
            if (peer->receive_head == peer->receive_tail) return;
            unsigned place = peer->receive_head++ % MAX_WR;
            REQUIRE(peer->receives[place].sge.length >= sge.length);
            to = registered(peer, peer->receives[place].sge.addr, sge.length, peer->receives[place].sge.lkey);
            struct ibv_wc arrived = {.wr_id = peer->receives[place].id, .byte_len = sge.length};
            complete(peer->qp.recv_cq, arrived, &peer->receives_in_use, 1);
        } else if (wr->opcode == IBV_WR_RDMA_READ) {
            REQUIRE(pair->reads_asked > 0 && pair->reads_asked <= peer->reads_answered);
            to = from;
            from = registered(peer, wr->wr.rdma.remote_addr, sge.length, wr->wr.rdma.rkey);
        } else {
            to = registered(peer, wr->wr.rdma.remote_addr, sge.length, wr->wr.rdma.rkey);
        }
        memcpy(to, from, sge.length);
        if (fault("corrupt") && sge.length > 100) to[100] = (char)(from[100] ^ 1);
        pair->unsignalled++;
        if (wr->send_flags & IBV_SEND_SIGNALED) {
            struct ibv_wc done = {.wr_id = wr->wr_id, .status = fault("protection") ? IBV_WC_LOC_PROT_ERR : IBV_WC_SUCCESS};
            complete(pair->qp.send_cq, done, &pair->sends_in_use, pair->unsignalled);
            pair->unsignalled = 0;
        }
    }
}

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad) {
    struct pair *pair = (struct pair *)qp;
    pthread_mutex_lock(&lock);
    REQUIRE(bad && qp->state == IBV_QPS_RTS);
    for (; wr; wr = wr->next) {
        pair->sends_in_use++;
        REQUIRE(pair->sends_in_use <= pair->cap.max_send_wr && wr->num_sge == 1 && !(wr->send_flags & IBV_SEND_INLINE));
        pair->sends[pair->send_tail % MAX_WR].wr = *wr;
        pair->sends[pair->send_tail++ % MAX_WR].sge = *wr->sg_list;
    }
    progress(pair);
    return pthread_mutex_unlock(&lock);
}

static int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad) {
    struct pair *pair = (struct pair *)qp;
    pthread_mutex_lock(&lock);
    for (; wr; wr = wr->next) {
        pair->receives_in_use++;
        REQUIRE(bad && pair->receives_in_use <= pair->cap.max_recv_wr);
        pair->receives[pair->receive_tail % MAX_WR].id = wr->wr_id;
        pair->receives[pair->receive_tail++ % MAX_WR].sge = *wr->sg_list;
    }
    if (pairs[pair->peer]) progress(pairs[pair->peer]);
    return pthread_mutex_unlock(&lock);
}

static int poll_cq(struct ibv_cq *cq, int most, struct ibv_wc *wc) {
    struct queue *queue = (struct queue *)cq;
    int count = 0;
    pthread_mutex_lock(&lock);
    for (; count < most && queue->head != queue->tail; count++) {
        unsigned place = queue->head++ % MAX_CQE;
        wc[count] = queue->entries[place].wc;
        *queue->entries[place].in_use -= queue->entries[place].frees;
    }
    pthread_mutex_unlock(&lock);
    return count;
}

#ifdef INSTANT
#include "instant.h"
#else
#define POST_SEND post_send
#define POLL_CQ poll_cq
#define DESTROY_CQ(cq) (free(cq), 0)
#endif

static struct ibv_qp *create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attr, int scatters) {
    errno = fault("no-rc") ? EOPNOTSUPP : attr->cap.max_inline_data ? EINVAL : 0;
    if (errno) return NULL;
    REQUIRE(attr->qp_type == IBV_QPT_RC && attr->cap.max_send_wr <= MAX_WR && attr->cap.max_recv_wr <= MAX_WR);
    /* With scatter to CQE, mlx5 copies small messages with the CPU: a crash in a GPU, and the norm in host memory. */
    const char *setting = getenv("MLX5_SCATTER_TO_CQE");
    const struct ibv_mr *mr = ((struct domain *)pd)->mr;
    int in_gpu = mr && (uintptr_t)mr->addr & IN_GPU;
    REQUIRE(fault("not-mlx5") || (setting && strcmp(setting, "0") == 0) || scatters != in_gpu);
    struct pair *pair = allocate(sizeof *pair);
    pair->qp = (struct ibv_qp){.context = pd->context, .pd = pd, .send_cq = attr->send_cq, .recv_cq = attr->recv_cq};
    pair->cap = attr->cap;
    pthread_mutex_lock(&lock);
    do pair->qp.qp_num++; while (pairs[pair->qp.qp_num]);
    pairs[pair->qp.qp_num] = pair;
    pthread_mutex_unlock(&lock);
    return &pair->qp;
}

struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attr) { return create_qp(pd, attr, 1); }

#ifndef OLD_PROVIDER
bool mlx5dv_is_supported(struct ibv_device *asked) {
    REQUIRE(asked == &device);
    return !fault("not-mlx5");
}
#endif

struct ibv_qp *mlx5dv_create_qp(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr, struct mlx5dv_qp_init_attr *own) {
    REQUIRE(!fault("not-mlx5") && attr->comp_mask == IBV_QP_INIT_ATTR_PD && attr->pd->context == context);
    REQUIRE(own->comp_mask == MLX5DV_QP_INIT_ATTR_MASK_QP_CREATE_FLAGS);
    struct ibv_qp_init_attr plain = {.send_cq = attr->send_cq, .recv_cq = attr->recv_cq, .cap = attr->cap, .qp_type = attr->qp_type};
    return create_qp(attr->pd, &plain, !(own->create_flags & MLX5DV_QP_CREATE_DISABLE_SCATTER_TO_CQE));
}

int ibv_query_ece(struct ibv_qp *qp, struct ibv_ece *ece) {
    *ece = (struct ibv_ece){.vendor_id = MELLANOX, .options = ECE_OPTIONS};
    return 0;
}

/* The options take effect on the way to RTR. */
int ibv_set_ece(struct ibv_qp *qp, struct ibv_ece *ece) {
    REQUIRE(qp->state == IBV_QPS_INIT && ece->vendor_id == MELLANOX && !ece->comp_mask);
    ((struct pair *)qp)->ece = ece->options;
    return 0;
}

/* The masks are those that ibv_modify_qp(3) requires of RC. */
int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask) {
    struct pair *pair = (struct pair *)qp;
    REQUIRE(attr->qp_state == qp->state + 1);
    if (attr->qp_state == IBV_QPS_INIT) {
        REQUIRE(mask == (IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS) && attr->port_num == 1);
    } else if (attr->qp_state == IBV_QPS_RTR) {
        REQUIRE(mask == (IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                         IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER));
        REQUIRE(attr->ah_attr.dlid == LID && !attr->ah_attr.is_global && attr->ah_attr.port_num == 1);
        REQUIRE(attr->path_mtu == IBV_MTU_2048 && attr->max_dest_rd_atomic <= MAX_READS && attr->rq_psn < 1 << 24);
        REQUIRE(pair->ece == ECE_OPTIONS);
        pair->peer = attr->dest_qp_num;
        pair->receive_psn = attr->rq_psn;
        pair->reads_answered = attr->max_dest_rd_atomic;
    } else {
        REQUIRE(mask == (IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                         IBV_QP_TIMEOUT));
        pair->send_psn = attr->sq_psn;
        pair->reads_asked = attr->max_rd_atomic;
    }
    qp->state = attr->qp_state;
    return 0;
}

int ibv_destroy_qp(struct ibv_qp *qp) {
    pthread_mutex_lock(&lock);
    pairs[qp->qp_num] = NULL;
    free(qp);
    return pthread_mutex_unlock(&lock);
}

struct ibv_device **ibv_get_device_list(int *count) {
    static struct ibv_device *list[] = {&device, NULL};
    *count = 1;
    return list;
}

struct ibv_context *ibv_open_device(struct ibv_device *opened) {
    struct ibv_context *context = allocate(sizeof *context);
    context->device = opened;
    context->ops = (struct ibv_context_ops){.poll_cq = POLL_CQ, .post_send = POST_SEND, .post_recv = post_recv};
    return context;
}

int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *attr) {
    *attr = (struct ibv_device_attr){.max_mr_size = 1 << 30, .max_qp = MAX_QP / 4, .max_qp_wr = MAX_WR, .max_cqe = MAX_CQE,
                                     .max_qp_rd_atom = MAX_READS, .max_qp_init_rd_atom = 2 * MAX_READS};
    return 0;
}

int ibv_query_port(struct ibv_context *context, uint8_t port, struct _compat_ibv_port_attr *attr) {
    *(struct ibv_port_attr *)attr = (struct ibv_port_attr){
        .state = IBV_PORT_ACTIVE, .max_mtu = IBV_MTU_4096, .active_mtu = IBV_MTU_2048, .gid_tbl_len = 1,
        .max_msg_sz = fault("no-rc") ? 8928 : 1 << 20, .lid = LID, .link_layer = IBV_LINK_LAYER_INFINIBAND};
    return 0;
}

int ibv_query_gid(struct ibv_context *context, uint8_t port, int index, union ibv_gid *gid) {
    *gid = (union ibv_gid){.raw = {0xfe, 0x80, [15] = 1}};
    return index;
}

struct ibv_pd *ibv_alloc_pd(struct ibv_context *context) {
    struct domain *domain = allocate(sizeof *domain);
    domain->pd.context = context;
    return &domain->pd;
}

static struct ibv_mr *map(struct ibv_pd *pd, void *address, size_t length, int access) {
    struct ibv_mr *mr = allocate(sizeof *mr);
    uint32_t key = (uint32_t)((uintptr_t)address >> 12);
    REQUIRE(access & IBV_ACCESS_LOCAL_WRITE);
    *mr = (struct ibv_mr){.pd = pd, .addr = address, .length = length, .lkey = key, .rkey = key};
    return ((struct domain *)pd)->mr = mr;
}

struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *address, size_t length, int access) {
    errno = (uintptr_t)address & IN_GPU && !fault("peermem") ? EFAULT : 0;
    if (fault("no-rc") && access & IBV_ACCESS_REMOTE_WRITE) errno = EOPNOTSUPP;
    return errno ? NULL : map(pd, address, length, access);
}

struct ibv_mr *ibv_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t length, uint64_t address, int file, int access) {
    REQUIRE(address & IN_GPU && (size_t)lseek(file, 0, SEEK_END) >= offset + length);
    errno = fault("peermem") || fault("no-gdr") ? EOPNOTSUPP : 0;
    return errno ? NULL : map(pd, (void *)(uintptr_t)address, length, access);
}

struct ibv_cq *ibv_create_cq(struct ibv_context *context, int entries, void *user, struct ibv_comp_channel *channel, int vector) {
    struct queue *queue = allocate(sizeof *queue);
    REQUIRE(entries <= MAX_CQE);
    queue->cq = (struct ibv_cq){.context = context, .cqe = entries};
    return &queue->cq;
}

void ibv_free_device_list(struct ibv_device **list) {}
const char *ibv_get_device_name(struct ibv_device *named) { return named->name; }
int ibv_close_device(struct ibv_context *context) { free(context); return 0; }
int ibv_dealloc_pd(struct ibv_pd *pd) { free(pd); return 0; }
int ibv_dereg_mr(struct ibv_mr *mr) { free(mr); return 0; }
int ibv_destroy_cq(struct ibv_cq *cq) { return DESTROY_CQ(cq); }

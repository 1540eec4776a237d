/*
 * A stand-in for libibverbs and libefa: one EFA device that loops back inside the process.
 *
 * It refuses what the efa provider of rdma-core and the kernel's driver refuse, and aborts where they would fail later.
 * Requests are carried out newest first, since SRD keeps no order. STAND_IN_FAULT is no-write (as on p4d), no-rdma,
 * blocked (a security group), other-zone or corrupt.
 */
#include <errno.h>
#include <infiniband/efadv.h>

#include "stand_in.h"

#undef ibv_query_port
#undef ibv_reg_mr

enum { MAX_WR = 512, MAX_CQE = 8192, MAX_QP = 64, MTU = 8928, INLINE = 32, MAX_RDMA = 1 << 20 };
/* From efadv.h of rdma-core 46, and efa_io_defs.h. */
enum { CAPS_RDMA_WRITE = 1 << 3, UNREACHABLE = 15 };

struct domain { struct ibv_pd pd; struct ibv_mr *mr; int access, routes; };
struct queue {
    struct ibv_cq cq;
    struct { struct ibv_wc wc; unsigned *in_use; } entries[MAX_CQE];
    unsigned head, tail;
};
struct request {
    uint64_t id, remote;
    int opcode, has_data, has_address, is_inline;
    uint32_t rkey, peer, qkey;
    struct ibv_sge sge;
    char bytes[INLINE];
};
struct pair {
    struct ibv_qp_ex ex;
    struct ibv_qp_cap cap;
    uint64_t operations;
    uint32_t qkey;
    unsigned sends_in_use, receives_in_use, waiting, first_new, receive_head, receive_tail;
    struct request sends[MAX_WR];
    struct { uint64_t id; struct ibv_sge sge; } receives[MAX_WR];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct pair *pairs[MAX_QP];
static struct ibv_device device = {.name = "rdmap79s0"};
static const union ibv_gid own_gid = {.raw = {0xfe, 0x80, [15] = 1}};

static int fault(const char *name) {
    const char *planted = getenv("STAND_IN_FAULT");
    return planted && strcmp(planted, name) == 0;
}

static int can_read(void) { return !fault("no-rdma"); }
static int can_write(void) { return can_read() && !fault("no-write"); }

static void *allocate(size_t size) {
    void *memory = calloc(1, size);
    REQUIRE(memory);
    return memory;
}

static struct domain *domain_of(const struct pair *pair) { return (struct domain *)pair->ex.qp_base.pd; }

static char *registered(const struct pair *pair, uint64_t address, uint32_t length, uint32_t key) {
    const struct ibv_mr *mr = domain_of(pair)->mr;
    REQUIRE(key == mr->lkey && address >= (uintptr_t)mr->addr && address + length <= (uintptr_t)mr->addr + mr->length);
    return (char *)(uintptr_t)address;
}

static void complete(struct pair *pair, struct ibv_wc wc, unsigned *in_use) {
    struct queue *queue = (struct queue *)pair->ex.qp_base.send_cq;
    REQUIRE(queue->tail - queue->head < (unsigned)queue->cq.cqe);
    unsigned place = queue->tail++ % MAX_CQE;
    queue->entries[place].wc = wc;
    queue->entries[place].in_use = in_use;
}

/* False for a send that finds no receive: the device tries again without end. */
static int carry_out(struct pair *pair, struct request *request) {
    struct pair *peer = pairs[request->peer];
    uint32_t length = request->sge.length;
    if (!peer || fault("blocked")) {
        struct ibv_wc failed = {.wr_id = request->id, .status = IBV_WC_RESP_TIMEOUT_ERR, .vendor_err = UNREACHABLE};
        return complete(pair, failed, &pair->sends_in_use), 1;
    }
    REQUIRE(peer->ex.qp_base.state >= IBV_QPS_RTR && request->qkey == peer->qkey);
    char *from = request->is_inline ? request->bytes : registered(pair, request->sge.addr, length, request->sge.lkey), *to;
    if (request->opcode == IBV_WR_SEND) {
        if (peer->receive_head == peer->receive_tail) return 0;
        unsigned place = peer->receive_head++ % MAX_WR;
        REQUIRE(length <= MTU && peer->receives[place].sge.length >= length);
        to = registered(peer, peer->receives[place].sge.addr, length, peer->receives[place].sge.lkey);
        complete(peer, (struct ibv_wc){.wr_id = peer->receives[place].id, .byte_len = length}, &peer->receives_in_use);
    } else {
        int is_read = request->opcode == IBV_WR_RDMA_READ;
        /* The target must have an address handle for the sender, or the status is "unknown peer". */
        REQUIRE(length <= MAX_RDMA && domain_of(peer)->routes);
        REQUIRE(domain_of(peer)->access & (is_read ? IBV_ACCESS_REMOTE_READ : IBV_ACCESS_REMOTE_WRITE));
        char *remote = registered(peer, request->remote, length, request->rkey);
        to = is_read ? from : remote;
        from = is_read ? remote : from;
    }
    memcpy(to, from, length);
    if (fault("corrupt") && length > 100) to[100] = 0;
    return complete(pair, (struct ibv_wc){.wr_id = request->id}, &pair->sends_in_use), 1;
}

static int poll_cq(struct ibv_cq *cq, int most, struct ibv_wc *wc) {
    struct queue *queue = (struct queue *)cq;
    int count = 0;
    pthread_mutex_lock(&lock);
    for (int number = 0; number < MAX_QP; number++) {
        struct pair *pair = pairs[number];
        if (!pair) continue;
        /* A few at a time, so that the completions of different posts mix. */
        for (int few = 0; few < 5 && pair->waiting && carry_out(pair, &pair->sends[pair->waiting - 1]); few++) pair->waiting--;
    }
    for (; count < most && queue->head != queue->tail; count++) {
        unsigned place = queue->head++ % MAX_CQE;
        wc[count] = queue->entries[place].wc;
        --*queue->entries[place].in_use;
    }
    pthread_mutex_unlock(&lock);
    return count;
}

static int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad) {
    struct pair *pair = (struct pair *)qp;
    pthread_mutex_lock(&lock);
    for (; wr; wr = wr->next) {
        pair->receives_in_use++;
        REQUIRE(qp->state != IBV_QPS_RESET && pair->receives_in_use <= pair->cap.max_recv_wr && wr->sg_list->length <= UINT16_MAX);
        pair->receives[pair->receive_tail % MAX_WR].id = wr->wr_id;
        pair->receives[pair->receive_tail++ % MAX_WR].sge = *wr->sg_list;
    }
    return pthread_mutex_unlock(&lock);
}

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad) { abort(); }

static struct request *newest(struct ibv_qp_ex *ex) { return &((struct pair *)ex)->sends[((struct pair *)ex)->waiting - 1]; }

static void add(struct ibv_qp_ex *ex, uint64_t operation, struct request request) {
    struct pair *pair = (struct pair *)ex;
    REQUIRE(ex->qp_base.state == IBV_QPS_RTS && (ex->wr_flags & ~IBV_SEND_INLINE) == IBV_SEND_SIGNALED && pair->operations & operation);
    pair->sends_in_use++;
    REQUIRE(pair->sends_in_use <= pair->cap.max_send_wr);
    request.id = ex->wr_id;
    pair->sends[pair->waiting++] = request;
}

static void start(struct ibv_qp_ex *ex) {
    pthread_mutex_lock(&lock);
    ((struct pair *)ex)->first_new = ((struct pair *)ex)->waiting;
}

static void add_send(struct ibv_qp_ex *ex) { add(ex, IBV_QP_EX_WITH_SEND, (struct request){.opcode = IBV_WR_SEND}); }

static void add_read(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t remote) {
    add(ex, IBV_QP_EX_WITH_RDMA_READ, (struct request){.opcode = IBV_WR_RDMA_READ, .rkey = rkey, .remote = remote});
}

static void add_write(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t remote) {
    add(ex, IBV_QP_EX_WITH_RDMA_WRITE, (struct request){.opcode = IBV_WR_RDMA_WRITE, .rkey = rkey, .remote = remote});
}

static void set_sge(struct ibv_qp_ex *ex, uint32_t lkey, uint64_t address, uint32_t length) {
    newest(ex)->sge = (struct ibv_sge){address, length, lkey};
    newest(ex)->has_data++;
}

static void set_inline(struct ibv_qp_ex *ex, void *bytes, size_t length) {
    REQUIRE(newest(ex)->opcode == IBV_WR_SEND && length <= ((struct pair *)ex)->cap.max_inline_data);
    memcpy(newest(ex)->bytes, bytes, length);
    newest(ex)->is_inline = 1;
    set_sge(ex, 0, 0, length);
}

static void set_address(struct ibv_qp_ex *ex, struct ibv_ah *ah, uint32_t peer, uint32_t qkey) {
    REQUIRE(ah->pd == ex->qp_base.pd && peer < MAX_QP);
    newest(ex)->peer = peer;
    newest(ex)->qkey = qkey;
    newest(ex)->has_address++;
}

static int finish(struct ibv_qp_ex *ex) {
    struct pair *pair = (struct pair *)ex;
    for (unsigned place = pair->first_new; place < pair->waiting; place++)
        REQUIRE(pair->sends[place].has_data == 1 && pair->sends[place].has_address == 1);
    return pthread_mutex_unlock(&lock);
}

int efadv_query_device(struct ibv_context *context, struct efadv_device_attr *attr, uint32_t size) {
    REQUIRE(size == sizeof *attr);
    *attr = (struct efadv_device_attr){.max_sq_wr = MAX_WR, .max_rq_wr = MAX_WR, .inline_buf_size = INLINE,
        .device_caps = (can_read() ? EFADV_DEVICE_ATTR_CAPS_RDMA_READ : 0) | (can_write() ? CAPS_RDMA_WRITE : 0),
        .max_rdma_size = can_read() ? MAX_RDMA : 0};
    return 0;
}

struct ibv_qp *efadv_create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr, struct efadv_qp_init_attr *own, uint32_t size) {
    uint64_t offered = IBV_QP_EX_WITH_SEND | (can_read() ? IBV_QP_EX_WITH_RDMA_READ : 0) | (can_write() ? IBV_QP_EX_WITH_RDMA_WRITE : 0);
    REQUIRE(attr->qp_type == IBV_QPT_DRIVER && size >= 12 && !own->comp_mask && own->driver_qp_type == EFADV_QP_DRIVER_TYPE_SRD);
    REQUIRE(attr->comp_mask == (IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS) && !(attr->send_ops_flags & ~offered));
    REQUIRE(attr->send_cq == attr->recv_cq && !attr->srq && attr->cap.max_send_wr <= MAX_WR && attr->cap.max_recv_wr <= MAX_WR);
    REQUIRE(attr->cap.max_inline_data <= INLINE);
    struct pair *pair = allocate(sizeof *pair);
    pair->ex = (struct ibv_qp_ex){.qp_base = {.context = context, .pd = attr->pd, .send_cq = attr->send_cq},
        .wr_start = start, .wr_complete = finish, .wr_send = add_send, .wr_rdma_read = add_read, .wr_rdma_write = add_write,
        .wr_set_sge = set_sge, .wr_set_inline_data = set_inline, .wr_set_ud_addr = set_address};
    pair->cap = attr->cap;
    pair->operations = attr->send_ops_flags;
    pthread_mutex_lock(&lock);
    do pair->ex.qp_base.qp_num++; while (pairs[pair->ex.qp_base.qp_num]);
    pairs[pair->ex.qp_base.qp_num] = pair;
    pthread_mutex_unlock(&lock);
    return &pair->ex.qp_base;
}

/* The masks are those that the driver's srd_qp_state_table requires. */
int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask) {
    const int required[] = {IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY, 0, IBV_QP_SQ_PSN};
    REQUIRE(attr->qp_state == qp->state + 1 && mask == (IBV_QP_STATE | required[qp->state]));
    REQUIRE(attr->port_num == 1 && attr->pkey_index == 0 && attr->qkey < 1u << 31);
    if (mask & IBV_QP_QKEY) ((struct pair *)qp)->qkey = attr->qkey;
    qp->state = attr->qp_state;
    return 0;
}

int ibv_destroy_qp(struct ibv_qp *qp) {
    pthread_mutex_lock(&lock);
    pairs[qp->qp_num] = NULL;
    free(qp);
    return pthread_mutex_unlock(&lock);
}

struct ibv_ah *ibv_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr) {
    REQUIRE(attr->is_global && attr->port_num == 1 && memcmp(&attr->grh.dgid, &own_gid, sizeof own_gid) == 0);
    if (fault("other-zone")) return errno = EINVAL, NULL;
    struct ibv_ah *ah = allocate(sizeof *ah);
    ah->pd = pd;
    ((struct domain *)pd)->routes++;
    return ah;
}

struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *address, size_t length, int access) {
    int offered = IBV_ACCESS_LOCAL_WRITE | (can_read() ? IBV_ACCESS_REMOTE_READ : 0) | (can_write() ? IBV_ACCESS_REMOTE_WRITE : 0);
    if (access & ~offered) return errno = EOPNOTSUPP, NULL;
    struct ibv_mr *mr = allocate(sizeof *mr);
    uint32_t key = (uint32_t)((uintptr_t)address >> 12);
    *mr = (struct ibv_mr){.pd = pd, .addr = address, .length = length, .lkey = key, .rkey = key};
    ((struct domain *)pd)->access = access;
    return ((struct domain *)pd)->mr = mr;
}

struct ibv_device **ibv_get_device_list(int *count) {
    static struct ibv_device *list[] = {&device, NULL};
    *count = 1;
    return list;
}

struct ibv_context *ibv_open_device(struct ibv_device *opened) {
    struct ibv_context *context = allocate(sizeof *context);
    context->device = opened;
    context->ops = (struct ibv_context_ops){.poll_cq = poll_cq, .post_send = post_send, .post_recv = post_recv};
    return context;
}

int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *attr) {
    *attr = (struct ibv_device_attr){.max_mr_size = 1 << 30, .max_qp = MAX_QP / 4, .max_qp_wr = MAX_WR, .max_cqe = MAX_CQE};
    return 0;
}

int ibv_query_port(struct ibv_context *context, uint8_t port, struct _compat_ibv_port_attr *attr) {
    *(struct ibv_port_attr *)attr = (struct ibv_port_attr){.state = IBV_PORT_ACTIVE, .max_mtu = IBV_MTU_4096,
        .active_mtu = IBV_MTU_4096, .gid_tbl_len = 1, .max_msg_sz = MTU, .link_layer = IBV_LINK_LAYER_UNSPECIFIED};
    return 0;
}

struct ibv_cq *ibv_create_cq(struct ibv_context *context, int entries, void *user, struct ibv_comp_channel *channel, int vector) {
    struct queue *queue = allocate(sizeof *queue);
    REQUIRE(entries <= MAX_CQE);
    queue->cq = (struct ibv_cq){.context = context, .cqe = entries};
    return &queue->cq;
}

int ibv_query_gid(struct ibv_context *context, uint8_t port, int index, union ibv_gid *gid) { *gid = own_gid; return index; }
struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attr) { return errno = EOPNOTSUPP, NULL; }
struct ibv_qp_ex *ibv_qp_to_qp_ex(struct ibv_qp *qp) { return (struct ibv_qp_ex *)qp; }
struct ibv_pd *ibv_alloc_pd(struct ibv_context *context) { return allocate(sizeof(struct domain)); }
int ibv_destroy_ah(struct ibv_ah *ah) { ((struct domain *)ah->pd)->routes--; free(ah); return 0; }
int ibv_dealloc_pd(struct ibv_pd *pd) { REQUIRE(!((struct domain *)pd)->routes); free(pd); return 0; }
void ibv_free_device_list(struct ibv_device **list) {}
const char *ibv_get_device_name(struct ibv_device *named) { return named->name; }
int ibv_close_device(struct ibv_context *context) { free(context); return 0; }
int ibv_dereg_mr(struct ibv_mr *mr) { free(mr); return 0; }
int ibv_destroy_cq(struct ibv_cq *cq) { free(cq); return 0; }
struct ibv_comp_channel *ibv_create_comp_channel(struct ibv_context *context) { abort(); }
int ibv_destroy_comp_channel(struct ibv_comp_channel *channel) { abort(); }
int ibv_get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **cq, void **user) { abort(); }
void ibv_ack_cq_events(struct ibv_cq *cq, unsigned count) { abort(); }

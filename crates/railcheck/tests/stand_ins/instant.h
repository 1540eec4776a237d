/* Makes the verbs stand-in complete writes at once, so that only the cost of railcheck's own loop is left. Preloaded,
 * it also counts allocations, and writes to the file "allocations" the most messages between two, and all messages. */
void *__libc_malloc(size_t size);
void *__libc_realloc(void *old, size_t size);
void *__libc_calloc(size_t count, size_t size);

static __thread uint64_t since_allocation __attribute__((tls_model("initial-exec")));
static uint64_t messages, longest;

void *malloc(size_t size) { return since_allocation = 0, __libc_malloc(size); }
void *realloc(void *old, size_t size) { return since_allocation = 0, __libc_realloc(old, size); }
void *calloc(size_t count, size_t size) { return since_allocation = 0, __libc_calloc(count, size); }

/* It reads every request, as a provider must. Only the first ones move their bytes, for the receiver to verify. */
static int post_at_once(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad) {
    struct queue *queue = (struct queue *)qp->send_cq;
    /* A peer in another process has this one's number, and its memory is out of reach. */
    int is_loopback = ((struct pair *)qp)->peer != qp->qp_num;
    for (; wr; wr = wr->next, since_allocation++) {
        if (!wr->sg_list->length) abort();
        if (messages++ < MAX_WR && is_loopback) memcpy((void *)wr->wr.rdma.remote_addr, (void *)wr->sg_list->addr, wr->sg_list->length);
        if (wr->send_flags & IBV_SEND_SIGNALED) queue->entries[queue->tail++ % MAX_CQE].wc.wr_id = wr->wr_id;
    }
    if (since_allocation > longest) longest = since_allocation;
    return 0;
}

static int poll_at_once(struct ibv_cq *cq, int most, struct ibv_wc *wc) {
    struct queue *queue = (struct queue *)cq;
    int count = 0;
    for (; count < most && queue->head != queue->tail; count++) wc[count] = queue->entries[queue->head++ % MAX_CQE].wc;
    return count;
}

static int report_and_free(struct ibv_cq *cq) {
    FILE *file = fopen("allocations", "w");
    REQUIRE(file && fprintf(file, "%llu %llu", (unsigned long long)longest, (unsigned long long)messages) > 0);
    free(cq);
    return fclose(file);
}

#define POST_SEND post_at_once
#define POLL_CQ poll_at_once
#define DESTROY_CQ report_and_free

/* Only perftest calls these. */
struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *address, size_t length, uint64_t iova, unsigned access) {
    return ibv_reg_mr(pd, address, length, (int)access);
}

int ibv_query_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask, struct ibv_qp_init_attr *init) { return 0; }

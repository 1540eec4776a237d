/* A stand-in for HIP and the HSA runtime, with the first two GPUs of the design mi300x-roce. Their memory is the host's.
 * Faults: no-gpu; and on the second GPU slow-peer and bad-copy. */
#define _GNU_SOURCE
#include <sys/mman.h>

#include "stand_in.h"

enum { SUCCESS = 0, NO_DEVICE = 100, INVALID_DEVICE = 101, ALREADY_ENABLED = 704, GPUS = 2 };
enum { TO_DEVICE = 1, TO_HOST = 2, ON_DEVICE = 3, NON_BLOCKING = 1 };

static const char *const addresses[GPUS] = {"0000:05:00.0", "0000:26:00.0"};
static __thread int current, last_error;
static int has_access[GPUS];

/* A stream is its GPU's number, counted from 1. */
static int is_current(uintptr_t stream) { return stream == (uintptr_t)current + 1; }

int hipInit(unsigned flags) { REQUIRE(flags == 0); return planted("no-gpu") ? NO_DEVICE : SUCCESS; }
const char *hipGetErrorString(int error) { return error == NO_DEVICE ? "no ROCm-capable device is detected" : "other"; }
int hipGetLastError(void) { int error = last_error; last_error = SUCCESS; return error; }
int hipGetDeviceCount(int *count) { *count = GPUS; return SUCCESS; }
int hipGetDevice(int *device) { *device = current; return SUCCESS; }
int hipSetDevice(int device) { REQUIRE(device >= 0 && device < GPUS); current = device; return SUCCESS; }
int hipDeviceGetName(char *name, int length, int device) { return snprintf(name, length, "AMD Instinct MI300X") < 0; }
int hipDeviceGetPCIBusId(char *address, int length, int device) { return snprintf(address, length, "%s", addresses[device]) < 0; }
int hipDeviceCanAccessPeer(int *can, int device, int peer) { *can = device != peer; return SUCCESS; }
int hipDeviceSynchronize(void) { return SUCCESS; }
int hipStreamCreateWithFlags(uintptr_t *stream, unsigned flags) { REQUIRE(flags <= NON_BLOCKING); *stream = current + 1; return SUCCESS; }
int hipStreamQuery(uintptr_t stream) { REQUIRE(is_current(stream)); return SUCCESS; }
int hipMemGetInfo(size_t *available, size_t *total) { *available = *total = (size_t)1 << 37; return SUCCESS; }
int hipHostMalloc(void **start, size_t length, unsigned flags) { return posix_memalign(start, 4096, length); }
int hipHostFree(void *start) { free(start); return SUCCESS; }
int hipFree(uint64_t address) { return hipHostFree(behind(address)); }

int hipDeviceGetByPCIBusId(int *device, const char *address) {
    for (*device = 0; *device < GPUS; ++*device)
        if (strcmp(address, addresses[*device]) == 0) return SUCCESS;
    return INVALID_DEVICE;
}

int hipDeviceEnablePeerAccess(int peer, unsigned flags) {
    REQUIRE(peer != current && flags == 0);
    return last_error = has_access[current]++ ? ALREADY_ENABLED : SUCCESS;
}

int hipMalloc(uint64_t *address, size_t length) {
    int status = hipHostMalloc((void **)address, length, 0);
    *address |= IN_GPU;
    return status;
}

int hipMemcpy(uint64_t to, uint64_t from, size_t length, int kind) {
    REQUIRE(kind == TO_DEVICE || kind == TO_HOST);
    char *target = kind == TO_DEVICE ? behind(to) : (char *)(uintptr_t)to;
    memcpy(target, kind == TO_HOST ? behind(from) : (char *)(uintptr_t)from, length);
    if (current == 1 && planted("bad-copy")) target[length / 2] = 0;
    return SUCCESS;
}

/* A repeated copy changes nothing, and would take the host's time. */
static int copy(uint64_t to, uint64_t from, size_t length, long microseconds) {
    if (memcmp(behind(to), behind(from), 4096)) memcpy(behind(to), behind(from), length);
    take_microseconds(microseconds);
    return SUCCESS;
}

int hipMemcpyAsync(uint64_t to, uint64_t from, size_t length, int kind, uintptr_t stream) {
    REQUIRE(kind == ON_DEVICE && is_current(stream));
    return copy(to, from, length, 1000);
}

/* 48 GB/s, or a tenth of that. */
int hipMemcpyPeerAsync(uint64_t to, int peer, uint64_t from, int own, size_t length, uintptr_t stream) {
    REQUIRE(own == current && peer != own && has_access[own] && is_current(stream));
    return copy(to, from, length, length / (own == 1 && planted("slow-peer") ? 4800 : 48000));
}

/* The runtime exports the whole block that an allocation was cut from. */
int hsa_amd_portable_export_dmabuf(uint64_t address, size_t length, int *file, uint64_t *offset) {
    REQUIRE(behind(address));
    *offset = 8192;
    *file = memfd_create("dma-buf", 0);
    return ftruncate(*file, *offset + length);
}

/* A stand-in for the CUDA driver: GPUs at 0000:13:00.0 and 0000:23:00.0, whose memory is the host's.
 * Faults: no-gpu, old-driver, full; and on the second GPU slow-copy, bad-copy, stuck-copy and slow-memory. */
#define _GNU_SOURCE
#include <sys/mman.h>

#include "stand_in.h"

enum { SUCCESS = 0, NO_DEVICE = 100, INVALID_DEVICE = 101, GPUS = 2 };

/* A context is its GPU's number, counted from 1. */
static __thread uintptr_t current;

static int has(const char *fault) { return current == 2 && planted(fault); }

static int copy(char *to, const char *from, size_t length) {
    REQUIRE(current);
    memcpy(to, from, length);
    while (has("stuck-copy")) sleep(100);
    if (has("slow-copy")) usleep(length / 200);
    if (has("bad-copy")) to[length / 2] = 0;
    return SUCCESS;
}

int cuInit(unsigned flags) { return planted("no-gpu") ? NO_DEVICE : SUCCESS; }
int cuDriverGetVersion(int *version) { *version = planted("old-driver") ? 10020 : 12040; return SUCCESS; }
int cuGetErrorString(int error, const char **text) { *text = error == NO_DEVICE ? "no CUDA-capable device is detected" : "other"; return SUCCESS; }
int cuDeviceGetCount(int *count) { *count = GPUS; return SUCCESS; }
int cuDeviceGet(int *device, int index) { *device = index; return index < GPUS ? SUCCESS : INVALID_DEVICE; }
int cuDeviceGetByPCIBusId(int *device, const char *address) { return cuDeviceGet(device, address[5] == '2'); }
int cuDeviceGetName(char *name, int length, int device) { return snprintf(name, length, "Stand-in") < 0; }
int cuDeviceGetPCIBusId(char *address, int length, int device) { return snprintf(address, length, "0000:%d3:00.0", device + 1) < 0; }
int cuDeviceCanAccessPeer(int *can, int device, int peer) { *can = device != peer; return SUCCESS; }
int cuDevicePrimaryCtxRetain(uintptr_t *context, int device) { *context = device + 1; return SUCCESS; }
int cuCtxSetCurrent(uintptr_t context) { current = context; return SUCCESS; }
int cuCtxGetDevice(int *device) { REQUIRE(current); *device = current - 1; return SUCCESS; }
int cuCtxSynchronize(void) { REQUIRE(current); return SUCCESS; }
int cuStreamQuery(uintptr_t stream) { REQUIRE(stream == current); return SUCCESS; }
int cuCtxEnablePeerAccess(uintptr_t peer, unsigned flags) { REQUIRE(current && peer != current); return SUCCESS; }
int cuStreamCreate(uintptr_t *stream, unsigned flags) { *stream = current; return SUCCESS; }
int cuMemGetInfo_v2(size_t *available, size_t *total) { *available = *total = (size_t)1 << (planted("full") ? 28 : 36); return SUCCESS; }
int cuMemHostAlloc(void **start, size_t length, unsigned flags) { return posix_memalign(start, 4096, length); }
int cuMemFreeHost(void *start) { free(start); return SUCCESS; }
int cuMemFree_v2(uint64_t address) { return cuMemFreeHost(behind(address)); }
int cuMemcpyHtoD_v2(uint64_t to, const void *from, size_t length) { return copy(behind(to), from, length); }
int cuMemcpyDtoH_v2(void *to, uint64_t from, size_t length) { return copy(to, behind(from), length); }
int cuPointerSetAttribute(const void *value, int attribute, uint64_t address) { return !behind(address); }

int cuMemAlloc_v2(uint64_t *address, size_t length) {
    REQUIRE(current);
    int status = cuMemHostAlloc((void **)address, length, 0);
    *address |= IN_GPU;
    return status;
}

int cuMemcpyPeerAsync(uint64_t to, uintptr_t peer, uint64_t from, uintptr_t own, size_t length, uintptr_t stream) {
    REQUIRE(own == current && stream == current && peer != own);
    memcpy(behind(to), behind(from), length);
    return SUCCESS;
}

int cuMemcpyDtoDAsync_v2(uint64_t to, uint64_t from, size_t length, uintptr_t stream) {
    REQUIRE(current && stream == current);
    /* A repeated copy changes nothing, and would take the host's time. */
    if (memcmp(behind(to), behind(from), 4096)) memcpy(behind(to), behind(from), length);
    take_microseconds(has("slow-memory") ? 2000 : 1000);
    return SUCCESS;
}

int cuMemGetHandleForAddressRange(int *file, uint64_t address, size_t length, int type, unsigned long long flags) {
    REQUIRE(behind(address) && length % 4096 == 0 && type == 1);
    *file = memfd_create("dma-buf", 0);
    return ftruncate(*file, length);
}

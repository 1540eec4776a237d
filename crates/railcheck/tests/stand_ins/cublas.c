/* A stand-in for cuBLAS, on top of that for the CUDA driver. It multiplies on the CPU, so keep the matrices small.
 * Faults: old-blas; and on the second GPU slow-product, wrong-product, and throttled, which is slow for 3 s in each 8. */
#include "stand_in.h"

#include "product.h"

enum { SUCCESS = 0, ARCH_MISMATCH = 8, OP_N = 0, R_32F = 0, R_16F = 2, COMPUTE_32F = 68, GEMM_DEFAULT = -1 };

int cuCtxGetDevice(int *device);

typedef struct {
    int device;
    float *product;
} Handle;

static int has(const Handle *handle, const char *fault) { return handle->device == 1 && planted(fault); }

int cublasCreate_v2(Handle **handle) {
    *handle = calloc(1, sizeof **handle);
    return cuCtxGetDevice(&(*handle)->device);
}

int cublasDestroy_v2(Handle *handle) {
    free(handle->product);
    free(handle);
    return SUCCESS;
}

int cublasGemmEx(Handle *handle, int op_a, int op_b, int m, int n, int k, const float *alpha, uint64_t a, int type_a, int lda,
                 uint64_t b, int type_b, int ldb, const float *beta, uint64_t c, int type_c, int ldc, int compute, int algorithm) {
    int device;
    cuCtxGetDevice(&device);
    REQUIRE(device == handle->device && op_a == OP_N && op_b == OP_N && algorithm == GEMM_DEFAULT);
    REQUIRE(type_a == R_16F && type_b == R_16F && type_c == R_32F && compute == COMPUTE_32F);
    REQUIRE(m == n && n == k && lda == m && ldb == k && ldc == m);
    if (planted("old-blas")) return ARCH_MISMATCH;
    if (!handle->product) handle->product = multiply((uint16_t *)behind(a), (uint16_t *)behind(b), n);
    float *result = (void *)behind(c);
    /* With a beta of zero, the result need not hold valid numbers. */
    for (int place = 0; place < m * n; place++) result[place] = *alpha * handle->product[place] + (*beta ? *beta * result[place] : 0);
    if (has(handle, "wrong-product")) result[n + 1] += 1;
    int is_slow = has(handle, "slow-product") || (has(handle, "throttled") && time(NULL) % 8 < 3);
    take_microseconds(is_slow ? 12000 : 4000);
    return SUCCESS;
}

/* A stand-in for rocBLAS, on top of that for HIP. Its fault, on the second GPU, is wrong-product. */
#include "stand_in.h"

#include "product.h"

enum { SUCCESS = 0, NONE = 111, F16 = 150, F32 = 151, STANDARD = 0 };

int hipGetDevice(int *device);

typedef struct {
    int device;
    float *product;
} Handle;

int rocblas_create_handle(Handle **handle) {
    *handle = calloc(1, sizeof **handle);
    return hipGetDevice(&(*handle)->device);
}

int rocblas_destroy_handle(Handle *handle) {
    free(handle->product);
    free(handle);
    return SUCCESS;
}

int rocblas_gemm_ex(Handle *handle, int op_a, int op_b, int m, int n, int k, const float *alpha, uint64_t a, int type_a, int lda,
                    uint64_t b, int type_b, int ldb, const float *beta, uint64_t c, int type_c, int ldc, uint64_t d, int type_d,
                    int ldd, int compute, int algorithm, int32_t solution, uint32_t flags) {
    int device;
    hipGetDevice(&device);
    REQUIRE(device == handle->device && op_a == NONE && op_b == NONE && algorithm == STANDARD && !solution && !flags);
    REQUIRE(type_a == F16 && type_b == F16 && type_c == F32 && type_d == F32 && compute == F32);
    REQUIRE(m == n && n == k && lda == m && ldb == k && ldc == m && ldd == m);
    if (!handle->product) handle->product = multiply((uint16_t *)behind(a), (uint16_t *)behind(b), n);
    float *added = (void *)behind(c), *result = (void *)behind(d);
    for (int place = 0; place < m * n; place++) result[place] = *alpha * handle->product[place] + (*beta ? *beta * added[place] : 0);
    if (device == 1 && planted("wrong-product")) result[n + 1] += 1;
    take_microseconds(4000);
    return SUCCESS;
}

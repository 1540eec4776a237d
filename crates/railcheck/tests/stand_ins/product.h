/* The product of two square matrices of halves, stored by columns. */
#include <math.h>

/* IEEE 754 binary16, for zero and normal numbers. */
static float from_half(uint16_t half) {
    float size = half & 0x7fff ? ldexpf(1024 + (half & 1023), (half >> 10 & 31) - 25) : 0;
    return half >> 15 ? -size : size;
}

static float *multiply(const uint16_t *a, const uint16_t *b, int side) {
    float *product = calloc(side * side, sizeof *product), *left = calloc(side * side, sizeof *left);
    for (int place = 0; place < side * side; place++) left[place] = from_half(a[place]);
    for (int column = 0; column < side; column++)
        for (int k = 0; k < side; k++) {
            float factor = from_half(b[k + column * side]);
            for (int row = 0; row < side; row++) product[row + column * side] += left[row + k * side] * factor;
        }
    free(left);
    return product;
}

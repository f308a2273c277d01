/* Signed 8-bit kernels on contiguous buffers. They keep no state, so threads can share them. */

#include <math.h>
#include <stddef.h>
#include <stdint.h>

/* How an accumulator becomes a stored value. */
typedef struct {
    double multiplier;
    int32_t zero_point;
    int32_t lowest;
    int32_t highest;
} Requantization;

static int8_t requantize(int64_t accumulator, const Requantization *to) {
    double value = round((double)accumulator * to->multiplier) + to->zero_point;
    return (int8_t)fmin(fmax(value, to->lowest), to->highest);
}

void acme_relu(const int8_t *x, int32_t zero_point, size_t count, int8_t *out) {
    for (size_t i = 0; i < count; i++) {
        out[i] = x[i] < zero_point ? (int8_t)zero_point : x[i];
    }
}

/* `weights` is [units, depth], with its zero point already taken off. */
void acme_fully_connected(const int8_t *x, int32_t zero_point, const int16_t *weights,
                          const int32_t *bias, size_t rows, size_t units, size_t depth,
                          const Requantization *to, int8_t *out) {
    for (size_t row = 0; row < rows; row++) {
        for (size_t unit = 0; unit < units; unit++) {
            int64_t sum = bias[unit];
            for (size_t i = 0; i < depth; i++) {
                sum += (x[row * depth + i] - zero_point) * weights[unit * depth + i];
            }
            out[row * units + unit] = requantize(sum, to);
        }
    }
}

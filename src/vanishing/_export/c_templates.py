"""The fixed parts of an exported C file."""

from string import Template

HEAD = Template("""
/* A model exported by vanishing. C99 or C++; it allocates nothing and keeps no state.
 *
 * One row takes $n_ops multiply-adds in $precision precision, $table_bytes bytes of constants
 * and at most $stack_bytes bytes of stack, or $stack_bytes_32 where pointers have 32 bits or fewer.
 * x is the row as it was given to the fit: raw values, in the order of vanishing_columns.
 */
#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#ifdef __AVR__
#include <avr/pgmspace.h>
#endif

#define VANISHING_STACK_BYTES (sizeof(void *) > 4 ? $stack_bytes : $stack_bytes_32)
""")

PLATFORM = """
#ifdef __cplusplus
#define VANISHING_RESTRICT
#else
#define VANISHING_RESTRICT restrict
#endif

/* AVR would copy a plain const table into its RAM. */
#ifdef __AVR__
#define VANISHING_FLASH PROGMEM
#define VANISHING_READ(type, place) (sizeof(type) == 1 ? (type)pgm_read_byte(&(place)) \\
    : __extension__({ type copy; memcpy_P(&copy, &(place), sizeof copy); copy; }))
#else
#define VANISHING_FLASH
#define VANISHING_READ(type, place) (place)
#endif
"""

LINEAR = Template("""
/* out = bias + in * weights, where weights has a row of n_out values for each input.
 *
 * The loops over j and k run along independent outputs, so they vectorise without leave to
 * reorder sums. Taking four inputs at once saves three of every four loads and stores of out.
 */
static inline void vanishing_linear($real *VANISHING_RESTRICT out, size_t n_out, const $real *in,
                                    size_t n_in, const $real *weights, const $real *bias)
{
    const size_t wide = n_out - n_out % 8, deep = n_in - n_in % 4;
    size_t i, j, k;

    for (j = 0; j < n_out; j++)
        out[j] = VANISHING_READ($real, bias[j]);
    for (i = 0; i < deep; i += 4) {
        const $real *p = weights + i * n_out, *q = p + n_out, *r = q + n_out, *s = r + n_out;
        const $real a = in[i], b = in[i + 1], c = in[i + 2], d = in[i + 3];

        for (j = 0; j < wide; j += 8)
            for (k = 0; k < 8; k++)
                out[j + k] += a * VANISHING_READ($real, p[j + k])
                    + b * VANISHING_READ($real, q[j + k])
                    + c * VANISHING_READ($real, r[j + k])
                    + d * VANISHING_READ($real, s[j + k]);
        for (j = wide; j < n_out; j++)
            out[j] += a * VANISHING_READ($real, p[j])
                + b * VANISHING_READ($real, q[j])
                + c * VANISHING_READ($real, r[j])
                + d * VANISHING_READ($real, s[j]);
    }
    for (i = deep; i < n_in; i++)
        for (j = 0; j < n_out; j++)
            out[j] += in[i] * VANISHING_READ($real, weights[i * n_out + j]);
}
""")

SPARSE = Template("""
/* out = bias + weights * in, where out[j] has counts[j] weights, each for the input in places. */
static void vanishing_sparse$bits($real *VANISHING_RESTRICT out, size_t n_out, const $real *in,
                              const uint${bits}_t *counts, const uint${bits}_t *places,
                              const $real *weights, const $real *bias)
{
    size_t j, k;

    for (j = 0; j < n_out; j++) {
        $real sum = VANISHING_READ($real, bias[j]);

        for (k = VANISHING_READ(uint${bits}_t, counts[j]); k > 0; k--, weights++, places++)
            sum += VANISHING_READ($real, *weights) * in[VANISHING_READ(uint${bits}_t, *places)];
        out[j] = sum;
    }
}
""")

WALK = Template("""
/* Only the tests on this row's path are made, and then only one piece is run. */
size_t node = 0;

while (node < $n_tests) {
    $test
    node = 2 * node + (v[0] > 0 ? 2 : 1);
}
switch ($node) {
$cases
default:
    for (i = 0; i < $n_outputs; i++)
        out[i] = v[0];
}
""")

TEST = Template("""
    v[0] = VANISHING_READ($real, $bias[node]);
    for (i = 0; i < $n_inputs; i++)
        v[0] += VANISHING_READ($real, $weights[node * $n_inputs + i]) * ($inputs)[i];
""")

LEAD = Template("""
/* The largest score less the second largest, or NaN if one is not finite. */
static $wide vanishing_lead(const $real *scores, size_t count)
{
    const $real *const end = scores + count;
    $fast first = $lowest, second = first;

    do {
        const $fast value = *scores;

        if ($is_invalid)
            return value - value;
        if (value > second) {
            second = value < first ? value : first;
            first = value < first ? first : value;
        }
    } while (++scores != end);
    return ($wide)first - second;
}
""")

CLIP = Template("""
/* NaN and infinity pass through. */
static inline $real vanishing_clip($real value, $real low, $real high)
{
    return !isfinite(value) ? value : value < low ? low : value > high ? high : value;
}
""")

LOGARITHM = Template("""
/* A value under $least counts as that. NaN and infinity pass through. */
static inline $real vanishing_log($real value, int is_logged)
{
    return is_logged && isfinite(value) ? log$f(value < $least$f ? $least$f : value) : value;
}
""")

TRANSFORMER = Template("""
/* Writes the VANISHING_N_OUTPUTS values of one row of transform to out. */
#define VANISHING_N_OUTPUTS $n_outputs
void vanishing_transform(const $real *x, $real *out)
{
    $calls
}
""")

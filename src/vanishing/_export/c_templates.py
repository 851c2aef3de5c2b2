"""The fixed parts of an exported C file. Each interface is its declarations and its definitions."""

from string import Template

HEAD = Template("""
/* A model exported by vanishing. C99 or C++; it allocates nothing and keeps no state.
 *
 * One row takes $n_ops multiply-adds in $real precision, $table_bytes bytes of constants
 * and about $stack_bytes bytes of stack. x is the row as it was given to the fit: raw values,
 * in the order of vanishing_columns.
 */
#include <math.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#define VANISHING_RESTRICT
#else
#define VANISHING_RESTRICT restrict
#endif

#define VANISHING_N_COLUMNS $n_columns
extern const char *const vanishing_columns[VANISHING_N_COLUMNS];
""")

LINEAR = Template("""
/* out = bias + in * weights, where weights has a row of n_out values for each input.
 *
 * The loops over j and k run along independent outputs, so they vectorise without leave to
 * reorder sums. Taking four inputs at once saves three of every four loads and stores of out.
 */
static inline void linear($real *VANISHING_RESTRICT out, size_t n_out, const $real *in, size_t n_in,
                          const $real *weights, const $real *bias)
{
    const size_t wide = n_out - n_out % 8, deep = n_in - n_in % 4;
    size_t i, j, k;

    for (j = 0; j < n_out; j++)
        out[j] = bias[j];
    for (i = 0; i < deep; i += 4) {
        const $real *p = weights + i * n_out, *q = p + n_out, *r = q + n_out, *s = r + n_out;
        const $real a = in[i], b = in[i + 1], c = in[i + 2], d = in[i + 3];

        for (j = 0; j < wide; j += 8)
            for (k = 0; k < 8; k++)
                out[j + k] += a * p[j + k] + b * q[j + k] + c * r[j + k] + d * s[j + k];
        for (j = wide; j < n_out; j++)
            out[j] += a * p[j] + b * q[j] + c * r[j] + d * s[j];
    }
    for (i = deep; i < n_in; i++)
        for (j = 0; j < n_out; j++)
            out[j] += in[i] * weights[i * n_out + j];
}
""")

SPARSE = Template("""
/* out = bias + weights * in, where out[j] has counts[j] weights, each for the input in places. */
static void sparse$bits($real *VANISHING_RESTRICT out, size_t n_out, const $real *in,
                    const uint${bits}_t *counts, const uint${bits}_t *places, const $real *weights,
                    const $real *bias)
{
    size_t j, k;

    for (j = 0; j < n_out; j++) {
        $real sum = bias[j];

        for (k = counts[j]; k > 0; k--)
            sum += *weights++ * in[*places++];
        out[j] = sum;
    }
}
""")

WALK = Template("""
/* Only the tests on this row's path are made, and then only one piece is run. */
size_t node = 0;

while (node < $n_tests) {
    v[0] = $bias[node];
    for (i = 0; i < $n_inputs; i++)
        v[0] += $weights[node * $n_inputs + i] * in[i];
    node = 2 * node + (v[0] > 0 ? 2 : 1);
}
switch (isfinite(v[0]) ? node : 0) {
$cases
default:
    for (i = 0; i < $n_outputs; i++)
        out[i] = v[0];
}
""")

CLIP = Template("""
/* NaN passes through. */
static inline $real clip($real value, $real low, $real high)
{
    value = value < low ? low : value;
    return value > high ? high : value;
}
""")

TRANSFORMER = (
    Template("""
#define VANISHING_N_OUTPUTS $n_outputs

/* Writes the VANISHING_N_OUTPUTS values of one row of transform to out. */
void vanishing_transform(const $real *x, $real *out);
"""),
    Template("""
void vanishing_transform(const $real *x, $real *out)
{
    $calls
}
"""),
)

DETECTOR = (
    Template("""
#define VANISHING_OFFSET ($offset)

/* The row's score: the lower, the stranger. */
$real vanishing_score(const $real *x);

/* 1 if the score is below VANISHING_OFFSET or is NaN, and otherwise 0. */
int vanishing_is_outlier(const $real *x);
"""),
    Template("""
$real vanishing_score(const $real *x)
{
    $real out[1];

    $calls
    return out[0];
}

int vanishing_is_outlier(const $real *x)
{
    return !(vanishing_score(x) >= ($real)VANISHING_OFFSET);
}
"""),
)

CLASSIFIER = (
    Template("""
#define VANISHING_N_CLASSES $n_outputs
extern const char *const vanishing_classes[VANISHING_N_CLASSES];

/* The row's class, as an index into vanishing_classes. -1 if a score is not finite, as when x
 * holds NaN. */
int vanishing_predict(const float *x);

/* Writes each class's score to out. Their softmax gives the probabilities. */
void vanishing_scores(const float *x, float *out);
"""),
    Template("""
void vanishing_scores(const float *x, float *out)
{
    $scoring
}

int vanishing_predict(const float *x)
{
    float scores[VANISHING_N_CLASSES];
    int i, best = 0;

    vanishing_scores(x, scores);
    for (i = 0; i < VANISHING_N_CLASSES; i++) {
        if (!isfinite(scores[i]))
            return -1;
        if (scores[i] > scores[best])
            best = i;
    }
    return best;
}
"""),
)

SCORING = {
    "float": "circuit1(x, out);",
    "double": """double row[VANISHING_N_COLUMNS], scores[VANISHING_N_CLASSES];
    int i;

    for (i = 0; i < VANISHING_N_COLUMNS; i++)
        row[i] = (double)x[i];
    circuit1(row, scores);
    for (i = 0; i < VANISHING_N_CLASSES; i++)
        out[i] = (float)scores[i];""",
}

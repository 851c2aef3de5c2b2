"""C for a circuit in integer arithmetic, which computes what `fixed_point.evaluate` does.

It is written for an `int` of 16 bits or more.
"""

import numpy as np

from vanishing._export.c_function import Function
from vanishing._model import fixed_point
from vanishing._model.steps import Linear

#: Helpers are written in sorted order, which puts these macros before the functions.
_COMMON = f"""
#define VANISHING_INT16(n) (int16_t)((int16_t)(n) == (n) ? (n) : (n) >> 31 ^ 32767)
#define VANISHING_BYTE(k) VANISHING_READ(uint8_t, row[k])
#define VANISHING_WEIGHT(k) (int32_t)(int8_t)VANISHING_BYTE(k)
#define VANISHING_BIAS ({fixed_point.BIAS_STEP} * (VANISHING_WEIGHT(2) * 256 + VANISHING_BYTE(1)))
"""

_DENSE = f"""
/* A row of the table has a weight for each input, a shift, and two bytes of bias. Its absolute
 * weights add up to {fixed_point.MAX_TOTAL} at most, so no input can overflow its sum. */
static void vanishing_dense(int16_t *out, int16_t *end, const int16_t *in, size_t n_in,
                            const uint8_t *row)
{{
    do {{
        int32_t sum = 0;
        size_t k = n_in;

        while (k--)
            sum += VANISHING_WEIGHT(k) * in[k];
        row += n_in;
        sum = (sum >> VANISHING_BYTE(0)) + VANISHING_BIAS;
        *out++ = VANISHING_INT16(sum);
        row += 3;
    }} while (out != end);
}}
"""

# On a Cortex-M0, GCC keeps this form's inner loop in registers. Most of its equivalents spill.
_SPARSE = f"""
/* A row of the table has pairs of weights, each after a byte with the two strides to their inputs.
 * Then come a shift, which is below 16, and two bytes of bias. Its absolute weights add up to
 * {fixed_point.MAX_TOTAL} at most, so no input can overflow its sum. */
static void vanishing_sparse(int16_t *out, int16_t *end, const int16_t *in,
                             const uint8_t *row)
{{
    do {{
        const int16_t *value = in;
        int32_t sum = 0;
        unsigned code = VANISHING_BYTE(0);

        do {{
            value += code >> 4;
            sum += VANISHING_WEIGHT(1) * *value;
            value += code & 15;
            sum += VANISHING_WEIGHT(2) * *value;
            row += 3;
            code = VANISHING_BYTE(0);
        }} while (code > 15);
        sum = (sum >> code) + VANISHING_BIAS;
        row += 3;
        *out++ = VANISHING_INT16(sum);
    }} while (out != end);
}}
"""


_LEAD = """
/* The largest score less the second largest. */
static int32_t vanishing_lead(const int16_t *scores, size_t count)
{
    int first = INT16_MIN, second = INT16_MIN;

    do {
        const int score = scores[--count];

        if (score > second) {
            second = score < first ? score : first;
            first = score < first ? first : score;
        }
    } while (count);
    return (int32_t)first - second;
}
"""


class IntegerFunction(Function):
    def _test(self, tests: Linear, inputs: str) -> tuple[str, str]:
        rows, _ = fixed_point.packed(tests, always_dense=True)
        table = f"{self._table(rows, _DENSE)} + node * {len(rows) // tests.size}"
        return f"vanishing_dense(v, v + 1, {inputs}, {len(tests.inputs)}, {table});", "node"

    def _is_unsure(self, n_outputs: int, margin: float) -> str:
        self.helpers.add(_LEAD)
        return f"vanishing_lead(out, {n_outputs}) < {margin:.0f}"

    def _product(self, left: str, right: str) -> str:
        self.helpers.add(_COMMON)
        return f"VANISHING_INT16(((int32_t){left} * {right}) >> {fixed_point.FRACTION_BITS})"

    def _absolute(self, value: str) -> str:
        return f"(int16_t)({value} ^ {value} >> 15)"

    def _linear(self, targets: str, inputs: str, step: Linear) -> None:
        rows, is_sparse = fixed_point.packed(step)
        places = f"{targets}, {targets} + {step.size}, {inputs}"
        self._body.append(
            f"vanishing_sparse({places}, {self._table(rows, _SPARSE)});"
            if is_sparse
            else f"vanishing_dense({places}, {len(step.inputs)}, {self._table(rows, _DENSE)});"
        )

    def _table(self, rows: bytes, reader: str) -> str:
        self.helpers |= {_COMMON, reader}
        return self.tables.add("rows", np.frombuffer(rows, np.uint8))

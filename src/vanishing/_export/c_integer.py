"""C for a circuit in integer arithmetic, which computes what `fixed_point.evaluate` does.

It is written for an `int` of 16 bits or more. `storage` describes the tables that it reads.
"""

from string import Template

from vanishing._export.c_function import FloatFunction
from vanishing._model.circuit import Projection
from vanishing._model.fixed_point import BIAS_STEP, FRACTION_BITS, MAX_SHIFT, MAX_TOTAL
from vanishing._model.steps import Activation, Linear
from vanishing._model.storage import RUN, WINDOW

#: Helpers are written in sorted order, which puts these macros first, and then `_FINISH`.
_COMMON = r"""
#define VANISHING_BYTE(k) VANISHING_READ(uint8_t, row[k])
#define VANISHING_WEIGHT(k) (int32_t)(int8_t)VANISHING_BYTE(k)
#define VANISHING_BIAS (VANISHING_WEIGHT(2) * 256 + VANISHING_BYTE(1))

/* On ARM the sparse loops are in assembly: compiled, they take up to twice as long.
 * Define VANISHING_PLAIN_C to do without it. The results are the same.
 * %0 is the sum, %1 the row, %2 where the inputs are, and the others are scratch. */
#if defined(__GNUC__) && defined(__thumb__) && defined(__ARMEL__) && !defined(VANISHING_PLAIN_C)
#define VANISHING_ASM(code, ...) __asm__(".syntax unified\n movs %0, #0\n" code \
    : "=l"(sum), "+l"(row), "+l"(from), __VA_ARGS__ : : "cc", "memory")
#define VANISHING_EVEN __attribute__((aligned(2)))
#else
#define VANISHING_EVEN
#endif
#if defined(VANISHING_ASM) && defined(__thumb2__)
#define VANISHING_INT16(n) (int32_t)__builtin_arm_ssat(n, 16)
#define VANISHING_LOAD_BIAS(k) "ldrsh %4, [%1, #" #k "]"
#define VANISHING_SKIP "sub %1, %1, %3, lsr #3\n add pc, %3\n nop\n"
#define VANISHING_TERM(k) "ldrb.w %3, [%1, #" #k "]\n ldrsh.w %3, [%2, %3]\n" \
    "ldrsb.w %4, [%1, #" #k " + 1]\n mla %0, %3, %4, %0\n"
#else
#define VANISHING_INT16(n) ((int16_t)(n) == (n) ? (n) : (n) >> 31 ^ 32767)
#define VANISHING_LOAD_BIAS(k) "ldrh %4, [%1, #" #k "]\n sxth %4, %4"
#define VANISHING_SKIP \
    "lsrs %4, %3, #3\n subs %1, %4\n subs %3, %4\n subs %3, %4\n add pc, %3\n nop\n"
#define VANISHING_TERM(k) "ldrb %3, [%1, #" #k "]\n ldrsh %3, [%2, %3]\n" \
    "ldrb %4, [%1, #" #k " + 1]\n sxtb %4, %4\n muls %3, %4\n adds %0, %3\n"
#endif
"""

_FINISH = f"""
/* A row ends in a shift, which is at most {MAX_SHIFT}, and two bytes of bias. Its absolute
 * weights add up to {MAX_TOTAL} at most, so no input can overflow its sum. This takes the shifted
 * sum. A positive activation squares the result, and a negative one takes its absolute value. */
static int32_t vanishing_finish(int32_t sum, int32_t bias, int activation)
{{
    sum += {BIAS_STEP} * bias;
    sum = VANISHING_INT16(sum);
    if (activation < 0)
        return sum ^ sum >> 31;
    return activation ? VANISHING_INT16(sum * sum >> {FRACTION_BITS}) : sum;
}}
"""

_STEP = Template("""
/* A row has $layout. */
static void vanishing_$form(int16_t *out, size_t n_out, const int16_t *in, const uint8_t *row,
                            int activation$more)
{
    const int16_t *const end = out + n_out;

    do {
        int32_t sum = 0;
$terms
        *out++ = (int16_t)vanishing_finish(sum, $bias, activation);
        row += 3;
    } while (out != end);
}
""")

_DENSE = """\
        size_t k = n_in;

        while (k--)
            sum += VANISHING_WEIGHT(k) * in[k];
        row += n_in;
        sum >>= VANISHING_BYTE(0);"""

_PAIRS = rf"""#if defined(VANISHING_ASM) && defined(__thumb2__)
        uintptr_t from = (uintptr_t)in, a, b, code;

        VANISHING_ASM("ldrb %5, [%1]\n lsrs %3, %5, #4\n"
            "1: add %2, %2, %3, lsl #1\n ldrsh %3, [%2]\n ldrsb %4, [%1, #1]\n mla %0, %3, %4, %0\n"
            "and %3, %5, #15\n add %2, %2, %3, lsl #1\n ldrsh %3, [%2]\n ldrsb %4, [%1, #2]\n"
            "mla %0, %3, %4, %0\n ldrb %5, [%1, #3]!\n lsrs %3, %5, #4\n bne 1b\n asrs %0, %5",
            "=l"(a), "=l"(b), "=l"(code));
#elif defined(VANISHING_ASM)
        /* Registers are few: an address is from + from, and 15 is both a mask and an offset. */
        uintptr_t from = (uintptr_t)in / 2, a, b, code, mask;

        VANISHING_ASM("movs %6, #15\n ldrb %5, [%1]\n subs %1, #14\n lsrs %3, %5, #4\n"
            "1: adds %2, %3\n ldrsh %3, [%2, %2]\n ldrsb %4, [%1, %6]\n muls %3, %4\n adds %0, %3\n"
            "ands %5, %6\n adds %2, %5\n ldrsh %3, [%2, %2]\n ldrb %4, [%1, #16]\n sxtb %4, %4\n"
            "muls %3, %4\n adds %0, %3\n adds %1, #3\n ldrb %5, [%1, #14]\n lsrs %3, %5, #4\n"
            "bne 1b\n adds %1, #14\n asrs %0, %5", "=l"(a), "=l"(b), "=l"(code), "=l"(mask));
#else
        const int16_t *from = in;
        unsigned code = VANISHING_BYTE(0);

        do {{
            from += code >> 4;
            sum += VANISHING_WEIGHT(1) * *from;
            from += code & 15;
            sum += VANISHING_WEIGHT(2) * *from;
            row += 3;
            code = VANISHING_BYTE(0);
        }} while (code > {MAX_SHIFT});
        sum >>= code;
#endif"""

#: Where a run ends, from the place at which it would start if it were full.
_END = 2 * RUN + 1
_TERMS = "\n            ".join(f"VANISHING_TERM({k})" for k in range(1, _END, 2))

_RUNS = rf"""#ifdef VANISHING_ASM
        /* The loop is unrolled, and a run jumps over the terms that it lacks. */
        uintptr_t from = (uintptr_t)in, a;
        int32_t bias;

        VANISHING_ASM("1: ldrb %3, [%1]\n" VANISHING_SKIP
            {_TERMS}
            "ldrb %3, [%1, #{_END}]\n cmp %3, #{MAX_SHIFT}\n bls 2f\n subs %3, #{MAX_SHIFT + 1}\n"
            "lsls %3, #{WINDOW.bit_length()}\n adds %2, %3\n adds %1, #{_END + 1}\n b 1b\n"
            "2: asrs %0, %3\n" VANISHING_LOAD_BIAS({_END + 1}), "=l"(a), "=l"(bias));
        row += {_END};
#else
        const int16_t *from = in;
        unsigned count;
        int32_t bias;

        for (;; row++) {{
            for (count = {RUN} - VANISHING_BYTE(0) / 16u, row++; count; count--, row += 2)
                sum += VANISHING_WEIGHT(1) * from[VANISHING_BYTE(0) / 2];
            if (VANISHING_BYTE(0) <= {MAX_SHIFT})
                break;
            from += (VANISHING_BYTE(0) - {MAX_SHIFT + 1}) * {WINDOW};
        }}
        sum >>= VANISHING_BYTE(0);
        bias = VANISHING_BIAS;
#endif"""

_READERS = {
    form: _STEP.substitute(form=form, terms=terms, more=more, bias=bias, layout=layout)
    for form, terms, more, bias, layout in [
        ("dense", _DENSE, ", size_t n_in", "VANISHING_BIAS", "a weight for each input"),
        ("pairs", _PAIRS, "", "VANISHING_BIAS", "pairs of weights, each after two strides"),
        ("runs", _RUNS, "", "bias", "runs: what each lacks, places and weights, and a move"),
    ]
}


class IntegerFunction(FloatFunction):
    """Its steps read packed rows, and apply their own activations."""

    _PRODUCT = f"(int16_t)VANISHING_INT16(((int32_t){{0}} * {{1}}) >> {FRACTION_BITS})"
    _ABSOLUTE = "(int16_t)({0} ^ {0} >> 15)"

    def _test(self, tests: Projection, inputs: str) -> tuple[str, str]:
        _, name, n_bytes = self._rows(tests)
        row = f"{name} + node * {n_bytes // tests.size}"
        return f"vanishing_dense(v, 1, {inputs}, {row}, 0, {len(tests.columns)});", "node"

    def _linear(self, out: str, inputs: str, sums: Projection | Linear, then: Activation) -> None:
        (form, name, _), sign = self._rows(sums), -1 if then is Activation.ABSOLUTE else then.value
        more = f", {sums.weights.shape[1]}" * (form == "dense")
        arguments = f"{out}, {sums.size}, {inputs}, {name}, {sign}{more}"
        self._body.append(f"vanishing_{form}({arguments});")

    def _rows(self, sums: Projection | Linear) -> tuple[str, str, int]:
        """Define its table, and return the form, the name and the length of that."""
        ((form, rows),) = self.storage.weight_tables(sums).items()
        self.helpers |= {_COMMON, _FINISH, _READERS[form]}
        return form, self.constants.add("rows", rows, " VANISHING_EVEN"), len(rows)

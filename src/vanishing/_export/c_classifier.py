"""The functions that a program calls in a classifier's C, around that of its circuit."""

from string import Template
from typing import NamedTuple

from vanishing._export.c_categories import category_lookup, encoded_entry
from vanishing._export.c_function import Function, Tables
from vanishing._model.classifier import Classifier
from vanishing._model.quantizer import BEND, CONSTANTS, LOG_BIAS, LOG_BITS, TILT, Quantizer

_DECLARATIONS = Template("""
#define VANISHING_N_CLASSES $n_classes
extern const char *const vanishing_classes[VANISHING_N_CLASSES];

/* The row's class, as an index into vanishing_classes. -1 if the row is invalid, as when it holds
 * infinity, or NaN where the model takes no gaps. */
int vanishing_predict(const float *x);

/* Writes each class's score to out. Their softmax gives the probabilities. */
void vanishing_scores(const float *x, float *out);

/* Writes each class's probability to out, or NaN if the row is invalid. */
void vanishing_probabilities(const float *x, float *out);
""")

_PROBABILITIES = """
void vanishing_probabilities(const float *x, float *out)
{
    float best, total = 0;
    int i, k;

    vanishing_scores(x, out);
    for (i = 0, best = out[0]; i < VANISHING_N_CLASSES; i++)
        best = out[i] > best ? out[i] : best;
    for (i = 0; i < VANISHING_N_CLASSES; i++) {
        /* exp(out[i] - best) from the series of its 32nd root, so that no libm is needed. */
        const float t = (best - out[i]) / 32;
        float series = 1;

        for (k = 7; k > 0; k--)
            series = 1 + series * t / (float)k;
        for (k = 0; k < 5; k++)
            series *= series;
        out[i] = isfinite(out[i]) ? 1 / series : (float)NAN;
        total += out[i];
    }
    for (i = 0; i < VANISHING_N_CLASSES; i++)
        out[i] /= total;
}
"""

_FUNCTIONS = Template("""
int vanishing_predict(const float *x)
{
    $real values[$n_values];

    return vanishing_classify(x, values);
}

void vanishing_scores(const float *x, float *out)
{
    $real values[$n_values];
    const int best = vanishing_classify(x, values);
    int i;

    for (i = 0; i < VANISHING_N_CLASSES; i++)
        out[i] = best < 0 ? (float)NAN : (float)values[i]$times_unit;
}
""")

_UNKNOWN = (
    """
/* 1 if the row is of none of the classes, or is invalid, and otherwise 0. */
int vanishing_is_unknown(const float *x);
""",
    Template("""
int vanishing_is_unknown(const float *x)
{
    $real values[$n_values];
    const int best = vanishing_classify(x, values);

    return best < 0 || !(values[VANISHING_N_CLASSES + best] <= ($real)$threshold);
}
"""),
)

_IN_FLOAT = Template("""
/* Writes the circuit's values, and returns the best class, or -1. */
static int vanishing_classify(const float *x, $real *values)
{
    int i, best = 0;
$entry
    for (i = 0; i < VANISHING_N_CLASSES; i++) {
        if (!isfinite(values[i]))
            return -1;
        if (values[i] > values[best])
            best = i;
    }
    return best;
}
""")

_RAW_ENTRY = """
    vanishing_circuit1(x, values);"""

_DOUBLE_ENTRY = """\
    double row[VANISHING_N_COLUMNS];

    for (i = 0; i < VANISHING_N_COLUMNS; i++)
        row[i] = (double)x[i];
    vanishing_circuit1(row, values);"""

_INTEGER_DECLARATIONS = Template("""
/* Writes the row as VANISHING_N_COLUMNS integers. NaN becomes VANISHING_GAP, infinity becomes
 * VANISHING_GAP + 1, and a column that the model does not read becomes 0. */
#define VANISHING_GAP (-32767 - 1)
void vanishing_quantize(const float *x, int16_t *out);

/* vanishing_predict, from those integers. No input can make it overflow. */
int vanishing_predict_int(const int16_t *x);

/* The same, and unless the row is invalid it writes each class's score to out, in units of
 * VANISHING_SCORE_UNIT. The compiler works out VANISHING_SCORE of a constant, so comparing with it
 * needs no floating point. A lead of VANISHING_SCORE(2.2) is odds of 9 to 1. */
int vanishing_scores_int(const int16_t *x, int16_t *out);
#define VANISHING_SCORE_UNIT $unit
#define VANISHING_SCORE(s) ((int32_t)((s) / (double)VANISHING_SCORE_UNIT + ((s) < 0 ? -0.5 : 0.5)))
""")

_IN_INTEGERS = Template("""
/* Without this, GCC would call the library for each four bytes. */
#ifdef __GNUC__
#define VANISHING_ALIGNED(x) ((const float *)__builtin_assume_aligned(x, __alignof__(float)))
#else
#define VANISHING_ALIGNED(x) (x)
#endif

/* The columns that the model reads, from the bits of each float: times 2^exponent, cut towards
 * zero, less an offset, and clipped. It takes the first `count`, from the last one backwards, and
 * stops at one that is not finite. Returns how many are left, with that one. */
static size_t vanishing_convert(const float *x, int16_t *out, size_t count)
{
    for (; count; count--) {
        const size_t i = count - 1, column = $column;
        uint32_t bits;
        int32_t value;
        int shift;

        memcpy(&bits, VANISHING_ALIGNED(x) + column, sizeof bits);
        shift = (int)(bits << 1 >> 24);
        if (shift == 255)
            break;
        shift = 158 - $exponents - shift;
        value = shift > 31 ? 0 : shift < 2 ? 0x40000000
            : (int32_t)((bits << 8 | 0x80000000) >> shift);
        value = (bits >> 31 ? -value : value) - $offsets;$logarithm
        if (value < $low)
            value = $low;
        if (value > $high)
            value = $high;
        out[column] = (int16_t)value;
    }
    return count;
}

static void vanishing_convert_all(const float *x, int16_t *out)
{
    size_t i = $n_read;
    uint32_t bits;

    while ((i = vanishing_convert(x, out, i)) != 0) {
        i--;
        memcpy(&bits, VANISHING_ALIGNED(x) + $column, sizeof bits);
        out[$column] = (int16_t)(VANISHING_GAP + !(bits << 9));
    }
}

void vanishing_quantize(const float *x, int16_t *out)
{
    memset(out, 0, VANISHING_N_COLUMNS * sizeof *out);
    vanishing_convert_all(x, out);
}

/* Writes the circuit's values, and returns the best class, or -1. */
static int vanishing_classify_int(const int16_t *x, int16_t *values)
{
    size_t i, best = 0;
    int most = -32767 - 1;
$entry
    i = VANISHING_N_CLASSES;
    while (i--)
        if (values[i] >= most)
            most = values[best = i];
    return (int)best;
}

static int vanishing_classify(const float *x, int16_t *values)
{
    int16_t row[VANISHING_N_COLUMNS]$cleared;

    $convert
    return vanishing_classify_int(row, values);
}

int vanishing_scores_int(const int16_t *x, int16_t *out)
{
$scores
}

int vanishing_predict_int(const int16_t *x)
{
    int16_t scores[VANISHING_N_CLASSES];

    return vanishing_scores_int(x, scores);
}
""")

_LOGARITHM = Template(f"""
        if ($logged) {{
            /* log2 + {LOG_BIAS} is about the bits themselves, and a cubic mends the mantissa m. */
            const uint32_t normal = bits >> 31 || bits < 0x800000 ? 0x800000 : bits;
            const uint32_t straight = normal >> {23 - LOG_BITS}, m = straight % {2**LOG_BITS}u;
            const uint32_t arch = m * ({2**LOG_BITS}u - m) >> {LOG_BITS};
            const uint32_t height = {BEND} - ({TILT} * m >> {LOG_BITS});

            value = (int32_t)(straight + (arch * height >> {LOG_BITS}));
            value = (value >> ({LOG_BITS} - $exponents)) - $offsets;
        }}""")

_INTEGER_CHECK = Template("""\
    size_t i = $n_read;

    while (i--)
        if (x[$column] <= VANISHING_GAP + 1)
            return -1;
""")

_REFUSAL = Template("if (vanishing_convert(x, row, $n_read))\n        return -1;")

_WITHOUT_NOVELTIES = """\
    {
        int16_t values[2 * VANISHING_N_CLASSES];
        const int best = vanishing_classify_int(x, values);

        if (best >= 0)
            memcpy(out, values, sizeof values / 2);
        return best;
    }"""


class Interface(NamedTuple):
    declarations: str
    definitions: str
    #: How many values it keeps on the stack, beside those of the circuit.
    n_values: int


def interface_of(model: Classifier, circuit: Function) -> Interface:
    n_values, n_row = model.whole.n_outputs, model.n_columns
    declarations = _DECLARATIONS.substitute(n_classes=len(model.classes))
    facts = {"real": circuit.real, "n_values": n_values, "times_unit": ""}
    tables, encoding = Tables("vanishing_input"), model.encoding
    entry = None if encoding is None else encoded_entry(encoding, circuit.real, tables)
    if model.quantizer is not None:
        declarations += _INTEGER_DECLARATIONS.substitute(unit=f"{model.unit:.8e}f")
        definitions = _in_integers(model, model.quantizer, circuit, tables, entry)
        n_row += len(model.classes) * (model.novelty is not None)
        facts["times_unit"] = " * VANISHING_SCORE_UNIT"
    elif entry is not None:
        definitions, n_row = _IN_FLOAT.substitute(facts, entry=entry), 0
    elif circuit.real == "double":
        definitions = _IN_FLOAT.substitute(facts, entry=_DOUBLE_ENTRY)
    else:
        definitions, n_row = _IN_FLOAT.substitute(facts, entry=_RAW_ENTRY), 0
    definitions += _FUNCTIONS.substitute(facts) + _PROBABILITIES
    if model.novelty is not None:
        declarations += _UNKNOWN[0]
        definitions += _UNKNOWN[1].substitute(facts, threshold=repr(model.threshold))
    if encoding is not None and any(names is not None for names in encoding.categories):
        declaration, definition = category_lookup(encoding)
        declarations += declaration
        definitions += definition
    definitions = "\n\n".join([*tables.definitions, definitions.lstrip()])
    return Interface(
        declarations, definitions, n_values + n_row + (encoding.size if encoding else 0)
    )


def _in_integers(
    model: Classifier, quantizer: Quantizer, circuit: Function, tables: Tables, entry: str | None
) -> str:
    stored = quantizer.tables

    def constant(role: str) -> str:
        if role in stored:
            return tables.element(role, stored[role])
        return f"({getattr(quantizer, role)[:1].sum()})"

    if not len(quantizer.columns):
        column = "i"
    else:
        column = (
            circuit.column if model.shares_columns else tables.index("columns", quantizer.columns)
        )
    facts = {"n_read": len(quantizer.columns), "column": column}
    scores = _WITHOUT_NOVELTIES if model.novelty else "    return vanishing_classify_int(x, out);"
    constants = {role: constant(role) for role in CONSTANTS}
    # An `entry` takes gaps, and refuses infinity by itself.
    return _IN_INTEGERS.substitute(
        facts | constants,
        logarithm=_LOGARITHM.substitute(constants) if quantizer.logged.any() else "",
        cleared="" if len(quantizer.columns) else " = {0}",
        convert="vanishing_convert_all(x, row);" if entry else _REFUSAL.substitute(facts),
        entry=entry or _RAW_ENTRY,
        scores=("" if entry else _INTEGER_CHECK.substitute(facts)) + scores,
    )

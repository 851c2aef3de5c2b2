"""The C that takes a classifier's or a regressor's raw row to its circuit, and on to a last step.

It defines ``vanishing_run(x, values)``, and in int8 ``vanishing_run_checked`` for rows of integers.
They write the circuit's values, and return what the last step does, or -1 for an invalid row.
"""

from collections.abc import Mapping
from string import Template

import numpy as np

from vanishing._export.c_function import numbers
from vanishing._model.encoding import IS_GAP, NUMBER, Categories
from vanishing._model.predictor import Predictor
from vanishing._model.quantizer import BEND, LOG_BIAS, LOG_BITS, TILT

_RUN = Template("""
static int $name(const $cell *x, $real *values)
{
    size_t i;
$entry
$last
}
""")

_IN_DOUBLE = """\
    double row[VANISHING_N_COLUMNS];

    for (i = 0; i < VANISHING_N_COLUMNS; i++)
        row[i] = (double)x[i];
    vanishing_circuit1(row, values);"""

_ENCODED = Template(f"""\
    $real features[$n_features];

    /* A match is a category's index, {IS_GAP} for a gap, or {NUMBER} for the number itself. */
    for (i = 0; i < $n_features; i++) {{
        const $real cell = ($real)x[$source];
        const $real value = $value;
        const int match = $match;

        if ($is_infinite)
            return -1;
        if ($is_gap)
            features[i] = match >= {IS_GAP} ? value : 0;
        else if (match < {IS_GAP})
            features[i] = cell == ($real)match ? value : 0;
        else
            features[i] = match == {NUMBER} ? cell : 0;
    }}
    vanishing_circuit1(features, values);""")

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

/* Writes the row as VANISHING_N_COLUMNS integers. NaN becomes VANISHING_GAP, infinity becomes
 * VANISHING_GAP + 1, and a column that the model does not read becomes 0. */
#define VANISHING_GAP (-32767 - 1)
void vanishing_quantize(const float *x, int16_t *out)
{
    memset(out, 0, VANISHING_N_COLUMNS * sizeof *out);
    vanishing_convert_all(x, out);
}
$run
static int vanishing_run(const float *x, int16_t *values)
{
    int16_t row[VANISHING_N_COLUMNS]$cleared;

    $convert
    return vanishing_run_int(row, values);
}

static int vanishing_run_checked(const int16_t *x, int16_t *values)
{
    size_t i = $n_checked;

    while (i--)
        if (x[$column] <= VANISHING_GAP + 1)
            return -1;
    return vanishing_run_int(x, values);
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

_LOOKUP = """
static int vanishing_is_padding(char letter)
{
    return letter == ' ' || (letter >= 9 && letter <= 13);
}

/* Spells a Boolean or a decimal number as the model does. Returns the length, or else 0. */
static size_t vanishing_respell(const char *name, size_t length, char *out)
{
    const int is_negative = *name == '-';
    size_t i, n = 0, n_digits = 0, n_points = 0;

    for (i = 0; i < length; i++)
        out[i] = (char)(name[i] >= 'A' && name[i] <= 'Z' ? name[i] - 'A' + 'a' : name[i]);
    if ((length == 4 && out[0] == 't' && out[1] == 'r' && out[2] == 'u' && out[3] == 'e')
        || (length == 5 && out[0] == 'f' && out[1] == 'a' && out[2] == 'l' && out[3] == 's'
            && out[4] == 'e'))
        return length;
    if (is_negative)
        *out++ = '-';
    out[n++] = '0';
    for (i = is_negative || *name == '+'; i < length; i++) {
        if (name[i] >= '0' && name[i] <= '9')
            n_digits++;
        else if (name[i] != '.' || n_points++)
            return 0;
        if (n == 1 && out[0] == '0' && name[i] != '.')
            n = 0;
        out[n++] = name[i];
    }
    while (n_points && (out[n - 1] == '0' || out[n - 1] == '.'))
        n_points = out[--n] != '.';
    if (is_negative && n == 1 && out[0] == '0') {
        out[-1] = '0';
        return n_digits > 0;
    }
    return n_digits ? n + (size_t)is_negative : 0;
}

static float vanishing_look_up(int column, const char *name, size_t length)
{
    const unsigned char *known = vanishing_categories;
    int index;

    /* Each name follows a byte of 1, and each column's names end with a byte of 2. */
    for (index = 0; column >= 0; known++) {
        size_t i = 0;

        if (VANISHING_READ(uint8_t, *known) == 2) {
            column--;
            continue;
        }
        for (known++; i < length && (uint8_t)name[i] == VANISHING_READ(uint8_t, *known); known++)
            i++;
        if (!column && i == length && !VANISHING_READ(uint8_t, *known))
            return (float)index;
        while (VANISHING_READ(uint8_t, *known))
            known++;
        index += !column;
    }
    return -1;
}

/* What to put into x[column] for the category of this name: its index, or -1 if the model has no
 * such name, which is no error. As in Python, padding does not count, 7.0 and 007 are 7, and TRUE
 * is true. A gap is NAN, in any column, and so is the result for a name that is blank or NULL. */
float vanishing_category(int column, const char *name)
{
    char spelled[28]; /* A number has 26 letters at most, and may gain a zero before its point. */
    size_t length, n_spelled;
    float index;

    if (column < 0 || column >= VANISHING_N_COLUMNS)
        return -1;
    while (name && vanishing_is_padding(*name))
        name++;
    if (!name || !*name)
        return (float)NAN;
    for (length = strlen(name); vanishing_is_padding(name[length - 1]);)
        length--;
    index = vanishing_look_up(column, name, length);
    n_spelled = index < 0 && length <= 26 ? vanishing_respell(name, length, spelled) : 0;
    return n_spelled ? vanishing_look_up(column, spelled, n_spelled) : index;
}
"""


def category_lookup(categories: Categories) -> str:
    """``vanishing_category``, if a column has any. Names are numbers, as C99 bounds a string."""
    if all(names is None for names in categories):
        return ""
    columns = (
        "".join("\1" + name.replace("\0", " ") + "\0" for name in names or ()) + "\2"
        for names in categories
    )
    data = np.frombuffer("".join(columns).encode(errors="replace"), np.uint8)
    table = numbers("static const unsigned char vanishing_categories[] VANISHING_FLASH", data)
    return f"\n{table}\n{_LOOKUP}"


def entry_source(model: Predictor, facts: Mapping[str, object], last: str) -> str:
    """`facts` has the types, and the i-th element of each table. `last` is the last step."""
    quantizer, encoding = model.quantizer, model.encoding
    entry = _IN_DOUBLE if facts["real"] == "double" else "\n    vanishing_circuit1(x, values);"
    if encoding is not None:
        entry = _ENCODED.substitute(
            facts,
            n_features=encoding.size,
            is_infinite="cell == VANISHING_GAP + 1" if quantizer else "isinf(cell)",
            is_gap="cell == VANISHING_GAP" if quantizer else "isnan(cell)",
        )
    name, cell = ("vanishing_run_int", "int16_t") if quantizer else ("vanishing_run", "float")
    run = _RUN.substitute(facts, name=name, cell=cell, entry=entry, last=last.strip("\n"))
    if quantizer is None:
        return run
    n_read = len(quantizer.columns)
    refusal = f"if (vanishing_convert(x, row, {n_read}))\n        return -1;"
    # An encoding takes gaps, and refuses infinity by itself.
    return _IN_INTEGERS.substitute(
        facts,
        run=run,
        n_read=n_read,
        n_checked=0 if encoding else n_read,
        convert="vanishing_convert_all(x, row);" if encoding else refusal,
        cleared="" if n_read else " = {0}",
        logarithm=_LOGARITHM.substitute(facts) if quantizer.logged.any() else "",
    )

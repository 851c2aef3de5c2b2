"""The C that turns categories and gaps into features, and finds a category by its name."""

from string import Template

import numpy as np

from vanishing._export.c_function import Tables, array
from vanishing._model.encoding import IS_GAP, NUMBER, Encoding

_ENCODED_ENTRY = Template("""\
    $real features[$n_features];

    /* A match is a category's index, $is_gap for a gap, or $number for the number itself. */
    for (i = 0; i < $n_features; i++) {
        const $real cell = ($real)x[$column];
        const $real value = $value;
        const int match = $match;

        if ($is_infinite)
            return -1;
        if ($has_gap)
            features[i] = match >= $is_gap ? value : 0;
        else if (match < $is_gap)
            features[i] = cell == ($real)match ? value : 0;
        else
            features[i] = match == $number ? cell : 0;
    }
    vanishing_circuit1(features, values);""")

_CATEGORY = (
    """
/* What to put into x[column] for the category of this name: its index, or -1 if the model has no
 * such name, which is no error. As in Python, padding does not count, 7.0 and 007 are 7, and TRUE
 * is true. A gap is NAN, in any column, and so is the result for a name that is blank or NULL. */
float vanishing_category(int column, const char *name);
""",
    """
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
""",
)


def encoded_entry(encoding: Encoding, real: str, tables: Tables) -> str:
    """The statements that run the circuit on the features of a raw row."""
    is_integer = real == "int16_t"
    return _ENCODED_ENTRY.substitute(
        real=real,
        n_features=encoding.size,
        is_gap=IS_GAP,
        number=NUMBER,
        column=tables.index("features", encoding.columns),
        value=tables.element(
            "values", encoding.values.astype(np.int16) if is_integer else encoding.values
        ),
        match=tables.element("matches", encoding.matches.astype(np.uint8)),
        is_infinite="cell == VANISHING_GAP + 1" if is_integer else "isinf(cell)",
        has_gap="cell == VANISHING_GAP" if is_integer else "isnan(cell)",
    )


def category_lookup(encoding: Encoding) -> tuple[str, str]:
    """The declaration and the definition of ``vanishing_category``."""
    return _CATEGORY[0], f"\n{_category_names(encoding)}\n{_CATEGORY[1]}"


def _category_names(encoding: Encoding) -> str:
    """As numbers, since C99 bounds the length of a string."""
    data = b"".join(
        b"".join(
            b"\1" + name.replace("\0", " ").encode(errors="replace") + b"\0" for name in names or ()
        )
        + b"\2"
        for names in encoding.categories
    )
    lines = (" ".join(f"{byte}," for byte in data[i : i + 19]) for i in range(0, len(data), 19))
    return array("static const unsigned char vanishing_categories[] VANISHING_FLASH", lines)

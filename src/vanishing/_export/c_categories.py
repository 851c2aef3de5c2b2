"""The C that finds a category by its name."""

import numpy as np

from vanishing._export.c_function import numbers
from vanishing._model.encoding import Categories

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

"""The last step of a classifier and of a regressor in C, and the functions that programs call."""

from string import Template

from vanishing._export.c_entry import category_lookup, entry_source
from vanishing._export.c_function import ConstantTables, FloatFunction
from vanishing._model.classifier import Classifier
from vanishing._model.regressor import Regressor

_BEST_CLASS = """
    size_t best = 0;
    $fast most = $lowest;

    i = VANISHING_N_CLASSES;
    while (i--) {
        const $fast value = values[i];

        if ($is_invalid)
            return -1;
        if (value >= most)
            most = value, best = i;
    }
    return (int)best;
"""

_CLASSES = """
/* The row's class, as an index into vanishing_classes. -1 if the row is invalid, as when it holds
 * infinity, or NaN where the model takes no gaps. */
int vanishing_predict(const float *x)
{
    $real values[$n_values];

    return vanishing_run(x, values);
}

/* Writes each class's score to out. Their softmax gives the probabilities. */
void vanishing_scores(const float *x, float *out)
{
    $real values[$n_values];
    const int best = vanishing_run(x, values);
    int i;

    for (i = 0; i < VANISHING_N_CLASSES; i++)
        out[i] = best < 0 ? (float)NAN : (float)values[i]$times_unit;
}

/* Writes each class's probability to out, or NaN if the row is invalid. */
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

_INTEGER_CLASSES = """
/* vanishing_predict, from the integers of vanishing_quantize. No input can make it overflow. */
int vanishing_predict_int(const int16_t *x)
{
    int16_t values[$n_values];

    return vanishing_run_checked(x, values);
}

/* The same, and unless the row is invalid it writes each class's score to out, in units of
 * VANISHING_SCORE_UNIT. The compiler works out VANISHING_SCORE of a constant, so comparing with it
 * needs no floating point. A lead of VANISHING_SCORE(2.2) is odds of 9 to 1. */
#define VANISHING_SCORE_UNIT $unit
#define VANISHING_SCORE(s) ((int32_t)((s) / (double)VANISHING_SCORE_UNIT + ((s) < 0 ? -0.5 : 0.5)))
int vanishing_scores_int(const int16_t *x, int16_t *out)
{
    int16_t values[$n_values];
    const int is_longer = $n_values > VANISHING_N_CLASSES;
    const int best = vanishing_run_checked(x, is_longer ? values : out);

    if (is_longer && best >= 0)
        memcpy(out, values, VANISHING_N_CLASSES * sizeof *out);
    return best;
}
"""

_UNKNOWN = """
/* 1 if the row is of none of the classes, or is invalid, and otherwise 0. */
int vanishing_is_unknown(const float *x)
{
    $real values[$n_values];
    const int best = vanishing_run(x, values);

    return best < 0 || !(values[VANISHING_N_CLASSES + best] <= ($real)$threshold);
}
"""

_BOUNDS = """
    for (i = 0; i < VANISHING_N_TARGETS; i++) {
        const $real value = values[i], least = $least;
        const $real most = $most;

        if ($is_invalid)
            return -1;
        values[i] = value < least ? least : value > most ? most : value;
    }
    return 0;
"""

_TARGETS = """
/* Writes each target's value to out, in the order of vanishing_targets, and returns 0. If the row
 * holds infinity, or NaN where the model takes no gaps, it writes NaN and returns -1. */
int vanishing_predict(const float *x, float *out)
{
    $real values[VANISHING_N_TARGETS];
    const int status = vanishing_run(x, values);
    size_t i;

    for (i = 0; i < VANISHING_N_TARGETS; i++)
        out[i] = status ? (float)NAN : (float)(($scale)($origin + values[i])
            * $unit);
    return status;
}
"""

_INTEGER_TARGETS = """
/* vanishing_predict, from the integers of vanishing_quantize. No input can make it overflow. Unless
 * the row is invalid, target k is exactly out[k] * VANISHING_UNIT_k, which is a power of two. */
$units
int vanishing_predict_int(const int16_t *x, int32_t *out)
{
    int16_t values[VANISHING_N_TARGETS];
    const int status = vanishing_run_checked(x, values);
    size_t i;

    for (i = 0; !status && i < VANISHING_N_TARGETS; i++)
        out[i] = $origin + values[i];
    return status;
}
"""


def predictor_source(
    model: Classifier | Regressor, circuit: FloatFunction, constants: ConstantTables
) -> str:
    is_int8 = model.quantizer is not None
    facts = {**circuit.facts, "column": circuit.column, **constants.elements(model.tables)}
    if isinstance(model, Classifier):
        last, functions = _BEST_CLASS, _CLASSES + _INTEGER_CLASSES * is_int8
        functions += _UNKNOWN * (model.novelty is not None)
        facts |= {"n_values": str(model.whole.n_outputs), "threshold": repr(model.threshold)}
        facts |= {"unit": f"{model.unit:.8e}f", "times_unit": " * VANISHING_SCORE_UNIT" * is_int8}
    else:
        last, functions = _BOUNDS, _TARGETS + _INTEGER_TARGETS * is_int8
        units = (f"#define VANISHING_UNIT_{k} {unit:.8e}f" for k, unit in enumerate(model.units))
        facts |= {"units": "\n".join(units), "scale": "float" if is_int8 else facts["real"]}
    entry = entry_source(model, facts, Template(last).substitute(facts))
    return entry + Template(functions).substitute(facts) + category_lookup(model.categories or ())

"""What users may rely on. Once released, these records may grow but not change."""

import inspect
import json
import pkgutil
import re
from pathlib import Path

import pytest
from version_1.write import FOLDER, PROBES

import vanishing
from vanishing import kernels, plots
from vanishing._cli import main

GENERATORS = {
    "broken_equations(X)",
    "degrees_",
    "distance(X)",
    "equations(simplify=True)",
    "gradient(X)",
    "hilbert_function_",
    "is_outlier(X)",
    "laws_",
    "project(X)",
    "stop_reason_",
    "transform(X)",
    "units_",
}
SEARCH = "tol='auto', max_degree=None, normalization='gradient'"
KERNEL = "gamma=None, degree=3, coef0=1.0"

#: Each public name's signature and, for a class, the members that this package gives it.
PYTHON = {
    "VCA": (
        f"({SEARCH}, *, robust=False)",
        {*GENERATORS, "fit(X, y=None, *, groups=None)", "conserved()", "blame(X)", "impute(X)"},
    ),
    "AVI": (f"({SEARCH}, *, tau=None)", {*GENERATORS, "fit(X, y=None)"}),
    "OAVI": (f"({SEARCH}, *, test='regression')", {*GENERATORS, "fit(X, y=None)"}),
    "VCAClassifier": (
        "(max_ops='auto', refine=True, random_state=None, *, class_weight=None, "
        "max_bytes=None, precision='float', unknown=None, mean_ops=None)",
        {
            "fit(X, y, sample_weight=None, groups=None)",
            "frontier_",
            "predict(X)",
            "predict_proba(X)",
            "decision_function(X)",
            "score(X, y, sample_weight=None)",
            "classes_",
            "is_unknown(X)",
            "mean_ops_",
            "n_ops_",
            "n_bytes_",
        },
    ),
    "VCARegressor": (
        "(max_ops='auto', *, max_bytes=None, precision='float', random_state=None)",
        {
            "fit(X, y, sample_weight=None, groups=None)",
            "predict(X)",
            "frontier_",
            "n_ops_",
            "n_bytes_",
        },
    ),
    "VCAFeatures": (
        "(estimator=None)",
        {"fit(X, y)", "transform(X)", "classes_", "feature_classes_", "degrees_"},
    ),
    "VCAOutlierDetector": (
        "(contamination='auto', *, max_degree=None, max_ops=None, rules=None)",
        {
            "column_scores(X)",
            "fit(X, y=None)",
            "fit_predict(X, y=None)",
            "blame(X)",
            "impute(X)",
            "n_ops_",
            "novelty",
            "predict(X)",
            "score_samples(X)",
            "decision_function(X)",
            "equations()",
            "broken_equations(X)",
            "laws_",
            "offset_",
        },
    ),
    "LawRegressor": (
        "(formula=None, start=None)",
        {
            "fit(X, y, sample_weight=None, *, groups=None)",
            "predict(X, return_std=False, *, groups=None)",
            "laws_",
            "formula_",
            "law_",
            "candidates_",
        },
    ),
    "save": "(estimator, path)",
    "load": "(path)",
    "export": "(model, path, to='c', name='vanishing')",
    "plots.formula": "(estimator, X, y, figure=None, *, sample_weight=None, groups=None)",
    "plots.frontier": "(estimator, ax=None)",
    "plots.spectrum": "(estimator, ax=None)",
    "plots.zero_set": "(estimator, X, ax=None)",
    "kernels.gram": f"(X, Y=None, kernel='gaussian', *, {KERNEL}, norm=2)",
    "kernels.center": "(K, train=None)",
    "kernels.is_psd": "(K)",
    "kernels.estimate_gamma": "(X, kernel='gaussian', *, norm=2)",
    "kernels.embed": f"(X, kernel='polynomial', *, {KERNEL}, max_bytes=1000000000.0)",
    "kernels.embedding_size": "(n_columns, kernel='polynomial', *, degree=3, coef0=1.0)",
    "kernels.monomial_null_space": "(X, degree, *, max_bytes=1000000000.0)",
    "kernels.GramTransformer": (
        f"(kernel='gaussian', *, {KERNEL}, norm=2)",
        {"fit(X, y=None)", "fit_transform(X, y=None)", "transform(X)"},
    ),
}

READING = [
    "--delimiter CHAR",
    "--decimal CHAR",
    "--header / --no-header",
    "--skip N",
    "--encoding NAME",
    "--missing TEXT",
    "--keep-label TEXT",
    "--sheet NAME",
    "--index-base 0|1",
    "--scheduler ADDRESS",
]
COMMANDS = {
    "discover": [
        "FILE",
        "--columns LIST",
        "--target COL",
        "--formula TEXT",
        "--start NAME=VALUE",
        "--errors COL",
        "--tol T",
        "--max-degree D",
        "--group COL",
        "--robust",
        "--method <vca|avi|oavi>",
        "--plot PNG",
        "-o, --output MODEL",
        "--all",
        "--json",
        *READING,
    ],
    "train": [
        "FILE",
        "-o, --output MODEL",
        "--label COL",
        "--target COL",
        "--columns LIST",
        "--group COL",
        "--categorical LIST|auto",
        "--keep-gaps",
        "--max-ops N",
        "--mean-ops N",
        "--max-bytes N",
        "--precision <float|int8>",
        "--unknown SHARE",
        "--class-weight <balanced>",
        "--plot FILE",
        "--test FILE",
        "--seed N",
        "--json",
        *READING,
    ],
    "detect": [
        "FILE",
        "-o, --output MODEL",
        "--columns LIST",
        "--contamination SHARE",
        "--max-ops N",
        "--rule TEXT",
        "--json",
        *READING,
    ],
    "predict": ["MODEL", "FILE", "-o, --output CSV", "--columns LIST", "--explain", *READING],
    "inspect": ["MODEL", "--json"],
    "export": ["MODEL", "--to <c|onnx|latex|sympy>", "-o, --output OUT", "--name NAME"],
    "demo": [],
}

MODEL = "estimator settings features columns ops"
IDEAL = "units degrees hilbert_function stop_reason equations"
TRANSFORMER = "VANISHING_N_OUTPUTS; void vanishing_transform(const double *x, double *out)"
#: For each saved model: the keys of `inspect --json`, the header of `predict`, and the C interface.
OUTPUTS = {
    "discover": (f"{MODEL} {IDEAL}", "distance,is_outlier,breaks_1,breaks_2", TRANSFORMER),
    "VCA": (f"{MODEL} {IDEAL} conserved", "distance,is_outlier", TRANSFORMER),
    "VCAFeatures": (f"{MODEL} classes polynomials", "False_1,False_2,True_1,True_2", TRANSFORMER),
    "VCAOutlierDetector": (
        f"{MODEL} offset {IDEAL}",
        "score,is_outlier",
        "VANISHING_OFFSET; double vanishing_score(const double *x); "
        "int vanishing_is_outlier(const double *x)",
    ),
    "train": (
        f"{MODEL} label classes polynomials degree bytes pieces",
        "prediction,probability",
        "VANISHING_N_CLASSES; extern const char *const vanishing_classes[VANISHING_N_CLASSES]; "
        "int vanishing_predict(const float *x); void vanishing_scores(const float *x, float *out); "
        "void vanishing_probabilities(const float *x, float *out)",
    ),
}
EVERY_C_FILE = (
    "VANISHING_N_COLUMNS; extern const char *const vanishing_columns[VANISHING_N_COLUMNS]"
)
DOCS = Path(__file__).parents[1] / "docs"


def signature(function):
    """Without annotations or `self`."""
    parameters = inspect.signature(function).parameters.values()
    bare = [each.replace(annotation=each.empty) for each in parameters if each.name != "self"]
    return str(inspect.Signature(bare))


def surface(thing):
    if not inspect.isclass(thing):
        return signature(thing)
    members = {
        name: getattr(thing, name)
        for base in thing.__mro__
        if base.__module__.startswith("vanishing")
        for name in vars(base)
        # scikit-learn writes the set_*_request methods into each subclass.
        if not re.fullmatch(r"_.*|set_\w+_request", name)
    }
    return signature(thing), {
        name + signature(member) if callable(member) else name for name, member in members.items()
    }


def test_public_modules():
    names = [module.name for module in pkgutil.iter_modules(vanishing.__path__)]
    assert [name for name in names if not name.startswith("_")] == ["kernels", "plots"]
    inner = pkgutil.iter_modules([*kernels.__path__, *plots.__path__])
    assert all(module.name.startswith("_") for module in inner)


def test_public_names_and_signatures():
    found = {
        prefix + name: surface(getattr(module, name))
        for prefix, module in [("", vanishing), ("kernels.", kernels), ("plots.", plots)]
        for name in module.__all__
    }
    assert found == PYTHON


def help_sections(capsys, *command):
    """The left column of each section of the command's help."""
    assert main([*command, "--help"]) == 0
    sections = re.findall(r"^(\w+):\n((?: .*\n)+)", capsys.readouterr().out, re.M)
    return {title: re.findall(r"^  (\S+(?: \S+)*)", body, re.M) for title, body in sections}


def test_commands(capsys):
    assert help_sections(capsys) == {
        "Options": ["--version", "-h, --help"],
        "Commands": [*COMMANDS],
    }


@pytest.mark.parametrize("command", COMMANDS)
def test_arguments_and_flags(capsys, command):
    sections = help_sections(capsys, command)
    arguments = [each.split()[0] for each in sections.get("Arguments", [])]
    assert arguments + sections["Options"] == [*COMMANDS[command], "-h, --help"]


@pytest.mark.parametrize("name", OUTPUTS)
def test_what_programs_read(capsys, tmp_path, name):
    def printed(command, *arguments):
        assert main([command, str(FOLDER / f"{name}.npz"), *arguments]) == 0
        return capsys.readouterr().out

    PROBES.to_csv(rows := str(tmp_path / "rows.csv"), index=False)
    declared = re.compile(
        r"^#define (\w+_(?:N_\w+|OFFSET))|^((?:extern|int|void|double) .*);$", re.M
    )
    interface = map("".join, declared.findall(printed("export", "--to", "c", "-o", "-")))
    keys, header, own = OUTPUTS[name]
    assert list(json.loads(printed("inspect", "--json"))) == keys.split()
    assert printed("predict", rows).splitlines()[0] == header
    assert "; ".join(interface) == f"{EVERY_C_FILE}; {own}"


def test_the_reference_lists_each_public_name():
    listed = re.findall(r"^::: vanishing\.(\S+)", (DOCS / "api.md").read_text("utf-8"), re.M)
    assert sorted(listed) == sorted(PYTHON)


@pytest.mark.parametrize("command", COMMANDS)
def test_the_manual_mentions_each_flag(command):
    manual = " ".join(page.read_text("utf-8") for page in DOCS.glob("*.md"))
    flags = re.compile(r"--[a-z-]+")
    assert set(flags.findall(" ".join(COMMANDS[command]))) <= set(flags.findall(manual))

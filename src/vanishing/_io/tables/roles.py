"""Which columns of a table are the features, which is the label, and which are left out."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import median

from vanishing._errors import InputError
from vanishing._io.tables.chunks import ANY_GAPS, Selection
from vanishing._io.tables.columns import Profile, column_list, one_column, profiles
from vanishing._io.tables.names import named_like
from vanishing._io.tables.numbers import MOST_GRADES
from vanishing._io.tables.table import Table, listed
from vanishing._limits import MAX_CLASSES, MAX_TERMS
from vanishing._model.parser import columns_in

#: Columns that are not features, each with the reason. An empty reason is not worth telling.
_Reasons = Mapping[int, str]
TEXT, MOSTLY_EMPTY, _USABLE = "text", "mostly empty", "usable"


def points(
    table: Table, columns: str | None = None, group: str | None = None, takes_gaps: bool = False
) -> Selection:
    """The coordinates of a table of points. A counter may be one, as in n and n squared."""
    label = None if group is None else one_column(table, "--group", group)
    chosen = None if columns is None else column_list(table, columns)
    found = [] if chosen else profiles(table)
    left_out = _unusable(table, found, takes_gaps)
    for column, profile in enumerate(found):
        if named_like(table.name_of(column), "label") and _holds_classes(profile):
            left_out[column] = "a label"
    if table.label is not None and not chosen:
        left_out[table.label] = "a label"
    selection = _selection(table, chosen, label, left_out)
    any_one = tuple((place,) for place in range(len(selection.features)))
    return replace(selection, enough=any_one if takes_gaps else None)


def measurements(
    table: Table,
    columns: str | None,
    target: str,
    formula: str | None,
    errors: str | None,
    group: str | None,
) -> Selection:
    """The inputs of a formula, which may have gaps, then its target, and then any errors."""
    flags = {"--target": target} | ({} if errors is None else {"--errors": errors})
    results = [one_column(table, *each) for each in flags.items()]
    every = points(table, columns, group, takes_gaps=True)
    if len({*results, every.label}) <= len(results):
        raise InputError("--target, --errors and --group must be different columns.")
    for flag, position in zip(flags, results, strict=True):
        advice = " To predict a class, use 'vanishing train'." * (flag == "--target")
        _require_numbers(table, flag, position, every.left_out, advice)
    # A column that the formula names is an input, though it may look like an id or a date.
    taken = dict.fromkeys([*every.features, *columns_in(formula or "", table.names or ())])
    if not (inputs := [column for column in taken if column not in (*results, every.label)]):
        raise InputError(
            f"There is no column of numbers beside {table.mention(results[0])} to compute it "
            "from. Name some with --columns."
        )
    read = (*inputs, *results)
    left_out = {column: why for column, why in every.left_out.items() if column not in read}
    enough = (tuple(range(len(inputs), len(read))),)
    return replace(every, features=read, enough=enough, left_out=left_out)


def examples(
    table: Table,
    columns: str | None = None,
    label: str | None = None,
    categorical: str | None = None,
    keep_gaps: bool = False,
    target: Sequence[str] | None = None,
    group: str | None = None,
) -> Selection:
    """The features of examples, and their label or targets. `categorical` is a list, or auto."""
    if label is not None and target:
        raise InputError("Give --label for a classifier or --target for a regressor, and not both.")
    chosen = None if columns is None else column_list(table, columns)
    targets = [column for words in target or () for column in column_list(table, words, "--target")]
    groups = [] if group is None else [one_column(table, "--group", group)]
    position = table.label if label is None else one_column(table, "--label", label)
    is_auto, named = categorical == "auto", list[int]()
    if categorical is not None and not is_auto:
        named = column_list(table, categorical, "--categorical")
    found = profiles(table) if chosen is None or position is None or is_auto else []
    left_out = _unusable(table, found)
    for column in targets:
        _require_numbers(table, "--target", column, left_out, " For classes, give it to --label.")
    left_out = _unnamed_identifiers(table, found, max(len(targets), 1) + len(groups)) | left_out
    if targets:
        position = None
    elif position is None:
        _require_few_enough(table, len(chosen) if chosen else table.n_columns - len(left_out) - 1)
        position = _guess_label(table, found, left_out, chosen or named, groups)
    aside = [position, *targets, *groups]
    if len({*aside}) < len(aside):
        raise InputError("The label, each --target and --group must be different columns.")
    if stray := [each for each in named if each in aside or each not in (chosen or named)]:
        raise InputError(
            f"--categorical gives {table.mention(stray[0])}, which is the label or is not among "
            "--columns. Give it features alone, and no --target or --group."
        )
    left_out = {column: why for column, why in left_out.items() if column not in named}
    if is_auto:
        named = [at for at, profile in enumerate(found) if _holds_categories(table, at, profile)]
        texts = [column for column, why in left_out.items() if why == TEXT]
        left_out |= {column: _fault_as_categories(found[column]) for column in texts}
    usable = (_USABLE, MOSTLY_EMPTY) if keep_gaps else (_USABLE,)
    left_out = {column: why for column, why in left_out.items() if why not in usable}
    if table.label is not None and not table.names:
        left_out[table.label] = "a label"
    advice = " For columns of categories, give --categorical." * (categorical is None)
    left_out = ({} if chosen else left_out) | dict.fromkeys([*targets, *groups], "")
    selection = replace(
        _selection(table, chosen, position, left_out, advice),
        enough=ANY_GAPS if keep_gaps else None,
        targets=tuple(targets),
        group=min(groups, default=None),
        purpose="train",
    )
    coded = [column for column in selection.features if column in named]
    return selection.with_categories(table, coded) if coded or keep_gaps or groups else selection


def _require_numbers(table: Table, flag: str, column: int, left_out: _Reasons, advice: str) -> None:
    if (why := left_out.get(column)) in (TEXT, "dates", "empty"):
        raise InputError(
            f"{flag} must be a column of numbers, unlike {table.mention(column)} ({why}).{advice}"
        )


def _holds_categories(table: Table, column: int, profile: Profile) -> bool:
    """Text, or a few values of which some are words, as in 0, 1, 2 and 3+."""
    is_graded = profile.tally.numeric_share < 0.95 and profile.n_distinct <= MOST_GRADES
    is_nominal = table.declared.get(column) == "nominal"
    return is_nominal or is_graded or not profile.tally.is_numeric


def _fault_as_categories(text: Profile) -> str:
    if 2 * text.n_distinct > text.n_filled:
        return "text that seldom repeats"
    return MOSTLY_EMPTY if text.is_mostly_empty else _USABLE


def _selection(
    table: Table, chosen: list[int] | None, label: int | None, left_out: _Reasons, advice: str = ""
) -> Selection:
    left_out = {column: left_out[column] for column in sorted(left_out) if column != label}
    columns = range(table.n_columns) if chosen is None else chosen
    features = tuple(column for column in columns if column != label and column not in left_out)
    if not features and "text" in table.declared.values():
        raise InputError(
            f"{table.name} declares no columns of numbers to use. If numbers are stored in it as "
            "text, name their columns with --columns." + advice
        )
    if not features:
        raise InputError(
            f"{table.name} has no columns of numbers to use. It was read as: "
            f"{', '.join(table.layout)}. If that is wrong, set --delimiter, --decimal or --skip."
            + advice
        )
    _require_few_enough(table, len(features))
    told = {column: why for column, why in left_out.items() if why}
    return Selection(table.names, table.missing, features, label, left_out=told)


def _require_few_enough(table: Table, n_features: int) -> None:
    if n_features >= MAX_TERMS:
        raise InputError(
            f"{table.name} has {n_features:,} columns of numbers, and the limit is "
            f"{MAX_TERMS - 1:,}. Choose fewer with --columns."
        )


def _unusable(table: Table, found: list[Profile], takes_gaps: bool = False) -> dict[int, str]:
    reasons = {}
    for column, profile in enumerate(found):
        name = table.name_of(column)
        is_row_name = bool(table.names) and not name and column == 0
        if not profile.n_filled:
            reasons[column] = "empty" if name or 0 < column < table.n_columns - 1 else ""
        elif table.declared.get(column) == "index":
            reasons[column] = "the stored index"
        elif profile.is_date or named_like(name, "date"):
            reasons[column] = "dates"
        elif (named_like(name, "id") or is_row_name) and profile.is_whole:
            reasons[column] = "an id"
        elif not profile.tally.is_numeric:
            reasons[column] = TEXT
        elif profile.is_mostly_empty and not takes_gaps:
            reasons[column] = MOSTLY_EMPTY
    return reasons


def _unnamed_identifiers(table: Table, found: list[Profile], n_aside: int) -> dict[int, str]:
    """Row numbers and serial numbers, which give the class away in a sorted table.

    They stay if nothing else would, beside the `n_aside` columns that are no features.
    """
    reasons = {column: "row numbers" for column, profile in enumerate(found) if profile.counts_rows}
    large = [at for at, each in enumerate(found) if each.is_whole and each.low >= 1000]
    serial = [at for at in large if found[at].n_distinct > 0.9 * found[at].n_rows > 20]
    if serial == [0] and not table.names:
        reasons[0] = "an id"
    return reasons if len(reasons) < len(found) - n_aside else {}


def _holds_classes(profile: Profile) -> bool:
    is_discrete = (profile.is_whole or profile.n_distinct <= 5) and not profile.is_date
    most = min(max(profile.n_filled // 3, min(profile.n_filled - 1, 3)), MAX_CLASSES)
    return is_discrete and 2 <= profile.n_distinct <= most and not profile.is_mostly_empty


def _guess_label(
    table: Table, found: list[Profile], left_out: _Reasons, chosen: list[int], groups: list[int]
) -> int:
    """A column named like a label; or else text, or few whole numbers, at an end of the table."""
    filled = [at for at, profile in enumerate(found) if profile.n_filled and at not in groups]
    free = sorted(set(filled) - set(chosen))
    named = [column for column in free if named_like(table.name_of(column), "label")]
    if len(named) == 1 or (chosen and len(free) == 1):
        return (named or free)[0]
    likely = [at for at in filled if _holds_classes(found[at]) and left_out.get(at, TEXT) == TEXT]
    likely = [at for at in likely if not named_like(table.name_of(at), "remark")]
    if not likely and filled and found[filled[-1]].n_distinct == 1:
        return filled[-1]  # It has one class, which is the fault to tell.
    likely = sorted(set(likely) - set(chosen)) or likely
    usable = [column for column in filled if column not in left_out or column in likely]
    best = named or _likeliest(found, usable, likely)
    if len(best) == 1:
        return best[0]
    if not (candidates := best or likely):
        raise InputError(
            f"No column of {table.name} looks like class labels. Name one with --label, name a "
            "number to predict with --target, or use 'vanishing discover' on points without labels."
        )
    raise InputError(
        f"Cannot tell which column of {table.name} is the label; it may be "
        f"{listed(map(table.mention, candidates))}. Choose with --label."
    )


def _likeliest(found: list[Profile], usable: list[int], likely: list[int]) -> list[int]:
    """Those of the `likely` columns between which nothing decides. By custom, the last wins."""
    ends = sorted({*usable[:1], *usable[-1:]} & {*likely})
    texts = [column for column in likely if found[column].tally.numeric_share < 0.9]
    if texts and texts[-1] == usable[-1]:
        return texts[-1:]
    if len(ends) + len(texts) > 1:
        ends = [end for end in ends if end in texts or not _is_like_features(found, usable, end)]
    if not texts and len(ends) == 2 and found[ends[1]].n_distinct <= found[ends[0]].n_distinct:
        return ends[1:]
    return sorted({*texts, *ends})


def _is_like_features(found: list[Profile], usable: list[int], end: int) -> bool:
    """Whether a column at one end spans the range of those inside, as one more pixel would."""
    inner = [found[column] for column in usable[1:-1] if found[column].tally.is_numeric]
    if not inner:
        return False
    own, low, high = found[end], median(p.low for p in inner), median(p.high for p in inner)
    span = min(own.high - own.low, high - low)
    return abs(own.low - low) + abs(own.high - high) <= 0.4 * span

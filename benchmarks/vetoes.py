"""What each veto of discovery earns: the runs that go wrong, or right, when it alone is off.

Run: python benchmarks/vetoes.py [SECTION ...] [--runs N]
"""

import argparse
from collections import Counter
from contextlib import contextmanager

from common import print_table
from discovery import SECTIONS, attempt, discover

from vanishing._fitting.discovery import vetoes

LISTS = vetoes.OF_SHARPNESS, vetoes.OF_FORM, vetoes.OF_FIRMNESS, vetoes.OF_REPORTING


@contextmanager
def replaced(change):
    """With `change(veto)` in the place of each veto."""
    originals = [each[:] for each in LISTS]
    for each in LISTS:
        each[:] = map(change, each)
    yield
    for each, original in zip(LISTS, originals, strict=True):
        each[:] = original


def effects(trial):
    """For each veto that changes the result, its name and whether the result is right with it."""
    fired = set()

    def watched(veto):
        return lambda law: veto(law) and not fired.add(veto)

    with replaced(watched):
        is_right = attempt(discover, trial)["right"]
    for off in fired:
        with replaced(lambda veto, off=off: (lambda _: False) if veto is off else veto):
            if attempt(discover, trial)["right"] != is_right:
                yield off.__name__, is_right


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(SECTIONS))
    parser.add_argument("--runs", type=int, default=1)
    options, counts = parser.parse_args(), Counter()
    for section in map(SECTIONS.get, options.sections or SECTIONS):
        for trial in section.trials(*[False] * section.has_laws, options.runs):
            counts.update(effects(trial))
    names = [veto.__name__ for each in LISTS for veto in each]
    rows = ([name, counts[name, True], counts[name, False]] for name in names)
    print_table(["veto", "runs that it mends", "runs that it spoils"], rows)


if __name__ == "__main__":
    main()

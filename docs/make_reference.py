"""Writes docs/functions.md from the compiler's own tables: python docs/make_reference.py"""

from collections import defaultdict
from pathlib import Path

from blueprint.domains import DOMAIN_NAMES, domain_class
from blueprint.library import FUNCTIONS

PAGE = Path(__file__).with_name("functions.md")
INTRODUCTION = """\
# Functions

`python docs/make_reference.py` writes this page from the compiler's tables.
[The language](language.md) says where each may stand. A learned function also takes `name=`.
Where a function has a row for particular domains, that row holds there. `pi` is a constant.
"""
TITLES = {
    "learned": "Learned",
    "random": "Random in training",
    "aggregator": "Aggregators",
    "pointwise": "Pointwise",
    "channels": "Across channels",
    "steps": "Along a sequence",
    "sets": "Node sets",
    "bundles": "Bundles",
    "bases": "Bases",
    "geometry": "Geometry",
    "builtins": "Built-in values",
    "neighborhoods": "`neighbors`",
    "coarsenings": "`over`",
    "refinements": "`unpool`",
}


def page():
    sections = {title: defaultdict(list) for title in TITLES}
    for function in FUNCTIONS.values():
        sections[function.section][function.usage, function.doc] = list(DOMAIN_NAMES)
    for name in DOMAIN_NAMES:
        for table in ("functions", "builtins", "neighborhoods", "coarsenings", "refinements"):
            for function in getattr(domain_class(name), table).values():
                section = function.section if table == "functions" else table
                sections[section][function.usage, function.doc].append(name)
    lines = [INTRODUCTION]
    for section, rows in sections.items():
        lines += [f"## {TITLES.get(section, section.capitalize())}", ""]
        lines += ["| name | domains | meaning |", "|---|---|---|"]
        for (usage, doc), domains in sorted(rows.items(), key=lambda row: row[0][0].split("(")[0]):
            where = "all" if len(domains) >= len(DOMAIN_NAMES) else ", ".join(domains)
            lines.append(f"| `{usage}` | {where} | {doc.replace('|', '&#124;')} |")
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")

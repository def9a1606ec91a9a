"""The long hunt: python -m tests.hunt --specs 10000"""

import argparse
import traceback
from collections import Counter, defaultdict
from pathlib import Path
from random import Random

import torch
from rich.progress import track

from blueprint.domains import DOMAIN_NAMES
from blueprint.spec.writer import write_yaml
from tests.hunt.shrink import fault_kind, shrunk
from tests.hunt.specs import random_spec
from tests.hunt.trial import VERDICTS, try_spec

COLUMNS = [*VERDICTS, "fault"]


def save_fault(path, spec, error, backends, tries):
    def still_fails(smaller):
        try:
            try_spec(smaller, backends)
        except Exception as other:
            return fault_kind(other) == fault_kind(error)
        return False

    report = "".join(traceback.format_exception(error, limit=-3)).splitlines()[:30]
    path.write_text(
        "".join(f"# {x}\n" for x in report) + write_yaml(shrunk(spec, still_fails, tries))
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--specs", type=int, default=600)
    parser.add_argument("--start", type=int, default=0, help="the first spec's seed")
    parser.add_argument("--domains", nargs="+", choices=DOMAIN_NAMES, default=DOMAIN_NAMES)
    parser.add_argument(
        "--native-every", type=int, default=1, help="compile C for one spec in so many"
    )
    parser.add_argument("--shrink", type=int, default=150, help="how many smaller specs to try")
    parser.add_argument("--out", type=Path, default=Path("results/hunt"))
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    torch.set_num_threads(1)
    counts = defaultdict(Counter)
    for seed in track(range(options.start, options.start + options.specs), "hunting"):
        turn, place = divmod(seed, len(options.domains))
        domain = options.domains[place]
        backends = ["torch", *["native"] * (turn % options.native_every == 0)]
        spec = random_spec(Random(seed), domain)
        torch.manual_seed(seed)
        try:
            verdict = try_spec(spec, backends)
        except Exception as error:
            verdict = "fault"
            save_fault(
                options.out / f"fault_{domain}_{seed}.yaml", spec, error, backends, options.shrink
            )
        if verdict == "refused, unbroken":
            (options.out / f"unbroken_{domain}_{seed}.yaml").write_text(write_yaml(spec))
        counts[domain][verdict] += 1
    print(f"| domain | specs | {' | '.join(COLUMNS)} |\n{'|---' * (2 + len(COLUMNS))}|")
    for domain, found in [*counts.items(), ("all", sum(counts.values(), Counter()))]:
        print(f"| {domain} | {found.total()} | {' | '.join(str(found[x]) for x in COLUMNS)} |")
    return any(found["fault"] for found in counts.values())


raise SystemExit(main())

"""The long hunt: python -m tests.hunt --specs 1000"""

import argparse
from collections import Counter, defaultdict
from itertools import product
from pathlib import Path

from rich.progress import track

from blueprint.domains import DOMAIN_NAMES
from blueprint.frontend.spec.writer import write_yaml
from tests.hunt.shrink import shrunk
from tests.hunt.trials import TRIALS, VERDICTS, run_trial, spec_for
from tests.hunt.worker import Failure, Worker

COLUMNS = [*VERDICTS, "fault"]


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--specs", type=int, default=120, help="how many for each kind of trial")
    parser.add_argument("--start", type=int, default=0, help="the first spec's seed")
    parser.add_argument("--trials", nargs="+", choices=TRIALS, default=list(TRIALS))
    parser.add_argument("--domains", nargs="+", choices=DOMAIN_NAMES, default=DOMAIN_NAMES)
    parser.add_argument(
        "--native-every", type=int, default=1, help="compile C for one spec in so many"
    )
    parser.add_argument(
        "--triton-every", type=int, default=8, help="interpret Triton for one spec in so many"
    )
    parser.add_argument("--shrink", type=int, default=100, help="how many smaller specs to try")
    parser.add_argument("--out", type=Path, default=Path("results/hunt"))
    return parser.parse_args()


def hunt(worker, options, trial, seed):
    """One spec's verdict. A fault is shrunk and saved, as is a refusal that may be needless."""
    turn, place = divmod(seed, len(options.domains))
    domain = options.domains[place]
    backends = ["torch", "native"] if turn % options.native_every == 0 else ["torch"]
    if turn % options.triton_every == 0 and trial != "threads":  # its interpreter takes only one
        backends.append("triton")
    spec = worker(spec_for, trial, domain, seed)
    # The checker may raise on a spec that is only half grown.
    if isinstance(spec, Failure):
        (path := options.out / f"{trial}_{domain}_{seed}.txt").write_text(spec.details)
        print(f"{path}: {spec.summary}", flush=True)
        return "fault"
    found = worker(run_trial, trial, spec, backends, seed)
    if found == "refused, unbroken":
        (options.out / f"unbroken_{domain}_{seed}.yaml").write_text(write_yaml(spec))
    if not isinstance(found, Failure):
        return found
    failures = [found]

    def still_fails(smaller):
        other = worker(run_trial, trial, smaller, backends, seed)
        if isinstance(other, Failure) and other.kind == found.kind:
            failures.append(other)
        return other is failures[-1]

    text = write_yaml(shrunk(spec, still_fails, options.shrink))
    report = (failures[-1].details or found.summary).splitlines()[:40]
    path = options.out / f"{trial}_{domain}_{seed}.yaml"
    path.write_text("".join(f"# {line}\n" for line in report) + text)
    print(f"{path}: {found.summary}", flush=True)
    return "fault"


def main():
    options = parse_options()
    options.out.mkdir(parents=True, exist_ok=True)
    counts = defaultdict(Counter)
    seeds = range(options.start, options.start + options.specs)
    with Worker() as worker:
        for seed, trial in track(list(product(seeds, options.trials)), "hunting"):
            counts[trial][hunt(worker, options, trial, seed)] += 1
    print(f"| trial | specs | {' | '.join(COLUMNS)} |\n{'|---' * (2 + len(COLUMNS))}|")
    for trial, found in counts.items():
        print(f"| {trial} | {found.total()} | {' | '.join(str(found[x]) for x in COLUMNS)} |")
    return any(found["fault"] for found in counts.values())


if __name__ == "__main__":
    raise SystemExit(main())

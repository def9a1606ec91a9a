"""A model against its peers, in training and in inference."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import flop_registry

import blueprint
from benchmarks.measure import moved, peak_megabytes, race, seconds_of, working

SPECS = Path(__file__).parent.parent / "specs"


@dataclass
class Peer:
    """`adapted` puts a call's arguments in the peer's own form, outside the timing."""

    model: torch.nn.Module
    adapted: Callable[..., tuple] = lambda *arguments: arguments


@dataclass
class Contest:
    """`calls` has the arguments of each of some steps. One pass over them is timed."""

    title: str
    spec: dict | Path
    peers: dict[str, Peer]
    calls: list[tuple]
    params: dict = field(default_factory=dict)
    cpu_only: str = ""  # why it makes no sense on a device


@dataclass
class Outcome:
    """Of one step, against the fastest peer."""

    peer: str
    theirs: float
    ours: float

    @property
    def speed(self):
        return self.theirs / self.ours


@dataclass
class Result:
    title: str
    training: Outcome
    inference: Outcome
    floor: float
    megabytes: tuple[float, float]  # the peer's, and ours


def training(model, calls):
    """A forward and a backward pass for each call."""
    leaves = [*model.parameters(), *(x for call in calls for x in call if torch.is_tensor(x))]
    leaves, seeds = [x for x in leaves if x.requires_grad], {}
    model.train()

    def step():
        for call in calls:
            for leaf in leaves:
                leaf.grad = None
            outputs = model(*call)
            outputs = outputs if isinstance(outputs, tuple) else (outputs,)
            for x in outputs:
                if x.shape not in seeds:
                    seeds[x.shape] = torch.randn_like(x)
            torch.autograd.backward(outputs, [seeds[x.shape] for x in outputs])

    return step


def inference(model, calls):
    model.eval()

    @torch.no_grad()
    def step():
        for call in calls:
            model(*call)

    return step


def step_on(device, mode, model, calls, adapted=Peer.adapted):
    """The step of this mode, with the model and the arguments moved outside the timing."""
    return mode(model.to(device), [[moved(x, device) for x in adapted(*call)] for call in calls])


def _outcome(mode, model, contest, options, seconds):
    """A peer's mode that takes three times as long as another, and a second more, drops out.

    A first call compiles, and builds what is remembered of a graph, so it is left out.
    """
    device, calls = options.device, contest.calls
    makers = {
        name: partial(step_on, device, mode, peer.model, calls, peer.adapted)
        for name, peer in contest.peers.items()
    }
    if not (steps := working(makers, contest.title, options)):
        raise RuntimeError(f"no peer of {contest.title} runs on {device}")
    trial = {name: seconds_of(step, device) for name, step in steps.items()}
    best = min(trial.values())
    steps = {name: steps[name] for name in steps if trial[name] < max(3 * best, best + 1)}
    own = step_on(device, mode, model, calls)
    own()
    times = race({**steps, "": own}, seconds, device=device)
    peer, count = min(steps, key=times.get), len(calls)
    return Outcome(peer, times[peer] / count, times[""] / count), (steps[peer], own)


class DenseOperations(TorchDispatchMode):
    """Counts the arithmetic of dense matrix products and convolutions."""

    count = 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        formula = flop_registry.get(function._overloadpacket)
        if formula and all(x.layout == torch.strided for x in args if torch.is_tensor(x)):
            self.count += formula(*args, **(kwargs or {}), out_val=result)
        return result


def dense_floor(contest, device):
    """The seconds that a training step's products would take at the pace of one large product."""
    model = blueprint.build(contest.spec, contest.params, backend="torch")
    step = training(model, contest.calls)
    # Torch's fused layers hide their products.
    unfused = torch.backends.mkldnn.flags(enabled=False)
    with unfused, sdpa_kernel(SDPBackend.MATH), DenseOperations() as operations:
        step()
    n = 512 if device == "cpu" else 2048  # a GPU needs more to keep it busy
    a, b = torch.randn(2 * n, n).to(device), torch.randn(n, n).to(device)
    product = race({"": lambda: a @ b}, 0, device=device)[""]
    return product * operations.count / (2 * a.numel() * len(b)) / len(contest.calls)


def judged(contest, options):
    torch.compiler.reset()
    model = blueprint.build(contest.spec, contest.params, backend=options.backend)
    trained, steps = _outcome(training, model, contest, options, options.seconds)
    megabytes = tuple(peak_megabytes(step, options.device) for step in steps)
    inferred, _ = _outcome(inference, model, contest, options, options.seconds / 2)
    return Result(contest.title, trained, inferred, dense_floor(contest, options.device), megabytes)

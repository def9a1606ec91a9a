"""A stand-in for a GPU, on torch's spare device `privateuseone`. The CPU does its arithmetic.

It refuses mixed devices, notes each operation that would make the host wait for CUDA, and has
cuDNN's limits on LSTMs and GRUs. `python -m tests.devices.standin MODULE` runs a module with it.
"""

import contextlib
import functools
import runpy
import sys
import threading
import traceback
from pathlib import Path

import torch
from torch.utils import backend_registration

aten = torch.ops.aten
NAME = "standin"

# Each gives a Python value, or reads a size or a status back from the device.
ALWAYS_WAIT = {
    *("_local_scalar_dense", "equal", "allclose", "nonzero", "masked_select", "bincount"),
    *("_unique", "_unique2", "unique_dim", "unique_consecutive", "_linalg_check_errors"),
    *("_linalg_eigh", "_linalg_svd", "_assert_scalar", "masked_scatter_backward"),
}
INDEXING = {"index", "index_put", "index_put_", "_index_put_impl_"}
TAKE_A_VALUE = {"masked_fill", "masked_fill_", "index_fill", "index_fill_"}
FACTORIES = (
    *("empty", "empty_strided", "zeros", "ones", "full", "scalar_tensor", "arange", "linspace"),
    *("eye", "rand", "randn", "randint", "randperm", "tril_indices", "triu_indices"),
    *("_efficientzerotensor", "_to_copy"),
)


class State(threading.local):
    waits = None
    has_float64 = True
    error = None


STATE = State()


@contextlib.contextmanager
def counted_waits():
    """Gives a list, which gains the operation and the calling function of each wait."""
    STATE.waits = waits = []
    try:
        yield waits
    finally:
        STATE.waits = None


@contextlib.contextmanager
def without_float64():
    STATE.has_float64 = False
    try:
        yield
    finally:
        STATE.has_float64 = True


def note_wait(operation):
    if STATE.waits is not None:
        skipped = (__file__, str(Path(torch.__file__).parent))
        frames = (frame.f_code for frame, _ in traceback.walk_stack(None))
        callers = [x.co_name for x in frames if not x.co_filename.startswith(skipped)]
        STATE.waits.append(f"{operation} in {' < '.join(callers[:3])}")


def refuse(error):
    """An error within a backward pass would abort the process, so it is raised after the pass."""
    if torch._C._current_graph_task_id() == -1:
        raise error
    STATE.error = STATE.error or error


def run_backward(run, *args, **kwargs):
    result = run(*args, **kwargs)
    error, STATE.error = STATE.error, None
    if error:
        refuse(error)
    return result


class OnDevice(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, host):
        if host.dtype in (torch.float64, torch.complex128) and not STATE.has_float64:
            refuse(TypeError("this device has no float64"))
        tensor = torch.Tensor._make_wrapper_subclass(
            cls,
            host.shape,
            host.stride(),
            host.storage_offset(),
            dtype=host.dtype,
            device=f"{NAME}:0",
        )
        tensor.host = host
        return tensor

    @property
    def data(self):
        return self.detach()

    @data.setter
    def data(self, other):
        torch.Tensor.data.__set__(self, other)
        self.host = other.host

    def __repr__(self):
        return f"OnDevice({self.host})"

    def __reduce_ex__(self, protocol):
        return restored, (self.host, self.requires_grad, isinstance(self, torch.nn.Parameter))

    def __deepcopy__(self, memo):
        return restored(self.host.clone(), *self.__reduce_ex__(2)[1][1:])

    def tolist(self):
        note_wait("tolist")
        return self.host.tolist()

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        if torch.is_inference_mode_enabled():  # there, an operation made of others arrives whole
            result = operation.decompose(*args, **(kwargs or {}))
            if result is not NotImplemented:
                return result
        return run_on_host(operation, *args, **(kwargs or {}))


def restored(host, requires_grad, is_parameter):
    if is_parameter:
        return torch.nn.Parameter(OnDevice(host), requires_grad)
    return OnDevice(host).requires_grad_(requires_grad)


def mapped(change, x):
    """Each tensor, also in a list or a tuple."""
    if isinstance(x, torch.Tensor):
        return change(x)
    return type(x)([mapped(change, y) for y in x]) if isinstance(x, list | tuple) else x


def would_wait(name, args, kwargs, tensors):
    """It refuses a mixture of devices that CUDA would."""
    on_host = [x for x in tensors if not isinstance(x, OnDevice)]
    if name == "_to_copy":
        target = kwargs.get("device") or args[0].device
        return target.type != args[0].device.type and not (on_host and kwargs.get("non_blocking"))
    if name == "copy_":
        return bool(on_host) and not (isinstance(args[0], OnDevice) and args[2:] == (True,))
    if name in INDEXING and isinstance(args[0], OnDevice):
        indices = [x for x in args[1] if x is not None]
        values = args[2:3]
        if all(x.dim() == 0 or isinstance(x, OnDevice) for x in values):
            return any(x.dtype == torch.bool for x in indices) or bool(on_host)
    if any(x.dim() for x in on_host):
        refuse(RuntimeError(f"{name} expected all tensors to be on the same device"))
    if name == "repeat_interleave":
        return kwargs.get("output_size") is None
    if name in TAKE_A_VALUE:
        return isinstance(args[-1], OnDevice)
    return name in ALWAYS_WAIT and not (name == "equal" and args[0].shape != args[1].shape)


@functools.cache
def gives_its_argument(operation):
    results = operation._schema.returns
    return len(results) == 1 and bool(results[0].alias_info and results[0].alias_info.is_write)


def run_on_host(operation, *args, **kwargs):
    name = operation.overloadpacket.__name__
    tensors = []

    def unwrapped(x):
        tensors.append(x)
        return getattr(x, "host", x)

    args_there = mapped(unwrapped, args)
    kwargs_there = {key: mapped(unwrapped, x) for key, x in kwargs.items()}
    if would_wait(name, args, kwargs, tensors) and all(x.numel() for x in tensors[:1]):
        note_wait(name)
    target = kwargs.get("device")
    stays = target is None or target.type == NAME
    if target is not None and stays:
        kwargs_there["device"] = torch.device("cpu")
    is_lazy = name == "_efficientzerotensor"  # here the CPU would read its missing memory
    result = (aten.zeros if is_lazy else operation)(*args_there, **kwargs_there)
    if gives_its_argument(operation):
        changed = kwargs.get("out", args[0] if args else None)
        if isinstance(changed, OnDevice) and changed.shape != result.shape:
            changed.data = OnDevice(result)
        return changed
    return mapped(OnDevice, result) if stays else result


class Moved(torch.autograd.Function):
    """To the host or back, as a part of the stand-in's own workings."""

    @staticmethod
    def forward(x):
        return x.host.clone() if isinstance(x, OnDevice) else OnDevice(x.detach().clone())

    @staticmethod
    def setup_context(ctx, inputs, output):
        pass

    @staticmethod
    def backward(ctx, grad):
        return Moved.apply(grad)


def through_host(operation, *args):
    return mapped(Moved.apply, operation(*mapped(Moved.apply, args)))


class NoDerivative(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.clone()

    @staticmethod
    def backward(ctx, grad):
        refuse(NotImplementedError("the derivative for '_cudnn_rnn_backward' is not implemented"))
        return grad


def as_cudnn(operation, x, start, weights, *options):
    """`options[3]` says whether it trains."""

    def limited(grad):
        if grad is not None and not options[3]:
            refuse(RuntimeError("cudnn RNN backward can only be called in training mode"))
        if grad is not None and torch.is_grad_enabled():
            return NoDerivative.apply(grad.clone().requires_grad_())

    results = through_host(operation, x, start, weights, *options)
    for result in results:
        if result.requires_grad:
            result.register_hook(limited)
    return results


class WithFloat64:
    def __contains__(self, kind):
        return STATE.has_float64 or kind != NAME


def introduce(model, name, layer):
    """Tells a model's file that this device has plain tensors, and float64, as CUDA has."""
    emitted = getattr(type(model).forward, "__globals__", {})
    if "ORDINARY_WEIGHTS" in emitted:
        emitted["ORDINARY_WEIGHTS"] |= {OnDevice}
    if "HAVE_FLOAT64" in emitted:
        emitted["HAVE_FLOAT64"] = WithFloat64()


def device_module():
    """What `torch.cuda` is to CUDA."""
    module = backend_registration._DummyBackendModule()
    module.get_amp_supported_dtype = lambda: [torch.float16, torch.bfloat16]
    module.synchronize = lambda device=None: None
    return module


@functools.cache
def install():
    """It becomes the accelerator of the whole process, for good."""
    backend_registration._setup_privateuseone_for_python_backend(NAME, device_module())
    torch.autograd.set_multithreading_enabled(False)
    run = functools.partial(run_backward, torch.autograd._engine_run_backward)
    torch.autograd._engine_run_backward = run
    torch.nn.modules.module.register_module_module_registration_hook(introduce)
    library = torch.library.Library("aten", "IMPL")
    for packet in (getattr(aten, name) for name in FACTORIES):
        for operation in (getattr(packet, name) for name in packet.overloads()):
            if any(x.name == "device" for x in operation._schema.arguments):
                library.impl(operation, functools.partial(run_on_host, operation), "PrivateUse1")
    for operation, kernel in (
        (aten.lstm.input, as_cudnn),
        (aten.gru.input, as_cudnn),
        (aten.lstm_cell.default, through_host),
        (aten.gru_cell.default, through_host),
    ):
        library.impl(operation, functools.partial(kernel, operation), "AutogradPrivateUse1")
    return library


if __name__ == "__main__":
    install()
    del sys.argv[0]
    runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)

"""Reads a live PyTorch module, by running it and watching the operations that reach the kernels.

At that level nn.ReLU, F.relu and x.relu_() are one operation, hooks and parametrisations have done
their work, and a forward() may be any Python that does not branch on the input's values.
"""
# ruff: noqa: ANN401

import contextlib
import functools
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from model_file import ACTIVATIONS, Array
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

from exporter import ExportError, first_line, graph
from exporter.check import Feed, Source
from exporter.graph import Operation, Signal, Value

MAX_BATCH = 256  # of an example that is a whole data set, these rows are enough
REARRANGEMENTS = set(
    "view _unsafe_view _reshape_alias squeeze unsqueeze t transpose permute expand alias detach "
    "clone lift_fresh slice select index index_select split split_with_sizes unbind flip".split()
)
ONLY_SHAPES = set("zeros_like ones_like empty_like full_like new_zeros new_ones new_full".split())
ARITHMETIC = {name: name for name in graph.ARITHMETIC if name not in ("max", "min")}
ARITHMETIC |= {"maximum": "max", "clamp_min": "max", "minimum": "min", "clamp_max": "min"}
ARITHMETIC |= {"_prelu_kernel": "prelu"}
REDUCTIONS: dict[str, Callable[..., Array]] = {
    "mean": np.mean,
    "sum": np.sum,
    "amax": np.max,
    "logsumexp": np.logaddexp.reduce,
}


@torch.inference_mode(False)  # in that mode other operations reach the kernels
def read_module(
    module: nn.Module, example_inputs: object, chosen: int | str | None = None
) -> Source:
    if not isinstance(module, nn.Module):
        raise ExportError(f"export takes a torch.nn.Module, not {type(module).__name__}")
    module = _unwrapped(module)
    examples, batch = _examples(example_inputs)
    feed = Feed(batch, [x.shape for x in examples], [x.dtype for x in examples])
    is_double = any(tensor.dtype == torch.float64 for tensor in module.parameters())

    recorder = _Recorder(torch.float64 if is_double else torch.float32)
    tensors = [recorder.widened(torch.tensor(x)) for x in examples]
    for tensor, signal in zip(tensors, graph.start(batch, feed.shapes), strict=True):
        recorder.remember(tensor, signal)
    with recorder.naming(module):
        output = recorder.value_of(_call(module, tensors, recorder, chosen))
    if not isinstance(output, Signal):
        raise ExportError("the module's output does not come from its input by PyTorch operations")

    @torch.inference_mode(False)
    def run(rows: Array, in_double: bool) -> tuple[str, Array]:
        mode = _OnHost(torch.float64 if in_double else recorder.dtype)
        name = f"PyTorch {torch.__version__}" + (" in float64" if in_double else "")
        return name, feed.apply(
            lambda x: _array(_call(module, [torch.tensor(part) for part in x], mode, chosen)), rows
        )

    rows = np.concatenate([x.reshape(batch, -1) for x in examples], axis=1)
    return Source(output, feed, run, examples=rows[np.isfinite(rows).all(axis=1)])


def _unwrapped(module: nn.Module) -> nn.Module:
    if isinstance(module, nn.DataParallel | nn.parallel.DistributedDataParallel):
        return _unwrapped(module.module)
    compiled = getattr(module, "_orig_mod", None)
    return module if compiled is None else _unwrapped(compiled)


def _examples(given: object) -> tuple[list[Array], int]:
    """forward()'s arguments, and the number of rows in them."""
    examples = []
    for x in given if isinstance(given, tuple | list) else [given]:
        if not isinstance(x, Tensor | np.ndarray) or 0 in x.shape:
            raise ExportError("the example inputs must be a tensor with values, or a tuple of them")
        tensor = torch.as_tensor(x[:MAX_BATCH] if x.ndim > 1 else x).detach().cpu()
        examples.append((tensor.double() if tensor.is_floating_point() else tensor).numpy())
    batches = {len(x) if x.ndim > 1 else 1 for x in examples}
    if len(batches) != 1:
        raise ExportError("the example inputs must have one batch size, along their first axis")
    return examples, batches.pop()


def _array(tensor: Tensor) -> Array:
    return tensor.detach().cpu().double().numpy()


def _uncompiled() -> contextlib.AbstractContextManager[object]:
    """Turns torch.compile off, without importing the compiler where nothing has used it."""
    if "torch._dynamo" in sys.modules and hasattr(torch.compiler, "set_stance"):
        return torch.compiler.set_stance("force_eager")
    return contextlib.nullcontext()


def _call(
    module: nn.Module, inputs: Sequence[Tensor], mode: "_OnHost", chosen: int | str | None
) -> Tensor:
    """The module's own forward() in eval mode. Every training flag is put back afterwards."""
    flags = {part: part.training for part in module.modules() if hasattr(part, "training")}
    arguments = [mode.widened(x) for x in inputs]
    try:
        for part in flags:
            part.training = False
        with contextlib.suppress(NotImplementedError):  # torch.export's modules refuse the call
            module.eval()
        with _uncompiled(), torch.no_grad(), torch.autocast("cpu", enabled=False), mode:
            result = module(*arguments)
    except ExportError:
        raise
    except Exception as error:
        shapes = " and ".join(str(tuple(x.shape)) for x in inputs)
        raise ExportError(f"the module fails on inputs of {shapes}: {first_line(error)}") from error
    finally:
        for part, training in flags.items():
            part.training = training
    return _output_of(result, chosen)


def _output_of(result: object, chosen: int | str | None) -> Tensor:
    choices: dict[object, object] = {}
    if isinstance(result, Mapping):
        choices = dict(result)
    elif isinstance(result, tuple | list):
        choices = dict(enumerate(result))
        choices |= zip(getattr(result, "_fields", ()), result, strict=False)
    if chosen is not None and chosen not in choices:
        raise ExportError(f"the module has no output {chosen!r}, but {list(choices) or 'only one'}")
    leaves = tree_leaves(result if chosen is None else choices[chosen])
    outputs = [leaf for leaf in leaves if leaf is not None]
    if len(outputs) != 1 or not isinstance(outputs[0], Tensor):
        found = ", ".join(type(output).__name__ for output in outputs) or "nothing"
        advice = f"; output= chooses among {list(choices)}" if choices and chosen is None else ""
        raise ExportError(f"the module returns {found}, but tensorf gives one tensor{advice}")
    return outputs[0]


class _OnHost(TorchDispatchMode):
    """Runs every operation on the CPU and in one precision, and leaves the module as it is.

    Half precision, or a GPU's TF32, would round away the differences that the self-check looks for.
    """

    def __init__(self, dtype: torch.dtype) -> None:
        super().__init__()
        self.dtype = dtype

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # saves the seconds that importing the compiler takes

    def widened(self, x: Any) -> Any:
        if isinstance(x, Tensor):
            return x.to("cpu", self.widened(x.dtype))
        if isinstance(x, torch.dtype) and x.is_floating_point:
            return self.dtype
        return torch.device("cpu") if isinstance(x, torch.device) else x

    def __torch_dispatch__(
        self, func: Any, types: object, args: object = (), kwargs: object = None
    ) -> object:
        return func(*tree_map(self.widened, args), **tree_map(self.widened, kwargs or {}))


class _Recorder(_OnHost):
    def __init__(self, dtype: torch.dtype) -> None:
        super().__init__(dtype)
        # By id. An error waits here until it is used, for a result that is only logged is no fault.
        self.values: dict[int, tuple[Tensor, Signal | ExportError]] = {}
        self.places = [""]  # the submodules that are running, innermost last

    def remember(self, tensor: Tensor, value: Signal | ExportError) -> None:
        self.values[id(tensor)] = (tensor, value)

    def value_of(self, tensor: Tensor) -> Value:
        if id(tensor) not in self.values:
            return _array(tensor)
        value = self.values[id(tensor)][1]
        if isinstance(value, ExportError):
            raise value
        return value

    @contextlib.contextmanager
    def naming(self, module: nn.Module) -> Iterator[None]:
        """Keeps track of the submodule that is running, for messages."""

        def enter(place: str, *_: object) -> None:
            self.places.append(place)

        def leave(*_: object) -> None:
            self.places.pop()

        with contextlib.ExitStack() as hooks:
            for name, part in module.named_modules():
                if not isinstance(part, torch.jit.ScriptModule):
                    place = f" in {type(part).__name__}" + (f" {name!r}" if name else "")
                    hooks.enter_context(
                        part.register_forward_pre_hook(functools.partial(enter, place))
                    )
                    hooks.enter_context(part.register_forward_hook(leave))
            yield

    def __torch_dispatch__(
        self, func: Any, types: object, args: Any = (), kwargs: Any = None
    ) -> object:
        result = super().__torch_dispatch__(func, types, args, kwargs)
        call = _Call(func, self.places[-1])
        is_random = torch.Tag.nondeterministic_seeded in func.tags
        is_variable = any(id(x) in self.values for x in tree_leaves((args, kwargs)))
        if not is_random and (not is_variable or call.name in ONLY_SHAPES):
            return result

        outputs = [x for x in tree_leaves(result) if isinstance(x, Tensor)]
        if not outputs:
            if result is None:  # an assertion
                return result
            raise call.refusal("hands a value to Python, as a branch on the input's values does")
        values: Sequence[Signal | ExportError]
        try:
            if is_random:
                raise call.refusal(
                    "draws random numbers in eval mode, as F.dropout does by default"
                )
            values = call.results(args, kwargs or {}, self.value_of, outputs[0])
        except ExportError as error:
            values = [error] * len(outputs)
        if func._schema.is_mutable and call.name not in REARRANGEMENTS:
            self._spoil_views(outputs[0], call)
        for index, output in enumerate(outputs):  # a norm also returns its statistics
            self.remember(output, values[index] if index < len(values) else call.refusal())
        return result

    def _spoil_views(self, changed: Tensor, call: "_Call") -> None:
        memory = changed.untyped_storage().data_ptr()
        others = [tensor for tensor, _ in self.values.values()]
        for other in others if changed._base is None else [*others, changed._base]:
            if other.untyped_storage().data_ptr() == memory:
                self.remember(other, call.refusal("writes into a tensor through a view of it"))


class _Call(Operation):
    def __init__(self, func: Any, place: str) -> None:
        self.func = func
        self.name = func.overloadpacket.__name__.removesuffix("_")  # in place or not
        super().__init__(self.name.lstrip("_") + place)

    def results(
        self, args: Any, kwargs: Any, value_of: Callable[[Tensor], Value], output: Tensor
    ) -> list[Signal]:
        # Every argument in the schema's order, with the defaults filled in.
        given = [*args] + [
            kwargs.get(argument.name, argument.default_value)
            for argument in self.func._schema.arguments[len(args) :]
        ]
        x, *rest = tree_map_only(Tensor, value_of, given)
        if self.name in REARRANGEMENTS and not any(
            isinstance(a, Signal) for a in tree_leaves(rest)
        ):
            moved = self.func(torch.from_numpy(x.positions()), *args[1:], **kwargs)
            return [self.rearrange(x, positions.numpy()) for positions in tree_leaves(moved)]
        if self.name == "_to_copy" and output.is_floating_point():
            return [x]
        return [self._signal(self._layer(x, rest))]

    def _layer(self, x: Any, rest: list[Any]) -> Value:
        match self.name, *rest:
            case "mm" | "mv" | "bmm", weight:
                return self.matmul(x, weight)
            case "addmm", inputs, weight, beta, alpha:
                bias = self.arithmetic("mul", x, beta)
                return self.scale_and_shift(self.matmul(inputs, weight), alpha, bias)
            case [name] if name in ACTIVATIONS:
                return self.activation(x, name)
            case "leaky_relu", slope:
                return self.activation(x, "leaky_relu", slope)
            case "elu", alpha, scale, 1:  # SELU is one with a scale
                return self.arithmetic("mul", self.activation(x, "elu", alpha), scale)
            case "gelu", approximate:
                return self.activation(x, "gelu_tanh" if approximate == "tanh" else "gelu")
            case "_softmax" | "_log_softmax", axis, _:
                return self.row_function(x, self.name[1:], [axis])
            case "native_layer_norm", shape, weight, bias, epsilon:
                y = self.row_function(x, "layer_norm", range(-len(shape), 0), epsilon)
                return self.scale_and_shift(y, weight, bias)
            case "native_batch_norm", *parameters, training, _, epsilon:
                if training:
                    raise self.refusal("uses the statistics of the batch, so it mixes the rows")
                return self.batch_norm(x, parameters, epsilon)
            case "_native_batch_norm_legit_no_training", *parameters, _, epsilon:
                return self.batch_norm(x, parameters, epsilon)
            case "cat", axis:
                return self.concatenate(x, axis)
        return self._arithmetic(x, rest)

    def _arithmetic(self, x: Any, rest: list[Any]) -> Value:
        match self.name, *rest:
            case "add" | "sub", other, alpha:
                other = other if alpha == 1 else self.arithmetic("mul", other, alpha)
                return self.arithmetic(self.name, x, other)
            case "rsub", other, 1:
                return self.arithmetic("sub", other, x)
            case "clamp" | "hardtanh", low, high:
                low, high = -np.inf if low is None else low, np.inf if high is None else high
                return self.arithmetic("clip", x, low, high)
            case "div", _, _:  # with rounding
                pass
            case name, *_ if name in ARITHMETIC:
                return self.arithmetic(ARITHMETIC[name], x, *rest)
            case name, axes, bool(keep_axes), *_ if name in REDUCTIONS:
                return self.reduce(x, REDUCTIONS[name], axes, keep_axes)
            case "var", axes, correction, keep_axes:
                ddof = 1 if correction is None else correction
                return self.reduce(x, lambda v, **how: v.var(ddof=ddof, **how), axes, keep_axes)
        raise self.refusal()

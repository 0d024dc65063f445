"""Tarry as the back end of `torch.compile`, for the graphs that have tensors on its device.

AOTAutograd is not used. Recording is itself a trace, which takes milliseconds, and it makes the
graph that the same ops would make without `torch.compile`.
"""

import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch._ops import HigherOrderOperator, OpOverload, OpOverloadPacket
from torch.fx import GraphModule, Node
from torch.utils._pytree import tree_leaves
from torch.utils.checkpoint import checkpoint

from tarry import _device
from tarry._devices_named import is_on_device
from tarry._import_hooks import after_import
from tarry._patching import wraps
from tarry._replay import Replayed

# These do nothing but run their subgraphs, which are looked at too.
_PURE_HIGHER_ORDER_OPS = {
    "autograd_function_apply",
    "flex_attention",
    "invoke_subgraph",
    "wrap_with_autocast",
    "wrap_with_set_grad_enabled",
}
# What these give depends on where a tensor lies, or they act on more than their arguments.
_IMPURE_NAMES = ("as_strided", "data_ptr", "hook", "print", "profiler", "storage", "stream")
_PURE_PACKAGES = {"_operator", "builtins", "einops", "math", "tarry", "torch"}


def _nodes(graph: GraphModule) -> Iterator[tuple[GraphModule, Node]]:
    for module in graph.modules():
        if isinstance(module, GraphModule):
            yield from ((module, node) for node in module.graph.nodes)


def _is_pure(owner: GraphModule, node: Node) -> bool:
    """Whether a node does no more than to record ops, so that a replay can stand for it."""
    target = node.target
    if node.op in ("placeholder", "output"):
        return True
    if node.op in ("get_attr", "call_module"):
        return isinstance(operator.attrgetter(str(target))(owner), GraphModule)
    name = str(getattr(target, "__name__", target))
    if any(part in name for part in _IMPURE_NAMES):
        return False
    if isinstance(target, HigherOrderOperator):
        return name in _PURE_HIGHER_ORDER_OPS
    if isinstance(target, (OpOverload, OpOverloadPacket)):
        return str(target).partition(".")[0] in ("aten", "prims")
    module = getattr(target, "__module__", None) or "torch"
    return module.partition(".")[0] in _PURE_PACKAGES and not module.startswith("torch.distributed")


def _computes_on_host(node: Node) -> bool:
    values = tree_leaves(node.meta.get("example_value")) if node.op.startswith("call") else []
    return any(isinstance(each, torch.Tensor) and each.is_cpu for each in values)


def _checkpoint(function: GraphModule, *args: object, **options: Any) -> Any:
    """Dynamo has made buffers arguments too, and a checkpoint would forbid any write to those. So
    this one is given only a tensor that says whose random state to keep."""
    tensors = [x for x in args if isinstance(x, torch.Tensor) and not x.is_inference()]
    versions = [(x, x._version) for x in tensors]

    def run(_: torch.Tensor) -> Any:
        if any(x._version != version for x, version in versions):
            raise RuntimeError("an input of a checkpoint has been modified by an inplace operation")
        return function(*args)

    results = checkpoint(run, torch.empty(0, device="tarry"), **options | {"use_reentrant": False})
    versions = [(x, version) for x, version in versions if x._version == version]
    return results


def _restore_checkpoints(graph: GraphModule) -> None:
    """Dynamo's stand-in for a checkpoint is only a mark for Inductor. If it ran, it would draw
    other random numbers in the backward pass than in the forward pass."""
    for owner, node in _nodes(graph):
        if node.target is torch.ops.higher_order.tag_activation_checkpoint:
            node.target = _checkpoint
            owner.recompile()


def backend(
    graph: GraphModule, example_inputs: Sequence[object], **_: object
) -> Callable[..., Any]:
    """Inductor's modes and options mean nothing here."""
    _restore_checkpoints(graph)
    by_ops: Callable[..., Any] = graph.forward
    if not all(_is_pure(owner, node) for owner, node in _nodes(graph)):
        return by_ops
    places = [i for i, each in enumerate(example_inputs) if is_on_device(each)]
    computes_on_host = any(_computes_on_host(node) for _, node in _nodes(graph))
    return Replayed(by_ops, places, computes_on_host).__call__


def _take_our_graphs(
    to_inductor: Callable[..., Any],
    compiler: object,
    graph: GraphModule,
    inputs: Sequence[object],
    **more: Any,
) -> Any:
    values = [node.meta.get("example_value") for _, node in _nodes(graph)]
    if any(map(is_on_device, tree_leaves((inputs, values)))):
        return backend(graph, inputs)
    return to_inductor(compiler, graph, inputs, **more)


def _describe_the_device(module: Any) -> None:
    functions = ["current_device", "set_device", "device_count", "is_available", "synchronize"]
    functions += ["stream", "current_stream", "set_stream", "memory_allocated", "is_bf16_supported"]
    members = {name: staticmethod(getattr(_device, name)) for name in functions}
    classes = {"device": _device.device, "Event": _device.Event, "Stream": _device.Stream}
    interface = type("TarryInterface", (module.DeviceInterface,), members | classes)
    module.device_interfaces["tarry"] = interface


def install() -> None:
    wraps(torch._TorchCompileInductorWrapper, "__call__")(_take_our_graphs)
    after_import({"torch._dynamo.device_interface": _describe_the_device})

"""Mistakes that a change to the compiler could make. Each replaces one piece of one source file."""

from typing import NamedTuple


class Fault(NamedTuple):
    area: str
    what: str
    file: str
    right: str
    wrong: str


FAULTS = [
    Fault(
        "donation",
        "a buffer with one more holder is a donor",
        "lazy/recording/recording.cc",
        "input.buffer.use_count() == (moves_on ? 2 : 1)",
        "input.buffer.use_count() <= 2",
    ),
    Fault(
        "donation",
        "a step overwrites an operand in any order",
        "alias_analysis/liveness.cc",
        "return ir::reads_before_writing(read, write);",
        "return read.exact && write.exact;",
    ),
    Fault(
        "donation",
        "two results update one base in place",
        "alias_analysis/insert_copies.cc",
        " || !taken.insert(base->get()).second",
        "",
    ),
    Fault(
        "donation",
        "a temporary leaves the arena too early",
        "alias_analysis/assign_buffers.cc",
        ".last = liveness_.death(Placement::last_value(*allocation)),",
        ".last = liveness_.death(allocation->chains.begin()->second.tail),",
    ),
    Fault(
        "fusion",
        "a reader joins the op that overwrites its tensor",
        "lowering/transforms/fusion/grouping.cc",
        "op && reads_before_writing(read.access, op.getWrite());",
        "op && read.access.exact;",
    ),
    Fault(
        "fusion",
        "writes that overlap share a kernel",
        "lowering/transforms/fusion/grouping.cc",
        "if (!disjoint(write, earlier.getWrite())) return false;",
        "if (!write.exact) return false;",
    ),
    Fault(
        "fusion",
        "a reduction is broadcast along any axis",
        "lowering/transforms/fusion/domain.cc",
        "layout.coalesced() == broadcast.coalesced();",
        "layout.numel() == broadcast.numel();",
    ),
    Fault(
        "fusion",
        "a matmul's bias may start anywhere",
        "lowering/transforms/epilogues.cc",
        "bias.layout.coalesced() != in_each_row.coalesced()",
        "bias.layout.coalesced().strides != in_each_row.coalesced().strides",
    ),
    Fault(
        "layout",
        "a reordered gather keeps its axis",
        "lowering/transforms/layouts.cc",
        "copy.setAxis(order->place_of(op.getAxis()));",
        "",
    ),
    Fault(
        "layout",
        "a reordered view loses its offset",
        "lowering/transforms/layouts.cc",
        ".offset = layout.offset};",
        ".offset = 0};",
    ),
    Fault(
        "layout",
        "two views of a tensor share one reordered copy",
        "lowering/transforms/layouts.cc",
        "b.getAttr<ir::LayoutAttr>(read.layout)}]",
        "b.getAttr<ir::LayoutAttr>(Layout::dense(read.layout.sizes))}]",
    ),
    Fault(
        "recomputation",
        "a collective may run twice",
        "lowering/transforms/remat/steps.cc",
        "!mlir::isa<ir::CollectiveOp, ir::AwaitOp>(op)",
        "true",
    ),
    Fault(
        "recomputation",
        "an overwritten value may be read again",
        "lowering/transforms/remat/planner.cc",
        "is_possible &= graph_.values[operand].overwritten_at >= time;",
        "",
    ),
    Fault(
        "recomputation",
        "readers keep the first run's result",
        "lowering/transforms/remat/steps.cc",
        "if (graph.values[value].is_temporary) latest.map",
        "if (graph.values[value].is_temporary && !latest.contains(original)) latest.map",
    ),
    Fault(
        "replay",
        "every draw has the first one's counter",
        "lazy/recording/fragment.cc",
        "state.counter + draw->step",
        "state.counter",
    ),
    Fault(
        "replay",
        "a computed index is not checked",
        "lazy/recording/fragment.cc",
        "r.add_check(std::move(check));",
        "",
    ),
    Fault(
        "replay",
        "a trace serves calls with and without autocast",
        "lazy/nn/replayed.cc",
        "{word(lazy::autocast_dtype()),",
        "{0,",
    ),
    Fault(
        "cache key",
        "a kernel's key has no `add` of a store",
        "lowering/transforms/signature.cc",
        "add(kStore, store.getAdd());",
        "add(kStore);",
    ),
    Fault(
        "cache key",
        "an entry's key has no switch for donation",
        "lowering/backend.cc",
        "recipe.set_donate(options.donate);",
        "recipe.set_donate(true);",
    ),
    Fault(
        "cache key",
        "a graph's hash has no donor marks",
        "graph/graph.cc",
        "std::as_bytes(std::span(inputs_)),",
        "std::span<const std::byte>(),",
    ),
]

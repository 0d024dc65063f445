"""Adds the device's kernels, library calls and copies to what `torch.profiler` shows."""

import gzip
import json
import time
from pathlib import Path
from typing import Any

from torch.autograd import DeviceType
from torch.autograd.profiler import profile
from torch.autograd.profiler_util import FunctionEvent

from tarry import _bridge, _device, _devices_named
from tarry._patching import wraps

# The device is a process of its own in a trace. No real one has this number.
_PROCESS = 2**22 + 1


def _work_of(taken: _bridge.Profile) -> list[dict[str, Any]]:
    """The complete events of its trace, with times in microseconds of the calendar's clock."""
    trace = json.loads(taken.chrome_trace())
    start = 1e6 * (time.time() - time.monotonic() + trace["otherData"]["monotonic_seconds"])
    events = (each for each in trace["traceEvents"] if each["ph"] == "X")
    return [each | {"ts": start + each["ts"], "pid": _PROCESS, "cat": "kernel"} for each in events]


def _row_of(work: dict[str, Any], trace_start: float) -> FunctionEvent:
    lines = work["args"]["lines"]
    name = f"{work['name']} at {Path(lines[0]).name}" if lines else work["name"]
    start = work["ts"] - trace_start
    return FunctionEvent(
        id=0,
        name=name,
        trace_name=name,
        thread=work["tid"],
        start_us=start,
        end_us=start + work["dur"],
        stack=lines,
        input_shapes=[],
        use_device="tarry",
        device_type=DeviceType.PrivateUse1,
        device_resource_id=work["tid"],
    )


def _add_to_trace(path: str, work: list[dict[str, Any]]) -> None:
    opener: Any = gzip.open if path.endswith(".gz") else open
    with opener(path, "rt", encoding="utf-8", errors="surrogateescape") as file:
        trace = json.load(file, strict=False)
    base = trace.get("baseTimeNanoseconds", 0) / 1e3
    name = {"name": f"tarry on {_device.get_device_name()}"}
    trace["traceEvents"].append({"ph": "M", "name": "process_name", "pid": _PROCESS, "args": name})
    trace["traceEvents"].extend(each | {"ts": each["ts"] - base} for each in work)
    with opener(path, "wt", encoding="utf-8") as file:
        json.dump(trace, file)


def install() -> None:
    @wraps(profile, "__init__")
    def init(original: Any, profiler: Any, *args: Any, **kwargs: Any) -> None:
        profiler.tarry_profile, profiler.tarry_work = None, []
        # PyTorch would look for a tracer of this device's, and under `tarry run` for CUPTI.
        if _devices_named.is_ours(kwargs.get("use_device")):
            kwargs |= {"use_device": None, "use_cpu": True}
        original(profiler, *args, **kwargs)

    @wraps(profile, "_start_trace")
    def start(original: Any, profiler: Any) -> None:
        original(profiler)
        if not _bridge.is_forked():
            profiler.tarry_profile = _bridge.Profile()

    @wraps(profile, "__exit__")
    def stop(original: Any, profiler: Any, *error: object) -> Any:
        taken, profiler.tarry_profile = profiler.tarry_profile, None
        try:
            if taken is not None and _bridge.is_started() and error[0] is None:
                _bridge.cut("the end of a profile")
                profiler.tarry_work = _work_of(taken)
        finally:
            if taken is not None:
                taken.stop()
            result = original(profiler, *error)
        return result

    @wraps(profile, "_parse_kineto_results")
    def parse(original: Any, profiler: Any, results: Any, *args: Any, **kwargs: Any) -> Any:
        if profiler.tarry_work:
            profiler.use_device = "tarry"
        rows = [_row_of(each, results.trace_start_ns() / 1e3) for each in profiler.tarry_work]
        return original(profiler, results, *args, **kwargs) + rows

    @wraps(profile, "export_chrome_trace")
    def export(original: Any, profiler: Any, path: Any, *args: Any, **kwargs: Any) -> None:
        original(profiler, path, *args, **kwargs)
        if profiler.tarry_work:
            _add_to_trace(str(path), profiler.tarry_work)

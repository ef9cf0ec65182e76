"""Get a model for each kind of block, from the cache or by building it."""

from collections.abc import Callable, Iterable
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any, NamedTuple

from godsont.hdl.netlist import BlockKind
from godsont.sim.build.cache import get_entry_path, is_built
from godsont.sim.build.index import RecordIndex
from godsont.sim.build.layout import Layout
from godsont.sim.build.toolchain import find_tool
from godsont.sim.engine.compiler import Target, compile_scheduler, compute_build_key
from godsont.sim.engine.generated import GeneratedModel
from godsont.sim.util.processes import open_tool_pool
from godsont.sim.util.progress import open_status_line

if TYPE_CHECKING:
    from godsont.sim.engine.verilator_build import VerilatedModel

type Model = GeneratedModel | VerilatedModel
type _Build = Callable[[], Model]
"""The part of a build that runs tools, on any thread."""


class ModelRequest(NamedTuple):
    """A ``lane_count`` of 0 asks for a Verilated model, as a traced one must be."""

    kind: BlockKind
    lane_count: int
    is_traced: bool = False


def build_models(
    requests: Iterable[ModelRequest], config: Any, target: Target
) -> dict[ModelRequest, Model]:
    """Return the model of each request. A call that the cache can serve elaborates nothing."""
    models = {request: _find_model(request, config, target) for request in dict.fromkeys(requests)}
    missing = [request for request, model in models.items() if model is None]
    if missing:
        find_tool("c++")  # Any installation notice comes before the status line.
        with open_status_line(delay_seconds=0) as show, open_tool_pool() as pool:
            pool.submit(compile_scheduler, target)
            jobs: dict[ModelRequest, Future[Model]] = {}
            for request in missing:
                show(f"Elaborating the {request.kind.name}")
                jobs[request] = pool.submit(_prepare_build(request, config, target))
            for count, (request, job) in enumerate(jobs.items(), 1):
                name = request.kind.name
                show(f"Compiling the {name} ({count} of {len(jobs)}); later runs reuse it")
                models[request] = job.result()
    return {request: model for request, model in models.items() if model}


def _open_index(request: ModelRequest, config: Any, target: Target) -> RecordIndex:
    """Return the cache index of the generated models for ``request`` on ``target``."""
    settings = request.lane_count, compute_build_key(target)
    return RecordIndex(request.kind, config, "godsont.sim.engine.generation", settings)


def _find_model(request: ModelRequest, config: Any, target: Target) -> Model | None:
    """Return the cached model for ``request``, or None if it must be built."""
    if request.lane_count:
        record = _open_index(request, config, target).load()
        if record is None:
            return None
        if record["entry"]:
            directory = get_entry_path("generated", record["entry"])
            model = GeneratedModel(directory, Layout.from_json(record["layout"]), record["program"])
            return model if is_built(directory) else None
    from godsont.sim.build.design import find_cached_design
    from godsont.sim.engine.verilator_build import VerilatedModel

    design = find_cached_design(request.kind, config)
    verilated = design and VerilatedModel(design, request.is_traced)
    return verilated if verilated and is_built(verilated.directory) else None


def _prepare_build(request: ModelRequest, config: Any, target: Target) -> _Build:
    """Elaborate a block. One that the generator cannot lower goes to Verilator."""
    from godsont.sim.engine.generation import elaborate_block, generate_model

    index, lane_count = _open_index(request, config, target), request.lane_count
    if lane_count and (build := generate_model(request.kind.name, index, lane_count, target)):
        return build
    from godsont.sim.build.design import elaborate_design, find_cached_design
    from godsont.sim.engine.verilator_build import VerilatedModel

    if design := find_cached_design(request.kind, config):
        return VerilatedModel(design, request.is_traced).compile
    design, write_verilog = elaborate_design(request.kind, config)
    if design.user_classes and not lane_count:
        elaborate_block(index)  # For its checks.

    def compile_design() -> Model:
        """Write the design's Verilog and return its compiled Verilated model."""
        write_verilog()
        return VerilatedModel(design, request.is_traced).compile()

    return compile_design

"""Print a phase's row writes, as loops over the lanes that enable them."""

from godsont.sim.build.layout import MAX_LANES
from godsont.sim.codegen.expressions import UNIFORM_OPS, Dialect, format_uniform
from godsont.sim.codegen.graph import WORD_BYTES, Graph, Node, Op, locate_load
from godsont.sim.codegen.program import Ram, RowWrite
from godsont.sim.codegen.row_writes import LaneWrite, can_share_loop
from godsont.sim.codegen.scheduler import Action
from godsont.sim.codegen.statements import indent

_COPIES_PER_LOOP = 64 // MAX_LANES
_MIN_PREFETCHED_BYTES = 4096
_RUN_LENGTHS = (8, 4, 2)


class LaneLoops:
    """``lines`` run after ``actions``, which save their operands in the ``declarations``."""

    def __init__(self, writes: list[LaneWrite], dialect: Dialect, graph: Graph) -> None:
        self._is_vector, self._graph = dialect.is_vector, graph
        self._scalar = Dialect(dialect.constants, is_vector=False)
        self._operand_names: dict[tuple[Node, Node], str] = {}
        self._enable_names: dict[Node, str] = {}
        self.declarations: list[str] = []
        self.actions: list[Action] = []
        self.lines: list[str] = []
        self._ram_names: dict[Ram, str] = {}
        if self._is_vector:
            self._prefetch_ram_reads(writes)
        loops: list[list[LaneWrite]] = []
        for write in writes:
            if loops and len(loops[-1]) < _COPIES_PER_LOOP and can_share_loop(loops[-1][-1], write):
                loops[-1].append(write)
            else:
                loops.append([write])
        for loop in loops:
            if self._is_vector and len(loop) > 1 and loop[0].copy_source:
                self._add_copy_loop(loop)
            elif loop[0].copy_source:
                for write in loop:
                    self._add_loop([write])
            else:
                self._add_loop(loop)

    def save_lane_bits(self, mask: Node) -> str:
        """Return the name of an integer that has a bit for each lane of ``mask``."""
        if mask not in self._enable_names:
            self._enable_names[mask] = name = f"bits{mask.index}"
            self.declarations.append(f"u32 {name};")
            self.actions.append(Action(f"{name} = get_lane_bits({{}});", mask, self._graph.true))
        return self._enable_names[mask]

    def _prefetch_ram_reads(self, writes: list[LaneWrite]) -> None:
        """Start the reads first, so that the rest of the vector code hides their cache misses."""
        for write, lane_nodes, _ in writes:
            rows = {(n.value[0], n.operands[0]): None for n in lane_nodes if n.op is Op.RAM_LOAD}
            for ram, row in rows:
                if ram.byte_count >= _MIN_PREFETCHED_BYTES:
                    arguments = f"{self._name_ram(ram)}, {ram.lane_stride}, {ram.row_bytes}"
                    enabled_row = self._graph.make_and(row, write.enable)
                    template = f"prefetch_rows({arguments}, {{}});"
                    self.actions.append(Action(template, enabled_row, write.enable, is_urgent=True))

    def _name_ram(self, ram: Ram) -> str:
        """Return the name of the C++ pointer to ``ram``, declaring it on first use."""
        if ram not in self._ram_names:
            self._ram_names[ram] = name = f"ram{len(self._ram_names)}"
            self.declarations.append(f"u8* const {name} = AT(u8*, group + {ram.pointer_offset});")
        return self._ram_names[ram]

    def _save_operand(self, node: Node, enable: Node) -> str:
        """Return the expression of the current lane's ``node``, valid if it has ``enable``."""
        if node.op in UNIFORM_OPS:
            return format_uniform(node)
        if (node, enable) not in self._operand_names:
            name = f"saved{len(self._operand_names)}"
            self.declarations.append(f"{'Lanes' if self._is_vector else 'u32'} {name};")
            self.actions.append(Action(f"save({name}, {{}});", node, enable))
            self._operand_names[node, enable] = f"{name}.word[lane]" if self._is_vector else name
        return self._operand_names[node, enable]

    def _add_copy_loop(self, copies: list[LaneWrite]) -> None:
        """One loop serves all the copies, because the exit of each loop may be mispredicted."""
        name, terms = f"copies{len(self.declarations)}", []
        self.declarations.append(f"Copies {name};")
        for index, copy in enumerate(copies):
            assert copy.copy_source is not None
            write, (source, displacement) = copy.write, copy.copy_source
            template = f"{name}.set_source({index}, {{}} + {displacement}u);"
            self.actions.append(Action(template, source, write.enable))
            template = f"{name}.set_target({index}, {{}});"
            self.actions.append(Action(template, write.address, write.enable))
            terms.append(f"u64({self.save_lane_bits(write.enable)}) << {MAX_LANES * index}")
        size = copies[0].write.row_bytes // WORD_BYTES
        self.lines.append(f"{name}.run<{size}>(records, lanes, {' | '.join(terms)});")

    def _add_loop(self, writes: list[LaneWrite]) -> None:
        """Emit one loop that performs ``writes`` in the lanes where their enable is true."""
        enable = self.save_lane_bits(writes[0].write.enable)
        header = f"FOR_EACH_LANE({enable} & lanes) {{" if self._is_vector else f"if ({enable}) {{"
        body = ["u8* const record = records + lane * RECORD_BYTES;"] if self._is_vector else []
        for write in writes:
            body += ["{", *indent(self._format_write(write)), "}"]
        self.lines += [header, *indent(body), "}"]

    def _format_write(self, planned: LaneWrite) -> list[str]:
        """Return statements that read all the words first, since they may lie in the target."""
        write, lane_nodes = planned.write, set(planned.lane_nodes)

        def get_name(node: Node) -> str:
            """Return the C++ expression for the value of ``node`` in the current lane."""
            if node in lane_nodes:
                return f"lane{node.index}"
            return self._save_operand(node, write.enable)

        reads = []
        for node in planned.lane_nodes:
            if node.op in (Op.LOAD, Op.RAM_LOAD):
                value = f"AT(u32, {self._format_source(node, write.enable)})"
            else:
                names = [get_name(operand) for operand in node.operands]
                value = self._scalar.format_operation(node, node.operands, names)
            reads.append(f"u32 {get_name(node)} = {value};")
        ram = write.target if isinstance(write.target, Ram) else None
        writes = [f"u8* row = {self._format_row(ram, write.address, write.enable)};"]
        index = 0
        while index < len(write.words):
            word, target = write.words[index], f"row + {index * WORD_BYTES}"
            length = _measure_run(write, index) if word in lane_nodes else 1
            if length > 1:
                source = self._format_source(word, write.enable)
                reads.append(f"Words{length} run{index} = AT(Words{length}, {source});")
                writes.append(f"AT(Words{length}, {target}) = run{index};")
            elif write.masks:
                mask = self._save_operand(write.masks[index], write.enable)
                arguments = f"{target}, {get_name(word)}, {mask}"
                if write.masks[index].is_mask:  # A record starts with a slot that is never read.
                    writes.append(f"store_if({arguments}, record);")
                else:
                    writes.append(f"store_bits({arguments});")
            else:
                writes.append(f"AT(u32, {target}) = {get_name(word)};")
            index += length
        return reads + writes

    def _format_row(self, ram: Ram | None, address: Node, enable: Node) -> str:
        """Return the C++ pointer to row ``address`` of ``ram``, or of the record if None."""
        location = self._save_operand(address, enable)
        if ram is None:
            return f"record + {location}"
        base = self._name_ram(ram)
        return f"{base} + u64(lane) * {ram.lane_stride} + u64({location}) * {ram.row_bytes}"

    def _format_source(self, load: Node, enable: Node) -> str:
        """Return the C++ pointer to the word that ``load`` reads in the current lane."""
        ram, address, word = _locate_source(load)
        return f"{self._format_row(ram, address, enable)} + {word * WORD_BYTES}"


def _locate_source(load: Node) -> tuple[Ram | None, Node, int]:
    """Return the RAM (None for the record), address node and word index that ``load`` reads."""
    if load.op is Op.RAM_LOAD:
        return load.value[0], load.operands[0], load.value[1]
    return None, *locate_load(load)


def _measure_run(write: RowWrite, start: int) -> int:
    """Return how many words from ``start`` can be moved as one vector."""
    count = 0
    for word in write.words[start:]:
        if write.masks or word.op not in (Op.LOAD, Op.RAM_LOAD):
            break
        ram, address, first = _locate_source(write.words[start])
        if _locate_source(word) != (ram, address, first + count):
            break
        count += 1
    return next((length for length in _RUN_LENGTHS if length <= count), 1)

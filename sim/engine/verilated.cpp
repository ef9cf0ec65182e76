// The adapter between Verilator and the scheduler. With -DMODEL it wraps one Verilated block as a
// group of one lane; with -DTRACER, the FST writer; and otherwise Verilator's context.

#include <verilated.h>

#include "abi.h"

#if defined(MODEL)  // ports.h lists the block's ports and their offsets in the group.

static Vblock*& get_model(u8* group) { return AT(Vblock*, group + MODEL_OFFSET); }

static void load_inputs(Vblock* model, const u8* group, u32 now) {
    const u32 parity = now & 1;
#define STROBE(valid, offset) model->valid = group[offset + SLOT_BYTES * parity] & 1;
#define PAYLOAD(valid, payload, offset, slot_bytes) \
    if (model->valid) memcpy(&model->payload, group + offset + slot_bytes * parity, sizeof model->payload);
    INPUTS
#undef STROBE
#undef PAYLOAD
#ifdef HAS_NOW
    model->now = now;
#endif
}

EXPORT void model_create(u8* group, VerilatedContext* context, const char* name, void** ports) {
    Verilated::threadContextp(context);
    Vblock* const model = get_model(group) = new Vblock(context, name);
#define PORT(port) *ports++ = &model->port;
    PORTS
    model->eval();
}

EXPORT void model_destroy(u8* group, VerilatedContext* context) {
    Verilated::threadContextp(context);
    delete get_model(group);
}

// The engine's copy of the Verilog reacts to both edges, so a cycle is one evaluation.
EXPORT u32 model_step(u8* group, u32, u32 now, u64* strobes) {
    Vblock* const model = get_model(group);
    load_inputs(model, group, now);
    clear_strobes(group, STROBE_BYTES, now & 1);
#ifdef HAS_REGION_CALLS  // One clock and no delays: the general event loop has nothing to find.
    Vblock___024root* const root = model->rootp;
    root->clk ^= 1;
    Vblock___024root___eval_ico(root, true);
    Vblock___024root___eval_act(root);
    Vblock___024root___eval_nba(root);
#else
    model->clk ^= 1;
    model->eval();
#endif
    u64 word = 0;
#define STROBE(valid, index) \
    strobes[index / 8] = word = (index % 8 ? word : 0) | u64(model->valid) << index % 8 * MAX_LANES;
#define PAYLOAD(valid, payload, offset, slot_bytes) \
    if (model->valid) memcpy(group + offset, &model->payload, sizeof model->payload);
    OUTPUTS
    u32 status = 0;
#ifdef HAS_IDLE
    status = model->idle;
#endif
#ifdef HAS_ALARM
    AT(u32, group + ALARM_OFFSET) = model->alarm;
    status |= (status && model->alarm) << MAX_LANES;
#endif
    return status;
}

#if VM_TRACE
EXPORT void model_trace(u8* group, VerilatedFstC* file) { get_model(group)->trace(file, 99); }

// Brings the logic up to date with the inputs of cycle `now`. Without a clock, no state changes.
EXPORT void model_evaluate(u8* group, u32 now) {
    load_inputs(get_model(group), group, now);
    get_model(group)->eval();
}
#endif

#elif defined(TRACER)

// After a failed write, the FST writer's debug check of its file position aborts the process.
// Disable it: the recorder checks the closed file. Older versions of Verilator have no such check.
#if __has_include(<fstcpp/fstcpp_assertion.h>)
#include <fstcpp/fstcpp_assertion.h>
#undef FST_DCHECK_EQ
#define FST_DCHECK_EQ(a, b)
#endif
#include <verilated_fst_c.cpp>

EXPORT VerilatedFstC* trace_create(VerilatedContext* context) {
    Verilated::threadContextp(context);  // The writer takes its time unit from there.
    return new VerilatedFstC;
}
EXPORT void trace_open(VerilatedFstC* file, const char* path) { file->open(path); }
EXPORT void trace_dump(VerilatedFstC* file, uint64_t time) { file->dump(time); }
EXPORT void trace_close(VerilatedFstC* file) { delete file; }

#else

#include <verilated_syms.h>

EXPORT VerilatedContext* context_create() {
    auto* const context = new VerilatedContext;
    context->threads(1);
    context->traceEverOn(true);
    return context;
}

EXPORT void context_set_thread_count(VerilatedContext* context, u32 count) { context->threads(count); }
EXPORT void context_destroy(VerilatedContext* context) { delete context; }

EXPORT void* context_find_variable(VerilatedContext* context, const char* scope_name, const char* name, u64* size) {
    const VerilatedScope* const scope = context->scopeFind(scope_name);
    const VerilatedVar* const variable = scope ? scope->varFind(name) : nullptr;
    if (!variable) return nullptr;
    *size = variable->totalSize();
    return variable->datap();
}

// Lists, one a line, the scopes in which the one-bit public variable `name` is high.
EXPORT const char* context_find_scopes(VerilatedContext* context, const char* name) {
    static thread_local std::string lines;
    lines.clear();
    for (const auto& [scope_name, scope] : *context->scopeNameMap())
        if (const VerilatedVar* const flag = scope->varFind(name))
            if (AT(const u8, flag->datap())) lines.append(scope_name).append("\n");
    return lines.c_str();
}

#endif

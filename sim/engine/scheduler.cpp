// The scheduler. It knows groups of instances, links and queued bus accesses, and nothing of any
// chip. Python calls it through ctypes.

#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include <algorithm>
#include <vector>

#include "abi.h"

namespace {

constexpr u32 MAX_STROBE_WORDS = 64;

// The cycle and payload of each strobe on an output.
struct Log {
    u8* data;
    u64 size, capacity;
    u32 payload_bytes;
    Log* next;

    void append(u32 cycle, const u8* payload) {
        if (size + sizeof cycle + payload_bytes + SLOT_BYTES > capacity) {
            capacity = 2 * capacity + payload_bytes + 4096;
            if (!(data = static_cast<u8*>(realloc(data, capacity)))) abort();
        }
        memcpy(data + size, &cycle, sizeof cycle);
        u8* const target = data + size + sizeof cycle;
        for (u32 offset = 0; offset < payload_bytes; offset += SLOT_BYTES)
            AT(Words8, target + offset) = AT(Words8, payload + offset);
        size += sizeof cycle + payload_bytes;
    }
};

// An input. `payload` and `strobe` are its buffers for even cycles.
struct Receiver {
    u8 *payload, *strobe;
    u32 wake_word, wake_bit;
};

// Where one output of one instance goes.
struct Route {
    const u8* source;
    u32 slot_bytes;
    std::vector<Receiver> receivers;
    Log* logs;
};

// The usual route, with one receiver, no log and one slot, as offsets from the sender's group.
struct PackedRoute {
    i32 source, payload, strobe;
    unsigned short wake_word;
    u8 wake_bit;
    bool is_valid;
};

struct alignas(64) Group {
    StepFunction* step;
    u8* state;
    std::vector<PackedRoute> packed_routes;
    u32 lanes, strobe_word_count;
    u64 connected[MAX_STROBE_WORDS];
    std::vector<Route> routes;
    const u32* alarms;
    u64 pending_alarms[MAX_LANES];

    // Returns the route of an output of the instance `sender`, and has it delivered from now on.
    Route& enable_route(u32 sender, u32 output, const u8* source) {
        const u32 index = MAX_LANES * output + sender % MAX_LANES;
        connected[index / 64] |= 1ull << index % 64;
        routes[index].source = source;
        return routes[index];
    }

    void pack(const Route& route) {
        PackedRoute& packed = packed_routes[&route - routes.data()] = {};
        if (route.receivers.size() != 1 || route.logs || route.slot_bytes != SLOT_BYTES) return;
        const Receiver& to = route.receivers[0];
        packed = {i32(route.source - state), i32(to.payload - state), i32(to.strobe - state),
                  static_cast<unsigned short>(to.wake_word), u8(to.wake_bit)};
        packed.is_valid = packed.source == route.source - state && packed.payload == to.payload - state &&
                          packed.strobe == to.strobe - state && packed.wake_word == to.wake_word;
    }
};

struct Engine;
struct Worker;

// Presents a queue of accesses, one at a time. Each repeats until `reply & mask == value`.
struct alignas(64) Driver {
    struct Access { u32 request[3], mask, value; };
    u8 reply_slots[2][SLOT_BYTES];
    u32 request[SLOT_BYTES / 4];
    u64 reply, fault_mask;
    const Access* queue;
    u32* completion_cycles;  // The cycle after each completed access.
    u32 queue_length, completed_count, instance, index;
    u8* reply_strobe;
    Worker* worker;

    void present() { memcpy(request, queue[completed_count].request, sizeof queue->request); }
};

struct DriverGroup {
    u8 strobes[2 * SLOT_BYTES];
    Driver drivers[MAX_LANES];
};

// One thread's groups. An instance is a bit: a byte for each group, eight groups to a word.
struct alignas(128) Worker {
    using Alarm = std::pair<u64, u32>;  // The complement of the cycle, and the instance.

    Engine* engine;
    u32 index;
    std::vector<Group> groups;
    std::vector<u64> audited;  // These are clocked even while they sleep.
    std::vector<Alarm> alarms;
    std::vector<u32> stopped_drivers;
    DriverGroup* last_driver_group;
    u64 clock_count;
    u32 violation;  // One more than an instance that broke the idle protocol.
    bool needs_host;
    alignas(128) u64 finished_cycles;
    bool stops_after[2];
};

u32 step_drivers(u8* state, u32 lanes, u32 now, u64* strobes) {
    DriverGroup& group = *reinterpret_cast<DriverGroup*>(state);
    u32 requests = 0;
    for (; lanes; lanes &= lanes - 1) {
        const u32 lane = __builtin_ctz(lanes);
        Driver& driver = group.drivers[lane];
        if (!group.strobes[SLOT_BYTES * (now & 1) + lane]) continue;
        if (driver.completed_count == driver.queue_length) continue;  // Nothing was requested.
        driver.reply = AT(u64, driver.reply_slots[now & 1]);
        const Driver::Access& access = driver.queue[driver.completed_count];
        const bool has_fault = driver.reply & driver.fault_mask;
        if (!has_fault && (driver.reply & access.mask) == access.value)
            driver.completion_cycles[driver.completed_count++] = now + 1;
        if (has_fault || driver.completed_count == driver.queue_length) {
            driver.worker->needs_host = true;
            driver.worker->stopped_drivers.push_back(driver.index);
        } else {
            driver.present();
            requests |= 1 << lane;
        }
    }
    clear_strobes(state, sizeof group.strobes, now & 1);
    *strobes = requests;
    return 0xff;
}

double read_clock() {
    timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + 1e-9 * time.tv_nsec;
}

enum Status : u32 { RUNNING, QUIESCENT, FIRST_VIOLATION };

struct Engine {
    static constexpr double BURST_SECONDS = 0.01, MIN_JUDGED_SECONDS = 0.001, MAX_PAUSE_SECONDS = 2;
    static constexpr u64 PROBE_CYCLES = 64, MIN_CLOCKS_FOR_THREADS = 32, MAX_SPINS = 20000;

    u64 now;  // Python reads this first field in place.
    u32 word_count;  // Of each worker's instances.
    std::vector<Worker> workers;
    // A set of instances to wake for each receiving worker, sending worker and parity.
    u64* wake_words;
    std::vector<Driver*> drivers;
    std::vector<DriverGroup*> driver_groups;
    std::vector<Log*> logs;
    bool is_audited;
    u64 burst_until;
    double burst_deadline, threads_paused_until, pause_seconds;

    u32 locate_wake_set(u32 receiver, u32 sender, u32 parity) const {
        return ((receiver * workers.size() + sender) * 2 + parity) * word_count;
    }
    Worker& get_worker(u32 instance) { return workers[instance / 64 / word_count]; }
    Group& get_group(u32 instance) { return get_worker(instance).groups[instance / 8 % (8 * word_count)]; }

    void wake(u32 instance) {
        const u32 worker = get_worker(instance).index, word = instance / 64 % word_count;
        wake_words[locate_wake_set(worker, worker, now & 1) + word] |= 1ull << instance % 64;
    }

    __attribute__((noinline)) void send_on_route(const Route& route, u64 cycle) {
        for (Log* log = route.logs; log; log = log->next) log->append(cycle, route.source);
        const u32 parity = cycle & 1, slot_bytes = route.slot_bytes;
        for (const Receiver& to : route.receivers) {
            for (u32 offset = 0; offset < slot_bytes; offset += SLOT_BYTES)
                AT(Words8, to.payload + parity * slot_bytes + offset) = AT(Words8, route.source + offset);
            to.strobe[SLOT_BYTES * parity] = 0xff;
            wake_words[to.wake_word + parity * word_count] |= 1ull << to.wake_bit;
        }
    }

    // Delivers the outputs that `lanes` drive in `cycle`.
    __attribute__((always_inline)) void send(const Group& group, const u64* strobes, u32 lanes, u64 cycle) {
        u8 *const state = group.state, *const buffers = state + SLOT_BYTES * (cycle & 1);
        u64* const next_wake = wake_words + (cycle & 1) * word_count;
        for (u32 word = 0, count = group.strobe_word_count; word < count; ++word) {
            const PackedRoute* const routes = group.packed_routes.data() + 64 * word;
            for (u64 bits = strobes[word] & group.connected[word] & lanes * EVERY_BYTE; bits; bits &= bits - 1) {
                const PackedRoute route = routes[__builtin_ctzll(bits)];
                if (__builtin_expect(!route.is_valid, false)) {
                    send_on_route(group.routes[64 * word + __builtin_ctzll(bits)], cycle);
                    continue;
                }
                AT(Words8, buffers + route.payload) = AT(Words8, state + route.source);
                buffers[route.strobe] = 0xff;
                next_wake[route.wake_word] |= 1ull << route.wake_bit;
            }
        }
    }

    void set_alarms(Worker& worker, u32 group_index, u32 lanes, u64 cycle) {
        Group& group = worker.groups[group_index];
        for (; lanes; lanes &= lanes - 1) {
            const u32 lane = __builtin_ctz(lanes);
            const u64 due = cycle + u32(group.alarms[lane] - cycle);
            if (due == group.pending_alarms[lane]) continue;
            group.pending_alarms[lane] = due;
            worker.alarms.emplace_back(~due, MAX_LANES * group_index + lane);
            std::push_heap(worker.alarms.begin(), worker.alarms.end());
        }
    }

    // An idle lane must drive no strobe, and a sleeping one must stay idle.
    void audit(Worker& worker, u32 group_index, const u64* strobes, u32 awake, u32 idle) {
        const Group& group = worker.groups[group_index];
        u64 sending = 0;
        for (u32 word = 0; word < group.strobe_word_count; ++word) sending |= strobes[word] & group.connected[word];
        for (u32 shift = 32; shift >= 8; shift /= 2) sending |= sending >> shift;
        if (const u32 lanes = ((idle & sending) | (~idle & ~awake)) & group.lanes) {
            worker.violation = 1 + 64 * word_count * worker.index + MAX_LANES * group_index + __builtin_ctz(lanes);
            worker.needs_host = true;
        }
    }

    void run_cycle(Worker& worker, u64 cycle) {
        u64* const current = wake_words + locate_wake_set(worker.index, 0, cycle & 1);
        u64* const next = wake_words + locate_wake_set(worker.index, worker.index, ~cycle & 1);
        const u32 worker_count = workers.size(), used_words = worker.audited.size();
        const u32 sender_stride = 2 * word_count;
        u64 strobes[MAX_STROBE_WORDS];
        while (!worker.alarms.empty() && ~worker.alarms.front().first <= cycle) {
            const u32 instance = worker.alarms.front().second;
            current[instance / 64] |= 1ull << instance % 64;
            std::pop_heap(worker.alarms.begin(), worker.alarms.end());
            worker.alarms.pop_back();
        }
        for (u32 word = 0; word < used_words; ++word) {
            u64 awake = 0;
            for (u32 sender = 0; sender < worker_count; ++sender)
                if (u64& woken = current[sender * sender_stride + word]) awake |= woken, woken = 0;
            const u64 audited = worker.audited[word];
            u64 pending = awake | audited, busy = 0;
            if (!pending) continue;
            worker.clock_count += __builtin_popcountll(pending);
            do {
                const u32 shift = __builtin_ctzll(pending) & 56, lanes = pending >> shift & 0xff;
                const u32 group_index = 8 * word + shift / 8;
                pending ^= u64(lanes) << shift;
                Group& group = worker.groups[group_index];
                const u32 status = group.step(group.state, lanes, cycle, strobes);
                busy |= u64(lanes & ~status) << shift;
                send(group, strobes, lanes, cycle + 1);
                if (status >> 8 & lanes) set_alarms(worker, group_index, status >> 8 & lanes, cycle + 1);
                if (audited >> shift & 1) audit(worker, group_index, strobes, awake >> shift, status);
            } while (pending);
            next[word] |= busy;
        }
    }

    bool needs_host() const {
        for (const Worker& worker : workers)
            if (worker.needs_host) return true;
        return false;
    }

    u64 count_clocks() const {
        u64 total = 0;
        for (const Worker& worker : workers) total += worker.clock_count;
        return total;
    }

    u64 find_next_event() const {
        u64 cycle = ~0ull;
        for (const Worker& worker : workers) {
            for (const Worker& sender : workers)
                for (u32 word = 0; word < worker.audited.size(); ++word)
                    if (wake_words[locate_wake_set(worker.index, sender.index, now & 1) + word]) return now;
            if (!worker.alarms.empty()) cycle = std::min(cycle, ~worker.alarms.front().first);
        }
        return cycle;
    }

    void run_serially(u64 until) {
        for (bool must_stop = false; now < until && !must_stop; ++now)
            for (Worker& worker : workers) {
                run_cycle(worker, now);
                must_stop |= worker.needs_host;
            }
    }

    // What workers hand each other is double-buffered, so a cycle needs one barrier.
    u64 run_worker(Worker& worker) {
        u64 cycle = now;
        for (bool must_stop = false; !must_stop; ++cycle) {
            run_cycle(worker, cycle);
            const bool is_late = worker.index == 0 && cycle % 16 == 0 && read_clock() > burst_deadline;
            worker.stops_after[cycle & 1] = worker.needs_host || cycle + 1 == burst_until || is_late;
            __atomic_store_n(&worker.finished_cycles, cycle + 1, __ATOMIC_RELEASE);
            for (const Worker& other : workers) {
                for (u64 spins = 0; __atomic_load_n(&other.finished_cycles, __ATOMIC_ACQUIRE) <= cycle;) {
                    if (++spins > MAX_SPINS) sched_yield();
#ifdef __SSE2__
                    __builtin_ia32_pause();
#endif
                }
                must_stop |= other.stops_after[cycle & 1];
            }
        }
        return cycle;
    }

    // A thread waits for `start_gate`, and does nothing if another could not be created.
    pthread_mutex_t start_gate;
    bool has_all_threads;

    static void* run_thread(void* argument) {
        Worker& worker = *static_cast<Worker*>(argument);
        pthread_mutex_lock(&worker.engine->start_gate);
        pthread_mutex_unlock(&worker.engine->start_gate);
        if (worker.engine->has_all_threads) worker.engine->run_worker(worker);
        return nullptr;
    }

    void run_in_parallel(u64 until, double deadline) {
        burst_until = until, burst_deadline = deadline;
        std::vector<pthread_t> threads;
        for (Worker& worker : workers) worker.finished_cycles = 0;
        pthread_mutex_lock(&start_gate);
        for (pthread_t thread; threads.size() + 1 < workers.size(); threads.push_back(thread))
            if (pthread_create(&thread, nullptr, run_thread, &workers[threads.size() + 1])) break;
        has_all_threads = threads.size() + 1 == workers.size();
        pthread_mutex_unlock(&start_gate);
        const u64 end = has_all_threads ? run_worker(workers[0]) : now;
        for (pthread_t thread : threads) pthread_join(thread, nullptr);
        now = end;
    }

    // Threads pay only on a busy chip and a quiet host, so each burst is timed against one thread.
    Status run(u64 until, double budget_seconds) {
        for (double start = read_clock(), end = start + budget_seconds; now < until && start < end;) {
            const u64 next_event = find_next_event(), clocks_before = count_clocks();
            if (next_event == ~0ull) return QUIESCENT;
            if (!is_audited) now = std::min(std::max(next_event, now), until);
            run_serially(std::min(until, now + PROBE_CYCLES));
            if (needs_host()) break;
            const double middle = read_clock(), serial_seconds = middle - start;
            const u64 serial_clocks = count_clocks() - clocks_before;
            start = middle;
            if (workers.size() == 1 || until - now < PROBE_CYCLES || middle < threads_paused_until ||
                serial_clocks < PROBE_CYCLES * MIN_CLOCKS_FOR_THREADS)
                continue;
            run_in_parallel(until, middle + BURST_SECONDS);
            start = read_clock();
            const u64 parallel_clocks = count_clocks() - clocks_before - serial_clocks;
            if ((start - middle) * serial_clocks < serial_seconds * parallel_clocks) {
                pause_seconds = std::max(pause_seconds / 2, BURST_SECONDS);
            } else if (start - middle < MIN_JUDGED_SECONDS) {
                threads_paused_until = start + 8 * (start - middle);
            } else {
                pause_seconds = std::min(4 * pause_seconds, MAX_PAUSE_SECONDS);
                threads_paused_until = start + pause_seconds;
            }
            if (needs_host()) break;
        }
        return RUNNING;
    }
};

template <class T> T* allocate_zeroed(u64 count) {
    const u64 size = (count * sizeof(T) + 127) / 128 * 128;
    return static_cast<T*>(memset(aligned_alloc(128, size), 0, size));
}

}  // namespace

EXPORT Engine* engine_create(u32 worker_count, u32 max_groups_per_worker) {
    Engine* const engine = new Engine{};
    engine->word_count = (max_groups_per_worker + 63) / 64 * 8;  // Whole cache lines.
    engine->workers.resize(worker_count);
    for (u32 index = 0; index < worker_count; ++index)
        engine->workers[index].engine = engine, engine->workers[index].index = index;
    engine->wake_words = allocate_zeroed<u64>(engine->locate_wake_set(worker_count, 0, 0));
    engine->pause_seconds = Engine::BURST_SECONDS;
    pthread_mutex_init(&engine->start_gate, nullptr);
    return engine;
}

EXPORT void engine_destroy(Engine* engine) {
    for (Log* log : engine->logs) free(log->data), free(log);
    free(engine->wake_words);
    pthread_mutex_destroy(&engine->start_gate);
    delete engine;
}

// Returns the instance in lane 0. The others follow it.
EXPORT u32 engine_add_group(Engine* engine, u32 worker_index, StepFunction* step, u8* state,
                            const u32* alarms, u32 lane_count, u32 output_count, bool is_audited) {
    Worker& worker = engine->workers[worker_index];
    const u32 index = worker.groups.size();
    Group& group = worker.groups.emplace_back();
    group.step = step, group.state = state, group.alarms = alarms, group.lanes = (1 << lane_count) - 1;
    group.strobe_word_count = (output_count + 7) / 8;
    group.routes.resize(MAX_LANES * output_count);
    group.packed_routes.resize(MAX_LANES * output_count);
    worker.audited.resize(index / 8 + 1);
    if (is_audited) worker.audited[index / 8] |= u64(group.lanes) << index % 8 * 8;
    engine->is_audited |= is_audited;
    return 64 * engine->word_count * worker_index + MAX_LANES * index;
}

struct Connection { u64 sender, output; const u8* source; u64 receiver; u8 *strobe, *payload; u64 slot_bytes; };

EXPORT void engine_connect(Engine* engine, const Connection* connections, u32 count) {
    for (const Connection* link = connections; link < connections + count; ++link) {
        Group& group = engine->get_group(link->sender);
        Route& route = group.enable_route(link->sender, link->output, link->source);
        const u32 wake_set = engine->locate_wake_set(engine->get_worker(link->receiver).index,
                                                     engine->get_worker(link->sender).index, 0);
        const u32 wake_word = wake_set + link->receiver / 64 % engine->word_count;
        route.receivers.push_back({link->payload, link->strobe, wake_word, u32(link->receiver % 64)});
        route.slot_bytes = link->slot_bytes;
        group.pack(route);
    }
}

EXPORT Log* engine_add_log(Engine* engine, u32 sender, u32 output, const u8* source, u32 payload_bytes) {
    Group& group = engine->get_group(sender);
    Route& route = group.enable_route(sender, output, source);
    Log* const log = engine->logs.emplace_back(allocate_zeroed<Log>(1));
    log->payload_bytes = payload_bytes, log->next = route.logs;
    route.logs = log;
    group.pack(route);
    return log;
}

// Adds a driver to the worker of the instance `neighbour`. It may take `memory`: 2 KiB of zeros,
// near enough to the other groups for packed routes.
EXPORT Driver* engine_add_driver(Engine* engine, u32 neighbour, u64 fault_mask, DriverGroup* memory) {
    static_assert(sizeof *memory <= 2048);
    Worker& worker = engine->get_worker(neighbour);
    DriverGroup*& group = worker.last_driver_group;
    if (!group || group->drivers[MAX_LANES - 1].worker) {
        group = engine->driver_groups.emplace_back(memory);
        group->drivers[0].instance =
            engine_add_group(engine, worker.index, step_drivers, group->strobes, nullptr, 0, 1, false);
    }
    u32 lane = 0;
    while (group->drivers[lane].worker) ++lane;
    Driver& driver = group->drivers[lane];
    driver.instance = group->drivers[0].instance + lane, driver.index = engine->drivers.size();
    driver.fault_mask = fault_mask, driver.reply_strobe = group->strobes + lane, driver.worker = &worker;
    return engine->drivers.emplace_back(&driver);
}

// Replaces the queue. Its first access is presented in the cycle about to run.
EXPORT void driver_submit(Driver* driver, const Driver::Access* queue, u32* completion_cycles, u32 length) {
    driver->queue = queue, driver->completion_cycles = completion_cycles;
    driver->queue_length = length, driver->completed_count = 0;
    std::vector<u32>& stopped = driver->worker->stopped_drivers;
    stopped.erase(std::remove(stopped.begin(), stopped.end(), driver->index), stopped.end());
    if (!length) return stopped.push_back(driver->index);
    driver->present();
    Engine& engine = *driver->worker->engine;
    engine.send_on_route(engine.get_group(driver->instance).routes[driver->instance % MAX_LANES], engine.now);
}

// Lists the drivers that have run out of accesses, or met a fault, since the last call.
EXPORT u32 engine_collect_stopped_drivers(Engine* engine, u32* indices) {
    u32 count = 0;
    for (Worker& worker : engine->workers) {
        for (u32 index : worker.stopped_drivers) indices[count++] = index;
        worker.stopped_drivers.clear();
    }
    return count;
}

// Starts again at cycle 0, with every instance awake. The caller resets the groups' own state.
EXPORT void engine_reset(Engine* engine) {
    engine->now = 0;
    memset(engine->wake_words, 0, sizeof(u64) * engine->locate_wake_set(engine->workers.size(), 0, 0));
    for (Log* log : engine->logs) log->size = 0;
    for (DriverGroup* group : engine->driver_groups) memset(group->strobes, 0, sizeof group->strobes);
    for (Worker& worker : engine->workers) {
        worker.alarms.clear();
        worker.stopped_drivers.clear();
        worker.clock_count = worker.violation = 0;
        u64* const awake = engine->wake_words + engine->locate_wake_set(worker.index, worker.index, 0);
        for (u32 index = 0; index < worker.groups.size(); ++index) {
            Group& group = worker.groups[index];
            memset(group.pending_alarms, 0, sizeof group.pending_alarms);
            awake[index / 8] |= u64(group.lanes) << index % 8 * 8;
        }
    }
}

EXPORT void engine_wake(Engine* engine, u32 instance) { engine->wake(instance); }
EXPORT u64 engine_count_clocks(Engine* engine) { return engine->count_clocks(); }

// Runs until cycle `until`, for about `budget_seconds`, or until a driver stops. Returns a Status;
// FIRST_VIOLATION plus an instance means that this instance broke the idle protocol.
EXPORT u32 engine_run(Engine* engine, u64 until, double budget_seconds) {
    for (Worker& worker : engine->workers) worker.needs_host = false;
    const Status status = engine->run(until, budget_seconds);
    for (const Worker& worker : engine->workers)
        if (worker.violation) return FIRST_VIOLATION + worker.violation - 1;
    return status;
}

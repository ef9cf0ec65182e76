// What the scheduler and the models share. sim/build/layout.py describes a group's memory.
#pragma once

typedef unsigned char u8;
typedef signed char i8;
typedef unsigned int u32;
typedef int i32;
typedef unsigned long long u64;

// Unaligned runs of words.
typedef u64 Words2 __attribute__((aligned(4)));
typedef u32 Words4 __attribute__((vector_size(16), aligned(4)));
typedef u32 Words8 __attribute__((vector_size(32), aligned(4)));

#define EXPORT extern "C" __attribute__((visibility("default")))
#define INLINE static inline __attribute__((always_inline))
#define AT(type, address) (*(type*)(address))

constexpr u32 MAX_LANES = 8, SLOT_BYTES = 32;
constexpr u64 EVERY_BYTE = 0x0101010101010101;

// Clocks the `lanes` of a group in cycle `now`, and clears that cycle's input strobes. `strobes`
// receives a byte of lanes for each output. The result's low byte has the idle lanes, and its
// second byte those of them that have an alarm. Bits of other lanes are undefined.
typedef u32 StepFunction(u8* group, u32 lanes, u32 now, u64* strobes);

INLINE void clear_strobes(u8* group, u32 strobe_bytes, u32 parity) {
    for (u32 line = 0; line < strobe_bytes; line += 2 * SLOT_BYTES)
        AT(Words8, group + line + SLOT_BYTES * parity) = Words8{};
}

// The operations that generated models use, on one lane (u32) and on all lanes (Vector), and the
// models' entry points. A mask is zero or all ones. It includes no standard header, to compile fast.

#include "abi.h"

#define SCALAR_UPDATE static __attribute__((noinline)) void update_lane(u8* group, u32 lane, u32 now, u32 parity)
#define SCALAR_OUTPUT static __attribute__((noinline)) u32 output_lane(u8* group, u32 lane, u32 now, u32 parity, u64* strobes)
#define SCALAR_INSPECT EXPORT void model_inspect(u8* group, u32 lane, u32 now, u32 parity, u32* words)
#define SCALAR_PROLOGUE                                           \
    u8* const record = group + RECORD_OFFSET + lane * RECORD_BYTES; \
    u8* const column = group + 4 * lane;
#define WORD(offset) AT(u32, column + offset)
#define MASK(comparison) to_mask(comparison)
#define SIGNED(a) to_signed(a)
#define SELECT(mask, a, b) select(mask, a, b)
#define TEST_CONDITION(a, index) to_condition(a << (31 - index))
#define TEST_BIT(a, index) spread_sign(a << (31 - index))

INLINE u32 to_mask(bool condition) { return -u32(condition); }
INLINE i32 to_signed(u32 a) { return a; }
INLINE u32 spread_sign(u32 a) { return i32(a) >> 31; }
INLINE u32 select(u32 mask, u32 a, u32 b) { return mask ? a : b; }
INLINE u32 to_condition(u32 a) { return a >> 31; }
INLINE bool is_any(u32 mask) { return mask; }
INLINE bool is_all(u32 mask) { return mask; }
INLINE u32 get_lane_bits(u32 mask) { return mask & 1; }
INLINE u32 multiply_high(u32 a, u32 b) { return u64(a) * b >> 32; }
INLINE u32 divide(u32 a, u32 b) { return a / (b + !b); }
INLINE u32 shift_left(u32 a, u32 distance) { return a << distance % 32 & to_mask(distance < 32); }
INLINE u32 shift_right(u32 a, u32 distance) { return a >> distance % 32 & to_mask(distance < 32); }
INLINE u32 funnel_left(u32 low, u32 high, u32 distance) { return (u64(high) << 32 | low) << distance >> 32; }
INLINE u32 funnel_right(u32 low, u32 high, u32 distance) { return (u64(high) << 32 | low) >> distance; }
INLINE u32 look_up(const u32* table, u32 index) { return table[index]; }
INLINE void save(u32& saved, u32 a) { saved = a; }
INLINE void store_bits(u8* word, u32 a, u32 mask) { AT(u32, word) ^= (AT(u32, word) ^ a) & mask; }
INLINE void store_if(u8* word, u32 a, u32 mask, u8* discarded) { AT(u32, mask ? word : discarded) = a; }

SCALAR_UPDATE;
SCALAR_OUTPUT;

#if LANE_COUNT > 1

#define VECTOR_UPDATE static __attribute__((noinline)) void update_lanes(u8* group, u32 lanes, u32 now, u32 parity)
#define VECTOR_OUTPUT static __attribute__((noinline)) u32 output_lanes(u8* group, u32 lanes, u32 now, u32 parity, u64* strobes)
#define VECTOR_PROLOGUE u8* const records = group + RECORD_OFFSET;
#define VECTOR(offset) AT(Vector, group + offset)
#define FOR_EACH_LANE(bits) \
    for (u32 pending = bits, lane; pending && (lane = __builtin_ctz(pending), true); pending &= pending - 1)
#if LANE_COUNT == 8
#define EACH_LANE(f) f(0), f(1), f(2), f(3), f(4), f(5), f(6), f(7)
#define SPLAT(a) (Vector{a, a, a, a, a, a, a, a})
#else
#define EACH_LANE(f) f(0), f(1), f(2), f(3)
#define SPLAT(a) (Vector{a, a, a, a})
#endif

typedef u32 Vector __attribute__((vector_size(4 * LANE_COUNT)));
typedef i32 SignedVector __attribute__((vector_size(4 * LANE_COUNT)));
struct Row { Vector word0, word1, word2, word3; };
struct alignas(Vector) Lanes { u32 word[LANE_COUNT]; };

INLINE Vector to_mask(SignedVector comparison) { return (Vector)comparison; }
INLINE SignedVector to_signed(Vector a) { return (SignedVector)a; }
INLINE Vector spread_sign(Vector a) { return (Vector)(to_signed(a) >> 31); }
INLINE Vector divide(Vector a, Vector b) { return a / (b - to_mask(b == 0)); }

// The empty statement keeps the words in memory: loading them is cheaper than extracting them.
INLINE void save(Lanes& saved, Vector a) {
    AT(Vector, saved.word) = a;
    asm("" : "+m"(saved));
}

#if defined(__AVX2__) && LANE_COUNT == 8

typedef float FloatVector __attribute__((vector_size(32)));
typedef u64 PairVector __attribute__((vector_size(32)));

INLINE Vector select(Vector mask, Vector a, Vector b) {
    return (Vector)__builtin_ia32_blendvps256((FloatVector)b, (FloatVector)a, (FloatVector)mask);
}
#define SELECTS_BY_SIGN
INLINE u32 get_lane_bits(Vector mask) { return __builtin_ia32_movmskps256((FloatVector)mask); }
INLINE Vector shift_left(Vector a, Vector distance) {
    return (Vector)__builtin_ia32_psllv8si(to_signed(a), to_signed(distance));
}
INLINE Vector shift_right(Vector a, Vector distance) {
    return (Vector)__builtin_ia32_psrlv8si(to_signed(a), to_signed(distance));
}
INLINE Vector multiply_high(Vector a, Vector b) {
    const PairVector even = (PairVector)__builtin_ia32_pmuludq256(to_signed(a), to_signed(b));
    const PairVector odd = (PairVector)__builtin_ia32_pmuludq256(
        (SignedVector)((PairVector)a >> 32), (SignedVector)((PairVector)b >> 32));
    return (Vector)(even >> 32 | (odd & 0xffffffff00000000));
}

#else

INLINE Vector select(Vector mask, Vector a, Vector b) { return (mask & a) | (~mask & b); }
INLINE u32 get_lane_bits(Vector mask) {
#ifdef __SSE__
    typedef float FloatVector __attribute__((vector_size(16)));
    return __builtin_ia32_movmskps((FloatVector)mask);
#else
    return (mask[0] & 1) | (mask[1] & 2) | (mask[2] & 4) | (mask[3] & 8);
#endif
}
INLINE Vector shift_left(Vector a, Vector distance) { return a << (distance & 31) & to_mask(distance < 32); }
INLINE Vector shift_right(Vector a, Vector distance) { return a >> (distance & 31) & to_mask(distance < 32); }
INLINE Vector multiply_high(Vector a, Vector b) {
#define PRODUCT(lane) multiply_high(a[lane], b[lane])
    return Vector{EACH_LANE(PRODUCT)};
}

#endif

// A condition for `select`, `is_any`, `is_all` and `get_lane_bits`, from the top bit of `a`.
INLINE Vector to_condition(Vector a) {
#ifdef SELECTS_BY_SIGN
    return a;
#else
    return spread_sign(a);
#endif
}
INLINE bool is_any(Vector mask) { return get_lane_bits(mask); }
INLINE bool is_all(Vector mask) { return get_lane_bits(mask) == (1 << LANE_COUNT) - 1; }
INLINE Vector funnel_left(Vector low, Vector high, Vector distance) {
    return shift_left(high, distance) | shift_right(low, 32 - distance) | shift_left(low, distance - 32);
}
INLINE Vector funnel_right(Vector low, Vector high, Vector distance) {
    return shift_right(low, distance) | shift_left(high, 32 - distance) | shift_right(high, distance - 32);
}

INLINE Vector load_strobes(const u8* strobes) {
#if defined(__AVX2__) && LANE_COUNT == 8 && !defined(__clang__)
    typedef char Bytes __attribute__((vector_size(16), aligned(1)));
    return (Vector)__builtin_ia32_pmovsxbd256(AT(Bytes, strobes));
#else
    typedef i8 Bytes __attribute__((vector_size(LANE_COUNT), aligned(1)));
    return (Vector)__builtin_convertvector(AT(Bytes, strobes), SignedVector);
#endif
}

INLINE Vector look_up(const u32* table, Vector indices) {
    Lanes saved;
    save(saved, indices);
#define ENTRY(lane) table[saved.word[lane]]
    return Vector{EACH_LANE(ENTRY)};
}

INLINE void prefetch_rows(const u8* ram, u64 lane_stride, u64 row_bytes, Vector rows) {
    Lanes saved;
    save(saved, rows);
#define PREFETCH(lane) __builtin_prefetch(ram + lane * lane_stride + saved.word[lane] * row_bytes)
    EACH_LANE(PREFETCH);
}

// A row's offset in the record of each lane: the same for all, or one for each.
struct SameOffset { u32 value; };
INLINE u32 get_offset(SameOffset offset, u32) { return offset.value; }
INLINE u32 get_offset(const Lanes& offsets, u32 lane) { return offsets.word[lane]; }
#define LANE_AT(type, lane) AT(type, records + (lane) * RECORD_BYTES + get_offset(offsets, lane))

template <class Offsets> INLINE Vector gather_words(const u8* records, const Offsets& offsets) {
#define LANE_WORD(lane) LANE_AT(u32, lane)
    return Vector{EACH_LANE(LANE_WORD)};
}

#ifdef __has_builtin
#if __has_builtin(__builtin_shufflevector)
#define HAS_SHUFFLE
#endif
#endif

// Loads four words of each lane, and transposes them.
template <class Offsets> INLINE Row gather_rows(const u8* records, const Offsets& offsets) {
#ifndef HAS_SHUFFLE
    return {gather_words(records, offsets), gather_words(records + 4, offsets),
            gather_words(records + 8, offsets), gather_words(records + 12, offsets)};
#else
#if LANE_COUNT == 8
#define LOAD(i) __builtin_shufflevector(LANE_AT(Words4, i), LANE_AT(Words4, i + 4), 0, 1, 2, 3, 4, 5, 6, 7)
#define MIX(x, y, i, j, k, l) __builtin_shufflevector(x, y, i, j + 8 * (j == i), k + 8 * (j != i), l + 8, \
                                                      i + 4, j + 4 + 8 * (j == i), k + 4 + 8 * (j != i), l + 12)
#else
#define LOAD(i) LANE_AT(Words4, i)
#define MIX(x, y, i, j, k, l) __builtin_shufflevector(x, y, i, j + 4 * (j == i), k + 4 * (j != i), l + 4)
#endif
    const Vector a = LOAD(0), b = LOAD(1), c = LOAD(2), d = LOAD(3);
    const Vector low_ab = MIX(a, b, 0, 0, 1, 1), high_ab = MIX(a, b, 2, 2, 3, 3);
    const Vector low_cd = MIX(c, d, 0, 0, 1, 1), high_cd = MIX(c, d, 2, 2, 3, 3);
    return {MIX(low_ab, low_cd, 0, 1, 0, 1), MIX(low_ab, low_cd, 2, 3, 2, 3),
            MIX(high_ab, high_cd, 0, 1, 0, 1), MIX(high_ab, high_cd, 2, 3, 2, 3)};
#endif
}

INLINE Vector load_words(const u8* records, u32 offset) { return gather_words(records, SameOffset{offset}); }
INLINE Row load_rows(const u8* records, u32 offset) { return gather_rows(records, SameOffset{offset}); }
INLINE Vector load_words(const u8* records, Vector offsets) {
    Lanes saved;
    save(saved, offsets);
    return gather_words(records, saved);
}
INLINE Row load_rows(const u8* records, Vector offsets) {
    Lanes saved;
    save(saved, offsets);
    return gather_rows(records, saved);
}

#define RECORD_START(lane) lane * RECORD_BYTES
Vector record_starts = {EACH_LANE(RECORD_START)};

// Up to eight copies of a row within the record of each lane.
struct alignas(Vector) Copies {
    u32 sources[64], targets[64];

    void set_source(u32 copy, Vector offsets) { AT(Vector, sources + MAX_LANES * copy) = offsets + record_starts; }
    void set_target(u32 copy, Vector offsets) { AT(Vector, targets + MAX_LANES * copy) = offsets + record_starts; }

    // `enables` has a byte of lanes for each copy.
    template <u32 WORD_COUNT> __attribute__((always_inline)) void run(u8* records, u32 lanes, u64 enables) {
        for (enables &= lanes * EVERY_BYTE; enables; enables &= enables - 1) {
            const u32 index = __builtin_ctzll(enables);
            u8 *const source = records + sources[index], *const target = records + targets[index];
            if (WORD_COUNT == 8) AT(Words8, target) = AT(Words8, source);
            else AT(Words4, target) = AT(Words4, source);
        }
    }
};

VECTOR_UPDATE;
VECTOR_OUTPUT;

#endif

// Brings the values that `output` caches up to date, after the host has changed the state.
EXPORT void model_settle(u8* group, u64* strobes) {
    for (u32 lane = 0; lane < LANE_COUNT; ++lane) output_lane(group, lane, 0, 0, strobes);
}

EXPORT u32 model_step(u8* group, u32 lanes, u32 now, u64* strobes) {
    const u32 parity = now & 1;
    u32 status;
#if LANE_COUNT > 1
    if (lanes & (lanes - 1)) {
        update_lanes(group, lanes, now, parity);
        status = output_lanes(group, lanes, now + 1, parity, strobes);
    } else
#endif
    {
        const u32 lane = LANE_COUNT > 1 ? __builtin_ctz(lanes) : 0;
        update_lane(group, lane, now, parity);
        status = output_lane(group, lane, now + 1, parity, strobes);
    }
    clear_strobes(group, STROBE_BYTES, parity);
    return status;
}

#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif
#ifdef cl_khr_int64_base_atomics
#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
#endif
#ifdef cl_khr_int64_extended_atomics
#pragma OPENCL EXTENSION cl_khr_int64_extended_atomics : enable
#endif
#ifdef __clang__
#pragma clang diagnostic ignored "-Weverything"
#endif

/* For memory that is also reached as another type. */
typedef ushort __attribute__((may_alias)) any_ushort;
typedef uint __attribute__((may_alias)) any_uint;
typedef ulong __attribute__((may_alias)) any_ulong;
typedef float __attribute__((may_alias)) any_float;
#ifdef cl_khr_fp64
typedef double __attribute__((may_alias)) any_double;
#endif

/* A compiler may assume that a loop with no side effect ends, and drop the tests of indices on that
   ground. This gives a loop one in every 2^32 rounds. Clang 12 and later assume no such thing of a
   `goto`, but a GPU's own compiler comes after them. */
#if HAL_TRUSTED || (HAL_CPU && defined(__clang_major__) && __clang_major__ >= 12)
#define HAL_ROUND(rounds)
#else
#define HAL_ROUND(rounds) if (++rounds == 0u) mem_fence(CLK_GLOBAL_MEM_FENCE)
#endif

/* Without cl_khr_fp16 there are pointers to `half`, but no values. */
static inline float hal_from_half(uint bits) {
    any_ushort place = (ushort)bits;
    return vload_half(0, (const half *)&place);
}

static inline uint hal_to_half(float value) {
    any_ushort place;
    vstore_half_rte(value, 0, (half *)&place);
    return place;
}

static inline uint hal_reverse(uint x) {
    x = (x >> 1 & 0x55555555u) | (x & 0x55555555u) << 1;
    x = (x >> 2 & 0x33333333u) | (x & 0x33333333u) << 2;
    x = (x >> 4 & 0x0f0f0f0fu) | (x & 0x0f0f0f0fu) << 4;
    x = (x >> 8 & 0x00ff00ffu) | (x & 0x00ff00ffu) << 8;
    return x >> 16 | x << 16;
}

/* OpenCL 1.2 adds only integers atomically. Bits are compared, since a NaN equals nothing. */
#define HAL_ADD_FLOAT(name, space) \
    static inline float name(volatile space uint *place, float amount) { \
        uint expected, found = atomic_add(place, 0u); \
        do { \
            expected = found; \
            found = atomic_cmpxchg(place, expected, as_uint(as_float(expected) + amount)); \
        } while (found != expected); \
        return as_float(found); \
    }
HAL_ADD_FLOAT(hal_add_float_global, global)
HAL_ADD_FLOAT(hal_add_float_local, local)

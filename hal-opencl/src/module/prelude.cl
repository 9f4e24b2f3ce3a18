#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif
#ifdef cl_khr_fp16
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#endif

/* The hidden last argument of every kernel. `hidden.rs` fills it in. */
typedef struct {
    ulong hal_items[3];
    ulong hal_first_group;
    ulong hal_shared_bytes;
    struct { ulong hal_offset, hal_length; } hal_views[HAL_VIEWS];
} hal_launch_t;

#if HAL_IN_BUFFER
#define HAL_LAUNCH __constant hal_launch_t *restrict hal_launch
#define HAL_THIS (*hal_launch)
#else
#define HAL_LAUNCH const hal_launch_t hal_launch
#define HAL_THIS hal_launch
#endif

/* Each takes two steps, so that its argument may itself be a macro. */
#define HAL_BEGIN(name) HAL_BEGIN_OF(name)
#define HAL_BEGIN_OF(name) hal_begin_##name
#define HAL_LEN(buffer) HAL_LEN_OF(buffer)
#define HAL_LEN_OF(buffer) hal_length_##buffer

#define HAL_ITEMS(axis) (HAL_THIS.hal_items[axis])
#define HAL_SHARED_BYTES (HAL_THIS.hal_shared_bytes)
#define HAL_GROUP(axis) (((axis) == 0 ? HAL_THIS.hal_first_group : 0) + get_group_id(axis))
#define HAL_INDEX(axis) \
    (((axis) == 0 ? HAL_THIS.hal_first_group * get_local_size(0) : 0) + get_global_id(axis))

#define HAL_BIND(slot, buffer) \
    buffer = (__global void *)((__global char *)buffer + HAL_THIS.hal_views[slot].hal_offset); \
    const ulong HAL_LEN(buffer) = HAL_THIS.hal_views[slot].hal_length; \
    (void)HAL_LEN(buffer);

/* Makes the installed OpenCL device pass for a GPU, and fails calls as GPU drivers do.
 * Functions that are not defined here are found in libOpenCL, which this library links. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <sched.h>
#include <stdint.h>
#include <string.h>

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))
enum { ALLOCATION_FAILURE = -4, OUT_OF_RESOURCES = -5 };

/* Switches and gauges for the test. */
int disguise_is_full, disguise_fails_next_marker, disguise_priority, disguise_waits;
int disguise_finishes, disguise_fills, disguise_event_queries, disguise_hides_devices;
/* Set to 1, a switch stalls the next such call. It reads 2 during the stall, until it is cleared. */
int disguise_stalls_launch, disguise_stalls_sub_buffer;
static void *failed_marker;

static void tally(int *gauge) { __atomic_add_fetch(gauge, 1, __ATOMIC_SEQ_CST); }

static void stall(int *state) {
    if (!__sync_bool_compare_and_swap(state, 1, 2)) return;
    while (__atomic_load_n(state, __ATOMIC_SEQ_CST) == 2) sched_yield();
}

static int answer(const void *value, size_t size, void *place, size_t *size_place) {
    if (place) memcpy(place, value, size);
    if (size_place) *size_place = size;
    return 0;
}

int clGetDeviceInfo(void *device, uint32_t name, size_t room, void *place, size_t *size) {
    static const char extensions[] = "cl_khr_priority_hints cl_khr_pci_bus_info cl_khr_device_uuid";
    switch (name) {
    case 0x1000: return answer(&(uint64_t){4}, 8, place, size); /* the type: a GPU */
    case 0x102F: return answer("OpenCL 3.0 ", 12, place, size);
    case 0x1030: return answer(extensions, sizeof extensions, place, size);
    case 0x1035: return answer(&(uint32_t){0}, 4, place, size); /* unified memory */
    case 0x106A: return answer("0123456789abcdef", 16, place, size);
    case 0x410F: return answer((uint32_t[]){0, 0x3b, 2, 1}, 16, place, size);
    default: return REAL(clGetDeviceInfo)(device, name, room, place, size);
    }
}

void *clCreateCommandQueueWithProperties(void *context, void *device, uint64_t *list, int *code) {
    if (list[0] == 0x1096 && list[2] == 0) disguise_priority = (int)list[1];
    return REAL(clCreateCommandQueueWithProperties)(context, device, 0, code);
}

int clEnqueueMigrateMemObjects(void *queue, uint32_t count, void *buffers, uint64_t flags,
                               uint32_t waits, void *list, void **event) {
    if (disguise_is_full) return ALLOCATION_FAILURE;
    return REAL(clEnqueueMigrateMemObjects)(queue, count, buffers, flags, waits, list, event);
}

int clWaitForEvents(uint32_t count, void *list) {
    tally(&disguise_waits);
    return REAL(clWaitForEvents)(count, list);
}

int clGetDeviceIDs(void *platform, uint64_t type, uint32_t room, void *list, uint32_t *count) {
    if (disguise_hides_devices) return OUT_OF_RESOURCES;
    return REAL(clGetDeviceIDs)(platform, type, room, list, count);
}

int clFinish(void *queue) {
    tally(&disguise_finishes);
    return REAL(clFinish)(queue);
}

int clEnqueueFillBuffer(void *queue, void *buffer, void *pattern, size_t period, size_t offset,
                        size_t size, uint32_t waits, void *list, void **event) {
    tally(&disguise_fills);
    return REAL(clEnqueueFillBuffer)(queue, buffer, pattern, period, offset, size, waits, list, event);
}

int clEnqueueNDRangeKernel(void *queue, void *kernel, uint32_t axes, void *offset, void *grid,
                           void *group, uint32_t waits, void *list, void **event) {
    stall(&disguise_stalls_launch);
    return REAL(clEnqueueNDRangeKernel)(queue, kernel, axes, offset, grid, group, waits, list, event);
}

void *clCreateSubBuffer(void *buffer, uint64_t flags, uint32_t type, void *region, int *code) {
    stall(&disguise_stalls_sub_buffer);
    return REAL(clCreateSubBuffer)(buffer, flags, type, region, code);
}

int clRetainEvent(void *event);

int clEnqueueMarkerWithWaitList(void *queue, uint32_t waits, void *list, void **event) {
    int code = REAL(clEnqueueMarkerWithWaitList)(queue, waits, list, event);
    if (disguise_fails_next_marker && code == 0) {
        disguise_fails_next_marker = 0;
        clRetainEvent(failed_marker = *event);
    }
    return code;
}

/* Only the one marker reports the failure, and no later event does. */
int clGetEventInfo(void *event, uint32_t name, size_t room, void *place, size_t *size) {
    tally(&disguise_event_queries);
    if (event == failed_marker && name == 0x11D3)
        return answer(&(int){OUT_OF_RESOURCES}, 4, place, size);
    return REAL(clGetEventInfo)(event, name, room, place, size);
}

// Runs every test on the device that the first argument selects.

#include "support.h"

#include <stdio.h>
#include <stdlib.h>

hal_device_t *device;
hal_kernel_t *add;

const char ADD_WGSL[] =
    "@group(0) @binding(0) var<storage, read_write> out: array<u32>;\n"
    "@group(0) @binding(1) var<storage> x: array<u32>;\n"
    "@group(0) @binding(2) var<uniform> amount: u32;\n"
    "override factor = 1u;\n"
    "@compute @workgroup_size(2) fn add(@builtin(global_invocation_id) id: vec3u) {\n"
    "    if id.x < arrayLength(&out) { out[id.x] = x[id.x] * factor + amount; }\n"
    "}\n";

static struct {
    const char *name;
    void (*run)(hal_stream_t *);
} tests[100];
static size_t test_count;

void add_test(const char *name, void (*test)(hal_stream_t *)) {
    CHECK(test_count < sizeof tests / sizeof *tests);
    tests[test_count].name = name;
    tests[test_count++].run = test;
}

void fail(const char *file, int line, const char *what) {
    fprintf(stderr, "%s:%d: %s\nThe last error is: %s\n", file, line, what, hal_last_error_message());
    _Exit(EXIT_FAILURE);
}

bool is_backend(const char *name) {
    hal_device_info_t info = {.struct_size = sizeof info};
    OK(hal_device_get_info(device, &info));
    return strcmp(info.backend, name) == 0;
}

hal_stream_t *new_stream(void) {
    hal_stream_t *stream;
    OK(hal_stream_create(device, NULL, &stream));
    return stream;
}

hal_buffer_t *upload(hal_stream_t *stream, const void *data, size_t size) {
    hal_buffer_t *buffer;
    OK(hal_stream_alloc(stream, size, NULL, &buffer));
    OK(hal_stream_write(stream, data, buffer, 0, size));
    return buffer;
}

hal_buffer_t *alloc_pinned(size_t size) {
    hal_alloc_options_t options = {.struct_size = sizeof options, .kind = HAL_MEMORY_PINNED};
    hal_buffer_t *buffer;
    OK(hal_device_alloc(device, size, &options, &buffer));
    return buffer;
}

hal_buffer_t *slice(hal_buffer_t *buffer, size_t first_word, size_t words) {
    OK(hal_buffer_slice(buffer, 4 * first_word, 4 * words, &buffer));
    return buffer;
}

hal_buffer_info_t info_of(hal_buffer_t *buffer) {
    hal_buffer_info_t info = {.struct_size = sizeof info};
    OK(hal_buffer_get_info(buffer, &info));
    return info;
}

hal_memory_stats_t stats_of(hal_memory_kind_t kind) {
    hal_memory_stats_t stats = {.struct_size = sizeof stats};
    OK(hal_device_get_memory_stats(device, kind, &stats));
    return stats;
}

hal_error_info_t last_error(void) {
    hal_error_info_t info = {.struct_size = sizeof info};
    OK(hal_last_error_info(&info));
    return info;
}

bool holds(hal_buffer_t *buffer, const void *data, size_t size) {
    char found[256];
    CHECK(size <= sizeof found);
    OK(hal_device_read(device, buffer, 0, found, size));
    return info_of(buffer).size == size && memcmp(found, data, size) == 0;
}

hal_status_t launch_add(hal_stream_t *stream, hal_buffer_t *out, hal_buffer_t *x, uint32_t amount) {
    hal_grid_t grid = hal_grid_items(info_of(out).size / 4, 1, 1);
    hal_arg_t args[] = {hal_arg_buffer(out), hal_arg_buffer(x), hal_arg_value(&amount, 4)};
    return hal_stream_launch(stream, add, &grid, args, 3);
}

void count_release(void *counter) {
    __atomic_fetch_add((int *)counter, 1, __ATOMIC_SEQ_CST);
}

int settled(const int *counter) {
    OK(hal_wait_for_background_work(HAL_WAIT_FOREVER));
    return __atomic_load_n(counter, __ATOMIC_SEQ_CST);
}

static hal_status_t wait_at_gate(void *gate, hal_status_t outcome) {
    (void)outcome;
    while (sem_wait(gate) != 0) {
    }
    free(gate);
    return HAL_SUCCESS;
}

sem_t *close_gate(hal_stream_t *stream) {
    sem_t *gate = malloc(sizeof *gate);
    CHECK(gate != NULL && sem_init(gate, 0, 0) == 0);
    OK(hal_stream_add_callback(stream, wait_at_gate, gate));
    return gate;
}

void open_gate(sem_t *gate) {
    CHECK(sem_post(gate) == 0);
}

int main(int argc, char **argv) {
    hal_source_t *source;
    hal_module_t *module;
    CHECK(argc == 2 && test_count > 0);
    OK(hal_device_open(argv[1], &device));
    OK(hal_source_create_wgsl("add.wgsl", ADD_WGSL, &source));
    OK(hal_source_set_in_place(source, "add", "out", "x"));
    OK(hal_module_load(device, source, &module));
    OK(hal_module_get_kernel(module, "add", &add));
    hal_source_release(source);
    hal_module_release(module);

    for (size_t i = 0; i < test_count; i++) {
        fprintf(stderr, "%s\n", tests[i].name);
        hal_stream_t *stream = new_stream();
        tests[i].run(stream);
        OK(hal_stream_synchronize(stream, HAL_WAIT_FOREVER));
        hal_stream_release(stream);
        OK(hal_wait_for_background_work(HAL_WAIT_FOREVER));
        CHECK(stats_of(HAL_MEMORY_DEVICE).live == 0 && stats_of(HAL_MEMORY_PINNED).live == 0);
    }
    hal_kernel_release(add);
    hal_device_release(device);
    OK(hal_wait_for_background_work(HAL_WAIT_FOREVER));
    printf("%zu tests passed\n", test_count);
    return EXIT_SUCCESS;
}

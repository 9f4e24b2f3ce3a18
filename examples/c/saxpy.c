// Computes y = a * x + y with a WGSL kernel, one half on each of two streams.
// Usage: saxpy [SELECTOR], such as `saxpy opencl`.

#include <hal.h>
#include <stdio.h>
#include <stdlib.h>

#define COUNT 4096

#define CHECK(call)                                                      \
    do {                                                                 \
        if ((call) != HAL_SUCCESS) {                                     \
            fprintf(stderr, "%s: %s\n", #call, hal_last_error_message()); \
            exit(EXIT_FAILURE);                                          \
        }                                                                \
    } while (0)

static const char SAXPY[] =
    "@group(0) @binding(0) var<storage, read_write> y: array<f32>;\n"
    "@group(0) @binding(1) var<storage> x: array<f32>;\n"
    "@group(0) @binding(2) var<uniform> a: f32;\n"
    "@compute @workgroup_size(64) fn saxpy(@builtin(global_invocation_id) id: vec3u) {\n"
    "    if id.x < arrayLength(&y) { y[id.x] += a * x[id.x]; }\n"
    "}\n";

static hal_kernel_t *load_saxpy(hal_device_t *device) {
    hal_source_t *source;
    hal_module_t *module;
    hal_kernel_t *kernel;
    CHECK(hal_source_create_wgsl("saxpy.wgsl", SAXPY, &source));
    CHECK(hal_module_load(device, source, &module));
    CHECK(hal_module_get_kernel(module, "saxpy", &kernel));
    hal_module_release(module);
    hal_source_release(source);
    return kernel;
}

// Queues the kernel for `count` elements from `first` on.
static void launch_part(hal_stream_t *stream, hal_kernel_t *saxpy, float a, hal_buffer_t *x,
                        hal_buffer_t *y, size_t first, size_t count) {
    hal_buffer_t *x_part, *y_part;
    CHECK(hal_buffer_slice(x, first * sizeof(float), count * sizeof(float), &x_part));
    CHECK(hal_buffer_slice(y, first * sizeof(float), count * sizeof(float), &y_part));

    hal_grid_t grid = hal_grid_items(count, 1, 1);
    hal_arg_t args[] = {hal_arg_buffer(y_part), hal_arg_buffer(x_part), hal_arg_value(&a, sizeof a)};
    CHECK(hal_stream_launch(stream, saxpy, &grid, args, 3));

    // The kernel may still be running, and keeps its memory until it has ended.
    hal_buffer_release(x_part);
    hal_buffer_release(y_part);
}

int main(int argc, char **argv) {
    static float xs[COUNT], ys[COUNT];
    for (int i = 0; i < COUNT; i++) {
        xs[i] = (float)i;
        ys[i] = 1.0f;
    }

    hal_device_t *device;
    hal_stream_t *first, *second;
    hal_buffer_t *x, *y;
    CHECK(hal_device_open(argc > 1 ? argv[1] : "auto", &device));
    CHECK(hal_stream_create(device, NULL, &first));
    CHECK(hal_stream_create(device, NULL, &second));
    CHECK(hal_stream_alloc(first, sizeof xs, NULL, &x));
    CHECK(hal_stream_alloc(first, sizeof ys, NULL, &y));
    hal_kernel_t *saxpy = load_saxpy(device);

    // No event is needed: the second stream waits for the writes, and the read for both kernels.
    CHECK(hal_stream_write(first, xs, x, 0, sizeof xs));
    CHECK(hal_stream_write(first, ys, y, 0, sizeof ys));
    launch_part(first, saxpy, 2.0f, x, y, 0, COUNT / 2);
    launch_part(second, saxpy, 2.0f, x, y, COUNT / 2, COUNT / 2);
    hal_buffer_release(x);
    CHECK(hal_stream_read(first, y, 0, ys, sizeof ys));

    int wrong = 0;
    for (int i = 0; i < COUNT; i++) {
        wrong += ys[i] != 2.0f * (float)i + 1.0f;
    }
    hal_device_info_t info = {.struct_size = sizeof info};
    CHECK(hal_device_get_info(device, &info));
    printf("%d of %d results are right on %s (%s)\n", COUNT - wrong, COUNT, info.selector, info.name);

    hal_buffer_release(y);
    hal_kernel_release(saxpy);
    hal_stream_release(second);
    hal_stream_release(first);
    hal_device_release(device);
    CHECK(hal_wait_for_background_work(HAL_WAIT_FOREVER)); // only for leak checkers
    return wrong == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}

// The excerpts of docs/c.md that are in none of the example programs.

#include "support.h"

// The manual's macro takes a status.
#define EXPECT(condition) ((condition) ? (void)0 : fail(__FILE__, __LINE__, #condition))
#undef CHECK
#define CHECK(call) EXPECT((call) == HAL_SUCCESS)

static const char SAXPY[] =
    "@group(0) @binding(0) var<storage, read_write> y: array<f32>;\n"
    "@group(0) @binding(1) var<storage> x: array<f32>;\n"
    "@group(0) @binding(2) var<uniform> a: f32;\n"
    "override factor: u32;\n"
    "@compute @workgroup_size(1) fn saxpy() { y[0] += f32(factor) * a * x[0]; }\n";

static hal_kernel_t *load_saxpy(void) {
    hal_source_t *source;
    hal_module_t *module;
    hal_kernel_t *kernel;
    CHECK(hal_source_create_wgsl("saxpy.wgsl", SAXPY, &source));
    CHECK(hal_source_set_constant(source, "factor", HAL_CONSTANT_U32, &(uint32_t){100}));
    CHECK(hal_module_load(device, source, &module));
    CHECK(hal_module_get_kernel(module, "saxpy", &kernel));
    hal_module_release(module);
    hal_source_release(source);
    return kernel;
}

static void time_launch(hal_stream_t *stream, hal_kernel_t *saxpy, hal_grid_t grid, hal_arg_t *args) {
    hal_event_t *start, *end;
    uint64_t nanoseconds;
    CHECK(hal_event_create(HAL_EVENT_TIMING, &start));
    CHECK(hal_event_create(HAL_EVENT_TIMING, &end));
    CHECK(hal_stream_record_event(stream, start));
    CHECK(hal_stream_launch(stream, saxpy, &grid, args, 3));
    CHECK(hal_stream_record_event(stream, end));
    CHECK(hal_event_get_elapsed(start, end, &nanoseconds)); // waits for `end`
    hal_event_release(start);
    hal_event_release(end);
}

static void replay_launch(hal_stream_t *stream, hal_kernel_t *saxpy, hal_grid_t grid, hal_arg_t *args) {
    hal_recorder_t *recorder;
    hal_stream_t *recording;
    hal_graph_t *graph;
    CHECK(hal_recorder_create(device, "step", &recorder));
    CHECK(hal_recorder_get_stream(recorder, &recording));
    CHECK(hal_stream_launch(recording, saxpy, &grid, args, 3));
    CHECK(hal_recorder_finish(recorder, &graph));
    hal_stream_release(recording);
    hal_recorder_release(recorder);

    float new_a = 3.0f;
    hal_change_t change = hal_change_arg(0, "a", hal_arg_value(&new_a, sizeof new_a));
    CHECK(hal_graph_rebind(graph, &change, 1));
    CHECK(hal_stream_replay(stream, graph));
    hal_graph_release(graph);
}

TEST(the_manual_sets_an_override_times_a_launch_and_rebinds_a_graph) {
    const float one = 1.0f, a = 2.0f, expected = 1.0f + 100.0f * (2.0f + 3.0f);
    hal_kernel_t *saxpy = load_saxpy();
    hal_buffer_t *x = upload(stream, &one, sizeof one), *y = upload(stream, &one, sizeof one);
    hal_arg_t args[] = {hal_arg_buffer(y), hal_arg_buffer(x), hal_arg_value(&a, sizeof a)};
    time_launch(stream, saxpy, hal_grid_items(1, 1, 1), args);
    replay_launch(stream, saxpy, hal_grid_items(1, 1, 1), args);
    EXPECT(holds(y, &expected, sizeof expected));
    hal_buffer_release(x);
    hal_buffer_release(y);
    hal_kernel_release(saxpy);
}

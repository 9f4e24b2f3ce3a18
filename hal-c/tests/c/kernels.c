// Sources, launches and graphs.

#include "support.h"

// Takes over the source.
static hal_kernel_t *load(hal_source_t *source, const char *name, hal_module_t **module) {
    hal_kernel_t *kernel;
    OK(hal_module_load(device, source, module));
    OK(hal_module_get_kernel(*module, name, &kernel));
    hal_source_release(source);
    return kernel;
}

TEST(a_kernel_describes_itself) {
    hal_kernel_info_t info = {.struct_size = sizeof info};
    hal_param_t out, amount;
    OK(hal_kernel_get_info(add, &info));
    CHECK(info.param_count == 3 && info.group_size[0] == 2 && info.group_size[1] == 1);
    CHECK(info.code_path == (is_backend("acl") ? HAL_CODE_PATH_FALLBACK : HAL_CODE_PATH_WGSL));
    OK(hal_kernel_get_param(add, 0, &out));
    OK(hal_kernel_get_param(add, 2, &amount));
    CHECK(strcmp(out.name, "out") == 0 && out.access == HAL_ACCESS_READ_WRITE && out.size == 4);
    CHECK(out.kind == HAL_PARAM_BUFFER && amount.kind == HAL_PARAM_VALUE);
    CHECK(out.number_types == HAL_NUMBER_U32);
    const hal_grid_t flat = {.size = {4}};
    GIVES(INVALID_ARGUMENT, hal_kernel_prepare(add, &flat, NULL, 0));
    SAYS("an unused axis has 1");
    GIVES(OUT_OF_BOUNDS, hal_kernel_get_param(add, 3, &out));
}

TEST(mistakes_in_code_are_named) {
    hal_source_t *source;
    hal_module_t *module;
    GIVES(COMPILE, hal_source_create_wgsl("bad.wgsl", "fn f() { missing(); }", &source));
    SAYS("bad.wgsl:1");
    OK(hal_source_create_wgsl("add.wgsl", ADD_WGSL, &source));
    GIVES(INVALID_ARGUMENT, hal_source_set_constant(source, "factor", HAL_CONSTANT_U32, NULL));
    OK(hal_source_refuse_code_path(source, HAL_CODE_PATH_WGSL));
    OK(hal_source_refuse_code_path(source, HAL_CODE_PATH_FALLBACK));
    GIVES(UNSUPPORTED, hal_module_load(device, source, &module));
    hal_source_release(source);
}

TEST(a_source_takes_constants_refinements_and_checks) {
    hal_source_t *source;
    hal_module_t *module;
    OK(hal_source_create_wgsl("add.wgsl", ADD_WGSL, &source));
    OK(hal_source_set_constant(source, "factor", HAL_CONSTANT_U32, &(uint32_t){100}));
    OK(hal_source_set_write_only(source, "add", "out"));
    OK(hal_source_set_optional(source, "add", "x"));
    OK(hal_source_set_trusted(source));
    OK(hal_source_set_checked(source, true));
    hal_kernel_t *kernel = load(source, "add", &module);
    hal_module_release(module);

    uint32_t amount = 3;
    hal_buffer_t *out = UPLOAD(stream, 0, 0), *x = UPLOAD(stream, 1, 2);
    hal_grid_t grid = hal_grid_groups(1, 1, 1);
    hal_arg_t args[] = {hal_arg_buffer(out), hal_arg_absent(), hal_arg_value(&amount, 4)};
    OK(hal_stream_launch(stream, kernel, &grid, args, 3));
    GIVES(OUT_OF_BOUNDS, hal_stream_synchronize(stream, HAL_WAIT_FOREVER));
    SAYS("outside `x`");
    OK(hal_stream_renew(stream));
    args[1] = hal_arg_buffer(x);
    OK(hal_kernel_prepare(kernel, &grid, args, 3));
    OK(hal_stream_launch(stream, kernel, &grid, args, 3));
    hal_kernel_release(kernel);
    HOLDS(out, 103, 203);
    hal_buffer_release(out);
    hal_buffer_release(x);
}

TEST(signatures_written_by_hand_take_the_dialect_and_opencl_c) {
    static const char DIALECT[] =
        "var<storage, read_write> x: array<u32>;\n"
        "var<storage> base: array<u32>;\n"
        "@compute @workgroup_size(GROUP_SIZE) fn mark(@builtin(global_invocation_id) id: vec3u, k: u32) {\n"
        "    if id.x < arrayLength(&x) { x[id.x] = base[0] + k; }\n"
        "}\n";
    static const char OPENCL_C[] =
        "kernel void mark(global uint *x, global const uint *base, uint k, HAL_LAUNCH) {\n"
        "    HAL_BEGIN(mark);\n"
        "    if (HAL_INDEX(0) < HAL_LEN(x)) x[HAL_INDEX(0)] = base[0] + k + TUNED;\n"
        "}\n";
    const hal_param_t params[] = {{"x", HAL_PARAM_BUFFER, HAL_ACCESS_WRITE, 4, 4},
                                  {"base", HAL_PARAM_VARIABLE, HAL_ACCESS_READ, 4, 4},
                                  {"k", HAL_PARAM_VALUE, 0, 4, 4}};
    const hal_signature_t signature = {"mark", params, 3};
    uint32_t base = 10, k = 2, tuned = is_backend("opencl") ? 500 : 0;
    hal_source_t *source;
    hal_module_t *module;
    hal_buffer_t *x = UPLOAD(stream, 0, 0), *variable;
    OK(hal_source_create("marks", &signature, 1, &source));
    OK(hal_source_add_variable(source, "base", &base, 4));
    OK(hal_source_add_code(source, HAL_FORMAT_WGSL_DIALECT, DIALECT, strlen(DIALECT), NULL, 0));
    OK(hal_source_add_code(source, HAL_FORMAT_OPENCL_C, OPENCL_C, strlen(OPENCL_C), &signature.name, 1));
    OK(hal_source_set_build_options(source, HAL_FORMAT_OPENCL_C, "-D TUNED=500"));
    hal_kernel_t *kernel = load(source, "mark", &module);
    OK(hal_module_get_variable(module, "base", &variable));
    HOLDS(variable, 10);

    hal_grid_t grid = hal_grid_groups(1, 1, 1);
    grid.group_size[0] = grid.group_size[1] = grid.group_size[2] = 1;
    hal_arg_t args[] = {hal_arg_buffer(x), hal_arg_value(&k, 4)};
    OK(hal_stream_launch(stream, kernel, &grid, args, 2));
    HOLDS(x, 12 + tuned, 0);
    hal_buffer_release(variable);
    hal_buffer_release(x);
    hal_kernel_release(kernel);
    hal_module_release(module);
}

TEST(slow_paths_are_counted_and_can_be_refused) {
    hal_buffer_t *x = UPLOAD(stream, 1);
    uint64_t before, after, granted;
    OK(hal_device_get_slow_path_count(device, HAL_SLOW_PATH_FALLBACK, &before));
    OK(launch_add(stream, x, x, 1));
    OK(hal_device_get_slow_path_count(device, HAL_SLOW_PATH_FALLBACK, &after));
    CHECK(after - before == is_backend("acl"));
    OK(hal_device_set_strict(device, true));
    CHECK(launch_add(stream, x, x, 1) == (is_backend("acl") ? HAL_ERROR_UNSUPPORTED : HAL_SUCCESS));
    OK(hal_device_set_strict(device, false));
    OK(hal_device_set_operation_timeout(device, 60000000000, &granted));
    CHECK(granted >= 60000000000 && granted != HAL_WAIT_FOREVER);
    OK(hal_device_set_operation_timeout(device, HAL_WAIT_FOREVER, NULL));
    hal_buffer_release(x);
}

TEST(an_indirect_launch_reads_its_counts_in_turn) {
    uint32_t amount = 10;
    hal_buffer_t *x = UPLOAD(stream, 0, 0, 0, 0, 0), *counts = UPLOAD(stream, 9, 1, 0, 0);
    hal_arg_t args[] = {hal_arg_buffer(x), hal_arg_buffer(x), hal_arg_value(&amount, 4)};
    OK(launch_add(stream, counts, counts, 1));
    GIVES(MISALIGNED, hal_stream_launch_indirect(stream, add, counts, 2, NULL, args, 3));
    OK(hal_stream_launch_indirect(stream, add, counts, 4, NULL, args, 3));
    HOLDS(x, 10, 10, 10, 10, 0);
    hal_buffer_release(x);
    hal_buffer_release(counts);
}

TEST(a_graph_is_recorded_replayed_and_rebound) {
    hal_recorder_t *recorder;
    hal_stream_t *recording;
    hal_graph_t *graph;
    hal_buffer_t *x = UPLOAD(stream, 1, 2, 3, 4), *y = UPLOAD(stream, 0, 0, 0, 0), *temporary;
    size_t second, launches[2] = {9, 9}, count;
    bool is_recording;
    OK(hal_recorder_create(device, "twice", &recorder));
    OK(hal_recorder_get_stream(recorder, &recording));
    OK(hal_stream_is_recording(recording, &is_recording));
    OK(hal_stream_alloc(recording, 16, NULL, &temporary));
    OK(launch_add(recording, temporary, x, 10));
    GIVES(UNSUPPORTED, hal_stream_synchronize(recording, HAL_WAIT_FOREVER));
    OK(hal_recorder_get_command_count(recorder, &second));
    OK(launch_add(recording, y, temporary, 100));
    hal_buffer_release(temporary);
    OK(hal_recorder_finish(recorder, &graph));
    GIVES(INVALID_ARGUMENT, hal_recorder_get_command_count(recorder, &count));
    hal_stream_release(recording);
    hal_recorder_release(recorder);

    hal_graph_info_t info = {.struct_size = sizeof info};
    OK(hal_graph_get_info(graph, &info));
    OK(hal_graph_find_launches(graph, add, launches, 1, &count));
    CHECK(is_recording && second == 1 && info.command_count == 2 && info.temporary_bytes >= 16);
    CHECK(count == 2 && launches[0] == 0 && launches[1] == 9);
    char text[8];
    OK(hal_graph_print(graph, HAL_GRAPH_DOT, text, sizeof text, &count));
    CHECK(strcmp(text, "digraph") == 0 && count > sizeof text);
    HOLDS(y, 0, 0, 0, 0);
    OK(hal_stream_replay(stream, graph));
    HOLDS(y, 111, 112, 113, 114);

    hal_slot_t *input;
    uint32_t amount = 200;
    hal_buffer_t *other = UPLOAD(stream, 5, 6, 7, 8);
    OK(hal_graph_get_slot(graph, x, &input));
    hal_change_t changes[] = {hal_change_buffer(input, other),
                              hal_change_arg(second, "amount", hal_arg_value(&amount, 4)),
                              hal_change_grid(second, hal_grid_items(2, 1, 1)),
                              hal_change_arg(second, "mount", hal_arg_absent())};
    GIVES(NOT_FOUND, hal_graph_rebind(graph, changes, 4));
    OK(hal_stream_replay(stream, graph));
    HOLDS(y, 111, 112, 113, 114);
    OK(hal_graph_rebind(graph, changes, 3));
    hal_buffer_release(other);
    hal_slot_release(input);
    sem_t *gate = close_gate(stream);
    OK(hal_stream_replay(stream, graph));
    hal_graph_release(graph);
    open_gate(gate);
    HOLDS(y, 215, 216, 113, 114);
    hal_buffer_release(x);
    hal_buffer_release(y);
}

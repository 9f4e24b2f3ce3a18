// Bad arguments, errors, and structs of other versions.

#include <pthread.h>

#include "support.h"

TEST(the_library_is_at_least_as_new_as_its_header) {
    CHECK(hal_get_version() == HAL_VERSION);
    CHECK(strcmp(hal_status_name(HAL_ERROR_BUSY), "HAL_ERROR_BUSY") == 0);
    CHECK(strcmp(hal_status_name(1000), "an unknown status") == 0);
}

static void *fail_on_another_thread(void *unused) {
    hal_device_t *none;
    CHECK(*hal_last_error_message() == 0 && last_error().status == HAL_SUCCESS);
    GIVES(NOT_FOUND, hal_device_open("abacus", &none));
    SAYS("abacus");
    return unused;
}

TEST(each_thread_keeps_its_last_error) {
    hal_buffer_t *buffer = (hal_buffer_t *)&buffer;
    GIVES(TOO_LARGE, hal_stream_alloc(stream, (size_t)1 << 60, NULL, &buffer));
    CHECK(buffer == NULL);
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, fail_on_another_thread, NULL) == 0);
    CHECK(pthread_join(thread, NULL) == 0);
    OK(hal_stream_flush(stream));

    hal_limits_t limits = {.struct_size = sizeof limits};
    OK(hal_device_get_limits(device, &limits));
    hal_error_info_t error = last_error();
    SAYS("too large");
    CHECK(error.status == HAL_ERROR_TOO_LARGE && error.index == -1 && !error.has_driver_code);
    CHECK(error.requested == (int64_t)1 << 60 && error.limit == (int64_t)limits.max_allocation);
}

TEST(numbers_that_name_nothing_are_refused) {
    hal_support_t support;
    hal_stream_t *other;
    hal_event_t *event;
    hal_buffer_t *buffer;
    GIVES(INVALID_ARGUMENT, hal_device_get_support(device, 1000, &support));
    SAYS("1000 is no value of hal_feature_t");
    GIVES(INVALID_ARGUMENT, hal_device_set_budget(device, (hal_memory_kind_t)-1, 0));
    GIVES(INVALID_ARGUMENT, hal_event_create(2, &event));
    hal_stream_options_t stream_options = {.struct_size = sizeof stream_options, .priority = 3};
    GIVES(INVALID_ARGUMENT, hal_stream_create(device, &stream_options, &other));
    hal_alloc_options_t options = {.struct_size = sizeof options, .pages = 4};
    GIVES(INVALID_ARGUMENT, hal_stream_alloc(stream, 4, &options, &buffer));

    hal_grid_t grid = hal_grid_items(1, 1, 1);
    hal_arg_t args[] = {hal_arg_absent(), {7, NULL, 0}};
    GIVES(INVALID_ARGUMENT, hal_stream_launch(stream, add, &grid, args, 2));
    CHECK(last_error().index == 1);
    grid.unit = 2;
    GIVES(INVALID_ARGUMENT, hal_stream_launch(stream, add, &grid, NULL, 0));
    SAYS("hal_grid_unit_t");
    grid = hal_grid_items(1, 1, 1);
    grid.reserved = 1;
    GIVES(INVALID_ARGUMENT, hal_stream_launch(stream, add, &grid, NULL, 0));
    SAYS("reserved");
}

TEST(text_must_be_utf_8) {
    hal_device_t *none;
    hal_source_t *source;
    hal_stream_t *other;
    GIVES(INVALID_ARGUMENT, hal_device_open("ho\xffst", &none));
    SAYS("selector is not UTF-8");
    GIVES(INVALID_ARGUMENT, hal_source_create_wgsl("a", "// \xc3", &source));
    hal_stream_options_t options = {.struct_size = sizeof options, .label = "\x80"};
    GIVES(INVALID_ARGUMENT, hal_stream_create(device, &options, &other));
    OK(hal_source_create("empty", NULL, 0, &source));
    GIVES(INVALID_ARGUMENT, hal_source_add_code(source, HAL_FORMAT_OPENCL_C, "\xff", 1, NULL, 0));
    hal_source_release(source);
}

TEST(sizes_that_overflow_are_refused) {
    hal_buffer_t *buffer = UPLOAD(stream, 1, 2), *view;
    char bytes[8] = {0};
    GIVES(OUT_OF_BOUNDS, hal_buffer_slice(buffer, 4, SIZE_MAX - 1, &view));
    GIVES(OUT_OF_BOUNDS, hal_stream_write(stream, bytes, buffer, SIZE_MAX, 2));
    GIVES(OUT_OF_BOUNDS, hal_stream_read(stream, buffer, 0, bytes, SIZE_MAX));
    GIVES(OUT_OF_BOUNDS, hal_stream_copy(stream, buffer, 1, buffer, 0, SIZE_MAX));
    GIVES(TOO_LARGE, hal_stream_fill(stream, buffer, 0, 8, bytes, SIZE_MAX));
    GIVES(TOO_LARGE, hal_stream_alloc(stream, SIZE_MAX, NULL, &view));
    GIVES(TOO_LARGE, hal_device_wrap_host_memory(device, bytes, SIZE_MAX, 0, NULL, NULL, &view));
    hal_rows_t rows = {sizeof rows, .width = 2, .height = SIZE_MAX / 2 + 2};
    GIVES(OUT_OF_BOUNDS, hal_stream_copy_2d(stream, buffer, buffer, &rows));

    hal_grid_t grid = hal_grid_groups(SIZE_MAX, SIZE_MAX, 1);
    hal_arg_t args[] = {hal_arg_buffer(buffer), hal_arg_buffer(buffer), hal_arg_value(bytes, 4)};
    GIVES(TOO_LARGE, hal_stream_launch(stream, add, &grid, args, 3));
    GIVES(TOO_LARGE, hal_stream_launch(stream, add, &grid, args, SIZE_MAX / 2));
    HOLDS(buffer, 1, 2);
    hal_buffer_release(buffer);
}

TEST(null_is_refused_among_good_arguments) {
    hal_buffer_t *buffer = UPLOAD(stream, 1);
    GIVES(INVALID_ARGUMENT, hal_stream_alloc(stream, 4, NULL, NULL));
    GIVES(INVALID_ARGUMENT, hal_stream_write(stream, NULL, buffer, 0, 4));
    SAYS("src is NULL");
    GIVES(INVALID_ARGUMENT, hal_stream_read(stream, buffer, 0, NULL, 4));
    GIVES(INVALID_ARGUMENT, hal_stream_copy_2d(stream, buffer, buffer, NULL));
    GIVES(INVALID_ARGUMENT, hal_stream_add_callback(stream, NULL, NULL));
    GIVES(INVALID_ARGUMENT, launch_add(stream, buffer, NULL, 1));
    CHECK(last_error().index == 1);
    OK(hal_stream_write(stream, NULL, buffer, 4, 0));
    hal_buffer_release(buffer);
    GIVES(OUT_OF_MEMORY, hal_set_last_error(HAL_ERROR_OUT_OF_MEMORY, NULL));
    GIVES(INVALID_ARGUMENT, hal_device_wrap_host_memory(device, NULL, 1, 0, NULL, NULL, &buffer));
    OK(hal_device_wrap_host_memory(device, NULL, 0, HAL_WRAP_PINNED, NULL, NULL, &buffer));
    hal_buffer_release(buffer);
}

TEST(structs_of_earlier_and_later_versions_work) {
    hal_buffer_t *buffer;
    hal_alloc_options_t first = {offsetof(hal_alloc_options_t, flags) + sizeof first.flags};
    OK(hal_stream_alloc(stream, 4, &first, &buffer));
    hal_buffer_info_t info = {offsetof(hal_buffer_info_t, kind) + 8};
    OK(hal_buffer_get_info(buffer, &info));
    CHECK(info.size == 4);
    info.struct_size = sizeof &info;
    GIVES(INVALID_ARGUMENT, hal_buffer_get_info(buffer, &info));
    hal_buffer_release(buffer);
    first.struct_size = sizeof &first;
    GIVES(INVALID_ARGUMENT, hal_stream_alloc(stream, 4, &first, &buffer));

    struct {
        hal_alloc_options_t known;
        size_t added;
    } later = {{.struct_size = sizeof later, .kind = HAL_MEMORY_PINNED}, 1};
    GIVES(UNSUPPORTED, hal_stream_alloc(stream, 4, &later.known, &buffer));
    later.added = 0;
    OK(hal_stream_alloc(stream, 4, &later.known, &buffer));
    hal_buffer_info_t infos[2] = {{.struct_size = sizeof infos}, {.size = 7}};
    OK(hal_buffer_get_info(buffer, infos));
    CHECK(infos[0].struct_size == sizeof *infos && infos[0].kind == HAL_MEMORY_PINNED);
    CHECK(infos[1].size == 7);
    hal_buffer_release(buffer);

    later.known.struct_size = 0;
    GIVES(INVALID_ARGUMENT, hal_stream_alloc(stream, 4, &later.known, &buffer));
    SAYS("sizeof(hal_alloc_options_t)");
}

// Buffers, copies, the pool and allocators.

#include <stdlib.h>

#include "support.h"

TEST(copies_and_fills_move_their_bytes) {
    hal_buffer_t *a = UPLOAD(stream, 1, 2, 3, 4, 5, 6), *b = UPLOAD(stream, 0, 0, 0, 0, 0, 0);
    uint32_t pattern[] = {8, 9}, word;
    OK(hal_stream_copy(stream, a, 4, b, 8, 8));
    HOLDS(b, 0, 0, 2, 3, 0, 0);
    OK(hal_stream_fill(stream, b, 12, 12, pattern, sizeof pattern));
    HOLDS(b, 0, 0, 2, 8, 9, 8);
    hal_rows_t column = {sizeof column, .width = 4, .height = 2, .src_offset = 8, .src_pitch = 12};
    OK(hal_stream_copy_2d(stream, a, b, &column));
    HOLDS(b, 3, 6, 2, 8, 9, 8);

    hal_copy_t copies[] = {{a, 0, b, 20, 4}, {b, 20, b, 16, 4}, {a, 24, b, 0, 4}};
    GIVES(OUT_OF_BOUNDS, hal_stream_copy_batch(stream, copies, 3));
    CHECK(last_error().index == 2);
    HOLDS(b, 3, 6, 2, 8, 9, 8);
    OK(hal_stream_copy_batch(stream, copies, 2));
    OK(hal_device_write(device, pattern, b, 0, 4));
    OK(hal_device_copy(device, a, 12, b, 4, 4));
    HOLDS(b, 8, 4, 2, 8, 1, 1);
    OK(hal_stream_read(stream, b, 8, &word, 4));
    CHECK(word == 2);
    hal_buffer_release(a);
    hal_buffer_release(b);
}

TEST(views_share_memory_and_say_what_they_are) {
    hal_buffer_t *whole = UPLOAD(stream, 1, 2, 3), *head = slice(whole, 0, 1), *tail = slice(whole, 1, 2);
    hal_buffer_t *frozen;
    bool overlaps;
    OK(hal_buffer_as_read_only(tail, &frozen));
    OK(hal_buffer_overlaps(head, frozen, &overlaps));
    CHECK(!overlaps && info_of(frozen).is_read_only && !info_of(whole).is_unique);
    GIVES(READ_ONLY, launch_add(stream, frozen, frozen, 1));
    OK(launch_add(stream, tail, frozen, 10));
    hal_buffer_release(head);
    hal_buffer_release(tail);
    hal_buffer_release(frozen);
    HOLDS(whole, 1, 12, 13);

    hal_buffer_retain(whole);
    CHECK(!info_of(whole).is_unique);
    hal_buffer_release(whole);

    // Opaque memory has no address to give.
    hal_buffer_info_t info = info_of(whole);
    CHECK(info.is_unique && info.kind == HAL_MEMORY_DEVICE);
    CHECK((info.host_pointer != NULL) == is_backend("host"));
    CHECK((info.device_address != 0) == (is_backend("host") || is_backend("acl")));
    hal_buffer_release(whole);
}

TEST(a_mapping_waits_for_work_and_excludes_it) {
    hal_buffer_t *pinned = alloc_pinned(8), *x = UPLOAD(stream, 1, 2);
    hal_mapping_t *mapping;
    void *data;
    sem_t *gate = close_gate(stream);
    OK(hal_stream_copy(stream, x, 0, pinned, 0, 8));
    GIVES(TIMEOUT, hal_buffer_map(pinned, HAL_ACCESS_READ, HAL_MAP_NO_WAIT, &mapping, &data));
    CHECK(mapping == NULL && data == NULL);
    open_gate(gate);
    OK(hal_buffer_map(pinned, HAL_ACCESS_READ_WRITE, 0, &mapping, &data));
    CHECK(data == info_of(pinned).host_pointer);
    ((uint32_t *)data)[1] *= 10;
    GIVES(BUSY, hal_stream_copy(stream, pinned, 0, x, 0, 8));
    hal_buffer_unmap(mapping);
    HOLDS(pinned, 1, 20);
    GIVES(INVALID_ARGUMENT, hal_buffer_map(x, HAL_ACCESS_READ, 0, &mapping, &data));

    hal_pointer_info_t pointer = {.struct_size = sizeof pointer};
    OK(hal_device_get_pointer_info(device, (char *)info_of(pinned).host_pointer + 5, &pointer));
    CHECK(pointer.kind == HAL_MEMORY_PINNED && pointer.offset == 5 && pointer.allocation_size == 8);
    GIVES(NOT_FOUND, hal_device_get_pointer_info(device, &pointer, &pointer));
    hal_buffer_release(pinned);
    hal_buffer_release(x);
}

TEST(managed_memory_and_the_workspace_serve_kernels) {
    hal_alloc_options_t options = {sizeof options, "managed", 256, .kind = HAL_MEMORY_MANAGED};
    hal_buffer_t *managed, *scratch;
    OK(hal_stream_alloc(stream, 4, &options, &managed));
    OK(hal_stream_alloc_workspace(stream, 4, &scratch));
    OK(hal_stream_fill(stream, scratch, 0, 4, "\1", 1));
    OK(hal_stream_prefetch(stream, managed, HAL_SIDE_DEVICE));
    OK(launch_add(stream, managed, scratch, 1));
    hal_buffer_release(scratch);
    HOLDS(managed, 0x01010102);
    CHECK((uintptr_t)info_of(managed).host_pointer % 256 == 0);
    hal_buffer_release(managed);
}

TEST(wrapped_host_memory_is_released_after_its_last_use) {
    const uint32_t ways[] = {0, HAL_WRAP_PINNED, HAL_WRAP_MAPPED};
    for (size_t way = 0; way < 3; way++) {
        uint32_t *words;
        hal_buffer_t *buffer;
        int releases = 0;
        CHECK(posix_memalign((void **)&words, 4096, 4096) == 0);
        words[0] = 1, words[1] = 2;
        GIVES(INVALID_ARGUMENT,
              hal_device_wrap_host_memory(device, words, 8, 8, count_release, &releases, &buffer));
        OK(hal_device_wrap_host_memory(device, words, 8, ways[way], count_release, &releases, &buffer));
        CHECK(info_of(buffer).kind == (way == 0 ? HAL_MEMORY_PAGEABLE : HAL_MEMORY_REGISTERED));
        sem_t *gate = close_gate(stream);
        OK(launch_add(stream, buffer, buffer, 5));
        hal_buffer_release(buffer);
        CHECK(releases == 0);
        open_gate(gate);
        OK(hal_stream_synchronize(stream, HAL_WAIT_FOREVER));
        CHECK(settled(&releases) == 1 && words[0] == 6 && words[1] == 7);
        free(words);
    }
}

TEST(the_pool_counts_caps_and_trims) {
    const size_t MIB = 1 << 20;
    hal_buffer_t *buffer, *refused;
    OK(hal_device_trim(device));
    OK(hal_device_reset_peaks(device, HAL_MEMORY_DEVICE));
    OK(hal_device_set_pool_cap(device, HAL_MEMORY_DEVICE, 16 * MIB));
    OK(hal_stream_alloc(stream, 6 * MIB, NULL, &buffer));
    GIVES(OUT_OF_MEMORY, hal_stream_alloc(stream, 12 * MIB, NULL, &refused));
    OK(hal_device_set_budget(device, HAL_MEMORY_DEVICE, 6 * MIB));
    GIVES(OUT_OF_MEMORY, hal_stream_alloc(stream, 1, NULL, &refused));
    hal_buffer_release(buffer);
    hal_memory_stats_t stats = stats_of(HAL_MEMORY_DEVICE);
    CHECK(stats.live == 0 && stats.peak_live == 6 * MIB && stats.reserved >= 6 * MIB);
    CHECK(stats.pool_cap == 16 * MIB && stats.budget == 6 * MIB);

    OK(hal_device_set_pool_cap(device, HAL_MEMORY_DEVICE, HAL_UNLIMITED));
    OK(hal_device_set_budget(device, HAL_MEMORY_DEVICE, HAL_UNLIMITED));
    OK(hal_device_trim(device));
    CHECK(stats_of(HAL_MEMORY_DEVICE).reserved <= stats.reserved - 6 * MIB);
    OK(hal_device_set_pool_enabled(device, HAL_MEMORY_DEVICE, false));
    stats = stats_of(HAL_MEMORY_DEVICE);
    OK(hal_stream_alloc(stream, 64, NULL, &buffer));
    hal_buffer_release(buffer);
    CHECK(stats_of(HAL_MEMORY_DEVICE).driver_frees == stats.driver_frees + 1);
    CHECK(stats.pool_cap == HAL_UNLIMITED);
    OK(hal_device_set_pool_enabled(device, HAL_MEMORY_DEVICE, true));
}

// Cuts buffers from the front of one block, and keeps the last one that comes back.
struct arena {
    hal_block_t *rest, *returned;
    int trims, releases;
};

static hal_status_t cut(void *user_data, const hal_request_t *request, size_t size, size_t alignment,
                        hal_block_t **block) {
    struct arena *arena = user_data;
    hal_block_info_t info = {.struct_size = sizeof info};
    bool is_ready;
    OK(hal_block_get_info(arena->rest, &info));
    OK(hal_block_is_ready(arena->rest, request, &is_ready));
    CHECK(is_ready && info.position % alignment == 0);
    if (size >= info.size) {
        return hal_set_last_error(HAL_ERROR_OUT_OF_MEMORY, "the arena is full");
    }
    *block = arena->rest;
    return hal_block_split(*block, size, &arena->rest);
}

static void keep(void *user_data, hal_block_t *block) {
    ((struct arena *)user_data)->returned = block;
}

static void note_trim(void *user_data) {
    ((struct arena *)user_data)->trims++;
}

static void note_release(void *user_data) {
    count_release(&((struct arena *)user_data)->releases);
}

TEST(a_programs_allocator_serves_a_stream) {
    struct arena arena = {0};
    hal_allocator_t *driver, *own;
    hal_allocator_callbacks_t callbacks = {sizeof callbacks, &arena, cut, keep, note_trim, note_release};
    OK(hal_device_get_driver_allocator(device, HAL_MEMORY_DEVICE, &driver));
    GIVES(INVALID_ARGUMENT, hal_allocator_allocate(driver, NULL, 65536, 3, &arena.rest));
    GIVES(TOO_LARGE, hal_allocator_allocate(driver, NULL, SIZE_MAX, 4096, &arena.rest));
    OK(hal_allocator_allocate(driver, NULL, 65536, 4096, &arena.rest));
    OK(hal_allocator_create(&callbacks, &own));
    OK(hal_stream_set_allocator(stream, own));
    hal_allocator_release(own);

    hal_buffer_t *x = UPLOAD(stream, 4, 5), *refused;
    GIVES(OUT_OF_MEMORY, hal_stream_alloc(stream, 65536, NULL, &refused));
    SAYS("the arena is full");
    int trims = arena.trims;
    OK(hal_device_trim(device));
    OK(hal_stream_set_allocator(stream, NULL));
    HOLDS(x, 4, 5);
    CHECK(arena.trims > trims && arena.returned == NULL && settled(&arena.releases) == 0);
    hal_buffer_release(x);
    CHECK(settled(&arena.releases) == 1);

    OK(hal_block_synchronize(arena.returned, HAL_WAIT_FOREVER));
    GIVES(INVALID_ARGUMENT, hal_block_merge(arena.rest, arena.returned));
    GIVES(INVALID_ARGUMENT, hal_block_merge(arena.rest, arena.rest));
    OK(hal_block_merge(arena.returned, arena.rest));
    OK(hal_allocator_deallocate(driver, arena.returned));
    hal_allocator_release(driver);
}

TEST(a_programs_pool_serves_the_device) {
    hal_allocator_t *below, *pool;
    hal_buffer_t *buffer;
    hal_block_t *block;
    OK(hal_device_get_allocator(device, HAL_MEMORY_DEVICE, &below));
    OK(hal_allocator_create_pool(below, 8 << 20, &pool));
    OK(hal_device_set_allocator(device, HAL_MEMORY_DEVICE, pool));
    GIVES(OUT_OF_MEMORY, hal_device_alloc(device, 9 << 20, NULL, &buffer));
    OK(hal_device_set_allocator(device, HAL_MEMORY_DEVICE, NULL));
    OK(hal_device_alloc(device, 9 << 20, NULL, &buffer));
    hal_buffer_release(buffer);
    OK(hal_allocator_allocate(pool, NULL, 4096, 64, &block));
    hal_block_destroy(block);
    OK(hal_allocator_trim(pool));
    hal_allocator_release(pool);
    hal_allocator_release(below);
}

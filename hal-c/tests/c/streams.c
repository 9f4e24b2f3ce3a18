// Devices, streams, events and callbacks.

#include "support.h"

TEST(the_device_is_listed_and_opens_again) {
    hal_device_list_t *list;
    hal_device_info_t own = {.struct_size = sizeof own}, listed = own;
    size_t count, matches = 0;
    OK(hal_device_get_info(device, &own));
    OK(hal_device_list_create(&list));
    OK(hal_device_list_get_count(list, &count));
    for (size_t i = 0; i < count; i++) {
        OK(hal_device_list_get_info(list, i, &listed));
        matches += strcmp(listed.selector, own.selector) == 0 && strcmp(listed.name, own.name) == 0;
    }
    CHECK(matches == 1);
    GIVES(OUT_OF_BOUNDS, hal_device_list_get_info(list, count, &listed));
    OK(hal_device_list_get_unavailable_count(list, &count));
    for (size_t i = 0; i < count; i++) {
        const char *backend, *reason;
        OK(hal_device_list_get_unavailable(list, i, &backend, &reason));
        CHECK(!is_backend(backend) && *reason != 0);
    }
    hal_device_list_release(list);

    hal_device_t *again, *of_stream;
    hal_support_t support;
    bool is_same, is_lost;
    OK(hal_device_open(own.selector, &again));
    OK(hal_stream_get_device(stream, &of_stream));
    hal_device_retain(again);
    hal_device_release(again);
    OK(hal_device_is_same(again, of_stream, &is_same));
    OK(hal_device_is_lost(again, &is_lost));
    OK(hal_device_get_support(again, HAL_FEATURE_GRAPHS, &support));
    CHECK(is_same && !is_lost && support != HAL_SUPPORT_NONE);
    hal_device_release(again);
    hal_device_release(of_stream);
}

TEST(waits_time_out_and_can_be_repeated) {
    hal_event_t *events[2];
    hal_stream_t *other = new_stream();
    bool is_done;
    size_t index;
    sem_t *gate = close_gate(stream);
    OK(hal_event_create(0, &events[0]));
    OK(hal_event_create(0, &events[1]));
    OK(hal_stream_record_event(stream, events[0]));
    OK(hal_stream_record_event(other, events[1]));
    GIVES(INVALID_ARGUMENT, hal_stream_wait_event(other, events[0], 0));
    OK(hal_stream_wait_event(other, events[0], HAL_WAIT_FOREVER));
    GIVES(TIMEOUT, hal_event_synchronize(events[0], 1000));
    GIVES(TIMEOUT, hal_event_synchronize_any(events, 1, 0, &index));
    GIVES(TIMEOUT, hal_stream_synchronize(other, 1000));
    GIVES(TIMEOUT, hal_device_synchronize(device, 0));
    OK(hal_event_synchronize_any(events, 2, HAL_WAIT_FOREVER, &index));
    OK(hal_event_query(events[0], &is_done));
    CHECK(index == 1 && !is_done);
    open_gate(gate);
    OK(hal_device_synchronize(device, HAL_WAIT_FOREVER));
    OK(hal_stream_query(other, &is_done));
    CHECK(is_done);

    gate = close_gate(stream);
    OK(hal_stream_record_event(stream, events[0]));
    OK(hal_stream_wait_event(other, events[0], 1000));
    GIVES(EXPIRED, hal_stream_synchronize(other, HAL_WAIT_FOREVER));
    open_gate(gate);
    hal_event_release(events[0]);
    hal_event_release(events[1]);
    hal_stream_release(other);
}

TEST(events_and_profiles_time_work) {
    hal_event_t *start, *end;
    hal_profile_t *profile;
    hal_range_t *range;
    hal_buffer_t *x = UPLOAD(stream, 0, 0);
    OK(hal_event_create(HAL_EVENT_TIMING, &start));
    OK(hal_event_create(HAL_EVENT_TIMING, &end));
    OK(hal_profile_start(device, &profile));
    OK(hal_stream_record_event(stream, start));
    OK(hal_range_begin(stream, "twice", &range));
    OK(launch_add(stream, x, x, 1));
    OK(launch_add(stream, x, x, 1));
    hal_range_end(range);
    OK(hal_stream_record_event(stream, end));

    uint64_t elapsed;
    size_t count, launches = 0, ranges = 0;
    hal_profile_entry_t entry = {.struct_size = sizeof entry};
    GIVES(INVALID_ARGUMENT, hal_profile_get_entry(profile, 0, &entry));
    OK(hal_profile_finish(profile, &count));
    for (size_t i = 0; i < count; i++) {
        OK(hal_profile_get_entry(profile, i, &entry));
        launches += !entry.is_range && strcmp(entry.name, "add") == 0 ? entry.count : 0;
        ranges += entry.is_range && strcmp(entry.name, "twice") == 0 ? entry.count : 0;
    }
    OK(hal_event_get_elapsed(start, end, &elapsed));
    CHECK(launches == 2 && ranges == 1 && elapsed > 0);
    GIVES(INVALID_ARGUMENT, hal_event_get_elapsed(end, start, &elapsed));
    hal_profile_release(profile);
    hal_event_release(start);
    hal_event_release(end);
    hal_buffer_release(x);
}

static hal_status_t run_out_of_disk(void *user_data, hal_status_t outcome) {
    (void)user_data;
    OK(outcome);
    return hal_set_last_error(HAL_ERROR_EXHAUSTED, "the disk is full");
}

static hal_status_t note_outcome(void *noted, hal_status_t outcome) {
    SAYS("the disk is full");
    *(hal_status_t *)noted = outcome;
    return HAL_SUCCESS;
}

static hal_status_t sum(void *user_data, const hal_host_span_t *buffers, size_t count) {
    const uint32_t *x = buffers[0].data;
    count_release(user_data);
    CHECK(count == 2 && buffers[0].size == 12 && buffers[1].size == 4);
    *(uint32_t *)buffers[1].data = x[0] + x[1] + x[2];
    return HAL_SUCCESS;
}

TEST(a_callbacks_failure_fails_the_stream_until_it_is_renewed) {
    hal_buffer_t *x = UPLOAD(stream, 1, 2, 3), *total = UPLOAD(stream, 0);
    hal_buffer_use_t uses[] = {{x, HAL_ACCESS_READ}, {total, HAL_ACCESS_WRITE}};
    hal_status_t noted = HAL_SUCCESS;
    int calls = 0;
    sem_t *gate = close_gate(stream);
    OK(hal_stream_add_callback(stream, run_out_of_disk, NULL));
    OK(hal_stream_add_callback(stream, note_outcome, &noted));
    OK(hal_stream_add_host_task(stream, uses, 2, sum, count_release, &calls));
    open_gate(gate);
    GIVES(EXHAUSTED, hal_stream_synchronize(stream, HAL_WAIT_FOREVER));
    SAYS("the disk is full");
    // The task was skipped and released, and one that is refused is not taken over.
    GIVES(EXHAUSTED, hal_stream_add_host_task(stream, uses, 2, sum, count_release, &calls));
    CHECK(settled(&calls) == 1 && noted == HAL_ERROR_EXHAUSTED);

    OK(hal_stream_renew(stream));
    OK(hal_stream_add_host_task(stream, uses, 2, sum, count_release, &calls));
    HOLDS(total, 6);
    CHECK(settled(&calls) == 3);
    hal_buffer_release(x);
    hal_buffer_release(total);
}

static hal_status_t wait_for_own_stream(void *stream, hal_status_t outcome) {
    OK(outcome);
    GIVES(WOULD_DEADLOCK, hal_wait_for_background_work(HAL_WAIT_FOREVER));
    return hal_stream_synchronize(stream, HAL_WAIT_FOREVER);
}

static hal_status_t answer_nonsense(void *user_data, hal_status_t outcome) {
    (void)user_data;
    return outcome + 12345;
}

TEST(a_callback_cannot_hang_or_corrupt_its_stream) {
    OK(hal_stream_add_callback(stream, wait_for_own_stream, stream));
    GIVES(WOULD_DEADLOCK, hal_stream_synchronize(stream, HAL_WAIT_FOREVER));
    OK(hal_stream_renew(stream));
    OK(hal_stream_add_callback(stream, answer_nonsense, NULL));
    GIVES(INVALID_ARGUMENT, hal_stream_synchronize(stream, HAL_WAIT_FOREVER));
    SAYS("12345");
    OK(hal_stream_renew(stream));
}

TEST(everything_can_be_released_in_flight) {
    hal_stream_options_t options = {sizeof options, "brief", HAL_PRIORITY_HIGH, HAL_STREAM_FAST_SYNC};
    hal_stream_t *brief;
    OK(hal_stream_create(device, &options, &brief));
    hal_buffer_t *x = UPLOAD(brief, 1, 2), *out = UPLOAD(brief, 0, 0);
    sem_t *gate = close_gate(brief);
    OK(launch_add(brief, out, x, 10));
    hal_buffer_release(x);
    hal_stream_release(brief);
    // This would overwrite the input if it got that memory too early.
    x = UPLOAD(stream, 7, 7);
    open_gate(gate);
    HOLDS(out, 11, 12);
    hal_buffer_release(x);
    hal_buffer_release(out);
}

// Native handles and DLPack. The Rust tests of hal-dlpack cover the exchange in depth.

#include <dlfcn.h>
#include <stdlib.h>

#include "support.h"

// A function of the driver, found as another user of it in the process would.
static void (*driver_function(const char *name))(void) {
    void *library = dlopen(is_backend("acl") ? getenv("HAL_ACL_LIBRARY") : "libOpenCL.so.1", RTLD_NOW);
    void (*function)(void) = NULL;
    CHECK(library != NULL);
    *(void **)&function = dlsym(library, name);
    CHECK(function != NULL);
    return function;
}
#define DRIVER(result, name, ...) ((result(*)(__VA_ARGS__))driver_function(#name))

static hal_status_t clear(void *noted_queue, void *queue, const hal_native_buffer_t *x, size_t count) {
    *(void **)noted_queue = queue;
    if (count == 0) {
        return HAL_SUCCESS;
    }
    int status = is_backend("acl")
        ? DRIVER(int, aclrtMemsetAsync, void *, size_t, int, size_t, void *)(
              x->memory, x->size, 0, x->size, queue)
        : DRIVER(int, clEnqueueFillBuffer, void *, void *, const void *, size_t, size_t, size_t,
                 unsigned, void *, void *)(queue, x->memory, "", 1, x->offset, x->size, 0, NULL, NULL);
    return status == 0 ? HAL_SUCCESS : HAL_ERROR_DRIVER;
}

TEST(native_work_runs_in_order_on_an_adopted_context_and_queue) {
    void *context, *device_id, *queue, *adopted_queue;
    if (!is_backend("opencl") && !is_backend("acl")) {
        GIVES(UNSUPPORTED, hal_device_get_native(device, &context, &device_id));
        GIVES(UNSUPPORTED, hal_stream_enqueue_native(stream, NULL, 0, clear, &queue));
        return;
    }
    hal_device_t *adopted;
    hal_stream_t *own;
    OK(hal_device_get_native(device, &context, &device_id));
    OK(hal_stream_enqueue_native(stream, NULL, 0, clear, &queue));
    OK(device_id ? hal_device_adopt_opencl(context, device_id, &adopted)
                 : hal_device_adopt_acl(context, &adopted));
    OK(hal_stream_adopt(adopted, queue, &own));

    hal_buffer_t *x = UPLOAD(own, 1, 2, 3), *middle = slice(x, 1, 1);
    hal_buffer_use_t use = {middle, HAL_ACCESS_WRITE};
    OK(hal_stream_enqueue_native(own, &use, 1, clear, &adopted_queue));
    CHECK(adopted_queue == queue);
    HOLDS(x, 1, 0, 3);
    hal_buffer_release(middle);
    hal_buffer_release(x);
    hal_stream_release(own);
    hal_device_release(adopted);
    OK(hal_wait_for_background_work(HAL_WAIT_FOREVER));
}

TEST(wrapped_native_memory_is_released_after_its_last_use) {
    void *context, *device_id, *memory;
    if (hal_device_get_native(device, &context, &device_id) == HAL_ERROR_UNSUPPORTED) {
        return;
    }
    if (device_id) {
        memory = DRIVER(void *, clCreateBuffer, void *, uint64_t, size_t, void *, int *)(
            context, 0, 64, NULL, NULL);
    } else {
        CHECK(DRIVER(int, aclrtSetCurrentContext, void *)(context) == 0);
        CHECK(DRIVER(int, aclrtMalloc, void **, size_t, int)(&memory, 64, 0) == 0);
    }
    hal_buffer_t *wrapped, *x = UPLOAD(stream, 1, 2);
    int releases = 0;
    CHECK(hal_device_wrap_native_memory(device, memory, 1 << 30, 0, count_release, &releases, &wrapped));
    OK(hal_device_wrap_native_memory(device, memory, 8, 0, count_release, &releases, &wrapped));
    sem_t *gate = close_gate(stream);
    OK(launch_add(stream, wrapped, x, 10));
    OK(launch_add(stream, x, wrapped, 100));
    hal_buffer_release(wrapped);
    CHECK(releases == 0);
    open_gate(gate);
    HOLDS(x, 111, 112);
    CHECK(settled(&releases) == 1);
    CHECK((device_id ? DRIVER(int, clReleaseMemObject, void *) : DRIVER(int, aclrtFree, void *))(memory) == 0);
    hal_buffer_release(x);
}

// The layout that DLPack gives these structs.
struct DLTensor {
    void *data;
    int32_t device_type, device_id, ndim;
    uint8_t code, bits;
    uint16_t lanes;
    int64_t *shape, *strides;
    uint64_t byte_offset;
};

struct DLManagedTensorVersioned {
    uint32_t major, minor;
    void *manager_ctx;
    void (*deleter)(struct DLManagedTensorVersioned *);
    uint64_t flags;
    struct DLTensor dl_tensor;
};

static void count_deletion(struct DLManagedTensorVersioned *managed) {
    count_release(managed->manager_ctx);
}

// Takes over the tensor.
static hal_buffer_t *buffer_of(hal_tensor_t *tensor) {
    hal_buffer_t *buffer;
    OK(hal_tensor_get_buffer(tensor, &buffer));
    hal_tensor_release(tensor);
    return buffer;
}

TEST(an_import_is_taken_over_only_if_it_succeeds) {
    uint32_t words[] = {1, 2, 3, 4};
    int64_t shape[] = {-3}, strides[] = {-1};
    int deletions = 0;
    struct DLManagedTensorVersioned managed = {
        1, 0, &deletions, count_deletion, 0, {words, 1, 0, 1, 1, 32, 1, shape, strides, 12}};
    hal_tensor_t *tensor;
    GIVES(INVALID_ARGUMENT, hal_dlpack_import(device, &managed, 0, &tensor));
    shape[0] = 3;
    GIVES(INVALID_ARGUMENT, hal_dlpack_import(device, &managed, HAL_DLPACK_TO_HOST, &tensor));
    OK(hal_dlpack_import(device, &managed, 0, &tensor));

    hal_layout_t layout = {.struct_size = sizeof layout};
    OK(hal_tensor_get_layout(tensor, &layout));
    CHECK(layout.rank == 1 && layout.shape[0] == 3 && layout.strides[0] == -1);
    CHECK(layout.byte_offset == 8 && layout.type_code == 1 && layout.type_bits == 32);
    hal_buffer_t *buffer = buffer_of(tensor);
    sem_t *gate = close_gate(stream);
    OK(launch_add(stream, buffer, buffer, 10));
    hal_buffer_release(buffer);
    CHECK(deletions == 0);
    open_gate(gate);
    OK(hal_stream_synchronize(stream, HAL_WAIT_FOREVER));
    CHECK(settled(&deletions) == 1 && words[0] == 1 && words[1] == 12 && words[3] == 14);
}

TEST(an_export_is_ready_and_outlives_its_handles) {
    hal_buffer_t *x = UPLOAD(stream, 1, 2, 3, 4);
    int64_t shape[] = {3};
    hal_layout_t layout = {sizeof layout, 1, shape, .byte_offset = 8, .type_code = 1, .type_bits = 32};
    hal_tensor_t *tensor;
    GIVES(OUT_OF_BOUNDS, hal_tensor_create(x, &layout, &tensor));
    layout.byte_offset = 4;
    OK(hal_tensor_create(x, &layout, &tensor));
    OK(launch_add(stream, x, x, 10));
    hal_buffer_release(x);

    int32_t type, id;
    struct DLManagedTensorVersioned *on_host;
    struct DLManagedTensor *older, *unused;
    OK(hal_tensor_get_dlpack_device(tensor, &type, &id));
    CHECK(type == (is_backend("opencl") ? 4 : is_backend("acl") ? 12 : 1) && id == 0);
    if (!is_backend("host")) {
        GIVES(UNSUPPORTED, hal_dlpack_export(tensor, HAL_DLPACK_TO_HOST, &on_host));
    }
    OK(hal_dlpack_export(tensor, HAL_DLPACK_TO_HOST | HAL_DLPACK_COPY_IF_NEEDED, &on_host));
    OK(hal_dlpack_export_unversioned(tensor, HAL_DLPACK_COPY_IF_NEEDED, &older));
    OK(hal_dlpack_export_unversioned(tensor, HAL_DLPACK_COPY, &unused));
    hal_tensor_release(tensor);
    CHECK(on_host->flags == (is_backend("host") ? 0 : 2) && on_host->dl_tensor.device_type == 1);
    CHECK(memcmp(on_host->dl_tensor.data, (uint32_t[]){12, 13, 14}, 12) == 0);
    hal_dlpack_delete(on_host);
    hal_dlpack_delete_unversioned(unused);

    OK(hal_dlpack_import_unversioned(device, older, 0, &tensor));
    x = buffer_of(tensor);
    HOLDS(x, 12, 13, 14);
    hal_buffer_release(x);
}

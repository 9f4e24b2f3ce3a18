// Records a step with a WGSL kernel as a graph, and replays it on two streams in turn.
// Usage: replay [SELECTOR], such as `replay wgpu`.

#include <hal.h>

#include <cstdint>
#include <iostream>
#include <memory>
#include <numeric>
#include <stdexcept>
#include <vector>

namespace {

void check(hal_status_t status) {
    if (status != HAL_SUCCESS) {
        throw std::runtime_error(hal_last_error_message());
    }
}

// Calls a function whose last parameter gets a handle, and owns that handle.
template <typename T, typename Function, typename... Args>
auto make(void (*release)(T *), Function function, Args... args) {
    T *handle;
    check(function(args..., &handle));
    return std::unique_ptr<T, void (*)(T *)>(handle, release);
}

constexpr char STEP[] = R"(
    @group(0) @binding(0) var<storage, read_write> next: array<u32>;
    @group(0) @binding(1) var<storage> state: array<u32>;
    @group(0) @binding(2) var<uniform> amount: u32;

    @compute @workgroup_size(64) fn rotate_and_add(@builtin(global_invocation_id) id: vec3u) {
        let count = arrayLength(&next);
        if id.x < count { next[id.x] = state[(id.x + 1u) % count] + amount; }
    })";

constexpr size_t COUNT = 1000, SIZE = COUNT * sizeof(uint32_t);
constexpr uint32_t STEPS = 10;

// Queues one step. It is the same code whether or not the stream is a recorder's.
void step(hal_stream_t *stream, hal_kernel_t *kernel, hal_buffer_t *state, uint32_t amount) {
    auto next = make(hal_buffer_release, hal_stream_alloc, stream, SIZE, nullptr);
    hal_grid_t grid = hal_grid_items(COUNT, 1, 1);
    hal_arg_t args[] = {hal_arg_buffer(next.get()), hal_arg_buffer(state),
                        hal_arg_value(&amount, sizeof amount)};
    check(hal_stream_launch(stream, kernel, &grid, args, std::size(args)));
    check(hal_stream_copy(stream, next.get(), 0, state, 0, SIZE));
}

bool run(const char *selector) {
    auto device = make(hal_device_release, hal_device_open, selector);
    auto source = make(hal_source_release, hal_source_create_wgsl, "step.wgsl", STEP);
    auto module = make(hal_module_release, hal_module_load, device.get(), source.get());
    auto kernel = make(hal_kernel_release, hal_module_get_kernel, module.get(), "rotate_and_add");
    auto even = make(hal_stream_release, hal_stream_create, device.get(), nullptr);
    auto odd = make(hal_stream_release, hal_stream_create, device.get(), nullptr);
    auto state = make(hal_buffer_release, hal_stream_alloc, even.get(), SIZE, nullptr);

    std::vector<uint32_t> numbers(COUNT);
    std::iota(numbers.begin(), numbers.end(), 0);
    check(hal_stream_write(even.get(), numbers.data(), state.get(), 0, SIZE));

    auto recorder = make(hal_recorder_release, hal_recorder_create, device.get(), "step");
    auto recording = make(hal_stream_release, hal_recorder_get_stream, recorder.get());
    step(recording.get(), kernel.get(), state.get(), 0);
    auto graph = make(hal_graph_release, hal_recorder_finish, recorder.get());

    // Each replay waits for the last one by itself, because both use `state`.
    for (uint32_t amount = 1; amount <= STEPS; amount++) {
        hal_change_t change = hal_change_arg(0, "amount", hal_arg_value(&amount, sizeof amount));
        check(hal_graph_rebind(graph.get(), &change, 1));
        check(hal_stream_replay(amount % 2 ? odd.get() : even.get(), graph.get()));
    }
    check(hal_device_read(device.get(), state.get(), 0, numbers.data(), SIZE));

    size_t right = 0;
    for (size_t i = 0; i < COUNT; i++) {
        right += numbers[i] == (i + STEPS) % COUNT + STEPS * (STEPS + 1) / 2;
    }
    hal_device_info_t info{};
    info.struct_size = sizeof info;
    check(hal_device_get_info(device.get(), &info));
    std::cout << right << " of " << COUNT << " results are right on " << info.selector << " ("
              << info.name << ")\n";
    return right == COUNT;
}

} // namespace

int main(int argc, char **argv) try {
    bool is_right = run(argc > 1 ? argv[1] : "auto");
    check(hal_wait_for_background_work(HAL_WAIT_FOREVER)); // only for leak checkers
    return is_right ? 0 : 1;
} catch (const std::exception &error) {
    std::cerr << error.what() << '\n';
    return 1;
}

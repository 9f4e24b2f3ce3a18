// What the tests of the C interface share. A failed check ends the program.

#ifndef SUPPORT_H
#define SUPPORT_H

#include <hal.h>
#include <semaphore.h>
#include <string.h>

void fail(const char *file, int line, const char *what);

#define CHECK(condition) ((condition) ? (void)0 : fail(__FILE__, __LINE__, #condition))
#define OK(call) CHECK((call) == HAL_SUCCESS)
#define GIVES(status, call) CHECK((call) == HAL_ERROR_##status)
#define SAYS(text) CHECK(strstr(hal_last_error_message(), text) != NULL)

// Checks that a buffer holds exactly these `uint32_t`.
#define HOLDS(buffer, ...) \
    CHECK(holds(buffer, (uint32_t[]){__VA_ARGS__}, sizeof((uint32_t[]){__VA_ARGS__})))
#define UPLOAD(stream, ...) \
    upload(stream, (uint32_t[]){__VA_ARGS__}, sizeof((uint32_t[]){__VA_ARGS__}))

// Defines a test, which gets a new stream of `device`. No buffer may be left when it returns.
#define TEST(name)                                                  \
    static void name(hal_stream_t *stream);                         \
    __attribute__((constructor)) static void register_##name(void) { \
        add_test(#name, name);                                      \
    }                                                               \
    static void name(__attribute__((unused)) hal_stream_t *stream)

void add_test(const char *name, void (*test)(hal_stream_t *));

extern hal_device_t *device;
// The kernel `add` sets out[i] = x[i] + amount, and may work in place.
extern hal_kernel_t *add;
extern const char ADD_WGSL[];

bool is_backend(const char *name);
hal_stream_t *new_stream(void);
hal_buffer_t *upload(hal_stream_t *stream, const void *data, size_t size);
hal_buffer_t *alloc_pinned(size_t size);
hal_buffer_t *slice(hal_buffer_t *buffer, size_t first_word, size_t words);
hal_buffer_info_t info_of(hal_buffer_t *buffer);
hal_memory_stats_t stats_of(hal_memory_kind_t kind);
hal_error_info_t last_error(void);
bool holds(hal_buffer_t *buffer, const void *data, size_t size);
hal_status_t launch_add(hal_stream_t *stream, hal_buffer_t *out, hal_buffer_t *x, uint32_t amount);

// A release function that counts its calls in an `int`.
void count_release(void *counter);
// The count, once no release is pending.
int settled(const int *counter);

// Holds a stream's later work back until the gate is opened.
sem_t *close_gate(hal_stream_t *stream);
void open_gate(sem_t *gate);

#endif

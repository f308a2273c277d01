/* Lists the devices and convolves from several threads, all of which race to be the first. */
#include <locale.h>
#include <pthread.h>
#include <signal.h>

#include "common.h"

enum { THREADS = 4, EXECUTIONS = 25 };

static void* build_and_run(void* unused) {
    (void)unused;
    OK(convolve(compiled(convolution(), NULL), 0, false));
    return NULL;
}

static void* share(void* compilation) {
    for (int i = 0; i < EXECUTIONS; i++) OK(convolve(compilation, rand() % 1000, i % 2));
    return NULL;
}

static void on_threads(void* (*work)(void*), void* argument) {
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) pthread_create(&threads[i], NULL, work, argument);
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
}

int main(void) {
    signal(SIGINT, SIG_DFL);
    on_threads(build_and_run, NULL);
    on_threads(share, compiled(convolution(), "dsp"));
    REQUIRE(signal(SIGINT, SIG_DFL) == SIG_DFL);
    REQUIRE(strcmp(setlocale(LC_ALL, NULL), "C") == 0);

    uint32_t count;
    OK(ANeuralNetworks_getDeviceCount(&count));
    for (uint32_t index = 0; index < count; index++) {
        ANeuralNetworksDevice* device;
        const char* name;
        int32_t type;
        OK(ANeuralNetworks_getDevice(index, &device));
        OK(ANeuralNetworksDevice_getName(device, &name));
        OK(ANeuralNetworksDevice_getType(device, &type));
        printf("%s %d\n", name, type);
    }
    return 0;
}

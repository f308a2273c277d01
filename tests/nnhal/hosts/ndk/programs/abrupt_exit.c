/* Exits with threads inside the library and nothing freed, and uses it in an exit handler. */
#include <pthread.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common.h"

static ANeuralNetworksCompilation* compilation;
static atomic_int executions;

static void last_words(void) {
    if (!compilation) return;
    OK(convolve(compilation, 1, true));
    puts("the exit handler ran");
}

static void* never_stop(void* asynchronous) {
    for (;; executions++) OK(convolve(compilation, 2, asynchronous != NULL));
    return NULL;
}

int main(void) {
    atexit(last_words);
    compilation = compiled(convolution(), "npu");
    pthread_t thread;
    for (long i = 0; i < 4; i++) pthread_create(&thread, NULL, never_stop, (void*)(i % 2));
    while (executions < 20) usleep(1000);

    if (fork() == 0) {
        compilation = NULL;
        exit(0);
    }
    int status;
    wait(&status);
    REQUIRE(status == 0);
    return 7;
}

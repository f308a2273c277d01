/* Creates, runs and frees everything argv[1] times, and prints how many KiB the process grew. */
#include <sys/mman.h>
#include <unistd.h>

#include "common.h"

enum { WARM_UP = 200 };

static long resident_kib(void) {
    long pages;
    FILE* file = fopen("/proc/self/statm", "r");
    REQUIRE(fscanf(file, "%*d %ld", &pages) == 1);
    fclose(file);
    return pages * sysconf(_SC_PAGESIZE) / 1024;
}

static void cycle(int number, int fd) {
    ANeuralNetworksMemory* memory;
    ANeuralNetworksBurst* burst;
    ANeuralNetworksModel* model = convolution();
    ANeuralNetworksCompilation* compilation = compiled(model, number % 3 ? "dsp" : NULL);
    OK(ANeuralNetworksMemory_createFromFd(4096, PROT_READ, fd, 0, &memory));
    OK(ANeuralNetworksBurst_create(compilation, &burst));
    OK(convolve(compilation, number, number % 2));
    ANeuralNetworksBurst_free(burst);
    ANeuralNetworksMemory_free(memory);
    ANeuralNetworksCompilation_free(compilation);
    ANeuralNetworksModel_free(model);
}

int main(int count, char** arguments) {
    REQUIRE(count == 2);
    int fd = fileno(tmpfile());
    REQUIRE(ftruncate(fd, 4096) == 0);
    for (int i = 0; i < WARM_UP; i++) cycle(i, fd);
    long before = resident_kib();
    for (int i = 0; i < atoi(arguments[1]); i++) cycle(i, fd);
    printf("%ld\n", resident_kib() - before);
    return 0;
}

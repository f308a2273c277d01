/* Runs a model of four floats on a provider through ONNX Runtime's C API, which has no header in
 * the wheel: `application LIBONNXRUNTIME MODEL`. The numbers are places in `OrtApi`. */
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    GetErrorMessage = 2, CreateEnv = 3, CreateSession = 7, Run = 9, CreateSessionOptions = 10,
    CreateTensorWithDataAsOrtValue = 49, GetTensorMutableData = 51, CreateCpuMemoryInfo = 69,
    ReleaseEnv = 92, ReleaseSession = 95, ReleaseSessionOptions = 100,
    RegisterExecutionProviderLibrary = 301, GetEpDevices = 303,
    SessionOptionsAppendExecutionProvider_V2 = 304, EpDevice_EpName = 312,
};

typedef void* (*Function)(void*, ...);
static Function* api;

#define CALL(function, ...) check(api[function](__VA_ARGS__))
#define WORD(number) ((void*)(size_t)(number))

static void check(void* status) {
    if (!status) return;
    printf("%s\n", (const char*)api[GetErrorMessage](status));
    exit(3);
}

int main(int argc, char** argv) {
    Function* (*get_base)(void) = dlsym(dlopen(argv[1], RTLD_NOW), "OrtGetApiBase");
    api = get_base()[0](WORD(23));

    void *env, *options, *session, *memory, *x, *y = NULL, **devices;
    size_t count;
    const char *name = "QNNExecutionProvider", *key = "backend_type", *value = "htp";
    CALL(CreateEnv, WORD(4), "application", &env);
    CALL(RegisterExecutionProviderLibrary, env, name, getenv("NNHAL_PROVIDER_LIBRARY"));
    CALL(GetEpDevices, env, &devices, &count);
    CALL(CreateSessionOptions, &options);
    for (size_t i = 0; i < count; i++) {
        if (strcmp(api[EpDevice_EpName](devices[i]), name)) continue;
        CALL(SessionOptionsAppendExecutionProvider_V2, options, env, devices + i, WORD(1), &key,
             &value, WORD(1));
    }
    CALL(CreateSession, env, argv[2], options, &session);

    float numbers[] = {-4, -1, 16, 9}, *results;
    int64_t shape[] = {1, 4};
    const char *input = "x", *output = "y";
    CALL(CreateCpuMemoryInfo, WORD(0), WORD(0), &memory);
    CALL(CreateTensorWithDataAsOrtValue, memory, numbers, sizeof numbers, shape, WORD(2), WORD(1), &x);
    for (int i = 0; i < 3; i++) {
        CALL(Run, session, NULL, &input, &x, WORD(1), &output, WORD(1), &y);
        CALL(GetTensorMutableData, y, &results);
        printf("%g %g %g %g\n", results[0], results[1], results[2], results[3]);
    }
    api[ReleaseSession](session);
    api[ReleaseSessionOptions](options);
    api[ReleaseEnv](env);
}

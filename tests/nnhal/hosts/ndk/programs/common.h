/* What the test programs share: checks, and one small quantised convolution. */
#include <android/NeuralNetworks.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define NN(name) ANeuralNetworks##name

#define REQUIRE(condition)                                                     \
    do {                                                                       \
        if (!(condition)) {                                                    \
            printf("%s:%d: not true: %s\n", __FILE__, __LINE__, #condition);   \
            exit(1);                                                           \
        }                                                                      \
    } while (0)

#define EXPECT(code, call)                                                               \
    do {                                                                                 \
        int got = (call);                                                                \
        if (got != ANEURALNETWORKS_##code) {                                             \
            printf("%s:%d: %s gave %d, not %s\n", __FILE__, __LINE__, #call, got, #code); \
            exit(1);                                                                     \
        }                                                                                \
    } while (0)

#define OK(call) EXPECT(NO_ERROR, call)

static inline ANeuralNetworksDevice* device_named(const char* wanted) {
    for (uint32_t index = 0;; index++) {
        ANeuralNetworksDevice* device;
        const char* name;
        OK(ANeuralNetworks_getDevice(index, &device));
        OK(ANeuralNetworksDevice_getName(device, &name));
        if (strcmp(name, wanted) == 0) return device;
    }
}

static inline void add_tensor(ANeuralNetworksModel* model, int32_t code, uint32_t rank,
                              const uint32_t* dimensions, float scale) {
    ANeuralNetworksOperandType type = {code, rank, dimensions, scale, 0};
    OK(ANeuralNetworksModel_addOperand(model, &type));
}

static inline void add_int(ANeuralNetworksModel* model, int32_t index, int32_t value) {
    add_tensor(model, ANEURALNETWORKS_INT32, 0, NULL, 0);
    OK(ANeuralNetworksModel_setOperandValue(model, index, &value, sizeof value));
}

/* A 2x2 filter over a 3x3 image. */
static inline ANeuralNetworksModel* convolution(void) {
    const uint32_t image[] = {1, 3, 3, 1}, window[] = {1, 2, 2, 1}, one[] = {1};
    const uint32_t inputs[] = {0, 1, 2, 3, 4, 5, 6}, output = 7;
    const uint8_t filter[] = {1, 2, 3, 4};
    const int32_t bias = 5;
    ANeuralNetworksModel* model;
    OK(ANeuralNetworksModel_create(&model));
    add_tensor(model, ANEURALNETWORKS_TENSOR_QUANT8_ASYMM, 4, image, 0.5f);
    add_tensor(model, ANEURALNETWORKS_TENSOR_QUANT8_ASYMM, 4, window, 0.5f);
    add_tensor(model, ANEURALNETWORKS_TENSOR_INT32, 1, one, 0.25f);
    OK(ANeuralNetworksModel_setOperandValue(model, 1, filter, sizeof filter));
    OK(ANeuralNetworksModel_setOperandValue(model, 2, &bias, sizeof bias));
    add_int(model, 3, ANEURALNETWORKS_PADDING_VALID);
    add_int(model, 4, 1);
    add_int(model, 5, 1);
    add_int(model, 6, ANEURALNETWORKS_FUSED_NONE);
    add_tensor(model, ANEURALNETWORKS_TENSOR_QUANT8_ASYMM, 4, window, 0.25f);
    OK(ANeuralNetworksModel_addOperation(model, ANEURALNETWORKS_CONV_2D, 7, inputs, 1, &output));
    OK(ANeuralNetworksModel_identifyInputsAndOutputs(model, 1, inputs, 1, &output));
    OK(ANeuralNetworksModel_finish(model));
    return model;
}

/* An unfinished compilation for the named device, or with NULL for all. */
static inline ANeuralNetworksCompilation* compilation_for(ANeuralNetworksModel* model,
                                                          const char* name) {
    ANeuralNetworksCompilation* compilation;
    if (name) {
        const ANeuralNetworksDevice* device = device_named(name);
        OK(ANeuralNetworksCompilation_createForDevices(model, &device, 1, &compilation));
    } else {
        OK(ANeuralNetworksCompilation_create(model, &compilation));
    }
    return compilation;
}

static inline ANeuralNetworksCompilation* compiled(ANeuralNetworksModel* model, const char* name) {
    ANeuralNetworksCompilation* compilation = compilation_for(model, name);
    OK(ANeuralNetworksCompilation_finish(compilation));
    return compilation;
}

/* Execute the convolution on an image made from `seed`, and check it against the formula. */
static inline int convolve(ANeuralNetworksCompilation* compilation, int seed, bool asynchronous) {
    uint8_t x[9], y[4] = {0};
    for (int i = 0; i < 9; i++) x[i] = (seed + 7 * i) % 23;
    ANeuralNetworksExecution* execution;
    OK(ANeuralNetworksExecution_create(compilation, &execution));
    OK(ANeuralNetworksExecution_setInput(execution, 0, NULL, x, sizeof x));
    OK(ANeuralNetworksExecution_setOutput(execution, 0, NULL, y, sizeof y));
    int code;
    if (asynchronous) {
        ANeuralNetworksEvent* event;
        OK(ANeuralNetworksExecution_startCompute(execution, &event));
        code = ANeuralNetworksEvent_wait(event);
        ANeuralNetworksEvent_free(event);
    } else {
        code = ANeuralNetworksExecution_compute(execution);
    }
    ANeuralNetworksExecution_free(execution);
    for (int i = 0; i < 4 && code == ANEURALNETWORKS_NO_ERROR; i++) {
        const uint8_t* corner = x + 3 * (i / 2) + i % 2;
        REQUIRE(y[i] == corner[0] + 2 * corner[1] + 3 * corner[3] + 4 * corner[4] + 5);
    }
    return code;
}

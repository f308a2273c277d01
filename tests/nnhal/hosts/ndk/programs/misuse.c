/* Each misuse gets the code that Android gives it. */
#include <sys/mman.h>
#include <unistd.h>

#include "common.h"

static const uint32_t pair[] = {2}, unknown[] = {0};
static const uint32_t add_inputs[] = {0, 1, 2}, add_output[] = {3};
static const ANeuralNetworksOperandType floats = {ANEURALNETWORKS_TENSOR_FLOAT32, 1, pair, 0, 0};
static float x[3] = {1, 2}, y[3];

/* The operands of 3 = ADD(0, 1, 2), with no operation yet. */
static NN(Model)* add_operands(const uint32_t* dimensions) {
    NN(Model)* model;
    OK(NN(Model_create)(&model));
    add_tensor(model, ANEURALNETWORKS_TENSOR_FLOAT32, 1, dimensions, 0);
    add_tensor(model, ANEURALNETWORKS_TENSOR_FLOAT32, 1, pair, 0);
    OK(NN(Model_setOperandValue)(model, 1, x, 8));
    add_int(model, 2, ANEURALNETWORKS_FUSED_NONE);
    add_tensor(model, ANEURALNETWORKS_TENSOR_FLOAT32, 1, dimensions, 0);
    return model;
}

static NN(Model)* unfinished_add(const uint32_t* dimensions) {
    NN(Model)* model = add_operands(dimensions);
    OK(NN(Model_addOperation)(model, ANEURALNETWORKS_ADD, 3, add_inputs, 1, add_output));
    OK(NN(Model_identifyInputsAndOutputs)(model, 1, add_inputs, 1, add_output));
    return model;
}

static NN(Model)* finished_add(const uint32_t* dimensions) {
    NN(Model)* model = unfinished_add(dimensions);
    OK(NN(Model_finish)(model));
    return model;
}

static NN(Execution)* execution_of(NN(Compilation)* compilation) {
    NN(Execution)* execution;
    OK(NN(Execution_create)(compilation, &execution));
    return execution;
}

static void bad_operands(void) {
    const uint32_t huge[] = {1u << 31, 1u << 31};
    const ANeuralNetworksOperandType refused[] = {
            {16, 0, NULL, 0, 0},
            {50000, 1, pair, 0, 0},
            {ANEURALNETWORKS_INT32, 1, pair, 0, 0},
            {ANEURALNETWORKS_TENSOR_FLOAT32, 1, NULL, 0, 0},
            {ANEURALNETWORKS_TENSOR_FLOAT32, 1, pair, 1, 0},
            {ANEURALNETWORKS_TENSOR_FLOAT32, 2, huge, 0, 0},
            {ANEURALNETWORKS_TENSOR_QUANT8_ASYMM, 1, pair, 0, 0},
            {ANEURALNETWORKS_TENSOR_QUANT8_ASYMM, 1, pair, 1, 256},
            {ANEURALNETWORKS_TENSOR_QUANT8_SYMM_PER_CHANNEL, 1, pair, 1, 0},
    };
    NN(Model)* model = add_operands(unknown);
    for (size_t i = 0; i < sizeof refused / sizeof *refused; i++) {
        EXPECT(BAD_DATA, NN(Model_addOperand)(model, &refused[i]));
    }
    EXPECT(BAD_DATA, NN(Model_setOperandValue)(model, 4, x, 8));
    EXPECT(BAD_DATA, NN(Model_setOperandValue)(model, -1, x, 8));
    EXPECT(BAD_DATA, NN(Model_setOperandValue)(model, 1, x, 4));
    EXPECT(BAD_DATA, NN(Model_setOperandValue)(model, 1, x, 12));
    EXPECT(BAD_DATA, NN(Model_setOperandValue)(model, 1, x, 0));
    EXPECT(BAD_DATA, NN(Model_setOperandValue)(model, 0, x, 4));
    EXPECT(UNEXPECTED_NULL, NN(Model_setOperandValue)(model, 1, NULL, 8));
    EXPECT(BAD_DATA, NN(Model_setOperandValueFromModel)(model, 1, finished_add(pair)));
    EXPECT(BAD_STATE, NN(Model_setOperandValueFromModel)(model, 1, unfinished_add(pair)));

    const float with_zero[] = {1, 0};
    const NN(SymmPerChannelQuantParams) good = {0, 2, x};
    const NN(SymmPerChannelQuantParams) bad[] = {{1, 2, x}, {0, 1, x}, {0, 2, with_zero}, {0, 2, 0}};
    add_tensor(model, ANEURALNETWORKS_TENSOR_QUANT8_SYMM_PER_CHANNEL, 1, pair, 0);
    for (int i = 0; i < 4; i++) {
        EXPECT(BAD_DATA, NN(Model_setOperandSymmPerChannelQuantParams)(model, 4, &bad[i]));
    }
    EXPECT(BAD_DATA, NN(Model_setOperandSymmPerChannelQuantParams)(model, 1, &good));
    OK(NN(Model_setOperandSymmPerChannelQuantParams)(model, 4, &good));
}

static void bad_operations(void) {
    const uint32_t missing[] = {0, 9, 2}, swapped[] = {0, 2, 1}, twice[] = {0, 0}, scalar[] = {2};
    NN(Model)* model = add_operands(pair);
    EXPECT(BAD_DATA, NN(Model_addOperation)(model, 999, 3, add_inputs, 1, add_output));
    EXPECT(BAD_DATA, NN(Model_addOperation)(model, ANEURALNETWORKS_ADD, 2, add_inputs, 1, add_output));
    EXPECT(BAD_DATA, NN(Model_addOperation)(model, ANEURALNETWORKS_ADD, 3, missing, 1, add_output));
    EXPECT(BAD_DATA, NN(Model_addOperation)(model, ANEURALNETWORKS_ADD, 3, swapped, 1, add_output));
    EXPECT(BAD_DATA, NN(Model_addOperation)(model, ANEURALNETWORKS_ADD, 3, add_inputs, 1, scalar));
    EXPECT(BAD_DATA, NN(Model_addOperation)(model, ANEURALNETWORKS_ADD, 3, add_inputs, 2, twice));
    EXPECT(BAD_DATA, NN(Model_addOperation)(model, ANEURALNETWORKS_ADD, 3, add_inputs, 0, twice));
    EXPECT(BAD_DATA, NN(Model_addOperation)(model, 50000, 1, add_inputs, 1, add_output));
    EXPECT(BAD_DATA, NN(Model_identifyInputsAndOutputs)(model, 1, missing + 1, 1, add_output));
    EXPECT(BAD_DATA, NN(Model_identifyInputsAndOutputs)(model, 2, twice, 1, add_output));
    EXPECT(BAD_DATA, NN(Model_identifyInputsAndOutputs)(model, 1, twice, 1, twice));
    EXPECT(BAD_DATA, NN(Model_identifyInputsAndOutputs)(model, 1, scalar, 1, add_output));

    /* The refusals have left no trace. */
    OK(NN(Model_addOperation)(model, ANEURALNETWORKS_ADD, 3, add_inputs, 1, add_output));
    OK(NN(Model_identifyInputsAndOutputs)(model, 1, add_inputs, 1, add_output));
    OK(NN(Model_finish)(model));
}

static void cannot_be_edited(NN(Model)* model) {
    EXPECT(BAD_STATE, NN(Model_addOperand)(model, &floats));
    EXPECT(BAD_STATE, NN(Model_setOperandValue)(model, 1, x, 8));
    EXPECT(BAD_STATE, NN(Model_addOperation)(model, ANEURALNETWORKS_ADD, 3, add_inputs, 1, add_output));
    EXPECT(BAD_STATE, NN(Model_identifyInputsAndOutputs)(model, 1, add_inputs, 1, add_output));
    EXPECT(BAD_STATE, NN(Model_relaxComputationFloat32toFloat16)(model, true));
    EXPECT(BAD_STATE, NN(Model_finish)(model));
}

static void cannot_be_compiled(NN(Model)* model) {
    const NN(Device)* cpu = device_named("cpu");
    NN(Compilation)* compilation = (NN(Compilation)*)x;
    bool supported[2];
    EXPECT(BAD_STATE, NN(Compilation_create)(model, &compilation));
    REQUIRE(compilation == NULL);
    EXPECT(BAD_STATE, NN(Compilation_createForDevices)(model, &cpu, 1, &compilation));
    EXPECT(BAD_STATE, NN(Model_getSupportedOperationsForDevices)(model, &cpu, 1, supported));
}

static void model_states(void) {
    cannot_be_edited(finished_add(pair));
    cannot_be_compiled(unfinished_add(pair));

    const uint32_t own_output[] = {0, 3, 2};
    NN(Model)* cyclic = add_operands(pair);
    OK(NN(Model_addOperation)(cyclic, ANEURALNETWORKS_ADD, 3, own_output, 1, add_output));
    OK(NN(Model_identifyInputsAndOutputs)(cyclic, 1, add_inputs, 1, add_output));
    EXPECT(BAD_DATA, NN(Model_finish)(cyclic));
    cannot_be_edited(cyclic);
    cannot_be_compiled(cyclic);

    NN(Model)* unwritten = unfinished_add(pair);
    OK(NN(Model_addOperand)(unwritten, &floats));
    EXPECT(BAD_DATA, NN(Model_finish)(unwritten));

    NN(Model_free)(cyclic);
    EXPECT(BAD_DATA, NN(Model_finish)(cyclic));
    NN(Model_free)(cyclic);
}

static void cannot_be_executed(NN(Compilation)* compilation) {
    NN(Execution)* execution;
    NN(Burst)* burst;
    uint32_t bytes;
    EXPECT(BAD_STATE, NN(Execution_create)(compilation, &execution));
    EXPECT(BAD_STATE, NN(Burst_create)(compilation, &burst));
    EXPECT(BAD_STATE, NN(Compilation_getPreferredMemoryAlignmentForInput)(compilation, 0, &bytes));
}

static void cannot_be_set(NN(Compilation)* compilation) {
    const uint8_t token[ANEURALNETWORKS_BYTE_SIZE_OF_CACHE_TOKEN] = {0};
    EXPECT(BAD_STATE, NN(Compilation_setPreference)(compilation, ANEURALNETWORKS_PREFER_LOW_POWER));
    EXPECT(BAD_STATE, NN(Compilation_setPriority)(compilation, ANEURALNETWORKS_PRIORITY_HIGH));
    EXPECT(BAD_STATE, NN(Compilation_setTimeout)(compilation, 1));
    EXPECT(BAD_STATE, NN(Compilation_setCaching)(compilation, ".", token));
    EXPECT(BAD_STATE, NN(Compilation_finish)(compilation));
}

static void compilation_states(void) {
    NN(Model)* model = finished_add(pair);
    NN(Compilation)* compilation = compilation_for(model, NULL);
    cannot_be_executed(compilation);
    EXPECT(BAD_DATA, NN(Compilation_setPreference)(compilation, 3));
    EXPECT(BAD_DATA, NN(Compilation_setPriority)(compilation, 1));
    EXPECT(BAD_DATA, NN(Compilation_setTimeout)(compilation, 1));
    OK(NN(Compilation_finish)(compilation));
    cannot_be_set(compilation);

    NN(Compilation)* floats_on_dsp = compilation_for(model, "dsp");
    EXPECT(BAD_DATA, NN(Compilation_finish)(floats_on_dsp));
    cannot_be_set(floats_on_dsp);
    cannot_be_executed(floats_on_dsp);

    const NN(Device)* listed[] = {device_named("gpu"), device_named("gpu"), NULL};
    NN(Device)* device;
    bool supported;
    EXPECT(BAD_DATA, ANeuralNetworks_getDevice(4, &device));
    EXPECT(BAD_DATA, NN(Compilation_createForDevices)(model, listed, 0, &compilation));
    EXPECT(BAD_DATA, NN(Compilation_createForDevices)(model, listed, 2, &compilation));
    EXPECT(UNEXPECTED_NULL, NN(Compilation_createForDevices)(model, listed + 1, 2, &compilation));
    EXPECT(BAD_DATA, NN(Model_getSupportedOperationsForDevices)(model, listed, 0, &supported));
    EXPECT(BAD_DATA, NN(Model_getSupportedOperationsForDevices)(model, listed, 2, &supported));
}

static void execution_states(void) {
    NN(Compilation)* compilation = compiled(finished_add(pair), "cpu");
    NN(Execution)* execution = execution_of(compilation);
    NN(Event)* event;
    uint32_t rank;
    uint64_t duration = 0;
    EXPECT(BAD_STATE, NN(Execution_getOutputOperandRank)(execution, 0, &rank));
    EXPECT(BAD_STATE, NN(Execution_getOutputOperandDimensions)(execution, 0, &rank));
    OK(NN(Execution_setInput)(execution, 0, NULL, x, 8));
    OK(NN(Execution_setOutput)(execution, 0, NULL, y, 8));
    EXPECT(BAD_STATE, NN(Execution_setInput)(execution, 0, NULL, x, 8));
    EXPECT(BAD_STATE, NN(Execution_setOutput)(execution, 0, NULL, y, 8));
    EXPECT(BAD_STATE, NN(Execution_enableInputAndOutputPadding)(execution, true));
    OK(NN(Execution_compute)(execution));

    EXPECT(BAD_STATE, NN(Execution_compute)(execution));
    EXPECT(BAD_STATE, NN(Execution_startCompute)(execution, &event));
    EXPECT(BAD_STATE, NN(Execution_setInput)(execution, 9, NULL, x, 8));
    EXPECT(BAD_STATE, NN(Execution_setReusable)(execution, true));
    EXPECT(BAD_STATE, NN(Execution_setMeasureTiming)(execution, true));
    EXPECT(BAD_STATE, NN(Execution_setTimeout)(execution, 1));
    EXPECT(BAD_STATE, NN(Execution_setLoopTimeout)(execution, 1));
    EXPECT(BAD_STATE, NN(Execution_getDuration)(execution, 0, &duration));
    REQUIRE(duration == UINT64_MAX);
    EXPECT(BAD_DATA, NN(Execution_getDuration)(execution, 4, &duration));
    EXPECT(BAD_DATA, NN(Execution_getOutputOperandRank)(execution, 1, &rank));

    NN(Execution)* unbound = execution_of(compilation);
    OK(NN(Execution_setMeasureTiming)(unbound, true));
    OK(NN(Execution_setInput)(unbound, 0, NULL, x, 8));
    EXPECT(BAD_DATA, NN(Execution_compute)(unbound));
    EXPECT(BAD_STATE, NN(Execution_setOutput)(unbound, 0, NULL, y, 8));
    EXPECT(BAD_STATE, NN(Execution_getOutputOperandRank)(unbound, 0, &rank));
    EXPECT(BAD_STATE, NN(Execution_getDuration)(unbound, 0, &duration));
}

static void bad_arguments(void) {
    const uint32_t three[] = {3}, matrix[] = {2, 1};
    const NN(OperandType) longer = {ANEURALNETWORKS_TENSOR_FLOAT32, 1, three, 0, 0};
    const NN(OperandType) wider = {ANEURALNETWORKS_TENSOR_FLOAT32, 2, matrix, 0, 0};
    const NN(OperandType) vague = {ANEURALNETWORKS_TENSOR_FLOAT32, 1, unknown, 0, 0};
    NN(Execution)* execution = execution_of(compiled(finished_add(pair), NULL));
    EXPECT(BAD_DATA, NN(Execution_setInput)(execution, 1, NULL, x, 8));
    EXPECT(BAD_DATA, NN(Execution_setOutput)(execution, -1, NULL, y, 8));
    EXPECT(BAD_DATA, NN(Execution_setInput)(execution, 0, NULL, x, 4));
    EXPECT(BAD_DATA, NN(Execution_setInput)(execution, 0, NULL, x, 12));
    EXPECT(BAD_DATA, NN(Execution_setOutput)(execution, 0, NULL, y, 4));
    EXPECT(BAD_DATA, NN(Execution_setOutput)(execution, 0, NULL, y, 12));
    EXPECT(BAD_DATA, NN(Execution_setInput)(execution, 0, &longer, x, 12));
    EXPECT(BAD_DATA, NN(Execution_setInput)(execution, 0, &wider, x, 8));
    EXPECT(BAD_DATA, NN(Execution_setOutput)(execution, 0, &vague, y, 8));
    EXPECT(UNEXPECTED_NULL, NN(Execution_setInput)(execution, 0, NULL, NULL, 8));
    EXPECT(BAD_DATA, NN(Execution_setMeasureTiming)(execution, true));
    EXPECT(BAD_DATA, NN(Execution_setTimeout)(execution, 1));

    NN(Compilation)* dynamic = compiled(finished_add(unknown), NULL);
    EXPECT(BAD_DATA, NN(Execution_setInput)(execution_of(dynamic), 0, NULL, x, 8));
    EXPECT(BAD_DATA, NN(Execution_setInput)(execution_of(dynamic), 0, &vague, x, 8));
    NN(Burst)* burst;
    OK(NN(Burst_create)(dynamic, &burst));
    EXPECT(BAD_DATA, NN(Execution_burstCompute)(execution, burst));

    NN(Memory)* memory;
    int fd = fileno(tmpfile());
    REQUIRE(ftruncate(fd, 16) == 0);
    EXPECT(BAD_DATA, NN(Memory_createFromFd)(0, PROT_READ, fd, 0, &memory));
    EXPECT(BAD_DATA, NN(Memory_createFromFd)(16, PROT_READ, -1, 0, &memory));
    EXPECT(BAD_DATA, NN(Memory_createFromFd)(17, PROT_READ, fd, 0, &memory));
    OK(NN(Memory_createFromFd)(16, PROT_READ, fd, 0, &memory));
    EXPECT(BAD_DATA, NN(Execution_setInputFromMemory)(execution, 0, NULL, memory, 12, 8));
    EXPECT(BAD_DATA, NN(Execution_setInputFromMemory)(execution, 0, NULL, memory, 0, 0));
    EXPECT(BAD_DATA, NN(Execution_setOutputFromMemory)(execution, 0, NULL, memory, 0, 8));
    EXPECT(BAD_DATA, NN(Model_setOperandValueFromMemory)(add_operands(pair), 1, memory, 12, 8));
}

int main(void) {
    bad_operands();
    bad_operations();
    model_states();
    compilation_states();
    execution_states();
    bad_arguments();
    return 0;
}

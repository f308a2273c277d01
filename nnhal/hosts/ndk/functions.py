"""The table of exported functions, from which the header, the library and the bridge derive.

`prototypes.py` explains the notation.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NoReturn

from hal import BadInput, HalError
from hal import Execution as Core
from hal.driver import DEFAULT_LOOP_TIMEOUT_NS, MAX_LOOP_TIMEOUT_NS
from hal.runtime.device import GuardedDriver
from hal.runtime.planning import CACHE_TOKEN_BYTES
from nnhal.hosts import current_session
from nnhal.hosts.handles import free
from nnhal.hosts.ndk.abi import EX_OPERATION_TYPES, NO_DURATION, RUNTIME_LEVEL
from nnhal.hosts.ndk.compilation import Burst
from nnhal.hosts.ndk.compilation import CompilationBuilder as Compilation
from nnhal.hosts.ndk.devices import device_at, lasting_string, name_of
from nnhal.hosts.ndk.events import Event, FenceEvent
from nnhal.hosts.ndk.execution import BufferExecution as Execution
from nnhal.hosts.ndk.memory import Memory
from nnhal.hosts.ndk.memory_description import MemoryDescription as MemoryDesc
from nnhal.hosts.ndk.model import ModelBuilder as Model
from nnhal.hosts.ndk.prototypes import PREFIX, Function

HANDLE_TYPES: dict[str, type] = {
    f"{PREFIX}Burst": Burst,
    f"{PREFIX}Compilation": Compilation,
    f"{PREFIX}Device": GuardedDriver,
    f"{PREFIX}Event": Event,
    f"{PREFIX}Execution": Execution,
    f"{PREFIX}Memory": Memory,
    f"{PREFIX}MemoryDesc": MemoryDesc,
    f"{PREFIX}Model": Model,
}


def _needs_android(*_: object) -> NoReturn:
    raise HalError("hardware buffers need Android", hint="use ANeuralNetworksMemory_createFromFd")


def _no_extension(*_: object) -> NoReturn:
    raise BadInput("no device has a vendor extension")


def _core(method: Callable[..., object]) -> Callable[..., object]:
    return lambda execution, *arguments: method(execution.core, *arguments)


def _for_each_side(name: str, prototype: str, handler: Callable[..., object]) -> Iterator[Function]:
    for side in ("input", "output"):
        yield Function(name.format(side.title()), prototype, partial(handler, side=side))


def _free_event(event: Event | None) -> None:
    if event:
        event.release()
    free(event)


_OPERANDS = (
    "uint32_t inputCount, const uint32_t* inputs[inputCount], "
    "uint32_t outputCount, const uint32_t* outputs[outputCount]"
)
_DEVICES = "const Device* const* devices[numDevices], uint32_t numDevices"
_REGION = "const Memory* memory, size_t offset, size_t length"
_ARGUMENT = "Execution* execution, int32_t index, const OperandType* type?"
_ROLE = "MemoryDesc* desc, const Compilation* compilation, uint32_t index, float frequency"
_PREFERRED = "const Compilation* compilation, uint32_t index, uint32_t* bytes!"
_EXTENSION = "const char* extensionName, uint16_t codeWithinExtension"
_DATA = "const void* data[length]?, size_t length"

# fmt: off
FUNCTIONS = (
    Function("_getRuntimeFeatureLevel", "", lambda: RUNTIME_LEVEL, "int64_t"),
    Function("_getDefaultLoopTimeout", "", lambda: DEFAULT_LOOP_TIMEOUT_NS, "uint64_t"),
    Function("_getMaximumLoopTimeout", "", lambda: MAX_LOOP_TIMEOUT_NS, "uint64_t"),
    Function("_getDeviceCount", "uint32_t* numDevices!", lambda: len(current_session().devices)),
    Function("_getDevice", "uint32_t devIndex, Device** device!", device_at),

    Function("Device_getName", "const Device* device, const char** name!", name_of),
    Function("Device_getType", "const Device* device, int32_t* type!", lambda device: device.type),
    Function("Device_getVersion", "const Device* device, const char** version!",
             lambda device: lasting_string(str(device.driver.version))),
    Function("Device_getFeatureLevel", "const Device* device, int64_t* featureLevel!",
             lambda device: min(device.driver.feature_level, RUNTIME_LEVEL)),
    Function("Device_wait", "const Device* device",
             lambda device: current_session().wait_for(device)),

    Function("Memory_createFromFd",
             "size_t size, int protect, int fd, size_t offset, Memory** memory!", Memory.from_fd),
    Function("Memory_createFromDesc", "const MemoryDesc* desc, Memory** memory!",
             MemoryDesc.allocate),
    Function("Memory_createFromAHardwareBuffer", "const AHardwareBuffer* ahwb, Memory** memory!",
             _needs_android),
    Function("Memory_copy", "const Memory* src, const Memory* dst", Memory.copy_to),
    Function("Memory_free", "Memory* memory?", free, "void"),

    Function("MemoryDesc_create", "MemoryDesc** desc!", MemoryDesc),
    *_for_each_side("MemoryDesc_add{}Role", _ROLE, MemoryDesc.add_role),
    Function("MemoryDesc_setDimensions",
             "MemoryDesc* desc, uint32_t rank, const uint32_t* dimensions[rank]?",
             MemoryDesc.set_dimensions),
    Function("MemoryDesc_finish", "MemoryDesc* desc", MemoryDesc.finish),
    Function("MemoryDesc_free", "MemoryDesc* desc?", free, "void"),

    Function("Model_create", "Model** model!", Model),
    Function("Model_addOperand", "Model* model, const OperandType* type", Model.add_operand),
    Function("Model_setOperandValue",
             "Model* model, int32_t index, const void* buffer[length]?, size_t length",
             Model.set_value),
    Function("Model_setOperandValueFromMemory", f"Model* model, int32_t index, {_REGION}",
             Model.set_value_from_memory),
    Function("Model_setOperandValueFromModel", "Model* model, int32_t index, const Model* value",
             Model.set_value_from_model),
    Function("Model_setOperandSymmPerChannelQuantParams",
             "Model* model, int32_t index, const SymmPerChannelQuantParams* channelQuant",
             Model.set_channel_scales),
    Function("Model_addOperation", f"Model* model, OperationType type, {_OPERANDS}",
             Model.add_operation),
    Function("Model_addOperationEx", f"Model* model, OperationTypeEx type, {_OPERANDS}",
             partial(Model.add_operation, known=EX_OPERATION_TYPES)),
    Function("Model_identifyInputsAndOutputs", f"Model* model, {_OPERANDS}",
             Model.identify_boundary),
    Function("Model_relaxComputationFloat32toFloat16", "Model* model, bool allow", Model.relax),
    Function("Model_finish", "Model* model", Model.finish),
    Function("Model_getSupportedOperationsForDevices",
             f"const Model* model, {_DEVICES}, bool* supportedOps!", Model.supported_operations),
    Function("Model_free", "Model* model?", free, "void"),

    Function("Compilation_create", "Model* model, Compilation** compilation!", Compilation),
    Function("Compilation_createForDevices",
             f"Model* model, {_DEVICES}, Compilation** compilation!", Compilation),
    Function("Compilation_setPreference", "Compilation* compilation, int32_t preference",
             Compilation.set_preference),
    Function("Compilation_setPriority", "Compilation* compilation, int priority",
             Compilation.set_priority),
    Function("Compilation_setTimeout", "Compilation* compilation, uint64_t duration",
             Compilation.set_timeout),
    Function("Compilation_setCaching",
             "Compilation* compilation, const char* cacheDir, "
             f"const uint8_t* token[{CACHE_TOKEN_BYTES}]", Compilation.set_caching),
    Function("Compilation_finish", "Compilation* compilation", Compilation.finish),
    *_for_each_side("Compilation_getPreferredMemoryAlignmentFor{}", _PREFERRED,
                    Compilation.preferred_alignment),
    *_for_each_side("Compilation_getPreferredMemoryPaddingFor{}", _PREFERRED,
                    Compilation.preferred_alignment),
    Function("Compilation_free", "Compilation* compilation?", free, "void"),

    Function("Burst_create", "Compilation* compilation, Burst** burst!", Burst),
    Function("Burst_free", "Burst* burst?", free, "void"),

    Function("Execution_create", "Compilation* compilation, Execution** execution!", Execution),
    Function("Execution_setInput", f"{_ARGUMENT}, const void* buffer[length]?, size_t length",
             partial(Execution.bind, side="input")),
    Function("Execution_setOutput", f"{_ARGUMENT}, void* buffer[length]?, size_t length",
             partial(Execution.bind, side="output")),
    *_for_each_side("Execution_set{}FromMemory", f"{_ARGUMENT}, {_REGION}", Execution.bind_memory),
    Function("Execution_enableInputAndOutputPadding", "Execution* execution, bool enable",
             Execution.enable_padding),
    Function("Execution_setReusable", "Execution* execution, bool reusable",
             _core(Core.set_reusable)),
    Function("Execution_setMeasureTiming", "Execution* execution, bool measure",
             _core(Core.set_measure_timing)),
    Function("Execution_setTimeout", "Execution* execution, uint64_t duration",
             _core(Core.set_timeout)),
    Function("Execution_setLoopTimeout", "Execution* execution, uint64_t duration",
             _core(Core.set_loop_timeout)),
    Function("Execution_compute", "Execution* execution", _core(Core.compute)),
    Function("Execution_burstCompute", "Execution* execution, Burst* burst",
             Execution.compute_in_burst),
    Function("Execution_startCompute", "Execution* execution, Event** event!", Execution.start),
    Function("Execution_startComputeWithDependencies",
             "Execution* execution, const Event* const* dependencies[numDependencies]?, "
             "uint32_t numDependencies, uint64_t duration, Event** event!", Execution.start_after),
    Function("Execution_getOutputOperandRank",
             "Execution* execution, int32_t index, uint32_t* rank!", Execution.output_rank),
    Function("Execution_getOutputOperandDimensions",
             "Execution* execution, int32_t index, uint32_t* dimensions!",
             Execution.output_dimensions),
    Function("Execution_getDuration",
             "const Execution* execution, int32_t durationCode, uint64_t* duration!",
             Execution.duration, result_on_error=NO_DURATION),
    Function("Execution_free", "Execution* execution?", free, "void"),

    Function("Event_createFromSyncFenceFd", "int syncFenceFd, Event** event!", FenceEvent),
    Function("Event_getSyncFenceFd", "const Event* event, int* syncFenceFd!",
             lambda event: event.fence(), result_on_error=-1),
    Function("Event_wait", "Event* event", lambda event: event.wait()),
    Function("Event_free", "Event* event?", _free_event, "void"),

    Function("Device_getExtensionSupport",
             "const Device* device, const char* extensionName, bool* isExtensionSupported!",
             lambda device, name: False),
    Function("Model_getExtensionOperandType", f"Model* model, {_EXTENSION}, int32_t* type!",
             _no_extension),
    Function("Model_getExtensionOperationType", f"Model* model, {_EXTENSION}, OperationType* type!",
             _no_extension),
    Function("Model_setOperandExtensionData", f"Model* model, int32_t index, {_DATA}",
             _no_extension),
    Function("Compilation_addExtensionAttribute",
             f"Compilation* compilation, {_EXTENSION}, {_DATA}", _no_extension),
    Function("Execution_addExtensionAttribute", f"Execution* execution, {_EXTENSION}, {_DATA}",
             _no_extension),

    Function("_advanceClock", "uint64_t duration",
             lambda duration_ns: current_session().advance_clock(duration_ns), prefix="NNHAL"),
)
# fmt: on

"""The HAL's vocabulary, with the numeric values of Android's `types.hal` and NDK."""

from enum import IntEnum, StrEnum

CPU = "cpu"
"""The name of the driver that is the fallback."""


class OperationType(IntEnum):
    """Operations with a numeric code: NNAPI's, the OEM one and the four `_EX` extensions."""

    ADD = 0
    AVERAGE_POOL_2D = 1
    CONCATENATION = 2
    CONV_2D = 3
    DEPTHWISE_CONV_2D = 4
    DEPTH_TO_SPACE = 5
    DEQUANTIZE = 6
    EMBEDDING_LOOKUP = 7
    FLOOR = 8
    FULLY_CONNECTED = 9
    HASHTABLE_LOOKUP = 10
    L2_NORMALIZATION = 11
    L2_POOL_2D = 12
    LOCAL_RESPONSE_NORMALIZATION = 13
    LOGISTIC = 14
    LSH_PROJECTION = 15
    LSTM = 16
    MAX_POOL_2D = 17
    MUL = 18
    RELU = 19
    RELU1 = 20
    RELU6 = 21
    RESHAPE = 22
    RESIZE_BILINEAR = 23
    RNN = 24
    SOFTMAX = 25
    SPACE_TO_DEPTH = 26
    SVDF = 27
    TANH = 28
    BATCH_TO_SPACE_ND = 29
    DIV = 30
    MEAN = 31
    PAD = 32
    SPACE_TO_BATCH_ND = 33
    SQUEEZE = 34
    STRIDED_SLICE = 35
    SUB = 36
    TRANSPOSE = 37
    ABS = 38
    ARGMAX = 39
    ARGMIN = 40
    AXIS_ALIGNED_BBOX_TRANSFORM = 41
    BIDIRECTIONAL_SEQUENCE_LSTM = 42
    BIDIRECTIONAL_SEQUENCE_RNN = 43
    BOX_WITH_NMS_LIMIT = 44
    CAST = 45
    CHANNEL_SHUFFLE = 46
    DETECTION_POSTPROCESSING = 47
    EQUAL = 48
    EXP = 49
    EXPAND_DIMS = 50
    GATHER = 51
    GENERATE_PROPOSALS = 52
    GREATER = 53
    GREATER_EQUAL = 54
    GROUPED_CONV_2D = 55
    HEATMAP_MAX_KEYPOINT = 56
    INSTANCE_NORMALIZATION = 57
    LESS = 58
    LESS_EQUAL = 59
    LOG = 60
    LOGICAL_AND = 61
    LOGICAL_NOT = 62
    LOGICAL_OR = 63
    LOG_SOFTMAX = 64
    MAXIMUM = 65
    MINIMUM = 66
    NEG = 67
    NOT_EQUAL = 68
    PAD_V2 = 69
    POW = 70
    PRELU = 71
    QUANTIZE = 72
    QUANTIZED_16BIT_LSTM = 73
    RANDOM_MULTINOMIAL = 74
    REDUCE_ALL = 75
    REDUCE_ANY = 76
    REDUCE_MAX = 77
    REDUCE_MIN = 78
    REDUCE_PROD = 79
    REDUCE_SUM = 80
    ROI_ALIGN = 81
    ROI_POOLING = 82
    RSQRT = 83
    SELECT = 84
    SIN = 85
    SLICE = 86
    SPLIT = 87
    SQRT = 88
    TILE = 89
    TOPK_V2 = 90
    TRANSPOSE_CONV_2D = 91
    UNIDIRECTIONAL_SEQUENCE_LSTM = 92
    UNIDIRECTIONAL_SEQUENCE_RNN = 93
    RESIZE_NEAREST_NEIGHBOR = 94
    QUANTIZED_LSTM = 95
    IF = 96
    WHILE = 97
    ELU = 98
    HARD_SWISH = 99
    FILL = 100
    RANK = 101
    BATCH_MATMUL = 102
    PACK = 103
    MIRROR_PAD = 104
    REVERSE = 105

    OEM_OPERATION = 10000

    CAST_EX = 50000
    GATHER_EX = 50001
    TOPK_V2_EX = 50002
    TENSORFLOW_MAX_EX = 50003


class OperandType(IntEnum):
    """NNAPI's operand types, the OEM ones, and extensions for what real model files hold."""

    FLOAT32 = 0
    INT32 = 1
    UINT32 = 2
    TENSOR_FLOAT32 = 3
    TENSOR_INT32 = 4
    TENSOR_QUANT8_ASYMM = 5
    BOOL = 6
    TENSOR_QUANT16_SYMM = 7
    TENSOR_FLOAT16 = 8
    TENSOR_BOOL8 = 9
    FLOAT16 = 10
    TENSOR_QUANT8_SYMM_PER_CHANNEL = 11
    TENSOR_QUANT16_ASYMM = 12
    TENSOR_QUANT8_SYMM = 13
    TENSOR_QUANT8_ASYMM_SIGNED = 14
    SUBGRAPH = 15

    OEM = 10000
    TENSOR_OEM_BYTE = 10001

    TENSOR_INT64 = 50000
    TENSOR_INT16 = 50001
    TENSOR_INT8 = 50002
    TENSOR_UINT8 = 50003
    TENSOR_UINT32 = 50004
    TENSOR_FLOAT64 = 50005
    TENSOR_UINT16 = 50006
    TENSOR_UINT64 = 50007

    TENSOR_QUANT_BLOCKS = 50100


class OperandLifeTime(IntEnum):
    """Where an operand's value comes from."""

    TEMPORARY_VARIABLE = 0
    SUBGRAPH_INPUT = 1
    SUBGRAPH_OUTPUT = 2
    CONSTANT_COPY = 3
    CONSTANT_REFERENCE = 4
    NO_VALUE = 5
    SUBGRAPH = 6


class FusedActivation(IntEnum):
    """A clamp applied to an operation's result."""

    NONE = 0
    RELU = 1
    RELU1 = 2
    RELU6 = 3


FusedActivationFunc = FusedActivation


class PaddingCode(IntEnum):
    """Implicit padding."""

    SAME = 1
    VALID = 2


class Layout(IntEnum):
    """The order of an image tensor's axes; the value is that of NNAPI's layout flag."""

    NHWC = 0
    NCHW = 1


class DeviceType(IntEnum):
    """The kind of processor behind a driver."""

    UNKNOWN = 0
    OTHER = 1
    CPU = 2
    GPU = 3
    ACCELERATOR = 4


class DeviceStatus(IntEnum):
    """Whether a device can take work now."""

    AVAILABLE = 0
    BUSY = 1
    OFFLINE = 2
    UNKNOWN = 3


class ResultCode(IntEnum):
    """What an application is told, as in the NDK."""

    NO_ERROR = 0
    OUT_OF_MEMORY = 1
    INCOMPLETE = 2
    UNEXPECTED_NULL = 3
    BAD_DATA = 4
    OP_FAILED = 5
    BAD_STATE = 6
    UNMAPPABLE = 7
    OUTPUT_INSUFFICIENT_SIZE = 8
    UNAVAILABLE_DEVICE = 9
    MISSED_DEADLINE_TRANSIENT = 10
    MISSED_DEADLINE_PERSISTENT = 11
    RESOURCE_EXHAUSTED_TRANSIENT = 12
    RESOURCE_EXHAUSTED_PERSISTENT = 13
    DEAD_OBJECT = 14


class ErrorStatus(IntEnum):
    """What a driver reports. These are numbered differently from `ResultCode`."""

    NONE = 0
    DEVICE_UNAVAILABLE = 1
    GENERAL_FAILURE = 2
    OUTPUT_INSUFFICIENT_SIZE = 3
    INVALID_ARGUMENT = 4
    MISSED_DEADLINE_TRANSIENT = 5
    MISSED_DEADLINE_PERSISTENT = 6
    RESOURCE_EXHAUSTED_TRANSIENT = 7
    RESOURCE_EXHAUSTED_PERSISTENT = 8

    @property
    def result_code(self) -> ResultCode:
        """The code that the application sees for this status."""
        renamed = {
            ErrorStatus.NONE: ResultCode.NO_ERROR,
            ErrorStatus.DEVICE_UNAVAILABLE: ResultCode.UNAVAILABLE_DEVICE,
            ErrorStatus.GENERAL_FAILURE: ResultCode.OP_FAILED,
            ErrorStatus.INVALID_ARGUMENT: ResultCode.BAD_DATA,
        }
        return renamed[self] if self in renamed else ResultCode[self.name]


class ExecutionPreference(IntEnum):
    """What a compilation should favour."""

    LOW_POWER = 0
    FAST_SINGLE_ANSWER = 1
    SUSTAINED_SPEED = 2


class Priority(IntEnum):
    """Relative urgency, with the HAL's values (the NDK's are 90, 100 and 110)."""

    LOW = 0
    MEDIUM = 1
    HIGH = 2


class FeatureLevel(IntEnum):
    """NNAPI feature levels. Levels 1 to 4 are HAL versions 1.0 to 1.3."""

    FEATURE_LEVEL_1 = 27
    FEATURE_LEVEL_2 = 28
    FEATURE_LEVEL_3 = 29
    FEATURE_LEVEL_4 = 30
    FEATURE_LEVEL_5 = 31
    FEATURE_LEVEL_6 = 1000006
    FEATURE_LEVEL_7 = 1000007
    FEATURE_LEVEL_8 = 1000008


class Arithmetic(StrEnum):
    """Whose rounding rules quantised kernels follow."""

    NNAPI = "nnapi"
    LITERT_REFERENCE = "litert-reference"
    LITERT_OPTIMIZED = "litert-optimized"
    XNNPACK = "xnnpack"
    ONNX = "onnx"


def describe_status(status: DeviceStatus) -> str:
    """To follow "the device is", which would mislead before "UNKNOWN"."""
    return "absent or not answering" if status is DeviceStatus.UNKNOWN else status.name

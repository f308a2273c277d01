import warnings

import pytest

from hal import BadInput, HalWarning
from sim.calibration import calibrate, read_measurements, read_profile
from tests.support.networks import chain, write_layer_list
from tests.support.shared import shared

PROFILE = """Graph: [models/b.tflite]
============================== Run Order ==============================
\t[node type]\t[first]\t[avg ms]\t[Name]
{}

============================== Top by Computation Time ==============================
"""


@pytest.fixture
def read(tmp_path):
    networks = [chain(name, 4, 4, ["CONV_2D", "RELU", "MAX_POOL_2D"]) for name in ("a", "b", "é")]
    models = write_layer_list(tmp_path / "nets.jsonl", networks)

    def read(text, reader=read_measurements, **options):
        (tmp_path / "times.txt").write_bytes(text.encode())
        return reader(tmp_path / "times.txt", models, **options)

    return read


@pytest.mark.parametrize(
    "text",
    [
        "network,latency_ms\na,1.5\né,20\n",
        "\ufeffRun 7;\r\n\r\nModel;Latency (ms)\r\na;1,5\r\né;20\r\n;\r\n",
        "time [µs]\tname\n1500\ta.tflite\n2e4\té\n",
        "network,std_ms,latency_ms\na,9,1.5\né,9,20\n",
        "network,latency_ms\na,1.5\ne\u0301,20\n",
        "network,latency_ms\na,1\né,20\na,1.5\na,2.9\n",
        "network;latency_ms\na;1.500\né;20.000\n",
        "File name;Latency\nC:\\models\\A.tflite;1,5 ms\nout/É.tflite;20000µs\n",
        "model,time,frames/s,mean (ms)\na,12:00,667,1.5\né,12:01,50,20\n",
        "model,time/s\na,0.0015\né,0.02\n",
        "modelName,latencyMs\na,1.5\né,20\n",
        "model,Inference,Load (ms),Core(s),images_s\na,1.5 ms,9,4,667\né,0.02 s,9,4,50\n",
        "model,runtime,min_ms,avg_ms,max_ms,Total time (s)\na,tf,1,1.5,2,9\né,tf,9,20,30,9\n",
        "Model,inference time\n\nmodel,First inference (us),Inference (us)\na,9,1500\né,9,20000\n",
        "model,Pixel 3 (s)\na,0.0015\né,0.02\n",
    ],
)
def test_tables_as_people_save_them_give_the_same_times(read, text):
    assert [(m.name, m.latency_ns) for m in read(text)] == [("a", 1.5e6), ("é", 20e6)]


def test_repeats_that_disagree_get_their_median_and_a_warning(read):
    with pytest.warns(HalWarning, match="the rows of `a` range from 1 ms to 90 ms"):
        (measurement,) = read("network,latency_ms\na,1\na,1.5\na,90\n")
    assert measurement.latency_ns == 1.5e6


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("network,latency_ms\na,1\nc,2", "txt:3: there is no model `c`"),
        ("network,latency_ms\na,1\n,2", "txt:3: the row names no model"),
        ("network,latency_ms\na,1\nb,0", "txt:3: the time of `b` must be positive"),
        ("network,latency_ms\na,-1", "txt:2: the time of `a` must be positive"),
        ("network,latency_ms\na,fast", "txt:2: latency_ms should be a number"),
        ("Model;Time (µs)\na;74.000\nb;2.400", "txt:2: .* could mark decimals or thousands"),
        ("network,size\na,1", "header row is missing"),
        ("network,latency_ms\n", "no measurements below the header"),
        ("network,Latency,std_ms\na,1,2", "txt:2: Latency `1` has no unit"),
        ("network,inferences/s\na,1", "has rates, but no times"),
        ("network,Min (ms),Max (ms)\na,1,2", r"be the latency: `Min \(ms\)`, `Max \(ms\)`"),
        ("network,cpu_ms,gpu_ms\na,1,2", "be the latency: `cpu_ms`, `gpu_ms`"),
        ("network,Inference time,Pixel (ms)\na,1,2", "several columns could be"),
        ("network,Compile time (s)\na,1", "no column is clearly the time of one inference"),
        ("network,img_sec\na,1", "no column is clearly"),
        ("network,FPS\na,1", "has rates, but no times"),
        ("network,Time (?s)\na,1", "has no unit"),
    ],
)
def test_a_bad_row_is_named(read, text, message):
    with pytest.raises(BadInput, match=message):
        read(text)


def test_a_column_can_be_named_with_or_without_its_unit(read):
    text = "model,CPU (ms),Compile time (s),FPS\na,1,2,3"
    assert read(text, column="cpu")[0].latency_ns == 1e6
    assert read(text, column="compile_time_s")[0].latency_ns == 2e9
    for column, message in [("FPS", "has rates"), ("CPU (s)", "no column is named `CPU")]:
        with pytest.raises(BadInput, match=message):
            read(text, column=column)


def test_rows_of_different_settings_are_not_silently_taken_for_repeats(read):
    with pytest.warns(HalWarning, match="the rows of `a` differ in `Threads`"):
        read("model,Threads,latency_ms\na,1,2\na,4,1.5\n")


@pytest.mark.parametrize("name", ["thread-s", "compile-time", "warmup", "secs", "utf16", "cp1252"])
def test_the_inference_time_is_found_in_a_real_table(name):
    table, models = f"faults/tables/{name}.csv", "latency/pixel3-quant/networks.jsonl.gz"
    first = read_measurements(shared(table), shared(models))[0]
    assert (first.name, first.latency_ns) == ("inception_v3", pytest.approx(74e6))


def test_throughput_is_no_time():
    with pytest.raises(BadInput, match="has rates, but no times"):
        read_measurements(shared("faults/tables/throughput.csv"), "zoo:kws")


def profile(*rows):
    return PROFILE.format("\n".join(f"\t{name}\t9\t{time}\t[x]" for name, time in rows))


def test_a_profile_is_matched_to_the_operations_of_the_model_that_it_names(read):
    text = profile(("QUANTIZE", 0.01), ("CONV_2D", 2), ("RELU", 0), ("MAX_POOL_2D", 0.5))
    with pytest.warns(HalWarning, match="left out: QUANTIZE at line 4"):
        measurements = read(text, read_profile)
    assert [(m.operations, m.latency_ns) for m in measurements] == [((0,), 2e6), ((2,), 0.5e6)]


INIT = "Profiling Info for Benchmark Initialization:\n"
RUNS = "INFO: Operator-wise Profiling Info for Regular Benchmark Runs:\n"
RIGHT, WRONG = (profile(("CONV_2D", t), ("RELU", t), ("MAX_POOL_2D", t)) for t in (2, 7))
CSV = """Graph: [b.tflite]
============================== Run Order ==============================
node type, start, first, avg_ms, name
CONV_2D/fast, 0, 9, 2, [x\t y]:0
RELU, 0, 9, 2, [x]:1
MAX_POOL_2D, 0, 9, 2e0, [x]:2
"""


@pytest.mark.parametrize(
    "text",
    [
        INIT + WRONG + RUNS + RIGHT,
        RUNS + RIGHT + "Delegate internal: \n" + WRONG,
        RUNS + "Primary graph profile:\n" + RIGHT + "Subgraph (index: 1) profile:\n" + WRONG,
        RUNS
        + "Primary graph (name: a) profile:\n"
        + profile()
        + "Subgraph (index: 2, name: b) profile:\n"
        + RIGHT,
        RUNS + RIGHT + INIT + WRONG,
        CSV,
    ],
)
def test_only_the_graph_that_was_run_is_read(read, text):
    with warnings.catch_warnings(action="error"):
        assert [m.latency_ns for m in read(text, read_profile)] == [2e6] * 3


def test_of_two_runs_in_one_log_the_last_is_read_with_its_own_model(read):
    first = WRONG.replace("b.tflite", "z.tflite")
    with pytest.warns(HalWarning, match="several profiles; only that at line 12"):
        assert read(RUNS + first + RUNS + RIGHT, read_profile)[0].latency_ns == 2e6


def test_a_branch_is_neither_the_main_graph_nor_a_measurement():
    log, model = shared("faults/tables/subgraph.log"), shared("faults/tflite/with_if.tflite")
    with pytest.warns(HalWarning, match="left out.*IF at line 6"):
        found = read_profile(log, model)
    assert [(m.operations, m.latency_ns) for m in found] == [((0,), 5e6), ((2,), 1e6)]


def test_a_profile_in_csv_mode_is_read():
    log, model = shared("faults/tables/csv_mode.log"), shared("models/kws_dscnn_int8.tflite")
    assert [m.latency_ns for m in read_profile(log, model)] == [1e6] * 13


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (INIT + RIGHT, "no `Run Order` table"),
        (CSV.replace("CONV_2D/fast", "Convolution (NHWC, QC8) IGEMM"), "only 2 match"),
        ("Inference (avg): 42699\n", "no `Run Order` table"),
        (profile(("TfLiteXNNPackDelegate", 3)), "only 0 match"),
        (profile(("CONV_2D", "nan")), "txt:4: the row has no valid time"),
        (profile(("CONV_2D", 1)).replace("b.tflite", "z.tflite"), "no model is named `z`"),
    ],
)
def test_a_profile_that_cannot_be_used_says_why(read, text, message):
    with pytest.raises(BadInput, match=message):
        read(text, read_profile)


@pytest.mark.parametrize(
    ("name", "models", "total_ms"),
    [
        ("zedboard-mobilenet-v1", "latency/pixel3-quant/networks.jsonl.gz", 394.183),
        ("x86-mobilenet-v2", "models/mobilenet_v2_1.0_224_uint8.tflite", 42.699),
    ],
)
def test_a_device_fitted_to_a_real_profile_gives_its_total(name, models, total_ms):
    measurements = read_profile(shared(f"latency/profiles/tflite-{name}-quant.txt"), shared(models))
    estimate = calibrate(measurements).latency.estimate(measurements[0].work)
    assert sum(m.latency_ns for m in measurements) / 1e6 == pytest.approx(total_ms, rel=0.001)
    assert estimate.latency_ns / 1e6 == pytest.approx(total_ms, rel=0.03)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("model,Time for 100 runs (ms)\na,100\n", "no column is clearly the time of one inference"),
        ("model,latency_ms,unit\na,1000,us\n", "`latency_ms` is in ms, but `unit` says us"),
    ],
)
def test_times_that_the_table_itself_casts_doubt_on_are_refused(read, text, message):
    with pytest.raises(BadInput, match=message):
        read(text)


def test_the_mean_of_many_runs_is_one_inference(read):
    assert read("model,mean of 100 runs (ms),unit\na,2,ms\n")[0].latency_ns == 2e6

# IREE's compiler and runtime: pip install iree-base-compiler iree-base-runtime
supports:
  operations: [ADD, MUL, RELU, LOGISTIC, CONV_2D, FULLY_CONNECTED, MAX_POOL_2D, RESHAPE, SOFTMAX]
  types: TENSOR_FLOAT32
  dynamic_shapes: false
command:
  format: onnx
  compile:
    - iree-import-onnx {model} -o {folder}/model.mlir
    - iree-compile {folder}/model.mlir -o {compiled} --iree-hal-target-device=local
      --iree-hal-local-target-device-backends=llvm-cpu --iree-llvmcpu-target-cpu=generic
  run: iree-run-module --module={compiled} --device=local-sync --input=@{inputs} --output=@{outputs}

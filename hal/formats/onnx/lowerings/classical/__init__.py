"""The operations of `ai.onnx.ml`, in which scikit-learn and the boosting libraries export."""

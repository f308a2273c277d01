format: 1
known_failures:
  ADD/float32: RELU6 has no upper limit

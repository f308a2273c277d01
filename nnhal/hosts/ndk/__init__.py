"""`libneuralnetworks.so`: Android's NDK interface on top of the runtime."""

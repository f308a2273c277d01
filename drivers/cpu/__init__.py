"""The reference CPU driver, which is the correctness oracle."""

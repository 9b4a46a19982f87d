"""The benchmarks of `hpca bench`. Each compares two timings from the same run, so that it holds on a noisy machine."""

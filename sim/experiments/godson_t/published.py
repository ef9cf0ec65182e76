"""The values in the paper's text and tables. No measurement depends on them."""

CITATION = (
    "Zhou Yong-Bin, Zhang Jun-Chao, Zhang Shuai and Zhang Hao, "
    "Software/Hardware Co-Design for 1-D FFT Optimization on Many-Core Architecture (2008)"
)

# Table 1, summed over its arrays, in KB.
L2_KB = {4096: 96.5, 16384: 385, 65536: 1538}
LOCAL_KB = {4096: 1.5, 16384: 5, 65536: 18}

# Fig. 8.
TRANSPOSE_SHARE = (0.17, 0.23)

# Fig. 9: with 16 banks on 64 cores, and the range of the gain over all core counts.
GFLOPS = {4096: 14.8, 16384: 21.7, 65536: 33.6}
GAIN = {4096: 4.3, 16384: 3.0, 65536: 3.6}
GAIN_RANGE = {4096: (3.6, 5.4), 16384: (3.0, 5.1), 65536: (3.6, 5.5)}
MIN_GAIN = 3

# Fig. 11, as its text describes it: cycles, then the DTA scheme's multiple of the baseline's
# ("up by 2 to 3 times", "nearly doubled" and "almost the same").
BASELINE_LATENCY = (15, 20)
LATENCY_IN_BURSTS = {
    "read_request": (2, 3),
    "write_request": (2, 2),
    "read_response": (1, 1),
}

# Figs. 12 and 13: 64K points with 64 banks on 64 cores.
GFLOPS_64_BANKS = 47.2
SPEEDUP_64_BANKS = 56.4

# Table 3: GFLOPS and percent of peak for 64K points.
MACHINES = {
    "IBM Cell": (41.8, 20.4),
    "NVIDIA GeForce 8800 GTX": (29.0, 7.4),
    "IBM Cyclops-64": (20.7, 25.8),
    "Godson-T": (GFLOPS_64_BANKS, 24.6),
}

# Eq. 10: tau_L + tau_S may be at most this times log2 of a column's points.
OVERLAP_FACTOR = 1.67

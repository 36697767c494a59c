"""The numbers that sizing rests on. Work is counted in multiply-adds, and a block's size in runs."""

STEP_WORK, PAIR_WORK, DRAW_WORK = 100, 4, 200  # to play a step, to finish a backup, to sample an entry of a model
FEW_STATES = 8  # so few are summed faster in place than by a matrix product
TINY_WORK = 10_000  # of an episode, up to which a block stays in the first-level cache
MOST_BATCH, MOST_PER_CALL = 96, 4096  # episodes. A small CPU block plays as many more in a call as it has fewer runs
OBSERVED_COST = 32  # an observer's records make an episode this much dearer
LEAPING_CALL_WORK = 3 * 10**7

# The CPU's numbers were found by timing; see docs/speed.md.
CPU_CALL_WORK = 3 * 10**8  # in one call to the device
CPU_POLICIES, CPU_CHEAP_POLICIES = 32, 96  # evaluated together
WIDE = 32  # runs in the largest block
CACHED_WORK = {"leaping": 200_000, "packed": 500_000, "dense": 80_000}  # up to which that block stays in a cache
CACHED_PAIRS = 1024  # of a stage, for packed tables
STREAMED_WORK = 1_000_000  # beyond this, one run alone is bound by memory
WIDE_SLOT_GROUPS, NARROW_SLOT_GROUPS = (12, 5), (20, 8)  # in small blocks LLVM vectorises groups of under 8 wrongly
BRIEF_WORK = 10**8  # below this much work, a job keeps the largest block size to avoid another compilation
FEW_RUNS = 8  # MDPs with more runs than this never share a block
MIXED_BLOCK = 8  # the most runs in a block of several MDPs, whose tables crowd the cache
BLOCK_TIMES = {32: 32.0, 16: 16.5, 8: 9.5, 4: 6.5, 2: 4.5}  # by size, in units of one run in the largest block
TINY_PAIRS = 24  # of a stage: too few for one run to fill vector registers
LONG_SUMS = 28  # states of a dense MDP, from which one run alone is nearly as fast as one among many

# The GPU's numbers are guesses: the engine has not been timed on one.
GPU_CALL_WORK, GPU_POLICIES = 4 * 10**10, 2**16
GPU_UNROLL = 10  # the most stages in one pass of a loop
GPU_STAGE_WORK = 10**7  # a stage's launches take as long as this
GPU_BLOCK = 2**18  # more runs at once than this add nothing
GPU_FEW_WORK = 2**28  # in an episode of an MDP's runs, below which they would leave a GPU idle
GPU_SHARE = 0.8  # of its free memory, which a block may take
GPU_WORKSPACE = 2**25  # bytes that XLA may hand to cuBLAS
WARP = 32  # threads that a GPU runs in step

"""The constants that trade one kind of cost against another, each with its reason.

None of them changes an exact result. Work is counted in *operations*: the time of one multiply-add in a
vectorised kernel.
"""

SECONDS = 1e-10
"""About how long one operation takes. It lets planning and compiling be weighed against the work itself."""

# The cost model of the planner, in operations.

WRITE = 2.5  # Storing one entry of a step's result.
GATHER = 7  # Fetching one entry of the table that a row's reading selects.
STEP = 15  # Starting a step.
SORT, SEARCH = 24, 18  # One halving, for one entry of a sort and of a binary search.
HALF_ENTRY = 8  # The least that an entry of a half costs, with its sweep.
TABULATING = 8  # Look-up tables are made by NumPy, which is this much slower than a kernel.
NUMPY_STEP = 1e5  # The interpreter's time for one step in NumPy.
NUMPY_CELL = 100  # One class of one cell, when NumPy sweeps it.
ROW = 500  # Encoding a row and storing its results.

# What fits the processor's caches.

LOOKUP_CODES = 1024  # A look-up table has at most this many readings,
LOOKUP_ENTRIES = 8192  # and this many entries (64 KiB).
FUSED_CELLS = 1e5  # A kernel that holds a row in each lane sweeps at most this many cells,
FUSED_ENTRIES = 4096  # from halves of at most this many entries.
CACHED_PEAK = 2**14  # With more live entries than this, lanes run about three times slower.
NUMPY_TILE = 2**15  # Entries that NumPy sweeps at a time.
TILE_FLOATS = 2048  # 16 KiB of the right half stay in the first cache while the left half passes by,
TILE_COLUMNS = 128  # in at most this many vectors, so that a tile's bounds stay tight.

# How hard to search for a program. A search pays only if it is short beside the work that it speeds up.

TUNED_SECONDS = 1.2e-3  # Work for each factor that justifies the second level, which takes as long,
THOROUGH_SECONDS = 5e-2  # and the third.
LONGEST_SEARCH = 10 / SECONDS  # The most work that a program past the limits is credited with.
SEARCH_GAIN = 50  # A longer search seldom makes a program cheaper by more than this factor.
WORTH_A_CUT = 3e5  # Even a quick search looks for a cut through the network once a row costs this much.
MOST_SEARCHED_FACTORS = 1500  # With more factors, a search takes long and seldom finds anything.
NEAR_REACH = 100  # A program this far past max_work gets a longer search before an interval is accepted,
FAR_REACH = 1e6  # and this far past it, before a call is refused.
ROW_REACH = (1e5, 30)  # The same for one row's program, at the second and the third level of search.
MANY_ROWS = 50_000  # More rows than this do not make larger look-up tables worthwhile.
REPEATED_CALLS = 20  # A query that was called this often is prepared for MANY_ROWS,
SHORT_CALL = 64  # in the background if its calls have no more rows than this.

# Which rows share a plan, and the prices of the routes.

CHEAP_ROW = 4e-6 / SECONDS  # Below this, sorting rows or finding repeats would cost more than it saves.
QUICK_CALL = 5e-3 / SECONDS  # The same holds for any call that takes less than this in all.
PLANNING = 0.02 / SECONDS  # Making a plan. Rows that would save less than this do not get their own.
PLANNING_A_FACTOR = 1e-4 / SECONDS  # Each factor's share of making a plan, or of lowering it for a kernel.
WORTH_SLICING = 2**25  # One row's halves may exceed the working memory if they are under so many bytes.
PROBED_ROWS = 3  # So many rows are tried to see how far their scenarios merge,
WORTH_A_PROBE = 1e7  # if a row costs more than this.
SMALLEST_POOL = 3  # Fewer interchangeable tests than this have too few patterns of blanks to save planning.
FEWEST_FACTORS = 30  # Even the smallest plan takes as long to make as one with so many more factors.
WORTH_A_QUOTE = (
    3  # A route searches for a program to price only if it could save the making of so many plans.
)
FILLED_COLUMN = 60  # Copying one cell of a row, in NumPy.
ELIMINATED_ENTRY = (
    0.25  # An entry that plain elimination meets, once the planner and its look-up tables are done.
)
UNCACHED_PEAK = 2**20  # A program with more live entries is left to NumPy, and runs at the speed of memory.
WORTH_LISTING = 2**12  # With fewer cells in all of H, to price a listing takes longer than it could save.
FEW_TOGETHER = 3  # A row in a small group takes so many times its operations, as it leaves most lanes idle.
POOL_MAKING = 1 / 3  # Of the making of another plan, since a pool's has few factors that depend on the row.
PRICED_GROUPS = 3  # With more groups of rows than this, one group's price stands for all.
SLICED_ROW, SLICED_CELL = 6e5, 50  # Taking a row's slice of a table, and summing one class of one cell of it.
ROWS_A_TABLE = 4  # With fewer rows for each table over H, their own plans are at least as quick.
SLICED_ROWS = 64  # In one task.
COUNTED_COMPLETION = 300  # Asking a score about one completion of a row, and counting it in one table.
COMPLEX_IN_NUMPY = (
    30  # A program in complex numbers, which only NumPy runs, is this much slower than a kernel.
)
MOST_READINGS = 2**16  # With at most this many possible readings, each is answered once and remembered,
ROWS_A_READING = 8  # if there are this many times more rows.
CACHE_SHARE = 1 / 8  # Of the working memory, for the plans that a query keeps.
LEAST_CACHE = 2**23  # Bytes. With less, even a small network would be planned again for each chunk.

# Which back end runs a plan.

LOADING = 0.5 / SECONDS  # Importing Numba, and loading a kernel from its cache.
ALWAYS_LANES = 1e5  # A row this cheap costs less in a vector of empty lanes than in NumPy's calls.
RESERVED = 160 * 2**20  # Bytes of memory_limit that are left for Numba, its kernels and the allocator.

# Leaving out a program's zeros and repeats.
CIRCUIT_TERM, CIRCUIT_STEP = 2000, 3e6  # Finding them, for each multiply-add and for each slot.
CIRCUIT_SHARE = 0.4  # A circuit's terms are slower than a program's, so it may have only this share.
MOST_CIRCUIT_TERMS = 2**20  # Finding them takes about 50 bytes for each, which must fit in RESERVED.

# The sizes of chunks and tasks. Larger ones spend less on the interpreter; smaller ones stay in cache, share
# out among threads, and let Ctrl-C through sooner.

FORECAST_STRETCH, LONG_JOB = 1.25, 60  # Seconds over which a rate is measured, and that earn a warning.
INSTANT = 1e-3 / SECONDS  # A call that takes less than this starts no threads.
CHUNK_ROWS = 2**14  # Rows that are encoded at a time.
THREAD_ROWS = 2048  # Fewer cheap rows than this are not worth a thread.
THREAD_SHARE = 1 / 16  # Nor is less than this share of CHUNK_WORK.
CHUNK_BYTES = 2**22  # The tables of the rows that a program runs on at a time.
CHUNK_WORK = 0.05 / SECONDS
TABULATED_AT_ONCE = 2**18  # Entries of look-up tables.
SWEEP_TASK = 2e8  # Operations in one call of the tiled sweep.
SEARCH_TASK = 2**18  # Vectors in one call of the sorted sweep.
LONG_SORT = 2**20  # A sort of more keys runs on a thread of its own, so that Ctrl-C need not wait.
PIECE_CELLS = 2e7  # Cells in one call of any other kernel,
PIECE_HEIGHT = 64  # with at least this many vectors of the left half, to pay for fetching the right one.
LIKELIEST_SIDE = 256  # The side of the blocks among which the likeliest cells are sought.
# A chunk of the dense method.
DENSE_ROWS = 1024
DENSE_BYTES = 2**27
LONGEST_SLICE = 2**22  # Entries of a left half. A longer slice gains nothing, and leaves the cache.

# Merging scenarios that are proportional.

MERGED_ENTRY = 200  # Operations to merge one entry of a half, in a kernel.
WORTH_MERGING = 96  # Merging a vector takes about as long as sweeping it against this many.
WORTH_GROUPING = 2048  # The same for grouping vectors by direction, so that whole tiles can be skipped.
TRIAL_ENTRIES = 2**18  # The largest product that is made just to see whether it merges.
WORTHWHILE_MERGE = 0.9  # A product that keeps more of its scenarios than this would only take a cut away.
ALWAYS_MERGED = 2**13  # A list with more entries is merged only if merging paid on its parts.

# The variance, where the user leaves the choice to us.

ALWAYS_VARIANCE = 10**8  # An exact result over fewer cells has it. This figure is promised in the manual.
CHEAP_VARIANCE = 0.1 / SECONDS  # An interval has it if it costs less than this.

# Sampled intervals. The first group decides which draws are made, so changing it changes sampled results.

CHEAP_NETWORK = 2e6  # If eliminating the whole network meets no more entries, one order serves every row.
WORTH_A_SECOND_ORDER = 1e4  # With more entries than this, a second order of elimination is tried.
DRAWN_VARIABLE = 40  # Operations to draw one variable, and to look up its table.
LARGEST_SCALE = 2  # Draws are made given a decision's rivals if Markov's bound is below this,
LIKELIEST_RIVALS = (
    0.9  # and their probability below this. Where turns are rare, the draws grow with the bound.
)
CELLS_LEFT_OPEN = 48  # The most telling variables of H are summed over for each draw, up to so many cells,
DEARER_IF_OPEN = 2  # if a draw then costs at most this many times as much.
MOST_RANKED = 256  # Among more variables, a few tell too little to repay ranking them all.
FIRST_LOOK = 64  # The draws at the first look.
LOOK_GROWTH = (
    1.4  # From one look of a verdict to the next, which also adds FIRST_LOOK. Each look has a fixed cost.
)
LEAST_GROWTH, MOST_GROWTH = 1.04, 4  # The same toward a tolerance, where the variance so far sets each look.
FIRST_BET = 0.3  # Of a verdict, before anything is known of the variance.
LARGEST_BET = 0.75  # A larger one pays too dearly for each term that is far from the mean.
LARGEST_PLANNED_BET = 0.9  # Toward a tolerance, where the best bet is known from the variance so far.
BOLDNESS = 0.6  # A verdict's bet, as a share of the best one for stopping
BET_HORIZON = 512  # after this many more draws. Bold bets early on would widen every later interval.
DRAWS_SAVED = 24  # The usual row takes about so many times fewer draws than the worst case.

NUMPY_DRAW = 400  # Operations for NumPy to draw one variable.
DRAW_BYTES = 2**23  # The draws that are made and scored at a time.
# The rows that go through their looks together,
SAMPLED_WORK = 1 / SECONDS
SAMPLED_BYTES = 2**26
SAMPLED_ROWS = 64  # which are at least enough to share the fixed cost of each look.

LISTED_OUTCOMES = 1024  # With more outcomes, a candidate gets an inference for each draw instead.

# Lower bounds on the cost of the exact methods. They follow from `sweep_cost`.

LEAST_CELL = 6  # Operations for a cell of rank 1 with two classes.
SORTED_VECTOR = 78  # For a vector of the longer half, in the sorted sweep.
WORTH_A_BOUND = 1e6  # With fewer cells than this, the exact methods are simply tried.

# Exact rows that cost more than their draws would. The manual promises this figure.

EXACT_JOB = 6 / SECONDS  # What one call may spend on them. With their planning, that is about ten seconds.

# The cheapest way to a verdict.

TYPICAL_DRAWS = 2048  # A verdict takes about this many.
ALWAYS_EXACT = 2e6  # A row whose exact SDP takes fewer operations than this is always exact.
LISTED_CELLS = 512  # With no more cells, an inference for each costs about what the draws would.
EXACT_CELL = 10  # Operations for one class of one cell, on a network that cuts fairly well.
ROW_PLANNING = 0.2 / SECONDS  # Planning one row by itself.

# Certified intervals.

BLOCK_ENTRY = 1000  # Operations to multiply and merge one entry of a block of H.
FIRST_POINTS = (256, 2**17)  # The fewest and most points across one standard deviation, in the first pass.
LATTICE_POINT = 7e3  # Operations for each of those points, times the square root of the number of blocks.
SHORT_PASS = 1e8  # A pass this short is refined even if the last one gained nothing.
SEPARATE_POINTS = (24, 4096)  # The fewest and most points of the lattice that serves many rows at once.
SEPARATE_ENTRY = 500  # The operations that this usually takes for each state of each variable of H.
SEPARATE_ROWS = 1024  # In a chunk.
LONGEST_CONVOLUTION = 2**24  # Points. Ctrl-C waits for one convolution.

# Choosing observations.

OPEN_TOGETHER = 2**12  # Candidates share one program if they leave no more cells than this.
SEARCH_NODE = 5e4  # The interpreter's time for one node of the search for the best set.
MOST_TABLE_ENTRIES = 2**26  # A larger table over all candidates is slower than trying their sets one by one.

# Reasons.

EVERY_SET = 2**14  # A row's beam holds this many sets over the joint states of its findings,
NARROWEST_BEAM = 3  # and at least this many.
LISTED_FINDINGS = (
    2**10
)  # With no more joint states, listing the other findings costs what drawing them would.
LISTED_TO_SHOW = 2**12  # So many are listed for the set that is shown,
LISTED_IF_CLOSE = 2**15  # and so many for one that draws have left too close to the level to tell.
ROUGH_DRAWS = 64  # To tell which sets are promising, where only a user's model can say.
ASKED_A_FINDING = 100  # Inferences that the searches make for each finding of a row, roughly.
MOST_FOR_A_SET = 2**16  # Draws. This is enough to show a level of 0.999.

# Tracking over time.
SCAN_ENTRY = 2  # Operations for one entry of a belief in one pass of the scan.
SCAN_BYTES = 2**26  # The tables and beliefs of the rows that are scanned at a time.
THREAD_ENTRIES = 2**20  # Rows with fewer entries in all are not worth a thread.
SENSOR_BYTES = 400  # For each sensor in each row of a chunk.

# The GPU. These are estimates from the card's specifications.

GPU_CHUNK_ROWS = 2**18  # Rows that are sent at a time,
GPU_RESIDENT_ROWS = 2**22  # and that are taken at a time from codes that are there already.
GPU_CHUNK_BYTES = 2**28
GPU_CHUNK_WORK = 1e11
GPU_LAUNCH_WORK = 5e11  # Multiply-adds in one launch of a sweep.
GPU_THREAD_CELLS = 10**5  # A row gets a thread of its own if it has at most this many cells,
GPU_THREAD_ENTRIES = 4096  # this many live entries,
GPU_THREAD_STEPS = 300  # and this many steps. A longer kernel takes too long to compile.
GPU_UNROLLED = 256  # Multiply-adds of a step that are unrolled. More would not stay in the instruction cache.
GPU_REGISTERS = 48  # Floats that a thread of the tiled sweep can hold without spilling any.

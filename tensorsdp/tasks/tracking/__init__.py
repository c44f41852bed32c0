"""`over_time`: results for rows that follow one another, from a belief that is carried between them.

A *unit* is one bed or machine. A chunk of rows goes through these files, in this order:

    tracker.py     the call. It reads the chunk as `LogRows`, and keeps the units' new state only if all goes well
    stamps.py      reads each row's unit and time
    timeline.py    places each row in its unit's time, or finds that it is late or repeated
    stepper.py     answers the rows that were placed, by way of the next four
    habits.py      gives each watched sensor its prior of being faulty, from how long its number has repeated
    priors.py      turns those priors into evidence
    scanner.py     carries the belief about what lasts through the rows, with tables from `row_tables.py`
    doubts.py      asks each row once more as an ordinary query, with its watched sensors' health open
    results.py     the result, whose episodes come from `episodes.py` and `episode_log.py`

`state.py` is what is held between calls, and `saving.py` writes that to a file. `model/beliefs.py` explains the axes
of a belief, and the kernels are `clocks.py`, `runs.py` and `scan.py` in `backends/numba/`.
"""

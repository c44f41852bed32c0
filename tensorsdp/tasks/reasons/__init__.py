"""Which few findings are enough for a decision, and which few changes would overturn it.

A *finding* is a cell that a row has read. Both questions are searches over edited copies of the row:

    reasons.py      the call and its table. It runs the two searches
    search.py       the fewest edits that meet a goal, whatever the goal is
    goals.py        the two goals: findings that are enough, and changes that overturn
    sufficiency.py  how often the decision stands if only some findings are kept
"""

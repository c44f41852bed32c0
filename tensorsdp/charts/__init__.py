"""`chart`: a stopping rule as a flow chart, which needs no Python.

building.py    the call. It goes through the next three, and then tests the charts on the real cases
draws.py       cases that are drawn from the network, and labelled by the full rule
growing.py     a large diagram, grown on one set of draws
pruning.py     the charts within that diagram, from safe to cheap, by a second set

flow.py        the steps of a chart, and walking rows through them
policy.py      a chart as the policy of a replay, and of `next`
contents.py    all that a chart holds, and `chart.py` the `Chart`
json_file.py   its JSON, and `page.py` its text and its page
"""

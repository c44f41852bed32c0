"""Networks from scikit-learn's naive Bayes classifiers. scikit-learn is not imported here."""

from collections.abc import Iterable, Sized
from itertools import pairwise
from typing import Any

import numpy as np

from tensorsdp.contraction.arrays import Floats
from tensorsdp.errors import NetworkError
from tensorsdp.model.bins import Interval, check_bins
from tensorsdp.model.cells import Labels
from tensorsdp.model.network import Network
from tensorsdp.model.nodes import Node, checked_names
from tensorsdp.text import quote

_ROUND_OFF = 1e-12  # Sums of sample weights can leave a certain feature's logarithm just above 0.


def from_sklearn(
    naive_bayes: Any,
    *,
    features: Iterable[str] | None = None,
    target: str = "class",
    states: Iterable[Iterable[object]] | None = None,
) -> Network:
    """From a fitted `BernoulliNB` or `CategoricalNB`. The states of `target` are `str` of each class label.

    It also takes a `Pipeline` of `KBinsDiscretizer(encode="ordinal")` and `CategoricalNB`. The features then have
    bins, and read raw numbers.

    Args:
        features: their names. By default those seen in `fit`, or else x0, x1 and so on.
        target: the name of the class variable.
        states: for each feature, the names of its values 0, 1, ..., as in `OrdinalEncoder.categories_`.
            By default "0", "1" and so on. Under `binarize=t` with t ≥ 1 they are "<=t" and ">t", since a raw
            1 would be taken for the wrong one.
    """
    kinds = _kinds(naive_bayes)
    if "Pipeline" in kinds:
        return _from_pipeline(naive_bayes, features, target, states)
    kind = type(naive_bayes).__name__
    if not kinds & {"BernoulliNB", "CategoricalNB"}:
        seen = f"the class {naive_bayes.__name__}" if isinstance(naive_bayes, type) else f"a {kind}"
        raise NetworkError(f"from_sklearn takes a fitted BernoulliNB or CategoricalNB, not {seen}")
    if not hasattr(naive_bayes, "feature_log_prob_"):
        raise NetworkError(f"this {kind} is not fitted; call its fit first")
    names = _feature_names(naive_bayes, features, target)
    if "BernoulliNB" in kinds:
        tables = list(map(_bernoulli_table, names, naive_bayes.feature_log_prob_.T))
        cut = naive_bayes.binarize
        values: list[Any] = [(0, 1) if cut is None or cut < 1 else (f"<={cut:g}", f">{cut:g}")] * len(names)
    else:
        tables = [np.exp(np.asarray(logs, float)) for logs in naive_bayes.feature_log_prob_]
        values = [range(table.shape[1]) for table in tables]
    if states is not None:
        values = _checked_states(states, names, values)
    # scikit-learn lets `class_prior` have any sum.
    prior = np.exp(np.asarray(naive_bayes.class_log_prior_, float))
    nodes: dict[str, Any] = {target: (_spelt(naive_bayes.classes_), [], prior / prior.sum())}
    for name, each, table in zip(names, values, tables, strict=True):
        nodes[name] = (_spelt(each), [target], table)
    return Network(nodes)


def _kinds(thing: object) -> set[str]:
    return {each.__name__ for each in type(thing).__mro__ if each.__module__.startswith("sklearn.")}


def _from_pipeline(pipeline: Any, features: Any, target: str, states: Any) -> Network:
    *before, last = [step for _, step in pipeline.steps if step not in (None, "passthrough")] or [None]
    binned = len(before) == 1 and "KBinsDiscretizer" in _kinds(before[0]) and before[0].encode == "ordinal"
    if not (binned and "CategoricalNB" in _kinds(last)):
        raise NetworkError(
            'from_sklearn takes a Pipeline of KBinsDiscretizer(encode="ordinal") and CategoricalNB; '
            "of any other, pass its last step, pipeline[-1]"
        )
    if features is None:
        features = getattr(before[0], "feature_names_in_", None)
    tables = from_sklearn(last, features=features, target=target).to_tables()
    labels, _, prior = tables.pop(target)
    bins = [
        [
            Interval(low, high, low > -np.inf, False)
            for low, high in pairwise([-np.inf, *edges[1:-1].tolist(), np.inf])
        ]
        for edges in before[0].bin_edges_
    ]
    names = bins if states is None else _checked_states(states, tuple(tables), bins)
    nodes: dict[str, Any] = {}
    for (name, (_, _, table)), each, intervals in zip(tables.items(), names, bins, strict=True):
        if table.shape[1] < len(each):
            raise NetworkError(f"feature {quote(name)} has {len(each)} bins, but the classifier saw fewer")
        # Under `min_categories`, some mass lies on categories that no number has. It moves into the prior.
        kept = table[:, : len(each)].sum(axis=1)
        spelt = tuple(_spelt(each))
        own = check_bins(
            dict(zip(spelt, intervals, strict=True)), spelt, f"feature {quote(name)}", exact=True
        )
        nodes[name] = Node(spelt, (target,), table[:, : len(each)] / kept[:, None]).labelled(Labels(own))
        prior = prior * kept / (prior @ kept)
    return Network({target: (labels, [], prior), **nodes})


def _feature_names(naive_bayes: Any, features: Any, target: Any) -> tuple[str, ...]:
    count = naive_bayes.n_features_in_
    if features is None:
        features = getattr(naive_bayes, "feature_names_in_", [f"x{at}" for at in range(count)])
    names = checked_names(features, "feature", "from_sklearn")
    if len(names) != count:
        raise NetworkError(f"features has {len(names)} names, but the classifier has {count} features")
    if not isinstance(target, str) or target in names:
        raise NetworkError(f"target is {quote(target)}, but must be a name that no feature has")
    return names


def _bernoulli_table(name: str, logs: Floats) -> Floats:
    if (logs > _ROUND_OFF).any():
        raise NetworkError(
            f"feature {quote(name)} has a probability above 1: it was fitted with binarize=None "
            "on values other than 0 and 1"
        )
    logs = np.minimum(logs, 0, dtype=float)
    return np.stack([np.abs(np.expm1(logs)), np.exp(logs)], axis=1)


def _checked_states(states: Any, names: tuple[str, ...], defaults: list[Any]) -> list[Any]:
    given = list(states) if isinstance(states, Iterable) else []
    if len(given) != len(names):
        raise NetworkError(f"states must have a list for each of the {len(names)} features: {quote(states)}")
    for name, each, default in zip(names, given, defaults, strict=True):
        if not isinstance(each, Sized) or isinstance(each, str | set) or len(each) != len(default):
            raise NetworkError(
                f"states: feature {quote(name)} needs a list of {len(default)} names, not {quote(each)}"
            )
    return given


def _spelt(labels: Iterable[object]) -> list[str]:
    return [str(label) or "''" for label in labels]  # A state's name cannot be empty.

"""The real tables, and the held-out figures of `learn` beside those of gradient boosting."""

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold

import tensorsdp as ts

LABELLED = ("heart", "vote", "sick", "soybean", "mushroom")


def load(data, name):
    return pd.read_csv(data / f"data/tables/{name}.csv.gz")


def for_boosting(table):
    features = table.drop(columns="label").dropna(axis=1, how="all")
    return features.astype(dict.fromkeys(features.select_dtypes(exclude="number"), "category"))


def naive_bayes_on(network, table):
    """Laplace's estimate, on the states and bins of a learned network."""
    names = [name for name in network.variables if name not in ("label", "_group")]
    query = ts.compile(network, decision=ts.most_probable("_group"), hidden=[], observed=["label", *names])
    labels, *columns = query.encode(table).T.astype(int)
    tables = {"label": (network.states("label"), [], np.bincount(labels) / len(labels))}
    for name, codes in zip(names, columns, strict=True):
        counts = np.ones((len(network.states("label")), len(network.states(name))))
        np.add.at(counts, (labels[codes >= 0], codes[codes >= 0]), 1)
        tables[name] = network.states(name), ["label"], counts / counts.sum(axis=1, keepdims=True)
    return ts.Network.from_tables(tables)


def held_out_figures(table, boosting=True, seed=0):
    """`{model: (accuracy, log loss)}` over three folds. A state that a fold never saw is a gap."""
    found, labels, features = {}, table.label.to_numpy(), for_boosting(table)
    for fitted, held in StratifiedKFold(3, shuffle=True, random_state=seed).split(table, labels):
        network, classes = ts.learn(table.iloc[fitted], "label"), np.unique(labels)
        for name, each in {
            "learn": network,
            "naive Bayes": naive_bayes_on(network, table.iloc[fitted]),
        }.items():
            rows = table.iloc[held].copy()
            for column in set(each.variables).intersection(rows):
                if not each.bins(column) and rows[column].dtype.kind not in "fi":
                    rows[column] = rows[column].where(rows[column].isin(each.states(column)))
            query = ts.compile(each, decision=ts.most_probable("label"), hidden=[])
            order = list(map(each.states("label").index, classes))
            found.setdefault(name, np.zeros((len(table), len(classes))))[held] = query.posteriors(
                rows, ["label"]
            )["label"][:, order]
        if boosting:
            model = HistGradientBoostingClassifier(random_state=0).fit(features.iloc[fitted], labels[fitted])
            found.setdefault("boosting", np.zeros((len(table), len(classes))))[held] = model.predict_proba(
                features.iloc[held]
            )
    return {
        name: (float((classes[each.argmax(axis=1)] == labels).mean()), log_loss(labels, each))
        for name, each in found.items()
    }

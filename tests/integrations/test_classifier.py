import numpy as np
import polars as pl
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import tensorsdp as ts
from tensorsdp.integrations.sklearn import SDPClassifier
from tests.learning.test_learn import clinic


def features_and_labels():
    table = clinic().dropna(subset="ill").assign(same=1.0, nothing=np.nan)
    return table.drop(columns="ill"), table.ill


def deployed():
    return make_pipeline(
        make_column_transformer((OneHotEncoder(), ["ward"]), remainder=StandardScaler()), LogisticRegression()
    )


@pytest.mark.filterwarnings("ignore::tensorsdp.ReadingWarning")
@parametrize_with_checks([SDPClassifier(), SDPClassifier(LogisticRegression())])
def test_the_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", [None, deployed()])
def test_rows_with_gaps_in_a_search(estimator):
    X, y = features_and_labels()
    assert cross_val_score(SDPClassifier(estimator), X, y, cv=3).mean() > 0.9
    best = GridSearchCV(SDPClassifier(estimator), {"seed": [0, 1]}, cv=2).fit(X, y).best_estimator_
    sdp, complete = best.sdp(X), (X.fever.notna() & X.pain.notna()).to_numpy()
    assert (sdp[complete] == 1).all() and sdp.min() < 0.9 and (best.stable(X) == (sdp >= 0.95)).mean() > 0.95
    assert best.predict_proba(X).sum(axis=1) == pytest.approx(1)
    assert (
        estimator is None
        or (best.predict(X[complete]) == best.estimator_.predict(X[complete].fillna(0))).all()
    )
    assert (
        SDPClassifier(estimator, seed=best.seed).fit(pl.from_pandas(X), y).predict(pl.from_pandas(X))
        == best.predict(X)
    ).all()


def test_a_category_that_fit_never_saw_is_a_gap():
    X, y = features_and_labels()
    model = SDPClassifier().fit(X, y)
    with pytest.warns(ts.ReadingWarning, match="'pain': 9 looks like a gap code.*such a cell is a gap"):
        found = model.predict_proba(X[:2].assign(pain=9))
    assert found == pytest.approx(model.predict_proba(X[:2].assign(pain=np.nan)))

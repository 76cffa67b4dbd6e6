"""Tunes a classifier on an unprocessed DataFrame, with a grid search and early stopping.

Usage: python tuning.py [PARQUET_FILE]

The file must have a binary column named `target`. The default is synthetic customer churn data.
"""

import sys

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, train_test_split

import gbrs


def make_churn_data(row_count: int = 8000) -> pd.DataFrame:
    """Generate subscriber records with strings, dates, booleans and missing values.

    Parameters
    ----------
    row_count : int, default=8000
        The number of subscribers.

    Returns
    -------
    DataFrame
        Five features, and the label in the column `target`.
    """
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "plan": rng.choice(["free", "basic", "family", "student"], row_count),
            "region": rng.choice([f"region {index}" for index in range(40)], row_count),
            "signup_date": pd.Timestamp("2020-01-01")
            + pd.to_timedelta(rng.integers(0, 1500, row_count), "D"),
            "usage_hours": np.where(
                rng.random(row_count) < 0.1, np.nan, rng.gamma(2, 5, row_count)
            ),
            "pays_by_card": rng.random(row_count) < 0.6,
        }
    )
    log_odds = (
        1.5 * (frame["plan"] == "free")
        + frame["region"].str.endswith("7")
        - frame["usage_hours"].fillna(0) / 6
        + 2 * ((frame["signup_date"] > "2023-01-01") & ~frame["pays_by_card"])
    )
    has_churned = log_odds + rng.logistic(size=row_count) > 0
    return frame.assign(target=np.where(has_churned, "churned", "retained"))


def main() -> None:
    """Tune a model, and print its held-out AUC, its feature importances and one decision path."""
    X = pd.read_parquet(sys.argv[1]) if len(sys.argv) > 1 else make_churn_data()
    y = X.pop("target")
    X_train, X_test, y_train, y_test = train_test_split(X, y, stratify=y, random_state=0)

    # The features need no encoding or imputation. Each fit holds out 10% of its training rows for
    # early stopping.
    estimator = gbrs.GBRSClassifier(
        n_estimators=2000, learning_rate=0.1, early_stopping_rounds=20, validation_fraction=0.1
    )
    param_grid = {"max_depth": [2, 4, 6], "colsample_bynode": [0.5, 1]}
    search = GridSearchCV(estimator, param_grid, scoring="neg_log_loss", cv=3).fit(X_train, y_train)
    best_model = search.best_estimator_

    print(f"best parameters {search.best_params_}, {best_model.best_iteration + 1} rounds")
    print(f"held-out AUC {roc_auc_score(y_test, best_model.predict_proba(X_test)[:, 1]):.3f}")
    importances = pd.Series(best_model.feature_importances_, index=X.columns)
    print(importances.nlargest(5).round(3).to_string())

    row = X_test.iloc[0].to_dict()
    print(f"prediction for the first test row: {best_model.predict(row).item()!r}")
    print("decision path in the first tree:")
    for path_step in best_model.explain_prediction(row).steps[0].path:
        print(f"  {path_step}")


if __name__ == "__main__":
    main()

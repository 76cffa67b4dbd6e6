"""Data with a high-cardinality feature, and a model of it, for the tests of `preset="auto"`."""

import numpy as np
import pandas as pd

import gbrs

SQUARED_ERROR = {"objective": "reg:squarederror"}


def make_shop_data(row_count=1500, shop_count=120, seed=0, class_count=2):
    """Return a frame whose "shop" column has rare categories and missing values, and its labels.

    Each shop has an effect on the labels that does not depend on `seed`. `class_count=0` gives
    regression targets.
    """
    shop_effects = np.random.default_rng(0).normal(size=shop_count + 1)
    shop_names = np.array([*(f"shop {index}" for index in range(shop_count)), None], object)

    rng = np.random.default_rng(seed)
    is_missing = rng.random(row_count) < 0.05
    shop_indices = (shop_count * rng.random(row_count) ** 2).astype(int)
    shop_indices[is_missing] = shop_count
    frame = pd.DataFrame(
        {
            "size": rng.normal(size=row_count),
            "shop": shop_names[shop_indices],
            "day": rng.choice(list("abcde"), row_count),
        }
    )
    signal = shop_effects[shop_indices] + frame["size"] + (frame["day"] == "a")
    score = (signal + rng.normal(size=row_count)).to_numpy()
    if class_count == 0:
        return frame, score
    return frame, np.digitize(score, np.linspace(-2, 2, class_count + 1)[1:-1])


def make_auto_booster(params=None, **keywords):
    return gbrs.Booster(params, preset="auto", **keywords)


def dump_trees(model):
    return model.get_dump(with_stats=True)


X_TRAIN, Y_TRAIN = make_shop_data()
X_TEST, Y_TEST = make_shop_data(4000, seed=1)
# Unknown categories become missing values, so that predictions emit no warning.
X_TEST["shop"] = X_TEST["shop"].where(X_TEST["shop"].isin(X_TRAIN["shop"]))
AUTO_MODEL = make_auto_booster().fit(X_TRAIN, Y_TRAIN)

"""Tests training callbacks."""

import pytest
from sklearn import metrics

import gbrs
from gbrs.callback import EarlyStopping, LearningRateScheduler, TrainingCallback
from support.training import TEST_SET, TRAIN_SET, X_TEST, Y_TEST, X, fit_with_early_stopping, y


def test_refit_resets_model_and_callback_state():
    early_stopping = EarlyStopping(rounds=5)
    model = gbrs.Booster()
    for _ in range(2):
        callbacks = [early_stopping, LearningRateScheduler([0.3] * 100)]
        model.fit(*TRAIN_SET, eval_set=TEST_SET, callbacks=callbacks)
        assert model.get_dump() == fit_with_early_stopping().get_dump()

    model.fit(*TRAIN_SET, callbacks=[LearningRateScheduler(lambda _: 0.9)])
    model.fit(*TRAIN_SET)
    assert model.get_dump() == gbrs.Booster().fit(*TRAIN_SET).get_dump()
    assert not hasattr(model, "best_iteration")
    assert model.evals_result() == {}


def test_explain_uses_scheduled_learning_rate():
    scheduler = LearningRateScheduler([0.5, 0.125, 1])
    model = gbrs.Booster(n_estimators=3).fit(X, y, callbacks=[scheduler])
    trees = [model.explain(X, y, round_index).trees[0] for round_index in range(3)]
    leaves = [max(tree.leaves, key=lambda leaf: leaf.output) for tree in trees]
    assert [leaf.value / leaf.output for leaf in leaves] == pytest.approx([0.5, 0.125, 1])


def test_callback_can_set_params_and_stop_training():
    class ParamUpdater(TrainingCallback):
        def before_iteration(self, model, epoch, evals_log):
            model.set_param({"max_bin": 2 + epoch, "min_samples_leaf": 1 + epoch})
            return epoch == 4

    model = gbrs.Booster().fit(*TRAIN_SET, eval_set=TEST_SET, callbacks=[ParamUpdater()])
    assert model.num_boosted_rounds() == 4
    expected = metrics.log_loss(Y_TEST, model.predict(X_TEST))
    assert model.evals_result()["validation_0"]["logloss"][-1] == pytest.approx(expected)


def test_train_returns_booster_that_callbacks_received():
    class BoosterRecorder(TrainingCallback):
        def after_iteration(self, model, epoch, evals_log):
            self.booster = model
            return False

    recorder = BoosterRecorder()
    booster = gbrs.train({}, TRAIN_SET, 2, callbacks=[recorder])
    assert booster is recorder.booster

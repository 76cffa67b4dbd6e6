"""`DaskDMatrix`: a dataset whose partitions stay on the workers of a cluster."""

from collections.abc import Sequence
from typing import Any

import dask
import numpy as np

from gbrs.dask.client import Client, resolve_client
from gbrs.dask.partitions import DaskCollection, split_into_partitions, summarize_partition
from gbrs.dask.shard import ShardSpec
from gbrs.data.arrays import ArrayLike


class DaskDMatrix:
    """Data for `gbrs.dask.train` and `gbrs.dask.predict`.

    The constructor computes the partitions, which stay on their workers. Each per-row argument is a
    Dask array, dataframe or series that is partitioned like `data`.

    Parameters
    ----------
    client : distributed.Client or None
        A synchronous client. `None` selects the default client.
    data : Dask array or dataframe of shape (n_rows, n_features)
        The features.
    label : Dask collection of shape (n_rows,) or (n_rows, n_targets), optional
        The labels.
    weight : Dask collection of shape (n_rows,), optional
        The sample weights.
    base_margin : Dask collection of shape (n_rows,) or (n_rows, n_outputs), optional
        Each row's initial margin, which replaces the base score.
    qid : Dask collection of shape (n_rows,), optional
        For ranking, each row's query id. The rows of a query must be in one partition.
    group : None
        Not supported. Use `qid`.
    label_lower_bound, label_upper_bound : Dask collection of shape (n_rows,), optional
        For `survival:aft`, the bounds on each row's survival time.
    missing : float, optional
        A value that denotes a missing value, in addition to NaN. The default is the model's.
    feature_names : sequence of str, optional
        A name for each column.
    feature_types : sequence of str or str, optional
        "c" for each numeric column that contains categories, and "q" for each other column.
    feature_weights : array-like of shape (n_features,) or dict, optional
        Overrides the parameter of that name.
    silent : bool, default=False
        Accepted for compatibility with XGBoost, and ignored.
    enable_categorical : bool, default=True
        Accepted for compatibility with XGBoost, and ignored.
    """

    def __init__(
        self,
        client: Client | None,
        data: DaskCollection,
        label: DaskCollection | None = None,
        *,
        weight: DaskCollection | None = None,
        base_margin: DaskCollection | None = None,
        qid: DaskCollection | None = None,
        group: Any = None,
        label_lower_bound: DaskCollection | None = None,
        label_upper_bound: DaskCollection | None = None,
        missing: float | None = None,
        feature_names: Sequence[str] | None = None,
        feature_types: Sequence[str] | str | None = None,
        feature_weights: ArrayLike | None = None,
        silent: bool = False,
        enable_categorical: bool = True,
    ) -> None:
        if group is not None:
            raise ValueError(
                "group is not supported, because query sizes cannot be aligned with the "
                "partitions. Pass each row's query id as qid."
            )
        (feature_weights,) = dask.compute(feature_weights)
        client = resolve_client(client)
        delayed_partitions = split_into_partitions(
            {
                "data": data,
                "label": label,
                "weight": weight,
                "base_margin": base_margin,
                "qid": qid,
                "label_lower_bound": label_lower_bound,
                "label_upper_bound": label_upper_bound,
            }
        )
        # Each field has its own future, because a task that combined them could move the features.
        futures = iter(
            client.compute([value for fields in delayed_partitions for value in fields.values()])
        )
        self.partitions = [
            {name: next(futures) for name in fields} for fields in delayed_partitions
        ]
        summaries = client.gather(
            [
                {name: client.submit(summarize_partition, name, fields[name]) for name in fields}
                for fields in self.partitions
            ]
        )

        self.row_counts = [summary["data"].row_count for summary in summaries]
        for index, summary in enumerate(summaries):
            for name, info in summary.items():
                if info.row_count != self.row_counts[index]:
                    raise ValueError(
                        f"partition {index} has {self.row_counts[index]} rows of data, but "
                        f"{info.row_count} of {name}"
                    )
        # For each partition, whether it has a row with a nonzero weight.
        self.is_active = [summary.get("weight", summary["data"]).is_active for summary in summaries]
        largest_summary = summaries[np.argmax(self.row_counts)]
        self.shard_spec = ShardSpec(
            options={
                "missing": missing,
                "feature_names": feature_names,
                "feature_types": feature_types,
                "feature_weights": feature_weights,
            },
            empty_partition={name: info.empty_partition for name, info in largest_summary.items()},
            checksums=[
                {name: info.checksum for name, info in summary.items()} for summary in summaries
            ],
        )

    def num_row(self) -> int:
        """Return the number of rows in all partitions."""
        return sum(self.row_counts)

    def num_col(self) -> int:
        """Return the number of features."""
        return int(self.shard_spec.empty_partition["data"].shape[1])


class DaskQuantileDMatrix(DaskDMatrix):
    """A `DaskDMatrix` with a fixed `max_bin`.

    Parameters
    ----------
    client : distributed.Client or None
        A synchronous client. `None` selects the default client.
    data : Dask array or dataframe of shape (n_rows, n_features)
        The features.
    label : Dask collection of shape (n_rows,) or (n_rows, n_targets), optional
        The labels.
    max_bin : int, optional
        The maximum number of bins per feature. A fit with a different `max_bin` raises
        `ValueError`.
    ref : DaskDMatrix, optional
        Supplies the default of `max_bin`. Its cuts are not used, because an evaluation set does not
        need them.
    max_quantile_batches : int, optional
        Accepted for compatibility with XGBoost, and ignored.
    **options
        The other arguments of `DaskDMatrix`.
    """

    def __init__(
        self,
        client: Client | None,
        data: DaskCollection,
        label: DaskCollection | None = None,
        *,
        max_bin: int | None = None,
        ref: DaskDMatrix | None = None,
        max_quantile_batches: int | None = None,
        **options: Any,
    ) -> None:
        super().__init__(client, data, label, **options)
        reference_max_bin = ref.shard_spec.options.get("max_bin") if ref else None
        self.shard_spec.options["max_bin"] = max_bin or reference_max_bin

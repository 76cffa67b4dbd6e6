//! Bindings for a worker's shard of a dataset, and for the Python transport between workers.

use std::collections::BTreeMap;
use std::sync::Arc;

use numpy::PyReadonlyArray1;
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use super::arrays::F64Array;
use crate::distributed::{PartitionSize, Shard, Transport};
use crate::error::{Error, Result};
use crate::objective::sum_class_weights;

/// Forwards [`Transport`] calls to a Python object.
struct PyTransport {
    object: Py<PyAny>,
    rank: usize,
    world_size: usize,
}

impl PyTransport {
    fn new(object: Bound<PyAny>) -> PyResult<Self> {
        Ok(Self {
            rank: object.getattr("worker_rank")?.extract()?,
            world_size: object.getattr("world_size")?.extract()?,
            object: object.unbind(),
        })
    }

    /// Calls `action` with the GIL held. An exception is preserved in [`Error::Transport`].
    fn call_attached(&self, action: impl FnOnce(&Bound<PyAny>) -> PyResult<()>) -> Result<()> {
        Python::attach(|py| action(self.object.bind(py)))
            .map_err(|error| Error::Transport(error.into()))
    }
}

impl Transport for PyTransport {
    fn rank(&self) -> usize {
        self.rank
    }

    fn world_size(&self) -> usize {
        self.world_size
    }

    fn send(&self, messages: &[&[u8]]) -> Result<()> {
        self.call_attached(|transport| {
            // The local rank's message is never sent, so it is not copied.
            let copy_message = |(rank, message): (usize, &&[u8])| {
                PyBytes::new(transport.py(), if rank == self.rank { &[] } else { message })
            };
            let messages: Vec<_> = messages.iter().enumerate().map(copy_message).collect();
            transport.call_method1("send", (messages,)).map(drop)
        })
    }

    fn receive(&self, on_message: &mut dyn FnMut(usize, &[u8])) -> Result<()> {
        self.call_attached(|transport| {
            let messages: Vec<Option<PyReadonlyArray1<u8>>> =
                transport.call_method0("receive")?.extract()?;
            for (sender, message) in messages.iter().enumerate() {
                if let Some(message) = message {
                    on_message(sender, message.as_slice()?);
                }
            }
            Ok(())
        })
    }
}

#[pyclass(name = "Shard", module = "gbrs._core", frozen)]
pub(super) struct PyShard(pub Shard);

#[pymethods]
impl PyShard {
    #[new]
    #[pyo3(signature = (batch_row_counts, *, transport = None))]
    fn new(
        py: Python,
        batch_row_counts: BTreeMap<usize, usize>,
        transport: Option<Bound<PyAny>>,
    ) -> PyResult<Self> {
        let transport = transport.map(PyTransport::new).transpose()?;
        let transport = transport.map(|transport| Arc::new(transport) as Arc<dyn Transport>);
        let sizes: Vec<_> = batch_row_counts
            .into_iter()
            .map(|(id, row_count)| PartitionSize { id, row_count })
            .collect();
        Ok(Self(py.detach(|| Shard::new(transport, &sizes))?))
    }

    #[getter]
    fn total_row_count(&self) -> usize {
        self.0.total_row_count()
    }

    #[getter]
    fn batch_offsets(&self) -> Vec<usize> {
        self.0.partitions().iter().map(|partition| partition.global_start).collect()
    }

    fn sum_class_weights(
        &self,
        py: Python,
        labels: F64Array,
        weights: F64Array,
        class_count: usize,
    ) -> PyResult<Vec<f64>> {
        let class_indices = labels.as_slice()?.iter().map(|&label| label as usize);
        let weighted_classes = class_indices.zip(weights.as_slice()?.iter().copied());
        Ok(py.detach(|| sum_class_weights(self.0.communicator(), weighted_classes, class_count))?)
    }
}

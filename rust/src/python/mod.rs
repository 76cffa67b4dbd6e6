//! The `gbrs._core` extension module. `python/gbrs/_core.pyi` documents its interface.
//!
//! Records cross the boundary by name: `FromPyObject` structs read attributes, and `IntoPyObject`
//! structs become dicts. Renaming one of their fields therefore changes the interface.

mod arrays;
mod bins;
mod category_mapper;
mod distributed;
mod eval_set;
mod inspection;
mod matrix;
mod model;
mod model_file;
mod objective_info;
mod param_info;
mod params;
mod prediction;
mod preset;
mod replay;
mod runtime;
mod targets;
mod trainer;

#[pyo3::pymodule(name = "_core")]
mod extension {
    use pyo3::prelude::*;

    use crate::kernels::{get_requested_simd_level, get_supported_simd_levels};

    #[pymodule_export]
    use super::{
        bins::{PyBinnedMatrix, PyStreamingBinner},
        category_mapper::PyCategoryCodeMapper,
        distributed::PyShard,
        eval_set::PyEvalSet,
        matrix::validate_shape,
        model::PyModel,
        model_file::PyModelFile,
        objective_info::PyObjectiveInfo,
        param_info::{PyParamInfo, get_canonical_name, get_param_names},
        params::PyParams,
        prediction::PyStageIterator,
        preset::{PySplitRewriter, train_folds},
        runtime::set_default_thread_limit,
        targets::validate_targets,
        trainer::PyTrainer,
    };

    #[pymodule_init]
    fn add_constants(module: &Bound<PyModule>) -> PyResult<()> {
        let simd_level = get_requested_simd_level()?.name;
        let simd_levels: Vec<_> =
            get_supported_simd_levels().into_iter().map(|level| level.name).collect();
        module.add("__version__", env!("CARGO_PKG_VERSION"))?;
        module.add("MAX_CLASS_COUNT", crate::params::MAX_CLASS_COUNT)?;
        module.add("PARAMS", super::param_info::export_param_table(module.py())?)?;
        module.add("SIMD_LEVEL", simd_level)?;
        module.add("SIMD_LEVELS", simd_levels)
    }
}

//! Fuzzes the model loader. Any input must give an error, or an ensemble that saves and predicts.

#![no_main]

use std::sync::Arc;

use gbrs::data::{AffineTransform, FeatureMatrix, MatrixStorage};
use gbrs::error::Result;
use gbrs::format::{CategoryCodesByFeature, FileFormat, LoadedModel, ModelFile, serialize_model};
use gbrs::predict::{OutputKind, PredictRequest, Predictor};
use gbrs::threads::Executor;
use ndarray::Array2;

/// Prediction is skipped for wider models, to bound the size of the input matrix.
const MAX_PREDICTION_FEATURES: usize = 10_000;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| drop(check_model_file(bytes)));

fn check_model_file(bytes: &[u8]) -> Result<()> {
    let file = ModelFile::new(bytes)?;
    let LoadedModel { ensemble, category_codes, .. } =
        file.load(CategoryCodesByFeature::new(), AffineTransform::IDENTITY)?;

    for format in [FileFormat::Json, FileFormat::Ubjson] {
        let saved_bytes = serialize_model(&ensemble, &file.metadata, &category_codes, format);
        let reloaded = ModelFile::new(&saved_bytes)
            .and_then(|file| file.load(category_codes.clone(), AffineTransform::IDENTITY))
            .expect("a saved model must load");
        assert_eq!(reloaded.ensemble.trees.len(), ensemble.trees.len());
        for (actual, expected) in reloaded.ensemble.trees.iter().zip(&ensemble.trees) {
            assert!(actual.is_equivalent_to(expected));
        }
    }

    if ensemble.feature_count > MAX_PREDICTION_FEATURES {
        return Ok(());
    }
    // Every categorical feature has at least the categories 0 and 1.
    let get_value = |(row, feature): (usize, usize)| [0.0, 1.0, f32::NAN][(row + feature) % 3];
    let values = Array2::from_shape_fn((9, ensemble.feature_count), get_value);
    let rounds = 0..ensemble.round_count();
    let predictor = Predictor::new(Arc::new(ensemble));
    for output_kind in [OutputKind::Response, OutputKind::Leaf] {
        let matrix = FeatureMatrix::new(MatrixStorage::F32(values.view()), f32::NAN)?;
        let request =
            PredictRequest { matrix, output_kind, rounds: rounds.clone(), base_margins: None };
        predictor.predict(&Executor::sequential(), &request).expect("a loaded model must predict");
    }
    Ok(())
}

"""Model files: XGBoost's schema, plus one attribute that holds gbrs's own metadata."""

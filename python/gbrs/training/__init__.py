"""Training: its preparation, the session that adds rounds, evaluation, and the boosting loop."""

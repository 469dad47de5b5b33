"""Model bundles and the predictor that serves and scores them."""

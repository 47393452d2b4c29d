"""Learning history without paging, for `detector fit` and `Detector.fit`."""

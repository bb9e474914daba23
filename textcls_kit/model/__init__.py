"""A trained classifier: how it predicts, its calibration, its file and its ONNX form."""

"""The torch code that `synth` and `segment` share. Import from the modules, so that torch loads only on demand."""

"""Plain Python that never imports Django: the model, placement, file formats and providers."""

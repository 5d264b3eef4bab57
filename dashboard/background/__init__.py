"""Job dispatch and the sweep. Apps register their jobs here."""

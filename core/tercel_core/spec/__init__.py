"""Job specs and result types. Nothing here imports torch."""

"""Thin PTransforms over `tables` and `storage`, and the exchange that moves rows between them."""

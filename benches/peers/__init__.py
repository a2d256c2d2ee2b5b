"""Measures landfall beside other engines on the same Kafka topics. See docs/internals/performance.md."""

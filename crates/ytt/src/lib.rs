//! ytt templates, data values, schemas, overlays and libraries.

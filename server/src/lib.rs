//! Pages, API, queue and storage.

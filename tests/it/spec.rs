//! `spec new`.

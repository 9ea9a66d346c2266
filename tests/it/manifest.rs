//! `manifest check`.

//! `boundary commits`.

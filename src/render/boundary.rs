//! A boundary in words.

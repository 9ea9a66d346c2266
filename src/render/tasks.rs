//! Judged commits, pre-flights and runs in words.

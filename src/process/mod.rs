//! Other programs: starting them, bounding them and stopping them.

pub(crate) mod ancestors;
pub(crate) mod capture;
pub(crate) mod stop;
pub(crate) mod supervise;

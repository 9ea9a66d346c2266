//! What Linux says of a process or thread in `/proc/PID/stat`.

use std::fmt::Display;
use std::str::FromStr;

/// The fields after the second, which is the program's name and may have anything in it.
pub(crate) struct ProcStat(String);

impl ProcStat {
    pub fn read(pid: impl Display) -> Option<Self> {
        let stat = std::fs::read(format!("/proc/{pid}/stat")).ok()?;
        let stat = String::from_utf8_lossy(&stat);
        Some(Self(stat.rsplit_once(") ")?.1.to_owned()))
    }

    /// By its number in proc(5).
    pub fn field<T: FromStr>(&self, number: usize) -> Option<T> {
        self.0.split(' ').nth(number.checked_sub(3)?)?.parse().ok()
    }
}

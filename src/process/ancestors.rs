//! The processes that started this one, found through `/proc`.

use std::fs;

use crate::proc_stat::ProcStat;

/// Each one's arguments, nearest first. There are none on a system without `/proc`.
pub(crate) fn command_lines() -> impl Iterator<Item = Vec<String>> {
    let parent = |pid: &u32| ProcStat::read(pid)?.field(4);
    std::iter::successors(Some(std::os::unix::process::parent_id()), parent).filter_map(|pid| {
        let line = fs::read(format!("/proc/{pid}/cmdline")).ok()?;
        Some(String::from_utf8_lossy(&line).split_terminator('\0').map(str::to_owned).collect())
    })
}

//! All the processes that a command started, found through `/proc`.

use std::collections::{HashMap, HashSet};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::{Duration, Instant};
use std::{fs, io};

use rustix::param::{clock_ticks_per_second, page_size};
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, getpid, kill_process, waitid};

use crate::proc_stat::ProcStat;

/// A process that is stuck in the kernel, or belongs to root, may never go.
const KILL_TIMEOUT: Duration = Duration::from_secs(10);
/// About how many processes that have ended are remembered before they are all forgotten.
const ENDED_KEPT: usize = 64;

/// Makes a process that loses its parent our child, so that none leaves the tree by forking twice or by `setsid`.
pub(super) fn adopt_orphans() -> io::Result<()> {
    #[cfg(target_os = "linux")]
    if fs::read_link("/proc/self").is_ok_and(|us| us.as_os_str() == &*std::process::id().to_string()) {
        return Ok(rustix::process::set_child_subreaper(Some(getpid()))?);
    }
    Err(io::Error::other("that needs Linux, with /proc mounted"))
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Usage {
    pub wall: Duration,
    pub cpu: Duration,
    /// At its peak.
    pub memory_bytes: u64,
}

struct Process {
    pid: Pid,
    parent: Pid,
    /// Includes the children that it has waited for.
    cpu_ticks: u64,
    own_cpu_ticks: u64,
    /// Tells it from a later process with the same id.
    started: u64,
    resident_bytes: u64,
    /// A thread that is still running. Once the first has exited, only the others show the process's memory.
    thread: Pid,
}

#[derive(Default)]
pub(super) struct Tree {
    pub usage: Usage,
    /// Children that we had before the command, such as the `tee` in `assess run ... > >(tee log)`.
    earlier: HashSet<Pid>,
    standby: Option<Pid>,
    reaped_cpu: Duration,
    /// The own time of each process when it was last measured, and the sum over all that ever were. If a parent ignores
    /// SIGCHLD, nothing else keeps its children's.
    seen_ticks: HashMap<(Pid, u64), u64>,
    all_seen_ticks: u64,
}

impl Tree {
    pub fn new() -> Self {
        let mut tree = Self::default();
        tree.earlier = tree.members(None).iter().map(|process| process.pid).collect();
        tree
    }

    /// Names a child of ours that is not the command's.
    pub fn spare(&mut self, standby: Option<Pid>) {
        self.standby = standby;
    }

    /// Collects the children that have ended. Gives the command's status if it is one of them.
    pub fn reap(&mut self, command: Pid, witness: Option<Pid>) -> Option<ExitStatus> {
        let mut found = None;
        while let Some((pid, status, used)) = wait_any() {
            if self.earlier.remove(&pid)
                || Some(pid) == witness
                || self.standby.take_if(|it| *it == pid).is_some()
            {
                continue;
            }
            found = found.or((pid == command).then_some(status));
            self.reaped_cpu += duration(used.ru_utime) + duration(used.ru_stime);
            self.usage.cpu = self.usage.cpu.max(self.reaped_cpu);
            // This catches a peak between two measurements. A small one may be our own memory, from before the exec.
            let peak = u64::try_from(used.ru_maxrss).unwrap_or(0) * 1024;
            let is_its_own = own_peak().is_some_and(|own| peak > own.saturating_mul(2));
            let at_least = if is_its_own { peak } else { page_size() as u64 };
            self.usage.memory_bytes = self.usage.memory_bytes.max(at_least);
        }
        found
    }

    pub fn measure(&mut self, witness: Option<Pid>) {
        let members = self.members(witness);
        // Read again, parents first, so that a child that is waited for meanwhile is not counted twice.
        let members: Vec<_> = members.iter().filter_map(|process| read(process.pid)).collect();
        let ticks: u64 = members.iter().map(|process| process.cpu_ticks).sum();
        for process in &members {
            let seen = self.seen_ticks.entry((process.pid, process.started)).or_default();
            let more = process.own_cpu_ticks.saturating_sub(*seen);
            *seen += more;
            self.all_seen_ticks += more;
        }
        if self.seen_ticks.len() > 2 * members.len() + ENDED_KEPT {
            // A scan can miss a process, which would then be counted again.
            self.seen_ticks.retain(|(pid, started), _| read(*pid).is_some_and(|it| it.started == *started));
        }
        let time =
            |ticks: u64| Duration::from_millis(ticks.saturating_mul(1000) / clock_ticks_per_second().max(1));
        self.usage.cpu = self.usage.cpu.max(self.reaped_cpu + time(ticks)).max(time(self.all_seen_ticks));

        // The plain sum counts a page once for each process that shares it, so it is only an upper bound.
        if members.iter().map(|process| process.resident_bytes).sum::<u64>() > self.usage.memory_bytes {
            let size =
                |process: &Process| share(process.thread).or_else(|| Some(read(process.pid)?.resident_bytes));
            let total = || members.iter().filter_map(size).sum::<u64>();
            // Shares shift while they are read if a process forks or ends, so a new peak has to show twice.
            let first = total();
            if first > self.usage.memory_bytes {
                self.usage.memory_bytes = self.usage.memory_bytes.max(first.min(total()));
            }
        }
    }

    /// Kills every process. Returns whether all are gone.
    pub fn kill(&mut self, command: Pid) -> bool {
        let started = Instant::now();
        while started.elapsed() < KILL_TIMEOUT {
            // Parents first, or a shell would go on to its next line when its child died.
            let members = self.members(None);
            for process in &members {
                let _ = kill_process(process.pid, Signal::KILL);
            }
            self.reap(command, None);
            // A scan can miss a process that has just forked and gone. Asking the kernel for children cannot.
            if !has_children()
                || (members.is_empty() && !self.earlier.is_empty() && self.members(None).is_empty())
            {
                return true;
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        false
    }

    /// Parents first.
    fn members(&self, witness: Option<Pid>) -> Vec<Process> {
        let mut children: HashMap<Pid, Vec<Process>> = HashMap::new();
        let listing = has_children().then(|| fs::read_dir("/proc").ok()).flatten();
        let pids =
            listing.into_iter().flatten().filter_map(|entry| number(entry.ok()?.file_name().to_str()?));
        for process in pids
            .filter(|pid| ![witness, self.standby].contains(&Some(*pid)) && !self.earlier.contains(pid))
            .filter_map(read)
        {
            children.entry(process.parent).or_default().push(process);
        }
        let (mut members, mut next) = (children.remove(&getpid()).unwrap_or_default(), 0);
        while let Some(parent) = members.get(next).map(|process| process.pid) {
            members.extend(children.remove(&parent).unwrap_or_default());
            next += 1;
        }
        members
    }
}

fn has_children() -> bool {
    waitid(WaitId::All, WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT).is_ok()
}

#[expect(unsafe_code, reason = "no safe interface gives a child's usage")]
fn wait_any() -> Option<(Pid, ExitStatus, libc::rusage)> {
    // SAFETY: zeroes are a valid `rusage`, and both pointers are to locals.
    let (mut status, mut used) = (0, unsafe { std::mem::zeroed() });
    let pid = unsafe { libc::wait4(-1, &raw mut status, libc::WNOHANG, &raw mut used) };
    Some((Pid::from_raw(pid.max(0))?, ExitStatus::from_raw(status), used))
}

fn duration(time: libc::timeval) -> Duration {
    Duration::from_secs(time.tv_sec.unsigned_abs())
        + Duration::from_micros(time.tv_usec.try_into().unwrap_or(0))
}

fn number(text: &str) -> Option<Pid> {
    Pid::from_raw(text.parse().ok().filter(|pid| *pid > 0)?)
}

fn read(pid: Pid) -> Option<Process> {
    let mut process = read_thread(pid)?;
    if process.resident_bytes == 0
        && let Ok(threads) = fs::read_dir(format!("/proc/{}/task", pid.as_raw_pid()))
    {
        let mut threads = threads.filter_map(|entry| read_thread(number(entry.ok()?.file_name().to_str()?)?));
        if let Some(running) = threads.find(|thread| thread.resident_bytes > 0) {
            process.resident_bytes = running.resident_bytes;
            process.thread = running.thread;
        }
    }
    Some(process)
}

fn read_thread(pid: Pid) -> Option<Process> {
    let stat = ProcStat::read(pid.as_raw_pid())?;
    let field = |number| stat.field::<u64>(number);
    Some(Process {
        pid,
        parent: Pid::from_raw(stat.field(4)?)?,
        cpu_ticks: (14..=17).filter_map(field).sum(),
        own_cpu_ticks: (14..=15).filter_map(field).sum(),
        started: field(22)?,
        resident_bytes: field(24)?.saturating_mul(page_size() as u64),
        thread: pid,
    })
}

/// Its resident memory, with each shared page split among its users.
fn share(pid: Pid) -> Option<u64> {
    bytes_in(&format!("/proc/{}/smaps_rollup", pid.as_raw_pid()), "Pss:")
}

fn own_peak() -> Option<u64> {
    bytes_in("/proc/self/status", "VmHWM:")
}

fn bytes_in(file: &str, key: &str) -> Option<u64> {
    let text = fs::read_to_string(file).ok()?;
    let value = text.lines().find_map(|line| line.strip_prefix(key))?.split_whitespace().next()?;
    Some(value.parse::<u64>().ok()?.saturating_mul(1024))
}

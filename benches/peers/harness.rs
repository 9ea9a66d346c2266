//! Running contenders in turn, and printing how they did.

use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use wait4::Wait4;

#[derive(Clone, Copy, PartialEq)]
pub enum Size {
    Small,
    Usual,
    /// Ten times the usual.
    Large,
}

/// A scratch folder for one case at one size.
pub struct Bench {
    pub size: Size,
    dir: tempfile::TempDir,
}

/// The median time, and the highest peak of resident memory.
#[derive(Clone, Copy)]
pub struct Timing {
    pub time: Duration,
    pub peak_bytes: u64,
}

/// Prepares, untimed, and returns the command to time.
pub type Contender<'a> = &'a dyn Fn() -> Result<Command>;

impl Bench {
    pub fn new(size: Size) -> Result<Self> {
        Ok(Self { size, dir: tempfile::tempdir()? })
    }

    pub fn scale(&self, small: usize, usual: usize) -> usize {
        match self.size {
            Size::Small => small,
            Size::Usual => usual,
            Size::Large => usual * 10,
        }
    }

    /// How often to run each contender.
    pub fn runs(&self, small: usize, usual: usize) -> usize {
        match self.size {
            Size::Small => small,
            Size::Usual => usual,
            Size::Large => 3,
        }
    }

    pub fn remove_log(&self, name: &str, wanted: bool) {
        for ending in ["", "-wal", "-shm"].into_iter().filter(|_| wanted) {
            let _ = std::fs::remove_file(self.path(&format!("{name}{ending}")));
        }
    }

    /// The interpreter itself: a version manager's shim would add its own start-up.
    pub fn python(&self) -> Result<String> {
        let found = self.command("python3", "-c").arg("import sys; print(sys.executable)").output()?;
        Ok(String::from_utf8(found.stdout)?.trim().to_owned())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    /// A program that runs in the scratch folder. The arguments are split at spaces.
    pub fn command(&self, program: &str, arguments: &str) -> Command {
        let mut command = Command::new(program);
        command.args(arguments.split_whitespace()).current_dir(self.dir.path());
        command.env("GIT_CONFIG_GLOBAL", "/dev/null").env_remove("ASSESS_DB").env_remove("ASSESS_CONFIG");
        command
    }

    pub fn assess(&self, arguments: &str) -> Command {
        self.command(env!("CARGO_BIN_EXE_assess"), arguments)
    }

    /// Runs the contenders turn about, so that a busy moment slows them alike. A failure is an error.
    pub fn race<const N: usize>(&self, runs: usize, contenders: [Contender<'_>; N]) -> Result<[Timing; N]> {
        let mut timings = [(); N].map(|()| Vec::new());
        for _ in 0..runs {
            for (contender, timings) in contenders.iter().zip(&mut timings) {
                timings.push(time(contender()?)?);
            }
        }
        Ok(timings.map(|mut timings| {
            timings.sort_by_key(|timing| timing.time);
            let peak_bytes = timings.iter().map(|timing| timing.peak_bytes).max().unwrap_or(0);
            Timing { time: timings[timings.len() / 2].time, peak_bytes }
        }))
    }
}

/// Runs a command once, to its successful end, with its output discarded.
pub fn time(mut command: Command) -> Result<Timing> {
    let started = Instant::now();
    let mut child =
        command.stdout(Stdio::null()).spawn().with_context(|| format!("cannot run {command:?}"))?;
    let used = child.wait4()?;
    ensure!(used.status.success(), "{command:?} failed: {}", used.status);
    Ok(Timing { time: started.elapsed(), peak_bytes: used.rusage.maxrss })
}

/// Prints a row. The ratio is the peer's time over ours, and `goal` the least that it should be.
pub fn report(work: &str, ours: Timing, peer: Option<(&str, Timing)>, goal: Option<f64>) {
    let against = peer.map_or_else(
        || " | | ".to_owned(),
        |(name, peer)| format!("{name} | {:.1?} | {:.1}x", peer.time, peer.time.div_duration_f64(ours.time)),
    );
    let goal = goal.map_or_else(String::new, |goal| format!("{goal}x"));
    println!(
        "| {work} | {:.1?} | {} MB | {against} | {goal} |",
        ours.time,
        ours.peak_bytes.div_ceil(1_000_000)
    );
}

//! Running a program for its output, with bounds on time and size. It may hang, crash or flood.

use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, Signal, kill_process_group};

use super::stop;

/// How much of the end of standard error is kept.
const STDERR_TAIL: usize = 2048;

#[derive(Clone, Copy)]
pub(crate) struct Bounds {
    pub timeout: Duration,
    pub max_output: u64,
}

pub(crate) struct Finished {
    pub status: ExitStatus,
    pub stderr: Vec<u8>,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Failure {
    #[error("could not be started: {0}")]
    Spawn(io::Error),
    #[error("was still running at its timeout, and was killed")]
    Timeout,
    #[error("printed more than the limit, and was killed")]
    Flood,
    #[error("was killed because assess is stopping")]
    Stopped,
    #[error("could not be followed: {0}")]
    Io(#[from] io::Error),
}

/// Gives `input` to the command and its standard output to `output`. Past a bound, its whole process group is killed.
pub(crate) fn run(
    command: &mut Command,
    input: &[u8],
    output: &mut dyn Write,
    bounds: Bounds,
) -> Result<Finished, Failure> {
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0);
    let mut child = command.spawn().map_err(Failure::Spawn)?;
    let finished = follow(&mut child, input, output, bounds);
    if finished.is_err() {
        let _ = kill_process_group(Pid::from_child(&child), Signal::KILL);
        let _ = child.kill();
        let _ = child.wait();
    }
    finished
}

fn follow(
    child: &mut Child,
    mut input: &[u8],
    output: &mut dyn Write,
    bounds: Bounds,
) -> Result<Finished, Failure> {
    let started = Instant::now();
    let mut stdin = nonblocking(child.stdin.take())?;
    let (mut stdout, mut stderr) = (nonblocking(child.stdout.take())?, nonblocking(child.stderr.take())?);
    let (mut buffer, mut tail, mut printed) = (vec![0; 64 << 10], Vec::new(), 0);
    let mut nap = Duration::from_micros(50);
    loop {
        // Asked before reading, so that all it wrote is read. A child that it left behind may hold the pipes open.
        let exited = child.try_wait()?;
        match stdin.as_mut().map(|pipe| pipe.write(input)) {
            Some(Ok(written)) if written < input.len() => input = &input[written..],
            Some(Err(error)) if error.kind() == ErrorKind::WouldBlock => {}
            // It has all of its input, or has closed it: a script need not read.
            _ => stdin = None,
        }
        let said = read_some(&mut stdout, &mut buffer)?;
        printed += said as u64;
        if printed > bounds.max_output {
            return Err(Failure::Flood);
        }
        output.write_all(&buffer[..said])?;
        let complained = read_some(&mut stderr, &mut buffer)?;
        tail.extend_from_slice(&buffer[complained.saturating_sub(STDERR_TAIL)..complained]);
        tail.drain(..tail.len().saturating_sub(STDERR_TAIL));

        if let Some(status) = exited.filter(|_| said == 0) {
            return Ok(Finished { status, stderr: tail });
        } else if started.elapsed() >= bounds.timeout {
            return Err(Failure::Timeout);
        } else if stop::requested() {
            return Err(Failure::Stopped);
        }
        let mut pipes = Vec::with_capacity(3);
        pipes.extend(stdin.as_ref().map(|pipe| PollFd::new(pipe, PollFlags::OUT)));
        pipes.extend(stdout.as_ref().map(|pipe| PollFd::new(pipe, PollFlags::IN)));
        pipes.extend(stderr.as_ref().map(|pipe| PollFd::new(pipe, PollFlags::IN)));
        // With every pipe closed, its exit is usually microseconds away.
        nap = if pipes.is_empty() { (nap * 2).min(stop::POLL) } else { nap };
        let wait = if pipes.is_empty() { nap } else { stop::POLL };
        let _ = poll(&mut pipes, Some(&Timespec { tv_sec: 0, tv_nsec: wait.subsec_nanos().into() }));
    }
}

fn nonblocking<P: AsFd>(pipe: Option<P>) -> io::Result<Option<P>> {
    pipe.map(|pipe| Ok(rustix::io::ioctl_fionbio(&pipe, true).map(|()| pipe)?)).transpose()
}

/// Reads without waiting. At the end of the stream, closes the pipe.
fn read_some(pipe: &mut Option<impl Read>, buffer: &mut [u8]) -> io::Result<usize> {
    match pipe.as_mut().map(|pipe| pipe.read(buffer)) {
        Some(Err(error)) if error.kind() == ErrorKind::WouldBlock => Ok(0),
        Some(Ok(0)) | None => {
            *pipe = None;
            Ok(0)
        }
        Some(read) => read,
    }
}

//! A running program, which does not outlive its task.

use std::io::{self, IsTerminal, Write};
use std::process::{self, Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use feedmill_plugin_api::{Host, Result};

use super::output::{self, Said, Transcript};

const POLL: Duration = Duration::from_millis(20);
/// How long a program has to clean up when it is asked to end, and how long its output is waited
/// for once it has: something that it left running may hold the pipes open.
const GRACE: Duration = Duration::from_secs(2);

pub struct Child {
    process: process::Child,
    said: Receiver<Said>,
    deadline: Option<Instant>,
    captures: bool,
    #[cfg_attr(not(unix), allow(dead_code))]
    leads_group: bool,
}

impl Child {
    pub fn start(
        mut command: Command,
        input: Option<String>,
        timeout: Option<Duration>,
        captures: bool,
    ) -> io::Result<Self> {
        // In a group of its own, all that it starts can be ended with it. At a terminal Ctrl-C
        // sees to that, and outside the terminal's group it could not ask for a password.
        let leads_group = timeout.is_some() || !io::stdin().is_terminal();
        #[cfg(unix)]
        if leads_group {
            std::os::unix::process::CommandExt::process_group(&mut command, 0);
        }
        command.stdin(input.as_ref().map_or(Stdio::null(), |_| Stdio::piped()));
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut process = command.spawn()?;

        let (sender, said) = mpsc::sync_channel(256);
        if let Some((mut pipe, input)) = process.stdin.take().zip(input) {
            // A program need not read all that it is given.
            thread::spawn(move || pipe.write_all(input.as_bytes()));
        }
        match process.stdout.take() {
            Some(pipe) if captures => output::capture(pipe, sender.clone()),
            Some(pipe) => output::relay(pipe, sender.clone()),
            None => {}
        }
        if let Some(pipe) = process.stderr.take() {
            output::relay(pipe, sender);
        }
        Ok(Self {
            process,
            said,
            deadline: timeout.and_then(|timeout| Instant::now().checked_add(timeout)),
            captures,
            leads_group,
        })
    }

    /// `None` if its time ran out.
    pub fn wait(mut self, transcript: &mut Transcript, host: &Host) -> Result<Option<ExitStatus>> {
        let (mut ended, mut pause) = (None, Duration::from_micros(50));
        loop {
            let is_silent = match self.said.recv_timeout(POLL) {
                Ok(said) => transcript.take(said).map(|()| false)?,
                Err(cause) => cause == RecvTimeoutError::Disconnected,
            };
            if ended.is_none() {
                ended = self.process.try_wait()?.map(|how| (how, Instant::now()));
            }
            host.check_cancelled()?;
            let is_late = self.deadline.is_some_and(|end| Instant::now() > end);
            let has_value = !self.captures || transcript.has_captured();
            match ended {
                Some((status, when)) if is_silent || (has_value && when.elapsed() > GRACE) => {
                    return Ok(Some(status));
                }
                Some(_) if has_value => {}
                _ if is_late => return Ok(None),
                _ if is_silent => {
                    thread::sleep(pause);
                    pause = POLL.min(pause * 2);
                }
                _ => {}
            }
        }
    }

    fn is_running(&mut self) -> bool {
        matches!(self.process.try_wait(), Ok(None))
    }

    #[cfg(unix)]
    fn ask_to_end(&mut self) {
        use rustix::process::{
            Pid, Signal, kill_process, kill_process_group, test_kill_process_group,
        };
        let (id, leads_group) = (Pid::from_child(&self.process), self.leads_group);
        // Either fails only where there is nothing left to end.
        _ = match leads_group {
            true => kill_process_group(id, Signal::TERM),
            false => kill_process(id, Signal::TERM),
        };
        let asked = Instant::now();
        // What it started gets its time too, even if it has ended itself.
        let has_family = || leads_group && test_kill_process_group(id).is_ok();
        while (self.is_running() || has_family()) && asked.elapsed() < GRACE {
            self.said.try_iter().take(1024).for_each(drop);
            thread::sleep(POLL);
        }
        if leads_group {
            _ = kill_process_group(id, Signal::KILL);
        }
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        if self.is_running() {
            #[cfg(unix)]
            self.ask_to_end();
            _ = self.process.kill();
            _ = self.process.wait();
        }
    }
}

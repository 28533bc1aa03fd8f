//! Keeps the threads of a flow on different cores.
//!
//! Where no core is idle, Linux starts or wakes a thread beside the one that called it, and may
//! take longer to part them than the whole flow lasts. No thread stays bound to a core.
//!
//! It is as slow to part one from a server on this machine, so a flow that waits for such a server
//! leaves it a core.

/// For how many cuts and turns after one that slept the flow counts as waiting.
const WAITING_STEPS: usize = 64;

#[derive(Default)]
pub struct Cores {
    /// For each thread, the core on which it was last seen at work.
    seen: Vec<Option<usize>>,
    waiting_steps: usize,
}

impl Cores {
    /// Notes where the calling thread is. If another is there too, it gives the cores to [`leave`].
    pub fn note(&mut self, thread: usize) -> Option<Vec<usize>> {
        self.seen.resize(self.seen.len().max(thread + 1), None);
        self.forget(thread);
        let core = current();
        let shared = !self.is_waiting() && core.is_some() && self.seen.contains(&core);
        self.seen[thread] = core;
        shared.then(|| self.seen.iter().flatten().copied().collect())
    }

    pub fn note_step(&mut self, slept: bool) {
        self.waiting_steps = match slept {
            true => WAITING_STEPS,
            false => self.waiting_steps.saturating_sub(1),
        };
    }

    /// While the flow waits, the core of a thread at work may well be free.
    pub fn is_waiting(&self) -> bool {
        self.waiting_steps > 0
    }

    /// For a thread that is about to sleep.
    pub fn forget(&mut self, thread: usize) {
        if let Some(core) = self.seen.get_mut(thread) {
            *core = None;
        }
    }
}

#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
fn current() -> Option<usize> {
    // SAFETY: it takes nothing, and only gives a number.
    let core = usize::try_from(unsafe { libc::sched_getcpu() }).ok();
    core.filter(|&core| core < libc::CPU_SETSIZE as usize)
}

/// How often the calling thread has slept.
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
pub fn sleeps() -> u64 {
    // SAFETY: zeros are a valid `rusage`, which is all that the call writes to.
    unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_THREAD, &mut usage);
        usage.ru_nvcsw as u64
    }
}

/// Moves to a core that is allowed and not `taken`, if there is one.
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
pub fn leave(taken: &[usize]) {
    let size = size_of::<libc::cpu_set_t>();
    // SAFETY: zeros are an empty set, each call gets a set of the size that it is told, and
    // `current` gives no core that lies outside a set.
    unsafe {
        let mut allowed: libc::cpu_set_t = std::mem::zeroed();
        if libc::sched_getaffinity(0, size, &mut allowed) != 0 {
            return;
        }
        let mut free = allowed;
        for &core in taken {
            libc::CPU_CLR(core, &mut free);
        }
        if libc::sched_setaffinity(0, size, &free) == 0 {
            libc::sched_setaffinity(0, size, &allowed);
        }
    }
}

#[cfg(not(target_os = "linux"))]
fn current() -> Option<usize> {
    None
}

#[cfg(not(target_os = "linux"))]
pub fn sleeps() -> u64 {
    0
}

#[cfg(not(target_os = "linux"))]
pub fn leave(_: &[usize]) {}

//! The threads of a flow. Parts run in parallel, and then take their turns in order.
//!
//! Every thread does whatever is most urgent: the next turn if no other thread is at one, or else
//! a further part. So a database's one writer always has a core, and no thread waits on another
//! to hand work over.
//!
//! Which turn is next is settled by counting alone, so that the order of rows depends neither on
//! timing nor on the number of threads.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};

use feedmill_plugin_api::{Work, abi};
use parking_lot::{Condvar, Mutex, MutexGuard};

use super::cores::{self, Cores};
use super::execution::{Blamed, Execution, Job, Turn};
use crate::run::interrupt;

/// How many parts each thread may be ahead of the turns. This bounds a flow's memory.
const PARTS_AHEAD: usize = 4;

/// A further part has its turn once this many more of the stage's own parts have had theirs. So
/// about this many can run at once.
const FURTHER_DELAY: usize = 16;

/// The lane of the parts that the stage cuts, and that of the further parts that turns ask for.
const CUT: usize = 0;
const FURTHER: usize = 1;

/// Parts that take their turns one after another.
#[derive(Default)]
struct Lane {
    /// Those that have yet to start.
    waiting: VecDeque<Job>,
    /// Those under way, oldest first: `None` while it runs, and then its turns.
    parts: VecDeque<Option<Result<Vec<Turn>, Blamed>>>,
    /// How many have had their turns.
    done: usize,
}

impl Lane {
    fn len(&self) -> usize {
        self.waiting.len() + self.parts.len()
    }

    /// Gives a new part its place in the order.
    fn admit(&mut self) -> usize {
        self.parts.push_back(None);
        self.done + self.parts.len() - 1
    }
}

#[derive(Default)]
struct State {
    lanes: [Lane; 2],
    /// For each further part, how many cut parts take their turns before it.
    due: VecDeque<usize>,
    cutting: bool,
    cut_all: bool,
    in_turn: bool,
    /// A part has failed, so only one whose turn has come is worth starting.
    doomed: bool,
    failure: Option<Blamed>,
    /// How many threads have begun and not ended, and how many of those sleep.
    present: usize,
    idle: usize,
    cores: Cores,
}

impl State {
    /// The lane whose oldest part has the next turn.
    fn next_lane(&self) -> usize {
        let cut = &self.lanes[CUT];
        match self.due.front() {
            Some(&due) if due <= cut.done || (self.cut_all && cut.len() == 0) => FURTHER,
            _ => CUT,
        }
    }

    /// A waiting part of a lane that has `room`. Further parts go first, since they free memory.
    fn start(&mut self, room: [bool; 2]) -> Option<(usize, Job)> {
        let mut open = [FURTHER, CUT].into_iter().filter(|&lane| room[lane]);
        open.find_map(|lane| Some((lane, self.lanes[lane].waiting.pop_front()?)))
    }
}

struct Pump<'a> {
    execution: &'a Execution<'a>,
    stage: usize,
    threads: usize,
    served_nearby: bool,
    state: Mutex<State>,
    changed: Condvar,
}

/// Runs all the parts of `stage` through the stages after it.
pub fn drain(execution: &Execution, stage: usize, threads: usize) -> Result<(), Blamed> {
    let run = &execution.planned.engine.run;
    let pump = Pump {
        served_nearby: run.transaction.lock().sessions.served_nearby,
        execution,
        stage,
        threads,
        state: Mutex::default(),
        changed: Condvar::new(),
    };
    // Most stages have no parts and most small files have one, which is no work for more threads.
    if pump.work(0, true) {
        let pump = &pump;
        std::thread::scope(|scope| {
            for number in 1..threads {
                let thread = std::thread::Builder::new().stack_size(crate::STACK_BYTES);
                // With fewer threads it only takes longer.
                drop(thread.spawn_scoped(scope, move || pump.work(number, false)));
            }
            pump.work(0, false);
        });
    }
    pump.state.into_inner().failure.map_or(Ok(()), Err)
}

impl Pump<'_> {
    /// Works until all is done. While it is `alone` it returns true as soon as there is work for two.
    fn work(&self, thread: usize, alone: bool) -> bool {
        let (mut state, mut just_moved) = (self.state.lock(), false);
        state.present += usize::from(!alone);
        while state.failure.is_none() {
            // There may be no core to move to, so each try is followed by work.
            if !alone
                && !std::mem::take(&mut just_moved)
                && let Some(taken) = state.cores.note(thread)
            {
                state.cores.forget(thread);
                MutexGuard::unlocked(&mut state, || cores::leave(&taken));
                just_moved = true;
                continue;
            }
            let next = state.next_lane();
            let room = [CUT, FURTHER].map(|lane| match state.lanes[lane].parts.len() {
                started if state.doomed => lane == next && started == 0,
                started => started < self.threads * PARTS_AHEAD,
            });
            let may_cut = room[CUT] && !state.cutting && !state.cut_all;
            let parts: usize = state.lanes.iter().map(Lane::len).sum();
            if alone && self.threads > 1 && parts > 1 {
                return true;
            } else if state.present - state.idle > self.most_at_work(&state) {
                self.sleep(&mut state, thread);
            } else if alone && may_cut && self.threads > 1 {
                self.cut(&mut state, false);
            } else if !state.in_turn && state.lanes[next].parts.front().is_some_and(Option::is_some)
            {
                self.take_turns(&mut state, next);
            } else if let Some((lane, job)) = state.start(room) {
                let number = state.lanes[lane].admit();
                self.run(&mut state, lane, number, Ok(Some(job)));
            } else if may_cut {
                self.cut(&mut state, true);
            } else if parts == 0 && !state.in_turn && state.cut_all {
                break;
            } else {
                self.sleep(&mut state, thread);
            }
        }
        state.present -= usize::from(!alone);
        self.changed.notify_all();
        false
    }

    fn most_at_work(&self, state: &State) -> usize {
        (self.threads - usize::from(state.cores.is_waiting())).max(1)
    }

    fn sleep(&self, state: &mut MutexGuard<State>, thread: usize) {
        state.idle += 1;
        state.cores.forget(thread);
        self.changed.wait(state);
        state.idle -= 1;
    }

    /// Has an idle thread see to what this one is about to leave.
    fn wake(&self, state: &State) {
        if state.idle > 0 && state.present - state.idle < self.most_at_work(state) {
            self.changed.notify_one();
        }
    }

    fn cut(&self, state: &mut MutexGuard<State>, and_run: bool) {
        state.cutting = true;
        let number = and_run.then(|| state.lanes[CUT].admit());
        let cut = self.step(state, || self.execution.next(self.stage));
        let job = cut.map(|work: Option<Box<dyn Work>>| work.map(|work| (self.stage, work)));
        (state.cutting, state.cut_all) = (false, !matches!(job, Ok(Some(_))));
        match (number, job) {
            (Some(number), job) => self.run(state, CUT, number, job),
            (None, Ok(job)) => state.lanes[CUT].waiting.extend(job),
            // Its failure comes after those of the parts before it.
            (None, Err((stage, error))) => state.lanes[CUT]
                .waiting
                .push_back((stage, feedmill_plugin_api::stage::work(|_| Err(error)))),
        }
    }

    fn run(
        &self,
        state: &mut MutexGuard<State>,
        lane: usize,
        number: usize,
        job: Result<Option<Job>, Blamed>,
    ) {
        self.wake(state);
        let turns = match job {
            Ok(Some(job)) => {
                MutexGuard::unlocked(state, || self.guarded(|| self.execution.run_part(job)))
            }
            other => other.map(|_| Vec::new()),
        };
        state.doomed |= turns.is_err();
        let lane = &mut state.lanes[lane];
        lane.parts[number - lane.done] = Some(turns);
    }

    fn take_turns(&self, state: &mut MutexGuard<State>, lane: usize) {
        let Some(turns) = state.lanes[lane].parts.pop_front().flatten() else {
            return;
        };
        state.lanes[lane].done += 1;
        state.in_turn = true;
        if lane == FURTHER {
            state.due.pop_front();
        }
        // A part with nothing to do in order is passed at once, and this thread takes the next.
        let taken = match turns {
            Ok(turns) if turns.is_empty() => Ok(Vec::new()),
            turns => {
                self.wake(state);
                self.step(state, || self.execution.take_turns(turns?))
            }
        };
        state.in_turn = false;
        match taken {
            Ok(further) => {
                let due = state.lanes[CUT].done + FURTHER_DELAY;
                state.due.extend(further.iter().map(|_| due));
                state.lanes[FURTHER].waiting.extend(further);
            }
            Err(failure) => state.failure = Some(failure),
        }
    }

    /// A cut or a turn, either of which may wait for a server.
    fn step<T>(
        &self,
        state: &mut MutexGuard<State>,
        body: impl FnOnce() -> Result<T, Blamed>,
    ) -> Result<T, Blamed> {
        let (done, slept) = MutexGuard::unlocked(state, || {
            let before = self.served_nearby.then(cores::sleeps);
            let done = self.guarded(body);
            (done, before.is_some_and(|it| it != cores::sleeps()))
        });
        state.cores.note_step(slept);
        done
    }

    /// A panic must not leave the other threads waiting for this one's part.
    fn guarded<T>(&self, body: impl FnOnce() -> Result<T, Blamed>) -> Result<T, Blamed> {
        interrupt::check().map_err(|error| (self.stage, error))?;
        catch_unwind(AssertUnwindSafe(body))
            .unwrap_or_else(|panic| Err((self.stage, abi::panicked(panic))))
    }
}

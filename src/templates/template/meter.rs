//! Counts the work and the memory of one render, and stops it at a limit.

use std::cell::Cell;
use std::time::Instant;

use super::error::{Fault, Kind, Result};
use super::limits::{self, Limit};

const STEPS_BETWEEN_CHECKS: usize = 4096;
const BYTES_BETWEEN_CHECKS: usize = 256 << 10;

pub struct Meter<'a> {
    steps: Cell<usize>,
    bytes: Cell<usize>,
    slow_keys: Cell<usize>,
    /// Moved forward by the time that searches for primes took.
    started: Cell<Instant>,
    may_go_on: &'a dyn Fn(usize) -> bool,
}

impl<'a> Meter<'a> {
    pub fn new(may_go_on: &'a dyn Fn(usize) -> bool) -> Self {
        Self {
            steps: Cell::new(0),
            bytes: Cell::new(0),
            slow_keys: Cell::new(0),
            started: Cell::new(Instant::now()),
            may_go_on,
        }
    }

    pub fn bytes_left(&self) -> usize {
        limits::MEMORY_BYTES.saturating_sub(self.bytes.get())
    }

    pub fn work(&self, steps: usize) -> Result<()> {
        let before = self.steps.get();
        let after = before.saturating_add(steps);
        self.steps.set(after);
        if after > limits::STEPS {
            return Err(Limit::Steps.into());
        }
        if before / STEPS_BETWEEN_CHECKS != after / STEPS_BETWEEN_CHECKS {
            self.check_in()?;
        }
        Ok(())
    }

    /// Asks the clock and the caller whether the render may go on.
    pub fn check_in(&self) -> Result<()> {
        if self.started.get().elapsed() > limits::CLOCK {
            return Err(Limit::Clock.into());
        }
        self.ask_caller()
    }

    fn ask_caller(&self) -> Result<()> {
        if (self.may_go_on)(self.bytes.get()) {
            Ok(())
        } else {
            Err(Fault::new(Kind::Interrupted, ""))
        }
    }

    /// Counts `units` of slow keys and runs `search`, which calls its argument between candidates.
    /// The clock stands still meanwhile: how long a search takes is luck, and must fail no render.
    pub fn slow_key<T>(
        &self,
        units: usize,
        search: impl FnOnce(&dyn Fn() -> Result<()>) -> Result<T>,
    ) -> Result<T> {
        self.slow_keys.update(|made| made + units);
        if self.slow_keys.get() > limits::SLOW_KEYS {
            return Err(Limit::Keys.into());
        }
        self.work(units * limits::STEPS_PER_SLOW_KEY)?;
        let began = Instant::now();
        let key = search(&|| self.ask_caller());
        self.started.update(|started| started + began.elapsed());
        key
    }

    /// Counts one pass over so many bytes.
    pub fn scan(&self, bytes: usize) -> Result<()> {
        self.work(bytes / limits::BYTES_PER_STEP)
    }

    /// Counts a visit to a value that lies `depth` levels inside another.
    pub fn visit(&self, depth: usize) -> Result<()> {
        if depth > limits::VALUE_DEPTH {
            Err(Limit::ValueDepth.into())
        } else {
            self.work(1)
        }
    }

    pub fn reserve(&self, bytes: usize) -> Result<()> {
        let before = self.bytes.get();
        let after = before.saturating_add(bytes);
        self.bytes.set(after);
        if after > limits::MEMORY_BYTES {
            Err(Limit::Memory.into())
        } else if before / BYTES_BETWEEN_CHECKS != after / BYTES_BETWEEN_CHECKS {
            self.check_in()
        } else {
            Ok(())
        }
    }
}

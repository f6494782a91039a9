//! Gives one call of a random function the value that its caller has chosen.

use std::cell::{Cell, RefCell};

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use sha2::{Digest, Sha256};

use super::draw::{Choice, Draw};
use super::error::Result;
use super::format;
use super::heap::Heap;
use super::value::Value;

/// The randomness of one call.
pub struct Dice<'c> {
    pub choice: Choice<'c>,
    rng: RefCell<StdRng>,
    has_picked: Cell<bool>,
}

impl<'c> Dice<'c> {
    pub fn new<'a>(
        choice: Choice<'c>,
        (position, function): (usize, &str),
        args: &[Value<'a>],
        heap: &'a Heap<'a>,
    ) -> Result<Self> {
        let rng = match choice.stand_in {
            None => StdRng::from_rng(&mut rand::rng()),
            Some(variant) => {
                let mut seed = Sha256::new_with_prefix(format!("{variant} {position} {function}"));
                for &arg in args {
                    let bytes = match arg.as_bytes() {
                        Some(bytes) => bytes,
                        None => format::text(arg, heap)?.as_bytes(),
                    };
                    seed.update(bytes.len().to_be_bytes());
                    seed.update(bytes);
                }
                StdRng::from_seed(seed.finalize().into())
            }
        };
        Ok(Self {
            choice,
            rng: rng.into(),
            has_picked: Cell::new(false),
        })
    }

    pub fn is_stand_in(&self) -> bool {
        self.choice.stand_in.is_some()
    }

    /// A number up to `highest`. Stand-ins begin with both ends and a neighbour, so that they
    /// differ however few the possible values are.
    pub fn up_to(&self, highest: u64) -> u64 {
        match (self.choice.stand_in, self.has_picked.replace(true)) {
            (Some(0), false) => 0,
            (Some(1), false) => highest,
            (Some(2), false) => highest.min(1),
            _ => self.rng.borrow_mut().random_range(0..=highest),
        }
    }

    pub fn fill(&self, bytes: &mut [u8]) {
        self.rng.borrow_mut().fill(bytes);
    }

    pub fn bytes<const N: usize>(&self) -> [u8; N] {
        let mut bytes = [0; N];
        self.fill(&mut bytes);
        bytes
    }

    /// Puts what is given in place of what the function made. Returns that, and its parts.
    pub fn settle<'a>(
        &self,
        made: Value<'a>,
        heap: &'a Heap<'a>,
    ) -> Result<(Value<'a>, Vec<String>)> {
        let mut parts = Vec::new();
        let mut part = |made: Value<'a>| -> Result<Value<'a>> {
            let value = match (self.choice.given.get(parts.len()), made) {
                (Some(Some(given)), Value::Int(_)) => given.parse().map_or(made, Value::Int),
                (Some(Some(given)), _) => heap.string(given.as_str())?,
                _ => made,
            };
            let text = format::text(value, heap)?;
            heap.reserve(size_of::<Draw>() + text.len())?;
            parts.push(text.to_owned());
            Ok(value)
        };
        let value = match made {
            Value::Dict(record) => {
                for (name, field) in record.entries(heap)? {
                    record.insert(name, part(field)?, heap)?;
                }
                made
            }
            _ => part(made)?,
        };
        Ok((value, parts))
    }
}

//! Renders with stand-ins for the random functions. What differs between them is random.

use replicator_templates::template::{Choice, Chooser, Draw, Nature};
use serde_json::Value;

use crate::{
    model::{Failure, Reason},
    plan::{generator::Output, prepared::PreparedObject, stop::Stop},
};

/// The stand-ins that are compared with number 0. One would too often agree with it by luck,
/// where a template keeps little of a value.
pub const VARIANTS: [u8; 2] = [1, 2];

/// Renders one generator, each time on the same data.
pub trait Renderer {
    fn output(&self, choose: &Chooser) -> Result<Output, Stop>;
    fn may_go_on(&self) -> Result<(), Stop>;

    fn probe(&self, choose: &Chooser) -> Result<Probe, Stop> {
        let Output { objects, draws } = self.output(choose)?;
        let stored = |object| Ok(PreparedObject::new(object)?.value());
        Ok(Probe {
            objects: objects.into_iter().map(stored).collect(),
            draws,
        })
    }
}

pub struct Probe {
    /// As the server stores them, so that a field has the same path there.
    pub objects: Vec<Result<Value, Failure>>,
    pub draws: Vec<Draw>,
}

pub struct Probes {
    pub base: Probe,
    /// With other stand-ins for the random values.
    pub random: Vec<Probe>,
    /// With other salts.
    pub salted: Option<Probe>,
}

pub fn stand_in<'c>(variant: u8) -> Choice<'c> {
    Choice {
        stand_in: Some(variant),
        ..Choice::default()
    }
}

impl Probes {
    pub fn take(renderer: &dyn Renderer, path: &str) -> Result<Self, Stop> {
        let base = renderer.probe(&|_, _| stand_in(0))?;
        let vary = |salted: bool, variant: u8| {
            let choose = |_, nature: Nature| stand_in(variant * u8::from(nature.salted == salted));
            let is_drawn = base.draws.iter().any(|draw| draw.nature.salted == salted);
            is_drawn.then(|| renderer.probe(&choose))
        };
        let random = VARIANTS
            .into_iter()
            .filter_map(|variant| vary(false, variant));
        let (random, salted) = (
            random.collect::<Result<_, _>>()?,
            vary(true, 1).transpose()?,
        );
        let probes = Self {
            base,
            random,
            salted,
        };
        if probes.others().all(|other| other.names_as(&probes.base)) {
            return Ok(probes);
        }
        let why = "a random value decides an object's name or whether it exists, so each render \
            would make another; derive the name, as with deterministicUUID";
        Err(Failure::new(Reason::TemplateFailed, why)
            .within(path)
            .into())
    }

    pub fn others(&self) -> impl Iterator<Item = &Probe> {
        self.random.iter().chain(&self.salted)
    }

    /// Whether the object holds the output of a random function, and not just a salt.
    pub fn is_random(&self, object: usize) -> bool {
        let mut others = self.random.iter();
        others.any(|other| other.objects.get(object) != self.base.objects.get(object))
    }

    /// The object in the first probe, unless it is invalid in any.
    pub fn valid(&self, object: usize) -> Result<&Value, &Failure> {
        let mut others = self.others().map(|other| other.objects[object].as_ref());
        let invalid = others.find(Result::is_err);
        invalid.unwrap_or(self.base.objects[object].as_ref())
    }
}

impl Probe {
    fn names_as(&self, other: &Self) -> bool {
        const IDENTITY: [&str; 4] = [
            "/apiVersion",
            "/kind",
            "/metadata/namespace",
            "/metadata/name",
        ];
        let mut pairs = self.objects.iter().zip(&other.objects);
        self.objects.len() == other.objects.len()
            && pairs.all(|pair| match pair {
                (Ok(own), Ok(others)) => IDENTITY
                    .iter()
                    .all(|at| own.pointer(at) == others.pointer(at)),
                _ => true,
            })
    }
}

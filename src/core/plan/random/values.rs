//! Gives each random field a value: the one that it has, or a new one that agrees with those.

use std::{borrow::Cow, ops::Range};

use data_encoding::BASE64;
use replicator_templates::template::{Choice, Nature, base64_words};
use serde_json::Value;

use super::{
    fields::Field,
    probes::{Probe, Probes, Renderer, VARIANTS, stand_in},
};
use crate::plan::stop::Stop;

/// How many places in a field are tried for a stand-in. A short one occurs anywhere.
const PLACES: usize = 8;
/// A Secret's data is base64, and a Docker configuration has more inside it.
const ENCODINGS: usize = 2;

pub struct Values<'v> {
    pub renderer: &'v dyn Renderer,
    pub probes: &'v Probes,
    pub fields: &'v [Field],
    /// Whether the resource created the object at this position.
    pub is_own: &'v dyn Fn(usize) -> bool,
}

/// For each draw, those of its parts that can be read from the cluster.
type Known = Vec<Vec<Option<String>>>;

impl Values<'_> {
    /// A value for each field. `None` where it would have to agree with one that cannot be read.
    pub fn settle(&self) -> Result<Vec<Option<Value>>, Stop> {
        let known = self.recover()?;
        let (kept, open) = self.kept_and_open(&known)?;
        let mut values: Vec<_> = self.fields.iter().map(|field| field.live.clone()).collect();
        if open.is_empty() {
            return Ok(values);
        }
        let mut bound = vec![false; known.len()];
        if !kept.is_empty() {
            self.bind(0..known.len(), (&kept, &open), &mut bound)?;
        }
        let is_bound = |draw: usize| bound.get(draw) == Some(&true);
        let unknown = self.still_varying(&open, &known, &is_bound)?;
        unknown.iter().for_each(|&at| values[at] = None);
        let is_doomed = |&at: &usize| {
            let mut unknown = unknown.iter();
            unknown.any(|&other| self.fields[other].object == self.fields[at].object)
        };
        if open.iter().all(is_doomed) {
            return Ok(values);
        }
        let needs_salts = open.iter().any(|&at| self.fields[at].salted);
        let earlier = self.earlier_salted()?;
        let real = self.renderer.probe(&|draw, nature| {
            let is_needed = if nature.salted {
                needs_salts
            } else {
                !is_bound(draw)
            };
            Choice {
                stand_in: (nature.costly && !is_needed).then_some(0),
                given: known.get(draw).map_or(&[], Vec::as_slice),
                earlier: earlier.get(draw).map_or(&[], Vec::as_slice),
            }
        })?;
        for &at in open.iter().filter(|at| unknown.binary_search(at).is_err()) {
            if let Some(Err(invalid)) = real.objects.get(self.fields[at].object) {
                return Err(invalid.clone().into());
            }
            values[at] = self.fields[at].of(&real).cloned();
        }
        Ok(values)
    }

    /// The fields that keep their value, and those that get one. A salted hash follows its input,
    /// unless that is a random value which is stored nowhere.
    fn kept_and_open(&self, known: &Known) -> Result<(Vec<usize>, Vec<usize>), Stop> {
        let all = 0..self.fields.len();
        let is_stored = |&at: &usize| self.fields[at].random && self.fields[at].live.is_some();
        let hashes: Vec<_> = all
            .clone()
            .filter(is_stored)
            .filter(|&at| self.fields[at].salted)
            .collect();
        let blind = self.still_varying(&hashes, known, &|_| true)?;
        Ok(all.partition(|at| {
            is_stored(at) && (!self.fields[*at].salted || blind.binary_search(at).is_ok())
        }))
    }

    /// Those of `fields` that depend on what is not known of the `chosen` draws.
    fn still_varying(
        &self,
        fields: &[usize],
        known: &Known,
        chosen: &dyn Fn(usize) -> bool,
    ) -> Result<Vec<usize>, Stop> {
        if fields.is_empty() || !(0..known.len()).any(chosen) {
            return Ok(Vec::new());
        }
        let base = self.vary(0, chosen, known)?;
        let mut varying = Vec::new();
        for variant in VARIANTS {
            let other = self.vary(variant, chosen, known)?;
            varying.extend(self.differing(fields, &base, &other));
        }
        varying.sort_unstable();
        varying.dedup();
        Ok(varying)
    }

    fn vary(
        &self,
        variant: u8,
        chosen: &dyn Fn(usize) -> bool,
        known: &Known,
    ) -> Result<Probe, Stop> {
        self.renderer.probe(&|draw, nature: Nature| Choice {
            given: known.get(draw).map_or(&[], Vec::as_slice),
            ..stand_in(variant * u8::from(chosen(draw) && !nature.salted))
        })
    }

    fn differing(&self, fields: &[usize], a: &Probe, b: &Probe) -> Vec<usize> {
        let differs = |&at: &usize| self.fields[at].of(a) != self.fields[at].of(b);
        fields.iter().copied().filter(differs).collect()
    }

    /// Marks the draws that must not be made again, because a kept field holds their output.
    /// It halves the range while that feeds both kept and open fields.
    fn bind(
        &self,
        draws: Range<usize>,
        (kept, open): (&[usize], &[usize]),
        bound: &mut [bool],
    ) -> Result<(), Stop> {
        let (mut feeds_kept, mut feeds_open) = (false, false);
        for variant in VARIANTS {
            let other = self.vary(variant, &|draw| draws.contains(&draw), &Known::new())?;
            feeds_kept |= !self.differing(kept, &self.probes.base, &other).is_empty();
            feeds_open |= !self.differing(open, &self.probes.base, &other).is_empty();
        }
        if feeds_kept && feeds_open && draws.len() > 1 {
            let middle = draws.start.midpoint(draws.end);
            self.bind(draws.start..middle, (kept, open), bound)?;
            return self.bind(middle..draws.end, (kept, open), bound);
        }
        bound[draws].fill(feeds_kept);
        Ok(())
    }

    /// Reads the draws' values from the fields that show them. Someone else may have chosen the
    /// value in an object that the resource did not create, so that goes into no other object.
    fn recover(&self) -> Result<Known, Stop> {
        let wanting = self
            .fields
            .iter()
            .filter(|field| field.random && (field.salted || field.live.is_none()));
        let mut wanting: Vec<_> = wanting.map(|field| field.object).collect();
        wanting.dedup();
        let sources = self.fields.iter().filter(|field| {
            field.live.is_some()
                && !field.salted
                && ((self.is_own)(field.object) || wanting == [field.object])
        });
        let sources: Vec<_> = sources.filter(|_| !wanting.is_empty()).collect();
        let draws = self.probes.base.draws.iter().enumerate();
        draws
            .map(|(at, draw)| {
                self.renderer.may_go_on()?;
                let parts = (0..draw.parts.len()).filter(|_| !draw.nature.salted);
                let read = |part| {
                    let mut sources = sources.iter();
                    sources.find_map(|field| {
                        let read = |view| self.read(field, view, (at, part));
                        read(plain).or_else(|| read(decoded))
                    })
                };
                Ok(parts.map(read).collect())
            })
            .collect()
    }

    /// The live value of one part of a draw, if the field is just that between fixed texts.
    fn read(&self, field: &Field, view: View, (draw, part): (usize, usize)) -> Option<String> {
        let shown = |probe: &Probe| {
            let text = view(field.of(probe)?)?.into_owned();
            Some((text, probe.draws.get(draw)?.parts.get(part)?.clone()))
        };
        let (text, drawn) = shown(&self.probes.base)?;
        let live = view(field.live.as_ref()?)?;
        let mut places = text.match_indices(&drawn).take(PLACES);
        places.find_map(|(at, _)| {
            let between = |whole: &str| {
                let inner = whole.strip_prefix(&text[..at])?;
                Some(inner.strip_suffix(&text[at + drawn.len()..])?.to_owned())
            };
            let mut others = self.probes.random.iter().map(shown);
            others
                .all(|other| other.is_some_and(|(text, drawn)| between(&text) == Some(drawn)))
                .then(|| between(&live))?
        })
    }

    /// For each salted draw, the live texts that may hold its earlier output.
    fn earlier_salted(&self) -> Result<Vec<Vec<String>>, Stop> {
        let salted = self.fields.iter().filter(|field| field.salted);
        let salted: Vec<_> = salted
            .filter_map(|field| {
                Some((
                    layers(field.of(&self.probes.base)?),
                    layers(field.live.as_ref()?),
                ))
            })
            .collect();
        let draws = self.probes.base.draws.iter();
        draws
            .map(|draw| {
                self.renderer.may_go_on()?;
                // Its end, since a template may cut the user's name from a line of `htpasswd`.
                let drawn = draw.parts.first().and_then(|text| text.rsplit(':').next());
                let drawn = drawn.filter(|_| draw.nature.salted);
                let shows = |texts: &[String]| {
                    drawn.is_some_and(|drawn| texts.iter().any(|text| text.contains(drawn)))
                };
                let showing = salted.iter().filter(|(base, _)| shows(base));
                Ok(showing.flat_map(|(_, live)| live.clone()).collect())
            })
            .collect()
    }
}

type View = fn(&Value) -> Option<Cow<'_, str>>;

fn plain(value: &Value) -> Option<Cow<'_, str>> {
    match value {
        Value::String(text) => Some(text.into()),
        Value::Number(number) => Some(number.to_string().into()),
        _ => None,
    }
}

fn decoded(value: &Value) -> Option<Cow<'_, str>> {
    from_base64(value.as_str()?).map(Cow::Owned)
}

fn from_base64(text: &str) -> Option<String> {
    String::from_utf8(BASE64.decode(text.as_bytes()).ok()?).ok()
}

/// A value's text, and the texts that are encoded in it.
fn layers(value: &Value) -> Vec<String> {
    let mut texts = Vec::from_iter(plain(value).map(Cow::into_owned));
    let mut outer = 0;
    for _ in 0..ENCODINGS {
        let words = texts[outer..].iter().flat_map(|text| base64_words(text));
        let inner: Vec<_> = words.filter_map(from_base64).collect();
        outer = texts.len();
        texts.extend(inner);
    }
    texts
}

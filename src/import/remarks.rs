//! What an import has to say besides its resources.

use std::{collections::BTreeSet, fmt::Display};

use crate::manifests::brief;

#[derive(Default)]
pub struct Remarks {
    /// What the old tool was told to do, and the resources will not.
    pub gaps: BTreeSet<String>,
    /// What else differs, or needs a hand.
    pub notes: BTreeSet<String>,
}

impl Remarks {
    pub fn gap(&mut self, about: impl Display, what: impl Display) {
        self.gaps.insert(brief(format_args!("{about}: {what}")));
    }

    pub fn note(&mut self, about: impl Display, what: impl Display) {
        self.notes.insert(brief(format_args!("{about}: {what}")));
    }
}

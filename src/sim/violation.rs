//! A rule that a history has broken.

#[derive(Clone, Debug)]
pub struct Violation {
    pub rule: &'static str,
    pub detail: String,
}

impl Violation {
    pub fn within(self, circumstance: &str) -> Self {
        Self {
            detail: format!("{circumstance}, {}", self.detail),
            ..self
        }
    }
}

pub fn require(
    holds: bool,
    rule: &'static str,
    detail: impl FnOnce() -> String,
) -> Result<(), Violation> {
    if holds {
        Ok(())
    } else {
        Err(Violation {
            rule,
            detail: detail(),
        })
    }
}

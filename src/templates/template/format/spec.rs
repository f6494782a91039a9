//! The verb, width and flags of one directive.

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Spec {
    pub verb: char,
    pub width: usize,
    pub precision: Option<usize>,
    pub left: bool,
    pub plus: bool,
    pub sharp: bool,
    pub space: bool,
    pub zero: bool,
}

impl Spec {
    pub fn plain() -> Self {
        Self {
            verb: 'v',
            ..Self::default()
        }
    }

    pub fn is_plain(&self) -> bool {
        matches!(self.verb, 'v' | 's') && Self { verb: 'v', ..*self } == Self::plain()
    }

    pub fn is_go_syntax(&self) -> bool {
        self.sharp && self.verb == 'v'
    }
}

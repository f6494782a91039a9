//! The calls of random functions in one render. The caller chooses how each gets its value, so
//! that it can learn where random output goes, and keep what an earlier render made.

/// What sort of random function is called.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Nature {
    /// Its output stands for its input, and only a salt is random.
    pub salted: bool,
    /// It hashes a password, or makes a private key or a certificate.
    pub costly: bool,
}

/// How one call gets its value. The default is a new random one.
#[derive(Clone, Copy, Default)]
pub struct Choice<'c> {
    /// A cheap value of the right form, which follows from this number, the call's position and
    /// its arguments. It is no secret, and must never be stored.
    pub stand_in: Option<u8>,
    /// What to give in place of each of the `Draw::parts`.
    pub given: &'c [Option<String>],
    /// Texts to search for an earlier output of a salted function, which is reused if it still
    /// stands for the input.
    pub earlier: &'c [String],
}

/// One call of a random function.
#[derive(Debug)]
pub struct Draw {
    pub nature: Nature,
    /// Its result as text: one value, or both fields of a certificate or a key pair.
    pub parts: Vec<String>,
}

/// Is given the position of a call among the draws of its render.
pub type Chooser<'c> = dyn Fn(usize, Nature) -> Choice<'c> + 'c;

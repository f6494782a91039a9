//! PEM as Go writes it.

use pem::{EncodeConfig, LineEnding, Pem};

pub fn to_pem(label: &str, der: &[u8]) -> String {
    let config = EncodeConfig::new().set_line_ending(LineEnding::LF);
    pem::encode_config(&Pem::new(label, der), config)
}

/// The first block whose label ends so.
pub fn from_pem(text: &str, label: &str) -> Option<Pem> {
    let mut blocks = pem::parse_many(text).ok()?.into_iter();
    blocks.find(|block| block.tag().ends_with(label))
}

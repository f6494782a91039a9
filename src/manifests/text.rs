//! The text of a file, in any of the encodings that editors and shells write.

use std::{fs::File, io::Read, path::Path};

use anyhow::{anyhow, ensure};

/// For all files together.
pub const MAX_BYTES: u64 = 32 << 20;

/// Takes what it reads from `room`.
pub fn read(path: &Path, room: &mut u64) -> anyhow::Result<String> {
    let reader: Box<dyn Read> = match path.to_str() {
        Some("-") => Box::new(std::io::stdin()),
        _ => Box::new(File::open(path)?),
    };
    let mut bytes = Vec::new();
    let length = reader.take(*room + 1).read_to_end(&mut bytes)? as u64;
    ensure!(
        length <= *room,
        "the input is larger than {} MiB",
        MAX_BYTES >> 20
    );
    *room -= length;
    let text = match bytes.as_slice() {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes)?,
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes)?,
        bytes => utf8(bytes)?.to_owned(),
    };
    // Files that were joined each bring their own mark.
    Ok(text
        .trim_start_matches('\u{feff}')
        .replace("\n\u{feff}", "\n"))
}

fn utf8(bytes: &[u8]) -> anyhow::Result<&str> {
    str::from_utf8(bytes).map_err(|error| {
        let line = bytes[..error.valid_up_to()]
            .split(|byte| *byte == b'\n')
            .count();
        anyhow!("line {line}: the text is not UTF-8; save the file as UTF-8")
    })
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> anyhow::Result<String> {
    let (pairs, rest) = bytes.as_chunks::<2>();
    let units: Vec<u16> = pairs.iter().copied().map(unit).collect();
    String::from_utf16(&units)
        .ok()
        .filter(|_| rest.is_empty())
        .ok_or_else(|| anyhow!("the text starts as UTF-16 but is not; save the file as UTF-8"))
}

//! The text of a file, in any of the encodings that editors and shells write.

use std::{fs::File, io::Read, path::Path};

use anyhow::{bail, ensure};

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
    let (text, encoding, malformed) = encoding_rs::UTF_8.decode(&bytes);
    if malformed {
        let sound = text.split(char::REPLACEMENT_CHARACTER).next();
        let line = sound.unwrap_or_default().split('\n').count();
        bail!(
            "line {line}: the text is not {}; save the file as UTF-8",
            encoding.name()
        );
    }
    // Files that were joined each bring their own mark.
    Ok(text
        .trim_start_matches('\u{feff}')
        .replace("\n\u{feff}", "\n"))
}

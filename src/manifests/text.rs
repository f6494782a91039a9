//! The text of a file, in any of the encodings that editors and shells write.

use std::{fs::File, io::Read, path::Path};

use anyhow::bail;

use super::room::Room;

pub fn read(path: &Path, room: &mut Room) -> anyhow::Result<String> {
    let reader: Box<dyn Read> = match path.to_str() {
        Some("-") => Box::new(std::io::stdin()),
        _ => Box::new(File::open(path)?),
    };
    let mut bytes = Vec::new();
    let most = room.file_bytes() as u64 + 1;
    room.take_file(reader.take(most).read_to_end(&mut bytes)?)?;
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

//! Reads manifests as kubectl does, and checks those that a plan depends on.

mod brief;
mod check;
mod locate;
mod room;
mod text;

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, anyhow, bail, ensure};
use serde_json::Value;

pub use self::brief::brief;
use self::{
    check::{Checker, Flaw},
    locate::Segment,
    room::Room,
};
use crate::{model::TypeName, yaml};

pub struct Manifest {
    pub type_name: TypeName,
    pub object: Value,
    /// `file:line` of its document.
    pub place: String,
}

/// Reads files, folders and `-`. `group` is the API group whose resources are meant.
pub fn read(paths: &[PathBuf], recursive: bool, group: &str) -> anyhow::Result<Vec<Manifest>> {
    let mut files = Vec::new();
    for path in paths {
        if path.is_dir() && path != Path::new("-") {
            let before = files.len();
            gather(path, recursive, &mut files)?;
            ensure!(
                files.len() > before,
                "{} has no .yaml, .yml or .json file",
                path.display()
            );
        } else {
            files.push(path.clone());
        }
    }
    // kustomize's own file need not even have a kind.
    let kustomizations = files
        .extract_if(.., |file| {
            file.file_stem()
                .is_some_and(|stem| stem.eq_ignore_ascii_case("kustomization"))
        })
        .count();
    ensure!(
        kustomizations == 0 || !files.is_empty(),
        "the input holds only a kustomization; pipe the output of `kubectl kustomize` into -f -"
    );
    let (checker, mut manifests) = (Checker::new(group), Vec::new());
    let mut room = Room::default();
    for file in &files {
        let name = match file.to_str() {
            Some("-") => "<stdin>".to_owned(),
            _ => file.display().to_string(),
        };
        let parsed = text::read(file, &mut room)
            .and_then(|text| parse(&name, &text, &checker, &mut room))
            .map_err(|error| anyhow!("{name}: {}", brief(error)))?;
        manifests.extend(parsed);
    }
    ensure!(!manifests.is_empty(), "the input holds no objects");
    Ok(manifests)
}

fn gather(folder: &Path, recursive: bool, files: &mut Vec<PathBuf>) -> anyhow::Result<()> {
    let mut entries = fs::read_dir(folder)
        .and_then(Iterator::collect::<Result<Vec<_>, _>>)
        .with_context(|| format!("cannot list {}", folder.display()))?;
    entries.sort_by_key(fs::DirEntry::path);
    for entry in entries {
        let path = entry.path();
        let extension = path.extension().and_then(|extension| extension.to_str());
        // A link to a folder is not followed, so there can be no loop.
        if entry.file_type()?.is_dir() {
            if recursive {
                gather(&path, recursive, files)?;
            }
        } else if matches!(extension, Some("yaml" | "yml" | "json")) {
            // Opening a pipe waits for a writer, so one is read only if it is named itself.
            let is_special = fs::metadata(&path).is_ok_and(|target| !target.is_file());
            ensure!(!is_special, "{}: not a regular file", path.display());
            files.push(path);
        }
    }
    Ok(())
}

fn parse(
    name: &str,
    text: &str,
    checker: &Checker,
    room: &mut Room,
) -> anyhow::Result<Vec<Manifest>> {
    let mut manifests = Vec::new();
    for document in
        yaml::documents(text).map_err(|error| anyhow!("{error}{}", hint(text, error.line())))?
    {
        let mut objects = Vec::new();
        room.take_value(&document.value)?;
        unpack(document.value, Vec::new(), &mut objects, room)?;
        for (mut path, object) in objects {
            match checker.check(&object) {
                Ok(type_name) => manifests.push(Manifest {
                    type_name,
                    object,
                    place: format!("{name}:{}", document.line),
                }),
                Err(Flaw { path: inner, cause }) => {
                    path.extend(inner);
                    let (line, column) = locate::find(text, document.line, &path);
                    let field = locate::spell(&path);
                    let separator = if field.is_empty() { "" } else { ": " };
                    bail!("line {line}, column {column}: {field}{separator}{cause}");
                }
            }
        }
    }
    Ok(manifests)
}

/// For what gets into a file when it is copied from a web page or a chat.
fn hint(text: &str, line: usize) -> String {
    let nearby = text.lines().zip(1..=line).skip(line.saturating_sub(3));
    let mut hints = nearby.filter_map(|(text, at)| match text {
        _ if text.starts_with("```") => Some(format!("; remove the Markdown fence on line {at}")),
        _ if text.contains('\u{a0}') => Some(format!("; line {at} has a no-break space")),
        _ => None,
    });
    hints.next().unwrap_or_default()
}

/// Replaces each list by its items, and remembers where in the document they were.
fn unpack(
    mut value: Value,
    path: Vec<Segment>,
    objects: &mut Vec<(Vec<Segment>, Value)>,
    room: &mut Room,
) -> anyhow::Result<()> {
    let item_kind = value["kind"]
        .as_str()
        .and_then(|kind| kind.strip_suffix("List"))
        .filter(|kind| value["items"].is_array() || kind.is_empty() && value["items"].is_null())
        .map(str::to_owned);
    let Some(item_kind) = item_kind else {
        objects.push((path, value));
        return Ok(());
    };
    let Value::Array(items) = value["items"].take() else {
        return Ok(());
    };
    for (at, mut item) in items.into_iter().enumerate() {
        // The server leaves the type out of the items of a SecretList and its like.
        if item.is_object() && item["kind"].is_null() && !item_kind.is_empty() {
            item["kind"] = item_kind.as_str().into();
            item["apiVersion"] = value["apiVersion"].clone();
            room.take_value(&item["kind"])?;
            room.take_value(&item["apiVersion"])?;
        }
        let inner = [Segment::Key("items".into()), Segment::Index(at)];
        unpack(item, [&path[..], &inner].concat(), objects, room)?;
    }
    Ok(())
}

//! Examples from the manual, for tests that use them as printed.

use serde_json::Value;

use crate::{fixtures::manifests, tools};

/// The blocks in one language under one heading of a page of the manual.
pub fn code_blocks(page: &str, heading: &str, language: &str) -> Vec<String> {
    let page = std::fs::read_to_string(tools::repository(&format!("docs/{page}.md"))).unwrap();
    let (_, rest) = page
        .split_once(&format!("# {heading}\n"))
        .expect("the heading exists");
    let section = rest.split("\n##").next().unwrap();
    let fence = format!("```{language}\n");
    let blocks = section.split(&fence).skip(1);
    blocks
        .map(|it| it.split("```").next().unwrap().to_owned())
        .collect()
}

/// The objects in the YAML blocks under one heading of a page of the manual.
pub fn documented(page: &str, heading: &str) -> Vec<Value> {
    let blocks = code_blocks(page, heading, "yaml");
    let objects: Vec<_> = blocks.iter().flat_map(|it| manifests(it)).collect();
    assert!(!objects.is_empty(), "no YAML under {heading}");
    objects
}

//! A plan as a comment for a pull request.

/// GitHub refuses a comment of more than 65,536 characters.
const MAX_BYTES: usize = 60_000;

/// `total` has only our own words. The rest has users' text, which a fence that it cannot close keeps as text.
pub fn comment(total: &str, details: &str, notes: &[String]) -> String {
    let notes = String::from_iter(
        notes
            .iter()
            .map(|note| super::output::indented(&format!("note: {note}"), "")),
    );
    // The notes come first, so that a cut never hides what was not checked.
    let all = format!(
        "{notes}{}{}",
        if notes.is_empty() { "" } else { "\n" },
        anstream::adapter::strip_str(details)
    );
    // A long run of backticks is broken up, so that a short fence is longer than any.
    let all = all.trim_end().replace("````", "```\u{200b}`\u{200b}");
    let shown = &all[..all.floor_char_boundary(MAX_BYTES)];
    let mut comment = format!("**{total}**\n");
    if !shown.is_empty() {
        comment += &format!("\n````text\n{shown}\n````\n");
    }
    if shown.len() < all.len() {
        comment += "\nThe rest is cut. `plan` without `-o markdown` prints all of it.\n";
    }
    comment
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_text_closes_the_fence_and_a_long_plan_is_cut_with_its_notes_kept() {
        for run in 1..20 {
            let hostile = format!("{}\n@everyone <img src=x>", "`".repeat(run));
            let text = comment(
                "Plan: 1 to create.",
                &hostile,
                std::slice::from_ref(&hostile),
            );
            assert_eq!(text.matches("````").count(), 2, "{text}");
            assert!(text.ends_with("<img src=x>\n````\n"), "{text}");
        }
        let long = comment("Plan", &"é".repeat(100_000), &["unchecked".into()]);
        assert!(long.len() < 65_536 && long.contains("note: unchecked") && long.contains("is cut"));
        assert_eq!(comment("No changes.", "", &[]), "**No changes.**\n");
    }
}

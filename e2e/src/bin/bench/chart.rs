//! The fan-out row as an SVG bar chart.

use crate::options::Row;
use crate::report::{Report, rounded};
use crate::rows::WITH_MARKS;
use crate::run::{OURS, REPLICATOR};

const WIDTH: usize = 720;
const BARS_START: f64 = 230.0;
const LONGEST_BAR: f64 = 420.0;
const LINE: usize = 22;

pub fn draw(report: &Report) -> Option<String> {
    let section = (report.sections.iter()).find(|section| section.row == Row::FanOut.name())?;
    let times: Vec<_> = section
        .figures
        .iter()
        .filter(|f| f.unit == "s" && !f.subject.starts_with(WITH_MARKS))
        .collect();
    // To the scale of a rate-limited peer, the other bars could not be told apart.
    let to_scale = times.iter().filter(|figure| figure.subject != REPLICATOR);
    let longest = to_scale.map(|figure| figure.value).reduce(f64::max)?;
    let mut shapes = vec![bold_text(
        28,
        &format!("{} (shorter is better)", section.title),
    )];
    let mut y = 40;
    for group in times.chunk_by(|a, b| a.measure == b.measure) {
        y += LINE / 2;
        shapes.push(bold_text(y + 13, &group[0].measure));
        for figure in group {
            let length = (figure.value / longest).min(1.0) * LONGEST_BAR;
            let colour = if figure.subject == OURS {
                "#1f6feb"
            } else {
                "#9aa4af"
            };
            shapes.extend([
                text(BARS_START - 8.0, y + 13, r#"text-anchor="end""#, &figure.subject),
                format!(r#"<rect x="{BARS_START}" y="{y}" width="{length:.1}" height="17" fill="{colour}"/>"#),
                text(BARS_START + length + 6.0, y + 13, "", &format!("{} s", rounded(figure.value))),
            ]);
            if figure.value > longest {
                let style = r#"text-anchor="end" fill="white""#;
                shapes.push(text(
                    BARS_START + length - 6.0,
                    y + 13,
                    style,
                    "not to scale",
                ));
            }
            y += LINE;
        }
    }
    shapes.push(text(
        16.0,
        y + LINE,
        r##"fill="#57606a""##,
        &format!("Medians on {}", section.machine),
    ));
    let height = y + LINE + 14;
    Some(format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{WIDTH}\" height=\"{height}\" \
         viewBox=\"0 0 {WIDTH} {height}\" font-family=\"sans-serif\" font-size=\"13\">\n\
         <rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n{}\n</svg>\n",
        shapes.join("\n")
    ))
}

fn bold_text(y: usize, content: &str) -> String {
    text(16.0, y, r#"font-weight="bold""#, content)
}

fn text(x: f64, y: usize, attributes: &str, content: &str) -> String {
    let content = content.replace('&', "&amp;").replace('<', "&lt;");
    format!(r#"<text x="{x:.1}" y="{y}" {attributes}>{content}</text>"#)
}

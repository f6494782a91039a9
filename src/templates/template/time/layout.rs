//! Splits a Go time layout, which shows how `Mon Jan 2 15:04:05 MST 2006` would be written.

pub const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
pub const WEEKDAYS: [&str; 7] = [
    "Monday",
    "Tuesday",
    "Wednesday",
    "Thursday",
    "Friday",
    "Saturday",
    "Sunday",
];

#[derive(Clone, Copy)]
pub enum Piece {
    Literal(char),
    Number(Field, Pad),
    Month {
        short: bool,
    },
    Weekday {
        short: bool,
    },
    Meridiem([&'static str; 2]),
    ZoneName,
    Offset(OffsetStyle),
    Fraction {
        separator: char,
        digits: usize,
        trimmed: bool,
    },
}

#[derive(Clone, Copy, PartialEq)]
pub enum Field {
    Year,
    ShortYear,
    Month,
    Day,
    YearDay,
    Hour,
    Hour12,
    Minute,
    Second,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Pad {
    None,
    Zero,
    Space,
}

#[derive(Clone, Copy)]
pub struct OffsetStyle {
    /// Whether UTC is written `Z`.
    pub zulu: bool,
    /// How many of hours, minutes and seconds are written.
    pub parts: usize,
    pub separator: &'static str,
}

impl Field {
    pub fn width(self) -> usize {
        match self {
            Self::Year => 4,
            Self::YearDay => 3,
            _ => 2,
        }
    }
}

/// A word comes before any shorter word that it starts with.
const WORDS: &[(&str, Piece)] = &[
    ("January", Piece::Month { short: false }),
    ("Jan", Piece::Month { short: true }),
    ("Monday", Piece::Weekday { short: false }),
    ("Mon", Piece::Weekday { short: true }),
    ("MST", Piece::ZoneName),
    ("PM", Piece::Meridiem(["AM", "PM"])),
    ("pm", Piece::Meridiem(["am", "pm"])),
    ("2006", Piece::Number(Field::Year, Pad::Zero)),
    ("002", Piece::Number(Field::YearDay, Pad::Zero)),
    ("__2", Piece::Number(Field::YearDay, Pad::Space)),
    ("_2", Piece::Number(Field::Day, Pad::Space)),
    ("01", Piece::Number(Field::Month, Pad::Zero)),
    ("02", Piece::Number(Field::Day, Pad::Zero)),
    ("03", Piece::Number(Field::Hour12, Pad::Zero)),
    ("04", Piece::Number(Field::Minute, Pad::Zero)),
    ("05", Piece::Number(Field::Second, Pad::Zero)),
    ("06", Piece::Number(Field::ShortYear, Pad::Zero)),
    ("15", Piece::Number(Field::Hour, Pad::Zero)),
    ("1", Piece::Number(Field::Month, Pad::None)),
    ("2", Piece::Number(Field::Day, Pad::None)),
    ("3", Piece::Number(Field::Hour12, Pad::None)),
    ("4", Piece::Number(Field::Minute, Pad::None)),
    ("5", Piece::Number(Field::Second, Pad::None)),
];

pub fn pieces(mut layout: &str) -> impl Iterator<Item = Piece> {
    std::iter::from_fn(move || {
        let first = layout.chars().next()?;
        let (length, piece) = word(layout)
            .or_else(|| offset(layout))
            .or_else(|| fraction(layout))
            .unwrap_or((first.len_utf8(), Piece::Literal(first)));
        layout = &layout[length..];
        Some(piece)
    })
}

fn word(layout: &str) -> Option<(usize, Piece)> {
    let (word, piece) = WORDS.iter().find(|(word, _)| layout.starts_with(word))?;
    let inside_a_word = matches!(*word, "Jan" | "Mon")
        && layout[word.len()..].starts_with(|c: char| c.is_ascii_lowercase());
    (!inside_a_word && !layout.starts_with("_2006")).then_some((word.len(), *piece))
}

fn offset(layout: &str) -> Option<(usize, Piece)> {
    let rest = layout.strip_prefix(['-', 'Z'])?;
    let forms = [
        ("070000", 3, ""),
        ("07:00:00", 3, ":"),
        ("0700", 2, ""),
        ("07:00", 2, ":"),
        ("07", 1, ""),
    ];
    let (form, parts, separator) = forms.into_iter().find(|form| rest.starts_with(form.0))?;
    let style = OffsetStyle {
        zulu: layout.starts_with('Z'),
        parts,
        separator,
    };
    Some((form.len() + 1, Piece::Offset(style)))
}

fn fraction(layout: &str) -> Option<(usize, Piece)> {
    let rest = layout.strip_prefix(['.', ','])?;
    let digit = rest.chars().next().filter(|c| matches!(c, '0' | '9'))?;
    let after = rest.trim_start_matches(digit);
    let digits = rest.len() - after.len();
    let piece = Piece::Fraction {
        separator: layout.chars().next()?,
        digits,
        trimmed: digit == '9',
    };
    (!after.starts_with(|c: char| c.is_ascii_digit())).then_some((digits + 1, piece))
}

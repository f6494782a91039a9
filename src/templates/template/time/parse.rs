//! Reads a time by a Go layout.

use jiff::civil::{Date, DateTime};
use jiff::tz::{Offset, TimeZone};

use super::instant::Time;
use super::layout::{self, Field, MONTHS, OffsetStyle, Pad, Piece, WEEKDAYS};

/// `zone` applies if the text names none.
pub fn parse(layout: &str, text: &str, zone: TimeZone) -> Option<Time> {
    let mut reader = Reader {
        rest: text,
        month: 1,
        day: 1,
        ..Reader::default()
    };
    let mut pieces = layout::pieces(layout).peekable();
    while let Some(piece) = pieces.next() {
        reader.read(piece)?;
        match (piece, pieces.peek()) {
            (Piece::Literal(' '), Some(Piece::Literal(' '))) => {
                while pieces
                    .next_if(|next| matches!(next, Piece::Literal(' ')))
                    .is_some()
                {}
            }
            (_, Some(Piece::Fraction { .. })) => {}
            // Seconds may have a fraction that the layout does not show.
            (Piece::Number(Field::Second, _), _) => _ = reader.fraction(),
            _ => {}
        }
    }
    if reader.rest.is_empty() {
        reader.finish(zone)
    } else {
        None
    }
}

#[derive(Default)]
struct Reader<'t> {
    rest: &'t str,
    year: i16,
    month: i8,
    day: i8,
    year_day: Option<i16>,
    hour: i8,
    afternoon: Option<bool>,
    minute: i8,
    second: i8,
    nanosecond: i32,
    offset: Option<i32>,
    zone_name: Option<&'t str>,
}

impl<'t> Reader<'t> {
    fn read(&mut self, piece: Piece) -> Option<()> {
        match piece {
            Piece::Literal(' ') if self.rest.is_empty() => {}
            Piece::Literal(' ') => self.rest = self.rest.strip_prefix(' ')?.trim_start_matches(' '),
            Piece::Literal(c) => self.rest = self.rest.strip_prefix(c)?,
            Piece::Number(field, pad) => self.number(field, pad)?,
            Piece::Month { short } => self.month = self.name(&MONTHS, short)? as i8 + 1,
            Piece::Weekday { short } => _ = self.name(&WEEKDAYS, short)?,
            Piece::Meridiem(names) => self.afternoon = Some(self.name(&names, false)? == 1),
            Piece::Offset(style) => self.offset = Some(self.offset(style)?),
            Piece::ZoneName => self.zone_name = Some(self.take(3, 5, u8::is_ascii_uppercase)?),
            Piece::Fraction {
                digits, trimmed, ..
            } => {
                (self.fraction() == Some(digits) || trimmed).then_some(())?;
            }
        }
        Some(())
    }

    fn take(&mut self, least: usize, most: usize, wanted: fn(&u8) -> bool) -> Option<&'t str> {
        let length = self.rest.bytes().take(most).take_while(wanted).count();
        let taken;
        (taken, self.rest) = self.rest.split_at(length);
        (length >= least).then_some(taken)
    }

    fn digits(&mut self, least: usize, most: usize) -> Option<i16> {
        self.take(least, most, u8::is_ascii_digit)?.parse().ok()
    }

    fn number(&mut self, field: Field, pad: Pad) -> Option<()> {
        if pad == Pad::Space {
            self.take(0, field.width() - 1, |&byte| byte == b' ');
        }
        let least = if pad == Pad::Zero && field != Field::Hour {
            field.width()
        } else {
            1
        };
        let number = self.digits(least, field.width())?;
        match field {
            Field::Year => self.year = number,
            Field::ShortYear => self.year = number + if number < 69 { 2000 } else { 1900 },
            Field::YearDay => self.year_day = Some(number),
            Field::Month => self.month = number as i8,
            Field::Day => self.day = number as i8,
            Field::Hour12 if number > 12 => return None,
            Field::Hour | Field::Hour12 => self.hour = number as i8,
            Field::Minute => self.minute = number as i8,
            Field::Second => self.second = number as i8,
        }
        Some(())
    }

    fn name(&mut self, names: &[&str], short: bool) -> Option<usize> {
        names.iter().position(|name| {
            let name = if short { &name[..3] } else { name };
            let split = self.rest.split_at_checked(name.len());
            let found = split.filter(|(start, _)| start.eq_ignore_ascii_case(name));
            found.map(|(_, rest)| self.rest = rest).is_some()
        })
    }

    /// Returns the number of digits read.
    fn fraction(&mut self) -> Option<usize> {
        let rest = self.rest.strip_prefix(['.', ',']);
        self.rest = rest.filter(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))?;
        let digits = self.take(1, usize::MAX, u8::is_ascii_digit)?;
        self.nanosecond = format!("{digits:0<9.9}").parse().ok()?;
        Some(digits.len())
    }

    fn offset(&mut self, style: OffsetStyle) -> Option<i32> {
        if style.zulu
            && let Some(rest) = self.rest.strip_prefix('Z')
        {
            (self.rest, self.zone_name) = (rest, Some("UTC"));
            return Some(0);
        }
        let sign = if self.rest.starts_with('-') { -1 } else { 1 };
        self.rest = self.rest.strip_prefix(['+', '-'])?;
        let mut seconds = i32::from(self.digits(2, 2)?) * 3600;
        for unit in [60, 1].into_iter().take(style.parts - 1) {
            self.rest = self.rest.strip_prefix(style.separator)?;
            seconds += i32::from(self.digits(2, 2)?) * unit;
        }
        Some(sign * seconds)
    }

    fn finish(self, zone: TimeZone) -> Option<Time> {
        let mut date = Date::new(self.year, self.month, self.day).ok()?;
        if let Some(day) = self.year_day {
            date = date.with().day_of_year(day).build().ok()?;
        }
        let hour = match self.afternoon {
            Some(true) if self.hour < 12 => self.hour + 12,
            Some(false) if self.hour == 12 => 0,
            _ => self.hour,
        };
        let clock = jiff::civil::Time::new(hour, self.minute, self.second, self.nanosecond).ok()?;
        let civil = DateTime::from_parts(date, clock);

        let local = Time {
            zoned: civil.to_zoned(zone).ok()?,
            zone_name: None,
        };
        let fits_zone = self
            .offset
            .is_none_or(|offset| offset == local.zoned.offset().seconds())
            && self
                .zone_name
                .is_none_or(|name| name == local.format("MST"));
        if fits_zone {
            return Some(local);
        }
        let fixed = TimeZone::fixed(Offset::from_seconds(self.offset.unwrap_or(0)).ok()?);
        let zone_name = Some(self.zone_name.unwrap_or_default().to_owned());
        Some(Time {
            zoned: civil.to_zoned(fixed).ok()?,
            zone_name,
        })
    }
}

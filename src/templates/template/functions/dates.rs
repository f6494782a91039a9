//! Dates and durations. The local zone is UTC.

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Span, Timestamp};

use super::call::Call;
use super::definition::{Definition, clocked, lenient, strict};
use crate::template::duration::{self, HOUR, MINUTE, SECOND};
use crate::template::error::Result;
use crate::template::time::{self, Time};
use crate::template::value::Value;

const DAY: i64 = 24 * HOUR;
const ISO_DATE: &str = "2006-01-02";

pub const FUNCTIONS: &[Definition] = &[
    clocked("now", 0..=0, |c| c.heap.time(c.heap.now())),
    clocked("date", 2..=2, |c| {
        c.heap.string(time_or_now(c, 1)?.format(layout(c)?))
    }),
    clocked("dateInZone date_in_zone", 3..=3, |c| {
        format_in(c, layout(c)?, 1, c.text(2)?)
    }),
    clocked("htmlDate", 1..=1, |c| format_in(c, ISO_DATE, 0, "Local")),
    clocked("htmlDateInZone", 2..=2, |c| {
        format_in(c, ISO_DATE, 0, c.text(1)?)
    }),
    clocked("dateAgo ago", 1..=1, |c| {
        let elapsed = between(&time_or_now(c, 0)?, &c.heap.now());
        let rounded = elapsed.saturating_add(elapsed.signum() * SECOND / 2) / SECOND * SECOND;
        c.heap.string(duration::text(rounded))
    }),
    clocked("durationRound", 1..=1, round_duration),
    lenient("duration", 1..=1, |c| {
        let seconds = match c.arg(0) {
            Value::Int(seconds) | Value::Int64(seconds) => seconds,
            Value::Float(seconds) => seconds as i64,
            Value::Text(_) => c.text(0)?.parse().unwrap_or(0),
            _ => 0,
        };
        c.heap.string(duration::text(seconds.wrapping_mul(SECOND)))
    }),
    lenient("unixEpoch", 1..=1, |c| {
        c.heap.string(unix(&time(c, 0)?, SECOND).to_string())
    }),
    lenient("dateModify date_modify mustDateModify", 2..=2, |c| {
        let (change, start) = (duration::parse(c.text(0)?), time(c, 1)?);
        time_or_zero(
            c,
            change.and_then(|change| shifted(&start, change)),
            "invalid duration",
        )
    }),
    lenient("toDate mustToDate", 2..=2, |c| parse_in(c, "Local")),
    lenient("toLocalDate", 3..=3, |c| parse_in(c, c.text(1)?)),
];

pub const TIME_METHODS: &[Definition] = &[
    strict("Year", 1..=1, |c| {
        Ok(Value::Int(time(c, 0)?.zoned.year().into()))
    }),
    strict("YearDay", 1..=1, |c| {
        Ok(Value::Int(time(c, 0)?.zoned.day_of_year().into()))
    }),
    strict("Month", 1..=1, |c| {
        c.heap.string(time(c, 0)?.format("January"))
    }),
    strict("Weekday", 1..=1, |c| {
        c.heap.string(time(c, 0)?.format("Monday"))
    }),
    strict("Day", 1..=1, |c| {
        Ok(Value::Int(time(c, 0)?.zoned.day().into()))
    }),
    strict("Hour", 1..=1, |c| {
        Ok(Value::Int(time(c, 0)?.zoned.hour().into()))
    }),
    strict("Minute", 1..=1, |c| {
        Ok(Value::Int(time(c, 0)?.zoned.minute().into()))
    }),
    strict("Second", 1..=1, |c| {
        Ok(Value::Int(time(c, 0)?.zoned.second().into()))
    }),
    strict("Unix", 1..=1, |c| {
        Ok(Value::Int64(unix(&time(c, 0)?, SECOND)))
    }),
    strict("UnixMilli", 1..=1, |c| {
        Ok(Value::Int64(unix(&time(c, 0)?, SECOND / 1000)))
    }),
    strict("UnixNano", 1..=1, |c| {
        Ok(Value::Int64(unix(&time(c, 0)?, 1)))
    }),
    strict("UTC", 1..=1, |c| {
        c.heap.time(Time::new(time(c, 0)?.instant(), TimeZone::UTC))
    }),
    strict("String", 1..=1, |c| c.heap.string(time(c, 0)?.to_string())),
    strict("Format", 2..=2, |c| {
        c.heap.string(time(c, 1)?.format(layout(c)?))
    }),
    strict("IsZero", 1..=1, |c| {
        Ok(Value::Bool(between(&Time::zero(), &time(c, 0)?) == 0))
    }),
    strict("Before", 2..=2, |c| Ok(Value::Bool(difference(c)? < 0))),
    strict("After", 2..=2, |c| Ok(Value::Bool(difference(c)? > 0))),
    strict("Equal", 2..=2, |c| Ok(Value::Bool(difference(c)? == 0))),
    strict("Sub", 2..=2, |c| difference(c).map(Value::Duration)),
    strict("Add", 2..=2, |c| {
        time_or_zero(c, shifted(&time(c, 1)?, nanoseconds(c)?), "out of range")
    }),
    strict("AddDate", 4..=4, |c| {
        let moved = add_date(&time(c, 3)?, c.int(0)?, c.int(1)?, c.int(2)?);
        time_or_zero(c, moved.ok(), "out of range")
    }),
];

pub const DURATION_METHODS: &[Definition] = &[
    strict("Hours", 1..=1, |c| {
        Ok(Value::Float(nanoseconds(c)? as f64 / HOUR as f64))
    }),
    strict("Minutes", 1..=1, |c| {
        Ok(Value::Float(nanoseconds(c)? as f64 / MINUTE as f64))
    }),
    strict("Seconds", 1..=1, |c| {
        Ok(Value::Float(nanoseconds(c)? as f64 / SECOND as f64))
    }),
    strict("Milliseconds", 1..=1, |c| {
        Ok(Value::Int64(nanoseconds(c)? / 1_000_000))
    }),
    strict("Nanoseconds", 1..=1, |c| nanoseconds(c).map(Value::Int64)),
    strict("String", 1..=1, |c| {
        c.heap.string(duration::text(nanoseconds(c)?))
    }),
];

fn layout<'a>(c: &Call<'_, 'a>) -> Result<&'a str> {
    let layout = c.text(0)?;
    c.heap.work(layout.len()).map(|()| layout)
}

fn nanoseconds(c: &Call) -> Result<i64> {
    match c.arg(0) {
        Value::Duration(nanoseconds) | Value::Int(nanoseconds) => Ok(nanoseconds),
        _ => Err(c.mismatch(0, "a duration")),
    }
}

fn time(c: &Call, index: usize) -> Result<Time> {
    match c.arg(index) {
        Value::Time(time) => Ok(time.clone()),
        Value::Missing | Value::Nil => Ok(Time::zero()),
        _ => Err(c.mismatch(index, "a time")),
    }
}

/// A time or Unix seconds. Anything else, a string too, means now.
fn time_or_now(c: &Call, index: usize) -> Result<Time> {
    match c.arg(index) {
        Value::Time(time) => Ok(time.clone()),
        Value::Int(seconds) | Value::Int64(seconds) => Timestamp::from_second(seconds)
            .map(|instant| Time::new(instant, TimeZone::UTC))
            .map_err(|_| c.refuse(Value::Text(""), "out of range")),
        _ => Ok(c.heap.now()),
    }
}

fn time_or_zero<'a>(c: &Call<'_, 'a>, time: Option<Time>, why: &str) -> Result<Value<'a>> {
    match time {
        Some(time) => c.heap.time(time),
        None => Err(c.refuse(c.heap.time(Time::zero())?, why)),
    }
}

fn zone(c: &Call, name: &str) -> Result<Option<TimeZone>> {
    // A zone's table is decoded on each use, and a parsed time keeps it.
    c.heap.work(100)?;
    c.heap.reserve(8 << 10)?;
    Ok(time::zone(name))
}

fn format_in<'a>(c: &Call<'_, 'a>, layout: &str, index: usize, name: &str) -> Result<Value<'a>> {
    let zone = zone(c, name)?.unwrap_or(TimeZone::UTC);
    c.heap
        .string(Time::new(time_or_now(c, index)?.instant(), zone).format(layout))
}

fn parse_in<'a>(c: &Call<'_, 'a>, zone_name: &str) -> Result<Value<'a>> {
    let (layout, text) = (layout(c)?, c.text(c.last())?);
    let parsed = zone(c, zone_name)?.and_then(|zone| time::parse(layout, text, zone));
    time_or_zero(c, parsed, "the text does not fit the layout")
}

fn unix(time: &Time, unit: i64) -> i64 {
    time.instant().as_nanosecond().div_euclid(unit.into()) as i64
}

fn between(start: &Time, end: &Time) -> i64 {
    let nanoseconds = end.instant().as_nanosecond() - start.instant().as_nanosecond();
    nanoseconds.clamp(i64::MIN.into(), i64::MAX.into()) as i64
}

/// The receiver of a method less its argument.
fn difference(c: &Call) -> Result<i64> {
    Ok(between(&time(c, 0)?, &time(c, 1)?))
}

fn shifted(time: &Time, nanoseconds: i64) -> Option<Time> {
    Some(
        time.at(time
            .instant()
            .checked_add(SignedDuration::from_nanos(nanoseconds))
            .ok()?),
    )
}

/// Days past the end of a month spill into the next, as in Go.
fn add_date(
    time: &Time,
    years: i64,
    months: i64,
    days: i64,
) -> std::result::Result<Time, jiff::Error> {
    let civil = time.zoned.datetime();
    let moved = civil
        .first_of_month()
        .checked_add(Span::new().try_months(years.saturating_mul(12).saturating_add(months))?)?
        .checked_add(Span::new().try_days(days.saturating_add(i64::from(civil.day()) - 1))?)?;
    Ok(time.at(time.zoned.time_zone().to_timestamp(moved)?))
}

fn round_duration<'a>(c: &Call<'_, 'a>) -> Result<Value<'a>> {
    let nanoseconds = match c.arg(0) {
        Value::Text(_) => duration::parse(c.text(0)?).unwrap_or(0),
        Value::Int64(nanoseconds) | Value::Duration(nanoseconds) => nanoseconds,
        Value::Time(time) => between(time, &c.heap.now()),
        _ => 0,
    };
    let (sign, length) = (
        if nanoseconds < 0 { "-" } else { "" },
        nanoseconds.saturating_abs(),
    );
    let units = [
        (365 * DAY, "y"),
        (30 * DAY, "mo"),
        (DAY, "d"),
        (HOUR, "h"),
        (MINUTE, "m"),
        (SECOND, "s"),
    ];
    c.heap
        .string(match units.into_iter().find(|(unit, _)| length > *unit) {
            Some((unit, name)) => format!("{sign}{}{name}", length / unit),
            None if length == 0 => "0s".into(),
            None => sign.into(),
        })
}

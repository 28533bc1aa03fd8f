//! Dates and times as people write them, where no `format` is given.

use feedmill_plugin_api::text::{self, TICKS_PER_SECOND};

use crate::digits;
use crate::reading::Ways;

const MONTHS: &str = "january february march april may june july august september october \
                      november december";
const WEEKDAYS: &str = "monday tuesday wednesday thursday friday saturday sunday";

/// The cause to give for a text that [`lacks_day`].
pub const NO_SUCH_DAY: &str = "this is not a date, since its month has no such day";

/// Whether `text`, which `reads` refuses, is spelled rightly but is a day such as 31 February.
#[cold]
pub fn lacks_day(text: &[u8], reads: impl Fn(&[u8]) -> bool) -> bool {
    const LONGEST_DATE: usize = 100;
    let reads_with_28 = |(at, pair): (usize, &[u8])| {
        matches!(pair, b"29" | b"30" | b"31")
            && reads(&[&text[..at], b"28", &text[at + 2..]].concat())
    };
    text.len() <= LONGEST_DATE && text.windows(2).enumerate().any(reads_with_28)
}

/// A time of day, and the offset from UTC if one was written. Both are in ticks.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Clock {
    pub time: i64,
    pub offset: Option<i64>,
}

/// A reader must tell dates from other text. A cast has been told that it has one, and so also
/// takes `1 PM`, `9:5`, `+ 05:30` and `2024-03/04`, and cuts a fraction that is too long.
#[derive(Clone, Copy, PartialEq)]
enum Rules {
    Strict,
    Lenient,
}

struct Cursor<'a>(&'a [u8]);

impl<'a> Cursor<'a> {
    fn take(&mut self, wanted: impl Fn(&u8) -> bool) -> &'a [u8] {
        let taken;
        (taken, self.0) = self
            .0
            .split_at(self.0.iter().take_while(|b| wanted(b)).count());
        taken
    }

    fn digits(&mut self) -> &'a [u8] {
        self.take(u8::is_ascii_digit)
    }

    fn eat(&mut self, word: &str) -> bool {
        let split = self.0.split_at_checked(word.len());
        let found = split.filter(|(start, _)| start.eq_ignore_ascii_case(word.as_bytes()));
        found.map(|(_, rest)| self.0 = rest).is_some()
    }

    /// One of `names`, or three or more of its first letters. The first is 1.
    fn name(&mut self, names: &str) -> Option<u32> {
        let length = self
            .0
            .iter()
            .take_while(|b| b.is_ascii_alphabetic())
            .count();
        let (word, rest) = self.0.split_at(length);
        let is = |name: &str| {
            let start = name.as_bytes().get(..length);
            start.is_some_and(|start| start.eq_ignore_ascii_case(word))
        };
        let at = (length >= 3).then(|| names.split(' ').position(is))??;
        self.0 = rest;
        Some(at as u32 + 1)
    }

    fn gap(&mut self) -> &'a [u8] {
        self.take(|byte| matches!(byte, b' ' | b'-' | b'/' | b'.' | b','))
    }

    /// Where only a cast allows them.
    fn spaces(&mut self, rules: Rules) {
        if rules == Rules::Lenient {
            self.0 = self.0.trim_ascii_start();
        }
    }

    fn ordinal(&mut self) {
        let _ = self.eat("st") || self.eat("nd") || self.eat("rd") || self.eat("th");
    }
}

fn number(digits: &[u8]) -> u32 {
    (digits.iter()).fold(0, |n, digit| n * 10 + u32::from(digit - b'0'))
}

fn short(digits: &[u8]) -> Option<u32> {
    matches!(digits.len(), 1 | 2).then(|| number(digits))
}

fn day(year: &[u8], month: u32, day: u32) -> Option<i32> {
    (year.len() == 4).then(|| text::days_from_civil(number(year) as i32, month, day))?
}

/// A date with or without a time. The first way has the day first, and the second the month.
pub(crate) fn moment(text: &[u8]) -> Option<(Ways<i32>, Clock)> {
    moment_by(text, Rules::Strict)
}

/// For a cast: the day, with the month first if it can be; whether the day first gives another;
/// and the time.
pub fn lenient_moment(text: &[u8]) -> Option<(i32, bool, Clock)> {
    Some(match moment_by(text, Rules::Lenient)? {
        (Ways::Either(_, days), clock) => (days, true, clock),
        (Ways::Same(days) | Ways::First(days) | Ways::Second(days), clock) => (days, false, clock),
    })
}

#[inline]
fn moment_by(text: &[u8], rules: Rules) -> Option<(Ways<i32>, Clock)> {
    if let Some((date, rest @ ([] | [b' ', ..]))) = text.split_first_chunk()
        && let Some([first, middle, year]) = digits::year_last(date)
    {
        let day = |month, day| text::days_from_civil(year as i32, month, day);
        return Some((
            Ways::of(day(middle, first), day(first, middle))?,
            after_date_by(rest, rules)?,
        ));
    }
    let mut at = Cursor(text);
    if at.name(WEEKDAYS).is_some() {
        at.gap();
    }
    let first = at.digits();
    let days = if first.is_empty() {
        let month = at.name(MONTHS)?;
        at.gap();
        let day_of_month = short(at.digits())?;
        at.ordinal();
        at.gap();
        Ways::Same(day(at.digits(), month, day_of_month)?)
    } else if let 8 | 12 | 14 = first.len() {
        let days = day(&first[..4], number(&first[4..6]), number(&first[6..8]))?;
        at.0 = &text[text.len() - at.0.len() - (first.len() - 8)..];
        Ways::Same(days)
    } else {
        at.ordinal();
        let gap = at.gap();
        if let Some(month) = at.name(MONTHS) {
            at.gap();
            Ways::Same(match at.digits() {
                last if first.len() == 4 => day(first, month, short(last)?)?,
                last => day(last, month, short(first)?)?,
            })
        } else {
            let middle = short(at.digits())?;
            let even = at.gap() == gap && !gap.contains(&b',');
            (even || rules == Rules::Lenient).then_some(())?;
            match at.digits() {
                last if first.len() == 4 => Ways::Same(day(first, middle, short(last)?)?),
                year => {
                    let first = short(first)?;
                    Ways::of(day(year, middle, first), day(year, first, middle))?
                }
            }
        }
    };
    Some((days, after_date_by(at.0, rules)?))
}

/// What follows a date: nothing, or a time.
pub(crate) fn after_date(text: &[u8]) -> Option<Clock> {
    after_date_by(text, Rules::Strict)
}

#[inline]
fn after_date_by(text: &[u8], rules: Rules) -> Option<Clock> {
    if text.is_empty() {
        return Some(Clock::default());
    }
    let mut at = Cursor(text);
    at.spaces(rules);
    let _ = at.eat("T") || at.eat(",") || at.eat(":") || at.eat("_");
    clock_by(at.0.trim_ascii_start(), rules)
}

/// `3:04 PM`, `15:04:05,5 +01:00` or `150405`.
pub(crate) fn clock(text: &[u8]) -> Option<Clock> {
    clock_by(text, Rules::Strict)
}

/// A time of day, for a cast.
pub fn lenient_clock(text: &[u8]) -> Option<Clock> {
    clock_by(text, Rules::Lenient)
}

#[inline]
fn clock_by(text: &[u8], rules: Rules) -> Option<Clock> {
    if let Some(time) = digits::time(text) {
        return Some(Clock { time, offset: None });
    }
    let mut at = Cursor(text);
    let (first, lenient) = (at.digits(), rules == Rules::Lenient);
    let hour_alone = first.len() <= 2 && !at.0.starts_with(b":");
    let (hour, minute, second) = match first.len() {
        1 | 2 if at.eat(":") => (first, at.digits(), at.eat(":").then(|| at.digits())),
        1 | 2 if lenient => (first, &b"00"[..], None),
        4 => (&first[..2], &first[2..], None),
        6 => (&first[..2], &first[2..4], Some(&first[4..])),
        _ => return None,
    };
    let has_fraction = second.is_some() && (at.eat(".") || at.eat(","));
    let fraction = if has_fraction { at.digits() } else { b"0" };
    let (fraction, beyond) = fraction.split_at(fraction.len().min(7));
    let second = second.unwrap_or(b"00");
    let cut = beyond.iter().any(|digit| *digit != b'0');
    if !lenient && (minute.len() != 2 || second.len() != 2 || fraction.is_empty() || cut) {
        return None;
    }
    let (mut hour, minute, second) = (number(hour), short(minute)?, short(second)?);
    let _ = at.eat("\u{202f}") || at.eat("\u{a0}");
    at.0 = at.0.trim_ascii_start();
    let afternoon = at.eat("pm") || at.eat("p.m.");
    if afternoon || at.eat("am") || at.eat("a.m.") {
        (hour <= 12 && (hour > 0 || lenient)).then_some(())?;
        hour = hour % 12 + 12 * u32::from(afternoon);
    } else if hour_alone {
        return None;
    }
    (hour < 24 && minute < 60 && second < 60).then_some(())?;
    let fraction = i64::from(number(fraction) * 10u32.pow(7 - fraction.len() as u32));
    let time = i64::from(hour * 3600 + minute * 60 + second) * TICKS_PER_SECOND + fraction;
    let offset = match at.0.trim_ascii_start() {
        [] => None,
        zone => Some(offset(zone, rules)?),
    };
    Some(Clock { time, offset })
}

fn offset(zone: &[u8], rules: Rules) -> Option<i64> {
    let mut at = Cursor(zone);
    if (at.eat("z") || at.eat("utc") || at.eat("gmt")) && at.0.is_empty() {
        return Some(0);
    }
    let sign = if at.eat("-") {
        -1
    } else {
        at.eat("+").then_some(1)?
    };
    at.spaces(rules);
    let (hours, minutes) = match at.digits() {
        both if both.len() == 4 => both.split_at(2),
        hours if at.eat(":") => (hours, at.digits()),
        hours => (hours, &b"0"[..]),
    };
    let (hours, minutes) = (short(hours)?, short(minutes)?);
    (at.0.is_empty() && hours < 24 && minutes < 60)
        .then(|| sign * i64::from(hours * 3600 + minutes * 60) * TICKS_PER_SECOND)
}

//! The dates and times that a cast reads with no format: those that a reader does, and some more.

use feedmill_fields::calendar;
use feedmill_plugin_api::text::{self, TICKS_PER_DAY};
use feedmill_plugin_api::{Error, Result};

/// How to read `03/04/2024`.
#[derive(Clone, Copy, PartialEq)]
pub enum Slashes {
    /// As SSIS does in its default locale. For literals, whose author knows which is meant.
    MonthFirst,
    /// It is an error. For data.
    Unknown,
}

/// The ticks on the wall clock, and the offset from UTC if there is one.
#[inline]
pub fn timestamp(text: &[u8], slashes: Slashes) -> Result<(i64, Option<i64>)> {
    match text::parse_timestamp(text) {
        Some(ticks) => Ok((ticks, None)),
        None => loose_timestamp(text, slashes),
    }
}

fn loose_timestamp(text: &[u8], slashes: Slashes) -> Result<(i64, Option<i64>)> {
    let Some((days, ambiguous, clock)) = calendar::lenient_moment(text) else {
        if calendar::lacks_day(text, |text| calendar::lenient_moment(text).is_some()) {
            return Err(Error::new(calendar::NO_SUCH_DAY));
        }
        return Err(Error::new("the text is not a date")
            .help("TO_DATE and TO_TIMESTAMP read any spelling, given its format"));
    };
    if ambiguous && slashes == Slashes::Unknown {
        return Err(Error::new("the date could have its day or its month first")
            .help("say which with `TO_DATE(x, \"%m/%d/%Y\")` or `TO_DATE(x, \"%d/%m/%Y\")`"));
    }
    Ok((i64::from(days) * TICKS_PER_DAY + clock.time, clock.offset))
}

/// A time, alone or after a date. Bare digits are no time.
pub fn time(text: &[u8]) -> Result<i64> {
    let alone = || {
        let clock = calendar::lenient_clock(text)?;
        (clock.offset.is_none() && !text.iter().all(u8::is_ascii_digit)).then_some(clock.time)
    };
    let dated = || match timestamp(text, Slashes::MonthFirst) {
        Ok((ticks, None)) => Some(text::split_timestamp(ticks).1),
        _ => None,
    };
    let time = text::parse_time(text).or_else(alone).or_else(dated);
    time.ok_or_else(|| Error::new("the text is not a time"))
}

//! The plain spelling of numbers, dates and times: written by every destination, and read
//! wherever text becomes a value. Readers add the looser spellings on top.

pub const TICKS_PER_SECOND: i64 = 10_000_000;
pub const TICKS_PER_DAY: i64 = 86_400 * TICKS_PER_SECOND;
/// 0001-01-01 to 9999-12-31.
pub const DAYS: std::ops::RangeInclusive<i32> = -719_162..=2_932_896;

/// Ten to the power of its index.
pub const POWERS_OF_TEN: [i128; 39] = {
    let mut powers = [1; 39];
    let mut n = 1;
    while n < powers.len() {
        powers[n] = powers[n - 1] * 10;
        n += 1;
    }
    powers
};

/// Days since 1970-01-01, if the date exists.
#[inline]
pub fn days_from_civil(year: i32, month: u32, day: u32) -> Option<i32> {
    const LENGTHS: [u8; 12] = [31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31];
    let length = u32::from(*LENGTHS.get(month.wrapping_sub(1) as usize)?);
    let leap_day =
        || (month, day) == (2, 29) && year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
    if !(1..=9999).contains(&year) || (day.wrapping_sub(1) >= length && !leap_day()) {
        return None;
    }
    // A year that starts in March has its leap day last.
    let early = u32::from(month < 3);
    let (year, month) = (year as u32 - early, month + 12 * early - 3);
    let days = year * 365 + year / 4 - year / 100 + year / 400 + (153 * month + 2) / 5 + day;
    Some(days as i32 - 719_469)
}

/// The year, month and day of a day in [`DAYS`].
#[inline]
pub fn civil_from_days(days: i32) -> (i32, u32, u32) {
    let quarter_days = (days.clamp(*DAYS.start(), *DAYS.end()) + 719_468) as u32 * 4 + 3;
    let (century, in_century) = (quarter_days / 146_097, (quarter_days % 146_097) | 3);
    let (year, in_year) = (in_century / 1461, in_century % 1461 / 4);
    let month = (5 * in_year + 2) / 153;
    let day = in_year - (153 * month + 2) / 5 + 1;
    let early = u32::from(month >= 10);
    (
        (century * 100 + year + early) as i32,
        month + 3 - 12 * early,
        day,
    )
}

/// The day and the ticks since its midnight.
#[inline]
pub fn split_timestamp(ticks: i64) -> (i32, i64) {
    (
        ticks.div_euclid(TICKS_PER_DAY) as i32,
        ticks.rem_euclid(TICKS_PER_DAY),
    )
}

/// The ticks of an instant, to the tick below.
pub fn ticks_from_system(time: std::time::SystemTime) -> i64 {
    match time.duration_since(std::time::UNIX_EPOCH) {
        Ok(after) => (after.as_nanos() / 100) as i64,
        Err(before) => -(before.duration().as_nanos().div_ceil(100) as i64),
    }
}

/// A file's time as a listing gives it. It can be set to anything, but a column's years end at
/// 9999, and most databases keep no more than microseconds.
#[inline]
pub fn file_time(ticks: i64) -> i64 {
    let day = |days: &i32| i64::from(*days) * TICKS_PER_DAY;
    let ticks = ticks.clamp(day(DAYS.start()), day(DAYS.end()) + TICKS_PER_DAY - 1);
    ticks - ticks.rem_euclid(10)
}

#[inline]
fn two_digits(n: u32) -> [u8; 2] {
    [b'0' + (n / 10) as u8, b'0' + (n % 10) as u8]
}

#[inline]
pub fn write_integer(out: &mut Vec<u8>, n: impl itoa::Integer) {
    out.extend_from_slice(itoa::Buffer::new().format(n).as_bytes());
}

/// The shortest digits that read back as the same number, with no `.0`.
#[inline]
pub fn write_float(out: &mut Vec<u8>, n: impl ryu::Float) {
    let mut buffer = ryu::Buffer::new();
    let text = buffer.format(n);
    out.extend_from_slice(text.strip_suffix(".0").unwrap_or(text).as_bytes());
}

/// `units` with `scale` digits after the point.
#[inline]
pub fn write_decimal(out: &mut Vec<u8>, units: i128, scale: u8) {
    let mut buffer = itoa::Buffer::new();
    let digits = match u64::try_from(units.unsigned_abs()) {
        Ok(small) => buffer.format(small),
        Err(_) => buffer.format(units.unsigned_abs()),
    };
    let scale = usize::from(scale);
    let (whole, fraction) = digits
        .as_bytes()
        .split_at(digits.len().saturating_sub(scale));
    if units < 0 {
        out.push(b'-');
    }
    out.extend_from_slice(if whole.is_empty() { b"0" } else { whole });
    if scale > 0 {
        out.push(b'.');
        out.resize(out.len() + scale - fraction.len(), b'0');
        out.extend_from_slice(fraction);
    }
}

/// `2024-01-02`.
#[inline]
pub fn date_bytes(days: i32) -> [u8; 10] {
    let (year, month, day) = civil_from_days(days);
    let ([a, b], [c, d]) = (two_digits(year as u32 / 100), two_digits(year as u32 % 100));
    let ([e, f], [g, h]) = (two_digits(month), two_digits(day));
    [a, b, c, d, b'-', e, f, b'-', g, h]
}

#[inline]
pub fn write_date(out: &mut Vec<u8>, days: i32) {
    out.extend_from_slice(&date_bytes(days));
}

/// `03:04:05`, or `03:04:05.5` with as many digits as it takes.
#[inline]
pub fn write_time(out: &mut Vec<u8>, ticks: i64) {
    let (seconds, fraction) = ((ticks / TICKS_PER_SECOND) as u32, ticks % TICKS_PER_SECOND);
    let ([a, b], [c, d]) = (
        two_digits(seconds / 3600 % 100),
        two_digits(seconds / 60 % 60),
    );
    let [e, f] = two_digits(seconds % 60);
    out.extend_from_slice(&[a, b, b':', c, d, b':', e, f]);
    if fraction != 0 {
        let mut buffer = itoa::Buffer::new();
        let digits = buffer.format(TICKS_PER_SECOND + fraction);
        out.push(b'.');
        out.extend_from_slice(digits[1..].trim_end_matches('0').as_bytes());
    }
}

/// `2024-01-02 03:04:05.5`.
#[inline]
pub fn write_timestamp(out: &mut Vec<u8>, ticks: i64) {
    let (days, time) = split_timestamp(ticks);
    write_date(out, days);
    out.push(b' ');
    write_time(out, time);
}

/// `2024-01-02 03:04:05.5+00:00`.
#[inline]
pub fn write_timestamptz(out: &mut Vec<u8>, ticks: i64) {
    write_timestamp(out, ticks);
    out.extend_from_slice(b"+00:00");
}

pub fn write_uuid(out: &mut Vec<u8>, bytes: &[u8; 16]) {
    let uuid = uuid::Uuid::from_bytes(*bytes).hyphenated();
    out.extend_from_slice(uuid.encode_lower(&mut [0; 36]).as_bytes());
}

/// `0x01FF`.
pub fn write_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    let digit = |n: u8| b"0123456789ABCDEF"[usize::from(n)];
    out.extend_from_slice(b"0x");
    out.extend(bytes.iter().flat_map(|n| [digit(n >> 4), digit(n & 15)]));
}

/// `true`, `t`, `yes`, `y` or `1` and their opposites, in any case.
pub fn parse_bool(text: &[u8]) -> Option<bool> {
    let among = |words: [&str; 5]| {
        words
            .iter()
            .any(|w| text.eq_ignore_ascii_case(w.as_bytes()))
    };
    if among(["1", "true", "t", "yes", "y"]) {
        return Some(true);
    }
    among(["0", "false", "f", "no", "n"]).then_some(false)
}

/// The units and scale of `-12.50`, `.5` or `1.5e3`, if they fit 38 digits.
pub fn parse_decimal(text: &[u8]) -> Option<(i128, u8)> {
    let (text, exponent) = match text.iter().position(|byte| byte | 32 == b'e') {
        Some(at) => (
            &text[..at],
            str::from_utf8(&text[at + 1..]).ok()?.parse::<i16>().ok()?,
        ),
        None => (text, 0),
    };
    let negative = text.first() == Some(&b'-');
    let text = &text[usize::from(negative || text.first() == Some(&b'+'))..];
    let (whole, mut fraction) = match text.iter().position(|&byte| byte == b'.') {
        Some(at) => (&text[..at], &text[at + 1..]),
        None => (text, &text[..0]),
    };
    if whole.is_empty() && fraction.is_empty() {
        return None;
    }
    while let (true, [rest @ .., b'0']) = (whole.len() + fraction.len() > 38, fraction) {
        fraction = rest;
    }
    let mut units = 0i128;
    for byte in whole.iter().chain(fraction) {
        let digit = char::from(*byte).to_digit(10)?;
        units = units.checked_mul(10)?.checked_add(digit.into())?;
    }
    let scale = fraction.len() as i64 - i64::from(exponent);
    let units = units.checked_mul(*POWERS_OF_TEN.get((-scale).max(0) as usize)?)?;
    let fits = units < POWERS_OF_TEN[38] && scale <= 38;
    fits.then_some((if negative { -units } else { units }, scale.max(0) as u8))
}

/// The same number at another scale, if no digit is lost.
#[inline]
pub fn rescale(units: i128, from: u8, to: u8) -> Option<i128> {
    let factor = *POWERS_OF_TEN.get(usize::from(from.abs_diff(to)))?;
    if to >= from {
        units.checked_mul(factor)
    } else {
        (units % factor == 0).then(|| units / factor)
    }
}

#[inline]
fn number(digits: &[u8]) -> Option<u32> {
    let add = |n: u32, byte: &u8| {
        byte.is_ascii_digit()
            .then(|| n * 10 + u32::from(byte - b'0'))
    };
    digits.iter().try_fold(0, add)
}

/// `2024-01-02`.
#[inline]
pub fn parse_date(text: &[u8]) -> Option<i32> {
    let &[a, b, c, d, b'-', e, f, b'-', g, h] = text else {
        return None;
    };
    days_from_civil(
        number(&[a, b, c, d])? as i32,
        number(&[e, f])?,
        number(&[g, h])?,
    )
}

/// `03:04`, `03:04:05` or `03:04:05.5`, where any digits after the seventh are zeros.
#[inline]
pub fn parse_time(text: &[u8]) -> Option<i64> {
    let [a, b, b':', c, d, rest @ ..] = text else {
        return None;
    };
    let (second, fraction) = match rest {
        [] => (0, &rest[..0]),
        [b':', e, f] => (number(&[*e, *f])?, &rest[..0]),
        [b':', e, f, b'.', digits @ ..] if !digits.is_empty() => (number(&[*e, *f])?, digits),
        _ => return None,
    };
    let (kept, beyond) = fraction.split_at(fraction.len().min(7));
    let (hour, minute) = (number(&[*a, *b])?, number(&[*c, *d])?);
    if hour > 23 || minute > 59 || second > 59 || beyond.iter().any(|&digit| digit != b'0') {
        return None;
    }
    let fraction = i64::from(number(kept)?) * POWERS_OF_TEN[7 - kept.len()] as i64;
    Some(i64::from(hour * 3600 + minute * 60 + second) * TICKS_PER_SECOND + fraction)
}

/// A date, alone or with a space or `T` and a time.
#[inline]
pub fn parse_timestamp(text: &[u8]) -> Option<i64> {
    let (date, rest) = text.split_at_checked(10)?;
    let time = match rest {
        [] => 0,
        [b' ' | b'T', time @ ..] => parse_time(time)?,
        _ => return None,
    };
    Some(i64::from(parse_date(date)?) * TICKS_PER_DAY + time)
}

/// Splits off a closing `Z`, `+02`, `+0200` or `+02:00`, as ticks ahead of UTC.
pub fn split_offset(text: &[u8]) -> Option<(&[u8], i64)> {
    let (rest, sign, hours, minutes) = match text {
        [rest @ .., b'Z' | b'z'] => (rest, b'+', *b"00", *b"00"),
        [rest @ .., sign @ (b'+' | b'-'), a, b] => (rest, *sign, [*a, *b], *b"00"),
        [rest @ .., sign @ (b'+' | b'-'), a, b, b':', c, d]
        | [rest @ .., sign @ (b'+' | b'-'), a, b, c, d] => (rest, *sign, [*a, *b], [*c, *d]),
        _ => return None,
    };
    let (hours, minutes) = (number(&hours)?, number(&minutes)?);
    let ticks = i64::from(hours * 3600 + minutes * 60) * TICKS_PER_SECOND;
    // Only a time has an offset: the `-02` of a bare date is its day.
    let sound = hours < 24 && minutes < 60 && rest.contains(&b':');
    sound.then(|| {
        (
            rest.trim_ascii_end(),
            if sign == b'-' { -ticks } else { ticks },
        )
    })
}

/// A timestamp with its offset.
pub fn parse_timestamptz(text: &[u8]) -> Option<i64> {
    let (wall, offset) = split_offset(text)?;
    let ticks = parse_timestamp(wall)? - offset;
    DAYS.contains(&split_timestamp(ticks).0).then_some(ticks)
}

/// With or without hyphens or braces.
pub fn parse_uuid(text: &[u8]) -> Option<[u8; 16]> {
    Some(uuid::Uuid::try_parse_ascii(text).ok()?.into_bytes())
}

/// Hexadecimal, with or without a leading `0x` or `\x`.
pub fn parse_bytes(text: &[u8]) -> Option<Vec<u8>> {
    let ([b'0' | b'\\', b'x' | b'X', digits @ ..] | digits) = text;
    let digit = |byte: u8| char::from(byte).to_digit(16);
    let byte = |pair: &[u8]| Some((digit(pair[0])? * 16 + digit(*pair.get(1)?)?) as u8);
    digits.chunks(2).map(byte).collect()
}

/// The first sixteen bytes of `buffer[part]` as a little-endian number, padded with zeros.
/// Reading past the part and masking spares a branch on its length.
#[inline(always)]
pub fn sixteen_bytes(buffer: &[u8], part: std::ops::Range<usize>) -> u128 {
    const MASKS: [u128; 17] = {
        let (mut masks, mut length) = ([u128::MAX; 17], 0);
        while length < 16 {
            masks[length] = (1 << (8 * length)) - 1;
            length += 1;
        }
        masks
    };
    #[cold]
    fn padded(bytes: &[u8]) -> u128 {
        let mut padded = [0; 16];
        padded[..bytes.len()].copy_from_slice(bytes);
        u128::from_le_bytes(padded)
    }
    let rest = &buffer[part.start..];
    let bytes = match rest.first_chunk() {
        Some(bytes) => u128::from_le_bytes(*bytes),
        None => padded(rest),
    };
    bytes & MASKS[(part.end - part.start).min(16)]
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn written(write: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
        let mut out = Vec::new();
        write(&mut out);
        out
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 2000, ..Default::default() })]

        #[test]
        fn dates_agree_with_jiff(days in DAYS) {
            let date = jiff::civil::date(1970, 1, 1) + jiff::Span::new().days(days);
            prop_assert_eq!(date_bytes(days).to_vec(), date.to_string().into_bytes());
            prop_assert_eq!(parse_date(&date_bytes(days)), Some(days));
        }

        #[test]
        fn instants_read_back(days in DAYS, time in 0..TICKS_PER_DAY) {
            let ticks = i64::from(days) * TICKS_PER_DAY + time;
            let text = written(|out| write_timestamptz(out, ticks));
            prop_assert_eq!(parse_timestamptz(&text), Some(ticks));
        }

        #[test]
        fn decimals_read_back(units in 1 - POWERS_OF_TEN[38]..POWERS_OF_TEN[38], cut in 0..38usize, scale in 0..=38u8) {
            let units = units / POWERS_OF_TEN[cut];
            let (read, at) = parse_decimal(&written(|out| write_decimal(out, units, scale))).unwrap();
            prop_assert_eq!(rescale(read, at, scale), Some(units));
        }
    }

    #[test]
    fn what_does_not_exist_or_fit_is_not_read() {
        assert_eq!(parse_date(b"2100-02-29"), None);
        assert_eq!(parse_date(b"2000-02-29"), Some(11_016));
        assert_eq!(parse_time(b"01:02:03.12345678"), None);
        assert_eq!(parse_timestamptz(b"2024-01-02"), None);
        assert_eq!(parse_decimal(b"."), None);
        assert_eq!(parse_decimal(b"-1.5E3"), Some((-1500, 0)));
    }
}

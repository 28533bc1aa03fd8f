//! The functions, by name.

mod dates;
mod format_date;
mod format_number;
mod math;
mod nulls;
mod patterns;
mod read_date;
mod search;
mod text;

use feedmill_plugin_api::{Error, Result};

use crate::bind::Site;
use crate::blame;
use crate::node::Node;
use crate::types::Ty;

#[derive(Debug)]
pub struct Function {
    pub name: &'static str,
    /// As a call is written. A closing `…` stands for any number more.
    parameters: &'static [&'static str],
    bind: fn(&Site, Arguments) -> Result<Node>,
}

/// As many as the function has parameters.
pub struct Arguments(Vec<Node>);

impl Arguments {
    fn take<const N: usize>(self) -> Result<[Node; N]> {
        self.0
            .try_into()
            .map_err(|_| Error::new(format!("expected {N} arguments")))
    }
}

macro_rules! functions {
    ($($name:ident($($parameter:literal),*) => $bind:expr,)*) => {
        &[$(Function { name: stringify!($name), parameters: &[$($parameter),*], bind: $bind }),*]
    };
}

static FUNCTIONS: &[Function] = functions! {
    ABS("number") => math::abs,
    CEILING("number") => math::ceiling,
    CODEPOINT("text") => text::code_point,
    COALESCE("value", "…") => nulls::coalesce,
    DATEADD("part", "number", "date") => dates::add,
    DATEDIFF("part", "start", "end") => dates::difference,
    DATEPART("part", "date") => dates::named_part,
    DAY("date") => dates::day,
    EXP("number") => math::exp,
    FINDSTRING("text", "search", "occurrence") => search::find,
    FLOOR("number") => math::floor,
    FORMAT("value", "format") => format,
    GETDATE() => dates::now,
    GETUTCDATE() => dates::utc_now,
    HEX("integer") => text::hex,
    ISERROR("value") => nulls::is_error,
    ISNULL("value") => nulls::is_null,
    LEFT("text", "length") => text::left,
    LEN("text") => text::length,
    LN("number") => math::ln,
    LOG("number") => math::log,
    LOWER("text") => text::lower,
    LTRIM("text") => text::trim::<true, false>,
    MONTH("date") => dates::month,
    POWER("number", "power") => math::power,
    REGEX_EXTRACT("text", "regex") => patterns::extract,
    REGEX_MATCH("text", "regex") => patterns::matches,
    REPLACE("text", "search", "replacement") => search::replace,
    REPLACENULL("value", "replacement") => nulls::replace,
    REPLICATE("text", "times") => text::replicate,
    REVERSE("text") => text::reverse,
    SORTKEY("text") => text::sort_key,
    RIGHT("text", "length") => text::right,
    ROUND("number", "digits") => math::round,
    RTRIM("text") => text::trim::<false, true>,
    SIGN("number") => math::sign,
    SQRT("number") => math::sqrt,
    SQUARE("number") => math::square,
    SUBSTRING("text", "start", "length") => text::substring,
    TOKEN("text", "delimiters", "occurrence") => search::token,
    TOKENCOUNT("text", "delimiters") => search::token_count,
    TO_DATE("text", "format") => read_date::date,
    TO_TIMESTAMP("text", "format") => read_date::timestamp,
    TRIM("text") => text::trim::<true, true>,
    TRY("value") => nulls::attempt,
    UPPER("text") => text::upper,
    YEAR("date") => dates::year,
};

/// Functions of other languages, and what does their work here.
const ELSEWHERE: [(&[&str], &str); 9] = [
    (&["IIF", "IF"], "write `condition ? this : that`"),
    (
        &["CAST", "CONVERT", "STR", "TO_CHAR"],
        "write a cast, such as `(DT_WSTR,50)x`, or use FORMAT",
    ),
    (&["CONCAT"], "join text with `+`"),
    (
        &["CHARINDEX", "INSTR", "POSITION", "CONTAINS"],
        "use FINDSTRING",
    ),
    (&["NOW", "TODAY", "SYSDATETIME"], "use GETDATE()"),
    (&["IFNULL", "NVL"], "use REPLACENULL or COALESCE"),
    (&["SPLIT", "SPLIT_PART"], "use TOKEN"),
    (&["NOT"], "write `!`"),
    (
        &["SUM", "COUNT", "MIN", "MAX", "AVG"],
        "this can only be the whole of a column of `aggregate`",
    ),
];

pub fn find(name: &str) -> Result<&'static Function> {
    let is = |known: &str| known.eq_ignore_ascii_case(name);
    FUNCTIONS
        .iter()
        .find(|function| is(function.name))
        .ok_or_else(|| {
            let error = Error::unknown(
                "function",
                name,
                FUNCTIONS.iter().map(|function| function.name),
            );
            match ELSEWHERE
                .iter()
                .find(|(names, _)| names.iter().any(|name| is(name)))
            {
                Some((_, help)) => error.help(help),
                None => error,
            }
        })
}

impl Function {
    /// Whether it takes this many arguments.
    pub fn takes(&self, count: usize) -> Result<()> {
        let Function {
            name, parameters, ..
        } = self;
        let fits = match parameters {
            [fixed @ .., "…"] => count >= fixed.len(),
            _ => count == parameters.len(),
        };
        if fits {
            return Ok(());
        }
        let error = Error::new(format!(
            "wrong number of arguments for {name}({})",
            parameters.join(", ")
        ));
        Err(match (*name, count) {
            ("ISNULL", 2) => error.help("to replace a NULL, use REPLACENULL(value, replacement)"),
            _ => error,
        })
    }

    /// Whether only some rows evaluate the arguments after the first.
    pub fn is_lazy(&self) -> bool {
        matches!(self.name, "COALESCE" | "REPLACENULL")
    }

    /// Whether a failure of its argument is no failure of the row.
    pub fn catches(&self) -> bool {
        matches!(self.name, "TRY" | "ISERROR")
    }

    pub fn bind(&self, site: &Site, arguments: Vec<Node>) -> Result<Node> {
        (self.bind)(site, Arguments(arguments))
    }
}

fn format(site: &Site, arguments: Arguments) -> Result<Node> {
    let [value, format] = arguments.take()?;
    let formats = |ty: Ty| ty.is_number() || ty.is_dated() || matches!(ty, Ty::Time(_));
    let value = site.expect(value, "a number, a date or a time", Ty::I4, formats)?;
    let span = format.span.clone();
    let formatted = match site.setting(format, "format")? {
        None => Ok(site.unknown(Ty::TEXT)),
        Some(format) if value.ty.is_number() => format_number::bind(site, value, &format),
        Some(format) => format_date::bind(site, value, &format),
    };
    formatted.map_err(|error| blame(error, &span))
}

/// A count that an argument gives, which may not be less than `least`.
#[inline(always)]
fn at_least(n: i64, least: i64, what: &str) -> Result<usize> {
    match n >= least {
        true => Ok(usize::try_from(n).unwrap_or(usize::MAX)),
        false => Err(too_small(n, least, what)),
    }
}

#[cold]
fn too_small(n: i64, least: i64, what: &str) -> Error {
    Error::new(format!("the {what} must be {least} or more")).value(n)
}

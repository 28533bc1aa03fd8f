//! Which names a listing takes.

use feedmill_plugin_api::names::{ASIDE_SUFFIX, is_hidden};
use feedmill_plugin_api::{Error, Host, Result};
use regex::Regex;

use crate::integer_files::Numbers;
use crate::mask::Mask;

pub struct Choice {
    pub masks: Option<Vec<Mask>>,
    pub regex: Option<Regex>,
    pub recursive: bool,
    pub hidden: bool,
    pub numbers: Option<Numbers>,
}

/// Why something is not listed, where the pipeline does not say so and the summary must.
#[derive(Clone, Copy)]
pub enum PassedOver {
    NoInteger,
    TooLong,
    Hidden,
    LinkedFolder,
    NoFile,
}

const WORDS: [&str; 5] = [
    "names with no integer passed over",
    "names with a number too long for bigint passed over",
    "hidden names passed over",
    "linked folders not followed",
    "broken links, pipes and devices passed over",
];

#[derive(Default)]
pub struct Tally([u64; WORDS.len()]);

impl Tally {
    pub fn add(&mut self, reason: PassedOver) {
        self.0[reason as usize] += 1;
    }

    pub fn report(&self, host: &Host) {
        let counts = WORDS.iter().zip(self.0).filter(|(_, count)| *count > 0);
        counts.for_each(|(what, count)| host.tally(what, count));
    }
}

impl Choice {
    /// If a file of this name is wanted: its number, which for `files` is 0.
    pub fn file(&self, name: &str, tally: &mut Tally) -> Option<i64> {
        let matches = |masks: &Vec<Mask>| masks.iter().any(|mask| mask.matches(name));
        let is_asked_for = self.masks.as_ref().is_none_or(matches)
            && self.regex.as_ref().is_none_or(|regex| regex.is_match(name));
        if !is_asked_for || name.ends_with(ASIDE_SUFFIX) {
            return None;
        }
        if is_hidden(name) && !self.hidden {
            let names_it = |mask: &Mask| is_hidden(mask.text()) && mask.matches(name);
            if !self.masks.iter().flatten().any(names_it) {
                tally.add(PassedOver::Hidden);
                return None;
            }
        }
        let Some(numbers) = &self.numbers else {
            return Some(0);
        };
        let number = numbers.find(name).map_err(|reason| tally.add(reason));
        number.ok().filter(|number| numbers.wants(*number))
    }

    pub fn enters(&self, name: &str, tally: &mut Tally) -> bool {
        if self.recursive && is_hidden(name) && !self.hidden {
            tally.add(PassedOver::Hidden);
            return false;
        }
        self.recursive
    }
}

pub fn regex(text: &str) -> Result<Regex> {
    Regex::new(text).map_err(|error| {
        // The last line is the cause; those before it draw the expression.
        let drawn = error.to_string();
        let cause = drawn.lines().last().unwrap_or_default();
        let cause = cause.trim_start_matches("error: ");
        let error = Error::new(format!("`{text}` is no regular expression: {cause}"));
        match text.starts_with('*') {
            true => error.help("wildcards such as `*.txt` go in `mask`"),
            false => error,
        }
    })
}

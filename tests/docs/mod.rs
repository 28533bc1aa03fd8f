//! The manual's examples run, on the files in `tests/manual`, and its links lead somewhere.

#[cfg(unix)]
mod commands;
mod pipelines;

use std::fs;
use std::path::Path;

use crate::job::repository;

/// Each page, by its path in the repository. The benchmark's are no part of the manual.
fn pages() -> Vec<(String, String)> {
    fn add(folder: &Path, pages: &mut Vec<(String, String)>) {
        for path in fs::read_dir(folder).unwrap().map(|it| it.unwrap().path()) {
            let name = path.file_name().unwrap().to_str().unwrap();
            if name.starts_with('.') || ["target", "bench", "NOTICES.md"].contains(&name) {
                continue;
            }
            if path.is_dir() {
                add(&path, pages);
            } else if name.ends_with(".md") {
                let page = path.strip_prefix(repository()).unwrap().to_str().unwrap();
                let text = fs::read_to_string(&path).unwrap();
                pages.push((page.replace('\\', "/"), text.replace("\r\n", "\n")));
            }
        }
    }
    let mut pages = Vec::new();
    add(repository(), &mut pages);
    pages
}

pub struct Block {
    pub page: String,
    pub language: String,
    pub text: String,
}

/// Every fenced block, in the order of its page.
fn blocks() -> Vec<Block> {
    let mut found = Vec::new();
    for (page, text) in pages() {
        for block in text.split("```").skip(1).step_by(2) {
            let (language, text) = block.split_once('\n').unwrap();
            found.push(Block {
                page: page.clone(),
                language: language.to_owned(),
                text: text.to_owned(),
            });
        }
    }
    found
}

/// The blocks of one page in one language. There is at least one.
#[track_caller]
pub fn shown(page: &str, language: &str) -> Vec<String> {
    let blocks = blocks().into_iter();
    let found = blocks.filter(|it| it.page == page && it.language == language);
    let found: Vec<_> = found.map(|it| it.text).collect();
    assert!(!found.is_empty(), "{page} has no {language}");
    found
}

/// Blocks that a test of their own reads from their page.
const TESTED_APART: [(&str, &[&str]); 7] = [
    ("docs/commands.md", &["text"]),
    ("docs/expressions.md", &["text"]),
    ("docs/production.md", &["crontab", "yaml"]),
    ("docs/scripts-in-rust.md", &["rust", "toml,ignore"]),
    ("docs/scripts.md", &["text"]),
    (
        "docs/writing-a-plugin.md",
        &["csv", "rust", "text", "toml,ignore"],
    ),
    // It takes a machine that does nothing else.
    ("docs/performance.md", &["text"]),
];

impl Block {
    fn is_tested_apart(&self) -> bool {
        let mut apart = TESTED_APART.iter();
        apart.any(|(page, languages)| *page == self.page && languages.contains(&&*self.language))
    }
}

#[test]
fn every_block_is_of_a_kind_that_is_run() {
    for block in blocks().iter().filter(|block| !block.is_tested_apart()) {
        let kinds = ["toml", "toml,ignore", "sh", "console"];
        let Block { page, language, .. } = block;
        assert!(
            kinds.contains(&&**language),
            "nothing runs the `{language}` of {page}"
        );
    }
}

#[test]
fn the_error_of_a_script_is_as_shown() {
    let job = crate::job::Job::example("scripts-ragged");
    let pipeline = job.read("pipeline.toml");
    let (without_rejects, _) = pipeline.rsplit_once("[[task.flow]]").unwrap();
    job.fails(
        without_rejects,
        &[shown("docs/scripts.md", "text")[0].trim()],
    );
}

/// As GitHub spells a heading in a link.
fn anchor(heading: &str) -> String {
    let kept = |it: &char| it.is_alphanumeric() || " -_".contains(*it);
    let words: String = heading.trim().chars().filter(kept).collect();
    words.to_lowercase().replace(' ', "-")
}

#[test]
fn every_link_leads_to_a_file_and_its_heading() {
    let mut broken = Vec::new();
    for (page, text) in pages() {
        let prose: String = text.split('`').step_by(2).collect();
        let links = prose.split("](").skip(1);
        for link in links.filter_map(|rest| rest.split(')').next()) {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let path = match repository().join(&page) {
                own if file.is_empty() => own,
                own => own.with_file_name(file),
            };
            let has_heading = || {
                let target = fs::read_to_string(&path).unwrap();
                let headings = target.lines().filter(|line| line.starts_with('#'));
                let mut anchors = headings.map(|line| anchor(line.trim_start_matches('#')));
                anchors.any(|it| it == heading)
            };
            if !(link.contains("://") || path.exists() && (heading.is_empty() || has_heading())) {
                broken.push(format!("{page} links to {link}"));
            }
        }
    }
    assert_eq!(broken, [""; 0]);
}

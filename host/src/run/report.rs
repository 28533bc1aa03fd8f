//! What a run read, skipped and wrote, for its summary.

use indexmap::IndexSet;

use super::Failure;
use super::rejects::{RejectKind, Rejects};
use crate::pipeline::Step;

/// The most notes that one task or stage keeps.
const MAX_NOTES: usize = 10;

/// A task, or one of its stages.
pub struct Section {
    pub task: String,
    pub stage: Option<String>,
    /// What the stage reads or writes.
    pub target: Option<String>,
    /// Each figure's label and number.
    labels: Vec<(String, Figure)>,
    /// How many rows each output sent, by the number of its stage in the flow.
    sent: Vec<(usize, String, Figure)>,
    pub notes: IndexSet<String>,
    pub more_notes: usize,
}

#[derive(Clone, Copy)]
pub struct Figure(usize);

#[derive(Default)]
pub struct Report {
    pub sections: Vec<Section>,
    /// These go back with the work that they count, when that is undone.
    counts: Vec<u64>,
    committed: Vec<u64>,
    kept: Vec<u64>,
    rejects: Rejects,
    /// The count of each kind of reject, which a rollback undoes.
    reject_figures: Vec<Figure>,
    /// Failures that the run went on from, already shown.
    pub failures: Vec<Failure>,
    /// Whether a `once` loop came to an item that was due.
    pub found_work: bool,
    /// Whether it has added to a ledger.
    pub advanced: bool,
    /// Whether a file was left for a later run.
    pub deferred: bool,
}

impl Report {
    pub fn section(&mut self, task: &str, stage: Option<&str>) -> usize {
        let (task, stage) = (task.to_owned(), stage.map(str::to_owned));
        self.sections.push(Section {
            task,
            stage,
            target: None,
            labels: Vec::new(),
            sent: Vec::new(),
            notes: IndexSet::new(),
            more_notes: 0,
        });
        self.sections.len() - 1
    }

    pub fn stage(&mut self, task: &str, step: &Step) -> usize {
        let at = self.section(task, Some(&step.name));
        self.sections[at].target = step.target().map(str::to_owned);
        at
    }

    fn figure(&mut self, section: usize, label: &str) -> usize {
        let labels = &mut self.sections[section].labels;
        if let Some((_, Figure(at))) = labels.iter().find(|(known, _)| known == label) {
            return *at;
        }
        labels.push((label.to_owned(), Figure(self.kept.len())));
        self.new_figure()
    }

    fn new_figure(&mut self) -> usize {
        self.kept.push(0);
        self.counts.push(0);
        self.kept.len() - 1
    }

    /// Counts work that a rollback would undo.
    pub fn add(&mut self, section: usize, label: &str, count: u64) {
        let at = self.figure(section, label);
        self.counts[at] += count;
    }

    pub fn add_sent(&mut self, section: usize, stage: usize, output: &str, count: u64) {
        let known = self.sections[section]
            .sent
            .iter()
            .find(|it| it.0 == stage && it.1 == output);
        let at = known.map(|it| it.2.0).unwrap_or_else(|| {
            let at = self.new_figure();
            self.sections[section]
                .sent
                .push((stage, output.to_owned(), Figure(at)));
            at
        });
        self.counts[at] += count;
    }

    pub fn sent<'a>(&'a self, section: &'a Section) -> impl Iterator<Item = (usize, &'a str, u64)> {
        section
            .sent
            .iter()
            .map(|(stage, output, Figure(at))| (*stage, output.as_str(), self.counts[*at]))
    }

    pub fn add_rejects(&mut self, rejects: Rejects) {
        for (kind, (count, lines)) in rejects.0 {
            let at = self.rejects.add_all(kind, 0, lines);
            if at == self.reject_figures.len() {
                let figure = Figure(self.new_figure());
                self.reject_figures.push(figure);
            }
            self.counts[self.reject_figures[at].0] += count;
        }
    }

    /// Each kind of reject that was kept, with its count and its first lines.
    pub fn rejects(&self) -> impl Iterator<Item = (&RejectKind, u64, &IndexSet<u64>)> {
        let counted = self.rejects.0.iter().zip(&self.reject_figures);
        let all = counted.map(|((kind, (_, lines)), Figure(at))| (kind, self.counts[*at], lines));
        all.filter(|(_, count, _)| *count > 0)
    }

    /// Counts what stays true after a rollback.
    pub fn add_kept(&mut self, section: usize, label: &str, count: usize) {
        if count > 0 {
            let at = self.figure(section, label);
            self.kept[at] += count as u64;
        }
    }

    pub fn note(&mut self, section: usize, text: &str) {
        let section = &mut self.sections[section];
        if section.notes.len() < MAX_NOTES {
            section.notes.insert(text.to_owned());
        } else if !section.notes.contains(text) {
            section.more_notes += 1;
        }
    }

    /// Shows a failure that the run goes on from.
    pub fn go_on_from(&mut self, failure: Failure) {
        super::log::failure(&failure);
        self.failures.push(failure);
    }

    pub fn snapshot(&self) -> Vec<u64> {
        self.counts.clone()
    }

    pub fn restore(&mut self, mut snapshot: Vec<u64>) {
        snapshot.resize(self.kept.len(), 0);
        self.counts = snapshot;
    }

    pub fn commit(&mut self) {
        self.committed = self.snapshot();
    }

    pub fn roll_back(&mut self) {
        self.restore(self.committed.clone());
    }

    pub fn figures<'a>(&'a self, section: &'a Section) -> impl Iterator<Item = (&'a str, u64)> {
        let labels = section.labels.iter();
        labels.map(|(label, Figure(at))| (label.as_str(), self.counts[*at] + self.kept[*at]))
    }
}

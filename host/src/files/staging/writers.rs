//! Gives each stage the file that it writes: a new one aside, or one that it has begun.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use feedmill_plugin_api::host::{OutputFile, Pending};
use feedmill_plugin_api::{Error, Result};

use super::{Staging, Undo, Writer};
use crate::files::append::Base;
use crate::files::aside::{Claimant, draft_for, sweep};
use crate::files::output::{Output, Target};
use crate::files::windows::folded;
use crate::files::{Change, Paths, Stamp, explain};

/// How many output files may hold rows back at once. The oldest is then finished.
const UNSEALED_FILES: usize = 64;

/// What becomes of a file that is where a stage writes.
#[derive(Clone, Copy, PartialEq)]
pub enum Existing {
    Replace,
    Refuse,
    Append,
}

impl Staging {
    /// The file that `stage` writes at `path`.
    pub fn create(
        &mut self,
        stage: usize,
        path: &str,
        paths: &Paths,
        treatment: Existing,
    ) -> Result<Arc<dyn OutputFile>> {
        let place = match path {
            "-" => PathBuf::new(),
            _ => paths.resolve(path),
        };
        let writer = (stage, folded(&place).into_owned());
        let output = match self.under_way(&writer, treatment) {
            Some(output) => {
                if self.marked {
                    self.log.push(Undo::Added(output.clone(), output.mark()));
                }
                output
            }
            None => self
                .start(writer, place, path, paths, treatment)
                .map_err(|error| error.file(path))?,
        };
        self.busy.push(output.clone());
        Ok(output)
    }

    /// The output that `writer` adds to, if one has been begun and is still at its path.
    fn under_way(&mut self, writer: &Writer, treatment: Existing) -> Option<Arc<Output>> {
        let (own, now) = (self.outputs.get(writer).cloned(), self.view.get(&writer.1));
        let goes_on = match now {
            Some(Pending::File(content)) if treatment == Existing::Append => {
                let holds = |output: &&Arc<Output>| output.aside() == Some(content);
                let here = self.outputs.iter().filter(|(key, _)| key.1 == writer.1);
                let found = own.iter().chain(here.map(|it| it.1)).find(holds).cloned();
                found.filter(|_| !self.copied.contains(content))
            }
            Some(Pending::Gone) => None,
            _ => own,
        };
        if goes_on.is_none()
            && let Some(earlier) = self.outputs.remove(writer)
        {
            // No stage has this number, so the file only waits for the commit.
            let retired = (usize::MAX - earlier.id() as usize, PathBuf::new());
            self.outputs.insert(retired.clone(), earlier);
            self.logged(Undo::Retired(writer.clone(), retired));
        }
        goes_on
    }

    fn start(
        &mut self,
        writer: Writer,
        place: PathBuf,
        path: &str,
        paths: &Paths,
        treatment: Existing,
    ) -> Result<Arc<Output>> {
        let existing = fs::metadata(&place).ok();
        let stream = match &existing {
            _ if path == "-" => Some(Target::StandardOutput),
            Some(metadata) if metadata.is_dir() => {
                return Err(Error::new("it is a folder, not a file"));
            }
            Some(metadata) if !metadata.is_file() => Some(Target::Stream(place.clone())),
            _ => None,
        };
        if let Some(stream) = stream {
            return Ok(self
                .outputs
                .entry(writer)
                .or_insert(Output::new(path, stream, 0))
                .clone());
        }
        if self.busy.iter().any(|other| {
            other
                .aside()
                .is_some_and(|it| self.state(&place) == Pending::File(it.clone()))
        }) {
            return Err(Error::new("two stages of one flow write this file")
                .help("let one of them read both, with a list under `from`"));
        }
        let is_there = self.state(&place) != Pending::Gone;
        let continued =
            is_there && (treatment == Existing::Append || self.published.contains(&writer));
        if treatment == Existing::Refuse && !continued && is_there {
            let error = Error::new(
                "it already exists, and under `once` an earlier run's rows are never overwritten",
            );
            return Err(error.help("move it away, or put ${run.id} in the path"));
        }
        let aside = draft_for(&if self.rehearsal {
            std::env::temp_dir().join("file")
        } else {
            place.clone()
        });
        if let Some(folder) = aside.parent().filter(|_| !self.rehearsal)
            && self.swept.insert((folder.to_owned(), Claimant::Run))
        {
            sweep(folder);
        }
        let earlier = continued.then(|| self.locate(place.clone())).transpose()?;
        let stamp = earlier.as_ref().and_then(|(content, _)| Stamp::of(content));
        self.show_file(&place, aside.clone(), paths)?;
        let made = match earlier {
            // On Windows the count that `copy` gives comes from a progress callback, which Wine skips.
            Some((content, _)) => {
                fs::copy(content, &aside).and_then(|_| fs::metadata(&aside).map(|it| it.len()))
            }
            None => fs::File::create_new(&aside).map(|file| {
                // The new file is no more open to others than the one that it replaces.
                drop(existing.map(|old| file.set_permissions(old.permissions())));
                0
            }),
        };
        let written = made.map_err(|error| explain(error).during("cannot write it"))?;
        let output = Output::new(path, Target::Aside(aside.clone()), written);
        self.queue(match treatment {
            Existing::Append => Change::Append {
                from: aside,
                to: place,
                base: Base {
                    kept: written,
                    stamp,
                    ..Base::default()
                },
            },
            _ => Change::replace(aside, place),
        });
        self.outputs.insert(writer.clone(), output.clone());
        self.logged(Undo::Created(writer));
        self.unsealed.push_back(output.clone());
        if self.unsealed.len() > UNSEALED_FILES {
            self.unsealed
                .pop_front()
                .map_or(Ok(()), |oldest| oldest.seal())?;
        }
        Ok(output)
    }
}

//! Reads a pipeline's file, and has it lifted.

use std::path::{Path, PathBuf};

use feedmill_plugin_api::prelude::*;
use indexmap::IndexMap;

use super::lift::Lifter;
use super::mistake::{Mistakes, Source};
use super::{Child, Node, Pipeline, rules, todo};
use crate::files::Paths;
use crate::registry::Registry;
use crate::variables::Variables;

const MAX_BYTES: u64 = 16 << 20;
/// How deep pipelines may run other pipelines.
const MAX_ANCESTRY: usize = 32;

/// What a param is given in place of its default.
#[derive(Clone)]
pub enum Given {
    /// By `--set`.
    Text(String),
    /// By the pipeline that runs this one, once it does.
    Later,
}

/// What a pipeline is loaded with.
pub struct Loader {
    pub registry: Registry,
    pub given: Vec<(String, Given)>,
    pub ancestry: Vec<PathBuf>,
}

impl Loader {
    pub fn file(mut self, path: &Path) -> Result<Pipeline, Mistakes> {
        let unreadable =
            |cause: Error| cause.during(format!("cannot read the pipeline {}", path.display()));
        let read = || {
            if std::fs::metadata(path)?.len() > MAX_BYTES {
                return Err(Error::new("it is larger than 16 MiB"));
            }
            let bytes = std::fs::read(path)?;
            match encoding_rs::UTF_8.decode(&bytes) {
                (text, _, false) => Ok((text.into_owned(), std::path::absolute(path)?)),
                _ => Err(Error::new("it is not UTF-8")),
            }
        };
        let (text, file) = read().map_err(unreadable)?;
        let identity = file.canonicalize().unwrap_or(file.clone());
        if self.ancestry.contains(&identity) || self.ancestry.len() >= MAX_ANCESTRY {
            let cause = format!("it runs itself, or pipelines are nested over {MAX_ANCESTRY} deep");
            return Err(unreadable(Error::new(cause)).into());
        }
        self.ancestry.push(identity);
        let folder = file.parent().unwrap_or(&file).to_owned();
        let name = path.display().to_string();
        self.text(Source { name, folder, text })
    }

    pub fn text(self, source: Source) -> Result<Pipeline, Mistakes> {
        let source = Arc::new(source);
        let root =
            Node::parse(&source.text).map_err(|it| Mistakes(vec![(Some(source.clone()), it)]))?;
        let left = todo::find(&root).into_iter();
        let left: Vec<_> = left.map(|it| (Some(source.clone()), it)).collect();
        if !left.is_empty() {
            return Err(Mistakes(left));
        }
        let mut known = Variables::default();
        known.offline = true;
        let pipeline = Pipeline {
            paths: Paths::new(source.folder.clone()),
            source,
            registry: self.registry,
            timezone: None,
            declarations: Vec::new(),
            computed: IndexMap::new(),
            connections: IndexMap::new(),
            tasks: Vec::new(),
            ancestry: self.ancestry,
            known,
        };
        let mut lifter = Lifter {
            pipeline,
            mistakes: Mistakes(Vec::new()),
            tasks: 0,
            flows: 0,
        };
        lifter.top(&root, &self.given);
        if lifter.mistakes.0.is_empty() {
            rules::apply(&mut lifter);
        }
        match lifter.mistakes.0.is_empty() {
            true => Ok(lifter.pipeline),
            false => Err(lifter.mistakes),
        }
    }
}

impl Pipeline {
    /// The pipeline that a `pipeline` task runs.
    pub fn load_child(&self, child: &Child, path: &str) -> Result<Arc<Self>, Mistakes> {
        let given = child
            .params
            .iter()
            .map(|(name, _)| (name.clone(), Given::Later))
            .collect();
        let loader = Loader {
            registry: self.registry.clone(),
            given,
            ancestry: self.ancestry.clone(),
        };
        let file = self.paths.resolve(path);
        let here = std::env::current_dir().unwrap_or_default();
        loader
            .file(file.strip_prefix(here).unwrap_or(&file))
            .map(Arc::new)
    }
}

use feedmill_plugin_api::config;
use feedmill_plugin_api::prelude::*;
use feedmill_plugin_api::stage::Plan;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::choice::{self, Choice};
use crate::integer_files::Numbers;
use crate::mask::Mask;
use crate::{items, walk};

/// A config struct with the keys that both enumerators take. `serde(flatten)` would lose the key
/// at fault from their errors.
macro_rules! with_folder_keys {
    ($(#[$about:meta])* pub struct $name:ident { $($own:tt)* }) => {
        $(#[$about])*
        #[derive(serde::Deserialize, schemars::JsonSchema)]
        #[serde(deny_unknown_fields)]
        pub struct $name {
            /// The folder to list. It must exist.
            pub folder: String,
            /// Only names that match this mask, or one of these. `*` is any text and `?` any
            /// one character. Case is ignored.
            pub mask: Option<config::OneOrMany<String>>,
            /// Only names in which this regular expression is found.
            pub regex: Option<String>,
            /// Whether to list sub-folders too, at any depth.
            #[serde(default)]
            pub recursive: bool,
            /// Whether to list programs' working files: names that start with `.` or `~$`,
            /// `Thumbs.db` and `desktop.ini`.
            #[serde(default)]
            pub hidden: bool,
            /// How long a file must have been unchanged before it is read: `"30s"`.
            pub settle: Option<config::Duration>,
            /// How long a file that is still being written may be left for later, before the run
            /// fails. The default is `"1h"`.
            pub max_wait: Option<config::Duration>,
            /// What it means when no file matches.
            #[serde(default)]
            pub if_empty: $crate::files::IfEmpty,
            $($own)*
        }
    };
}
pub(crate) use with_folder_keys;

with_folder_keys! {
    /// The files of a folder, in natural name order: `2.txt` before `10.txt`.
    ///
    /// Each has `path`, `name`, `stem`, `extension`, `folder`, `size`, `modified` and `created`.
    pub struct Files {}
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, serde::Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum IfEmpty {
    #[default]
    Ok,
    Fail,
}

/// A planned listing.
pub struct Listing {
    pub host: Host,
    /// As the pipeline spells it.
    pub folder: String,
    pub choice: Choice,
    pub must_find: bool,
}

impl Files {
    /// With `numbers`, this is `integer-files`.
    pub fn listing(self, numbers: Option<Numbers>, host: &Host) -> Result<Arc<dyn Stage>> {
        if self.folder.is_empty() {
            let error = Error::new("`folder` is empty").key("folder");
            return Err(error.help(r#"the pipeline's own folder is ".""#));
        }
        let masks = self.mask.map(|masks| Mask::all(&masks).key("mask"));
        let regex = self.regex.map(|regex| choice::regex(&regex).key("regex"));
        let shape = Shape::rows(items::columns(numbers.is_some()));
        let listing = Arc::new(Listing {
            host: host.clone(),
            folder: self.folder,
            choice: Choice {
                masks: masks.transpose()?,
                regex: regex.transpose()?,
                recursive: self.recursive,
                hidden: self.hidden,
                numbers,
            },
            must_find: self.if_empty == IfEmpty::Fail,
        });
        let start = move |wanted| Ok(walk::start(listing.clone(), wanted));
        Ok(Plan::new(shape, start).stage())
    }
}

impl StagePlugin for Files {
    const NAME: &str = "files";
    const KIND: Kind = Kind::Enumerator;

    fn effects(&self) -> Effects {
        Effects {
            lists_files: true,
            settle: self.settle.map(|time| time.0),
            max_wait: self.max_wait.map(|time| time.0),
            ..Effects::default()
        }
    }

    fn plan(self, _: &[Vec<Column>], host: &Host) -> Result<Arc<dyn Stage>> {
        self.listing(None, host)
    }
}

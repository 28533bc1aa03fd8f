//! Finds packages in files, folders and `.ispac` archives, with the project that each belongs to.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use crate::xml::{Element, MAX_BYTES};

const MAX_FOLDER_DEPTH: usize = 64;

/// The files of one folder or archive.
pub struct Project {
    pub place: PathBuf,
    /// Each file's name, and its name in the archive if it is in one.
    files: BTreeMap<String, Option<String>>,
    pub params: Element,
    pub connections: Vec<Element>,
    /// The packages that were asked for.
    pub wanted: Vec<String>,
}

fn has_extension(name: &str, extension: &str) -> bool {
    Path::new(name)
        .extension()
        .is_some_and(|it| it.eq_ignore_ascii_case(extension))
}

fn name_of(path: &Path) -> String {
    path.file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .into_owned()
}

fn entries(folder: &Path) -> Result<Vec<PathBuf>, String> {
    let folder = if folder.as_os_str().is_empty() {
        Path::new(".")
    } else {
        folder
    };
    let listed = std::fs::read_dir(folder).and_then(|all| all.map(|it| Ok(it?.path())).collect());
    let mut paths: Vec<PathBuf> =
        listed.map_err(|error| format!("cannot list {}: {error}", folder.display()))?;
    paths.sort();
    Ok(paths)
}

impl Project {
    /// The projects at `path`, each with at least one wanted package.
    pub fn find(path: &Path) -> Result<Vec<Project>, String> {
        let mut found = Vec::new();
        if std::fs::metadata(path)
            .map_err(|error| error.to_string())?
            .is_dir()
        {
            Self::walk(path, 0, &mut found)?;
        } else if has_extension(&name_of(path), "ispac") {
            found.push(Self::archive(path)?);
        } else {
            let mut project = Self::folder(path.parent().unwrap_or(path))?;
            if !has_extension(&name_of(path), "dtproj") {
                project.wanted = vec![name_of(path)];
            }
            found.push(project);
        }
        found.retain(|project| !project.wanted.is_empty());
        match found.is_empty() {
            true => Err("it holds no .dtsx file".into()),
            false => Ok(found),
        }
    }

    fn walk(folder: &Path, depth: usize, found: &mut Vec<Project>) -> Result<(), String> {
        found.push(Self::folder(folder)?);
        for path in entries(folder)? {
            // A build leaves copies of the packages in `bin` and `obj`.
            let name = name_of(&path);
            let passed =
                name.starts_with('.') || name == "bin" || name == "obj" || path.is_symlink();
            if path.is_dir() && !passed && depth < MAX_FOLDER_DEPTH {
                Self::walk(&path, depth + 1, found)?;
            }
        }
        Ok(())
    }

    fn folder(folder: &Path) -> Result<Project, String> {
        let files = entries(folder)?.into_iter().filter(|path| path.is_file());
        Ok(Self::new(
            folder,
            files.map(|path| (name_of(&path), None)).collect(),
        ))
    }

    fn archive(path: &Path) -> Result<Project, String> {
        let archive = open_archive(path)?;
        let entry = |name: &str| {
            let decoded = percent_encoding::percent_decode_str(name).decode_utf8_lossy();
            (decoded.into_owned(), Some(name.to_owned()))
        };
        Ok(Self::new(path, archive.file_names().map(entry).collect()))
    }

    /// A shared file that cannot be read is passed over: whatever needed it becomes a to-do.
    fn new(place: &Path, files: BTreeMap<String, Option<String>>) -> Project {
        let named = |extension| -> Vec<String> {
            files
                .keys()
                .filter(|name| has_extension(name, extension))
                .cloned()
                .collect()
        };
        let (wanted, shared, params) = (named("dtsx"), named("conmgr"), named("params"));
        let mut project = Project {
            place: place.to_owned(),
            files,
            params: Element::default(),
            connections: Vec::new(),
            wanted,
        };
        project.connections = shared.iter().flat_map(|name| project.xml(name)).collect();
        project.params = params
            .iter()
            .find_map(|name| project.xml(name).ok())
            .unwrap_or_default();
        project
    }

    /// A file's name as the project spells it.
    pub fn spelling(&self, name: &str) -> Option<&String> {
        self.files
            .keys()
            .find(|file| file.to_lowercase() == name.to_lowercase())
    }

    pub fn xml(&self, name: &str) -> Result<Element, String> {
        Element::parse(&self.bytes(name)?)
    }

    pub fn text(&self, name: &str) -> Result<String, String> {
        let bytes = self.bytes(name)?;
        match encoding_rs::UTF_8.decode(&bytes) {
            (text, _, false) => Ok(text.replace("\r\n", "\n")),
            _ => Err("it is not text in UTF-8 or UTF-16".into()),
        }
    }

    fn bytes(&self, name: &str) -> Result<Vec<u8>, String> {
        let mut bytes = Vec::new();
        let mut read = |file: &mut dyn Read| file.take(MAX_BYTES + 1).read_to_end(&mut bytes);
        let size = match self.files.get(name) {
            Some(Some(entry)) => {
                let mut archive = open_archive(&self.place)?;
                read(&mut archive.by_name(entry).map_err(|error| error.to_string())?)
            }
            _ => File::open(self.place.join(name)).and_then(|mut file| read(&mut file)),
        };
        if size.map_err(|error| error.to_string())? as u64 > MAX_BYTES {
            return Err(format!("it is larger than {} MiB", MAX_BYTES >> 20));
        }
        Ok(bytes)
    }

    pub fn package(&self, name: &str) -> Result<Element, String> {
        let root = self.xml(name)?;
        let version = root.property("PackageFormatVersion").parse::<u32>();
        let encrypted = root.name == "EncryptedData"
            || root.is("Encrypted")
            || !root.setting("EncryptedData").name.is_empty();
        match version {
            _ if encrypted => Err(
                "it is encrypted, so save it with the ProtectionLevel DontSaveSensitive first"
                    .into(),
            ),
            _ if root.name != "Executable" => Err("it is not an SSIS package".into()),
            Ok(..6) => {
                Err("it is from SSIS 2005 or 2008, so upgrade it to 2012 or later first".into())
            }
            _ => Ok(root),
        }
    }
}

fn open_archive(path: &Path) -> Result<zip::ZipArchive<File>, String> {
    let file = File::open(path).map_err(|error| error.to_string())?;
    zip::ZipArchive::new(file).map_err(|error| format!("it is not an .ispac archive: {error}"))
}

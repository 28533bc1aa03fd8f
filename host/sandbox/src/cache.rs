//! Compiled code, kept between runs.
//!
//! An entry is machine code, so it is read only if nobody but the user could have written it. It
//! holds the WebAssembly that it came from, so that no file can pass for another by sharing its
//! hash, and a checksum, against a torn or damaged file. Whatever is wrong with the cache, the
//! code is compiled anew.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use etcetera::BaseStrategy;
use twox_hash::XxHash3_128;
use wasmtime::Engine;
use wasmtime::component::Component;

/// An entry this old goes when another is written.
const KEPT_FOR: Duration = Duration::from_secs(30 * 24 * 60 * 60);
const EXTENSION: &str = "compiled";

/// The component that `compile` makes of `wasm`, from the cache if it is there.
pub fn component(
    engine: &Engine,
    wasm: &[u8],
    compile: impl FnOnce() -> wasmtime::Result<Component>,
) -> wasmtime::Result<Component> {
    let Some(folder) = folder() else {
        return compile();
    };
    let mut settings = DefaultHasher::new();
    engine.precompile_compatibility_hash().hash(&mut settings);
    let key = XxHash3_128::oneshot_with_seed(settings.finish(), wasm);
    let path = folder.join(format!("{key:032x}.{EXTENSION}"));
    if let Some(component) = read(engine, &path, wasm) {
        return Ok(component);
    }
    // Runs that start together wait for the first, and do not all compile.
    let lock =
        File::create(path.with_extension("lock")).and_then(|file| file.lock().map(|()| file));
    if let Some(component) = lock.as_ref().ok().and_then(|_| read(engine, &path, wasm)) {
        return Ok(component);
    }
    let component = compile()?;
    if let Ok(code) = component.serialize()
        && write(&folder, &path, wasm, &code).is_ok()
    {
        remove_old(&folder);
    }
    Ok(component)
}

fn folder() -> Option<PathBuf> {
    let usual = || {
        Some(
            etcetera::base_strategy::choose_native_strategy()
                .ok()?
                .cache_dir(),
        )
    };
    let given = std::env::var_os("FEEDMILL_CACHE").filter(|path| !path.is_empty());
    let root = given.map(PathBuf::from);
    let folder = root
        .or_else(|| Some(usual()?.join("feedmill")))?
        .join("wasm");
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(&folder).ok()?;
    is_private(&fs::symlink_metadata(&folder).ok()?).then_some(folder)
}

#[cfg(unix)]
fn is_private(facts: &fs::Metadata) -> bool {
    use std::os::unix::fs::MetadataExt;
    facts.uid() == rustix::process::geteuid().as_raw() && facts.mode() & 0o022 == 0
}

/// Elsewhere the user's own folder for application data is private by inheritance.
#[cfg(not(unix))]
fn is_private(_: &fs::Metadata) -> bool {
    true
}

#[allow(unsafe_code)]
fn read(engine: &Engine, path: &Path, wasm: &[u8]) -> Option<Component> {
    let mut file = File::open(path).ok()?;
    // Asked of the open file, so that nobody can put another in its place meanwhile.
    file.metadata().ok().filter(is_private)?;
    let mut entry = Vec::new();
    file.read_to_end(&mut entry).ok()?;
    let (written, rest) = entry.split_first_chunk()?;
    let code = rest.strip_prefix(wasm)?;
    if *written != checksum(wasm, code) {
        return None;
    }
    // SAFETY: these are the bytes that `serialize` gave this user for this WebAssembly: the file is
    // private and the checksum holds. Wasmtime itself refuses code of another version or setting.
    unsafe { Component::deserialize(engine, code) }.ok()
}

fn checksum(wasm: &[u8], code: &[u8]) -> [u8; 16] {
    XxHash3_128::oneshot_with_seed(wasm.len() as u64, code).to_le_bytes()
}

fn write(folder: &Path, path: &Path, wasm: &[u8], code: &[u8]) -> io::Result<()> {
    let mut aside = tempfile::NamedTempFile::new_in(folder)?;
    for part in [&checksum(wasm, code), wasm, code] {
        aside.write_all(part)?;
    }
    aside.persist(path)?;
    Ok(())
}

fn remove_old(folder: &Path) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let path = entry.path();
        let is_ours = path
            .extension()
            .is_some_and(|e| e == EXTENSION || e == "lock");
        let written = entry.metadata().and_then(|facts| facts.modified());
        if is_ours && written.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > KEPT_FOR)) {
            let _ = fs::remove_file(path);
        }
    }
}

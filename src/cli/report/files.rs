//! Finding a job's files, and making one upload of them.

use crate::api::requests::Files;
use crate::client::read_up_to;
use crate::reports::{MAX_REPORT_BYTES, too_large};
use anyhow::{Result, ensure};
use std::collections::{BTreeMap, HashMap};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

const STREAM: &str = "-";

/// Changes whenever a file is written, even with its old time put back.
type Stamp = (u64, i64, i64);

fn stamp(path: &Path) -> Option<Stamp> {
    path.metadata().ok().map(|file| (file.ino(), file.ctime(), file.ctime_nsec()))
}

fn is_pattern(name: &str) -> bool {
    name.contains(['*', '?', '[']) && !Path::new(name).exists()
}

fn matches(name: &str) -> Vec<PathBuf> {
    if !is_pattern(name) {
        return vec![name.into()];
    }
    glob::glob(name).into_iter().flatten().flatten().filter(|path| path.is_file()).collect()
}

/// The files as a name for their job.
pub fn label(names: &[String]) -> String {
    let mut names: Vec<_> = names.iter().map(|name| name.trim_start_matches("./")).collect();
    names.sort_unstable();
    names.join(" ")
}

pub struct Patterns<'a> {
    names: &'a [String],
    left_from_before: HashMap<PathBuf, Stamp>,
}

pub struct Gathered {
    pub form: Files,
    pub body: Vec<u8>,
    /// Why the first file that is not in the body is not.
    pub missing: Option<String>,
}

impl Gathered {
    pub fn is_empty(&self) -> bool {
        self.form == Files::None
    }
}

impl<'a> Patterns<'a> {
    pub fn as_they_are(names: &'a [String]) -> Self {
        Patterns { names, left_from_before: HashMap::new() }
    }

    pub fn before_run(names: &'a [String]) -> Self {
        let present = names.iter().flat_map(|name| matches(name));
        Patterns { names, left_from_before: present.filter_map(|path| stamp(&path).map(|was| (path, was))).collect() }
    }

    pub fn takes_output(&self) -> bool {
        self.names.iter().any(|name| name == STREAM)
    }

    /// `output` is the command's, if there was one.
    pub fn gather(&self, mut output: Option<Vec<u8>>) -> Gathered {
        let mut files = BTreeMap::new();
        let mut missing = None;
        for name in self.names {
            match output.take_if(|_| name == STREAM) {
                Some(output) => drop(files.insert("output".into(), output)),
                None => missing = missing.or(self.read_into(&mut files, name).err()),
            }
        }
        let missing = missing.map(|error| format!("{error:#}"));
        let (form, body) = match files.len() {
            0 => (Files::None, vec![]),
            1 => (Files::One, files.into_values().next().unwrap_or_default()),
            _ => (Files::Tar, archive(files)),
        };
        if body.len() as u64 > MAX_REPORT_BYTES {
            return Gathered { form: Files::None, body: vec![], missing: Some(too_large().detail) };
        }
        Gathered { form, body, missing }
    }

    fn read_into(&self, files: &mut BTreeMap<PathBuf, Vec<u8>>, name: &str) -> Result<()> {
        let mut paths = matches(name);
        ensure!(!paths.is_empty(), "no file matches {name}");
        paths.retain(|path| self.left_from_before.get(path).is_none_or(|was| stamp(path) != Some(*was)));
        ensure!(!paths.is_empty(), "{name} is left from an earlier run, so it is no evidence");
        let mut held: u64 = files.values().map(|bytes| bytes.len() as u64).sum();
        for path in paths {
            let bytes = read_up_to(&path.to_string_lossy(), MAX_REPORT_BYTES.saturating_sub(held), too_large)?;
            held += bytes.len() as u64;
            files.insert(path.canonicalize().unwrap_or(path), bytes);
        }
        Ok(())
    }
}

fn archive(files: BTreeMap<PathBuf, Vec<u8>>) -> Vec<u8> {
    const IN_MEMORY: &str = "a file's own name is a path that tar takes, and memory takes every write";
    let mut archive = tar::Builder::new(Vec::new());
    for (path, bytes) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(bytes.len() as u64);
        archive.append_data(&mut header, path.file_name().unwrap_or("report".as_ref()), &bytes[..]).expect(IN_MEMORY);
    }
    archive.into_inner().expect(IN_MEMORY)
}

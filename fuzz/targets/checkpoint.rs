//! The input picks a SavedModel with its first byte and one of that model's files with its second. The rest replaces
//! the file.

#![no_main]

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use wasmedge_tract_fuzz::{exercise, unpacked};

type Files = BTreeMap<String, Vec<u8>>;

static MODELS: LazyLock<Vec<Files>> =
    LazyLock::new(|| unpacked("saved-models").iter().map(|path| read(path)).collect());

fn read(folder: &Path) -> Files {
    let name = |path: &Path| path.strip_prefix(folder).unwrap().to_string_lossy().into_owned();
    let paths = unpacked(folder.join("variables")).into_iter().chain([folder.join("saved_model.pb")]);
    paths.map(|path| (name(&path), fs::read(path).unwrap())).collect()
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [model, file, contents @ ..] = input else { return };
    let mut files = MODELS[usize::from(*model) % MODELS.len()].clone();
    let file = usize::from(*file) % files.len();
    *files.values_mut().nth(file).unwrap() = contents.into();
    exercise(|engine, budget| engine.load_saved_model(&files, &["serve"], budget));
});

//! Reads a SavedModel from the host's own disk, at a path that a guest has chosen.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use wasmedge_tract_engine::Budget;

use crate::error::{Error, Result, error};
use crate::model::Upload;

const GRAPH: &str = "saved_model.pb";
const VARIABLES: &str = "variables";

/// Reads the graph and the checkpoint. The folder and each file must lie below one of `allowed`, links resolved.
pub fn read(folder: &Path, allowed: &[PathBuf], budget: &Budget) -> Result<Upload> {
    let resolved = confine(folder, allowed)?;
    let mut names = vec![GRAPH.to_owned()];
    if resolved.join(VARIABLES).symlink_metadata().is_ok() {
        let variables = folder.join(VARIABLES);
        for entry in fs::read_dir(confine(&variables, allowed)?).map_err(|cause| unreadable(&variables, cause))? {
            let name = entry.map_err(|cause| unreadable(&variables, cause))?.file_name();
            names.extend(
                name.to_str().filter(|name| name.starts_with(VARIABLES)).map(|name| format!("{VARIABLES}/{name}")),
            );
        }
    }

    let (mut upload, mut piece) = (Upload::new(budget)?, vec![0; 1 << 20]);
    for name in names {
        let path = folder.join(&name);
        let resolved = confine(&path, allowed)?;
        // Opening a pipe would block, and a device need never end.
        if !resolved.is_file() {
            continue;
        }
        let mut file = File::open(resolved).map_err(|cause| unreadable(&path, cause))?;
        // Another guest may have swapped a link since the check. Where the system can tell what was opened, ask it.
        if let Ok(opened) = fs::read_link(format!("/proc/self/fd/{}", file.as_raw_fd())) {
            confine_resolved(&path, Some(opened), allowed)?;
        }
        loop {
            let len = file.read(&mut piece).map_err(|cause| unreadable(&path, cause))?;
            upload.append(&name, &piece[..len])?;
            if len == 0 {
                break;
            }
        }
    }
    Ok(upload)
}

fn confine(path: &Path, allowed: &[PathBuf]) -> Result<PathBuf> {
    confine_resolved(path, path.canonicalize().ok(), allowed)
}

/// One message covers a path that is missing and one that is forbidden, so that a guest cannot map the host's disk.
fn confine_resolved(path: &Path, resolved: Option<PathBuf>, allowed: &[PathBuf]) -> Result<PathBuf> {
    let resolved = resolved.filter(|path| allowed.iter().any(|folder| path.starts_with(folder)));
    resolved.ok_or_else(|| error!(Io, "{path:?} does not exist below the host's folders in WASMEDGE_TRACT_MODEL_DIRS"))
}

fn unreadable(path: &Path, cause: io::Error) -> Error {
    error!(Io, "cannot read {path:?}: {cause}")
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    /// A folder with a model in each of `models/good` and `models-private/secret`. Only `models` is allowed.
    struct Disk(PathBuf);

    impl Disk {
        fn new(test: &str) -> Self {
            let root = std::env::temp_dir().join(format!("wasmedge-tract-{test}-{}", std::process::id()));
            for model in ["models/good", "models-private/secret"] {
                fs::create_dir_all(root.join(model).join(VARIABLES)).unwrap();
                for file in [GRAPH, "variables/variables.index", "notes.txt"] {
                    fs::write(root.join(model).join(file), file).unwrap();
                }
            }
            Self(root.canonicalize().unwrap())
        }

        fn read(&self, folder: &str) -> Result<Vec<String>> {
            let upload = read(&self.0.join(folder), &[self.0.join("models")], &Budget::new(1 << 20))?;
            assert!(upload.files().iter().all(|(name, bytes)| name.as_bytes() == bytes));
            Ok(upload.files().keys().cloned().collect())
        }

        fn refusal(&self, folder: &str) -> String {
            self.read(folder).unwrap_err().message.replace(folder, "")
        }
    }

    impl Drop for Disk {
        fn drop(&mut self) {
            fs::remove_dir_all(&self.0).unwrap();
        }
    }

    #[test]
    fn only_the_graph_and_the_checkpoint_are_read() {
        let disk = Disk::new("allowed");
        symlink(disk.0.join("models/good"), disk.0.join("models/latest")).unwrap();
        for folder in ["models/good", "models/latest"] {
            assert_eq!(disk.read(folder).unwrap(), [GRAPH, "variables/variables.index"]);
        }
    }

    #[test]
    fn a_forbidden_folder_looks_like_a_missing_one() {
        let disk = Disk::new("forbidden");
        symlink(disk.0.join("models-private/secret"), disk.0.join("models/link")).unwrap();
        for folder in ["models-private/secret", "models/../models-private/secret", "models/link"] {
            assert_eq!(disk.refusal(folder), disk.refusal("models/missing"));
        }
    }

    #[test]
    fn a_link_within_a_model_cannot_lead_outside() {
        for name in [GRAPH, "variables/variables.index", VARIABLES] {
            let disk = Disk::new("inner");
            let link = disk.0.join("models/good").join(name);
            fs::remove_file(&link).or_else(|_| fs::remove_dir_all(&link)).unwrap();
            symlink(disk.0.join("models-private/secret").join(name), link).unwrap();
            assert!(disk.refusal("models/good").contains("WASMEDGE_TRACT_MODEL_DIRS"), "{name}");
        }
    }
}

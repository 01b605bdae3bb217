//! The memory that the process's container may take.

use std::fs;
use std::path::Path;

/// The lowest limit of the process's control groups and their parents, in cgroup v1 or v2.
pub fn memory_limit() -> Option<usize> {
    limit_below(Path::new("/sys/fs/cgroup"), &fs::read_to_string("/proc/self/cgroup").ok()?)
}

/// Each line of `groups` is `number:controllers:path`. A container often sees its own group at `root`, though its path
/// is the host's, so every parent is tried and those that are missing are passed over.
fn limit_below(root: &Path, groups: &str) -> Option<usize> {
    let limit = |line: &str| {
        let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
        let (mount, file) = match controllers {
            "" => (root.to_owned(), "memory.max"),
            _ if controllers.split(',').any(|name| name == "memory") => {
                (root.join(controllers), "memory.limit_in_bytes")
            }
            _ => return None,
        };
        // No limit is `max` in v2, and a huge number in v1.
        let read = |group: &Path| fs::read_to_string(mount.join(group).join(file)).ok()?.trim().parse().ok();
        Path::new(group.trim_start_matches('/')).ancestors().filter_map(read).min()
    };
    groups.lines().filter_map(limit).min()
}

#[cfg(test)]
mod tests {
    use std::{env, process};

    use super::*;

    #[test]
    fn the_lowest_limit_on_the_way_to_the_root_counts() {
        let root = env::temp_dir().join(format!("wasmedge-tract-cgroup-{}", process::id()));
        for (file, limit) in [
            ("pods/memory.max", "3000\n"),
            ("pods/a/memory.max", "max\n"),
            ("pods/b:c/memory.max", "2000\n"),
            ("memory/memory.limit_in_bytes", "9000\n"),
            ("memory/job/memory.limit_in_bytes", "9223372036854771712\n"),
            ("cpu/job/memory.limit_in_bytes", "1\n"),
        ] {
            fs::create_dir_all(root.join(file).parent().unwrap()).unwrap();
            fs::write(root.join(file), limit).unwrap();
        }
        let groups =
            ["0::/pods/a", "0::/pods/b:c", "0::/", "5:cpu:/job\n4:memory:/job\n0::/", "4:memory:/the/hosts", "?"];
        let limits = groups.map(|groups| limit_below(&root, groups));
        fs::remove_dir_all(root).unwrap();
        assert_eq!(limits, [Some(3000), Some(2000), None, Some(9000), Some(9000), None]);
    }
}

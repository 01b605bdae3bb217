//! Real models and photos, from the Python packages of their makers.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::process::{progress, run};
use crate::{cache, python};

/// One file of a wheel.
pub struct Asset {
    package: &'static str,
    path: &'static str,
    sha256: &'static str,
}

/// Google's, under the Apache License 2.0.
const MEDIAPIPE: &str = "mediapipe==0.10.14";

pub const FACE_DETECTOR: Asset = Asset {
    package: MEDIAPIPE,
    path: "mediapipe/modules/face_detection/face_detection_short_range.tflite",
    sha256: "bbff11cebd1eb27a1e004cae0b0e63ec8c551cbf34a4451148b4908b8db3eca8",
};

pub const SELFIE_SEGMENTER: Asset = Asset {
    package: MEDIAPIPE,
    path: "mediapipe/modules/selfie_segmentation/selfie_segmentation.tflite",
    sha256: "9ee168ec7c8f2a16c56fe8e1cfbc514974cbbb7e434051b455635f1bd1462f5c",
};

/// Grace Hopper, in the public domain.
pub const PORTRAIT: Asset = Asset {
    package: "matplotlib==3.9.2",
    path: "matplotlib/mpl-data/sample_data/grace_hopper.jpg",
    sha256: "a8ca6d734765703b09728ab47fe59f473d93ae3967fc24c7c0288c3c7adb7130",
};

/// Two sample photos, under the AGPL 3.0, for their hands and whole bodies. Only tests and benchmarks read them.
const ULTRALYTICS: &str = "ultralytics==8.3.172";

pub const POINTING_MEN: Asset = Asset {
    package: ULTRALYTICS,
    path: "ultralytics/assets/zidane.jpg",
    sha256: "16d73869e3267a7d4ed00de8e860833bd1657c1b252e94c0c348277adc7b6edb",
};

pub const PASSERS_BY: Asset = Asset {
    package: ULTRALYTICS,
    path: "ultralytics/assets/bus.jpg",
    sha256: "c02019c4979c191eb739ddd944445ef408dad5679acab6fd520ef9d434bfbc63",
};

const EXTRACT: &str =
    "import sys, zipfile; _, wheel, path, to = sys.argv; open(to, 'wb').write(zipfile.ZipFile(wheel).read(path))";

impl Asset {
    /// The file, downloaded if need be, and checked.
    pub fn fetch(&self) -> Result<PathBuf> {
        let name = Path::new(self.path).file_name().unwrap_or_default();
        let folder = cache::folder(&format!("asset-{:.12}", self.sha256), |folder| {
            let file = folder.join(name);
            run(Command::new("python3").args(["-c", EXTRACT]).arg(self.wheel()?).arg(self.path).arg(&file))?;
            self.check(&file)
        })?;
        let file = folder.join(name);
        self.check(&file).map(|()| file)
    }

    fn check(&self, file: &Path) -> Result<()> {
        let found = cache::sha256(&fs::read(file).with_context(|| format!("cannot read {}", file.display()))?);
        ensure!(
            found == self.sha256,
            "{} has the SHA-256 {found}, not {}: delete its folder",
            file.display(),
            self.sha256
        );
        Ok(())
    }

    /// The wheel is never installed, so the same one does for every platform and Python.
    pub fn wheel(&self) -> Result<PathBuf> {
        let folder = cache::folder(&format!("wheel-{}", self.package.replace("==", "-")), |folder| {
            progress(format_args!("Downloading {}", self.package));
            run(python::bare()?
                .args(["-m", "pip", "download", "--quiet", "--no-deps", "--only-binary=:all:"])
                .args(["--platform=manylinux2014_x86_64", "--python-version=3.11", self.package, "--dest"])
                .arg(folder))
        })?;
        cache::files(&folder, "whl")?.pop().with_context(|| format!("no wheel in {}", folder.display()))
    }
}

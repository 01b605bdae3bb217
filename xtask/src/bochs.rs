//! The kernels' property tests on an emulated x86-64 CPU that has every instruction set. QEMU cannot emulate AVX-512.
//!
//! Bochs emulates a whole PC. It boots Linux from a disc whose initial file system holds the tests, and their output
//! comes back through a serial port.

use std::env;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::process::{cargo, progress, read, run};
use crate::{cache, debian, layout, paths};

/// What the emulator is for. The machine itself tests the others.
const INSTRUCTION_SETS: &str = "avx-vnni,avx512,avx512-vnni";
/// These hold no kernels of their own. Bochs 3.0 also fails the test of bands, in a case that the same program passes
/// on a real CPU with AVX-512.
const SKIPPED: &str = "--skip=threads:: --skip=heap:: --skip=block::";
const SECONDS: &str = "900";
const PASSED: &str = "test result: ok.";

/// Runs a few cases of each property, or `PROPTEST_CASES` of them.
pub fn test() -> Result<()> {
    if env::consts::ARCH != "x86_64" {
        progress("SKIPPED: the emulator runs this machine's own build of the tests, which is not for x86-64");
        return Ok(());
    }
    let tools = cache::folder("bochs-trixie", |folder| {
        progress("Unpacking Bochs and Linux from Debian trixie");
        let emulator = ["bochs", "bochs-term", "bochsbios", "vgabios"];
        let disc = ["isolinux", "syslinux-common", "xorriso", "busybox-static", "linux-image-cloud-amd64"];
        debian::unpack("trixie", &[&emulator[..], &disc].concat(), folder)
    })?;
    let work = paths::target().join("bochs");
    if work.exists() {
        fs::remove_dir_all(&work)?;
    }
    write_disc(&tools, &work, &build_tests()?)?;

    progress(format_args!("Testing {INSTRUCTION_SETS} under Bochs, with {SKIPPED} (two minutes)"));
    let share = tools.join("usr/share");
    let settings = [
        "cpu: model=sapphire_rapids, ips=500000000, reset_on_triple_fault=0".to_owned(),
        "memory: guest=512, host=512".to_owned(),
        format!("romimage: file={}", share.join("bochs/BIOS-bochs-latest").display()),
        format!("vgaromimage: file={}", share.join("vgabios/vgabios.bin").display()),
        "ata0-master: type=cdrom, path=disc.iso, status=inserted\nboot: cdrom".to_owned(),
        "com1: enabled=1, mode=file, dev=console.log".to_owned(),
        "display_library: term\nsound: driver=dummy\nlog: bochs.log\nerror: action=ignore\n".to_owned(),
    ];
    fs::write(work.join("bochsrc"), settings.join("\n"))?;
    let bochs = debian::Unpacked::at(tools.clone(), "x86_64")?.loader();
    // Bochs reports the guest's reset as a failure, so only the tests' own word counts.
    Command::new("timeout")
        .args(["--signal=KILL", SECONDS])
        .arg(bochs.get_program())
        .args(bochs.get_args())
        .arg(tools.join("usr/bin/bochs-bin"))
        .args(["-q", "-f", "bochsrc"])
        .current_dir(&work)
        .env("LTDL_LIBRARY_PATH", tools.join("usr/lib/x86_64-linux-gnu/bochs/plugins"))
        .envs([("TERM", Path::new("vt100")), ("TERMINFO", &share.join("terminfo"))])
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(File::create(work.join("errors.log"))?)
        .status()?;
    let console = String::from_utf8_lossy(&fs::read(work.join("console.log")).unwrap_or_default()).replace('\r', "");
    println!("{}", console.split("Kernel panic").next().unwrap_or_default());
    ensure!(console.contains(PASSED), "the tests did not pass under Bochs; its logs are in {}", work.display());
    Ok(())
}

/// The same build that `cargo xtask test` runs.
fn build_tests() -> Result<PathBuf> {
    let arguments = ["test", "--release", "--workspace", "--test=properties", "--no-run", "--message-format=json"];
    let messages = read(cargo().args(arguments))?;
    let mut messages = messages.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    let program = messages.find_map(|message| {
        let is_ours = message["target"]["src_path"].as_str()?.ends_with("kernels/tests/properties/main.rs");
        message["executable"].as_str().filter(|_| is_ours).map(PathBuf::from)
    });
    program.context("cargo built no property tests")
}

fn write_disc(tools: &Path, work: &Path, tests: &Path) -> Result<()> {
    let (root, disc, busybox) = (work.join("root"), work.join("disc"), tools.join("usr/bin/busybox"));
    let copy = |from: &Path, to: PathBuf| {
        fs::create_dir_all(to.parent().unwrap_or(work))?;
        fs::copy(from, to).with_context(|| format!("cannot copy {}", from.display()))
    };
    copy(tests, root.join("tests"))?;
    ["sh", "sleep"].into_iter().try_for_each(|applet| copy(&busybox, root.join(applet)).map(drop))?;
    let cases: u32 = env::var("PROPTEST_CASES").map_or(Ok(20), |cases| cases.parse()).context("PROPTEST_CASES")?;
    let settings = format!("PROPTEST_CASES={cases} KERNELS_MUST_COVER={INSTRUCTION_SETS}");
    // The pause lets the serial port drain.
    fs::write(
        root.join("script"),
        format!("{settings} PROPTEST_MAX_SHRINK_ITERS=0 /tests --color=never {SKIPPED}\n/sleep 1\n"),
    )?;
    for library in read(Command::new("ldd").arg(tests))?.split_whitespace().filter_map(|word| word.strip_prefix('/')) {
        copy(&Path::new("/").join(library), root.join(library))?;
    }
    let kernels = layout::walk(&tools.join("boot"));
    let linux = kernels
        .iter()
        .find(|file| file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"vmlinuz")));
    copy(linux.context("Debian's package holds no kernel")?, disc.join("linux"))?;
    copy(&tools.join("usr/lib/ISOLINUX/isolinux.bin"), disc.join("isolinux.bin"))?;
    copy(&tools.join("usr/lib/syslinux/modules/bios/ldlinux.c32"), disc.join("ldlinux.c32"))?;

    let mut cpio = Command::new(&busybox);
    cpio.args(["cpio", "-o", "-H", "newc"]).current_dir(&root).stdin(Stdio::piped());
    let mut cpio = cpio.stdout(File::create(disc.join("initrd"))?).spawn()?;
    let names = read(Command::new(&busybox).args(["find", "."]).current_dir(&root))?;
    writeln!(cpio.stdin.take().context("cpio has no input")?, "{names}")?;
    ensure!(cpio.wait()?.success(), "cpio failed");

    // When its first process ends, Linux resets the machine by a triple fault, which ends Bochs.
    let linux = "console=ttyS0 quiet panic=-1 reboot=triple mitigations=off cryptomgr.notests";
    // Linux does not get along with the emulation of these.
    let faulty = "no5lvl clearcpuid=amx_tile,xsaveopt,xsaves,xsavec,pku,fsrm";
    fs::write(
        disc.join("isolinux.cfg"),
        format!("default linux initrd=initrd {linux} {faulty} rdinit=/sh -- /script\n"),
    )?;
    run(debian::Unpacked::at(tools.into(), "x86_64")?
        .loader()
        .arg(tools.join("usr/bin/xorriso"))
        .args([
            "-report_about",
            "SORRY",
            "-as",
            "mkisofs",
            "-b",
            "isolinux.bin",
            "-no-emul-boot",
            "-boot-load-size",
            "4",
            "-boot-info-table",
            "-o",
        ])
        .arg(work.join("disc.iso"))
        .arg(disc))
}

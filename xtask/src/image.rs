//! Packs guests and the server into OCI images. umoci writes the format, so neither a daemon nor root is needed.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{self, Command};
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Context, Result, ensure};
use clap::{ArgMatches, arg, value_parser};

use crate::process::{progress, read};
use crate::wasmedge::WasmEdge;
use crate::{build, debian, layout, paths, server};

/// Tells crun to run the entry point in WasmEdge if it is WebAssembly.
const VARIANT: &str = "module.wasm.image/variant=compat-smart";
const PLUGIN_PATH: &str = "WASMEDGE_PLUGIN_PATH=/plugin";

pub fn command() -> clap::Command {
    let path = |arg: clap::Arg| arg.value_parser(value_parser!(PathBuf));
    let kind = |name, about, paths: [clap::Arg; 2]| {
        clap::Command::new(name).about(about).args(paths.map(path)).args([
            arg!(--tag <NAME> "The image's name, such as localhost/birds:1").required(true),
            path(arg!(--output <FILE> "Where to write the archive (default: in dist/images)")),
            arg!([ARGS]... "The container's default arguments").last(true),
        ])
    };
    let guest = [arg!(<GUEST> "A .wasm file"), arg!([FILES]... "Files and folders, which go into /models")];
    let server = [arg!(<MODEL> "The model to serve"), arg!([FILES]... "Its labels, or its tokenizer's files")];
    clap::Command::new("image")
        .about("Pack a guest or the server into an OCI image")
        .subcommand_required(true)
        .subcommands([
            kind("guest", "A guest, its models and the plugin, for crun's WasmEdge handler", guest),
            kind("server", "The server, WasmEdge, the plugin and a model, for any container runtime", server),
        ])
}

pub fn run(matches: &ArgMatches) -> Result<()> {
    let (kind, options) = matches.subcommand().context("name a kind of image")?;
    let tag = options.get_one::<String>("tag").context("give a tag")?;
    let files = Vec::from_iter(options.get_many::<PathBuf>("FILES").into_iter().flatten().map(PathBuf::as_path));
    let first = options.get_one::<PathBuf>(if kind == "guest" { "GUEST" } else { "MODEL" }).context("name a file")?;
    // A wrong path should not wait for the build.
    for path in files.iter().chain([&first.as_path()]) {
        fs::metadata(path).with_context(|| format!("cannot read {}", path.display()))?;
    }
    build::plugin()?;
    let mut image = if kind == "guest" {
        Image::guest(first, &files)?
    } else {
        server::build()?;
        Image::server(first, &files)?
    };
    image.arguments.extend(options.get_many::<String>("ARGS").into_iter().flatten().cloned());
    let default = || paths::root().join("dist/images").join(tag.replace(['/', ':'], "-") + ".tar");
    let archive = options.get_one::<PathBuf>("output").cloned().unwrap_or_else(default);
    image.write(tag, &archive)?;
    println!("{} holds {tag}, in {:.1} MB", archive.display(), fs::metadata(&archive)?.len() as f64 / 1e6);
    Ok(())
}

/// An image in the making. Each layer is a folder in `scratch`.
pub struct Image {
    scratch: PathBuf,
    layers: Vec<&'static str>,
    /// Options of `umoci config`.
    config: Vec<String>,
    /// What follows the entry point, unless the container is given other arguments.
    pub arguments: Vec<String>,
}

impl Image {
    /// It needs no C library, because the plugin is loaded into crun, which has one.
    pub fn guest(guest: &Path, files: &[&Path]) -> Result<Self> {
        let wasm = fs::read(guest).with_context(|| format!("cannot read {}", guest.display()))?;
        ensure!(wasm.starts_with(b"\0asm"), "{} is not WebAssembly", guest.display());
        let mut image = Self::new(&["/guest.wasm"]);
        image.set("config.env", PLUGIN_PATH).set("manifest.annotation", VARIANT).set("config.label", VARIANT);
        image.add("plugin", &paths::plugin(), "plugin")?;
        image.add_models(files)?;
        image.add("guest", guest, "guest.wasm")?;
        Ok(image)
    }

    /// The first of `files` is taken as the labels, unless it is one that a language model finds beside itself.
    pub fn server(model: &Path, files: &[&Path]) -> Result<Self> {
        let wasmedge = WasmEdge::newest()?.debian.context("this WasmEdge is not Debian's")?;
        let (loader, program) = (format!("/lib/{}", name_of(&wasmedge.loader)?), server::executable("server"));
        let served = format!("/models/{}", name_of(model)?);
        let labels = files.first().map(|file| name_of(file)).transpose()?;
        let labels = labels.filter(|name| !name.contains("tokenizer") && !name.ends_with(".jinja"));
        let mut image = Self::new(&[&loader, "--library-path", "/lib", "/server", "/guest.wasm", &served]);
        if let Some(labels) = labels {
            image.set("config.entrypoint", &format!("/models/{labels}"));
        }
        image.set("config.entrypoint", "--address").set("config.entrypoint", "0.0.0.0");
        image.set("config.env", PLUGIN_PATH).set("config.exposedports", "8080/tcp").set("config.user", "65532:65532");

        let needed = read(wasmedge.loader().arg("--list").arg(&program))?;
        // Each line is `NAME => PATH (ADDRESS)`.
        for library in
            needed.lines().filter_map(|line| Some(Path::new(line.split_once(" => ")?.1.rsplit_once(" (")?.0)))
        {
            image.add("wasmedge", library, &format!("lib/{}", name_of(library)?))?;
        }
        for notice in
            layout::walk(&wasmedge.root.join("usr/share/doc")).iter().filter(|file| file.ends_with("copyright"))
        {
            image.add("wasmedge", notice, &notice.strip_prefix(&wasmedge.root)?.to_string_lossy())?;
        }
        image.add("plugin", &paths::plugin(), "plugin")?;
        image.add("server", &program, "server")?;
        image.add("server", &server::guest(), "guest.wasm")?;
        image.add_models(&[&[model], files].concat())?;
        Ok(image)
    }

    pub(crate) fn new(entry_point: &[&str]) -> Self {
        static MADE: AtomicUsize = AtomicUsize::new(0);
        let scratch = format!("tmp/image-{}-{}", process::id(), MADE.fetch_add(1, Ordering::Relaxed));
        let config = entry_point.iter().map(|word| format!("--config.entrypoint={word}")).collect();
        Self { scratch: paths::target().join(scratch), layers: Vec::new(), config, arguments: Vec::new() }
    }

    /// Copies a file or a folder into a layer. Links are followed, as those of Hugging Face's cache must be.
    pub(crate) fn add(&mut self, layer: &'static str, from: &Path, to: &str) -> Result<()> {
        if !self.layers.contains(&layer) {
            self.layers.push(layer);
        }
        let target = self.scratch.join(layer).join(to);
        ensure!(!target.exists(), "{} would be the image's second /{to}", from.display());
        fs::create_dir_all(target.parent().unwrap_or(&target))?;
        read(Command::new("cp").args(["--recursive", "--dereference", "--"]).args([from, &target])).map(drop)
    }

    /// Writes the image as an archive of an OCI layout, which containerd, podman and skopeo read.
    pub fn write(&self, tag: &str, archive: &Path) -> Result<()> {
        let has_version = tag.rsplit('/').next().is_some_and(|last| last.contains(':'));
        let is_plain = tag.chars().all(|c| c.is_ascii_alphanumeric() || "._-/:".contains(c));
        ensure!(is_plain && tag.contains('/') && has_version, "{tag:?} is no full name, such as localhost/birds:1");
        progress(format_args!("Packing {tag}"));
        let (program, image) = (debian::program("umoci")?, format!("--image=layout:{tag}"));
        let umoci = |words: &[&str]| read(Command::new(&program).current_dir(&self.scratch).args(words));
        umoci(&["init", "--layout=layout"])?;
        umoci(&["new", &image])?;
        for layer in &self.layers {
            // Whoever the container runs as may read it all. With a fixed time, equal layers are stored once.
            let mut find = Command::new("find");
            find.arg(self.scratch.join(layer)).args(["-exec", "touch", "--date=@0", "{}", "+"]);
            read(find.args(["-exec", "chmod", "u+w,a+rX,go-w", "{}", "+"]))?;
            umoci(&["insert", "--rootless", &image, layer, "/"])?;
        }
        let arguments = Vec::from_iter(self.arguments.iter().map(|word| format!("--config.cmd={word}")));
        let options = self.config.iter().chain(&arguments).map(String::as_str);
        umoci(&Vec::from_iter(["config", &image].into_iter().chain(options)))?;
        umoci(&["gc", "--layout=layout"])?;

        let partial = self.scratch.join("image.tar");
        read(Command::new("tar").current_dir(self.scratch.join("layout")).arg("-cf").arg(&partial).args([
            "oci-layout",
            "index.json",
            "blobs",
        ]))?;
        build::install(&partial, archive)
    }

    fn add_models(&mut self, files: &[&Path]) -> Result<()> {
        files.iter().try_for_each(|file| self.add("models", file, &format!("models/{}", name_of(file)?)))
    }

    fn set(&mut self, option: &str, value: &str) -> &mut Self {
        self.config.push(format!("--{option}={value}"));
        self
    }
}

impl Drop for Image {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.scratch);
    }
}

fn name_of(path: &Path) -> Result<&str> {
    path.file_name().and_then(|name| name.to_str()).with_context(|| format!("{} has no name in UTF-8", path.display()))
}

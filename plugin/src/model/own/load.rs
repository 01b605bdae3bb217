//! From a model's bytes to a session.

use std::collections::BTreeMap;
use std::sync::Arc;

use wasmedge_tract_engine::{FileKind, Format, Model, SessionOptions, external_files};

use super::{Upload, describe};
use crate::error::{Kind, Result, error};
use crate::function::Call;
use crate::memory::{Array, Memory, Pointer, Reply, Span};
use crate::model::{GuestSession, engine};
use crate::record::Record;
use crate::vm::Vm;

/// A format's number is its place here, plus 1.
const FORMATS: [Format; 4] = [Format::TensorFlowLite, Format::GraphDef, Format::SavedModel, Format::Onnx];

const PROFILE_FLAG: u32 = 1;
const DEFAULT_SIGNATURE_FLAG: u32 = 2;

const DEFAULT_SIGNATURE: &str = "serving_default";

pub fn format_code(format: Format) -> u32 {
    (1..).zip(FORMATS).find(|&(_, known)| known == format).map_or(0, |(code, _)| code)
}

pub fn detect_format(Call { memory, .. }: &mut Call, file: Span, out: Pointer) -> Result<()> {
    memory.write_u32(out, FileKind::of(memory.bytes(file)?).format().map_or(0, format_code))
}

pub fn upload_create(Call { memory, vm }: &mut Call, out: Pointer) -> Result<()> {
    memory.check_u32(out)?;
    memory.write_u32(out, vm.uploads.insert(Upload::new(&vm.budget)?)?)
}

pub fn upload_append(Call { memory, vm }: &mut Call, upload: u32, file: Span, piece: Span) -> Result<()> {
    vm.uploads.get_mut(upload)?.append(memory.name(file)?, memory.bytes(piece)?)
}

pub fn upload_external_files(Call { memory, vm }: &mut Call, upload: u32, reply: Reply) -> Result<()> {
    let file = vm.uploads.get_mut(upload)?.model.as_ref().map_or(&[][..], |file| file.bytes());
    let is_onnx = FileKind::of(file).format() == Some(Format::Onnx);
    let names = if is_onnx { external_files(file, &vm.budget)? } else { Default::default() };
    let _record = vm.budget.reserve(names.iter().map(|name| 2 * name.len() + 64).sum())?;
    memory.reply(reply, Record::default().list(names, |record, name| record.text(name)).bytes())
}

pub fn upload_describe(Call { memory, vm }: &mut Call, upload: u32, options: Array<1>, reply: Reply) -> Result<()> {
    let options = Options::read(memory, options)?;
    let model = load(vm, upload, &options)?;
    let signature = options.for_session(&model).signature;
    // Only preparing a model checks its operators' types and options, and any other graph waits for its first run.
    let trial = SessionOptions { signature: signature.clone(), ..SessionOptions::default() };
    let is_lite = model.format() == Format::TensorFlowLite;
    let refusal = is_lite.then(|| engine().session(&model, &vm.budget, trial).err()).flatten();
    memory.reply(reply, describe::model(&model, signature.as_deref(), refusal.map(|error| error.to_string()))?.bytes())
}

pub fn upload_delete(call: &mut Call, upload: u32) -> Result<()> {
    call.vm.uploads.remove(upload).map(drop)
}

pub fn session_create(Call { memory, vm }: &mut Call, upload: u32, options: Array<1>, out: Pointer) -> Result<()> {
    memory.check_u32(out)?;
    let options = Options::read(memory, options)?;
    let session = GuestSession::open_with(vm, |vm| load(vm, upload, &options), |model| options.for_session(model))?;
    memory.write_u32(out, session)
}

pub fn session_delete(call: &mut Call, session: u32) -> Result<()> {
    call.vm.sessions.remove(session).map(drop)
}

struct Options<'a> {
    format: Option<Format>,
    tags: Vec<&'a str>,
    prefers_default_signature: bool,
    session: SessionOptions,
}

impl<'a> Options<'a> {
    fn read(memory: &'a Memory, array: Array<1>) -> Result<Self> {
        let [format, threads, flags, keep, keep_count, tags, tag_count, key, key_len] =
            memory.options(array, Kind::InvalidArgument)?;
        let known_format = format.checked_sub(1).map(|index| FORMATS.get(index as usize).copied());
        if known_format == Some(None) || flags & !(PROFILE_FLAG | DEFAULT_SIGNATURE_FLAG) != 0 {
            return Err(error!(
                InvalidArgument,
                "the options (format {format}, flags {flags:#x}) are newer than this plugin"
            ));
        }
        let keep = memory.names(Array { start: keep, count: keep_count })?;
        let tags = memory.names(Array { start: tags, count: tag_count })?;
        let key = ([key, key_len] != [0, 0]).then(|| memory.name(Span { start: key, len: key_len })).transpose()?;
        Ok(Self {
            format: known_format.flatten(),
            tags: if tags.is_empty() { vec!["serve"] } else { tags },
            prefers_default_signature: flags & DEFAULT_SIGNATURE_FLAG != 0,
            session: SessionOptions {
                signature: key.map(str::to_owned),
                threads: (threads != 0).then_some(threads as usize),
                keep: keep.into_iter().map(str::to_owned).collect(),
                profile: flags & PROFILE_FLAG != 0,
            },
        })
    }

    fn for_session(&self, model: &Model) -> SessionOptions {
        let mut options = self.session.clone();
        if self.prefers_default_signature && model.entry(Some(DEFAULT_SIGNATURE)).is_ok() {
            options.signature.get_or_insert_with(|| DEFAULT_SIGNATURE.to_owned());
        }
        options
    }
}

fn load(vm: &mut Vm, upload: u32, options: &Options) -> Result<Arc<Model>> {
    let (upload, budget) = (vm.uploads.get_mut(upload)?, &vm.budget);
    let has_files = !upload.files().is_empty();
    let model = match (&mut upload.model, options.format) {
        (Some(file), format) => match format.map_or_else(|| detect(file.bytes()), Ok)? {
            // That is enough for one without variables.
            Format::SavedModel => {
                let _copy = budget.reserve(file.bytes().len())?;
                let files = BTreeMap::from([("saved_model.pb".to_owned(), file.bytes().to_vec())]);
                engine().load_saved_model(&files, &options.tags, budget)
            }
            Format::Onnx if has_files => {
                let (file, external) = upload.model_and_files()?;
                engine().load_onnx(file.bytes(), external, budget)
            }
            format => engine().load_file(file, format, budget),
        },
        (None, format) => match (upload.files(), format) {
            (files, _) if files.is_empty() => return Err(error!(BadModel, "nothing has been appended to the upload")),
            (files, None | Some(Format::SavedModel)) => engine().load_saved_model(files, &options.tags, budget),
            (_, Some(format)) => {
                return Err(error!(BadModel, "expected {}, but got a SavedModel's folder", FileKind::Model(format)));
            }
        },
    };
    Ok(model?)
}

fn detect(file: &[u8]) -> Result<Format> {
    let kind = FileKind::of(file);
    kind.format().ok_or_else(|| {
        error!(BadModel, "the file is not a TensorFlow or TensorFlow Lite model, or an ONNX one: it is {kind}")
    })
}

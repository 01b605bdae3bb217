//! The `tract_` functions of the model modules. `docs/host-functions.md` describes each.

use std::marker::PhantomData;
use std::slice;

use super::imports::*;
use super::{check, reply};
use crate::element::{DataType, TensorType};
use crate::error::Result;

/// In place of a type: the tensor's bytes, whatever its type.
const RAW: u32 = 0;
/// In place of a type: the tensor's real values, as `f32`.
const DEQUANTIZED: u32 = 256;
/// In place of a rank: the shape that the input has now.
const SAME_SHAPE: usize = usize::MAX;

pub const CLEAR_INPUTS: u32 = 1;
pub const CLEAR_OUTPUTS: u32 = 2;
pub const CLEAR_STATE: u32 = 4;

/// Calls a host function that ends in a place for one number.
pub(super) fn number(call: impl FnOnce(*mut u32) -> u32) -> Result<u32> {
    let mut number = 0;
    check(call(&mut number)).map(|()| number)
}

/// The address and length of each text.
pub(super) fn spans(texts: &[impl AsRef<str>]) -> Vec<[usize; 2]> {
    texts.iter().map(AsRef::as_ref).map(|text| [text.as_ptr() as usize, text.len()]).collect()
}

pub fn detect_format(file: &[u8]) -> Result<u32> {
    // SAFETY: the host reads the slice and writes one number.
    number(|format| unsafe { tract_detect_format(file.as_ptr(), file.len(), format) })
}

pub fn parse_labels(file: &[u8]) -> Result<Vec<u8>> {
    // SAFETY: the host reads the slice, and writes within the reply's capacity.
    reply(|to, cap, size| unsafe { tract_parse_labels(file.as_ptr(), file.len(), to, cap, size) })
}

/// How a model is to be loaded.
#[derive(Default)]
pub struct Options<'a> {
    pub format: u32,
    pub threads: usize,
    pub profile: bool,
    pub keep: &'a [String],
    pub tags: &'a [String],
    pub signature: Option<&'a str>,
    /// Whether to start as upstream's sessions do, at the first subgraph.
    pub ignores_default_signature: bool,
}

impl Options<'_> {
    /// Calls `call` with the words of the host's options record, while all that they point to is alive.
    fn with_words<T>(&self, call: impl FnOnce(&[u32]) -> T) -> T {
        let (keep, tags) = (spans(self.keep), spans(self.tags));
        let flags = usize::from(self.profile) | usize::from(!self.ignores_default_signature) << 1;
        let pairs = [
            [keep.as_ptr() as usize, keep.len()],
            [tags.as_ptr() as usize, tags.len()],
            self.signature.map_or([0, 0], |key| [key.as_ptr() as usize, key.len()]),
        ];
        let words = [self.format as usize, self.threads, flags].into_iter().chain(pairs.into_iter().flatten());
        call(&Vec::from_iter(words.map(|word| word as u32)))
    }
}

/// A model's files on their way to the host, which frees them on drop.
pub struct Upload(pub(super) u32);

impl Upload {
    pub fn new() -> Result<Self> {
        // SAFETY: the host writes one number.
        number(|upload| unsafe { tract_upload_create(upload) }).map(Self)
    }

    pub fn append(&mut self, file: &str, data: &[u8]) -> Result<()> {
        // SAFETY: the host only reads the two slices.
        check(unsafe { tract_upload_append(self.0, file.as_ptr(), file.len(), data.as_ptr(), data.len()) })
    }

    pub fn external_files(&self) -> Result<Vec<u8>> {
        // SAFETY: the host writes within the reply's capacity.
        reply(|to, cap, size| unsafe { tract_upload_external_files(self.0, to, cap, size) })
    }

    pub fn describe(self, options: &Options) -> Result<Vec<u8>> {
        options.with_words(|words| {
            // SAFETY: the host reads the options, and writes within the reply's capacity.
            reply(|to, cap, size| unsafe { tract_upload_describe(self.0, words.as_ptr(), words.len(), to, cap, size) })
        })
    }

    pub fn into_session(self, options: &Options) -> Result<Handle> {
        options.with_words(|words| {
            // SAFETY: the host reads the options and writes one number.
            number(|session| unsafe { tract_session_create(self.0, words.as_ptr(), words.len(), session) }).map(Handle)
        })
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        tract_upload_delete(self.0);
    }
}

/// A session on the host, which frees it on drop.
#[derive(Debug)]
pub struct Handle(pub u32);

impl Handle {
    pub fn from_host_folder(path: &str, tags: &[&str]) -> Result<Self> {
        let (tags, count) = (spans(tags), tags.len());
        // SAFETY: the host reads the path and the tags, and writes one number.
        number(|to| unsafe { create_session_saved_model(path.as_ptr(), path.len(), tags.as_ptr().cast(), count, to) })
            .map(Self)
    }

    pub fn describe(&self) -> Result<Vec<u8>> {
        // SAFETY: the host writes within the reply's capacity.
        reply(|to, cap, size| unsafe { tract_session_describe(self.0, to, cap, size) })
    }

    pub fn statistics(&self) -> Result<Vec<u8>> {
        // SAFETY: the host writes within the reply's capacity.
        reply(|to, cap, size| unsafe { tract_session_statistics(self.0, to, cap, size) })
    }

    pub fn select(&self, key: &str) -> Result<()> {
        // SAFETY: the host only reads the key.
        check(unsafe { tract_session_select(self.0, key.as_ptr(), key.len()) })
    }

    pub fn feed_back(&self, output: &str, input: &str) -> Result<()> {
        // SAFETY: the host only reads the names.
        check(unsafe { tract_feed_back(self.0, output.as_ptr(), output.len(), input.as_ptr(), input.len()) })
    }

    pub fn clear(&self, what: u32) -> Result<()> {
        check(tract_session_clear(self.0, what))
    }

    pub fn describe_tensor(&self, name: &str) -> Result<Vec<u8>> {
        // SAFETY: the host reads the name, and writes within the reply's capacity.
        reply(|to, cap, size| unsafe { tract_tensor_describe(self.0, name.as_ptr(), name.len(), to, cap, size) })
    }

    pub fn feed<T: TensorType>(&self, name: &str, data: &[T], shape: Option<&[usize]>) -> Result<()> {
        self.feed_as(name, T::val(), data, shape)
    }

    /// Feeds the bytes of `data`, whatever the input's type.
    pub fn feed_raw<T: TensorType>(&self, name: &str, data: &[T]) -> Result<()> {
        self.feed_as(name, RAW, data, None)
    }

    fn feed_as<T: TensorType>(&self, name: &str, data_type: u32, data: &[T], shape: Option<&[usize]>) -> Result<()> {
        let (shape, rank) = shape.map_or((std::ptr::null(), SAME_SHAPE), |shape| (shape.as_ptr().cast(), shape.len()));
        let (bytes, len) = (data.as_ptr().cast(), size_of_val(data));
        // SAFETY: the host only reads the three slices.
        check(unsafe { tract_feed(self.0, name.as_ptr(), name.len(), data_type, shape, rank, bytes, len) })
    }

    pub fn fetch(&self, name: &str) -> Result<()> {
        // SAFETY: the host only reads the name.
        check(unsafe { tract_fetch(self.0, name.as_ptr(), name.len()) })
    }

    pub fn run(&self, inputs: &[Buffer], outputs: &mut [Buffer]) -> Result<()> {
        // SAFETY: the host writes only the outputs' slices, with values of their types, and keeps no address.
        check(unsafe {
            tract_run(self.0, inputs.as_ptr().cast(), inputs.len(), outputs.as_ptr().cast(), outputs.len())
        })
    }

    pub fn start(&self, inputs: &[Buffer]) -> Result<()> {
        // SAFETY: the host copies the inputs before it returns.
        check(unsafe { tract_start(self.0, inputs.as_ptr().cast(), inputs.len()) })
    }

    pub fn poll(&self) -> Result<bool> {
        // SAFETY: the host writes one number.
        number(|finished| unsafe { tract_poll(self.0, finished) }).map(|finished| finished != 0)
    }

    pub fn wait(&self, outputs: &mut [Buffer]) -> Result<()> {
        // SAFETY: as for `run`.
        check(unsafe { tract_wait(self.0, outputs.as_ptr().cast(), outputs.len()) })
    }

    pub fn output_shape(&self, name: &str) -> Result<Vec<u8>> {
        // SAFETY: the host reads the name, and writes within the reply's capacity.
        reply(|to, cap, size| unsafe { tract_output_shape(self.0, name.as_ptr(), name.len(), to, cap, size) })
    }

    pub fn read<T: TensorType>(&self, name: &str, into: &mut [T]) -> Result<()> {
        // SAFETY: the host refuses a tensor of another type, and writes a `bool` as 0 or 1.
        unsafe { self.read_as(name, T::val(), into.as_mut_ptr().cast(), size_of_val(into)) }
    }

    pub fn read_dequantized(&self, name: &str, into: &mut [f32]) -> Result<()> {
        // SAFETY: any bytes are an `f32`.
        unsafe { self.read_as(name, DEQUANTIZED, into.as_mut_ptr().cast(), size_of_val(into)) }
    }

    /// Reads the output's bytes, whatever its type. Any byte but 0 is `true`.
    pub fn read_raw<T: TensorType>(&self, name: &str, into: &mut [T]) -> Result<()> {
        // SAFETY: `T` has no padding, and any bytes are a `T` once those of a `bool` have been mended below.
        let bytes = unsafe { slice::from_raw_parts_mut(into.as_mut_ptr().cast::<u8>(), size_of_val(into)) };
        // SAFETY: any bytes are a `u8`.
        let outcome = unsafe { self.read_as(name, RAW, bytes.as_mut_ptr(), bytes.len()) };
        if T::DATA_TYPE == DataType::Bool {
            bytes.iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
        }
        outcome
    }

    /// # Safety
    /// The `len` bytes at `to` may be overwritten with values of `data_type`.
    unsafe fn read_as(&self, name: &str, data_type: u32, to: *mut u8, len: usize) -> Result<()> {
        // SAFETY: the caller's promise.
        check(unsafe { tract_output_read(self.0, name.as_ptr(), name.len(), data_type, to, len) })
    }

    pub fn labels(&self, name: &str) -> Result<Vec<u8>> {
        // SAFETY: the host reads the name, and writes within the reply's capacity.
        reply(|to, cap, size| unsafe { tract_output_labels(self.0, name.as_ptr(), name.len(), to, cap, size) })
    }

    pub fn top_k(&self, name: &str, k: usize) -> Result<Vec<u8>> {
        // SAFETY: the host reads the name, and writes within the reply's capacity.
        reply(|to, cap, size| unsafe { tract_output_top_k(self.0, name.as_ptr(), name.len(), k as u32, to, cap, size) })
    }

    pub fn arg_max(&self, name: &str, scores: usize, classes: &mut [u16]) -> Result<Vec<u8>> {
        let (len, count, classes) = (name.len(), classes.len(), classes.as_mut_ptr());
        // SAFETY: the host reads the name, and writes the slice and within the reply's capacity.
        reply(|to, cap, size| unsafe {
            tract_output_arg_max(self.0, name.as_ptr(), len, scores as u32, classes, count, to, cap, size)
        })
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        tract_session_delete(self.0);
    }
}

/// The host's record of a tensor's name and a slice. It owns the name, and stands for a `&'a mut [T]`.
#[repr(C)]
pub struct Buffer<'a> {
    name: Name,
    data_type: u32,
    data: *mut u8,
    data_len: usize,
    borrow: PhantomData<&'a mut [u8]>,
}

impl<'a> Buffer<'a> {
    pub fn new<T: TensorType>(name: &str, data: &'a mut [T]) -> Self {
        Self {
            name: Name(Box::into_raw(Box::<[u8]>::from(name.as_bytes())).cast(), name.len()),
            data_type: T::val(),
            data_len: size_of_val(data),
            data: data.as_mut_ptr().cast(),
            borrow: PhantomData,
        }
    }

    /// The slice, if it is one of `T`.
    pub fn slice<T: TensorType>(&self) -> Option<&[T]> {
        // SAFETY: the type's number shows that this is the slice which `new` borrowed.
        self.len::<T>().map(|len| unsafe { slice::from_raw_parts(self.data.cast(), len) })
    }

    pub fn slice_mut<T: TensorType>(&mut self) -> Option<&mut [T]> {
        // SAFETY: as for `slice`, and that borrow was exclusive.
        self.len::<T>().map(|len| unsafe { slice::from_raw_parts_mut(self.data.cast(), len) })
    }

    fn len<T: TensorType>(&self) -> Option<usize> {
        (self.data_type == T::val()).then_some(self.data_len / size_of::<T>())
    }
}

/// A boxed text, laid out for the host. If `Buffer` freed it, the borrow would last to the end of its scope.
#[repr(C)]
struct Name(*mut u8, usize);

impl Drop for Name {
    fn drop(&mut self) {
        // SAFETY: `Buffer::new` made this from a box of that length.
        drop(unsafe { Box::from_raw(std::ptr::slice_from_raw_parts_mut(self.0, self.1)) });
    }
}

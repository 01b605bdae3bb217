//! Every host function, with arguments that it accepts. A test fails if the table has one that is missing here.
//!
//! The signatures are written out afresh, so that a change to a released row of the table fails the tests.

use Arg::*;

use crate::host::{model, models};
use crate::script::{IMAGE, LITE, TF, floats, words};

/// The objects that exist for each call. The sessions have been fed and run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Object {
    Graph,
    Lite,
    /// Has a run in the background.
    Started,
    /// Takes a picture.
    Colors,
    /// Has two signatures.
    Ledger,
    /// Has given an output of 4 by 3, which transposed is the boxes of three candidates.
    Detector,
    Upload,
    /// Has a result ready.
    Stream,
    Tokenizer,
    /// Takes a text, and has a tokenizer packed.
    Reader,
    /// Has a language model.
    Bundle,
    LanguageModel,
    /// Has a reply under way.
    Chat,
    Sound,
    OldGraph,
    OldLite,
    OldGraphTensor,
    OldLiteTensor,
}

#[derive(Clone, Debug)]
pub enum Arg {
    Handle(Object),
    /// An address and a length in bytes.
    Span(Vec<u8>),
    /// A span that must be UTF-8.
    Text(String),
    /// An address and a count.
    Array(Vec<u8>, u32),
    /// An address alone, of this many bytes.
    Pointer(usize),
    /// An array of one record, which has a name and perhaps a buffer of three floats.
    Record(&'static str, bool),
    Number(u32),
    Float(f32),
}

pub struct Function {
    pub module: &'static str,
    pub name: &'static str,
    pub args: Vec<Arg>,
}

impl Function {
    /// Whether it needs the objects of a language model, which take a while to make.
    pub fn is_for_language_models(&self) -> bool {
        self.args.iter().any(|arg| matches!(arg, Handle(Object::Bundle | Object::LanguageModel | Object::Chat)))
    }
}

pub fn all() -> Vec<Function> {
    let mut all = Vec::new();
    let mut add = |module, name, args: &[Arg]| all.push(Function { module, name, args: args.to_vec() });
    upstream_models(&mut add);
    own_models(&mut add);
    vision(&mut add);
    streams(&mut add);
    language(&mut add);
    images(&mut add);
    all
}

type Add<'a> = &'a mut dyn FnMut(&'static str, &'static str, &[Arg]);

pub const VOCABULARY: &str = "[UNK]\n[CLS]\n[SEP]\na";

const OUT: Arg = Pointer(4);
const FLOAT32: Arg = Number(1);

fn text(text: &str) -> Arg {
    Text(text.to_owned())
}

fn room(len: usize) -> Arg {
    Span(vec![0; len])
}

fn row() -> Arg {
    Span(floats(&[1.0, 2.0, 3.0]))
}

#[rustfmt::skip]
fn upstream_models(add: Add) {
    let shape = || Array(words(&[1, 0, 3, 0]), 2);
    let [graph, lite, old_graph, old_lite] = [Object::Graph, Object::Lite, Object::OldGraph, Object::OldLite].map(|object| move || Handle(object));

    add(TF, "wasmedge_tensorflow_create_session", &[Span(model("graph.pb"))]);
    add(TF, "wasmedge_tensorflow_delete_session", &[old_graph()]);
    add(TF, "wasmedge_tensorflow_append_input", &[old_graph(), text("x"), Number(0), shape(), FLOAT32, row()]);
    add(TF, "wasmedge_tensorflow_append_output", &[old_graph(), text("y"), Number(0)]);
    add(TF, "wasmedge_tensorflow_run_session", &[old_graph()]);
    add(TF, "wasmedge_tensorflow_get_output_tensor", &[old_graph(), text("y"), Number(0)]);
    add(TF, "wasmedge_tensorflow_get_tensor_len", &[Handle(Object::OldGraphTensor)]);
    add(TF, "wasmedge_tensorflow_get_tensor_data", &[Handle(Object::OldGraphTensor), Pointer(12)]);
    add(TF, "wasmedge_tensorflow_clear_input", &[old_graph()]);
    add(TF, "wasmedge_tensorflow_clear_output", &[old_graph()]);

    add(LITE, "wasmedge_tensorflowlite_create_session", &[Span(model("affine.tflite"))]);
    add(LITE, "wasmedge_tensorflowlite_delete_session", &[old_lite()]);
    add(LITE, "wasmedge_tensorflowlite_append_input", &[old_lite(), text("x"), row()]);
    add(LITE, "wasmedge_tensorflowlite_run_session", &[old_lite()]);
    add(LITE, "wasmedge_tensorflowlite_get_output_tensor", &[old_lite(), text("y")]);
    add(LITE, "wasmedge_tensorflowlite_get_tensor_len", &[Handle(Object::OldLiteTensor)]);
    add(LITE, "wasmedge_tensorflowlite_get_tensor_data", &[Handle(Object::OldLiteTensor), Pointer(12)]);

    add(TF, "create_session", &[Span(model("graph.pb")), OUT]);
    add(TF, "create_session_saved_model", &[text(models().join("scaler").to_str().unwrap()), Record("serve", false), OUT]);
    add(TF, "append_input", &[graph(), text("x"), shape(), FLOAT32, row()]);
    add(TF, "append_output", &[graph(), text("y")]);
    add(TF, "clear_input", &[graph()]);
    add(TF, "clear_output", &[graph()]);
    add(LITE, "create_session", &[Span(model("affine.tflite")), OUT]);
    add(LITE, "append_input", &[lite(), text("x"), row()]);
    for (module, session) in [(TF, graph), (LITE, lite)] {
        add(module, "delete_session", &[session()]);
        add(module, "run_session", &[session()]);
        add(module, "get_output_tensor", &[session(), text("y"), OUT]);
        add(module, "get_tensor_len", &[session(), Number(0), OUT]);
        add(module, "get_tensor_data", &[session(), Number(0), room(12), OUT]);
    }
}

#[rustfmt::skip]
fn own_models(add: Add) {
    let [session, upload, started] = [Object::Lite, Object::Upload, Object::Started].map(|object| move || Handle(object));
    let (options, reply) = (|| Array(words(&[0, 1, 0]), 3), || room(256));

    add(TF, "tract_last_error", &[reply(), OUT]);
    add(TF, "tract_log_last_error", &[]);
    add(TF, "tract_detect_format", &[Span(model("affine.tflite")), OUT]);
    add(TF, "tract_upload_create", &[OUT]);
    add(TF, "tract_upload_append", &[upload(), text("file"), row()]);
    add(TF, "tract_upload_external_files", &[upload(), reply(), OUT]);
    add(TF, "tract_upload_describe", &[upload(), options(), reply(), OUT]);
    add(TF, "tract_upload_delete", &[upload()]);
    add(TF, "tract_session_create", &[upload(), options(), OUT]);
    add(TF, "tract_session_delete", &[started()]);
    add(TF, "tract_session_describe", &[session(), reply(), OUT]);
    add(TF, "tract_session_statistics", &[session(), reply(), OUT]);
    add(TF, "tract_session_clear", &[session(), Number(7)]);
    add(TF, "tract_session_select", &[Handle(Object::Ledger), text("add")]);
    add(TF, "tract_tensor_describe", &[session(), text("y"), reply(), OUT]);
    add(TF, "tract_feed", &[session(), text("x"), FLOAT32, Array(words(&[1, 3]), 2), row()]);
    add(TF, "tract_feed_back", &[session(), text("y"), text("x")]);
    add(TF, "tract_fetch", &[session(), text("y")]);
    add(TF, "tract_run", &[session(), Record("x", true), Record("y", true)]);
    add(TF, "tract_start", &[session(), Record("x", true)]);
    add(TF, "tract_poll", &[started(), OUT]);
    add(TF, "tract_wait", &[started(), Record("y", true)]);
    add(TF, "tract_output_shape", &[session(), text("y"), reply(), OUT]);
    add(TF, "tract_output_read", &[session(), text("y"), FLOAT32, room(12)]);
    add(TF, "tract_output_labels", &[session(), text("y"), reply(), OUT]);
    add(TF, "tract_parse_labels", &[Span(b"0 cat\n1 dog".to_vec()), reply(), OUT]);
    add(TF, "tract_output_top_k", &[session(), text("y"), Number(2), reply(), OUT]);
    add(TF, "tract_output_arg_max", &[session(), text("y"), Number(3), Array(vec![0; 2], 1), reply(), OUT]);
}

#[rustfmt::skip]
fn vision(add: Add) {
    let (detector, reply, one) = (|| Handle(Object::Detector), || room(256), 1f32.to_bits());
    let (suppression, y, none) = (|| Array(words(&[2, 0, 9]), 3), || text("y"), || text(""));
    let head = Array(words(&[1, 0, 0, 0, 2, 1, 0, 0, 0, one, one, one, one]), 13);
    // A model with packed files is a zip archive too.
    let (bundle, first_file) = (|| Span(model("echo.tflite")), room("/m/01\n/m/02".len()));

    add(TF, "tract_session_metadata", &[Handle(Object::Colors), reply(), OUT]);
    add(TF, "tract_output_objects", &[detector(), y(), y(), none(), head, room(48), suppression(), reply(), OUT]);
    add(TF, "tract_suppress", &[Array(words(&[one; 20]), 20), Number(1), suppression(), reply(), OUT]);
    add(TF, "tract_output_points", &[detector(), y(), none(), Array(words(&[one; 9]), 9), room(48), Pointer(16)]);
    add(TF, "tract_bundle_list", &[bundle(), reply(), OUT]);
    add(TF, "tract_bundle_read", &[bundle(), Number(0), first_file]);
}

fn streams(add: Add) {
    let stream = || Handle(Object::Stream);
    add(TF, "tract_stream_create", &[Handle(Object::Lite), Array(words(&[0, 1]), 2), OUT]);
    add(TF, "tract_stream_describe", &[stream(), room(256), OUT]);
    add(TF, "tract_stream_push", &[stream(), Span(floats(&[1.0, 2.0]))]);
    add(TF, "tract_stream_next", &[stream(), room(256), OUT]);
    for name in ["tract_stream_flush", "tract_stream_reset", "tract_stream_delete"] {
        add(TF, name, &[stream()]);
    }
}

#[rustfmt::skip]
fn language(add: Add) {
    let [tokenizer, reader, model, chat, sound] =
        [Object::Tokenizer, Object::Reader, Object::LanguageModel, Object::Chat, Object::Sound].map(|object| move || Handle(object));
    let reply = || room(256);

    add(TF, "tract_tokenizer_create", &[Span(VOCABULARY.into()), OUT]);
    add(TF, "tract_tokenizer_of_model", &[reader(), OUT]);
    add(TF, "tract_tokenizer_encode", &[tokenizer(), text("a film"), reply(), OUT]);
    add(TF, "tract_tokenizer_decode", &[tokenizer(), Array(words(&[3, 3]), 2), reply(), OUT]);
    add(TF, "tract_tokenizer_id", &[tokenizer(), text("a"), OUT]);
    add(TF, "tract_tokenizer_delete", &[tokenizer()]);
    add(TF, "tract_feed_text", &[reader(), tokenizer(), Record("a film", false), Pointer(8)]);
    add(TF, "tract_output_embedding", &[Handle(Object::Lite), text("y"), Number(0), Number(1), reply(), OUT]);

    add(TF, "tract_language_model_create", &[Handle(Object::Bundle), OUT]);
    add(TF, "tract_language_model_describe", &[model(), reply(), OUT]);
    add(TF, "tract_language_model_delete", &[model()]);
    add(TF, "tract_chat_create", &[model(), Array(words(&[1]), 1), OUT]);
    add(TF, "tract_chat_add", &[chat(), Number(1), text("Hi")]);
    add(TF, "tract_chat_send", &[chat(), text("Hi"), Array(words(&[4, 0]), 2), OUT]);
    add(TF, "tract_chat_next", &[chat(), reply(), OUT]);
    add(TF, "tract_chat_clear", &[chat()]);
    add(TF, "tract_chat_delete", &[chat()]);

    add(TF, "tract_sound_create", &[row(), Array(words(&[16_000, 8000, 1]), 3), OUT]);
    add(TF, "tract_sound_describe", &[sound(), reply(), OUT]);
    add(TF, "tract_sound_read", &[sound(), Number(1), room(8)]);
    add(TF, "tract_sound_find_pause", &[sound(), Number(0), Number(3), OUT]);
    add(TF, "tract_sound_delete", &[sound()]);
    add(TF, "tract_feed_log_mel", &[Handle(Object::Lite), text("x"), sound(), Number(0), Number(3)]);
}

#[rustfmt::skip]
fn images(add: Add) {
    let (flag, options, two) = (|| Span(model("flag.png")), || Array(words(&[0; 4]), 4), || Number(2));
    for name in [
        "wasmedge_image_load_jpg_to_rgb8", "wasmedge_image_load_jpg_to_bgr8",
        "wasmedge_image_load_png_to_rgb8", "wasmedge_image_load_png_to_bgr8",
        "wasmedge_image_load_jpg_to_rgb32f", "wasmedge_image_load_jpg_to_bgr32f",
        "wasmedge_image_load_png_to_rgb32f", "wasmedge_image_load_png_to_bgr32f",
    ] {
        add(IMAGE, name, &[flag(), two(), two(), Pointer(48)]);
    }
    for name in ["load_jpg", "load_png", "load_image"] {
        add(IMAGE, name, &[flag(), two(), two(), Number(0), room(12)]);
    }
    add(IMAGE, "tract_image_info", &[flag(), options(), Pointer(12)]);
    add(IMAGE, "tract_load_image", &[flag(), options(), two(), two(), FLOAT32, room(48), Pointer(24)]);
    add(IMAGE, "tract_feed_image", &[flag(), options(), Number(0), Number(0), Handle(Object::Colors), text("picture"), Pointer(24)]);

    let (corners, color) = ([0.0, 0.0, 2.0, 2.0].map(Float), [Number(u32::MAX)]);
    let mut draw = |name, args: &[&[Arg]]| add(IMAGE, name, &[&[room(12), two(), two()], &args.concat()[..]].concat());
    draw("tract_draw_outline", &[&corners, &[Float(1.0)], &color]);
    draw("tract_draw_line", &[&corners, &[Float(1.0)], &color]);
    draw("tract_draw_label", &[&corners[..2], &[Float(16.0), text("label")], &color]);
    draw("tract_draw_mask", &[&[Array(floats(&[0.5; 4]), 4), two(), two()], &corners, &color]);
    draw("tract_draw_classes", &[&[Array(vec![0; 8], 4), two(), two()], &corners, &[Array(words(&[u32::MAX]), 1)]]);
    draw("tract_encode_image", &[&[two(), Number(90), room(256), OUT]]);
}

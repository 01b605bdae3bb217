//! The sessions and other objects that a probed call finds in its VM.

use super::functions::{Object, VOCABULARY};
use crate::host::model;
use crate::script::Value::{self, At64, I32};
use crate::script::{Dump, LITE, Script, TF, floats, words};

pub const INTERNAL: u32 = 14;
/// The status of the failure that is provoked before each probe, so that any other must be the probe's own.
const MARKER: u32 = 9;

#[derive(Clone)]
pub struct World {
    graph: [Value; 2],
    lite: [Value; 2],
    colors: [Value; 2],
    ledger: [Value; 2],
    words: [Value; 2],
    vocabulary: [Value; 2],
    bundle: Option<[Value; 2]>,
    x: [Value; 2],
    y: [Value; 2],
    row: [Value; 2],
    shape: [Value; 2],
    error: u32,
    /// No probe is given these two. The first never gets an input, and the second must stay in working order.
    unfed: Value,
    bystander: Value,
    objects: Vec<(Object, Value)>,
}

impl World {
    pub fn new(script: &mut Script) -> Self {
        let lite = script.span(model("affine.tflite"));
        Self {
            graph: script.span(model("graph.pb")),
            colors: script.span(model("colors.tflite")),
            ledger: script.span(model("ledger.tflite")),
            words: script.span(model("../language/words.tflite")),
            vocabulary: script.span(VOCABULARY),
            bundle: None,
            x: script.span("x"),
            y: script.span("y"),
            row: script.span(floats(&[1.0, -2.0, 3.0])),
            shape: [I32(script.place(&words(&[1, 0, 3, 0]))), I32(2)],
            error: script.place(&[0; 8192]),
            unfed: script.create(LITE, "create_session", &lite),
            bystander: script.create(LITE, "create_session", &lite),
            objects: Vec::new(),
            lite,
        }
    }

    pub fn with_language_model(self, script: &mut Script) -> Self {
        Self { bundle: Some(script.span(model("../language/gemma.litertlm"))), ..self }
    }

    /// The same, with one new object of each sort.
    pub fn renewed(&self, script: &mut Script) -> Self {
        let Self { x, y, row, shape, .. } = *self;
        let mut call = |module, name: &str, args: &[&[Value]]| script.call(module, name, &args.concat());
        let (float32, first) = ([I32(1)], [I32(0)]);

        let old_graph = [At64(call(TF, "wasmedge_tensorflow_create_session", &[&self.graph]))];
        call(TF, "wasmedge_tensorflow_append_input", &[&old_graph, &x, &first, &shape, &float32, &row]);
        call(TF, "wasmedge_tensorflow_append_output", &[&old_graph, &y, &first]);
        call(TF, "wasmedge_tensorflow_run_session", &[&old_graph]);
        let old_graph_tensor = At64(call(TF, "wasmedge_tensorflow_get_output_tensor", &[&old_graph, &y, &first]));
        let old_lite = [At64(call(LITE, "wasmedge_tensorflowlite_create_session", &[&self.lite]))];
        call(LITE, "wasmedge_tensorflowlite_append_input", &[&old_lite, &x, &row]);
        call(LITE, "wasmedge_tensorflowlite_run_session", &[&old_lite]);
        let old_lite_tensor = At64(call(LITE, "wasmedge_tensorflowlite_get_output_tensor", &[&old_lite, &y]));

        let graph = script.create(TF, "create_session", &self.graph);
        let [lite, started, detector, colors, ledger] = [self.lite, self.lite, self.lite, self.colors, self.ledger]
            .map(|model| script.create(LITE, "create_session", &model));
        let (batch, rows) = ([I32(script.place(&words(&[4, 3]))), I32(2)], script.span(floats(&[0.5; 12])));
        let upload = script.create(TF, "tract_upload_create", &[]);
        let every_sample = I32(script.place(&words(&[0, 1])));
        let stream = script.create(TF, "tract_stream_create", &[lite, every_sample, I32(2)]);
        let mut call = |module, name: &str, args: &[&[Value]]| script.call(module, name, &args.concat());
        call(TF, "append_input", &[&[graph], &x, &shape, &float32, &row]);
        call(TF, "append_output", &[&[graph], &y]);
        call(TF, "run_session", &[&[graph]]);
        call(LITE, "append_input", &[&[lite], &x, &row]);
        call(LITE, "run_session", &[&[lite]]);
        call(LITE, "append_input", &[&[started], &x, &row]);
        call(LITE, "tract_start", &[&[started, I32(0), I32(0)]]);
        call(LITE, "tract_feed", &[&[detector], &x, &float32, &batch, &rows]);
        call(LITE, "run_session", &[&[detector]]);
        call(TF, "tract_upload_append", &[&[upload, I32(0), I32(0)], &self.lite]);
        call(TF, "tract_stream_push", &[&[stream], &row]);

        let mut objects = vec![
            (Object::Graph, graph),
            (Object::Lite, lite),
            (Object::Started, started),
            (Object::Colors, colors),
            (Object::Ledger, ledger),
            (Object::Detector, detector),
            (Object::Upload, upload),
            (Object::Stream, stream),
            (Object::OldGraph, old_graph[0]),
            (Object::OldLite, old_lite[0]),
            (Object::OldGraphTensor, old_graph_tensor),
            (Object::OldLiteTensor, old_lite_tensor),
        ];
        objects.extend(self.language_objects(script));
        Self { objects, ..*self }
    }

    fn language_objects(&self, script: &mut Script) -> Vec<(Object, Value)> {
        let samples = [&self.row[..], &[I32(script.place(&words(&[16_000, 16_000, 1]))), I32(3)]].concat();
        let mut objects = vec![
            (Object::Tokenizer, script.create(TF, "tract_tokenizer_create", &self.vocabulary)),
            (Object::Reader, script.create(LITE, "create_session", &self.words)),
            (Object::Sound, script.create(TF, "tract_sound_create", &samples)),
        ];
        if let Some([file, len]) = self.bundle {
            let (upload, none) = (script.create(TF, "tract_upload_create", &[]), I32(0));
            script.call(TF, "tract_upload_append", &[upload, none, none, file, len]);
            let model = script.create(TF, "tract_language_model_create", &[upload]);
            let chat = script.create(TF, "tract_chat_create", &[model, none, none]);
            script.create(TF, "tract_chat_send", &[chat, self.x[0], self.x[1], none, none]);
            objects.extend([(Object::Bundle, upload), (Object::LanguageModel, model), (Object::Chat, chat)]);
        }
        objects
    }

    pub fn handle(&self, object: Object) -> Value {
        self.objects.iter().find(|(known, _)| *known == object).unwrap().1
    }

    /// Deletes an object and makes new ones, which must not inherit its handle.
    pub fn stale(&self, script: &mut Script, object: Object) -> Value {
        let (module, name, owner) = match object {
            Object::OldGraph | Object::OldGraphTensor => (TF, "wasmedge_tensorflow_delete_session", Object::OldGraph),
            Object::OldLite | Object::OldLiteTensor => {
                (LITE, "wasmedge_tensorflowlite_delete_session", Object::OldLite)
            }
            Object::Upload | Object::Bundle => (TF, "tract_upload_delete", object),
            Object::Tokenizer => (TF, "tract_tokenizer_delete", object),
            Object::LanguageModel => (TF, "tract_language_model_delete", object),
            Object::Chat => (TF, "tract_chat_delete", object),
            Object::Sound => (TF, "tract_sound_delete", object),
            Object::Stream => (TF, "tract_stream_delete", object),
            _ => (TF, "tract_session_delete", object),
        };
        script.call(module, name, &[self.handle(owner)]);
        self.renewed(script);
        self.handle(object)
    }

    pub fn observe(&self, script: &mut Script, module: &str, name: &str, args: &[Value]) -> Observation {
        script.call(LITE, "run_session", &[self.unfed]);
        let result = script.call(module, name, args);
        script.call(LITE, "tract_last_error", &[I32(self.error + 4), I32(8188), I32(self.error)]);
        Observation { result, status: script.snapshot(self.error + 4, 4) }
    }

    pub fn infer(&self, script: &mut Script) -> Inference {
        let (session, output) = ([self.bystander], script.place(&[0; 16]));
        script.call(LITE, "append_input", &[&session[..], &self.x, &self.row].concat());
        script.call(LITE, "run_session", &session);
        script.call(LITE, "get_tensor_data", &[session[0], I32(0), I32(output), I32(12), I32(output + 12)]);
        Inference(output)
    }
}

pub struct Observation {
    result: u32,
    status: u32,
}

impl Observation {
    /// The status, if the call failed, and what it returned.
    pub fn read(&self, dump: &Dump) -> (Option<u32>, u32) {
        (Some(dump.word(self.status)).filter(|&status| status != MARKER), dump.word(self.result))
    }
}

pub struct Inference(u32);

impl Inference {
    pub fn is_right(&self, dump: &Dump) -> bool {
        dump.bytes(self.0, 12) == floats(&[3.0, 1.0, 7.0])
    }
}

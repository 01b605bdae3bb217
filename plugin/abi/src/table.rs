//! Every host function. A released row keeps its name, its parameters and its result.

/// Hands the table to the macro `$consumer`. Each row is its description for the docs, and then:
///
/// ```text
/// fn NAME(PARAMETER: Type, ...) -> Returns = HANDLER;
/// ```
///
/// The handler is a path in the plugin, perhaps with a first argument in parentheses. `Errno` is followed by the
/// plugin's mapping of failures to numbers.
#[macro_export]
macro_rules! host_functions {
    ($consumer:ident) => {
        $consumer! {
            errors in [TensorFlow, Lite] {
                /// The latest failure in this VM, in any module: `u32` status, `text`. Status 0 if there was none.
                fn tract_last_error(reply: Reply) -> Status = own::errors::last;
                /// Logs that failure as upstream's functions log theirs, unless it is in the log already. For a guest
                /// that has no way to report it.
                fn tract_log_last_error() -> Status = own::errors::log_last;
            }

            loading in [TensorFlow, Lite] {
                /// 1 for TensorFlow Lite, 2 for a GraphDef, 3 for `saved_model.pb`, 4 for ONNX, otherwise 0. The first
                /// 256 bytes are enough.
                fn tract_detect_format(file: Bytes, format: Out) -> Status = own::load::detect_format;
                /// Starts an empty upload.
                fn tract_upload_create(upload: Out) -> Status = own::load::upload_create;
                /// Appends to a file. A single model has the empty name. A SavedModel has `saved_model.pb` and
                /// `variables/...`. An ONNX model's external data has the names that the next function gives.
                fn tract_upload_append(upload: U32, file_name: Text, data: Bytes) -> Status = own::load::upload_append;
                /// A list of texts: the files that the uploaded ONNX model keeps weights in, relative to its folder.
                /// They come from the file, so check them before opening any. Other formats have none.
                fn tract_upload_external_files(upload: U32, reply: Reply) -> Status = own::load::upload_external_files;
                /// A [model record](#records), whether or not the model can run.
                fn tract_upload_describe(upload: U32, options: Words, reply: Reply)
                    -> Status = own::load::upload_describe;
                /// Frees it. Sessions made from it are not affected.
                fn tract_upload_delete(upload: U32) -> Status = own::load::upload_delete;
                /// Loads the model. A TensorFlow Lite model that cannot run is refused here.
                fn tract_session_create(upload: U32, options: Words, session: Out)
                    -> Status = own::load::session_create;
                /// Frees it, and stops its background run.
                fn tract_session_delete(session: U32) -> Status = own::load::session_delete;
            }

            descriptions in [TensorFlow, Lite] {
                /// A model record.
                fn tract_session_describe(session: U32, reply: Reply) -> Status = own::describe::session;
                /// A tensor record, for any tensor of the model.
                fn tract_tensor_describe(session: U32, name: Text, reply: Reply) -> Status = own::describe::tensor;
                /// `u64` model bytes, `u64` arena bytes, `u64` runs, `u64` nanoseconds of the last run, `list` of
                /// layers: `text` name, `text` operator, `u64` calls, `u64` nanoseconds of all calls.
                fn tract_session_statistics(session: U32, reply: Reply) -> Status = own::describe::statistics;
                /// A labels record of those that the TFLite metadata packs for this output, which may be none.
                fn tract_output_labels(session: U32, name: Text, reply: Reply) -> Status = own::labels::of_output;
                /// A labels record of a [label file](guests.md#labels), of up to 32 MiB and 2^20 classes. Reading it
                /// draws on the memory limit.
                fn tract_parse_labels(file: Bytes, reply: Reply) -> Status = own::labels::parse;
            }

            running in [TensorFlow, Lite] {
                /// Turns to the [signature](#signatures) with this key. After a failure the selection is as it was.
                fn tract_session_select(session: U32, key: Text) -> Status = own::run::select;
                /// Copies an input, which stays until it is fed again. `shape` is an array of `u32`; a new one resizes
                /// a TensorFlow Lite input.
                fn tract_feed(session: U32, name: Text, data_type: U32, shape: Words, data: Bytes)
                    -> Status = own::run::feed;
                /// After each successful run, `output` becomes the value of `input`. See [state](#state).
                fn tract_feed_back(session: U32, output: Text, input: Text) -> Status = own::run::feed_back;
                /// Asks later runs for a tensor. With no fetch, and always in TensorFlow Lite, a run computes the
                /// model's outputs.
                fn tract_fetch(session: U32, name: Text) -> Status = own::run::fetch;
                /// Feeds `inputs`, runs, and fills `outputs`. Either may be empty.
                fn tract_run(session: U32, inputs: Buffers, outputs: Buffers) -> Status = own::run::run;
                /// Feeds `inputs`, and starts a run on another thread.
                fn tract_start(session: U32, inputs: Buffers) -> Status = own::run::start;
                /// 1 if the run that was started has ended, otherwise 0.
                fn tract_poll(session: U32, finished: Out) -> Status = own::run::poll;
                /// Waits for that run, fills `outputs`, and returns the run's status.
                fn tract_wait(session: U32, outputs: Buffers) -> Status = own::run::wait;
                /// Drops the feeds (1), the fetches and results (2), the recurrent state (4), or any sum of them.
                fn tract_session_clear(session: U32, what: U32) -> Status = own::run::clear;
            }

            results in [TensorFlow, Lite] {
                /// `u32` type, `u64` size in bytes, `list` of `u64` sizes.
                fn tract_output_shape(session: U32, name: Text, reply: Reply) -> Status = own::outputs::shape;
                /// Fills a buffer of exactly the right size. `data_type` is the tensor's own, or 0 for its bytes
                /// unchecked, or 256 for its dequantised values as `f32`.
                fn tract_output_read(session: U32, name: Text, data_type: U32, buffer: Buffer)
                    -> Status = own::outputs::read;
                /// `u32` classes, `list` of rows, each a `list` of `u32` class and `f32` dequantised score, best first.
                /// Ties go to the lower class.
                fn tract_output_top_k(session: U32, name: Text, k: U32, reply: Reply) -> Status = own::outputs::top_k;
                /// Writes a `u16` to the array `classes` for each run of `scores` values: the place of the highest, or
                /// the value rounded if `scores` is 1. The reply is a `list` of `u32` class and `u32` count, commonest
                /// first.
                fn tract_output_arg_max(session: U32, name: Text, scores: U32, classes: Classes, reply: Reply)
                    -> Status = own::outputs::arg_max;
            }

            vision in [TensorFlow, Lite] {
                /// A metadata record: what the model's file says about its use.
                fn tract_session_metadata(session: U32, reply: Reply) -> Status = own::vision::metadata;
                /// An objects record of a detector's raw outputs, from 0 to 1 across its input. `prototypes` and
                /// `anchors` may be empty. An anchor is four `f32`: its centre and its size.
                fn tract_output_objects(
                    session: U32, boxes: Text, scores: Text, prototypes: Text, head: Words, anchors: Bytes,
                    suppression: Words, reply: Reply
                ) -> Status = own::vision::objects;
                /// An objects record of the candidates that remain. Each is a `u32` class, an `f32` score, a `rect` and
                /// so many points.
                fn tract_suppress(candidates: Words, keypoints: U32, suppression: Words, reply: Reply)
                    -> Status = own::vision::suppress;
                /// Fills `points` from an output of landmarks, and writes the `rect` around them. `heat_map` may be
                /// empty.
                fn tract_output_points(
                    session: U32, name: Text, heat_map: Text, placement: Words, points: Buffer, bounds: Out
                ) -> Status = own::vision::points;
                /// A `list` of the files in a zip archive, each a `text` path and a `u64` size.
                fn tract_bundle_list(bundle: Bytes, reply: Reply) -> Status = own::bundles::list;
                /// Fills a buffer of exactly the right size with the file at this position in that list.
                fn tract_bundle_read(bundle: Bytes, position: U32, file: Buffer) -> Status = own::bundles::read;
            }

            streams in [TensorFlow, Lite] {
                /// Starts a stream on the session's model.
                fn tract_stream_create(session: U32, options: Words, stream: Out) -> Status = own::stream::create;
                /// The latency and the hop, as `u64`.
                fn tract_stream_describe(stream: U32, reply: Reply) -> Status = own::stream::describe;
                /// Appends samples to the signal.
                fn tract_stream_push(stream: U32, samples: Bytes) -> Status = own::stream::push;
                /// The start and end of a result's samples, as `u64`, and a `list` of outputs, each a `list` of `f32`.
                /// The size is 0 if none is ready. A result that does not fit stays the next.
                fn tract_stream_next(stream: U32, reply: Reply) -> Status = own::stream::next;
                /// Ends the signal, so that its last results become ready.
                fn tract_stream_flush(stream: U32) -> Status = own::stream::flush;
                /// Starts a new signal.
                fn tract_stream_reset(stream: U32) -> Status = own::stream::reset;
                /// Frees it.
                fn tract_stream_delete(stream: U32) -> Status = own::stream::delete;
            }

            text in [TensorFlow, Lite] {
                /// Reads a `tokenizer.json`, a SentencePiece model or BERT's `vocab.txt`, of up to 128 MiB.
                fn tract_tokenizer_create(file: Bytes, tokenizer: Out) -> Status = own::text::create;
                /// Reads the one that the TFLite metadata packs. Status 1 if there is none.
                fn tract_tokenizer_of_model(session: U32, tokenizer: Out) -> Status = own::text::of_model;
                /// A `list` of `u32` tokens, without the special ones that frame a model's input.
                fn tract_tokenizer_encode(tokenizer: U32, text: Text, reply: Reply) -> Status = own::text::encode;
                /// The `text` of an array of `u32` tokens. Special and unknown ones give none.
                fn tract_tokenizer_decode(tokenizer: U32, tokens: Words, reply: Reply) -> Status = own::text::decode;
                /// The number of a token as the vocabulary writes it, or `0xffffffff`.
                fn tract_tokenizer_id(tokenizer: U32, token: Text, id: Out) -> Status = own::text::id;
                /// Frees it.
                fn tract_tokenizer_delete(tokenizer: U32) -> Status = own::text::delete;
                /// Sets the inputs that a text fills. `texts` holds one or two (address, length) pairs. Writes two
                /// `u32`: the first token that is not padding, and how many there are.
                fn tract_feed_text(session: U32, tokenizer: U32, texts: Spans, used: Out) -> Status = own::text::feed;
                /// A `list` of `f32` of unit length: the output's only row, or the mean of `count` rows from `first`.
                fn tract_output_embedding(session: U32, name: Text, first: U32, count: U32, reply: Reply)
                    -> Status = own::text::embedding;
            }

            generation in [TensorFlow, Lite] {
                /// Loads the upload's file without a name, which is a `.litertlm` bundle or a `.tflite` model. The
                /// upload may also have `tokenizer`, `tokenizer_config.json` and `chat_template.jinja`.
                fn tract_language_model_create(upload: U32, model: Out) -> Status = own::chat::model_create;
                /// The tokens that its context holds, as a `u64`.
                fn tract_language_model_describe(model: U32, reply: Reply) -> Status = own::chat::model_describe;
                /// Frees it once its chats have ended.
                fn tract_language_model_delete(model: U32) -> Status = own::chat::model_delete;
                /// Starts a conversation. The first word of `options` is the most threads to use, or 0 for all.
                fn tract_chat_create(model: U32, options: Words, chat: Out) -> Status = own::chat::create;
                /// Adds a message from the system (0), the user (1) or the assistant (2), and asks for no reply.
                fn tract_chat_add(chat: U32, role: U32, text: Text) -> Status = own::chat::add;
                /// Adds the user's message, and starts a reply. Writes the number of tokens before the reply. After a
                /// failure the messages are as they were.
                fn tract_chat_send(chat: U32, text: Text, options: Words, prompt_tokens: Out)
                    -> Status = own::chat::send;
                /// Runs the model once, and gives a step record. A step that does not fit stays the next.
                fn tract_chat_next(chat: U32, reply: Reply) -> Status = own::chat::next;
                /// Forgets the messages.
                fn tract_chat_clear(chat: U32) -> Status = own::chat::clear;
                /// Frees it.
                fn tract_chat_delete(chat: U32) -> Status = own::chat::delete;
            }

            sounds in [TensorFlow, Lite] {
                /// Decodes a file to one channel. `options` has the rate to resample to. With two more words, a rate
                /// and a number of channels, `data` is not a file but `f32` samples of those channels in turn.
                fn tract_sound_create(data: Bytes, options: Words, sound: Out) -> Status = own::sound::create;
                /// The number of samples and their rate, as `u32`.
                fn tract_sound_describe(sound: U32, reply: Reply) -> Status = own::sound::describe;
                /// Fills a buffer with `f32` samples, from the one numbered `first`.
                fn tract_sound_read(sound: U32, first: U32, buffer: Buffer) -> Status = own::sound::read;
                /// The sample in the middle of the quietest fifth of a second among `count` from `first`.
                fn tract_sound_find_pause(sound: U32, first: U32, count: U32, sample: Out)
                    -> Status = own::sound::find_pause;
                /// Frees it.
                fn tract_sound_delete(sound: U32) -> Status = own::sound::delete;
                /// Sets an input of `[1, bands, frames]` to Whisper's log-mel frames of `count` samples from `first`.
                fn tract_feed_log_mel(session: U32, name: Text, sound: U32, first: U32, count: U32)
                    -> Status = own::sound::feed_log_mel;
            }

            images in [Image] {
                /// Writes the width, the height and the format (0 raw, 1 JPEG, 2 PNG, 3 WebP, 4 BMP, 5 GIF) as three
                /// `u32`.
                fn tract_image_info(image: Image, info: Out) -> Status = image::load::info;
                /// Writes the pixels as float32 (1), uint8 (4) or int8 (6).
                fn tract_load_image(image: Image, size: Size, data_type: U32, pixels: Buffer, mapping: Out)
                    -> Status = image::load::load;
                /// Sets a session's input. A side of 0 is left to the model.
                fn tract_feed_image(image: Image, size: Size, session: U32, name: Text, mapping: Out)
                    -> Status = image::feed::feed;
                /// Draws a rectangle's edges.
                fn tract_draw_outline(canvas: Canvas, rect: Rect, thickness: F32, color: Color)
                    -> Status = image::draw::outline;
                /// Draws a line.
                fn tract_draw_line(canvas: Canvas, from: Point, to: Point, thickness: F32, color: Color)
                    -> Status = image::draw::line;
                /// Draws a line of text.
                fn tract_draw_label(canvas: Canvas, corner: Point, height: F32, text: Text, color: Color)
                    -> Status = image::draw::label;
                /// Tints an area by a grid of probabilities.
                fn tract_draw_mask(canvas: Canvas, mask: Mask, area: Rect, color: Color) -> Status = image::draw::mask;
                /// Colours an area by a grid of classes.
                fn tract_draw_classes(canvas: Canvas, classes: ClassMap, area: Rect, colors: Words)
                    -> Status = image::draw::classes;
                /// A JPEG (format 1), of a quality from 1 to 100, or a PNG (2).
                fn tract_encode_image(pixels: Pixels, format: U32, quality: U32, reply: Reply)
                    -> Status = image::draw::encode;
            }

            tensorflow_03 in [TensorFlow] {
                /// Copies a frozen GraphDef.
                fn create_session(model: Bytes, session: Out) -> Errno(v03::ERRNO) = v03::create_session(TensorFlow);
                /// Reads a folder of the host, below [`WASMEDGE_TRACT_MODEL_DIRS`](settings.md). `tags` holds (address,
                /// length) pairs.
                fn create_session_saved_model(path: Text, tags: Spans, session: Out)
                    -> Errno(v03::ERRNO) = v03::create_session_saved_model;
                /// Always 0.
                fn delete_session(session: U32) -> Errno(v03::ERRNO) = v03::delete_session(TensorFlow);
                /// `shape` holds `i64`. Data beyond the shape is ignored. 4 for too little data or a wrong type.
                fn append_input(session: U32, name: Text, shape: Sizes, data_type: U32, data: Bytes)
                    -> Errno(v03::FEED_ERRNO) = v03::append_input;
                /// Adds a fetch, once.
                fn append_output(session: U32, name: Text) -> Errno(v03::ERRNO) = v03::append_output;
                /// 4 if the run fails.
                fn run_session(session: U32) -> Errno(v03::RUN_ERRNO) = v03::run_session(TensorFlow);
                /// The position of a fetch.
                fn get_output_tensor(session: U32, name: Text, tensor: Out)
                    -> Errno(v03::ERRNO) = v03::get_output_tensor(TensorFlow);
                /// In bytes; 0 without a result.
                fn get_tensor_len(session: U32, tensor: U32, len: Out)
                    -> Errno(v03::ERRNO) = v03::get_tensor_len(TensorFlow);
                /// A short buffer gets the first bytes.
                fn get_tensor_data(session: U32, tensor: U32, buffer: Buffer, written: Out)
                    -> Errno(v03::ERRNO) = v03::get_tensor_data(TensorFlow);
                /// Drops the feeds.
                fn clear_input(session: U32) -> Errno(v03::ERRNO) = v03::clear_input;
                /// Drops the fetches.
                fn clear_output(session: U32) -> Errno(v03::ERRNO) = v03::clear_output;
            }

            lite_03 in [Lite] {
                /// Copies a `.tflite` file. 4 for a model that is sound but cannot run.
                fn create_session(model: Bytes, session: Out)
                    -> Errno(v03::LITE_CREATE_ERRNO) = v03::create_session(Lite);
                /// Always 0.
                fn delete_session(session: U32) -> Errno(v03::ERRNO) = v03::delete_session(Lite);
                /// The data must have exactly the input's size.
                fn append_input(session: U32, name: Text, data: Bytes) -> Errno(v03::ERRNO) = v03::append_lite_input;
                /// 4 if the run fails.
                fn run_session(session: U32) -> Errno(v03::RUN_ERRNO) = v03::run_session(Lite);
                /// The position of an output.
                fn get_output_tensor(session: U32, name: Text, tensor: Out)
                    -> Errno(v03::ERRNO) = v03::get_output_tensor(Lite);
                /// In bytes; 0 after a failed run. Before the first run, an output has its stated size and holds zeros.
                fn get_tensor_len(session: U32, tensor: U32, len: Out) -> Errno(v03::ERRNO) = v03::get_tensor_len(Lite);
                /// A short buffer is an error.
                fn get_tensor_data(session: U32, tensor: U32, buffer: Buffer, written: Out)
                    -> Errno(v03::ERRNO) = v03::get_tensor_data(Lite);
            }

            images_03 in [Image] {
                /// Decodes an image to RGB bytes (pixel type 0), BGR bytes (1), RGB `f32` (2) or BGR `f32` (3). Returns
                /// 0, or 1 on failure.
                fn load_image(file: Bytes, size: Size, pixel_type: U32, pixels: Buffer)
                    -> Flag = image::upstream::load_v03;
                /// The same, for any format.
                fn load_jpg(file: Bytes, size: Size, pixel_type: U32, pixels: Buffer)
                    -> Flag = image::upstream::load_v03;
                /// The same, for any format.
                fn load_png(file: Bytes, size: Size, pixel_type: U32, pixels: Buffer)
                    -> Flag = image::upstream::load_v03;
            }

            tensorflow_02 in [TensorFlow] {
                /// Copies a frozen GraphDef. Returns a session, or 0.
                fn wasmedge_tensorflow_create_session(model: Bytes) -> Handle = v02::create_session(TensorFlow);
                /// Frees a session.
                fn wasmedge_tensorflow_delete_session(session: U64) -> Nothing = v02::delete_session(TensorFlow);
                /// Feeds output `index` of a node. `shape` holds an `i64` for each axis, and its length counts the
                /// axes.
                fn wasmedge_tensorflow_append_input(
                    session: U64, node: Text, index: U32, shape: Sizes, data_type: U32, data: Bytes
                ) -> Nothing = v02::append_input;
                /// Asks the next runs for output `index` of a node.
                fn wasmedge_tensorflow_append_output(session: U64, node: Text, index: U32)
                    -> Nothing = v02::append_output;
                /// Runs the model. Returns 0, or 1 on failure.
                fn wasmedge_tensorflow_run_session(session: U64) -> Flag = v02::run_session(TensorFlow);
                /// Returns a fetched tensor, which lasts until the next run or `clear_output`, or 0.
                fn wasmedge_tensorflow_get_output_tensor(session: U64, node: Text, index: U32)
                    -> Handle = v02::get_output_tensor;
                /// Returns a tensor's size in bytes, or 0.
                fn wasmedge_tensorflow_get_tensor_len(tensor: U64) -> Length = v02::get_tensor_len(TensorFlow);
                /// Writes all of a tensor's bytes to `buffer`.
                fn wasmedge_tensorflow_get_tensor_data(tensor: U64, buffer: Address)
                    -> Nothing = v02::get_tensor_data(TensorFlow);
                /// Drops all feeds.
                fn wasmedge_tensorflow_clear_input(session: U64) -> Nothing = v02::clear_input;
                /// Drops all fetches and their results.
                fn wasmedge_tensorflow_clear_output(session: U64) -> Nothing = v02::clear_output;
            }

            lite_02 in [Lite] {
                /// Copies a TensorFlow Lite model. Returns a session, or 0.
                fn wasmedge_tensorflowlite_create_session(model: Bytes) -> Handle = v02::create_session(Lite);
                /// Frees a session.
                fn wasmedge_tensorflowlite_delete_session(session: U64) -> Nothing = v02::delete_session(Lite);
                /// Sets one of the model's inputs.
                fn wasmedge_tensorflowlite_append_input(session: U64, name: Text, data: Bytes)
                    -> Nothing = v02::append_lite_input;
                /// Runs the model. Returns 0, or 1 on failure.
                fn wasmedge_tensorflowlite_run_session(session: U64) -> Flag = v02::run_session(Lite);
                /// Returns one of the model's outputs, which always shows the latest run, or 0.
                fn wasmedge_tensorflowlite_get_output_tensor(session: U64, name: Text)
                    -> Handle = v02::get_lite_output_tensor;
                /// Returns a tensor's size in bytes, or 0.
                fn wasmedge_tensorflowlite_get_tensor_len(tensor: U64) -> Length = v02::get_tensor_len(Lite);
                /// Writes all of a tensor's bytes to `buffer`.
                fn wasmedge_tensorflowlite_get_tensor_data(tensor: U64, buffer: Address)
                    -> Nothing = v02::get_tensor_data(Lite);
            }

            images_02 in [Image] {
                /// Decodes an image of any format to three RGB bytes for each pixel. Returns 0, or 1 on failure.
                fn wasmedge_image_load_jpg_to_rgb8(file: Bytes, size: Size, pixels: Address)
                    -> Flag = image::upstream::load_v02(Rgb8);
                /// Decodes an image of any format to three BGR bytes for each pixel. Returns 0, or 1 on failure.
                fn wasmedge_image_load_jpg_to_bgr8(file: Bytes, size: Size, pixels: Address)
                    -> Flag = image::upstream::load_v02(Bgr8);
                /// Decodes an image of any format to three RGB `f32` for each pixel. Returns 0, or 1 on failure.
                fn wasmedge_image_load_jpg_to_rgb32f(file: Bytes, size: Size, pixels: Address)
                    -> Flag = image::upstream::load_v02(Rgb32F);
                /// Decodes an image of any format to three BGR `f32` for each pixel. Returns 0, or 1 on failure.
                fn wasmedge_image_load_jpg_to_bgr32f(file: Bytes, size: Size, pixels: Address)
                    -> Flag = image::upstream::load_v02(Bgr32F);
                /// Decodes an image of any format to three RGB bytes for each pixel. Returns 0, or 1 on failure.
                fn wasmedge_image_load_png_to_rgb8(file: Bytes, size: Size, pixels: Address)
                    -> Flag = image::upstream::load_v02(Rgb8);
                /// Decodes an image of any format to three BGR bytes for each pixel. Returns 0, or 1 on failure.
                fn wasmedge_image_load_png_to_bgr8(file: Bytes, size: Size, pixels: Address)
                    -> Flag = image::upstream::load_v02(Bgr8);
                /// Decodes an image of any format to three RGB `f32` for each pixel. Returns 0, or 1 on failure.
                fn wasmedge_image_load_png_to_rgb32f(file: Bytes, size: Size, pixels: Address)
                    -> Flag = image::upstream::load_v02(Rgb32F);
                /// Decodes an image of any format to three BGR `f32` for each pixel. Returns 0, or 1 on failure.
                fn wasmedge_image_load_png_to_bgr32f(file: Bytes, size: Size, pixels: Address)
                    -> Flag = image::upstream::load_v02(Bgr32F);
            }

            wasi_nn in [WasiNn] {
                /// Takes one file: `.onnx` with encoding 1, or `.tflite` with encoding 4. The target is CPU or AUTO.
                /// Another back end's encoding gives 1, and an unknown one 2.
                fn load(files: Spans, encoding: U32, target: U32, graph: Out)
                    -> Errno(wasi_nn::LOAD_ERRNO) = wasi_nn::load;
                /// Makes a session on the file's first subgraph, with its own state. An unsupported operator gives 4.
                fn init_execution_context(graph: U32, context: Out)
                    -> Errno(wasi_nn::RUN_ERRNO) = wasi_nn::init_execution_context;
                /// The type and shape must be those in the model's file, but the first axis takes any size.
                fn set_input(context: U32, index: U32, tensor: Record) -> Errno(wasi_nn::ERRNO) = wasi_nn::set_input;
                /// A failure gives 4, as does an input that was never set.
                fn compute(context: U32) -> Errno(wasi_nn::RUN_ERRNO) = wasi_nn::compute;
                /// Copies the raw bytes, of any type. A buffer that is too small gives 1.
                fn get_output(context: U32, index: U32, buffer: Buffer, written: Out)
                    -> Errno(wasi_nn::ERRNO) = wasi_nn::get_output;
                /// Frees a graph. Its contexts outlive it.
                fn unload(graph: U32) -> Errno(wasi_nn::ERRNO) = wasi_nn::unload;
                /// Frees a context.
                fn finalize_execution_context(context: U32)
                    -> Errno(wasi_nn::ERRNO) = wasi_nn::finalize_execution_context;
                /// Takes a model that the host has [named](#models-by-name). Any other name gives 8.
                fn load_by_name(name: Text, graph: Out) -> Errno(wasi_nn::NAME_ERRNO) = wasi_nn::load_by_name;
                /// The same. The configuration is for language models, and is ignored.
                fn load_by_name_with_config(name: Text, config: Bytes, graph: Out)
                    -> Errno(wasi_nn::NAME_ERRNO) = wasi_nn::load_by_name_with_config;
                /// Gives 1: it is for language models.
                fn compute_single(context: U32) -> Errno(wasi_nn::ERRNO) = wasi_nn::for_language_models;
                /// Gives 1, likewise.
                fn fini_single(context: U32) -> Errno(wasi_nn::ERRNO) = wasi_nn::for_language_models;
                /// Gives 1, likewise.
                fn get_output_single(context: U32, index: U32, buffer: Buffer, written: Out)
                    -> Errno(wasi_nn::ERRNO) = wasi_nn::get_output_single;
            }
        }
    };
}

// Generated from plugin/abi/src/table.rs. Do not edit.

// The plugin's own host functions, for guests in C and C++. docs/host-functions.md has the conventions and the records.
// Each returns 0, or a status whose cause tract_last_error gives.

#ifndef WASMEDGE_TRACT_H
#define WASMEDGE_TRACT_H

#include <stddef.h>
#include <stdint.h>

#define TRACT_IMPORT(module, name) __attribute__((import_module(module), import_name(#name))) uint32_t name

// The latest failure in this VM, in any module: `u32` status, `text`. Status 0 if there was none.
TRACT_IMPORT("wasmedge_tensorflow", tract_last_error)(
    void *reply, size_t reply_capacity, size_t *reply_size);

// Logs that failure as upstream's functions log theirs, unless it is in the log already. For a guest
// that has no way to report it.
TRACT_IMPORT("wasmedge_tensorflow", tract_log_last_error)(void);

// 1 for TensorFlow Lite, 2 for a GraphDef, 3 for `saved_model.pb`, 4 for ONNX, otherwise 0. The first
// 256 bytes are enough.
TRACT_IMPORT("wasmedge_tensorflow", tract_detect_format)(
    const void *file, size_t file_len, uint32_t *format);

// Starts an empty upload.
TRACT_IMPORT("wasmedge_tensorflow", tract_upload_create)(
    uint32_t *upload);

// Appends to a file. A single model has the empty name. A SavedModel has `saved_model.pb` and
// `variables/...`. An ONNX model's external data has the names that the next function gives.
TRACT_IMPORT("wasmedge_tensorflow", tract_upload_append)(
    uint32_t upload, const char *file_name, size_t file_name_len, const void *data, size_t data_len);

// A list of texts: the files that the uploaded ONNX model keeps weights in, relative to its folder.
// They come from the file, so check them before opening any. Other formats have none.
TRACT_IMPORT("wasmedge_tensorflow", tract_upload_external_files)(
    uint32_t upload, void *reply, size_t reply_capacity, size_t *reply_size);

// A [model record](#records), whether or not the model can run.
TRACT_IMPORT("wasmedge_tensorflow", tract_upload_describe)(
    uint32_t upload, const uint32_t *options, size_t options_len, void *reply, size_t reply_capacity,
    size_t *reply_size);

// Frees it. Sessions made from it are not affected.
TRACT_IMPORT("wasmedge_tensorflow", tract_upload_delete)(
    uint32_t upload);

// Loads the model. A TensorFlow Lite model that cannot run is refused here.
TRACT_IMPORT("wasmedge_tensorflow", tract_session_create)(
    uint32_t upload, const uint32_t *options, size_t options_len, uint32_t *session);

// Frees it, and stops its background run.
TRACT_IMPORT("wasmedge_tensorflow", tract_session_delete)(
    uint32_t session);

// A model record.
TRACT_IMPORT("wasmedge_tensorflow", tract_session_describe)(
    uint32_t session, void *reply, size_t reply_capacity, size_t *reply_size);

// A tensor record, for any tensor of the model.
TRACT_IMPORT("wasmedge_tensorflow", tract_tensor_describe)(
    uint32_t session, const char *name, size_t name_len, void *reply, size_t reply_capacity, size_t *reply_size);

// `u64` model bytes, `u64` arena bytes, `u64` runs, `u64` nanoseconds of the last run, `list` of
// layers: `text` name, `text` operator, `u64` calls, `u64` nanoseconds of all calls.
TRACT_IMPORT("wasmedge_tensorflow", tract_session_statistics)(
    uint32_t session, void *reply, size_t reply_capacity, size_t *reply_size);

// A labels record of those that the TFLite metadata packs for this output, which may be none.
TRACT_IMPORT("wasmedge_tensorflow", tract_output_labels)(
    uint32_t session, const char *name, size_t name_len, void *reply, size_t reply_capacity, size_t *reply_size);

// A labels record of a [label file](guests.md#labels), of up to 32 MiB and 2^20 classes. Reading it
// draws on the memory limit.
TRACT_IMPORT("wasmedge_tensorflow", tract_parse_labels)(
    const void *file, size_t file_len, void *reply, size_t reply_capacity, size_t *reply_size);

// Turns to the [signature](#signatures) with this key. After a failure the selection is as it was.
TRACT_IMPORT("wasmedge_tensorflow", tract_session_select)(
    uint32_t session, const char *key, size_t key_len);

// Copies an input, which stays until it is fed again. `shape` is an array of `u32`; a new one resizes
// a TensorFlow Lite input.
TRACT_IMPORT("wasmedge_tensorflow", tract_feed)(
    uint32_t session, const char *name, size_t name_len, uint32_t data_type, const uint32_t *shape, size_t shape_len,
    const void *data, size_t data_len);

// After each successful run, `output` becomes the value of `input`. See [state](#state).
TRACT_IMPORT("wasmedge_tensorflow", tract_feed_back)(
    uint32_t session, const char *output, size_t output_len, const char *input, size_t input_len);

// Asks later runs for a tensor. With no fetch, and always in TensorFlow Lite, a run computes the
// model's outputs.
TRACT_IMPORT("wasmedge_tensorflow", tract_fetch)(
    uint32_t session, const char *name, size_t name_len);

// Feeds `inputs`, runs, and fills `outputs`. Either may be empty.
TRACT_IMPORT("wasmedge_tensorflow", tract_run)(
    uint32_t session, const uint32_t *inputs, size_t inputs_len, const uint32_t *outputs, size_t outputs_len);

// Feeds `inputs`, and starts a run on another thread.
TRACT_IMPORT("wasmedge_tensorflow", tract_start)(
    uint32_t session, const uint32_t *inputs, size_t inputs_len);

// 1 if the run that was started has ended, otherwise 0.
TRACT_IMPORT("wasmedge_tensorflow", tract_poll)(
    uint32_t session, uint32_t *finished);

// Waits for that run, fills `outputs`, and returns the run's status.
TRACT_IMPORT("wasmedge_tensorflow", tract_wait)(
    uint32_t session, const uint32_t *outputs, size_t outputs_len);

// Drops the feeds (1), the fetches and results (2), the recurrent state (4), or any sum of them.
TRACT_IMPORT("wasmedge_tensorflow", tract_session_clear)(
    uint32_t session, uint32_t what);

// `u32` type, `u64` size in bytes, `list` of `u64` sizes.
TRACT_IMPORT("wasmedge_tensorflow", tract_output_shape)(
    uint32_t session, const char *name, size_t name_len, void *reply, size_t reply_capacity, size_t *reply_size);

// Fills a buffer of exactly the right size. `data_type` is the tensor's own, or 0 for its bytes
// unchecked, or 256 for its dequantised values as `f32`.
TRACT_IMPORT("wasmedge_tensorflow", tract_output_read)(
    uint32_t session, const char *name, size_t name_len, uint32_t data_type, void *buffer, size_t buffer_len);

// `u32` classes, `list` of rows, each a `list` of `u32` class and `f32` dequantised score, best first.
// Ties go to the lower class.
TRACT_IMPORT("wasmedge_tensorflow", tract_output_top_k)(
    uint32_t session, const char *name, size_t name_len, uint32_t k, void *reply, size_t reply_capacity,
    size_t *reply_size);

// Writes a `u16` to the array `classes` for each run of `scores` values: the place of the highest, or
// the value rounded if `scores` is 1. The reply is a `list` of `u32` class and `u32` count, commonest
// first.
TRACT_IMPORT("wasmedge_tensorflow", tract_output_arg_max)(
    uint32_t session, const char *name, size_t name_len, uint32_t scores, uint16_t *classes, size_t classes_len,
    void *reply, size_t reply_capacity, size_t *reply_size);

// A metadata record: what the model's file says about its use.
TRACT_IMPORT("wasmedge_tensorflow", tract_session_metadata)(
    uint32_t session, void *reply, size_t reply_capacity, size_t *reply_size);

// An objects record of a detector's raw outputs, from 0 to 1 across its input. `prototypes` and
// `anchors` may be empty. An anchor is four `f32`: its centre and its size.
TRACT_IMPORT("wasmedge_tensorflow", tract_output_objects)(
    uint32_t session, const char *boxes, size_t boxes_len, const char *scores, size_t scores_len,
    const char *prototypes, size_t prototypes_len, const uint32_t *head, size_t head_len, const void *anchors,
    size_t anchors_len, const uint32_t *suppression, size_t suppression_len, void *reply, size_t reply_capacity,
    size_t *reply_size);

// An objects record of the candidates that remain. Each is a `u32` class, an `f32` score, a `rect` and
// so many points.
TRACT_IMPORT("wasmedge_tensorflow", tract_suppress)(
    const uint32_t *candidates, size_t candidates_len, uint32_t keypoints, const uint32_t *suppression,
    size_t suppression_len, void *reply, size_t reply_capacity, size_t *reply_size);

// Fills `points` from an output of landmarks, and writes the `rect` around them. `heat_map` may be
// empty.
TRACT_IMPORT("wasmedge_tensorflow", tract_output_points)(
    uint32_t session, const char *name, size_t name_len, const char *heat_map, size_t heat_map_len,
    const uint32_t *placement, size_t placement_len, void *points, size_t points_len, uint32_t *bounds);

// A `list` of the files in a zip archive, each a `text` path and a `u64` size.
TRACT_IMPORT("wasmedge_tensorflow", tract_bundle_list)(
    const void *bundle, size_t bundle_len, void *reply, size_t reply_capacity, size_t *reply_size);

// Fills a buffer of exactly the right size with the file at this position in that list.
TRACT_IMPORT("wasmedge_tensorflow", tract_bundle_read)(
    const void *bundle, size_t bundle_len, uint32_t position, void *file, size_t file_len);

// Starts a stream on the session's model.
TRACT_IMPORT("wasmedge_tensorflow", tract_stream_create)(
    uint32_t session, const uint32_t *options, size_t options_len, uint32_t *stream);

// The latency and the hop, as `u64`.
TRACT_IMPORT("wasmedge_tensorflow", tract_stream_describe)(
    uint32_t stream, void *reply, size_t reply_capacity, size_t *reply_size);

// Appends samples to the signal.
TRACT_IMPORT("wasmedge_tensorflow", tract_stream_push)(
    uint32_t stream, const void *samples, size_t samples_len);

// The start and end of a result's samples, as `u64`, and a `list` of outputs, each a `list` of `f32`.
// The size is 0 if none is ready. A result that does not fit stays the next.
TRACT_IMPORT("wasmedge_tensorflow", tract_stream_next)(
    uint32_t stream, void *reply, size_t reply_capacity, size_t *reply_size);

// Ends the signal, so that its last results become ready.
TRACT_IMPORT("wasmedge_tensorflow", tract_stream_flush)(
    uint32_t stream);

// Starts a new signal.
TRACT_IMPORT("wasmedge_tensorflow", tract_stream_reset)(
    uint32_t stream);

// Frees it.
TRACT_IMPORT("wasmedge_tensorflow", tract_stream_delete)(
    uint32_t stream);

// Reads a `tokenizer.json`, a SentencePiece model or BERT's `vocab.txt`, of up to 128 MiB.
TRACT_IMPORT("wasmedge_tensorflow", tract_tokenizer_create)(
    const void *file, size_t file_len, uint32_t *tokenizer);

// Reads the one that the TFLite metadata packs. Status 1 if there is none.
TRACT_IMPORT("wasmedge_tensorflow", tract_tokenizer_of_model)(
    uint32_t session, uint32_t *tokenizer);

// A `list` of `u32` tokens, without the special ones that frame a model's input.
TRACT_IMPORT("wasmedge_tensorflow", tract_tokenizer_encode)(
    uint32_t tokenizer, const char *text, size_t text_len, void *reply, size_t reply_capacity, size_t *reply_size);

// The `text` of an array of `u32` tokens. Special and unknown ones give none.
TRACT_IMPORT("wasmedge_tensorflow", tract_tokenizer_decode)(
    uint32_t tokenizer, const uint32_t *tokens, size_t tokens_len, void *reply, size_t reply_capacity,
    size_t *reply_size);

// The number of a token as the vocabulary writes it, or `0xffffffff`.
TRACT_IMPORT("wasmedge_tensorflow", tract_tokenizer_id)(
    uint32_t tokenizer, const char *token, size_t token_len, uint32_t *id);

// Frees it.
TRACT_IMPORT("wasmedge_tensorflow", tract_tokenizer_delete)(
    uint32_t tokenizer);

// Sets the inputs that a text fills. `texts` holds one or two (address, length) pairs. Writes two
// `u32`: the first token that is not padding, and how many there are.
TRACT_IMPORT("wasmedge_tensorflow", tract_feed_text)(
    uint32_t session, uint32_t tokenizer, const uint32_t *texts, size_t texts_len, uint32_t *used);

// A `list` of `f32` of unit length: the output's only row, or the mean of `count` rows from `first`.
TRACT_IMPORT("wasmedge_tensorflow", tract_output_embedding)(
    uint32_t session, const char *name, size_t name_len, uint32_t first, uint32_t count, void *reply,
    size_t reply_capacity, size_t *reply_size);

// Loads the upload's file without a name, which is a `.litertlm` bundle or a `.tflite` model. The
// upload may also have `tokenizer`, `tokenizer_config.json` and `chat_template.jinja`.
TRACT_IMPORT("wasmedge_tensorflow", tract_language_model_create)(
    uint32_t upload, uint32_t *model);

// The tokens that its context holds, as a `u64`.
TRACT_IMPORT("wasmedge_tensorflow", tract_language_model_describe)(
    uint32_t model, void *reply, size_t reply_capacity, size_t *reply_size);

// Frees it once its chats have ended.
TRACT_IMPORT("wasmedge_tensorflow", tract_language_model_delete)(
    uint32_t model);

// Starts a conversation. The first word of `options` is the most threads to use, or 0 for all.
TRACT_IMPORT("wasmedge_tensorflow", tract_chat_create)(
    uint32_t model, const uint32_t *options, size_t options_len, uint32_t *chat);

// Adds a message from the system (0), the user (1) or the assistant (2), and asks for no reply.
TRACT_IMPORT("wasmedge_tensorflow", tract_chat_add)(
    uint32_t chat, uint32_t role, const char *text, size_t text_len);

// Adds the user's message, and starts a reply. Writes the number of tokens before the reply. After a
// failure the messages are as they were.
TRACT_IMPORT("wasmedge_tensorflow", tract_chat_send)(
    uint32_t chat, const char *text, size_t text_len, const uint32_t *options, size_t options_len,
    uint32_t *prompt_tokens);

// Runs the model once, and gives a step record. A step that does not fit stays the next.
TRACT_IMPORT("wasmedge_tensorflow", tract_chat_next)(
    uint32_t chat, void *reply, size_t reply_capacity, size_t *reply_size);

// Forgets the messages.
TRACT_IMPORT("wasmedge_tensorflow", tract_chat_clear)(
    uint32_t chat);

// Frees it.
TRACT_IMPORT("wasmedge_tensorflow", tract_chat_delete)(
    uint32_t chat);

// Decodes a file to one channel. `options` has the rate to resample to. With two more words, a rate
// and a number of channels, `data` is not a file but `f32` samples of those channels in turn.
TRACT_IMPORT("wasmedge_tensorflow", tract_sound_create)(
    const void *data, size_t data_len, const uint32_t *options, size_t options_len, uint32_t *sound);

// The number of samples and their rate, as `u32`.
TRACT_IMPORT("wasmedge_tensorflow", tract_sound_describe)(
    uint32_t sound, void *reply, size_t reply_capacity, size_t *reply_size);

// Fills a buffer with `f32` samples, from the one numbered `first`.
TRACT_IMPORT("wasmedge_tensorflow", tract_sound_read)(
    uint32_t sound, uint32_t first, void *buffer, size_t buffer_len);

// The sample in the middle of the quietest fifth of a second among `count` from `first`.
TRACT_IMPORT("wasmedge_tensorflow", tract_sound_find_pause)(
    uint32_t sound, uint32_t first, uint32_t count, uint32_t *sample);

// Frees it.
TRACT_IMPORT("wasmedge_tensorflow", tract_sound_delete)(
    uint32_t sound);

// Sets an input of `[1, bands, frames]` to Whisper's log-mel frames of `count` samples from `first`.
TRACT_IMPORT("wasmedge_tensorflow", tract_feed_log_mel)(
    uint32_t session, const char *name, size_t name_len, uint32_t sound, uint32_t first, uint32_t count);

// Writes the width, the height and the format (0 raw, 1 JPEG, 2 PNG, 3 WebP, 4 BMP, 5 GIF) as three
// `u32`.
TRACT_IMPORT("wasmedge_image", tract_image_info)(
    const void *image, size_t image_len, const uint32_t *image_options, size_t image_options_len, uint32_t *info);

// Writes the pixels as float32 (1), uint8 (4) or int8 (6).
TRACT_IMPORT("wasmedge_image", tract_load_image)(
    const void *image, size_t image_len, const uint32_t *image_options, size_t image_options_len, uint32_t size_width,
    uint32_t size_height, uint32_t data_type, void *pixels, size_t pixels_len, uint32_t *mapping);

// Sets a session's input. A side of 0 is left to the model.
TRACT_IMPORT("wasmedge_image", tract_feed_image)(
    const void *image, size_t image_len, const uint32_t *image_options, size_t image_options_len, uint32_t size_width,
    uint32_t size_height, uint32_t session, const char *name, size_t name_len, uint32_t *mapping);

// Draws a rectangle's edges.
TRACT_IMPORT("wasmedge_image", tract_draw_outline)(
    void *canvas, size_t canvas_len, uint32_t canvas_width, uint32_t canvas_height, float rect_x, float rect_y,
    float rect_width, float rect_height, float thickness, uint32_t color);

// Draws a line.
TRACT_IMPORT("wasmedge_image", tract_draw_line)(
    void *canvas, size_t canvas_len, uint32_t canvas_width, uint32_t canvas_height, float from_x, float from_y,
    float to_x, float to_y, float thickness, uint32_t color);

// Draws a line of text.
TRACT_IMPORT("wasmedge_image", tract_draw_label)(
    void *canvas, size_t canvas_len, uint32_t canvas_width, uint32_t canvas_height, float corner_x, float corner_y,
    float height, const char *text, size_t text_len, uint32_t color);

// Tints an area by a grid of probabilities.
TRACT_IMPORT("wasmedge_image", tract_draw_mask)(
    void *canvas, size_t canvas_len, uint32_t canvas_width, uint32_t canvas_height, const float *mask, size_t mask_len,
    uint32_t mask_width, uint32_t mask_height, float area_x, float area_y, float area_width, float area_height,
    uint32_t color);

// Colours an area by a grid of classes.
TRACT_IMPORT("wasmedge_image", tract_draw_classes)(
    void *canvas, size_t canvas_len, uint32_t canvas_width, uint32_t canvas_height, const uint16_t *classes,
    size_t classes_len, uint32_t classes_width, uint32_t classes_height, float area_x, float area_y, float area_width,
    float area_height, const uint32_t *colors, size_t colors_len);

// A JPEG (format 1), of a quality from 1 to 100, or a PNG (2).
TRACT_IMPORT("wasmedge_image", tract_encode_image)(
    const void *pixels, size_t pixels_len, uint32_t pixels_width, uint32_t pixels_height, uint32_t format,
    uint32_t quality, void *reply, size_t reply_capacity, size_t *reply_size);

#endif

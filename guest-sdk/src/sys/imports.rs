// Generated from plugin/abi/src/table.rs. Do not edit.

//! The host functions that this crate calls. `docs/host-functions.md` describes them.

#[rustfmt::skip]
#[link(wasm_import_module = "wasmedge_tensorflow")]
unsafe extern "C" {
    pub fn tract_last_error(reply: *mut u8, reply_capacity: usize, reply_size: *mut usize) -> u32;
    pub safe fn tract_log_last_error() -> u32;
}

#[rustfmt::skip]
#[link(wasm_import_module = "wasmedge_tensorflow")]
unsafe extern "C" {
    pub fn tract_detect_format(file: *const u8, file_len: usize, format: *mut u32) -> u32;
    pub fn tract_upload_create(upload: *mut u32) -> u32;
    pub fn tract_upload_append(upload: u32, file_name: *const u8, file_name_len: usize, data: *const u8, data_len: usize) -> u32;
    pub fn tract_upload_external_files(upload: u32, reply: *mut u8, reply_capacity: usize, reply_size: *mut usize) -> u32;
    pub fn tract_upload_describe(upload: u32, options: *const u32, options_len: usize, reply: *mut u8, reply_capacity: usize, reply_size: *mut usize) -> u32;
    pub safe fn tract_upload_delete(upload: u32) -> u32;
    pub fn tract_session_create(upload: u32, options: *const u32, options_len: usize, session: *mut u32) -> u32;
    pub safe fn tract_session_delete(session: u32) -> u32;
}

#[rustfmt::skip]
#[link(wasm_import_module = "wasmedge_tensorflow")]
unsafe extern "C" {
    pub fn tract_session_describe(session: u32, reply: *mut u8, reply_capacity: usize, reply_size: *mut usize) -> u32;
    pub fn tract_tensor_describe(session: u32, name: *const u8, name_len: usize, reply: *mut u8, reply_capacity: usize, reply_size: *mut usize) -> u32;
    pub fn tract_session_statistics(session: u32, reply: *mut u8, reply_capacity: usize, reply_size: *mut usize) -> u32;
    pub fn tract_output_labels(session: u32, name: *const u8, name_len: usize, reply: *mut u8, reply_capacity: usize, reply_size: *mut usize) -> u32;
    pub fn tract_parse_labels(file: *const u8, file_len: usize, reply: *mut u8, reply_capacity: usize, reply_size: *mut usize) -> u32;
}

#[rustfmt::skip]
#[link(wasm_import_module = "wasmedge_tensorflow")]
unsafe extern "C" {
    pub fn tract_session_select(session: u32, key: *const u8, key_len: usize) -> u32;
    pub fn tract_feed(session: u32, name: *const u8, name_len: usize, data_type: u32, shape: *const u32, shape_len: usize, data: *const u8, data_len: usize) -> u32;
    pub fn tract_feed_back(session: u32, output: *const u8, output_len: usize, input: *const u8, input_len: usize) -> u32;
    pub fn tract_fetch(session: u32, name: *const u8, name_len: usize) -> u32;
    pub fn tract_run(session: u32, inputs: *const u32, inputs_len: usize, outputs: *const u32, outputs_len: usize) -> u32;
    pub fn tract_start(session: u32, inputs: *const u32, inputs_len: usize) -> u32;
    pub fn tract_poll(session: u32, finished: *mut u32) -> u32;
    pub fn tract_wait(session: u32, outputs: *const u32, outputs_len: usize) -> u32;
    pub safe fn tract_session_clear(session: u32, what: u32) -> u32;
}

#[rustfmt::skip]
#[link(wasm_import_module = "wasmedge_tensorflow")]
unsafe extern "C" {
    pub fn tract_output_shape(session: u32, name: *const u8, name_len: usize, reply: *mut u8, reply_capacity: usize, reply_size: *mut usize) -> u32;
    pub fn tract_output_read(session: u32, name: *const u8, name_len: usize, data_type: u32, buffer: *mut u8, buffer_len: usize) -> u32;
    pub fn tract_output_top_k(session: u32, name: *const u8, name_len: usize, k: u32, reply: *mut u8, reply_capacity: usize, reply_size: *mut usize) -> u32;
    pub fn tract_output_arg_max(session: u32, name: *const u8, name_len: usize, scores: u32, classes: *mut u16, classes_len: usize, reply: *mut u8, reply_capacity: usize, reply_size: *mut usize) -> u32;
}

#[rustfmt::skip]
#[link(wasm_import_module = "wasmedge_tensorflow")]
unsafe extern "C" {
    pub fn tract_session_metadata(session: u32, reply: *mut u8, reply_capacity: usize, reply_size: *mut usize) -> u32;
    pub fn tract_output_objects(session: u32, boxes: *const u8, boxes_len: usize, scores: *const u8, scores_len: usize, prototypes: *const u8, prototypes_len: usize, head: *const u32, head_len: usize, anchors: *const u8, anchors_len: usize, suppression: *const u32, suppression_len: usize, reply: *mut u8, reply_capacity: usize, reply_size: *mut usize) -> u32;
    pub fn tract_suppress(candidates: *const u32, candidates_len: usize, keypoints: u32, suppression: *const u32, suppression_len: usize, reply: *mut u8, reply_capacity: usize, reply_size: *mut usize) -> u32;
    pub fn tract_output_points(session: u32, name: *const u8, name_len: usize, heat_map: *const u8, heat_map_len: usize, placement: *const u32, placement_len: usize, points: *mut u8, points_len: usize, bounds: *mut u32) -> u32;
    pub fn tract_bundle_list(bundle: *const u8, bundle_len: usize, reply: *mut u8, reply_capacity: usize, reply_size: *mut usize) -> u32;
    pub fn tract_bundle_read(bundle: *const u8, bundle_len: usize, position: u32, file: *mut u8, file_len: usize) -> u32;
}

#[rustfmt::skip]
#[link(wasm_import_module = "wasmedge_tensorflow")]
unsafe extern "C" {
    pub fn tract_stream_create(session: u32, options: *const u32, options_len: usize, stream: *mut u32) -> u32;
    pub fn tract_stream_describe(stream: u32, reply: *mut u8, reply_capacity: usize, reply_size: *mut usize) -> u32;
    pub fn tract_stream_push(stream: u32, samples: *const u8, samples_len: usize) -> u32;
    pub fn tract_stream_next(stream: u32, reply: *mut u8, reply_capacity: usize, reply_size: *mut usize) -> u32;
    pub safe fn tract_stream_flush(stream: u32) -> u32;
    pub safe fn tract_stream_reset(stream: u32) -> u32;
    pub safe fn tract_stream_delete(stream: u32) -> u32;
}

#[rustfmt::skip]
#[link(wasm_import_module = "wasmedge_tensorflow")]
unsafe extern "C" {
    pub fn tract_tokenizer_create(file: *const u8, file_len: usize, tokenizer: *mut u32) -> u32;
    pub fn tract_tokenizer_of_model(session: u32, tokenizer: *mut u32) -> u32;
    pub fn tract_tokenizer_encode(tokenizer: u32, text: *const u8, text_len: usize, reply: *mut u8, reply_capacity: usize, reply_size: *mut usize) -> u32;
    pub fn tract_tokenizer_decode(tokenizer: u32, tokens: *const u32, tokens_len: usize, reply: *mut u8, reply_capacity: usize, reply_size: *mut usize) -> u32;
    pub fn tract_tokenizer_id(tokenizer: u32, token: *const u8, token_len: usize, id: *mut u32) -> u32;
    pub safe fn tract_tokenizer_delete(tokenizer: u32) -> u32;
    pub fn tract_feed_text(session: u32, tokenizer: u32, texts: *const u32, texts_len: usize, used: *mut u32) -> u32;
    pub fn tract_output_embedding(session: u32, name: *const u8, name_len: usize, first: u32, count: u32, reply: *mut u8, reply_capacity: usize, reply_size: *mut usize) -> u32;
}

#[rustfmt::skip]
#[link(wasm_import_module = "wasmedge_tensorflow")]
unsafe extern "C" {
    pub fn tract_language_model_create(upload: u32, model: *mut u32) -> u32;
    pub fn tract_language_model_describe(model: u32, reply: *mut u8, reply_capacity: usize, reply_size: *mut usize) -> u32;
    pub safe fn tract_language_model_delete(model: u32) -> u32;
    pub fn tract_chat_create(model: u32, options: *const u32, options_len: usize, chat: *mut u32) -> u32;
    pub fn tract_chat_add(chat: u32, role: u32, text: *const u8, text_len: usize) -> u32;
    pub fn tract_chat_send(chat: u32, text: *const u8, text_len: usize, options: *const u32, options_len: usize, prompt_tokens: *mut u32) -> u32;
    pub fn tract_chat_next(chat: u32, reply: *mut u8, reply_capacity: usize, reply_size: *mut usize) -> u32;
    pub safe fn tract_chat_clear(chat: u32) -> u32;
    pub safe fn tract_chat_delete(chat: u32) -> u32;
}

#[rustfmt::skip]
#[link(wasm_import_module = "wasmedge_tensorflow")]
unsafe extern "C" {
    pub fn tract_sound_create(data: *const u8, data_len: usize, options: *const u32, options_len: usize, sound: *mut u32) -> u32;
    pub fn tract_sound_describe(sound: u32, reply: *mut u8, reply_capacity: usize, reply_size: *mut usize) -> u32;
    pub fn tract_sound_read(sound: u32, first: u32, buffer: *mut u8, buffer_len: usize) -> u32;
    pub fn tract_sound_find_pause(sound: u32, first: u32, count: u32, sample: *mut u32) -> u32;
    pub safe fn tract_sound_delete(sound: u32) -> u32;
    pub fn tract_feed_log_mel(session: u32, name: *const u8, name_len: usize, sound: u32, first: u32, count: u32) -> u32;
}

#[rustfmt::skip]
#[link(wasm_import_module = "wasmedge_image")]
unsafe extern "C" {
    pub fn tract_image_info(image: *const u8, image_len: usize, image_options: *const u32, image_options_len: usize, info: *mut u32) -> u32;
    pub fn tract_load_image(image: *const u8, image_len: usize, image_options: *const u32, image_options_len: usize, size_width: u32, size_height: u32, data_type: u32, pixels: *mut u8, pixels_len: usize, mapping: *mut u32) -> u32;
    pub fn tract_feed_image(image: *const u8, image_len: usize, image_options: *const u32, image_options_len: usize, size_width: u32, size_height: u32, session: u32, name: *const u8, name_len: usize, mapping: *mut u32) -> u32;
    pub fn tract_draw_outline(canvas: *mut u8, canvas_len: usize, canvas_width: u32, canvas_height: u32, rect_x: f32, rect_y: f32, rect_width: f32, rect_height: f32, thickness: f32, color: u32) -> u32;
    pub fn tract_draw_line(canvas: *mut u8, canvas_len: usize, canvas_width: u32, canvas_height: u32, from_x: f32, from_y: f32, to_x: f32, to_y: f32, thickness: f32, color: u32) -> u32;
    pub fn tract_draw_label(canvas: *mut u8, canvas_len: usize, canvas_width: u32, canvas_height: u32, corner_x: f32, corner_y: f32, height: f32, text: *const u8, text_len: usize, color: u32) -> u32;
    pub fn tract_draw_mask(canvas: *mut u8, canvas_len: usize, canvas_width: u32, canvas_height: u32, mask: *const f32, mask_len: usize, mask_width: u32, mask_height: u32, area_x: f32, area_y: f32, area_width: f32, area_height: f32, color: u32) -> u32;
    pub fn tract_draw_classes(canvas: *mut u8, canvas_len: usize, canvas_width: u32, canvas_height: u32, classes: *const u16, classes_len: usize, classes_width: u32, classes_height: u32, area_x: f32, area_y: f32, area_width: f32, area_height: f32, colors: *const u32, colors_len: usize) -> u32;
    pub fn tract_encode_image(pixels: *const u8, pixels_len: usize, pixels_width: u32, pixels_height: u32, format: u32, quality: u32, reply: *mut u8, reply_capacity: usize, reply_size: *mut usize) -> u32;
}

#[rustfmt::skip]
#[link(wasm_import_module = "wasmedge_tensorflow")]
unsafe extern "C" {
    pub fn create_session_saved_model(path: *const u8, path_len: usize, tags: *const u32, tags_len: usize, session: *mut u32) -> u32;
}

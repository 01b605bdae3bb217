// Generated from plugin/abi/src/table.rs. Do not edit.

//! The raw imports that `wasmedge_tensorflow_interface` 0.2 makes public.

#[rustfmt::skip]
#[link(wasm_import_module = "wasmedge_tensorflow")]
unsafe extern "C" {
    /// Copies a frozen GraphDef. Returns a session, or 0.
    pub fn wasmedge_tensorflow_create_session(model: *const u8, model_len: u32) -> u64;
    /// Frees a session.
    pub fn wasmedge_tensorflow_delete_session(session: u64);
    /// Feeds output `index` of a node. `shape` holds an `i64` for each axis, and its length counts the
    /// axes.
    pub fn wasmedge_tensorflow_append_input(session: u64, node: *const u8, node_len: u32, index: u32, shape: *const u8, shape_len: u32, data_type: u32, data: *const u8, data_len: u32);
    /// Asks the next runs for output `index` of a node.
    pub fn wasmedge_tensorflow_append_output(session: u64, node: *const u8, node_len: u32, index: u32);
    /// Runs the model. Returns 0, or 1 on failure.
    pub fn wasmedge_tensorflow_run_session(session: u64) -> u32;
    /// Returns a fetched tensor, which lasts until the next run or `clear_output`, or 0.
    pub fn wasmedge_tensorflow_get_output_tensor(session: u64, node: *const u8, node_len: u32, index: u32) -> u64;
    /// Returns a tensor's size in bytes, or 0.
    pub fn wasmedge_tensorflow_get_tensor_len(tensor: u64) -> u32;
    /// Writes all of a tensor's bytes to `buffer`.
    pub fn wasmedge_tensorflow_get_tensor_data(tensor: u64, buffer: *mut u8);
    /// Drops all feeds.
    pub fn wasmedge_tensorflow_clear_input(session: u64);
    /// Drops all fetches and their results.
    pub fn wasmedge_tensorflow_clear_output(session: u64);
}

#[rustfmt::skip]
#[link(wasm_import_module = "wasmedge_tensorflowlite")]
unsafe extern "C" {
    /// Copies a TensorFlow Lite model. Returns a session, or 0.
    pub fn wasmedge_tensorflowlite_create_session(model: *const u8, model_len: u32) -> u64;
    /// Frees a session.
    pub fn wasmedge_tensorflowlite_delete_session(session: u64);
    /// Sets one of the model's inputs.
    pub fn wasmedge_tensorflowlite_append_input(session: u64, name: *const u8, name_len: u32, data: *const u8, data_len: u32);
    /// Runs the model. Returns 0, or 1 on failure.
    pub fn wasmedge_tensorflowlite_run_session(session: u64) -> u32;
    /// Returns one of the model's outputs, which always shows the latest run, or 0.
    pub fn wasmedge_tensorflowlite_get_output_tensor(session: u64, name: *const u8, name_len: u32) -> u64;
    /// Returns a tensor's size in bytes, or 0.
    pub fn wasmedge_tensorflowlite_get_tensor_len(tensor: u64) -> u32;
    /// Writes all of a tensor's bytes to `buffer`.
    pub fn wasmedge_tensorflowlite_get_tensor_data(tensor: u64, buffer: *mut u8);
}

#[rustfmt::skip]
#[link(wasm_import_module = "wasmedge_image")]
unsafe extern "C" {
    /// Decodes an image of any format to three RGB bytes for each pixel. Returns 0, or 1 on failure.
    pub fn wasmedge_image_load_jpg_to_rgb8(file: *const u8, file_len: u32, size_width: u32, size_height: u32, pixels: *mut u8) -> u32;
    /// Decodes an image of any format to three BGR bytes for each pixel. Returns 0, or 1 on failure.
    pub fn wasmedge_image_load_jpg_to_bgr8(file: *const u8, file_len: u32, size_width: u32, size_height: u32, pixels: *mut u8) -> u32;
    /// Decodes an image of any format to three RGB `f32` for each pixel. Returns 0, or 1 on failure.
    pub fn wasmedge_image_load_jpg_to_rgb32f(file: *const u8, file_len: u32, size_width: u32, size_height: u32, pixels: *mut u8) -> u32;
    /// Decodes an image of any format to three BGR `f32` for each pixel. Returns 0, or 1 on failure.
    pub fn wasmedge_image_load_jpg_to_bgr32f(file: *const u8, file_len: u32, size_width: u32, size_height: u32, pixels: *mut u8) -> u32;
    /// Decodes an image of any format to three RGB bytes for each pixel. Returns 0, or 1 on failure.
    pub fn wasmedge_image_load_png_to_rgb8(file: *const u8, file_len: u32, size_width: u32, size_height: u32, pixels: *mut u8) -> u32;
    /// Decodes an image of any format to three BGR bytes for each pixel. Returns 0, or 1 on failure.
    pub fn wasmedge_image_load_png_to_bgr8(file: *const u8, file_len: u32, size_width: u32, size_height: u32, pixels: *mut u8) -> u32;
    /// Decodes an image of any format to three RGB `f32` for each pixel. Returns 0, or 1 on failure.
    pub fn wasmedge_image_load_png_to_rgb32f(file: *const u8, file_len: u32, size_width: u32, size_height: u32, pixels: *mut u8) -> u32;
    /// Decodes an image of any format to three BGR `f32` for each pixel. Returns 0, or 1 on failure.
    pub fn wasmedge_image_load_png_to_bgr32f(file: *const u8, file_len: u32, size_width: u32, size_height: u32, pixels: *mut u8) -> u32;
}
